"""The processor that LLVM writes code for."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from mdpspec.runtime.threads import held_across_forks

# llvmlite's own lock, which it also takes whenever one of its objects is dropped. It is reentrant.
LLVM_LOCK = held_across_forks(llvm.ffi.lib._lock._lock)

# The features that the x86-64 psABI requires at level 3, in LLVM's names. Nearly all processors since 2015 have them.
_X86_64_V3 = ("avx", "avx2", "bmi", "bmi2", "cx16", "f16c", "fma", "lzcnt", "movbe", "popcnt", "sse4.2", "xsave")


class Processor(NamedTuple):
    name: str
    features: str = ""  # beyond those that the name implies

    def has(self, other: Processor) -> bool:
        """Tell whether this processor has all the features that `other` lists. Its own must be listed in full."""
        wanted = {each for each in other.features.split(",") if each.startswith("+")}
        return wanted <= set(self.features.split(","))


@cache
def host() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def portable_processors() -> list[Processor]:
    """List the processor families of the host's architecture, fastest first. Code for the last runs on them all."""
    if llvm.get_default_triple().startswith("x86_64"):
        return [Processor("x86-64-v3", ",".join(f"+{each}" for each in _X86_64_V3)), Processor("x86-64")]
    return [Processor("generic")]


def target_machine(effort: int, processor: Processor | None = None) -> llvm.TargetMachine:
    """Create a target machine for `processor`, or for the host. It is never reused, since an engine takes it over."""
    own = host()
    return llvm.Target.from_default_triple().create_target_machine(*processor or own, opt=effort, jit=True)
