"""A compiled model as files: its matrices, a table of its transitions, and a graph."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np

from mdpspec.diagnostics import Diagnostic, LimitError, printable
from mdpspec.report.columns import Column, Table, csv_chunks
from mdpspec.report.numbers import number
from mdpspec.report.rows import action_column, is_ascii, joined, state_columns
from mdpspec.results.stored_model import StoredModel
from mdpspec.solve import flatten
from mdpspec.tensors.compiled import expect_no_endless_rates
from mdpspec.tensors.graph import Offsets, Tensors
from mdpspec.tensors.names import show_state
from mdpspec.tensors.successors import successors

NPZ_VERSION = 1
MOST_DRAWN = 2_000  # states and choices
BLOCK = 1 << 20  # transitions that are written at a time


def write_npz(model: StoredModel, file: BinaryIO) -> None:
    """Write the fields of `Model.tensors()`. The transitions have the keys that `scipy.sparse.load_npz` reads."""
    from mdpspec.interop.arrays.export import matrices as matrices_of

    with model.locating():
        matrices = matrices_of(model)
    arrays: dict[str, Any] = {field.name: getattr(matrices, field.name) for field in fields(matrices)}
    del arrays["has_constraints"], arrays["attitude"]  # The objective's text shows these.
    for group in ("measures", "final_measures"):
        arrays |= {f"{group}.{name}": amounts for name, amounts in arrays.pop(group).items()}
    transitions = arrays.pop("transitions")
    arrays |= {key: getattr(transitions, key) for key in ("format", "shape", "data", "indices", "indptr")}
    arrays |= {"version": NPZ_VERSION, "name": model.name, "objective": model.objective}
    np.savez(file, **{key: array for key, array in arrays.items() if array is not None})


def write_transitions(model: StoredModel, file: BinaryIO) -> None:
    model.expect_exportable("a table of transitions")
    with model.locating():
        expect_no_endless_rates(model.compiled.tensors, "an export")
        flat = flatten(model.compiled.tensors, model.limits)
    row_of_state = flat.graph.row_start[flat.graph.first[: flat.states + 1]]
    cuts = np.unique([0, *row_of_state.searchsorted(range(BLOCK, row_of_state[-1], BLOCK)), flat.states])
    tables = (_transitions(model, flat, *block) for block in pairwise(cuts))
    file.writelines(csv_chunks(tables, marked=not is_ascii(model)))


def _transitions(model: StoredModel, flat: Tensors, low: int, high: int) -> Table:
    """Make the table of transitions from the states `low` to `high`.

    A terminal state has one row, with its value and no action. After `end`, the next state is empty.
    """
    graph, owned = flat.graph, flat.graph.first[low : high + 1]
    begins = graph.row_start[owned]
    lengths = np.diff(begins)
    origins = np.repeat(np.arange(low, high), np.maximum(lengths, 1))
    before = begins[:-1][lengths == 0] - begins[0]
    choices = np.repeat(np.arange(owned[0], owned[-1]), np.diff(graph.row_start[owned[0] : owned[-1] + 1]))
    targets = np.insert(graph.column[begins[0] : begins[-1]], before, flat.states)
    probabilities = np.insert(graph.probability[begins[0] : begins[-1]], before, np.nan)
    rewards = np.insert(flat.reward[choices], before, flat.terminal_value[low:high][lengths == 0])
    timing = model.compiled.tensors.timing
    over = targets == flat.states
    reached = _states(model, np.where(over, origins, targets))
    return joined(
        _states(model, origins),
        {"action": action_column(model.compiled.actions, np.insert(choices, before, -1))},
        {f"{name}'": Column(column.values, column.labels, over) for name, column in reached.items()},
        {"probability": Column(probabilities), "cost" if model.noun == "cost" else "reward": Column(rewards)},
        {"duration": Column(np.insert(timing.duration[choices], before, np.nan))} if timing else {},
    )


def _states(model: StoredModel, indices: Offsets) -> Table:
    step = {"step": Column(model.states.steps[indices])} if model.compiled.time_expanded else {}
    return joined(step, state_columns(model.named(indices)))


def write_dot(model: StoredModel, file: BinaryIO) -> None:
    model.expect_exportable("a graph")
    tensors = model.compiled.tensors
    if tensors.states + tensors.choices > MOST_DRAWN:
        message = (
            f"the model has {tensors.states + tensors.choices:,} states and choices, and a graph holds {MOST_DRAWN:,}"
        )
        hint = "make it smaller with `--set`, or write a table with `-o FILE.csv`"
        raise LimitError(model.located(Diagnostic("too-large-to-draw", None, message, hint)))
    lines = ["rankdir=LR", "node [shape=box, style=rounded]", *_drawing(model)]
    file.write("\n  ".join([f"digraph {_quoted(model.name)} {{", *lines]).encode() + b"\n}\n")


def _drawing(model: StoredModel) -> Iterator[str]:
    compiled, tensors = model.compiled, model.compiled.tensors
    if compiled.start:
        yield "start [shape=plaintext]"
        yield from _edges("start", *compiled.start)
    ends = False
    paid = np.zeros(tensors.choices) if model.criterion.is_chance else tensors.reward
    for state in range(tensors.states):
        label, terminal = [show_state(compiled.states.state(state))], model.states.terminal[state]
        label += [f"{model.noun} {number(value)}"] if (value := tensors.terminal_value[state]) else []
        yield f"s{state} [label={_quoted(*label)}{', peripheries=2' if terminal else ''}]"
        for choice in range(*tensors.graph.first[state : state + 2]):
            nodes, mass = successors(tensors, choice)
            ends |= nodes[-1] == tensors.states
            label = [compiled.actions.label(compiled.actions.of_choice[choice])]
            label += [f"{model.noun} {number(reward)}"] if (reward := paid[choice]) else []
            label += [f"duration {number(tensors.timing.duration[choice])}"] if tensors.timing else []
            yield f"s{state} -> {f's{nodes[0]}' if len(nodes) == 1 else f'c{choice}'} [label={_quoted(*label)}]"
            if len(nodes) > 1:
                yield f"c{choice} [shape=point]"
                yield from _edges(f"c{choice}", nodes, mass)
    if ends:
        is_lost = model.time and model.time.discount < 1 and model.real_horizon is None
        yield f's{tensors.states} [label="{"end, or lost to the discount" if is_lost else "end"}", shape=plaintext]'


def _edges(origin: str, nodes: Offsets, mass: np.ndarray) -> Iterator[str]:
    for node, probability in zip(nodes, mass, strict=True):
        yield f'{origin} -> s{node} [label="{number(probability, digits=3)}", style=dashed]'


def _quoted(*lines: str) -> str:
    """Quote lines of text for Graphviz, which would otherwise interpret backslashes and entities."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines if line) + '"'
