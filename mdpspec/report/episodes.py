"""A simulation as text, as data and as tables."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from mdpspec.analysis.simulation.moves import ENDED, NO_EVENT
from mdpspec.analysis.simulation.summary import CONFIDENCE, Episode, Simulation, quantiles_of
from mdpspec.diagnostics import printable
from mdpspec.report.columns import Column, Table, csv_chunks
from mdpspec.report.numbers import number, table
from mdpspec.report.rows import is_ascii, joined, label_column, state_columns
from mdpspec.support.wording import ON_ITS_GRID, count
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.names import show_state

MOST_STEPS = 20  # The limit on a printed episode, unless all of it is asked for.
MOST_TRACED_TERMS = 4
_MISSED = ", outside the interval: by chance, or because a rare outcome was never drawn"
_GRID_MATTERS = "; that is outside the interval, so try a finer grid"
_ENDINGS = {
    "terminal": "stops in the terminal state",
    "goal": "reaches the goal in",
    "end": "ends",
    "horizon": "meets the horizon in",
    "cut": "is cut off in",
    "waits": "waits for ever in",
}


def describe(simulation: Simulation, everything: bool = False) -> str:
    traces = [_trace(simulation, *numbered, everything) for numbered in enumerate(simulation.trace, 1)]
    return "\n\n".join("\n".join(block) for block in [*traces, _summary(simulation)])


def as_data(simulation: Simulation) -> dict[str, Any]:
    result, terms = simulation.result, simulation.measures
    has_real_horizon = result.model.time is not None and result.model.time.horizon is not None
    return {
        "name": result.model.name,
        "objective": result.model.objective,
        "policy": result.policy_name or "optimal",
        **({"opponent": result.game.their_name} if result.game and result.game.their_name else {}),
        "episodes": len(simulation.returns),
        "seed": simulation.seed,
        "steps": None if has_real_horizon else simulation.steps,
        "mean": simulation.mean,
        "confidence": CONFIDENCE,
        "interval": simulation.interval,
        "exact": simulation.exact,
        **({} if simulation.gridded is None else {"gridded": simulation.gridded}),
        **({} if simulation.cvar is None else {"cvar": simulation.cvar}),
        "quantiles": simulation.quantiles,
        "measures": {name: _mean(figures) for name, figures in terms.items()},
        "measure_quantiles": {name: quantiles_of(figures) for name, figures in terms.items()},
        "mean_length": float(simulation.lengths.mean()),
        **({"mean_time": _mean(simulation.times)} if result.model.time else {}),
        "cut": int(simulation.cut.sum()),
        "trace": [asdict(episode) for episode in simulation.trace],
    }


def episodes_csv(simulation: Simulation) -> Iterator[bytes]:
    model = simulation.result.model
    columns = {
        "episode": Column(np.arange(1, len(simulation.returns) + 1)),
        "return": Column(simulation.returns),
        "length": Column(simulation.lengths),
        "cut": Column(simulation.cut.astype(np.int64), (False, True)),
        **({"time": Column(simulation.times)} if model.time else {}),
    }
    terms = {name: Column(figures) for name, figures in simulation.measures.items()}
    return csv_chunks([joined(columns, terms)], marked=not "".join(terms).isascii())


def paths_csv(simulation: Simulation) -> Iterator[bytes]:
    return csv_chunks([paths_table(simulation)], marked=not is_ascii(simulation.result.model))


def paths_table(simulation: Simulation) -> Table:
    """Make a table with a row for each step, and one without an action for the state in which each episode stopped."""
    model, paths, episodes = simulation.result.model, simulation.paths, simulation.episodes
    stopped = np.flatnonzero(episodes.last != ENDED)
    after = paths.episode.searchsorted(stopped, "right")

    def with_last(steps: np.ndarray, last: np.ndarray | float) -> np.ndarray:
        return np.insert(steps, after, last)

    head = {
        "episode": Column(with_last(paths.episode, stopped) + 1),
        "step": Column(with_last(paths.step, episodes.lengths[stopped])),
        **({"time": Column(with_last(paths.clock, episodes.clocks[stopped]))} if model.time else {}),
    }
    own = {"action": label_column(simulation.actions, with_last(paths.action, -1))} if model.has_actions else {}
    if model.time and model.time.events:
        own["event"] = Column(with_last(paths.event, NO_EVENT) - NO_EVENT, (None, *model.time.events))
    reward, *terms = (Column(with_last(amounts, np.nan)) for amounts in paths.paid)
    own |= {} if model.noun == "probability" else {model.noun: reward}
    states = state_columns(simulation.named(with_last(paths.state, episodes.last[stopped])))
    return joined(head, states, own, dict(zip(model.measures, terms, strict=True)))


def _trace(simulation: Simulation, place: int, episode: Episode, everything: bool) -> list[str]:
    model, states = simulation.result.model, simulation.result.model.states
    shown = episode.steps if everything else episode.steps[:MOST_STEPS]
    columns = [("step", True, list(map(str, range(len(shown)))))]  # a heading, whether it is of numbers, and cells
    if model.time:
        columns.append(("time", True, [number(step.clock, digits=5) for step in shown]))
    for variable in states.variables[: model.clock.variable if model.clock else None]:
        cells = [states.text(step.state[variable.name]) for step in shown]
        columns.append((variable.name, variable.kind in ("int", "real"), cells))
    if model.has_actions:
        columns.append(("action", False, [states.brief(step.action or "") for step in shown]))
    if model.time and model.time.events:
        columns.append(("event", False, [step.event or "" for step in shown]))
    if model.noun != "probability":
        columns.append((model.noun, True, [number(step.reward) for step in shown]))
    if everything or len(model.measures) <= MOST_TRACED_TERMS:
        columns += [(name, True, [number(step.measures[name]) for step in shown]) for name in model.measures]
    further = [step.beside() for step in shown]
    columns += [(name, False, [printable(each[name]) for each in further]) for name in (further[0] if further else ())]
    headings, numeric, cells_by_column = zip(*columns, strict=True)
    rows = [headings, *zip(*cells_by_column, strict=True)]
    lines = table(rows, right=np.flatnonzero(numeric).tolist()) if shown else []
    if hidden := len(episode.steps) - len(shown):
        lines.append(f"... and {count(hidden, 'more step')}: `--all` prints them")
    ending = " ".join(filter(None, [_ENDINGS[episode.ending], states.brief(show_state(episode.last or {}))]))
    when = f", at time {number(episode.clock, digits=5)}" if model.time and math.isfinite(episode.clock) else ""
    lines.append(
        printable(f"{ending} after {count(len(episode.steps), 'step')}{when}; return {number(episode.result)}")
    )
    return [f"episode {place}", *(f"  {line}" for line in lines)]


def _summary(simulation: Simulation) -> list[str]:
    result, model, lengths = simulation.result, simulation.result.model, simulation.lengths
    mean = number(simulation.mean, digits=6)
    if simulation.interval:
        low, high = (number(end, digits=6) for end in simulation.interval)
        mean += f", with {CONFIDENCE:.0%} confidence from {low} to {high}"
    mean_length = number(lengths.mean(), digits=4)
    facts = [
        (
            "policy:",
            (result.policy_name or "optimal") + ", a lottery that each episode draws from" * bool(result.tickets),
        ),
        *([("opponent:", result.game.their_name)] if result.game and result.game.their_name else []),
        ("mean:", mean),
        _solved(simulation),
        *([] if simulation.cvar is None else [("cvar:", f"{number(simulation.cvar, digits=6)} in these episodes")]),
        ("quantiles:", _quantiles(simulation.returns)),
        *(
            (f"{name}:", f"mean {number(_mean(figures), digits=6)}; {_quantiles(figures)}")
            for name, figures in simulation.measures.items()
        ),
        *_breaches(simulation),
        ("length:", f"{mean_length} step{'s' * (mean_length != '1')} on average, {lengths.max():,} at most"),
    ]
    if model.time:
        average, most = (number(time, digits=4) for time in (_mean(simulation.times), simulation.times.max()))
        facts.append(("time:", f"{average} on average, {most} at most"))
    if simulation.cut.any():
        facts.append(("cut off:", _cut(simulation)))
    return [
        printable(f"{model.name}: {model.objective}"),
        f"{count(len(lengths), 'episode')} from {simulation.origin}; seed {simulation.seed}",
        *table(facts[not model.has_actions :], gap=" "),
    ]


def _breaches(simulation: Simulation) -> list[tuple[str, str]]:
    """Name the conditions that the gridded model meets, and that the episodes clearly do not."""
    found, figures = [], simulation.measures
    for condition in (
        simulation.result.model.conditions if simulation.off_grid and simulation.result.constrained else ()
    ):
        excess = (
            np.sum([factor * figures[name] for name, factor in condition.coefficients.items()], axis=0)
            - condition.bound
        )
        if np.isfinite(excess).all() and excess.mean() > 3 * excess.std() / math.sqrt(len(excess)) + 1e-6 * abs(
            condition.bound
        ):
            found.append(
                ("not met:", f"`{condition.text}` is missed by {number(excess.mean(), digits=3)} off the grid")
            )
    return found


def _solved(simulation: Simulation) -> tuple[str, str]:
    """Word the solved value, and say if the episodes disagree with it."""
    if simulation.gridded is not None:
        remark = _GRID_MATTERS if _misses(simulation, simulation.gridded) else ""
        return "gridded:", f"{number(simulation.gridded, digits=6)}, the value of the model on its grid{remark}"
    assert simulation.exact is not None
    remarks = ON_ITS_GRID * simulation.result.model.has_grid + _MISSED * _misses(simulation, simulation.exact)
    return "exact:", number(simulation.exact, digits=6) + remarks


def _cut(simulation: Simulation) -> str:
    lengths = simulation.lengths[simulation.cut]
    after = "at most " * bool(np.ptp(lengths)) + count(int(lengths.max()), "step")
    if simulation.result.model.criterion.kind == "average":
        return f"{count(len(lengths), 'episode')} after {after}; the mean is corrected for the first and last states"
    return f"{count(len(lengths), 'episode')} after {after}, each credited with the value of its last state"


def _quantiles(figures: Floats) -> str:
    names = {0.0: "least", 0.5: "median", 1.0: "most"}
    return ", ".join(f"{names.get(p, f'{p:.0%}')} {number(q, digits=5)}" for p, q in quantiles_of(figures).items())


def _mean(figures: Floats) -> float:
    with np.errstate(invalid="ignore"):  # both infinities may occur
        return float(figures.mean())


def _misses(simulation: Simulation, solved: float) -> bool:
    if simulation.interval is None:
        return False
    (low, high), slack = simulation.interval, simulation.result.options.tol * abs(solved) + 1e-12
    return math.isinf(slack) or not low - slack <= solved <= high + slack
