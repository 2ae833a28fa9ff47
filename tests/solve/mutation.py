"""Plants one fault at a time in the trusted code, and lists those that its direct tests miss.

    pip install cosmic-ray
    python -m tests.solve.mutation [MODULE ...]

The faults are Cosmic Ray's. Its own runner would start a process and compile kernels for each, so here each runs in a
fork, with the kernels as plain Python.
"""

import ast
import importlib.util
import os
import signal
import sys
from collections import Counter, defaultdict
from itertools import count
from pathlib import Path

import pytest
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator

from mdpspec.runtime.kernels import kernel
from mdpspec.solve import certificate

SECONDS = 20  # of processor time, after which a mutant is taken to loop for ever
TESTS = {
    "check": ["check"],
    "bracket": ["bracket"],
    "combining": ["combining"],
    "covering": ["covering"],
    "tolerance": ["combining"],
    "macqueen": ["gains"],
    "odoni": ["gains"],
    "rounding": ["gains"],
    "induction": ["induction"],
    "poisson": ["uniformisation"],
    "ticks": ["uniformisation"],
    "uniformisation": ["uniformisation"],
}
# Cosmic Ray swaps each operator for every other. One or two swaps of each are telling, and the rest only repeat them.
OPERATORS = [
    *(f"ReplaceBinaryOperator_{swap}" for swap in ("Add_Sub", "Sub_Add", "Mul_Div", "Div_Mul", "Pow_Mul")),
    *(f"ReplaceBinaryOperator_{swap}" for swap in ("BitAnd_BitOr", "BitOr_BitAnd", "Mod_FloorDiv")),
    *(f"ReplaceComparisonOperator_{swap}" for swap in ("Lt_LtE", "Lt_GtE", "LtE_Lt", "LtE_Gt", "Eq_NotEq")),
    *(f"ReplaceComparisonOperator_{swap}" for swap in ("Gt_GtE", "Gt_LtE", "GtE_Gt", "GtE_Lt", "NotEq_Eq")),
    *(f"ReplaceUnaryOperator_Delete_{sign}" for sign in ("USub", "Invert", "Not")),
    *("ReplaceTrueWithFalse", "ReplaceFalseWithTrue", "ReplaceAndWithOr", "ReplaceOrWithAnd", "AddNot"),
    *("ReplaceContinueWithBreak", "ZeroIterationForLoop", "NumberReplacer"),
]


def mutants(source):
    """Leaves out those that differ only in an annotation."""
    seen = {behaviour(source)}
    for name in OPERATORS:
        operator = get_operator(f"core/{name}")()
        # Of the two changes to each number, it is the one downwards that may shrink a bound.
        for occurrence in count(1, 2) if name == "NumberReplacer" else count():
            if (mutant := mutate_code(source, operator, occurrence)) is None:
                break
            if (key := behaviour(mutant)) not in seen:
                seen.add(key)
                yield mutant


def behaviour(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
    return ast.dump(tree)


class InTurns:
    """Runs one case of each test before the next of any, so that most mutants fail early."""

    def pytest_collection_modifyitems(self, items):
        turns = defaultdict(count)
        items.sort(key=lambda item: next(turns[item.originalname]))


def passes(module, source):
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        install(module, source)
        files = [str(Path(__file__).with_name(f"test_certificate_{name}.py")) for name in TESTS[module]]
        options = ["-xq", "--noconftest", "--assert=plain", "--tb=no", "-p", "no:cacheprovider"]
        os._exit(pytest.main([*files, *options], plugins=[InTurns()]))
    finally:
        os._exit(1)


def install(module, source):
    for name in [name for name in sys.modules if name.startswith(certificate.__name__)]:
        del sys.modules[name]
    spec = importlib.util.find_spec(f"{certificate.__name__}.{module}")
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(source, vars(sys.modules[spec.name]))


def main(modules):
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    kernel.__call__ = lambda self, *arguments: self.function(*arguments)
    for module in modules:
        source = Path(certificate.__file__).with_name(f"{module}.py").read_text("utf-8")
        assert passes(module, source), f"the tests of {module} fail with no fault planted"
        tally = Counter()
        for mutant in mutants(source):
            survives = passes(module, mutant)
            tally["survived" if survives else "killed"] += 1
            if survives:
                pairs = enumerate(zip(source.splitlines(), mutant.splitlines(), strict=False), 1)
                line, text = next((line, new) for line, (old, new) in pairs if old != new)
                print(f"{module}.py:{line}: {text.strip()}", flush=True)
        print(f"{module}: {tally['killed']} killed, {tally['survived']} survived", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or TESTS)
