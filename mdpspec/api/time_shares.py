"""The distribution of an expression in continuous time, where time passes in the waiting state.

The tensors know only the states in which decisions are taken. Where an action changes what the expression reads, the
model is built again with a measure of the time that is spent at each of its values.
"""

from __future__ import annotations

import json
from dataclasses import replace
from itertools import takewhile

import numpy as np

from mdpspec.analysis.distribution import ROUNDING, long_run_shares
from mdpspec.analysis.occupancy import origin
from mdpspec.analysis.shown import Figures
from mdpspec.api.model_source import ModelSource
from mdpspec.builder import build
from mdpspec.diagnostics import UsageError
from mdpspec.ir.expressions import Current
from mdpspec.ir.program import Program, Shown
from mdpspec.ir.statements import After, Set
from mdpspec.ir.traversal import inputs_of, statements_in
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.solve.markov_chain.real_time import distribution_at_horizon
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.names import decode
from mdpspec.tensors.segments import per_choice

MOST_VALUES = 256  # Each value needs a measure of its own.
_MEASURE = "_time_at_outcome_"


def changes_before_waiting(program: Program, shown: Shown) -> bool:
    """Tell whether an action sets a variable that the expression reads."""
    read = {each.variable for each in inputs_of([shown.value, shown.when]) if isinstance(each, Current)}
    for action in program.actions:
        at_once = takewhile(lambda statement: not (isinstance(statement, After) and statement.settles), action.body)
        if any(isinstance(each, Set) and each.variable in read for each in statements_in(at_once)):
            return True
    return False


def chances_of_deciding_states(result: StoredResult, model_source: ModelSource) -> Floats:
    """Return the chance of being in a step that began in each state, at the horizon or in the long run."""
    model = result.model
    if model.real_horizon is None:
        return long_run_shares(result, _undiscounted(model, model_source, ["true"]))
    start = np.bincount(*origin(model.states), model.compiled.tensors.states).astype(float)
    with model.locating():
        return distribution_at_horizon(model.compiled.tensors, result.step_weights, start, model.limits)


def waiting_shares(
    result: StoredResult, model_source: ModelSource, program: Program, text: str, shown: Shown, figures: Figures
) -> tuple[Figures, Floats]:
    """Return the expression's values, each with its long-run share of time. Those of terminal states come first."""
    values = np.unique(figures.values[~figures.empty])
    if shown.kind != "real" and shown.value.high - shown.value.low < MOST_VALUES:
        values = np.arange(shown.value.low, shown.value.high + 1)
    if len(values) > MOST_VALUES or result.model.real_horizon is not None:
        raise _unknown_while_waiting(text)
    tests = [_test(text, decode(shown.kind, iter([value]), program.symbols)) for value in values.tolist()]
    model = _undiscounted(result.model, model_source, ["true", *tests])
    tensors, shares, stops = model.compiled.tensors, long_run_shares(result, model), model.states.terminal
    owner = per_choice(tensors.graph, np.arange(tensors.states))
    lengths, *times = (model.compiled.measures[f"{_MEASURE}{place}"].reward for place in range(len(tests) + 1))
    mean_lengths = np.bincount(owner, result.step_weights * lengths, tensors.states)
    rates = (
        result.step_weights * np.divide(shares, mean_lengths, out=np.zeros(len(shares)), where=mean_lengths > 0)[owner]
    )
    waiting = np.array([rates @ time for time in times])
    if waiting.sum() < rates @ lengths - ROUNDING:  # some waiting state has a value that no other state has
        raise _unknown_while_waiting(text)
    values = np.append(figures.values[stops], values)
    empty = np.append(figures.empty[stops], np.zeros(len(waiting), bool))
    return Figures(shown.kind, values, empty, np.zeros(len(values))), np.append(shares[stops], waiting)


def _undiscounted(model: StoredModel, model_source: ModelSource, tests: list[str]) -> StoredModel:
    """Build the model again without its discount, and with a measure of the time for which each test holds."""
    assert model.time
    if model.criterion.kind == "average" and len(tests) == 1:
        return model
    measures = "\n".join(f"measure {_MEASURE}{place}: 1 per time when {test}" for place, test in enumerate(tests))
    program = model_source.with_clauses(discount=None, logit=None).extended(measures).check()
    with model.locating():
        return replace(model, program=program, compiled=build(program, model.limits))


def _test(text: str, value: bool | float | str) -> str:
    if isinstance(value, float):
        return f"abs(({text}) - ({value!r})) <= {abs(value) * 1e-13!r}"
    return f"({text}) == {json.dumps(value, ensure_ascii=False)}"


def _unknown_while_waiting(text: str) -> UsageError:
    message = f"an action changes `{text}` before time passes, and its distribution cannot be worked out here"
    return wrong_call("waiting-state", message, "measure one outcome in the spec: `measure NAME: 1 per time when ...`")
