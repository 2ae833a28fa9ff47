"""A Hatchling hook that compiles the kernels into the wheel, or into the checkout for an editable installation."""

import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        subprocess.run([sys.executable, "-m", "mdpspec.runtime.kernels.precompile"], cwd=self.root, check=True)
        build_data["artifacts"].append("/mdpspec/runtime/kernels/precompiled")  # listed because git ignores that folder
        build_data["pure_python"] = False
        build_data["infer_tag"] = True
