import json
from pathlib import Path

import pytest
from pytest import approx

from mdpspec.diagnostics import Diagnostic, ToleranceError
from tests.cli.running import data, run, spec
from tests.cli.specs import CLIMB, MACHINE, SECRETARY, STOCK


def squeezed(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_json_has_the_fixed_keys():
    answer = data("solve", spec("gambler"), "--at", "capital=51", "--at", "capital=0")
    assert [answer[key] for key in ("name", "objective", "states", "choices", "start")] == [
        "gambler", "maximize reward", 101, 2500, None,
    ]  # fmt: skip
    assert answer["error_bound"] < 1e-6 and set(answer["seconds"]) == {"compile", "solve"}
    assert answer["rows"] == [
        {"state": {"capital": 0}, "value": 0, "action": None, "best": []},
        {"state": {"capital": 51}, "value": approx(0.403098437), "action": "bet(1)", "best": ["bet(1)", "bet(49)"]},
    ]


def test_saved_json_is_what_is_printed():
    printed = data("solve", spec("gambler"), "-o", "out.json")
    assert json.loads(Path("out.json").read_text()) == printed


def test_grid_has_arrows_obstacles_and_terminals():
    lines = squeezed(run("solve", spec("cleaning_robot")))
    assert {"4 → → → → *", "3 →↑ ↑ # →↑ ↑", "3 1.2288 1.5360 # 2.4000 3.0000"} <= set(lines)
    assert "← left → right ↓ down ↑ up * terminal # obstacle" in lines
    assert lines.index("y\\x 1 2 3 4 5") + 1 == next(place for place, line in enumerate(lines) if line[:2] == "5 ")


def test_rows_and_columns_are_a_matrix():
    lines = squeezed(run("solve", spec("corner_grid"), "--policy", "uniform"))
    assert lines[lines.index("row\\col 0 1 2 3") + 1] == "0 0 -14 -20 -22"


def test_arrows_follow_the_dynamics_and_not_the_names(write):
    text = "state x in 0..1\nstate y in 0..1\naction up { y' = y - 1 }\naction left { x' = x - 1 }\n"
    text += "obstacle outside\nterminal x + y == 0\nreward -1\nmaximize reward"
    assert "↓ up ← left * terminal" in squeezed(run("solve", write(text)))


def test_long_table_is_cut_short():
    assert "... and 81 more rows" in run("solve", spec("gambler")).stdout
    assert "100 1.000000 (terminal)" in squeezed(run("solve", spec("gambler"), "--all"))


def test_textbook_iterates_keep_their_digits():
    options = ["--policy", "uniform", "--method", "value-iteration", "--sweeps", "2", "--trace"]
    assert "0 0.00 -1.75 -2.00 -2.00" in squeezed(run("solve", spec("corner_grid"), *options))
    trace = data("solve", spec("corner_grid"), *options, "--at", "row=0,col=1")["trace"]
    assert [sweep["values"] for sweep in trace][-2:] == [[-1], [-1.75]]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        (["--objective", "mean"], {"income": 2.5, "repairs": 1 / 3, "down": 1 / 6}),
        (["--objective", "soon"], {"income": 5.4, "repairs": 0.4, "down": 0.2}),
        (["--objective", "discounted"], {"income": 60 / 11, "repairs": 4 / 11, "down": 2 / 11}),
        (["--objective", "mean", "--policy", "lazy"], {"income": 1, "repairs": 0, "down": 0}),
    ],
)
def test_measures_follow_the_objective(write, options, wanted):
    answer = data("solve", write(MACHINE), *options)
    assert answer["measures"] == approx(wanted, abs=1e-5)
    assert answer["start"] == approx(wanted["income"] - wanted["repairs"], abs=1e-5)


@pytest.mark.parametrize("objective", ["minimize cost until n == 2", "maximize probability reach n == 2"])
def test_measures_are_summed_up_to_a_goal(write, objective):
    text = "state n in 0..2\nstart { n = 0 }\naction go { cost 1; measure tries: 1; n' ~ {n: 0.75, n + 1: 0.25} }\n"
    assert data("solve", write(text + objective))["measures"] == approx({"tries": 8})


def test_measures_without_a_start_are_given_by_state(write):
    text = MACHINE.replace("start { up = true }", "")
    assert data("solve", write(text))["measures"]["down"] == approx(1 / 6, abs=1e-6)
    answer = data("solve", write(text), "--objective", "soon")
    assert answer["measures"]["down"] is None
    assert [row["measures"]["down"] for row in answer["rows"]] == approx([1, 0.2])


