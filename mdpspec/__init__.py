"""Write a Markov decision process in a small file; get the optimal policy and values with a proved error bound."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mdpspec.api.agent import Agent
    from mdpspec.api.hidden_solution import HiddenSolution
    from mdpspec.api.marking import Marks, Mistake, Submission, mark
    from mdpspec.api.model import Model, SpecWarning, load, loads
    from mdpspec.api.solution import Solution
    from mdpspec.comparison import compare
    from mdpspec.diagnostics import LimitError, MdpError, SpecError, ToleranceError, UsageError
    from mdpspec.estimation import fit
    from mdpspec.interop.arrays.load import from_arrays
    from mdpspec.interop.gymnasium.load import from_gymnasium
    from mdpspec.interop.pomdp.importer import import_pomdp
    from mdpspec.interop.prism import import_prism
    from mdpspec.limits import Limits
    from mdpspec.parameter_sweep import breakeven, sweep
    from mdpspec.report.animation import Animation

__all__ = [
    "Agent",
    "Animation",
    "HiddenSolution",
    "LimitError",
    "Limits",
    "Marks",
    "MdpError",
    "Mistake",
    "Model",
    "Solution",
    "SpecError",
    "SpecWarning",
    "Submission",
    "ToleranceError",
    "UsageError",
    "breakeven",
    "compare",
    "fit",
    "from_arrays",
    "from_gymnasium",
    "import_pomdp",
    "import_prism",
    "load",
    "loads",
    "mark",
    "sweep",
]

# Each is imported when it is first used, so that `import mdpspec` and `mdpspec --help` start at once.
_HOMES = {
    "diagnostics": ("LimitError", "MdpError", "SpecError", "ToleranceError", "UsageError"),
    "interop.arrays.load": ("from_arrays",),
    "interop.gymnasium.load": ("from_gymnasium",),
    "interop.pomdp.importer": ("import_pomdp",),
    "interop.prism": ("import_prism",),
    "limits": ("Limits",),
    "api.model": ("Model", "SpecWarning", "load", "loads"),
    "api.agent": ("Agent",),
    "api.hidden_solution": ("HiddenSolution",),
    "api.marking": ("Marks", "Mistake", "Submission", "mark"),
    "report.animation": ("Animation",),
    "api.solution": ("Solution",),
    "parameter_sweep": ("breakeven", "sweep"),
    "comparison": ("compare",),
    "estimation": ("fit",),
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"mdpspec.{home}"), name)
        raise AttributeError(f"module 'mdpspec' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext mdpspec` adds the cell magic `%%mdp`."""
    import_module("mdpspec.api.notebook").register(shell)
