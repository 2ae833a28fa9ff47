"""Lists the actions of exact states, each with the means over its outcomes that give its Q-value."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpspec.builder.codegen.jit import TieredJit
from mdpspec.builder.codegen.llvm_ir import Module
from mdpspec.builder.codegen.loops import CERTAIN, FAULT, Loops
from mdpspec.builder.exact.actions import ActionWords, action_width
from mdpspec.builder.exact.corners import Corners, corners_of
from mdpspec.builder.symbolic.reward_structures import named_totals
from mdpspec.builder.symbolic.step import ActionFamily, Results, Step
from mdpspec.builder.symbolic.stopping import stopping
from mdpspec.builder.symbolic.term import Term, reads_of
from mdpspec.builder.symbolic.transition_function import TransitionFunction
from mdpspec.builder.tuning import Tuning
from mdpspec.ir.program import Program
from mdpspec.ir.time import DURATION
from mdpspec.limits import Limits
from mdpspec.support.dag import post_order
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.packing import Keys

UNSEEN, MISSED, ABSENT = range(3)  # the status of a grid point that has no value
_FULL = -3  # the code exits with this when it runs out of room


class GridVector(NamedTuple):
    """A figure for each combination of the variables' values. NaN marks a point that has none.

    Such a point is left out of an interpolation, and changed from `UNSEEN` to `MISSED` in `gaps`.
    """

    figures: Floats
    gaps: NDArray[np.int8]


class Means(NamedTuple):
    """The means that make up a Q-value. Each array has one mean for each choice, over that choice's outcomes."""

    reward: Floats
    duration: Floats  # 0 in a model without time
    ahead: Floats  # the interpolated figure of the next state, which is 0 after `end`
    ends: Floats  # the chance of `end`, or of stopping short of a goal
    moves: Floats  # the chance that the state changes


class ExactChoices(NamedTuple):
    """The choices of some exact states. State `i` has `first[i]:first[i + 1]`, in declared order."""

    first: Offsets
    actions: ActionWords
    means: Means | None
    has_missed: bool  # whether some grid point became `MISSED`


class FaultyState(Exception):
    """Raised when native code meets a fault in the state of `row`. The interpreter can then describe the fault."""

    def __init__(self, row: int) -> None:
        self.row = row


class ChoiceLister:
    def __init__(self, program: Program, limits: Limits, looks_ahead: bool) -> None:
        """Compile the code. Without `looks_ahead`, it only lists the available actions and evaluates no step."""
        self._looks_ahead, self._action_width = looks_ahead, action_width(program)
        self._width = self._action_width + len(Means._fields) * looks_ahead
        self._room_for_each = 4  # the buffer's capacity in choices per state, which doubles as needed
        module = Module()
        _Writer(module, TransitionFunction(program, limits), limits, looks_ahead, self._width).write()
        self._jit = TieredJit(module, Tuning())

    def choices(self, keys: Keys, ahead: GridVector | None = None) -> ExactChoices:
        """List the choices of these states, none of which may be terminal."""
        keys, has_missed = np.ascontiguousarray(keys), np.zeros(1, np.int64)
        figures, gaps = (ahead.figures.ctypes.data, ahead.gaps.ctypes.data) if ahead else (0, 0)
        while True:
            room = self._room_for_each
            first = np.full(len(keys) + 1, -1, np.int64)
            records = np.empty((len(keys) * room, self._width), np.int64)
            inputs = keys.ctypes.data, len(keys), figures, gaps
            outputs = first.ctypes.data, records.ctypes.data, len(records), has_missed.ctypes.data
            with self._jit.running("choices") as (function,):
                count = function(*inputs, *outputs)
            if count != _FULL:
                break
            self._room_for_each = 2 * room
        if count < 0:
            raise FaultyState(int(first.argmin()) - 1)
        first[-1] = count
        actions, means = np.hsplit(records[:count], [self._action_width])
        return ExactChoices(
            first, actions, Means(*means.view(float).T) if self._looks_ahead else None, bool(has_missed[0])
        )


