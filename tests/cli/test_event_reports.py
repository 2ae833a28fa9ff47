"""A `report` reads the count of an event by the event's name."""

from pathlib import Path

import pytest
from pytest import approx

import mdpspec
from mdpspec.diagnostics import Source
from mdpspec.limits import Limits
from mdpspec.lsp.document import Document
from tests.cli.running import data

# It is up for three quarters of the time, so it fails and is mended 1.5 times in each unit of time.
UNIT = """param PACE = 6
state up in bool
start { up = true }
event fail(i in 1..2) rate 1 when up { up' = false }
event mend rate PACE when not up { up' = true }
cost down: 1 per time when not up
report outage: down / fail
"""
AVERAGE = UNIT + "expect average cost\n"


@pytest.mark.parametrize("objective", ["average cost", "cost discount 0.5", "cost horizon 2"])
def test_a_count_is_summed_or_averaged_as_the_objective_is(objective):
    solution = mdpspec.loads(f"{UNIT}report repair: down / mend\nexpect {objective}").solve()
    assert solution.reports["repair"] == approx(1 / 6, rel=1e-5)
    assert solution.reports["outage"] == approx(solution.start / solution.events["fail"])


def test_events_that_a_report_reads_are_not_left_out(write, monkeypatch):
    monkeypatch.setattr("mdpspec.report.solution.options.CHEAP_WORK", 1)
    assert data("solve", write(AVERAGE))["reports"] == approx({"outage": 1 / 6})


@pytest.mark.parametrize("at", [None, "up=false"])
def test_a_sweep(at):
    rows = mdpspec.sweep(mdpspec.loads(AVERAGE), {"PACE": [2, 4]}, at=at, jobs=1).rows
    assert [row.reports["outage"] for row in rows] == approx([1 / 2, 1 / 4])
    assert list(rows[0].measures) == ["down"]


@pytest.mark.parametrize(("other", "figure"), [("", 1.5), ("let mend = 7", 7), ("measure mend: 5 per time", 5)])
def test_a_constant_or_a_named_term_hides_the_event(other, figure):
    assert mdpspec.loads(f"{AVERAGE}{other}\nreport r: mend").solve().reports["r"] == approx(figure)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (AVERAGE + "report r: mendd", "did you mean `mend`"),
        (UNIT + "action a\nminimize average cost subject to fail <= 2", "only a `report` can read"),
    ],
)
def test_mistakes(text, said):
    with pytest.raises(mdpspec.SpecError, match=said):
        mdpspec.loads(text)


def test_renaming_an_event_renames_it_in_a_report():
    places = Document(Source("m.mdp", AVERAGE), Path(), Limits()).renamed(4, 8, "trip")
    assert [place.line for place in places] == [4, 7]
