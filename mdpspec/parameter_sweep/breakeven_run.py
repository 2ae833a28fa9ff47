"""Runs a threshold analysis: for each state, the values of a parameter at which its best action changes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np

from mdpspec.api.model import Model
from mdpspec.parameter_sweep.breakeven_probes import Probes
from mdpspec.parameter_sweep.breakeven_results import ActionChange, Breakevens, StateBreakevens
from mdpspec.parameter_sweep.breakeven_search import Probe, Search, Switch
from mdpspec.parameter_sweep.grid import ends_of, expect_parameter
from mdpspec.parameter_sweep.point import Task
from mdpspec.results.state_names import At, patterns
from mdpspec.support import refusals
from mdpspec.support.accents import composed
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.answer import Method, Options

STEPS = 100  # the range is cut into this many steps, unless the search can prove that it misses no change
# A share of the range. Near 0, the tolerance is relative to this share and not to the parameter's value.
NEAR_ZERO = 1e-3

Key = tuple[tuple[str, Any], ...]  # a state's variables and their values


def breakeven(
    model: Model,
    parameter: str,
    between: str | Sequence[float] | None = None,
    *,
    at: At = None,
    step: int = 0,
    tol: float = Options.tol,
    method: Method = "auto",
) -> Breakevens:
    """Find, for each state, the values of a parameter at which its best action changes.

    `between` is the range to search, as a pair of numbers or a text such as "0..10". By default it is the range that
    the `param` declares. `at` picks the states to report and, with a horizon, `step` picks the step. `tol` is the
    relative tolerance of each solve and of each break-even value, and `method` is passed to `Model.solve`.

    On Ctrl-C, the changes that were found so far are returned, and `interrupted` is set.
    """
    parameter = composed(parameter)
    low, high = _range(model, parameter, between)
    if model.program.hidden:
        raise refusals.HIDDEN.of("`--breakeven`")
    if model.program.is_game:
        raise refusals.GAME.of("`--breakeven`")
    refusals.expect_the_mean(model.program.objective.attitude, "`--breakeven`")
    if model.program.splitting:
        raise refusals.SPLIT.of("`--breakeven`")
    if model.program.objective.conditions:
        raise refusals.CONSTRAINTS_AT_BREAKEVEN.of()
    if model.program.time and model.program.time.horizon is not None:
        raise refusals.BREAKEVEN_IN_REAL_TIME.of()
    assert model.model_source
    options = {"step": step, "tol": tol, "method": method, "engine": "stored"}
    probes = Probes(Task(model.model_source, tuple(patterns(at)), options), parameter, low, high)

    def width_at(size: float) -> float:
        return max(tol * max(size, NEAR_ZERO * (high - low)), 8 * math.ulp(size))

    search, interrupted = Search(probes.at, width_at, low), False
    switches: dict[Key, list[Switch]] = defaultdict(list)
    try:
        for end in [high] if probes.is_linear else np.linspace(low, high, STEPS + 1)[1:].tolist():
            for switch in search.switches_up_to(end):
                switches[tuple(switch.state.items())].append(switch)
    except KeyboardInterrupt:
        interrupted = True
    assert probes.fullest
    lasting = {key: search.carried_labels(index) for index, key in enumerate(_keys(search.last)) if key in switches}
    states = [
        StateBreakevens(dict(key), tuple(_changes(switches.get(key, []), lasting.get(key, ()))))
        for key in dict.fromkeys([*_keys(probes.fullest), *switches])
    ]
    spacing = None if probes.is_linear else (high - low) / STEPS
    warnings = list(probes.warnings)
    return Breakevens(model, parameter, low, search.last.at, states, spacing, probes.solves, warnings, interrupted)


def _range(model: Model, parameter: str, between: Any) -> tuple[float, float]:
    expect_parameter(model, parameter)
    hint = f"give the two ends, as in `--breakeven {parameter}=0..10`"
    if between is None and not (between := model.program.parameters[parameter].interval):
        raise wrong_call("bad-sweep", f"`{parameter}` is given no range, and its `param` declares none", hint)
    ends: Any = ends_of(between) if isinstance(between, str) else between
    if np.shape(ends) != (2,) or not all(isinstance(end, Real) for end in ends):
        raise wrong_call("bad-sweep", f"cannot read `{between}` as a range for `{parameter}`", hint)
    low, high = map(float, ends)
    if not 0 < high - low < math.inf:
        raise wrong_call(
            "bad-sweep", f"the range for `{parameter}` must be finite and rising, and is `{between}`", hint
        )
    return low, high


def _keys(probe: Probe) -> Iterator[Key]:
    names = probe.names
    columns = [names.values(place).tolist() for place in range(len(names.variables))]
    rows = zip(*columns, strict=True) if columns else [()]
    return (tuple(zip(names.names, row, strict=True)) for row in rows)


def _changes(switches: Sequence[Switch], lasting: Sequence[str]) -> Iterator[ActionChange]:
    """Yield one state's changes.

    If several actions tie just past a change, name one that stays best until the next change or the end of the range.
    """
    for switch, kept in zip(switches, [*(each.before for each in switches[1:]), lasting], strict=False):
        after = next((label for label in switch.after if label in kept), switch.after[0])
        yield ActionChange(switch.at, switch.before[0], after, switch.width)
