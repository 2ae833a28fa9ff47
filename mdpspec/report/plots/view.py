"""Chooses what a picture shows of a result: one or two variables, with the others held still."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdpspec.report.grid import Axes, grid_of
from mdpspec.report.numbers import number
from mdpspec.report.plots.derived_axes import DerivedAxis
from mdpspec.report.plots.scales import WIDEST_FILLED, action_scale, argument_scales, distinct, variable_scale
from mdpspec.report.plots.sheet import Scale, Sheet
from mdpspec.report.plots.slicing import STEP, Anchor, Derived, Part, coordinates, sliced
from mdpspec.results.state_names import At, patterns
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.solve import action_values
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.names import show_state
from mdpspec.tensors.successors import spans

MOST_POINTS = 3_000_000  # states times steps, of a picture over time
MOST_STEPS = 2_000
FEWEST_CELLS = 6  # symbols or Booleans, from which a state is taken for a board

Column = tuple[str, Floats]  # a name, and a figure for each compiled state


@dataclass(frozen=True, eq=False)
class Panel:
    sheet: Sheet
    indices: Offsets | None  # the state of each point, unless the points are of several steps


@dataclass(frozen=True, eq=False)
class View:
    panels: list[Panel]  # two where a Boolean tells them apart
    remarks: list[str]
    axes: Axes | None  # as asked for


def view_of(
    result: StoredResult, at: At, of: Column | None, names: Sequence[str], derived: Derived, may_split: bool
) -> View:
    model, indices = result.model, result.select(at)
    is_asked = len(indices) == 1 and bool(at)
    anchor = int(indices[0]) if is_asked else _likeliest_start(model)
    if not (names or of or result.answer.trace or (at and not is_asked)) and (view := _of_one_state(result, anchor)):
        return view
    if is_asked:  # one state is no picture, so the slice goes through it
        indices, at = result.known, None
    parts, shown = _shown(result, at, indices, _places(model, names, derived), may_span_steps=of is None)
    for axis in derived.values():
        parts = _where_it_has_values(axis, parts)
    is_matrix = len(names) == 2 and names[1].startswith("-")
    axes = Axes(shown[0], shown[1], is_matrix) if len(names) == 2 else None
    split = may_split and not is_asked and len(shown) == 2 and STEP not in shown
    parts, held, boolean = sliced(model, parts, shown, derived, Anchor(anchor, is_asked), split)
    remarks = [f"at {show_state(held)}"] if held else []
    sheet, indices = _sheet(model, parts, shown, derived), parts[0][1]
    if STEP in shown:
        return View([Panel(replace(sheet, is_matrix=is_matrix), None)], remarks, axes)
    remarks += [] if model.horizon is None else [f"step {result.step} of {model.horizon}"]
    sheet = _figures(result, sheet, indices, of, remarks)
    halves = _halves(model, indices, boolean)
    sheet = _oriented(model, sheet, shown, indices[max(halves.values(), key=len)], axes)
    return View([Panel(sheet.of(each, caption), indices[each]) for caption, each in halves.items()], remarks, axes)


def _shown(
    result: StoredResult, at: At, indices: Offsets, asked: list[int], may_span_steps: bool
) -> tuple[list[Part], list[int]]:
    """The states to draw, and the places of the axes. With a horizon, `step` makes up for a second variable."""
    model = result.model
    wants_steps = STEP in asked if asked else len(_sizes(model, indices)) < 2
    if wants_steps and may_span_steps and (parts := _over_time(result, at)):
        return parts, asked or [STEP, *_widest(model, np.concatenate([part for _, part in parts]), 1)]
    if STEP in asked:
        limit = f"over at most {MOST_STEPS:,} steps and {MOST_POINTS:,} points"
        raise wrong_call("bad-axes", f"`step` is an axis only of the values, from step 0, and {limit}")
    return [(result, indices)], asked or _widest(model, indices, 2)


def _halves(model: StoredModel, indices: Offsets, boolean: int | None) -> dict[str, Offsets]:
    """The points of each panel, by its caption."""
    if boolean is None:
        return {"": np.arange(len(indices))}
    name, truths = model.states.names[boolean], model.states.column(boolean, indices).astype(bool)
    return {f"{name}=true": np.flatnonzero(truths), f"{name}=false": np.flatnonzero(~truths)}


def _of_one_state(result: StoredResult, state: int | None) -> View | None:
    """No two cells of a board say anything on their own, so there the picture compares the actions of one state."""
    model, tensors = result.model, result.model.compiled.tensors
    kinds = [variable.kind for variable in model.states.variables]
    if state is None or len(kinds) < FEWEST_CELLS or {"int", "real"} & set(kinds) or result.step == model.horizon:
        return None
    choices = np.arange(*tensors.graph.first[state : state + 2])
    if len(choices) < 2 or state not in result.known:
        return None
    later = result if tensors.criterion.horizon is None else result.at_step(result.step + 1)
    values, errors = (column[choices] for column in action_values(tensors, later.answer))
    labels = [model.compiled.actions.label(action) for action in model.compiled.actions.of_choice[choices]]
    scale = Scale("action", np.arange(len(choices), dtype=float), np.arange(len(choices)), labels.__getitem__)
    sheet = Sheet((scale,), "Q-value", values, errors, None, (np.zeros(0, np.int64), np.zeros(0, np.int64)))
    where = "the start" if state == _likeliest_start(model) else show_state(model.states.state(state))
    return View([Panel(sheet, None)], [f"at {where}"], None)


def _places(model: StoredModel, names: Sequence[str], derived: Derived) -> list[int]:
    known = {name: place for place, name in enumerate(model.states.names)}
    known |= {axis.variable.name: place for place, axis in derived.items()}
    known |= {"step": STEP} if model.horizon else {}
    plain = without_signs(names)
    for name in plain:
        if name not in known:
            raise wrong_call(
                "unknown-variable",
                f"there is no state variable, `let` or `show` `{name}`",
                f"{suggest(name, known)}, or name a `let` or a `show`",
            )
    if len(set(plain)) != len(plain) or len(plain) > 2:
        raise wrong_call("bad-axes", "a plot has one or two different axes", "write `x,y`, or `x,-y` for y downward")
    return [known[name] for name in plain]


def without_signs(names: Sequence[str]) -> list[str]:
    return [*names[:1], *(name.removeprefix("-") for name in names[1:])]


def _where_it_has_values(axis: DerivedAxis, parts: list[Part]) -> list[Part]:
    name = axis.variable.name
    if len(parts) > 1 and axis.is_of_one_step:
        hint = "draw it against a state variable, at one `--step`"
        raise wrong_call("bad-axes", f"`{name}` changes with the step in a way that the states do not hold", hint)
    parts = [(stage, part[~axis.is_empty[part]]) for stage, part in parts]
    if not any(len(part) for _, part in parts):
        raise wrong_call("bad-axes", f"`{name}` has no value in any of the states to be drawn")
    return parts


def _figures(result: StoredResult, sheet: Sheet, indices: Offsets, of: Column | None, remarks: list[str]) -> Sheet:
    """An average is mostly the same everywhere, and then it is the bias that tells states apart."""
    is_level = np.max(sheet.values - sheet.errors) <= np.min(sheet.values + sheet.errors)
    if of is None and result.answer.bias is not None and not result.answer.trace and is_level:
        unit = "unit of time" if result.model.program and result.model.program.time else "step"
        remarks.append(f"{number(sheet.values[0], sheet.errors[0], 5)} per {unit} from each state, whose bias is shown")
        of = "bias", result.answer.bias
    return (
        replace(sheet, noun=of[0], values=of[1][indices].astype(float), errors=np.zeros(len(indices))) if of else sheet
    )


def _oriented(model: StoredModel, sheet: Sheet, shown: list[int], indices: Offsets, axes: Axes | None) -> Sheet:
    """A place is drawn as its grid is. Otherwise the first variable goes up, as in the books, unless far longer."""
    if len(shown) < 2:
        return sheet
    if axes is None and (grid := grid_of(model, indices, WIDEST_FILLED)) and grid.is_place:
        axes = Axes(grid.across, grid.down, grid.rows[0] < grid.rows[-1])
    if axes:
        return replace(sheet, scales=sheet.scales[:: 1 if axes.across == shown[0] else -1], is_matrix=axes.is_matrix)
    first, second = sheet.scales
    turns = sheet.is_plane and not second.labels and first.name != "x" and len(first.ticks) <= 3 * len(second.ticks)
    return replace(sheet, scales=(second, first)) if turns else sheet


def _likeliest_start(model: StoredModel) -> int | None:
    start = model.compiled.start
    return int(start[0][start[1].argmax()]) if start else None


def _sizes(model: StoredModel, indices: Offsets) -> dict[int, int]:
    """Count the values of each variable that takes more than one."""
    sizes = {place: len(distinct(model.states.column(place, indices))[0]) for place in range(len(model.states.names))}
    return {place: size for place, size in sizes.items() if size > 1}


def _widest(model: StoredModel, indices: Offsets, most: int) -> list[int]:
    """Pick the variables with the most values, in declared order, but with labels and two-valued ones last."""
    sizes = _sizes(model, indices)
    is_label = {place: model.states.variables[place].kind not in ("int", "real") for place in sizes}
    chosen = sorted(sizes, key=lambda place: (is_label[place], -sizes[place]))[:most]
    return sorted(chosen, key=lambda place: (is_label[place], sizes[place] == 2, place))


def _over_time(result: StoredResult, at: At) -> list[Part]:
    model = result.model
    horizon = model.horizon or 0
    points = len(model.compiled.states) * (1 if model.compiled.time_expanded else horizon)
    if result.step or result.is_textbook or not 1 < horizon <= MOST_STEPS or points > MOST_POINTS:
        return []
    parts = []
    for stage in result.every_step():
        found = [model.states.matching(pattern, stage.step) for pattern in patterns(at)]
        parts.append((stage, np.intersect1d(stage.known, np.concatenate(found)) if found else stage.known))
    return parts


def noun_of(model: StoredModel) -> str:
    """Return what a picture calls the model's values."""
    return "value" if model.noun == "reward" else model.noun


