"""Checks the distributions that nature picked, by having the interpreter optimise over the intervals afresh."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, islice

import numpy as np

from mdpspec.analysis.queries import worth
from mdpspec.ir.interpreter.statements import Pick
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.subject import Subject, shown

_LISTED = 4_000  # The limit on the outcomes of one action.
_CLOSE = 1e-9

Way = tuple[Sequence[Pick], float]  # how the draws fell, and what that is worth


def nature_cannot_do_better(subject: Subject) -> Coverage:
    """Check that each choice has the value that the most extreme distributions within its intervals give it."""
    coverage, answer, work = Coverage(), subject.optimum.answer, 0
    if answer.bias is not None and not subject.optimum.has_one_gain:
        coverage.skip("averages that differ between states")
        return coverage
    values, errors = worth(answer)
    found = subject.tensors.reward + subject.criterion.discount * subject.reference.means(values, subject.ended)
    doubt = 4 * float(np.max(errors, initial=0.0, where=np.isfinite(errors)))
    for choice in subject.rng().permutation(subject.tensors.choices).tolist():
        if work >= subject.effort.outcomes:
            coverage.skip("actions that were not drawn")
        elif len(ways := _ways(subject, choice, np.append(values, subject.ended))) > _LISTED:
            coverage.skip("actions with too many outcomes to list")
            work += len(ways)
        else:
            work, coverage.states = work + len(ways), min(coverage.states + 1, subject.tensors.states)
            side = subject.criterion.sign * (1 if subject.program.nature_helps else -1)
            extreme = side * _greatest_mean([(picks, side * amount) for picks, amount in ways], 0)
            if abs(extreme - found[choice]) > doubt + _CLOSE * max(abs(amount) for _, amount in ways):
                message = (
                    f"{subject.label(choice)} is worth {shown(found[choice])} with the distributions that were found"
                )
                raise Failure(f"{message}, and {shown(extreme)} with the interpreter's", subject.owner(choice))
    return coverage


def _ways(subject: Subject, choice: int, values: np.ndarray) -> list[Way]:
    state, step = subject.state(subject.owner(choice))
    outcomes = list(islice(subject.interpreter.outcomes(state, subject.action(choice), step), _LISTED + 1))
    later = subject.criterion.discount * values[subject.nodes([each.state for each in outcomes], step + 1)]
    return [(each.picks, subject.sign * each.reward + value) for each, value in zip(outcomes, later, strict=True)]


def _greatest_mean(ways: Sequence[Way], level: int) -> float:
    """Return the greatest mean that nature can give these outcomes.

    They agree on their first `level` draws, and outcomes that agree on more are next to each other.
    """
    if level == len(ways[0][0]):
        return ways[0][1]
    branches = [
        (_greatest_mean(list(group), level + 1), pick) for pick, group in groupby(ways, lambda way: way[0][level])
    ]
    left, mean = 1.0 - sum(pick.low for _, pick in branches), 0.0
    for amount, pick in sorted(branches, reverse=True):
        extra = min(pick.high - pick.low, left) if left > _CLOSE**1.5 else 0.0
        left -= extra
        mean += (pick.low + extra) * amount if pick.low + extra > 0 else 0.0
    return mean
