import json

import numpy as np
import pytest
from pytest import approx

import mdpspec
from tests.results.helpers import run

# The first move is always `walk`. `attic` is never visited, and `hall` only on the second step.
HOUSE = """
param HALL = 0.0 in 0.0..2.0
param ATTIC = 0.0
param TOLL = 2 * ATTIC
param EXTRA = 0
state room in {porch, hall, attic, out}
state spare in 0..EXTRA
start { room = porch; spare = 0 }
action dig(depth in 1..EXTRA) { cost 100; spare' = depth }
action walk when room == porch { cost toll: TOLL; room' = hall }
action climb when room == porch { cost 50; room' = attic }
action leave when room != porch { reward 1; room' = out }
action search when room != porch { reward if room == hall then HALL else ATTIC; room' = out }
terminal room == out
objective plain: maximize reward
objective timed: maximize reward horizon 3
"""


@pytest.fixture
def house(tmp_path):
    (tmp_path / "house.mdp").write_text(HOUSE)
    return tmp_path / "house.mdp"


def flips(model, vary, **options):
    return [row.changes for row in mdpspec.sweep(model, vary, **options).rows]


@pytest.mark.parametrize(("objective", "step"), [("plain", ""), ("timed", "step=1, ")])
def test_flips_are_judged_where_the_policy_goes(objective, step):
    model = mdpspec.loads(HOUSE, objective=objective)
    assert flips(model, {"HALL": [0, 1, 2, 3]}) == [(), (), (f"{step}room=hall, spare=0: leave to search",), ()]
    assert flips(model, {"ATTIC": [0, 2]}) == [(), ()]


def test_at_narrows_the_states():
    model = mdpspec.loads(HOUSE)
    assert flips(model, {"HALL": [0, 2]}, at="start") == [(), ()]
    found = mdpspec.sweep(model, {"ATTIC": [0, 2]}, at=["room=attic", "room=porch"])
    assert [(row.value, row.flips) for row in found.rows] == [(1, ()), (-3, ("ATTIC",))]
    assert "values from the start" in repr(found)


def test_states_and_actions_are_matched_by_name():
    model = mdpspec.loads(HOUSE.replace("HALL = 0.0", "HALL = EXTRA - 1.5").replace("EXTRA = 0", "EXTRA = 1"))
    assert flips(model, {"EXTRA": [1, 2, 3, 4]}) == [(), (), ("room=hall, spare=0: leave to search",), ()]


def test_rules_are_given_for_each_point(house):
    printed = run("sweep", house, "--vary", "HALL=0,0.5,2", "--rules").stdout
    first, second = printed.split("rules for ")[1:]
    assert first.startswith("HALL=0; HALL=0.5") and "search" not in first and "search" in second


def test_each_varies_one_parameter_from_the_defaults(house, tmp_path):
    arguments = ["--each", "--vary", "HALL=0,4", "--vary", "ATTIC=3,-1", "--vary", "TOLL=1", "--json"]
    rows = json.loads(run("sweep", house, *arguments).stdout)["rows"]
    assert [(*row["parameters"].values(), row["value"]) for row in rows] == [
        (0, 0, 0, 1),
        (4, 0, 0, 4),
        (0, 3, 6, -5),
        (0, -1, -2, 3),
        (0, 0, 1, 0),
    ]
    assert [row["flips"] for row in rows] == [[], ["HALL"], [], [], []]


def test_the_tornado_has_the_widest_bar_on_top():
    found = mdpspec.sweep(mdpspec.loads(HOUSE), {"HALL": [4], "ATTIC": [3, -1]}, each=True)
    [axes] = found.plot().axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["ATTIC (0.0)", "HALL (0.0)"]
    assert [(bar.get_x(), bar.get_width()) for bar in axes.patches] == [(1, -6), (1, 2), (1, 3)]


def test_each_alone_takes_what_the_spec_declares():
    assert list(mdpspec.sweep(mdpspec.loads(HOUSE), each=True).levels) == ["HALL"]


def test_draws_are_shared_and_summed_up():
    model, draw = mdpspec.loads(HOUSE), {"HALL": "uniform(0..4)"}
    found = mdpspec.sweep(model, {"TOLL": [0, 1]}, draw=draw, samples=20, seed=3, at="room=hall")
    drawn = np.reshape([row.parameters["HALL"] for row in found.rows], (2, 20))
    assert drawn[0].tolist() == drawn[1].tolist()
    summary = found.summaries[1]
    assert summary.actions == approx({"search": np.mean(drawn[0] > 1), "leave": np.mean(drawn[0] < 1)})
    assert summary.value.quantiles[0.75] == approx(np.quantile(np.maximum(drawn[0], 1), 0.75))
    alone = mdpspec.sweep(model, {"TOLL": [0, 1]}, draw=draw | {"ATTIC": "normal(0, 1)"}, samples=3, seed=3)
    assert [row.parameters["HALL"] for row in alone.rows[:3]] == drawn[0, :3].tolist()
    assert [(each.best_share, each.measures["toll"].mean) for each in alone.summaries] == [(1, 0), (0, 1)]
    assert len(found.plot().axes) == 2


def test_the_command_draws(house, tmp_path):
    arguments = ["--draw", "TOLL ~ normal(1, 0)", "--samples", 3, "--plot", tmp_path / "drawn.png", "--json"]
    [summary] = json.loads(run("sweep", house, *arguments).stdout)["summaries"]
    assert (summary["value"]["quantiles"]["0.5"], summary["actions"]) == (0, {"walk": 1})


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "needs a parameter"),
        (["--draw", "HALL"], "NAME ~ LAW"),
        (["--draw", "HAL ~ normal(0, 1)"], "did you mean `HALL`"),
        (["--draw", "HALL ~ poisson(3)"], "cannot be drawn from"),
        (["--draw", "HALL ~ normal(0)"], "mean and sd"),
        (["--draw", "HALL ~ beta(0, 1)"], "positive"),
        (["--draw", "HALL ~ normal(MU, 1)"], "MU"),
        (["--draw", "HALL ~ normal(0, 1)", "--vary", "HALL"], "both varied and drawn"),
        (["--draw", "HALL ~ normal(0, 1)", "--each"], "does not go with"),
        (["--vary", "HALL", "--seed", "1"], "is for `samples`"),
    ],
)
def test_a_wrong_call_is_refused(house, arguments, words):
    result = run("sweep", house, *arguments)
    assert result.exit_code == 2 and words in result.stderr


def test_a_sweep_does_not_write_over_a_table(tmp_path):
    (tmp_path / "t.csv").write_text("item,price\ntea,3\n")
    (tmp_path / "m.mdp").write_text(HOUSE + 'table _prices[item] from "t.csv"')
    with pytest.raises(mdpspec.UsageError, match="destroy"):
        mdpspec.sweep(mdpspec.load(tmp_path / "m.mdp"), {"HALL": [1]}).save(tmp_path / "t.csv")


def test_reports_and_targets_with_time():
    model = mdpspec.loads("""
        param HEAT = 0.25; state s in bool; start { s = true }
        action slow { reward work: 1 per time }; action fast { reward work: 5 per time; measure heat: 1 per time }
        event tick during slow rate 1 { s' = not s }; event tock during fast rate 7 { s' = not s }
        report yield: work / heat
        maximize average reward subject to heat <= HEAT""")
    for at in (None, "s=false"):
        rows = mdpspec.sweep(model, {"HEAT": [0.25, 2, -1]}, at=at).rows
        assert [(row.value, row.reports["yield"]) for row in rows[:2]] == [approx((2, 8)), approx((5, 5))]
        assert "cannot be met" in rows[2].failure.message
