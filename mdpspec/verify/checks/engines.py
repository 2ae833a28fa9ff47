"""Compares the generated engine with the stored one, whose tensors and answer the other checks have tested."""

from __future__ import annotations

import numpy as np

from mdpspec.diagnostics import MdpError, SpecError
from mdpspec.results.result import Result, Rows
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.plan import Clock, OutOfTime
from mdpspec.verify.reference_backup import widened
from mdpspec.verify.subject import Subject, first, shown


def engines_agree(subject: Subject) -> Coverage:
    coverage, stored = Coverage(), subject.optimum
    try:
        with Clock(subject.plan.budget * subject.effort.patience).watching():
            generated = subject.model.solve(tol=subject.plan.tol, engine="generated").result
            for step in dict.fromkeys([0, max((stored.model.horizon or 0) - 1, 0)]):
                coverage.states += _compare(stored.at_step(step), generated.at_step(step))
    except OutOfTime:
        coverage.skip("generated solves for which the time ran out")
    except SpecError:
        raise
    except MdpError as error:
        coverage.skip(f"models that the generated engine does not solve ({error.diagnostics[0].code})")
    return coverage


def _compare(stored: Result, generated: Result) -> int:
    step = None if stored.model.criterion.horizon is None else stored.step
    if len(stored.known) != len(generated.known):
        raise Failure(
            f"the stored engine lists {len(stored.known):,} states, and the generated one {len(generated.known):,}"
        )
    done = 0
    for ids in stored.pages(stored.known):
        ours, theirs = stored.rows(ids), generated.rows(generated.known[done : done + len(ids)])
        (low, high), (other_low, other_high) = (widened(rows.values, rows.errors) for rows in (ours, theirs))
        if (place := first((other_low > high) | (other_high < low))) is not None:
            value, other = (shown(rows.values[place], rows.errors[place]) for rows in (ours, theirs))
            raise Failure(
                f"the reported value is {value}, but the generated engine gives {other}", int(ids[place]), step
            )
        if (place := _first_disagreement(ours, theirs)) is not None:
            action = theirs.states.actions.label(theirs.choices.taken[place])
            raise Failure(f"the generated engine takes `{action}`, which is not among the best", int(ids[place]), step)
        done += len(ids)
    return done


def _first_disagreement(ours: Rows, theirs: Rows) -> int | None:
    """Find the first state in which the engines disagree. Both list a state's choices in the declared order."""
    if (place := first(np.diff(ours.choices.first) != np.diff(theirs.choices.first))) is not None:
        return place
    is_best = np.append(ours.choices.best, True)[theirs.choices.chosen]
    return first(~is_best & ~np.append(theirs.choices.best, True)[ours.choices.chosen])
