"""Compares the Python reference with the package. A member is public unless it starts with `_` or is listed here."""

import ast
import inspect
import pkgutil
import re
import textwrap
from functools import cache

import mdpspec
import mdpspec.testing
from tests.manual.examples import DOCS

# The members that only mdpspec's own modules use.
INTERNAL = {
    "Limits": "refusal",
    "Model": "built built_for compiled has_actions inputs inputs_with located locating model_source noun program "
    "share_backups source states tickets",
    "Solution": "answer model_source result",
    "HiddenSolution": "result",
    "Loss": "optimum",
    "Rules": "axis boxes lattice lines switching_curve",
    "Step": "beside",
    "Row": "has_transitions",
    "Summary": "figures",
    "Distribution": "result",
    "Matrices": "attitude has_constraints needs_time",
    "Simulation": "actions episodes named off_grid origin paths result traced",
    "Tradeoff": "aims front model options write_policies",
    "Sweep": "arriving_flips flips inputs places plan record remarks results sign",
    "Comparison": "costs drawn draws effects inputs solved",
    "Agent": "node",
    "Imported": "files limits model_source source",
    "ImportedPomdp": "limits model_source path",
    "Diagnostic": "choice source state within",
}
# Returned types that are described elsewhere: by their own libraries, or as the compiled `.json` file.
DESCRIBED_ELSEWHERE = {
    "Any",
    "Callable",
    "DataFrame",
    "Figure",
    "Floats",
    "ForwardRef",
    "Iterator",
    "NoReturn",
    "None",
    "Offsets",
    "Path",
    "SearchStrategy",
    "Spec",
}


@cache
def entries():
    """Map each dotted path on the reference page to the members that are listed for it."""
    page = (DOCS / "reference" / "python.md").read_text("utf-8")
    found = re.findall(r"(?m)^::: (\S+)\n((?:    .*\n)*)", page)
    return {path: re.findall(r"\w+", "".join(re.findall(r"\bmembers: \[([^]]*)", options))) for path, options in found}


def _members(cls):
    """The names that a class defines, apart from those inherited from a class that has its own entry."""
    documented = [pkgutil.resolve_name(path) for path in entries()]
    names = set()
    for base in cls.__mro__:
        if not base.__module__.startswith("mdpspec") or (base is not cls and base in documented):
            break
        tree = ast.parse(textwrap.dedent(inspect.getsource(base)))
        names |= {*vars(base), *inspect.get_annotations(base)}
        names |= {
            node.attr
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
        }
    return names


def public_members(path):
    found = pkgutil.resolve_name(path)
    if not inspect.isclass(found):
        return set()
    return {name for name in _members(found) if name[0] != "_"} - set(INTERNAL.get(found.__name__, "").split())


def _returned_types(member):
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    return re.findall(r"\b[A-Z]\w+", str(getattr(function, "__annotations__", {}).get("return", "")))


def missing_entries():
    """The exported names that have no entry, and the types without one that the exported names return."""
    exported = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (mdpspec, mdpspec.testing)
        for name in module.__all__
    }
    returned = set()
    for path, found in exported.items():
        for member in [found, *(inspect.getattr_static(found, name, None) for name in public_members(path))]:
            returned.update(_returned_types(member))
    documented = {path.rpartition(".")[2] for path in entries()}
    return (exported.keys() - entries().keys()) | (returned - documented - DESCRIBED_ELSEWHERE)
