"""Runs the examples of one page of the manual, in the current folder.

| Block | What is done with it |
|---|---|
| Any with `title="NAME"` | It is saved under that name. |
| `mdp` | It must build without a warning, unless the page shows an error or a warning for that file. |
| `python` | It is run. All the Python of a page shares one namespace. |
| `console` | Each `$ mdpspec ...` line is run, and must be followed by all that it prints. |
| `pycon` | The same for each `>>> ` statement. |

A command must fail if the page shows a failure, and must succeed otherwise, so that filling in the output cannot
change the point of an example. To add one that fails, write `FILE: error:` under the command, and then fill it in.
"""

import contextlib
import io
import math
import re
import shlex
import textwrap
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

import mdpspec
from mdpspec.cli import main

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
GALLERY = DOCS / "tutorials" / "gallery.md"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]

FENCE = re.compile(r'^( *)```(\w*)(?: title="([^"]+)")?[^\n]*\n(.*?)^\1```', re.MULTILINE | re.DOTALL)
LONG_TABLE = 21  # lines, with the header
ROUNDING_LEVEL = 1e-9

_COMMAND = re.compile(r"^(\$ (?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", re.MULTILINE)
_STATEMENT = re.compile(r"^(>>> .*\n(?:\.\.\. .*\n)*)((?:(?!>>> ).*\n)*)", re.MULTILINE)
_FAILURE = re.compile(r": error:|^error:$|^FAILED ", re.MULTILINE)
_TIME = re.compile(r'"seconds": \{[^}]*\}|\b[\d.]+ m?s\b')
_BOUND = re.compile(r'(?:error:? +at most|±|error_bound":) (\d[\d.]*(?:e[-+]?\d+)?)')
_ALL_DIGITS = re.compile(r"(\d+\.\d{12,}(?:e[-+]?\d+)?)")


class Block(NamedTuple):
    line: int
    language: str
    title: str | None
    text: str


def _block(fence):
    indent, language, title, text = fence.groups()
    return Block(fence.string.count("\n", 0, fence.start()) + 1, language, title, re.sub(f"(?m)^{indent}", "", text))


def blocks_of(page):
    return [_block(fence) for fence in FENCE.finditer(page)]


def run_command(*arguments):
    return CliRunner().invoke(main, arguments, prog_name="mdpspec", catch_exceptions=False)


def shortened(printed):
    """Replace the middle of each long table by a line of dots. A table is a paragraph whose lines all have columns."""
    kept = []
    for _, group in groupby((line.rstrip() for line in printed.rstrip().splitlines()), key=bool):
        lines = list(group)
        if len(lines) > LONG_TABLE and all("  " in line.strip() for line in lines[1:-3] if "..." not in line):
            lines[7:-4] = ["..."]
        kept += lines
    return "".join(f"{line}\n" for line in kept)


def _is_same_bound(shown, printed):
    return shown == printed or (
        max(shown, printed) < ROUNDING_LEVEL and math.isclose(shown, printed, rel_tol=0.6, abs_tol=1e-15)
    )


def matches(shown, printed):
    """Compare two outputs, apart from times and from the rounding errors in which processors differ.

    Those are the size of an error bound at the level of rounding, and the last digits of a number printed in full.
    """
    texts = [_TIME.sub("TIME", text.rstrip()) for text in (shown, printed)]
    bounds = [map(float, _BOUND.findall(text)) for text in texts]
    texts = [_BOUND.sub(lambda found: found[0].replace(found[1], "BOUND"), text) for text in texts]
    first, second = (_ALL_DIGITS.split(text) for text in texts)
    return (
        first[::2] == second[::2]
        and all(map(_is_same_bound, *bounds))
        and all(math.isclose(float(a), float(b), rel_tol=1e-12) for a, b in zip(first[1::2], second[1::2], strict=True))
    )


def _command_output(prompt, shown):
    program, *arguments = shlex.split(prompt[2:].replace("\\\n", " "), comments=True)
    assert program == "mdpspec", "only `mdpspec` is run in a console block; put other commands in an `sh` block"
    if arguments[0] == "verify" and "--budget" not in arguments:
        arguments += ["--budget", "3600"]  # or a busy machine would skip some checks, and say so
    result = run_command(*arguments)
    assert bool(result.exit_code) == bool(_FAILURE.search(shown)), (
        f"{prompt}exited with {result.exit_code} and printed:\n{result.output}"
    )
    return result.output


def _statement_output(prompt, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(re.sub(r"(?m)^(>>>|\.\.\.) ", "", prompt), "<page>", "single"), namespace)
    return printed.getvalue()


def _filled(text, pattern, output_of):
    """Put its real output under each prompt. Output that matches is left alone, so that times do not churn."""

    def fill(found):
        prompt, shown = found.groups()
        printed = shortened(output_of(prompt, shown))
        return prompt + (shown if matches(shown, printed) else printed)

    return pattern.sub(fill, text)


def _run_block(block, page, namespace):
    if block.title:
        Path(block.title).write_text(block.text, encoding="utf-8")
    if block.language == "mdp":
        is_faulted = block.title and re.search(rf"(?m)^{re.escape(block.title)}[:\d]*: (error|warning)", page)
        if not is_faulted:
            assert not mdpspec.loads(block.text).warnings
    elif block.language == "python":
        exec(compile("\n" * block.line + block.text, "<page>", "exec"), namespace)
    elif block.language == "console":
        return _filled(block.text, _COMMAND, _command_output)
    elif block.language == "pycon":
        return _filled(block.text, _STATEMENT, lambda prompt, _: _statement_output(prompt, namespace))
    return block.text


def run_page(page):
    """Run every block of the text `page`, and return the text with the real output filled in."""
    namespace = {"__name__": "__main__"}

    def run(fence):
        block = _block(fence)
        try:
            text = _run_block(block, page, namespace)
        except Exception as error:
            error.add_note(f"in the block at line {block.line}")
            raise
        if text == block.text:
            return fence[0]
        return page[fence.start() : fence.start(4)] + textwrap.indent(text, fence[1]) + page[fence.end(4) : fence.end()]

    return FENCE.sub(run, page)
