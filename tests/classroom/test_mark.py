"""`mdpspec mark`, and what `verify --policy` shares with it."""

import json
from pathlib import Path

import pytest
from pytest import approx

import mdpspec
from tests.results.helpers import load, run, spec

ONE_MISTAKE = Path(__file__).with_name("four_by_three_one_mistake.csv")
# The values are 0.8125 at x=0, 1.625 at x=1 and 0 at x=2, where the episode ends.
LINE = "state x in 0..2\nreward 1.625 when x == 1\nrule { x' = x + 1 }\nterminal x == 2\nexpect reward discount 0.5"
CORRIDOR = """
state x in 0..3
action left { x' = max(x - 1, 0) }
action right { x' = x + 1 }
action hop { x' = x + 1 }
terminal x == 3 reward 1
maximize reward
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def marked(model, text, **options):
    Path("mine.csv").write_text(text, encoding="utf-8")
    [submission] = mdpspec.mark(
        mdpspec.loads(model) if isinstance(model, str) else model, "mine.csv", **options
    ).submissions
    return submission


def found(submission):
    assert not submission.errors
    return [(each.kind, *each.state.values(), each.given) for each in submission.mistakes]


def test_only_the_state_with_the_wrong_action_is_named():
    [entry] = json.loads(run("mark", spec("four_by_three"), ONE_MISTAKE, "--json").stdout)["submissions"]
    assert entry["file"] == str(ONE_MISTAKE) and entry["loss"] == approx(1.285455)
    assert entry["mistakes"] == [
        {"state": {"x": 3, "y": 3}, "given": "go(down)", "right": ["go(right)"], "kind": "action"}
    ]


def test_verify_points_to_the_same_state():
    printed = run("verify", spec("four_by_three"), "--policy", ONE_MISTAKE, "--require-optimal").stdout
    assert "at x=3, y=3 it takes go(down)" in printed and "--at x=3,y=3" in printed and "--at x=1" not in printed


def test_a_bad_file_does_not_stop_the_rest():
    Path("picture.csv").write_bytes(b"\x89PNG\xff")
    Path("typo.csv").write_text(ONE_MISTAKE.read_text().replace("go(down)", "down"))
    files = ["picture.csv", "absent.csv", "typo.csv", ONE_MISTAKE]
    result = run("mark", spec("four_by_three"), *files, "--json")
    *bad, good = json.loads(result.stdout)["submissions"]
    assert [each["errors"][0]["code"] for each in bad] == ["not-utf8", "cannot-read", "policy-unavailable"]
    assert {(each["loss"], each["mistakes"], each["ok"]) for each in bad} == {(None, None, False)}
    assert result.exit_code == 1 and len(good["mistakes"]) == 1
    printed = run("mark", spec("four_by_three"), *files).stdout
    assert "typo.csv:9:5" in printed and printed.endswith("4 files: 0 right, 1 with mistakes, 3 not marked\n")


def test_every_tie_is_right():
    discounted = CORRIDOR.replace("maximize reward", "maximize reward discount 0.5")
    assert marked(discounted, 'x,action\n0,hop\n1,"{hop: 0.5, right: 0.5}"\n2,right\n').is_right
    drawing = marked(discounted, 'x,action\n0,hop\n1,"{hop: 0.9, left: 0.1}"\n2,right\n')
    assert found(drawing) == [("action", 1, "left")] and drawing.mistakes[0].right == ["right", "hop"]


def test_ties_that_never_reach_the_goal_are_a_mistake_only_in_their_loop():
    looping = marked(CORRIDOR, "x,action\n0,right\n1,right\n2,left\n")
    assert found(looping) == [("loop", 2, "left")] and looping.loss == approx(1)
    assert found(marked(CORRIDOR, "x,action\n0,left\n1,left\n2,left\n")) == [("loop", 0, "left")]


def test_with_a_horizon_a_mistake_has_its_step():
    text = CORRIDOR.replace("maximize reward", "maximize reward horizon 2")
    rows = "".join(f"{step},{x},{'left' if (step, x) == (1, 2) else 'hop'}\n" for step in range(2) for x in range(3))
    assert found(marked(text, "step,x,action\n" + rows)) == [("action", 1, 2, "left")]
    assert found(marked(text, "step,x,value\n0,0,0\n0,1,1\n0,2,1\n1,0,0\n1,1,1\n1,2,1\n")) == [("value", 1, 1, 1)]


def test_an_opponents_moves_are_not_marked():
    text = CORRIDOR.replace("maximize reward", "opponent when x == 0\nmaximize reward discount 0.5")
    assert marked(text, "x,action\n0,hop\n1,hop\n2,hop\n").is_right


@pytest.mark.parametrize(
    ("cell", "is_right"),
    [
        *[(cell, True) for cell in ("0.8", "0.81", "0.812", "0.813", "81%", "8.1e-1", "13/16", "0.81250000001")],
        *[(cell, False) for cell in ("0.80", "0.82", "0.814", "80%", "8.0e-1", "4/5", "1", "inf", "")],
    ],
)
def test_a_value_is_judged_by_its_own_digits(cell, is_right):
    submission = marked(LINE, f"x,value\n0,{cell}\n1,1.625\n")
    assert not submission.errors and [each.state for each in submission.mistakes] == [{"x": 0}] * (not is_right)


def test_decimal_commas_count_as_digits():
    assert found(marked(LINE, "x;value\n0;0,81\n1;1,60\n")) == [("value", 1, 1.6)]


def test_one_huge_value_does_not_excuse_errors_in_the_others():
    model = "state s in 0..2\nrule { s' = 1 }\nreward 0.25\nterminal s == 1\nterminal s == 2 reward -1e6\nexpect reward"
    assert found(marked(model, "s,value\n0,0.990\n")) == [("value", 0, 0.99)]
    assert found(marked(model, "s,value\n0,0.25\n2,-1000000.7\n", decimals=1)) == [("value", 2, -1000000.7)]


def test_the_values_of_the_last_step_alone_are_not_enough():
    submission = marked(LINE + " horizon 2", "step,x,value\n2,0,0\n2,1,0\n")
    assert found(submission) == [("value", step, x, None) for step in (0, 1) for x in (0, 1)]


def test_a_cell_can_neither_choose_a_coarse_precision_nor_stop_the_marking():
    model = LINE.replace("1.625", "7")
    assert found(marked(model, "x,value\n0,3.5\n1,1e1\n")) == [("value", 1, 10.0)]
    assert marked(model, f"x,value\n0,3.5{'0' * 5000}\n1,7\n").is_right


def test_the_marker_can_be_stricter_or_kinder():
    whole = "x,value\n0,1\n1,2\n"
    assert marked(LINE, whole).is_right and marked(LINE, whole).decimals == 0
    assert marked(LINE, whole, decimals=1).loss == approx(0.375)
    assert marked(LINE, whole, decimals=1, within=0.4).is_right


def test_the_right_values_may_be_those_of_a_policy_after_some_sweeps():
    model = load("corner_grid")
    model.evaluate("uniform", sweeps=2).save("two.csv")
    assert mdpspec.mark(model, ["two.csv"], policy="uniform", sweeps=2).submissions[0].is_right
    assert mdpspec.mark(model, ["two.csv"], policy="uniform", sweeps=3).submissions[0].loss == approx(1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,value\n0,0.8\n0,0.8\n", "row 3, column `value`: this is a second value for x=0"),
        ("x,value\n0,lots\n", "`lots` is not a number"),
        ("x,value\n7,0.8\n", "no value for any state"),
        ("y,value\n0,0.8\n", "no column `x`"),
        ("x,value\n0,\n", "no column `value`"),
        ("step,x,value\n1,0,0.8\n", "there is no step 1"),
    ],
)
def test_a_table_that_cannot_be_read_says_where(text, message):
    [error] = marked(LINE, text).errors
    assert message in error.message and error.span and error.source.name == "mine.csv"
