"""Uses Numba to turn a kernel into object files that need neither Numba nor Python to run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from mdpspec.runtime.kernels.abi import CHECKS_BOUNDS, ENTRY, MOST_RESULTS, MachineCode
from mdpspec.runtime.kernels.intrinsics import dot, globals_of, is_inline, prefetch, unsigned
from mdpspec.runtime.kernels.signature import FunctionKind, Layout, Pointer, Record, Variant
from mdpspec.runtime.llvm_target import LLVM_LOCK, Processor, target_machine

# Counting references to arrays would need Numba's runtime, and makes a loop up to twenty times slower.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_WORD, _WORDS = ir.IntType(64), types.CPointer(types.int64)
_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}


def compile_for(processors: list[Processor], variant: Variant) -> list[MachineCode]:
    with _own_configuration():
        given = tuple(_type_of(field) for field in variant.layout.fields)
        dispatcher = _dispatcher(variant.function)
        dispatcher.compile(given)
        compiled = dispatcher.overloads[given]
        entry = _entry(compiled)
    formats = {types.boolean: "?7x", types.float64: "d", types.uint64: "Q"}
    results = "".join(formats.get(kind, "q") for kind in _results(compiled))
    assembly = entry.inspect_llvm()
    return [MachineCode(results, _standing_alone(assembly, entry.native_name, each)) for each in processors]


@contextmanager
def _own_configuration() -> Iterator[None]:
    """Override the user's Numba debugging settings, which must neither stop the compiler nor affect the cached code."""
    numba.config.reload_config()
    wanted = {"DISABLE_JIT": 0, "BOUNDSCHECK": int(CHECKS_BOUNDS)}
    before = {name: getattr(numba.config, name) for name in wanted}
    vars(numba.config).update(wanted)
    try:
        yield
    finally:
        vars(numba.config).update(before)


def _results(compiled: Any) -> list[Any]:
    returned = compiled.signature.return_type
    results = [] if returned == types.none else list(returned) if isinstance(returned, types.BaseTuple) else [returned]
    assert len(results) <= MOST_RESULTS
    return results


def _entry(compiled: Any) -> Any:
    """Compile a C entry point that reads the kernel's arguments from a buffer of words, as `abi` describes."""
    signature = compiled.signature

    @intrinsic
    def run(typing: Any, words: Any) -> Any:
        def write(context: Any, builder: ir.IRBuilder, _: Any, inputs: Any) -> ir.Value:
            slots = (builder.gep(inputs[0], [_WORD(place)]) for place in count())
            values = [_read(context, builder, kind, map(builder.load, slots)) for kind in signature.args]
            context.add_linking_libs([compiled.library])
            status, result = context.call_internal_no_propagate(builder, compiled.fndesc, signature, values)
            is_tuple = isinstance(signature.return_type, types.BaseTuple)
            for place, kind in enumerate(_results(compiled)):
                value = builder.extract_value(result, place) if is_tuple else result
                builder.store(_word(context, builder, kind, value), builder.gep(inputs[0], [_WORD(place)]))
            return builder.zext(status.is_error, _WORD)

        return types.int64(_WORDS), write

    return numba.cfunc(types.int64(_WORDS), **_OPTIONS)(lambda words: run(words))


@cache
def _dispatcher(function: Any) -> Any:
    """Return a Numba dispatcher for a copy of the function, which calls Numba's versions of the functions it uses."""
    scope = {name: _for_numba(each) for name, each in globals_of(function).items()}
    copy = FunctionType(function.__code__, function.__globals__ | scope, function.__name__, function.__defaults__)
    liberties = {"reassoc", "contract"} if function is dot else False
    return numba.njit(
        copy, fastmath=liberties, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
    )


def _for_numba(value: Any) -> Any:
    if is_inline(value):
        return _dispatcher(value)
    return _prefetch if value is prefetch else _unsigned if value is unsigned else value


def _type_of(layout: Layout) -> Any:
    if isinstance(layout, Record):
        return types.BaseTuple.from_types([_type_of(field) for field in layout.fields], layout.python_class)
    if not isinstance(layout, Pointer):
        return _NUMBERS[layout]
    (kind,) = layout.declared
    if isinstance(kind, FunctionKind):
        return types.ExternalFunctionPointer(types.int64(*[types.int64] * kind.parameters), get_pointer=id)
    return types.Array(numba.from_dtype(kind.dtype), kind.axes, "C" if kind.is_contiguous else "A")


def _read(context: Any, builder: ir.IRBuilder, kind: Any, words: Iterator[ir.Value]) -> ir.Value:
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_read(context, builder, each, words) for each in kind])
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder)
        address, _, *lists = _words_at(builder, next(words), 4)  # `PyArrayObject`: data, nd, dimensions, strides
        shape, strides = (_words_at(builder, each, kind.ndim) for each in lists)
        data = builder.inttoptr(address, array.data.type)
        populate_array(array, data, shape, strides, context.get_abi_sizeof(data.type.pointee), None)
        return array._getvalue()
    if isinstance(kind, types.ExternalFunctionPointer):
        return builder.inttoptr(next(words), context.get_value_type(kind))
    if isinstance(kind, types.Float):
        return builder.bitcast(next(words), ir.DoubleType())
    return context.cast(builder, next(words), types.int64, kind)


def _words_at(builder: ir.IRBuilder, address: ir.Value, length: int) -> list[ir.Value]:
    pointer = builder.inttoptr(address, _WORD.as_pointer())
    return [builder.load(builder.gep(pointer, [_WORD(place)])) for place in range(length)]


def _word(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> ir.Value:
    return builder.bitcast(value, _WORD) if kind == types.float64 else context.cast(builder, value, kind, types.int64)


def _standing_alone(assembly: str, entry: str, processor: Processor) -> bytes:
    """Compile the assembly to a stand-alone object file.

    Everything but the entry point is made private, so LLVM sees that the entry raises nothing, and drops the code that
    would report an exception to Python.
    """
    with LLVM_LOCK:
        module, machine = llvm.parse_assembly(assembly), target_machine(3, processor)
        for defined in (*module.functions, *module.global_variables):
            if defined.name == entry:
                defined.name = ENTRY
            elif not defined.is_declaration:
                defined.linkage = "internal"
        passes = llvm.create_new_module_pass_manager()
        passes.add_ipsccp_pass()
        passes.add_simplify_cfg_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))
        needed = [each.name for each in (*module.functions, *module.global_variables) if each.is_declaration]
        if foreign := [name for name in needed if not name.startswith("llvm.")]:
            raise TypeError(f"a kernel must not call a library, and this one needs {', '.join(foreign)}")
        return machine.emit_object(module)


@intrinsic
def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def write(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        data, small = context.make_array(signature.args[0])(context, builder, arguments[0]).data, ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [ir.PointerType(ir.IntType(8)), small, small, small])
        entry = builder.bitcast(builder.gep(data, [arguments[1]]), kind.args[0])
        for_reading, keep_close, of_data = map(small, (0, 3, 1))
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [entry, for_reading, keep_close, of_data]
        )

    return types.void(array, types.int64), write


@intrinsic
def _unsigned(typing: Any, index: Any) -> Any:
    def write(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        (value,) = arguments
        return builder.zext(value, _WORD) if value.type.width < 64 else builder.and_(value, _WORD(2**62 - 1))

    return (types.int64(types.unliteral(index)), write) if isinstance(index, types.Integer) else None
