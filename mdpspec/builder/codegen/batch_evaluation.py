"""Evaluates expressions in many states at once, natively."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from mdpspec.builder.codegen.jit import TieredJit
from mdpspec.builder.codegen.llvm_ir import Function, Module, type_of
from mdpspec.builder.symbolic.state_encoding import StateKeys
from mdpspec.builder.symbolic.term import Term
from mdpspec.builder.symbolic.transition_function import TransitionFunction
from mdpspec.builder.tuning import Tuning
from mdpspec.ir.expressions import Expr, Local, Number
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.runtime.threads import parallel_map
from mdpspec.tensors.graph import Flags
from mdpspec.tensors.packing import Keys
from mdpspec.tensors.tables import StateTable

_CHUNK = 2**16  # rows in one native call

Given = Mapping[Local, np.ndarray | Number]
Store = Callable[[int, Term], None]


class Keyed(Protocol):
    """Any object that has state keys, such as a `TransitionFunction`."""

    @property
    def keys(self) -> StateKeys: ...


class RowFunction:
    """Native code that runs once for each key. It binds input columns to the leaves `inputs`, and fills output columns.

    `write` emits the body. It is given a function that stores a term in the output with a given number, and may store
    in each output at most once for each key. Zeros are not written, so a long run of them takes no memory.
    """

    def __init__(
        self,
        dynamics: Keyed,
        inputs: Sequence[Term],
        outputs: Sequence[type],
        write: Callable[[Function, Store], None],
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        module, keys = Module(), dynamics.keys
        code = module.function("rows", "columns", "count")
        keys_at, *columns = (
            code.load("i64", code.word("%columns", index)) for index in range(1 + len(inputs) + len(outputs))
        )
        code.define(keys.definitions)
        with code.loop("%count") as row:

            def store(output: int, term: Term) -> None:
                address = columns[len(inputs) + output]
                if outputs[output] is bool:
                    with code.where(code.flag(term)):
                        return code.store("i8", "1", code.word(code.compute(f"add i64 {address}, {row}"), 0))
                bits = code.compute(f"bitcast {type_of(term)} {code.value(term)} to i64")
                with code.where(code.compute(f"icmp ne i64 {bits}, 0")):
                    return code.store("i64", bits, code.word(address, row))

            first_word = code.compute(f"mul i64 {row}, {len(keys.words)}")
            for index, word in enumerate(keys.words):
                code.bind(word, code.load("i64", code.word(keys_at, code.compute(f"add i64 {first_word}, {index}"))))
            for leaf, address in zip(inputs, columns, strict=False):
                code.bind(leaf, code.load(type_of(leaf), code.word(address, row)))
            write(code, store)
        code.finish(0)
        self._jit = TieredJit(module, Tuning())

    def __call__(self, keys: Keys, inputs: Iterable[np.ndarray | Number] = ()) -> list[np.ndarray]:
        count = len(keys)
        results: list[np.ndarray] = [np.zeros(count, kind) for kind in self._outputs]
        given = [
            np.ascontiguousarray(np.broadcast_to(column, count), float if leaf.real else np.int64)
            for leaf, column in zip(self._inputs, inputs, strict=True)
        ]
        columns = [np.ascontiguousarray(keys), *given, *results]

        def run(begin: int) -> None:
            addresses = np.array([column.ctypes.data + begin * column.strides[0] for column in columns], np.int64)
            with self._jit.running("rows") as (function,):
                function(addresses.ctypes.data, min(_CHUNK, count - begin))

        list((parallel_map if self._jit.is_thread_safe else map)(run, range(0, count, _CHUNK)))
        return results


def term_columns(
    dynamics: Keyed, outputs: Sequence[Term], flags: Sequence[Term], inputs: Sequence[Term] = ()
) -> Callable[..., list[np.ndarray]]:
    """Compile a function that takes keys and the inputs' columns, and returns a column for each output and flag."""
    terms = [*outputs, *flags]
    kinds = [*(float if term.real else np.int64 for term in outputs), *[bool] * len(flags)]
    varying = [place for place, term in enumerate(terms) if not term.is_constant]

    def write(_: Function, store: Store) -> None:
        for output, place in enumerate(varying):
            store(output, terms[place])

    function = RowFunction(dynamics, inputs, [kinds[place] for place in varying], write) if varying else None

    def run(keys: Keys, given: Iterable[np.ndarray | Number] = ()) -> list[np.ndarray]:
        computed = dict(zip(varying, function(keys, given) if function else [], strict=True))
        return [
            computed[place] if place in computed else _filled(len(keys), term.value, kinds[place])
            for place, term in enumerate(terms)
        ]

    return run


def _filled(count: int, value: Number, kind: type) -> np.ndarray:
    return np.full(count, value, kind) if value else np.zeros(count, kind)  # zeros take no memory until written


def compile_on_keys(
    program: Program, expressions: Sequence[Expr], keys_hold_step: bool, locals_: Iterable[Local] = ()
) -> Callable[[Keys, Given], tuple[list[np.ndarray], Flags]]:
    """Compile the expressions into a function of state keys and the locals' values.

    The function returns the values of each expression, and flags the states in which any of them faults.
    """
    dynamics = TransitionFunction(replace(program, time_expanded=keys_hold_step), Limits())
    terms = dynamics.terms
    wanted = [local for local in locals_ if not (keys_hold_step and local is program.step)]
    inputs = [terms.leaf(("input", place), (local.low, local.high), local.real) for place, local in enumerate(wanted)]
    for local, leaf in zip(wanted, inputs, strict=True):
        dynamics.lowering.bind(local, leaf)
    checked = [dynamics.checked(expression) for expression in expressions]
    fault = terms.any(each.fault for each in checked)
    columns = term_columns(dynamics, [each.value for each in checked], [fault], inputs)

    def run(keys: Keys, given: Given) -> tuple[list[np.ndarray], Flags]:
        # Clip the inputs, since generated code relies on a leaf's bounds when it computes addresses.
        *values, faulted = columns(keys, [np.clip(given[local], local.low, local.high) for local in wanted])
        return values, faulted

    return run


def compile_expressions(
    program: Program, expressions: Sequence[Expr], states: StateTable, locals_: Iterable[Local] = ()
) -> Callable[..., tuple[list[np.ndarray], Flags]]:
    """Compile the expressions into a function of the locals' values and, optionally, of some rows of one table."""
    on_keys = compile_on_keys(program, expressions, len(states.variables) > len(program.variables), locals_)

    def run(given: Given | None = None, rows: np.ndarray | None = None) -> tuple[list[np.ndarray], Flags]:
        return on_keys(states.keys if rows is None else states.keys[rows], given or {})

    return run


def evaluate(
    program: Program,
    expressions: Sequence[Expr],
    states: StateTable,
    given: Given | None = None,
    rows: np.ndarray | None = None,
) -> tuple[list[np.ndarray], Flags]:
    """Evaluate the expressions in all states, or in `rows`. Also flag the states in which any of them faults."""
    return compile_expressions(program, expressions, states, given or ())(given, rows)
