"""Lowers LLVM IR to PTX, the assembly of NVIDIA's GPUs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import llvmlite.binding as llvm

from mdpspec.runtime.llvm_target import LLVM_LOCK
from mdpspec.support.wording import wrong_call

_TRIPLE = "nvptx64-nvidia-cuda"
# A GPU has no C library. NVIDIA's libdevice has these functions, under names with a prefix.
_MATHS = re.compile(r"@(?:llvm\.)?(exp|log|pow|expm1|sin|cos|tan|erfc|fmod)(?:\.f64)?\(")

_REGISTERS = "".join(f"declare i32 @llvm.nvvm.read.ptx.sreg.{name}.x()\n" for name in ("tid", "ntid", "ctaid"))
_KERNEL = """
define ptx_kernel void @launch_{name}({parameters}i64 %threads) {{
  %place = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %group = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %wide_place = zext i32 %place to i64
  %wide_size = zext i32 %size to i64
  %wide_group = zext i32 %group to i64
  %before = mul i64 %wide_group, %wide_size
  %thread = add i64 %before, %wide_place
  %is_wanted = icmp ult i64 %thread, %threads
  br i1 %is_wanted, label %work, label %done
work:
  %status = call i64 @{name}({parameters}i64 %thread)
  br label %done
done:
  ret void
}}
"""


def to_ptx(text: str, functions: Mapping[str, int], architecture: str) -> str:
    """Compile a module, with a kernel `launch_NAME` for each of the `functions`, for an architecture such as `sm_80`.

    Each function has so many 64-bit parameters, of which the last is the number of its thread. Its kernel takes the
    number of threads in that place. No multiply is fused with an add, so the arithmetic gives the processor's bits.
    """
    kernels = [
        _KERNEL.format(name=name, parameters="".join(f"i64 %p{place}, " for place in range(count - 1)))
        for name, count in functions.items()
    ]
    text, library_calls = _MATHS.subn(r"@__nv_\1(", text)
    with LLVM_LOCK:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(architecture, opt=3)
        # The parser fixes the alignment of each load from the layout, and its default would split every 64-bit one.
        header = f'target datalayout = "{machine.target_data}"\ntarget triple = "{_TRIPLE}"'
        module = llvm.parse_assembly("\n".join([header, text, _REGISTERS, *kernels]))
        if library_calls:
            library = llvm.parse_bitcode(_libdevice().read_bytes())
            library.triple, library.data_layout = module.triple, module.data_layout
            module.link_in(library)
        for function in module.functions:
            if not function.is_declaration and not function.name.startswith("launch_"):
                function.linkage = "internal"  # so that it is inlined, or dropped if nothing calls it
        options = llvm.create_pipeline_tuning_options(2)
        options.loop_unrolling = False  # the driver's own compiler unrolls where that pays
        builder = llvm.create_pass_builder(machine, options)
        builder.getModulePassManager().run(module, builder)
        return str(machine.emit_assembly(module))


def _libdevice() -> Path:
    try:
        from cuda.pathfinder import find_bitcode_lib

        return Path(find_bitcode_lib("device"))
    except (ImportError, RuntimeError):
        message = "this spec needs libdevice, NVIDIA's library of mathematical functions, which was not found"
        hint = "run `pip install --upgrade cuda-pathfinder nvidia-nvvm`"
        raise wrong_call("missing-library", message, hint) from None
