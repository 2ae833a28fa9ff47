"""Generates the two functions that the search calls, which list the choices and successors of a state or draw node."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass

from mdpspec.builder.codegen.jit import TieredJit
from mdpspec.builder.codegen.llvm_ir import Module
from mdpspec.builder.codegen.loops import FAULT
from mdpspec.builder.codegen.successor_buffer import TO_NODES, TO_SHARED_ROW, TO_STATES, Probes, StreamWriter
from mdpspec.builder.factor.cuts import Stage
from mdpspec.builder.factor.plan import Plan, flat_stage, shares_rows
from mdpspec.builder.symbolic.reward_structures import reward_structures
from mdpspec.builder.symbolic.state_encoding import KeySpace, key_words
from mdpspec.builder.symbolic.step import ActionFamily
from mdpspec.builder.symbolic.term import Term, conjuncts
from mdpspec.builder.symbolic.transition_function import TransitionFunction
from mdpspec.builder.tuning import Tuning
from mdpspec.limits import Limits

_PART = 1500  # instructions in one function; LLVM takes more than linear time over longer ones


@dataclass(frozen=True)
class DrawNodeKind:
    """The draw nodes of one stage."""

    stage: Stage
    layer: int | None  # the number of layers below this one; None for shared rows and the start


class SuccessorFunctions:
    def __init__(
        self,
        dynamics: TransitionFunction,
        plans: Sequence[Plan],
        names: Container[str | None],
        limits: Limits,
        tuning: Tuning,
    ) -> None:
        """Generate the code. `plans` has the stages of each action family, and `names` the terms to keep totals of."""
        self.plans = plans
        self.is_flat = all(len(stages) == 1 for stages in plans)
        self.can_end = any(family.step.can_end for family in dynamics.families)
        self._dynamics = dynamics
        self._terms = dynamics.terms
        self._limits = limits
        self.kinds: list[DrawNodeKind] = []
        self._kind_after: dict[int, int] = {}
        if dynamics.program.start is not None:
            self.kinds.append(DrawNodeKind(flat_stage(dynamics.start, dynamics.keys.key), None))
        for stages in plans:
            self._add_kinds(stages)
        self.shares_rows = shares_rows(plans)
        self.states = dynamics.keys.packing
        self.nodes = KeySpace([kind.stage.inputs for kind in self.kinds])
        self.labels = dynamics.labels
        paid = reward_structures(self._terms, ([stage.step for stage in stages] for stages in plans))
        self.structures = [structure for structure in paid if structure.name in names]
        self.probes = Probes()
        self._module = Module()
        self._write_states(dynamics.families, plans)
        self._write_nodes()
        self.jit = TieredJit(self._module, tuning)

    def _add_kinds(self, stages: Plan) -> None:
        last_node = len(stages) - 1 - any(stage.base for stage in stages)
        for number, stage in enumerate(stages[:-1]):
            self._kind_after[id(stage)] = len(self.kinds)
            self.kinds.append(DrawNodeKind(stages[number + 1], None if stage.base else last_node - number - 1))

    def _open(self, name: str, words: int) -> StreamWriter:
        return StreamWriter(self._module, name, self._terms, words, self._limits.outcomes, self.probes)

    def _open_state(self, name: str) -> StreamWriter:
        writer = self._open(name, self._dynamics.keys.packing.words)
        writer.code.define(self._dynamics.keys.definitions)
        return writer

    def _write_states(self, families: Sequence[ActionFamily], plans: Sequence[Plan]) -> None:
        main = self._open_state("expand_state").code
        with main.where(main.flag(self._dynamics.stops())):
            main.finish_early("%at")
        cursor, number = main.cell("i64"), 0
        main.store("i64", "%at", cursor)
        while number < len(families):
            part, begin = self._open_state(f"actions_from_{number}"), number
            while number < len(families) and len(part.code.lines) < _PART:
                with part.loops.actions(families[number]):
                    label = self.labels.key(self._terms, number, [cell.leaf for cell in families[number].cells])
                    self._write_choice(part, plans[number][0], label)
                number += 1
            with main.where(main.flag(self._needed_by_all(families[begin:number]))):
                main.store("i64", at := part.call_from(main, main.load("i64", cursor)), cursor)
                with main.where(main.compute(f"icmp slt i64 {at}, 0")):
                    main.finish_early(at)
        main.exit_if(main.compute(f"icmp eq i64 {(at := main.load('i64', cursor))}, %at"), FAULT)  # a dead end
        main.finish(at)

    def _needed_by_all(self, families: Sequence[ActionFamily]) -> Term:
        """Return the condition that all these families' guards share, so that one test can skip them all.

        Machine-written specs list thousands of actions, and neighbouring ones have similar guards.
        """
        if any(family.arguments or family.guard.fault is not self._terms.false for family in families):
            return self._terms.true
        first, *others = (conjuncts(family.guard.value) for family in families)
        return self._terms.all(part for part in first if all(part in other for other in others))

    def _write_nodes(self) -> None:
        main = self._open("expand_node", 1).code
        for number, kind in enumerate(self.kinds):
            part = self._open(f"stage_{number}", self.nodes.words)
            for leaf, cell in zip(kind.stage.inputs, self.nodes.cells(self._terms, number), strict=True):
                value = part.code.value(cell)
                part.code.bind(leaf, part.code.compute(f"bitcast i64 {value} to double") if leaf.real else value)
            # Only `start` reads the state here, and only for variables that it fails to set.
            part.code.define(dict.fromkeys(self._dynamics.keys.leaves, self._terms.int_zero))
            self._write_choice(part, kind.stage, ())
            word = main.value(key_words(self._terms, 1)[0])
            with main.where(main.compute(f"icmp slt i64 {word}, {self.nodes.offsets[number + 1]}")):
                main.finish_early(part.call_from(main, "%at"))
        main.finish(FAULT)

    def _write_choice(self, writer: StreamWriter, stage: Stage, label: Sequence[Term]) -> None:
        terms, step, kind = self._terms, stage.step, self._kind_after.get(id(stage))
        leads_to = TO_STATES if kind is None else TO_SHARED_ROW if stage.base else TO_NODES
        if kind is not None:
            step = step.leading_to(self.nodes.key(terms, kind, step.results.targets))
        header = [terms.constant(leads_to), terms.int_zero, stage.base or terms.int_zero, *label]
        writer.choice(step, header, self.structures)