def test_dear_measures_wait_to_be_asked_for(write, monkeypatch):
    monkeypatch.setattr("mdpspec.report.solution.options.MEASURED_WORK", 1)
    call = ["solve", write(MACHINE), "--objective", "soon"]
    assert "income, repairs, down: left out" in run(*call).stdout
    assert "income: 5.4" in run(*call, "--measures").stdout
    assert "measures" in data(*call) and "measures" not in data(*call, "--no-measures")


def test_evaluating_reports_the_loss(write):
    answer = data("solve", write(MACHINE), "--policy", "lazy")
    assert answer["loss"]["start"] == approx(13 / 6 - 1, abs=1e-5)
    assert "against the optimum, 1.1666" in run("solve", "m.mdp", "--policy", "lazy").stdout
    assert "loss" not in data("solve", "m.mdp", "--policy", "lazy", "--no-loss")
    assert "the policy is optimal" in run("solve", spec("gambler"), "--policy", "bold").stdout


def test_occupancy_shows_a_range_that_binds(write):
    text = "state n in 0..2\nstart { n = 0 }\nrule { n' ~ {max(n - 1, 0): 1 / 3, min(n + 1, 2): 2 / 3} }\n"
    path = write(text + "cost n\nexpect average cost")
    assert "ends of ranges: 57.1% at n=2, 14.3% at n=0" in run("solve", path).stdout
    assert [row["occupancy"] for row in data("solve", path, "--occupancy")["rows"]] == approx([1 / 7, 2 / 7, 4 / 7])


def test_an_extra_that_fails_leaves_the_answer(write, monkeypatch):
    def decline(*_):
        raise ToleranceError(Diagnostic("tolerance", None, "too hard"))

    monkeypatch.setattr("mdpspec.analysis.occupancy.occupancy", decline)
    monkeypatch.setattr("mdpspec.results.stored_result.PreparedModel", decline)
    assert "ends of ranges" not in run("solve", spec("reorder_point")).stdout
    run("solve", spec("reorder_point"), "--occupancy", status=3)
    assert "down: unknown: too hard" in squeezed(run("solve", write(MACHINE)))


def test_rules_sum_up_a_long_table(write):
    lines = squeezed(run("solve", write(STOCK)))
    assert lines[-3:] == ["rules", "stock 0..6: order(30 - stock)", "stock 7..40: order(0)"]
    assert data("solve", "m.mdp", "--rules")["rules"][1] == {"when": {"stock": [7, 40]}, "action": "order(0)"}


def test_timed_model_hides_its_step(write):
    answer = data("solve", write(SECRETARY), "--step", "2")
    assert (answer["states"], answer["step"], answer["start"]) == (2, 2, approx(11 / 24))
    assert [(row["state"], row["action"]) for row in answer["rows"]] == [
        ({"leads": False}, "pass"),
        ({"leads": True}, "hire"),
    ]
    assert [row["action"] for row in data("solve", "m.mdp")["rows"]] == ["pass"]


def test_rows_that_are_unknown_at_a_step_are_left_out(write):
    first, last = data("solve", write(CLIMB)), data("solve", "m.mdp", "--step", "2")
    assert [(row["state"]["n"], row["value"]) for row in first["rows"]] == [(0, 4)]
    assert [(row["state"]["n"], row["value"]) for row in last["rows"]] == [(0, 0), (1, 1), (2, 4)]
    assert last["start"] == 4


def test_waiting_for_free_is_warned_of(write):
    text = "state n in 0..2\naction wait\naction go when n < 2 { cost 1; n' = n + 1 }\n"
    result = run("solve", write(text + "terminal n == 2\nminimize cost"))
    assert "m.mdp:5:1: warning: the cheapest policy never finishes: in n=0 it takes `wait`" in result.stderr
    assert run("solve", "m.mdp", "--quiet").stderr == ""
    assert "never finishes" not in run("solve", write(text + "minimize cost until n == 2")).stderr
    free_way_out = text.replace("action wait", "action wait { n' ~ {n: 0.5, 2: 0.5} }")
    assert "never finishes" not in run("solve", write(free_way_out + "terminal n == 2\nminimize cost")).stderr


def test_infinities_are_texts(write):
    answer = data("solve", write("state n in 0..1\nstart { n = 0 }\nrule { n' = 1 }\nreward -1\nexpect reward"))
    assert [answer["start"], *(row["value"] for row in answer["rows"])] == ["-inf"] * 3
    assert answer["rows"][0]["action"] is None
