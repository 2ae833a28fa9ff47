"""Checks the README and the manual: their examples, output and links, the gallery, and the Python reference.

`MDPSPEC_ACCEPT=1 pytest tests/test_docs.py` fills in the real output of every example. Read the diff before you commit.
`python -m tests.manual` writes the gallery and redraws the pictures. tests/manual/examples.py says how a block is run.
"""

import os
import re

import pytest

from tests.manual import gallery, reference
from tests.manual.examples import DOCS, FENCE, GALLERY, PAGES, ROOT, blocks_of, matches, run_page, shortened

LINK = re.compile(r"\[([^]]*)\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)")


def name_of(path):
    return path.relative_to(DOCS if DOCS in path.parents else ROOT).as_posix()


def prose_of(path):
    return FENCE.sub("", path.read_text("utf-8"))


def links_of(path):
    return LINK.findall(re.sub(r"`[^`\n]*`", "code", prose_of(path)))


@pytest.mark.parametrize("path", [path for path in PAGES if path != GALLERY], ids=name_of)
def test_the_examples_of_a_page(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = path.read_text("utf-8")
    filled = run_page(page)
    if filled != page and os.environ.get("MDPSPEC_ACCEPT"):
        path.write_text(filled, "utf-8")
    else:
        assert page == filled, "if the new output is right, run this test with MDPSPEC_ACCEPT=1"


@pytest.mark.parametrize("path", PAGES, ids=name_of)
def test_the_links_of_a_page_have_titles_and_lead_somewhere(path):
    for title, file, anchor in links_of(path):
        target = path.parent / file if file else path
        assert target.exists(), file
        assert title and not title.endswith(".md"), f"link to {file} by its title"
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose_of(target))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_picture_is_shown():
    shown = {(path.parent / file).resolve() for path in PAGES for _, file, _ in links_of(path)}
    assert {path.resolve() for path in (DOCS / "images").rglob("*.*")} - shown == set()


def test_the_gallery_is_current():
    assert sorted(gallery.NAMES) == sorted(path.stem for path in gallery.SPECS.glob("*.mdp")), "see gallery.TOPICS"
    assert GALLERY.read_text("utf-8") == gallery.page(), "run `python -m tests.manual`"


@pytest.mark.parametrize("name", gallery.NAMES)
def test_an_example_of_the_gallery_is_drawn_and_its_picture_is_small(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert gallery.draw(name).exists()
    assert (DOCS / "images" / "gallery" / f"{name}.png").stat().st_size < 60_000


def test_the_guide_to_comparing_shows_the_example_that_ships():
    page = (DOCS / "guides" / "comparing.md").read_text("utf-8")
    [shown] = (block for block in blocks_of(page) if block.language == "mdp")
    assert (gallery.SPECS / shown.title).read_text("utf-8").endswith(shown.text)


def test_the_speeds_in_the_readme_are_on_the_performance_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    performance = (DOCS / "background" / "performance.md").read_text("utf-8")
    ratios = [ratio for row in re.findall(r"(?m)\| ([\d.]+) \| ([\d.]+) \|$", readme) for ratio in row]
    [(seconds, megabytes)] = re.findall(r"took\s([\d.]+)\ss\sand\s([\d,]+)\sMB", readme)
    assert ratios
    assert [each for each in [*ratios, f"{seconds} s | {megabytes}"] if f"| {each} |" not in performance] == []


def test_the_python_reference_has_every_exported_name_and_every_class_that_they_return():
    assert reference.missing_entries() == set()


@pytest.mark.parametrize("path", reference.entries())
def test_the_python_reference_has_the_public_members_and_no_others(path):
    assert not path.rpartition(".")[2].startswith("_")
    assert set(reference.entries()[path]) == reference.public_members(path), (
        "list a new public member in docs/reference/python.md, or an internal one in tests/manual/reference.py"
    )


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("value 12", "value 12\n", True),
        ("value 12", "value 13", False),
        ("value ...", "value 12", False),
        ("a  b", "a b", False),
        ("a", "a\nb", False),
        ('"seconds": {"solve": 0.1}, 1', '"seconds": {"solve": 2.5}, 1', True),
        ("took 0.1 s", "took 2.5 s", True),
        ("error at most 6.8e-14", "error at most 7.1e-14", True),
        ("error at most 9.9e-15", "error at most 1e-14", True),
        ("error at most 6.8e-14", "error at most 6.8e-12", False),
        ("error at most 0.0018", "error at most 0.0019", False),
        ("chance 6.8e-14", "chance 7.1e-14", False),
        ('"error_bound": 3.475860557802839e-15', '"error_bound": 3.5e-15', True),
        ("0.4030984371648165", "0.403098437164816", True),
        ("0.4030984371648165", "0.4030984381648165", False),
    ],
)
def test_how_output_is_compared(shown, printed, expected):
    assert matches(shown, printed) is expected


def test_only_the_middle_of_a_long_table_is_left_out():
    rows = [f"{n}  wait\n" for n in range(30)]
    assert shortened("".join(["title\n\n", *rows])) == "".join(["title\n\n", *rows[:7], "...\n", *rows[-4:]])
    sentences = "one line of a summary\n" * 30
    assert shortened(sentences) == sentences


def test_output_is_filled_in_but_a_new_failure_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_page("```pycon\n>>> 1 + 1\n3\n```\n") == "```pycon\n>>> 1 + 1\n2\n```\n"
    with pytest.raises(AssertionError, match="exited with"):
        run_page("```console\n$ mdpspec solve absent.mdp\nerror at most 1e-14\n```\n")