def _sheet(model: StoredModel, parts: Sequence[Part], shown: list[int], derived: Derived) -> Sheet:
    indices = np.concatenate([part for _, part in parts])
    scales = []
    for place in shown:
        variable, column = coordinates(model, parts, place, derived)
        is_scattered = place in derived and variable.kind == "real"
        scales.append(replace(variable_scale(model, variable, column), is_scattered=is_scattered))
    sheet = Sheet(
        tuple(scales) or (Scale("", np.zeros(1), np.zeros(len(indices), np.int64), lambda _: "the one state"),),
        noun_of(model),
        np.concatenate([stage.values(part) for stage, part in parts]),
        np.concatenate([stage.shown_errors[part] for stage, part in parts]),
        None,
        (np.zeros(0, np.int64), np.zeros(0, np.int64)),
        "also drawn" if parts[0][0].is_given else "equally good",
    )
    return _with_decisions(model, parts, sheet) if model.has_actions else sheet


def _with_decisions(model: StoredModel, parts: Sequence[Part], sheet: Sheet) -> Sheet:
    first, table = model.compiled.tensors.graph.first, model.compiled.actions
    taken, points, others, offset = [], [], [], 0
    for stage, part in parts:
        counts = first[part + 1] - first[part]
        choices, owners = spans(first[part], counts), np.repeat(np.arange(len(part)), counts)
        tied = stage.answer.best[choices] & (choices != stage.chosen[part][owners])
        taken.append(stage.chosen[part])
        points.append(offset + owners[tied])
        others.append(choices[tied])
        offset += len(part)
    chosen = np.concatenate(taken)
    if (chosen < 0).all():
        return sheet
    scale = action_scale(table, np.concatenate([chosen, *others]))
    return replace(
        sheet,
        actions=scale.of(np.arange(offset)),
        others=(np.concatenate(points), scale.places[offset:]),
        arguments=argument_scales(table, chosen),
    )