class _Writer:
    def __init__(
        self, module: Module, dynamics: TransitionFunction, limits: Limits, looks_ahead: bool, width: int
    ) -> None:
        parameters = "keys", "count", "figures", "gaps", "first", "records", "room", "has_missed"
        self._code = module.function("choices", *parameters)
        self._dynamics, self._terms = dynamics, dynamics.terms
        self._stopping = stopping(dynamics)
        self._loops = Loops(self._code, dynamics.terms, limits.outcomes)
        self._looks_ahead, self._width = looks_ahead, width
        self._sums: dict[str, str] = {}  # the cell on the stack of each of the `Means`

    def write(self) -> None:
        code, keys = self._code, self._dynamics.keys
        code.define(keys.definitions)
        written = code.variable("i64", "0")
        with code.loop("%count") as row:
            first_word = code.word("%keys", code.compute(f"mul i64 {row}, {len(keys.words)}"))
            for index, word in enumerate(keys.words):
                code.bind(word, code.load("i64", code.after(first_word, index)))
            code.store("i64", before := code.load("i64", written), code.word("%first", row))
            for number, family in enumerate(self._dynamics.families):
                with self._loops.actions(family):
                    self._write_choice(number, family, written)
            code.exit_if(code.compute(f"icmp eq i64 {code.load('i64', written)}, {before}"), FAULT)  # a dead end
        code.finish(code.load("i64", written))

    def _write_choice(self, number: int, family: ActionFamily, written: str) -> None:
        code, terms = self._code, self._terms
        place = code.load("i64", written)
        code.exit_if(code.compute(f"icmp eq i64 {place}, %room"), _FULL)
        code.update(written, "add i64", "1")
        record = code.word("%records", code.compute(f"mul i64 {place}, {self._width}"))
        scalars = [cell.leaf if cell.points is None else terms.load(cell.points, cell.leaf) for cell in family.cells]
        # Adding 0 turns -0.0 into 0.0, so that equal arguments have equal bits.
        words = [terms.bits(terms.operator("add", (s, terms.zero), True)) if s.real else s for s in scalars]
        words += [terms.int_zero] * (action_width(self._dynamics.program) - 1 - len(words))
        for index, word in enumerate([terms.constant(number), *words]):
            code.store("i64", code.value(word), code.after(record, index))
        if self._looks_ahead:
            self._sums = {name: code.variable("double", "0.0") for name in Means._fields}
            self._write_outcomes(family.step, CERTAIN)
            for index, cell in enumerate(self._sums.values(), 1 + len(words)):
                code.store("double", code.load("double", cell), code.after(record, index))

    def _write_outcomes(self, step: Step, probability: str) -> None:
        code, terms, results = self._code, self._terms, step.results
        reward, duration = named_totals(terms, [None, DURATION], results.payments)
        amounts = {"reward": reward, "duration": duration}
        corners, needed = None, []
        if not step.race:
            corners = corners_of(self._dynamics, results.targets)
            stays = terms.all(map(terms.equal, results.targets, self._dynamics.keys.leaves))
            amounts |= {
                "ends": terms.to_real(results.ended or terms.false),
                "moves": terms.to_real(terms.negate(stays)),
            }
            needed = [corners.point, *(side.probability for side in corners.sides)]
        sides = [side.place for side in corners.sides] if corners else []
        hoisted = [*amounts.values(), *_parts_without(needed, sides)]
        with self._loops.outcomes(step.without_probes(), hoisted, probability) as chance:
            for name, amount in amounts.items():
                if amount is not terms.zero:
                    self._add(name, chance, code.value(amount))
            for branch in step.race:
                with code.where(code.flag(terms.less(terms.zero, branch.probability))):
                    self._write_outcomes(branch.step, self._loops.times(chance, branch.probability))
            if corners:
                with code.where(code.flag(terms.negate(results.ended or terms.false))):
                    self._write_arrival(results, corners, chance)

    def _write_arrival(self, results: Results, corners: Corners, chance: str) -> None:
        """Emit the code that adds the next state's value, which is interpolated unless that state is terminal.

        A terminal state's value is known exactly. Under an average it is 0, like the value of `end`.
        """
        code, terms, objective = self._code, self._terms, self._dynamics.program.objective
        figures = [self._stopping.stopped, self._stopping.goal, self._stopping.terminal.values[None]]
        there = terms.substitution(figures, dict(zip(self._dynamics.keys.leaves, results.targets, strict=True)))
        stopped, goal, worth = map(there, figures)
        with code.where(code.flag(stopped)):
            if not objective.average:
                self._add("ahead", chance, code.value(worth))
            if objective.goal:
                self._add("ends", chance, code.value(terms.to_real(terms.negate(goal))))
        with code.where(code.flag(terms.negate(stopped))):
            self._add("ahead", chance, self._interpolated(corners))

    def _add(self, name: str, chance: str, amount: str) -> None:
        self._code.update(self._sums[name], "fadd double", self._code.compute(f"fmul double {chance}, {amount}"))

    def _interpolated(self, corners: Corners) -> str:
        code = self._code
        total, weights = code.variable("double", "0.0"), code.variable("double", "0.0")
        with self._loops.outcomes(Step(corners.sides, Results()), [corners.point]) as weight:
            point = code.value(corners.point)
            figure = code.load("double", code.word("%figures", point))
            with code.where(code.compute(f"fcmp ord double {figure}, 0.0")):
                code.update(total, "fadd double", code.compute(f"fmul double {weight}, {figure}"))
                code.update(weights, "fadd double", weight)
            with code.where(code.compute(f"fcmp uno double {figure}, 0.0"), rarely=True):
                gap = code.element("i8", "%gaps", point)
                with code.where(code.compute(f"icmp ne i8 {code.load('i8', gap)}, {ABSENT}")):
                    code.store("i8", MISSED, gap)
                    code.store("i64", 1, code.word("%has_missed", 0))
        return code.compute(f"fdiv double {code.load('double', total)}, {code.load('double', weights)}")


def _parts_without(roots: list[Term], leaves: list[Term]) -> list[Term]:
    """List the parts of some terms that read none of the leaves, and so can be written before those are bound."""
    pending = reads_of(leaves)
    parts = post_order(roots, lambda term: term.parts if term.reads & pending else ())
    return [part for part in parts if not part.reads & pending]
