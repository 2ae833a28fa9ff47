"""Samples one step from many states at once, in native code, with the realised rewards and not their means."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from mdpspec.builder.codegen.batch_evaluation import RowFunction, Store
from mdpspec.builder.codegen.llvm_ir import Function
from mdpspec.builder.symbolic.paths import dynamics_of, path_depth
from mdpspec.builder.symbolic.reward_structures import named_totals
from mdpspec.builder.symbolic.step import Results, Step
from mdpspec.builder.symbolic.term import Term
from mdpspec.builder.symbolic.terms import Terms
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.packing import Keys, sortable
from mdpspec.tensors.tables import ActionTable


class StepSampler:
    """Samples among the states of a stored model."""

    def __init__(self, program: Program, compiled: Compiled, names: Sequence[str] = ()) -> None:
        self._compiled = compiled
        self._sampler = KeySampler(program, compiled.actions, names, keys_hold_step=compiled.time_expanded)
        self._known = sortable(compiled.states.keys)

    def step(
        self, states: Offsets, choices: Offsets, rng: np.random.Generator, paths: Iterable[np.ndarray] = ()
    ) -> tuple[Offsets, Floats, Floats]:
        """Sample a step. Return the next states, the rewards, and a row of amounts for each named term.

        The next state is -1 after `end`. The rewards are costs if the objective is written in costs. With intervals,
        `paths` gives the outcomes of the draws up to nature's last, with a row for each draw.
        """
        table, actions = self._compiled.states, self._compiled.actions.of_choice[choices]
        keys, ended, reward, amounts = self._sampler.step(table.keys[states], actions, rng, paths=paths)
        is_whole_box = len(table) == table.packing.box
        reached = keys[:, 0].view(np.int64) if is_whole_box else self._known.searchsorted(sortable(keys))
        if self._compiled.tensors.timing and not is_whole_box:
            # No decision follows an endless wait, so its state may not have been built. In that case the step stays in
            # the state where it began.
            reached = np.where(self._known.take(reached, mode="clip") == sortable(keys), reached, states)
        return np.where(ended, -1, reached), reward, amounts


class KeySampler:
    """Samples steps from states that are given by their keys.

    The actions must be available, and their steps must not fault. `names` lists the named terms to return.
    """

    def __init__(
        self, program: Program, actions: ActionTable, names: Sequence[str] = (), keys_hold_step: bool = False
    ) -> None:
        self._actions = actions
        self._names = names
        self._dynamics = dynamics = dynamics_of(replace(program, time_expanded=keys_hold_step), Limits())
        self._terms = terms = dynamics.terms
        step = terms.leaf("step", (0, program.objective.horizon or 0))
        if program.time_expanded and not keys_hold_step:
            dynamics.lowering.bind(program.step, step)
        found = actions.families
        self._families = {n: dynamics.family(action) for n, action in enumerate(program.actions) if found[n].count}
        self._action = terms.leaf("action", (0, len(actions)))
        self._uniforms = uniforms_for(terms, (family.step for family in self._families.values()))
        outputs = [*[float] * (1 + len(names)), bool, *[np.uint64] * dynamics.keys.packing.words]
        depth = path_depth(dynamics) if program.has_intervals else 0
        self._path = [terms.leaf(("drawn", level), (0, Limits.outcomes)) for level in range(depth)]
        self._function = RowFunction(dynamics, [self._action, step, *self._path, *self._uniforms], outputs, self._write)
        self._last_step = int(step.high)

    def step(
        self, keys: Keys, actions: np.ndarray, rng: np.random.Generator, step: int = 0, paths: Iterable[np.ndarray] = ()
    ) -> tuple[Keys, Flags, Floats, Floats]:
        """Sample a step. Return the next keys, which episodes ended, the rewards, and the named terms' amounts.

        The next key is meaningless where the episode ended.
        """
        count = len(self._names)
        uniforms = rng.random((len(self._uniforms), len(keys)))
        reward, *columns = self._function(keys, [actions, min(step, self._last_step), *paths, *uniforms])
        ended, *words = columns[count:]
        return np.stack(words, 1), ended, reward, np.reshape(columns[:count], (count, len(keys)))

    def _write(self, code: Function, store: Store) -> None:
        terms, actions = self._terms, self._actions
        first = actions.first.tolist()

        def store_results(results: Results) -> None:
            amounts = named_totals(terms, [None, *self._names], results.payments)
            key = self._dynamics.keys.key(results.targets)
            for output, term in enumerate([*amounts, results.ended or terms.false, *key]):
                if term is not terms.zero:
                    store(output, term)

        for number, family in self._families.items():
            with code.where(code.flag(terms.within(self._action, first[number], first[number + 1] - 1))):
                place = terms.plus(self._action, -first[number])
                for cell, column in zip(family.cells, actions.families[number].cells, strict=True):
                    code.bind(cell.leaf, code.value(terms.load(cell.encoded(column), place)))
                opened = family.arguments[len(self._dynamics.program.actions[number].arguments) :]
                for loop, outcome in zip(opened, self._path, strict=False):
                    code.bind(loop.place, code.value(outcome))
                write_sampled(code, terms, family.step, self._uniforms, store_results)


def write_sampled(
    code: Function, terms: Terms, step: Step, uniforms: Sequence[Term], finish: Callable[[Results], None]
) -> None:
    """Emit a step's draws, each decided by one of the `uniforms`. `finish` emits the code that uses the results."""
    for draw, uniform in zip(step.draws, uniforms, strict=False):
        _write_draw(code, draw.place, draw.count, draw.probability, uniform)
    if not step.race:
        return finish(step.results)

    def finish_race(later: Results) -> None:
        earlier = step.results
        finish(replace(later, payments=earlier.payments + later.payments, faults=earlier.faults + later.faults))

    uniform, *others = uniforms[len(step.draws) :]
    winner = terms.leaf("winner", (0, len(step.race) - 1))
    chance = terms.pick(winner, [branch.probability for branch in step.race])
    _write_draw(code, winner, terms.constant(len(step.race)), chance, uniform)
    for place, branch in enumerate(step.race):
        with code.where(code.flag(terms.equal(winner, terms.constant(place)))):
            write_sampled(code, terms, branch.step, others, finish_race)
    return None


