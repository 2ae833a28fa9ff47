"""Lowers the generated backup to PTX, the assembly of NVIDIA's GPUs."""

from __future__ import annotations

import re

import llvmlite.binding as llvm

from mdpspec.builder.codegen.jit import optimise
from mdpspec.builder.codegen.llvm_ir import Module
from mdpspec.builder.generated.means import Objective
from mdpspec.builder.generated.sweeps import Source, write_sweep
from mdpspec.diagnostics import Diagnostic, UsageError
from mdpspec.runtime.llvm_target import LLVM_LOCK
from mdpspec.tensors.generated import DeviceCode

_TRIPLE = "nvptx64-nvidia-cuda"
_MATHS_LIBRARY = re.compile(r"@(?:llvm\.)?(exp|log|pow|expm1|sin|cos|tan|erfc)\b")  # which this target lacks

# Worker `i` of `n` takes the `i`th of `n` runs of blocks.
_KERNEL = """
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()

define ptx_kernel void @backup(i64 %values, i64 %out, i64 %policy, i64 %mask, i64 %step,
                               i64 %epoch, i64 %workspaces, i64 %workers) {{
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %threads = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %group = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %before = mul i32 %group, %threads
  %number = add i32 %before, %thread
  %worker = zext i32 %number to i64
  %is_wanted = icmp ult i64 %worker, %workers
  br i1 %is_wanted, label %work, label %done
work:
  %offset = mul i64 %worker, {workspace_bytes}
  %workspace = add i64 %workspaces, %offset
  %low = mul i64 %worker, {blocks}
  %high = add i64 %low, {blocks}
  %begin = udiv i64 %low, %workers
  %end = udiv i64 %high, %workers
  %status = call i64 @sweep(i64 %values, i64 %step, i64 %epoch, i64 %workspace,
                            i64 %out, i64 %policy, i64 %mask, i64 %begin, i64 %end)
  br label %done
done:
  ret void
}}"""


def device_code(source: Source, objective: Objective, architecture: str) -> DeviceCode:
    module, box = Module(embeds_columns=True), source.plan.box
    workspace_bytes = 8 * write_sweep(module, source, "greedy", objective)
    if module.host_calls:
        raise _refusal("a distribution whose arguments take many values, or an integer power or `choose`")
    text = module.text()
    if function := _MATHS_LIBRARY.search(text):
        raise _refusal(f"`{'normal_cdf' if function[1] == 'erfc' else function[1]}` of a value that varies")
    with LLVM_LOCK:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(architecture, opt=2)
        parsed = llvm.parse_assembly(
            text + _KERNEL.format(workspace_bytes=workspace_bytes, blocks=box.size // box.block)
        )
        parsed.triple = _TRIPLE
        parsed.data_layout = str(machine.target_data)
        parsed.verify()
        optimise(parsed, machine)
        return DeviceCode(machine.emit_assembly(parsed), workspace_bytes)


def _refusal(what: str) -> UsageError:
    hint = "work it out beforehand in a `let` list or map, or solve without `--device cuda`"
    return UsageError(
        Diagnostic("device", None, f"the spec's step needs {what}, which the GPU code cannot work out", hint)
    )
