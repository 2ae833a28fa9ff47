"""Checks the reported `cvar` against the distribution of totals that the policy leads to."""

from __future__ import annotations

import numpy as np

from mdpspec.analysis.totals import total_marginal
from mdpspec.ir.totals import gain_sign
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.subject import Subject, shown


def cvar_matches_totals(subject: Subject) -> Coverage:
    risk, objective = subject.optimum.risk, subject.program.objective
    assert risk and objective.cvar
    marginal, worst_first = total_marginal(subject.optimum), int(gain_sign(objective))
    totals, chances = np.array(marginal.values)[::worst_first], marginal.probabilities[::worst_first]
    within = np.diff(np.minimum(np.cumsum(chances), objective.cvar), prepend=0.0)
    direct = float(totals[within > 0] @ within[within > 0] / objective.cvar)
    slack = risk.error + 1e-9 * np.abs(totals).max(where=np.isfinite(totals), initial=0.0)
    if direct != risk.value and not abs(direct - risk.value) <= slack:
        raise Failure(
            f"the figure is {shown(risk.value, risk.error)}, but the worst totals have the mean {shown(direct)}"
        )
    return Coverage(subject.tensors.states)