def uniforms_for(terms: Terms, steps: Iterable[Step]) -> list[Term]:
    """Return leaves for uniform random numbers from 0 to 1, enough for any one of the steps."""
    count = max(map(_most_draws, steps), default=0)
    return [terms.leaf(("uniform", number), (0.0, 1.0), real=True) for number in range(count)]


def _most_draws(step: Step) -> int:
    return len(step.draws) + max((1 + _most_draws(branch.step) for branch in step.race), default=0)


def _write_draw(code: Function, outcome: Term, count: Term, chance: Term, uniform: Term) -> None:
    """Emit sampling by inversion.

    `outcome` is bound to the last possible outcome whose predecessors' probabilities sum to at most `uniform`.
    """
    code.hoist([chance], outcome.reads)
    chosen, left = code.cell("i64"), code.cell("double")
    code.store("i64", 0, chosen)
    code.store("double", code.value(uniform), left)
    with code.loop(code.value(count), outcome) as place:
        probability, before = code.value(chance), code.load("double", left)
        possible, reached = (
            code.compute(f"fcmp ogt double {probability}, 0.0"),
            code.compute(f"fcmp oge double {before}, 0.0"),
        )
        counts = code.compute(f"and i1 {possible}, {reached}")
        code.store("i64", code.choose(counts, "i64", place, code.load("i64", chosen)), chosen)
        code.store("double", code.compute(f"fsub double {before}, {probability}"), left)
    code.bind(outcome, code.load("i64", chosen))
