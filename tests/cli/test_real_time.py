"""Figures and episodes of models in continuous time, against closed forms."""

import csv
import math
from pathlib import Path

import pytest
from pytest import approx

import mdpspec
from tests.cli.running import data, run

# Up for a mean of 1, and then down for a mean of 1/3.
UNIT = """
state up in bool
start { up = true }
event fail rate 1 when up { up' = false; cost spares: 2 }
event mend rate 3 when not up { up' = true }
cost idle: 4 per time when not up
"""

# The switch acts at once, so time passes in another state than the one in which it was thrown.
SWITCH = """
state on in bool
start { on = false }
action throw { on' = not on; cost 1 }
event tick rate if on then 1 else 3 { }
cost on per time
"""

TRIPS = """
state away in bool
start { away = false }
action go { hours ~ uniform([1, 3]); duration if away then hours else 6; away' = not away; reward 5; cost 1 per time }
"""

STUCK = """
state n in 0..1
start { n = 0 }
action stop
action go
event done during go rate 2 when n == 0 { n' = 1; reward 3 }
terminal n == 1
reward 0 * n per time
"""


def test_events_and_occupancy_are_per_unit_of_time(write):
    found = data("solve", write(UNIT + "expect average cost"), "--occupancy")
    assert found["events"] == approx({"fail": 0.75, "mend": 0.75})
    assert [row["occupancy"] for row in found["rows"]] == approx([0.25, 0.75])
    assert "event fail: 0.75" in run("solve", "m.mdp").stdout


def test_dear_events_wait_to_be_asked_for(write, monkeypatch):
    monkeypatch.setattr("mdpspec.report.solution.options.CHEAP_WORK", 1)
    assert data("solve", write(UNIT + "expect average cost"))["events"] == {"fail": None, "mend": None}
    assert "events: left out" in run("solve", "m.mdp").stdout
    assert data("solve", "m.mdp", "--measures")["events"]["fail"] == approx(0.75)


def test_a_real_horizon(write):
    down = 0.25 * (1 - math.exp(-2))
    time_down = 0.125 - down / 4
    found = data("solve", write(UNIT + "final reward bonus: 7 * up\nexpect cost horizon 0.5"), "--occupancy")
    assert found["events"]["mend"] == approx(3 * time_down) and found["rows"][0]["occupancy"] == approx(time_down)
    assert found["measures"] == approx({"idle": 4 * time_down, "spares": 1 - 2 * time_down, "bonus": 7 - 7 * down})
    assert data("distribution", "m.mdp", "not up")["mean"] == approx(down)
    assert data("explain", "m.mdp")["actions"][0]["events"] == {"fail": 1}


@pytest.mark.parametrize(
    "text",
    [
        UNIT + "expect average cost",
        UNIT + "expect cost discount 0.5",
        UNIT + "final reward 7 * up\nexpect cost horizon 0.5 discount 0.5",
        UNIT + "expect cost until not up",
        UNIT + "expect probability reach not up horizon 0.5",
        UNIT + "expect probability avoid not up horizon 0.5",
        SWITCH + "minimize average cost",
        SWITCH + "final reward 7 * on\nminimize cost horizon 1.5",
        TRIPS + "maximize reward discount 0.8",
        TRIPS + "maximize average reward",
        STUCK + "minimize reward",
        STUCK + "minimize probability reach n == 1",
    ],
)
def test_simulated_means_are_the_solved_values(text):
    model = mdpspec.loads(text)
    runs = model.simulate(episodes=4000, steps=7 if "average" in text else None)
    low, high = runs.interval
    assert abs(runs.mean - model.solve().start) <= high - low + 1e-9 < 0.4


def test_paths_show_the_clock_and_the_events(write):
    printed = run("simulate", write(UNIT + "expect cost until not up"), "-n", 500, "--paths", "paths.csv").stdout
    rows = list(csv.DictReader(Path("paths.csv").read_text().splitlines()))
    assert [row["event"] for row in rows[:2]] == ["fail", ""] and "time  up    event" in printed
    assert sum(float(row["time"]) for row in rows) / 500 == approx(1, abs=0.15)


def test_explain_keeps_the_discount_out_of_the_probabilities(write):
    [action] = data("explain", write(TRIPS + "maximize reward discount 0.5"), "--at", "away=true")["actions"]
    assert (action["likeliest"], action["duration"]) == ([{"state": {"away": False}, "probability": 1}], 2)


@pytest.mark.parametrize("objective", ["average cost", "cost discount 0.5", "cost"])
@pytest.mark.parametrize(
    ("text", "expression", "mean"),
    [(UNIT, "up", 0.75), (SWITCH, "on", 0.75), (SWITCH, "0.5 * on", 0.375), (TRIPS, "away", 0.75)],
)
def test_the_long_run_is_that_of_the_waiting_state(write, text, expression, mean, objective):
    found = data("distribution", write(f"{text}minimize {objective}"), expression)
    assert (found["mean"], found["missing"]) == (approx(mean), 0)
