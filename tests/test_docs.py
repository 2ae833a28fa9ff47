"""Runs every example of the README and the manual, a page at a time, in an empty folder.

A ```mdp block is a whole spec that builds without a warning. With `title="NAME"` a block of any language is saved
under that name, and a spec is then checked only if no command of the page shows an error or warning in it.
```python blocks run in order in one namespace. In a ```console block, each `$ mdpspec ...` line must print the lines
after it, where `...` matches anything and runs of spaces do not count. Other blocks are not run.
"""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner

import mdpspec
from mdpspec.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCE = re.compile(r'^( *)```(\w*)(?: title="([^"]+)")?[^\n]*\n(.*?)^\1```', re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    line: int
    language: str
    title: str | None
    text: str


def blocks_of(page):
    for fence in _FENCE.finditer(page):
        indent, language, title, text = fence.groups()
        yield Block(page.count("\n", 0, fence.start()) + 1, language, title, re.sub(f"(?m)^{indent}", "", text))


def matches(shown, printed):
    """Whether what was printed is what is shown. The pieces between dots are found in turn, with no backtracking."""
    shown, printed = (
        "\n".join(" ".join(line.split()) for line in text.strip().splitlines()) for text in (shown, printed)
    )
    first, *pieces = re.split(r"\s*\.\.\.\s*", shown)
    if not pieces or not printed.startswith(first):
        return shown == printed
    at = len(first)
    for piece in pieces[:-1]:
        at = printed.find(piece, at)
        if at < 0:
            return False
        at += len(piece)
    return printed[at:].endswith(pieces[-1])


def run_session(text):
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        program, *arguments = shlex.split(command.replace("\\\n", " "), comments=True)
        if program != "mdpspec":
            continue
        result = CliRunner().invoke(main, arguments, prog_name="mdpspec", catch_exceptions=False)
        report = f"`{command}` exited with {result.exit_code} and printed:\n{result.output}"
        assert result.exit_code == 0 or re.search("error|failed", shown, re.IGNORECASE), report
        assert not shown.strip() or matches(shown, result.output), report


def run_block(block, page, namespace):
    if block.title:
        Path(block.title).write_text(block.text, encoding="utf-8")
    if block.language == "mdp":
        is_faulted = block.title and re.search(rf"(?m)^{re.escape(block.title)}[:\d]*: (error|warning)", page)
        if not is_faulted:
            assert not mdpspec.loads(block.text).warnings
    elif block.language == "python":
        exec(compile("\n" * block.line + block.text, "<page>", "exec"), namespace)
    elif block.language == "console":
        run_session(block.text)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_examples_of_a_page(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = path.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for block in blocks_of(page):
        try:
            run_block(block, page, namespace)
        except Exception as error:
            error.add_note(f"in the block at {path.name}:{block.line}")
            raise


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_links_of_a_page_lead_somewhere(path):
    prose = re.sub(r"`[^`\n]*`", "", _FENCE.sub("", path.read_text(encoding="utf-8")))
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = path.parent / file if file else path
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_guide_to_comparing_shows_the_example_that_ships():
    [shown] = (block for block in blocks_of((ROOT / "docs/comparing.md").read_text("utf-8")) if block.language == "mdp")
    assert (ROOT / "specs" / shown.title).read_text("utf-8").endswith(shown.text)


@pytest.mark.parametrize(
    ("shown", "expected"),
    [("a  b\nc 12", True), ("a ...\nc 1...", True), ("...\nc 12\n...", True), ("a b", False), ("...c...b...", False)],
)
def test_how_output_is_compared(shown, expected):
    assert matches(shown, "a b\nc 12\n") is expected
