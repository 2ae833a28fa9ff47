"""Writes the code that puts choices and their successors into a stream of 64-bit words.

Each generated function takes the address of a key, the stream's address and capacity, and the position at which to
start writing. It returns the position after the last word that it wrote, or a negative status. For each choice, the
stream holds a header, the choice's label (if it belongs to a state) and its total of each reward structure. A key and a
probability then follow for each entry. The probability is negated where the episode ends.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from ctypes import addressof, c_int64

from mdpspec.builder.codegen.llvm_ir import Function, Module, type_of
from mdpspec.builder.codegen.loops import CERTAIN, FAULT, TOO_MANY, Loops
from mdpspec.builder.symbolic.reward_structures import RewardStructure, totals
from mdpspec.builder.symbolic.state_encoding import key_words
from mdpspec.builder.symbolic.step import Event, Step
from mdpspec.builder.symbolic.term import Term, reads_of
from mdpspec.builder.symbolic.terms import Terms

HEADER = 3  # words: where a choice leads, its number of entries, and its base
TO_STATES, TO_NODES, TO_SHARED_ROW = range(3)
NO_ROOM = TOO_MANY - 1

# With this many outcomes or more, consecutive ones that have the same successor are merged. `min(draw, stock)`, for
# example, sends a long tail of outcomes to one successor.
_MERGED_FROM = 8


class Probes:
    """Flags that generated code sets to record that an event has happened."""

    def __init__(self) -> None:
        self._flags: dict[Event, c_int64] = defaultdict(c_int64)

    def raise_flags(self, code: Function, probes: Iterable[tuple[Event, Term]]) -> None:
        for event, happens in probes:
            flag = code.word(addressof(self._flags[event]), 0)
            if not happens.is_constant or happens.value:
                # Write the flag only the first time, since threads that write to one address slow each other down.
                is_new = code.compute(f"icmp slt i64 {code.load('i64', flag)}, {code.value(happens)}")
                with code.where(is_new, rarely=True):
                    code.store("i64", 1, flag)

    def clear(self) -> None:
        for flag in self._flags.values():
            flag.value = 0

    def events(self) -> dict[Event, bool]:
        """Tell for each event whether it has happened in the states that were expanded."""
        return {event: bool(flag.value) for event, flag in self._flags.items()}


class StreamWriter:
    def __init__(self, module: Module, name: str, terms: Terms, words: int, most_outcomes: int, probes: Probes) -> None:
        self.code = code = module.function(name, "key", "stream", "room", "at")
        self.loops = Loops(code, terms, most_outcomes)
        self._terms = terms
        self._probes = probes
        for index, word in enumerate(key_words(terms, words)):
            code.bind(word, code.load("i64", code.word("%key", index)))
        self._stream = code.word("%stream", 0)
        self._cursor = code.variable("i64", "%at")

    def call_from(self, caller: Function, at: str) -> str:
        """Finish this function, and emit a call to it in `caller`."""
        self.code.finish(self.code.load("i64", self._cursor))
        return caller.call("i64", self.code.name, *(("i64", each) for each in ("%key", "%stream", "%room", at)))

    def choice(self, step: Step, header: Sequence[Term], structures: Sequence[RewardStructure]) -> None:
        """Emit the code for one choice.

        The step's targets must be the words of a key. The header's second word is filled with the number of entries.
        """
        code = self.code
        amounts = totals(self._terms, structures, step.results.payments)
        if not step.draws and not step.race:
            self._certain_choice(step, header, [amounts.get(each, self._terms.zero) for each in structures])
            return
        begin = self._reserve(len(header) + len(structures))
        self._store(begin, "i64", map(code.value, header))
        count = code.variable("i64", "0")
        pending = reads_of(draw.place for draw in step.draws)
        certain = {each: amount for each, amount in amounts.items() if not amount.reads & pending}
        cells = {each: code.variable("double", code.value(certain.get(each, self._terms.zero))) for each in structures}
        uncertain = {each: amount for each, amount in amounts.items() if each not in certain}
        self._entries(step, uncertain, cells, count, CERTAIN)
        code.store("i64", code.load("i64", count), code.after(begin, 1))
        self._store(code.after(begin, len(header)), "double", [code.load("double", cell) for cell in cells.values()])

    def _certain_choice(self, step: Step, header: Sequence[Term], amounts: Sequence[Term]) -> None:
        """Write a choice that has a single successor. It needs no loop and no running sums."""
        terms, code, results = self._terms, self.code, step.results
        code.exit_if(code.flag(terms.any(results.faults)), FAULT)
        self._probes.raise_flags(self.code, results.probes)
        probability = terms.select(results.ended or terms.false, terms.constant(-1.0), terms.one)
        words = [header[0], terms.int_one, *header[2:], *amounts, *results.targets, probability]
        begin = self._reserve(len(words))
        for index, word in enumerate(words):
            code.store(type_of(word), code.value(word), code.after(begin, index))

    def _entries(
        self,
        step: Step,
        amounts: Mapping[RewardStructure, Term],
        cells: Mapping[RewardStructure, str],
        count: str,
        reached: str,
    ) -> None:
        """Emit the entries of a step that happens with probability `reached`. Add their expected rewards to `cells`."""
        terms, code = self._terms, self.code
        with self.loops.outcomes(step, list(amounts.values()), reached) as probability:
            self._probes.raise_flags(self.code, step.results.probes)
            for structure, amount in amounts.items():
                share = code.compute(f"fmul double {probability}, {code.value(amount)}")
                code.update(cells[structure], "fadd double", share)
            if not step.race:
                self._entry(step, probability, count, may_merge=reached == CERTAIN)
            for branch in step.race:
                with code.where(code.flag(terms.less(terms.zero, branch.probability))):
                    paid = totals(terms, cells, branch.step.results.payments)
                    self._entries(branch.step, paid, cells, count, self.loops.times(probability, branch.probability))

    def _entry(self, step: Step, probability: str, count: str, may_merge: bool) -> None:
        code, ended, is_new = self.code, step.results.ended, "true"
        key = [code.value(word) for word in step.results.targets]
        if ended:
            probability = code.choose(
                code.flag(ended), "double", code.compute(f"fneg double {probability}"), probability
            )
        elif may_merge and step.outcomes >= _MERGED_FROM:
            last = code.after(self._stream, code.compute(f"sub i64 {code.load('i64', self._cursor)}, {len(key) + 1}"))
            fresh = code.variable("i1", "true")
            with code.where(code.compute(f"icmp ne i64 {code.load('i64', count)}, 0")):
                differs = [
                    code.compute(f"icmp ne i64 {code.load('i64', code.after(last, i))}, {word}")
                    for i, word in enumerate(key)
                ]
                code.store("i1", differing := code.chain("or i1", differs), fresh)
                with code.where(code.compute(f"xor i1 {differing}, true")):
                    code.update(code.after(last, len(key)), "fadd double", probability)
            is_new = code.load("i1", fresh)
        with code.where(is_new):
            entry = self._reserve(len(key) + 1)
            self._store(entry, "i64", key)
            code.store("double", probability, code.after(entry, len(key)))
            code.update(count, "add i64", "1")

    def _reserve(self, words: int) -> str:
        code = self.code
        begin = code.load("i64", self._cursor)
        code.store("i64", end := code.compute(f"add i64 {begin}, {words}"), self._cursor)
        code.exit_if(code.compute(f"icmp sgt i64 {end}, %room"), NO_ROOM)
        return code.after(self._stream, begin)

    def _store(self, pointer: str, kind: str, values: Iterable[str]) -> None:
        for index, value in enumerate(values):
            self.code.store(kind, value, self.code.after(pointer, index))
