"""Draws first states and single steps without splitting any value between grid points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpspec.builder.codegen.batch_evaluation import RowFunction, Store
from mdpspec.builder.codegen.llvm_ir import Function
from mdpspec.builder.codegen.sampler import uniforms_for, write_sampled
from mdpspec.builder.diagnose.replay import start_fault
from mdpspec.builder.exact.actions import ActionWords, action_width
from mdpspec.builder.exact.lookahead import FaultyState
from mdpspec.builder.symbolic.reward_structures import named_totals
from mdpspec.builder.symbolic.step import Results
from mdpspec.builder.symbolic.terms import ANY_INTEGER
from mdpspec.builder.symbolic.transition_function import TransitionFunction
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.tensors.graph import Flags, Floats
from mdpspec.tensors.packing import Keys


class Sampled(NamedTuple):
    keys: Keys  # the next states; meaningless where the episode has ended
    has_ended: Flags
    paid: Floats  # (amounts, steps); the objective's reward or cost, and then each term that was asked for


class ExactSampler:
    def __init__(self, program: Program, limits: Limits, names: Sequence[str]) -> None:
        self._dynamics = dynamics = TransitionFunction(program, limits)
        self._amounts = [None, *names]
        terms = dynamics.terms
        self._action = [terms.leaf(("action", word), ANY_INTEGER) for word in range(action_width(program))]
        self._uniforms = uniforms_for(terms, (family.step for family in dynamics.families))
        outputs = [bool, bool, *[float] * len(self._amounts), *[np.uint64] * dynamics.keys.packing.words]
        self._function = RowFunction(dynamics, [*self._action, *self._uniforms], outputs, self._write)

    def step(self, keys: Keys, actions: ActionWords, rng: np.random.Generator) -> Sampled:
        """Sample one step from each state. Each action must be available in its state."""
        uniforms = rng.random((len(self._uniforms), len(keys)))
        faulted, has_ended, *columns = self._function(keys, [*actions.T, *uniforms])
        paid, words = np.array(columns[: len(self._amounts)]), columns[len(self._amounts) :]
        if (faulted := faulted | ~np.isfinite(paid).all(axis=0)).any():
            raise FaultyState(int(faulted.argmax()))
        return Sampled(np.stack(words, 1), has_ended, paid)

    def _write(self, code: Function, store: Store) -> None:
        terms, keys = self._dynamics.terms, self._dynamics.keys

        def store_results(results: Results) -> None:
            flags = [terms.any(results.faults), results.ended or terms.false]
            amounts = named_totals(terms, self._amounts, results.payments)
            for output, term in enumerate([*flags, *amounts, *keys.key(results.targets)]):
                store(output, term)

        for number, family in enumerate(self._dynamics.families):
            with code.where(code.flag(terms.equal(self._action[0], terms.constant(number)))):
                for cell, word in zip(family.cells, self._action[1:], strict=False):
                    if cell.points is not None:
                        word = terms.search(cell.points, terms.from_bits(word, (cell.points[0], cell.points[-1])))
                    elif cell.leaf.real:
                        word = terms.from_bits(word, cell.leaf.bounds)
                    code.bind(cell.leaf, code.value(word))
                write_sampled(code, terms, family.step, self._uniforms, store_results)


def sample_starts(program: Program, limits: Limits, count: int, rng: np.random.Generator) -> Keys:
    dynamics = TransitionFunction(program, limits)
    terms, words = dynamics.terms, dynamics.keys.packing.words
    uniforms = uniforms_for(terms, [dynamics.start])

    def write(code: Function, store: Store) -> None:
        def store_results(results: Results) -> None:
            for output, term in enumerate([terms.any(results.faults), *dynamics.keys.key(results.targets)]):
                store(output, term)

        write_sampled(code, terms, dynamics.start, uniforms, store_results)

    function = RowFunction(dynamics, uniforms, [bool, *[np.uint64] * words], write)
    faulted, *key = function(np.zeros((count, words), np.uint64), rng.random((len(uniforms), count)))
    if faulted.any():
        raise start_fault(program, limits)
    return np.stack(key, 1)
