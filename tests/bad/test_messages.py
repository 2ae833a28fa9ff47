"""Each NAME.mdp here is wrong or doubtful, and NAME.expected is exactly what `mdpspec solve` says about it.

A spec's line `# options: ...` is added to the command. After rewording a message, run these tests with
MDPSPEC_ACCEPT=1 to write the expected files again, and read the diff.
"""

import ast
import json
import os
import re
import shlex
from contextlib import chdir
from functools import cache
from pathlib import Path

import pytest
from click.testing import CliRunner

import mdpspec
from mdpspec.cli import main

HERE = Path(__file__).parent
PACKAGE = Path(mdpspec.__file__).parent
NAMES = sorted(path.stem for path in HERE.glob("*.mdp"))

# The functions whose first argument is a code. `wrong_call` is not among them, since no spec causes its errors.
_MAKERS = re.compile(r"Diagnostic|_?error|_?warning|mistake|_at|_Undefined|refusal")
# Every file of the package is searched, but for those whose messages `solve` never prints.
_OTHER_COMMANDS = {
    "comparison": "tests/sweep covers it",
    "estimation": "tests/risk covers it",
    "interop": "tests/prism and tests/interop cover imports and exports",
    "parameter_sweep": "tests/sweep covers it",
    "verify": "tests/verify covers it",
}
NEVER_SHOWN = {
    "missing-library": "the installation causes it",
    "other-policies": "only `tradeoff` says it",
    "too-large-to-draw": "only `compile` says it",
    "too-many-q-values": "only Python's `Solution.q` says it",
    "bad-expression": "only `distribution` says it",
    "policy-missing-state": "a policy file causes it, and no spec",
    "no-tree": "only `simplify` says it",
    "off-grid": "only `simulate` and `explain` say it",
    "bad-json": "a damaged compiled model causes it, and no spec",
    "bad-options": "the call causes it, and no spec",
    "output-is-input": "the call causes it, and no spec",
    "output-twice": "the call causes it, and no spec",
    "out-of-memory": "the machine causes it",
    "too-many-choices": "it takes billions of choices",
}


@cache
def run(name):
    """What the command prints and its exit status, and the codes in its JSON."""
    options = re.search(rb"(?m)^# options: (.*)", (HERE / f"{name}.mdp").read_bytes())
    with chdir(HERE):
        result = CliRunner().invoke(
            main,
            ["solve", f"{name}.mdp", "--json", *shlex.split(options[1].decode() if options else "")],
            catch_exceptions=False,
        )
    data = json.loads(result.stdout)
    codes = [each["code"] for each in (*data.get("errors", ()), *data.get("warnings", ()))]
    return f"{result.stderr.rstrip()}\n\nexit status {result.exit_code}, codes: {', '.join(codes)}\n", codes


def codes_in(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        match node:
            case ast.Call(func=ast.Name(id=maker) | ast.Attribute(attr=maker), args=[ast.Constant(str(code)), *_]):
                if _MAKERS.fullmatch(maker) and code and " " not in code:
                    yield "limit-" * (maker == "refusal") + code.replace("_", "-")
            case ast.Assign([ast.Tuple([ast.Name("code"), *_])], ast.Tuple([ast.Constant(str(code)), *_])):
                yield code


@pytest.mark.parametrize("name", NAMES)
def test_the_message(name):
    said, codes = run(name)
    expected = HERE / f"{name}.expected"
    if os.environ.get("MDPSPEC_ACCEPT"):
        expected.write_text(said, encoding="utf-8")
    assert codes
    assert said == expected.read_text(encoding="utf-8")


def test_every_code_has_a_spec():
    assert all((PACKAGE / folder).is_dir() for folder in _OTHER_COMMANDS)
    paths = (path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] not in _OTHER_COMMANDS)
    in_source = {code for path in paths for code in codes_in(path)}
    shown = {code for name in NAMES for code in run(name)[1]}
    assert in_source - shown == NEVER_SHOWN.keys()
