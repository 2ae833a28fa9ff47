"""Groups the paths of a model with hidden variables into choices, and numbers what a policy sees of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mdpspec.builder.nature import choices_of_paths
from mdpspec.builder.symbolic.paths import PATH_CHANCE
from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.ir.program import Program
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.csr import SparseRows
from mdpspec.tensors.graph import Floats, Indices, Tensors
from mdpspec.tensors.mixing import mixed, mixed_amounts
from mdpspec.tensors.names import show_state
from mdpspec.tensors.observed import ObservedPaths, as_observed


def path_terms(program: Program) -> list[str]:
    """List the hidden terms that `with_observations` reads."""
    return [PATH_CHANCE, *(term for each in program.observed for term in each.terms)] if program.hidden else []


def with_observations(by_paths: Compiled, program: Program, terms: Mapping[str, Floats]) -> Compiled:
    paths, table = by_paths.tensors, by_paths.states
    _expect_single_observations(by_paths, program, terms)
    _, first, first_path = choices_of_paths(by_paths)
    chance = np.maximum(terms[PATH_CHANCE], np.finfo(float).tiny)  # an underflow to 0 would lose the transition
    chance /= np.repeat(np.add.reduceat(chance, first_path[:-1]) if len(chance) else chance, np.diff(first_path))
    are_real = [is_real for each in program.observed for is_real in (False, *(cell.real for cell in each.cells))]
    columns = [terms[term] + 0.0 for each in program.observed for term in each.terms]
    columns = [_rounded(column) if is_real else column for column, is_real in zip(columns, are_real, strict=True)]
    observation, firsts = _numbered(columns, paths.choices)
    observations = np.array([column[firsts] for column in columns]).reshape(len(columns), len(firsts)).T
    acting, view = np.flatnonzero(~paths.is_terminal), np.full(paths.states, -1, np.int32)
    visible = [place for place in range(len(table.variables)) if place - program.time_expanded not in program.hidden]
    view[acting] = _numbered([table.column(place, acting) for place in visible], len(acting))[0]
    paid = {name: measure.reward for name, measure in by_paths.measures.items()}
    recipe = ~np.arange(len(first_path) - 1, dtype=np.int32)
    mixtures = SparseRows(first_path.astype(np.int64), np.arange(paths.choices, dtype=np.int32), chance)
    return replace(
        by_paths,
        tensors=mixed(paths, first, recipe, mixtures),
        actions=replace(by_paths.actions, of_choice=by_paths.actions.of_choice[first_path[:-1]]),
        measures={
            name: replace(each, reward=mixed_amounts(each.reward, recipe, mixtures))
            for name, each in by_paths.measures.items()
        },
        observed=ObservedPaths(
            first_path, chance, _targets(paths), observation, paths.reward, paid, observations, view
        ),
    )


def _rounded(column: Floats) -> Floats:
    distinct, places = np.unique(column, return_inverse=True)
    return np.array(list(map(as_observed, distinct.tolist())))[places]


def _numbered(columns: Sequence[np.ndarray], count: int) -> tuple[Indices, np.ndarray]:
    """Number the distinct rows of some columns, in sorted order. Also return where each one first occurs."""
    numbers, firsts = np.zeros(count, np.int64), np.arange(min(count, 1))
    for column in columns:
        distinct = np.unique(column)
        combined = numbers * len(distinct) + distinct.searchsorted(column)
        _, firsts, numbers = np.unique(combined, return_index=True, return_inverse=True)
    return numbers.astype(np.int32), firsts


def _targets(paths: Tensors) -> Indices:
    """Return each path's target. A path makes no draws, so its row has one entry, which may be a draw node."""
    graph = paths.graph
    after = graph.base + graph.column[graph.row_start[graph.row]]
    targets = after[: paths.choices].copy()
    while (is_on_the_way := targets > paths.states).any():
        targets[is_on_the_way] = after[graph.first[targets[is_on_the_way]]]
    return targets


def _expect_single_observations(by_paths: Compiled, program: Program, terms: Mapping[str, Floats]) -> None:
    for observed in program.observed:
        if (is_repeated := terms[observed.terms[0]] > 1).any():
            path = int(is_repeated.argmax())
            state = by_paths.states.state(int(by_paths.tensors.graph.first.searchsorted(path, "right")) - 1)
            label = by_paths.actions.label(int(by_paths.actions.of_choice[path]))
            notes = (f"in the state {show_state(state)}", *[f"under the action {label}"] * bool(label))
            message, hint = f"one step observes `{observed.name}` twice", "give the second observation another name"
            raise SpecError(Diagnostic("observed-twice", observed.span, message, hint, notes))
