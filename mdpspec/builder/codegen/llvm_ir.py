"""Writes terms as LLVM IR."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial, reduce
from typing import Literal, assert_never

import numpy as np

from mdpspec.builder.codegen.instructions import Instructions
from mdpspec.builder.symbolic.term import Column, HostCall, Sum, Term, summands
from mdpspec.builder.symbolic.terms import wrap
from mdpspec.support.caching import cached_property
from mdpspec.support.dag import post_order
from mdpspec.tensors.packing import WORD, Digit

_TESTS = {"lt": ("slt", "olt"), "le": ("sle", "ole"), "eq": ("eq", "oeq")}
_REAL_INSTRUCTIONS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "remainder": "frem"}
_LIBRARY_NAMES = {"abs": "fabs", "whole": "floor"}
_FLAGS = frozenset({*_TESTS, "not", "and", "or", "add overflows", "sub overflows", "mul overflows"})

CACHED_ANSWERS = 2**16
ANSWER_WORDS = 2 + HostCall.ARGUMENTS  # the call, its arguments, the answer
ANSWERS_WORDS = CACHED_ANSWERS * ANSWER_WORDS


class Module:
    """A set of LLVM functions, with the data that their code points to."""

    def __init__(self) -> None:
        self.functions: list[Function] = []
        self.declarations: dict[str, None] = {}
        self.host_calls: dict[HostCall, int] = {}
        self.columns: dict[Column, str] = {}

    @cached_property
    def answers(self) -> np.ndarray:
        """The cache of host calls for functions that have no cache of their own. Only one thread may run those."""
        return np.zeros(ANSWERS_WORDS, np.int64)

    def pointer(self, column: Column) -> str:
        if column not in self.columns:
            self.columns[column] = f"inttoptr (i64 {column.array.ctypes.data} to ptr)"
        return self.columns[column]

    def function(self, name: str, *parameters: str) -> Function:
        """Add a function that takes 64-bit integers and returns one."""
        self.functions.append(Function(self, name, parameters))
        return self.functions[-1]

    def text(self) -> str:
        return "\n".join([*(function.text() for function in self.functions), *self.declarations])


class Function(Instructions):
    """An LLVM function that evaluates terms. Each is emitted on first use, and reused until its block ends."""

    def __init__(self, module: Module, name: str, parameters: tuple[str, ...]) -> None:
        super().__init__(name, parameters, module.declarations)
        self.module = module
        self.answers: str | None = None  # the address of the cache of host calls, where each thread has its own
        self.definitions: dict[Term, Term] = {}  # the definition of each leaf, emitted when it is first needed
        # Each term's value in its natural type, ordered so that a block can pop its own.
        self._values: dict[Term, str] = {}
        self._casts: dict[Term, str] = {}

    @contextmanager
    def _scope(self) -> Iterator[None]:
        sizes = len(self._values), len(self._casts)
        yield
        for known, size in zip((self._values, self._casts), sizes, strict=True):
            while len(known) > size:
                known.popitem()

    @contextmanager
    def loop(self, count: str, place: Term | None = None) -> Iterator[str]:
        """Emit a loop over `range(count)`, and bind the leaf `place` to its counter."""
        with super().loop(count) as index:
            if place:
                self.bind(place, index)
            yield index

    def bind(self, leaf: Term, value: str) -> None:
        self._values[leaf] = value

    def define(self, definitions: Mapping[Term, Term]) -> None:
        self.definitions.update(definitions)

    def hoist(self, roots: Iterable[Term], pending: int) -> None:
        """Emit now every subterm of the roots that reads none of the `pending` leaves."""
        for term in post_order(roots, lambda each: each.parts if each.reads & pending else ()):
            if not term.reads & pending:
                self._natural(term)

    def value(self, term: Term) -> str:
        """Return the term's value as an `i64` or a `double`."""
        if term.op not in _FLAGS:
            return self._natural(term)
        return self._casts.get(term) or self._cast(term, f"zext i1 {self._natural(term)} to i64")

    def flag(self, term: Term) -> str:
        if term.is_constant:
            return "true" if term.value else "false"
        if term.op in _FLAGS:
            return self._natural(term)
        return self._casts.get(term) or self._cast(term, f"icmp ne i64 {self._natural(term)}, 0")

    def _cast(self, term: Term, instruction: str) -> str:
        self._casts[term] = self.compute(instruction)
        return self._casts[term]

    def _natural(self, root: Term) -> str:
        if root not in self._values:
            for term in post_order([root], self._needs, self._values):
                self._values[term] = self._write(term)
        return self._values[root]

    def _needs(self, term: Term) -> tuple[Term, ...]:
        return (self.definitions[term],) if term.op == "leaf" else term.parts

    def _write(self, term: Term) -> str:
        parts = term.parts
        match term.op:
            case "constant":
                return literal(term)
            case "leaf":
                return self.value(self.definitions[term])
            case "not":
                return self.compute(f"xor i1 {self.flag(parts[0])}, true")
            case "and" | "or":
                return self.chain(f"{term.op} i1", map(self.flag, parts))
            case "select":
                return self.choose(self.flag(parts[0]), type_of(term), self.value(parts[1]), self.value(parts[2]))
            case "net":
                return self.choose(self.flag(parts[0]), "double", "0.0", self.value(parts[1]))
            case "lt" | "le" | "eq":
                test = f"fcmp {_TESTS[term.op][1]} double" if parts[0].real else f"icmp {_TESTS[term.op][0]} i64"
                return self.chain(test, self._operands(term))
            case "sum":
                return self._sum(term)
            case "add" | "sub" | "mul" | "div" | "remainder":
                instruction = f"{_REAL_INSTRUCTIONS[term.op]} double" if term.real else "mul i64"
                return self.chain(instruction, self._operands(term))
            case "neg":
                return self.compute(f"fneg double {self.value(parts[0])}")
            case "min" | "max":
                return reduce(partial(self.extreme, term.op, term.real), self._operands(term))
            case "floordiv" | "mod":
                return self._divide(term, *self._operands(term))
            case "abs" | "whole" | "sqrt" | "exp" | "log" | "pow":
                return self._intrinsic(_LIBRARY_NAMES.get(term.op, term.op), self._operands(term))
            case "expm1" | "sin" | "cos" | "tan" | "erfc":
                return self._library(term.op, self.value(parts[0]))
            case "floor" | "ceil" | "round":
                return self._to_integer(term, self._intrinsic(term.op, self._operands(term)))
            case "real":
                return self.compute(f"sitofp i64 {self.value(parts[0])} to double")
            case "bits":
                return self.compute(f"bitcast double {self.value(parts[0])} to i64")
            case "from bits":
                return self.compute(f"bitcast i64 {self.value(parts[0])} to double")
            case "digit":
                return self.digit(self.value(parts[0]), term.data)
            case "add overflows" | "sub overflows" | "mul overflows":
                operands = (("i64", value) for value in self._operands(term))
                pair = self.call("{i64, i1}", f"llvm.s{term.op[:3]}.with.overflow.i64", *operands)
                return self.compute(f"extractvalue {{i64, i1}} {pair}, 1")
            case "load":
                return self.load(type_of(term), self.after(self.module.pointer(term.data), self.value(parts[0])))
            case "search":
                return self._search(term.data, parts[0])
            case "array":
                return self._array(parts)
            case "element":
                return self.load(type_of(term), self.after(*self._operands(term)))
            case "peek":
                offset, place = self._operands(term)
                return self.load(type_of(term), self.word(self.compute(f"add i64 {offset}, {term.data}"), place))
            case "host call":
                return self.compute(f"bitcast i64 {self._host_call(term.data, parts)} to {type_of(term)}")
            case _:
                assert_never(term.op)

    def _operands(self, term: Term) -> list[str]:
        return [self.value(part) for part in term.parts]

    def _sum(self, term: Sum) -> str:
        scaled = [
            self.value(part) if factor == 1 else self.compute(f"mul i64 {self.value(part)}, {factor}")
            for factor, part in summands(term)
        ]
        return self.chain("add i64", [*scaled, str(term.data.constant)] if term.data.constant else scaled)

    def _intrinsic(self, name: str, values: list[str]) -> str:
        return self.call("double", f"llvm.{name}.f64", *(("double", value) for value in values))

    def _library(self, name: str, value: str) -> str:
        self.module.declarations[f"declare double @{name}(double) nounwind"] = None
        return self.call("double", name, ("double", value))

    def _to_integer(self, term: Term, whole: str) -> str:
        integer = self.call("i64", "llvm.fptosi.sat.i64.f64", ("double", whole))
        # Clamp the result, since NaN converts to 0 and addresses rely on a term's bounds.
        return self.extreme("min", False, self.extreme("max", False, integer, str(term.low)), str(term.high))

    def extreme(self, op: Literal["min", "max"], real: bool, left: str, right: str) -> str:
        if not real:
            return self.call("i64", f"llvm.s{op}.i64", ("i64", left), ("i64", right))
        is_beyond = self.compute(f"fcmp {'olt' if op == 'min' else 'ogt'} double {right}, {left}")
        return self.choose(is_beyond, "double", right, left)

    def digit(self, word: str, digit: Digit) -> str:
        shifted = self.compute(f"udiv i64 {word}, {wrap(digit.stride)}") if digit.stride > 1 else word
        return self.compute(f"urem i64 {shifted}, {wrap(digit.radix)}") if digit.radix < WORD else shifted

    def _divide(self, term: Term, top: str, bottom: str) -> str:
        """Emit floor division or its remainder. The machine rounds towards 0, but the language rounds down."""
        if all(part.low >= 0 for part in term.parts):
            return self.compute(f"{'urem' if term.op == 'mod' else 'udiv'} i64 {top}, {bottom}")
        rest = self.compute(f"srem i64 {top}, {bottom}")
        signs_differ = self.compute(f"icmp slt i64 {self.compute(f'xor i64 {rest}, {bottom}')}, 0")
        rounded_up = self.compute(f"and i1 {signs_differ}, {self.compute(f'icmp ne i64 {rest}, 0')}")
        result = rest if term.op == "mod" else self.compute(f"sdiv i64 {top}, {bottom}")
        return self.compute(
            f"add i64 {result}, {self.choose(rounded_up, 'i64', bottom if term.op == 'mod' else '-1', '0')}"
        )

    def _search(self, column: Column, wanted: Term) -> str:
        kind = type_of(wanted)
        self.module.declarations[_search_function(kind)] = None
        place = ("ptr", self.module.pointer(column)), ("i64", str(len(column.array)))
        return self.call("i64", f"search_{kind}", *place, (kind, self.value(wanted)))

    def _array(self, parts: tuple[Term, ...]) -> str:
        array = self.cell(f"[{len(parts)} x i64]")
        for index, part in enumerate(parts):
            self.store(type_of(part), self.value(part), self.after(array, index))
        return array

    def _host_call(self, call: HostCall, parts: tuple[Term, ...]) -> str:
        words = [self.compute(f"bitcast {type_of(part)} {self.value(part)} to i64") for part in parts]
        number = self.module.host_calls.setdefault(call, len(self.module.host_calls) + 1)
        answers = self.answers or str(self.module.answers.ctypes.data)
        padded = [answers, str(number), *words, *["0"] * (HostCall.ARGUMENTS - len(words))]
        return self.call("i64", "host_call", *(("i64", word) for word in padded))


def _search_function(kind: str) -> str:
    """Return the IR of a branchless binary search in a column of `i64` or of `double`."""
    return f"""
define internal i64 @search_{kind}(ptr %values, i64 %count, {kind} %wanted) nounwind noinline {{
entry:
  br label %halve
halve:
  %low = phi i64 [0, %entry], [%next_low, %halve]
  %left = phi i64 [%count, %entry], [%next_left, %halve]
  %half = lshr i64 %left, 1
  %middle = add i64 %low, %half
  %at_middle = getelementptr i64, ptr %values, i64 %middle
  %value = load {kind}, ptr %at_middle
  %upward = {"fcmp ole" if kind == "double" else "icmp sle"} {kind} %value, %wanted
  %next_low = select i1 %upward, i64 %middle, i64 %low
  %next_left = sub i64 %left, %half
  %more = icmp sgt i64 %next_left, 1
  br i1 %more, label %halve, label %done
done:
  ret i64 %next_low
}}"""


def type_of(term: Term) -> str:
    return "double" if term.real else "i64"


def literal(constant: Term) -> str:
    return real_literal(constant.value) if constant.real else str(constant.value)


def real_literal(value: float) -> str:
    return "0x" + struct.pack(">d", value).hex()
