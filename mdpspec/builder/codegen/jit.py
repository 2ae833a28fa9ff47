"""Turns a module of LLVM IR into functions that can be called."""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from mdpspec.builder.codegen.llvm_ir import ANSWER_WORDS, CACHED_ANSWERS, Module
from mdpspec.builder.symbolic.term import HostCall
from mdpspec.builder.tuning import Tuning
from mdpspec.runtime import arrays
from mdpspec.runtime.llvm_target import LLVM_LOCK, target_machine
from mdpspec.support import progress

# The estimated seconds to optimise one instruction. In a function that is longer than `_LONG_FUNCTION` instructions,
# this time grows in proportion to the function's length.
_OPTIMISING, _LONG_FUNCTION = 35e-6, 1500


@cache
def signature(parameters: int) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * parameters)


class TieredJit:
    """Owns the machine code and all that it points to: its functions must not outlive this object.

    The code is first compiled quickly. It is recompiled with optimisation only once it has run for long enough.
    """

    def __init__(self, module: Module, tuning: Tuning) -> None:
        self._columns = list(module.columns)
        self._parameters = {each.name: len(each.parameters) for each in module.functions}
        self._host_calls = list(module.host_calls)
        self._interruptions: dict[int, BaseException] = {}  # by thread
        self.is_thread_safe = not module.host_calls
        if module.host_calls:
            self._answers = module.answers
            self._callback = signature(1 + HostCall.ARGUMENTS)(self._answer)
            _write_host_call(module, ctypes.cast(self._callback, ctypes.c_void_p).value or 0)
        self._text = module.text()
        lengths = [len(each.lines) for each in module.functions]
        self._instructions = sum(lengths)
        optimising = _OPTIMISING * sum(n * max(1, n / _LONG_FUNCTION) for n in lengths)
        self._seconds_left = tuning.jit_brief + tuning.jit_patience * optimising
        self._engines = [self._compile(optimised=False)]  # both tiers are kept, as a thread may still run the first
        self._functions: dict[tuple[str, ...], list[Any]] = {}

    @contextmanager
    def running(self, *names: str) -> Iterator[list[Any]]:
        """Yield the functions with these names, and time their use. Keep them for only one call or a few."""
        is_due = self._seconds_left < 0 and len(self._engines) == 1
        functions = self._functions.get(names)
        if is_due or functions is None:
            functions = self._look_up(names)
        began = time.perf_counter()
        yield functions
        self._seconds_left -= time.perf_counter() - began
        if self._interruptions and (error := self._interruptions.pop(threading.get_ident(), None)):
            self._answers[:] = 0
            raise error

    def _look_up(self, names: tuple[str, ...]) -> list[Any]:
        with LLVM_LOCK:
            if self._seconds_left < 0 and len(self._engines) == 1:
                self._engines.append(self._compile(optimised=True))
                self._functions.clear()
                arrays.give_back()
            engine = self._engines[-1]
            functions = [signature(self._parameters[name])(engine.get_function_address(name)) for name in names]
            self._functions[names] = functions
            return functions

    def _compile(self, optimised: bool) -> llvm.ExecutionEngine:
        tier = "with optimisation" if optimised else "quickly"
        with progress.timed("compiling %d generated instructions %s", self._instructions, tier):
            return _engine(self._text, optimised)

    def _answer(self, call: int, *words: int) -> int:
        try:
            return self._host_calls[call - 1].answer(words)
        except BaseException as error:  # such as Ctrl-C, which cannot pass through native code
            self._interruptions[threading.get_ident()] = error
            return 0


def _engine(text: str, optimised: bool) -> llvm.ExecutionEngine:
    with LLVM_LOCK:
        machine = target_machine(int(optimised))
        parsed = llvm.parse_assembly(text)
        if optimised:
            _optimise(parsed, machine)
        engine = llvm.create_mcjit_compiler(parsed, machine)
        engine.finalize_object()
        return engine


def _optimise(parsed: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """Run a minimal pipeline. Terms are already simplified and hoisted, so it mainly moves variables to registers."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))


def _write_host_call(module: Module, callback: int) -> None:
    """Emit `host_call`, which looks in a direct-mapped cache and calls Python only on a miss."""
    names = ["call", *(f"argument{index}" for index in range(HostCall.ARGUMENTS))]
    code, mixed = module.function("host_call", "answers", *names), "0"
    for name in names:
        product = code.compute(f"mul i64 {code.compute(f'xor i64 {mixed}, %{name}')}, 6364136223846793005")
        mixed = code.compute(f"xor i64 {product}, {code.compute(f'lshr i64 {product}, 32')}")
    line = code.compute(f"mul i64 {code.compute(f'urem i64 {mixed}, {CACHED_ANSWERS}')}, {ANSWER_WORDS}")
    *cached, answer = (code.word("%answers", code.compute(f"add i64 {line}, {index}")) for index in range(ANSWER_WORDS))
    missed = "false"
    for name, pointer in zip(names, cached, strict=True):
        differs = code.compute(f"icmp ne i64 {code.load('i64', pointer)}, %{name}")
        missed = code.compute(f"or i1 {missed}, {differs}")
    with code.where(missed):
        python = code.compute(f"inttoptr i64 {callback} to ptr")
        code.store("i64", code.compute(f"call i64 {python}({', '.join(f'i64 %{name}' for name in names)})"), answer)
        for name, pointer in zip(names, cached, strict=True):
            code.store("i64", f"%{name}", pointer)
    code.finish(code.load("i64", answer))
