import csv
import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import mdpspec
from mdpspec.comparison.frontier import ranked
from mdpspec.tensors.answer import Bounded
from tests.results.helpers import run

CLINIC = """
param PLAN = none in {none, pills, surgery}
param RISK ~ beta(mean=0.2, sd=0.05)
param PRICE ~ gamma(mean=300, sd=60)
let KEPT = {none: 1, pills: 0.6, surgery: 0.3}
let EXTRA = {none: 0, pills: PRICE, surgery: 1000}
state alive in bool
start { alive = true }
rule { alive' ~ bernoulli(1 - RISK * KEPT[PLAN]) }
terminal not alive
cost spending: 100 + EXTRA[PLAN]
measure years: 1
final measure years: 0.5
expect cost horizon 10 discount 0.97
"""
TERMS = {"over": "PLAN", "cost": "spending", "effect": "years"}
CALL = ["compare", "clinic.mdp", "--over", "PLAN", "--cost", "spending", "--effect", "years"]


@pytest.fixture(autouse=True)
def clinic(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clinic.mdp").write_text(CLINIC)


def closed_form(risk, price):
    """Return the costs and the effects, with a row for each plan."""
    kept = 0.97 * (1 - np.outer([1, 0.6, 0.3], risk))
    years = (1 - kept**10) / (1 - kept)
    return years * (100 + np.array([0 * price, price, 0 * price + 1000])), years + 0.5 * kept**10


@pytest.mark.parametrize("options", [{"samples": 200}, {"samples": 8}, {"samples": 8, "engine": "generated"}])
def test_every_table_agrees_with_a_closed_form(options):
    found = mdpspec.compare(mdpspec.loads(CLINIC), **TERMS, wtp=[0, 2000, 4000, 8000], **options)
    draws = found.to_frame("draws")
    first = draws[draws["PLAN"] == "none"]
    costs, effects = closed_form(first["RISK"].to_numpy(), first["PRICE"].to_numpy())
    assert list(draws["spending"]) == approx(costs.T.ravel()) and list(draws["years"]) == approx(effects.T.ravel())
    ratios = np.diff(costs.mean(axis=1)) / np.diff(effects.mean(axis=1))
    assert [each.ratio for each in found.strategies] == approx([None, *ratios])
    for threshold in found.thresholds:
        benefits = threshold.wtp * effects - costs
        assert threshold.best == found.names[benefits.mean(axis=1).argmax()]
        assert list(threshold.best_share.values()) == approx(np.eye(3)[benefits.argmax(axis=0)].mean(axis=0))
        assert threshold.evpi == approx(benefits.max(axis=0).mean() - benefits.mean(axis=1).max(), abs=1e-6)
    assert max(each.evpi for each in found.thresholds) > 1


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=2, max_size=6, unique=True))
def test_the_statuses_follow_their_definitions(points):
    cost, effect = (
        Bounded(np.array(column, float), np.full(len(points), 1e-12)) for column in zip(*points, strict=True)
    )
    found = ranked(list(map(str, points)), cost, effect)
    assert [(each.cost, -each.effect) for each in found] == sorted((c, -e) for c, e in points)
    for each in found:
        c, e = each.cost, each.effect
        others = sorted((oe, oc) for oc, oe in points if (oc, oe) != (c, e))
        mixes = (
            e1 < e < e2 and c1 * (e2 - e) + c2 * (e - e1) < c * (e2 - e1)
            for (e1, c1), (e2, c2) in combinations(others, 2)
        )
        wanted = "extendedly dominated" if any(mixes) else "frontier"
        assert each.status == ("dominated" if any(oc <= c and oe >= e for oe, oc in others) else wanted)


def test_strategies_that_differ_only_by_rounding_split_each_draw():
    text = CLINIC.replace("{none: 1, pills: 0.6", "{none: 0.3, pills: 0.1 + 0.2").replace(
        "pills: PRICE", "pills: 0 * PRICE"
    )
    found = mdpspec.compare(mdpspec.loads(text), **TERMS, wtp=1000, samples=5)
    assert [each.status for each in found.strategies] == ["frontier", "dominated", "dominated"]
    assert (found.thresholds[0].best_share, found.thresholds[0].evpi) == ({"none": 0.5, "pills": 0.5, "surgery": 0}, 0)


def test_policies_are_compared_under_an_average():
    model = mdpspec.loads("""
        state up in bool
        action run when up { measure uptime: 1; up' ~ bernoulli(0.75) }
        action mend when not up { cost bill: 10; up' = true }
        action wait when not up { cost bill: 0; up' ~ bernoulli(0.25) }
        minimize average cost
        policy eager = if up then run else mend
        policy idle = if up then run else wait""")
    found = mdpspec.compare(model, policies=["eager", "idle"], cost="bill", effect="uptime")
    assert [(each.name, each.ratio) for each in found.strategies] == [("idle", None), ("eager", approx(2 / 0.3))]


def test_the_command_prints_saves_and_plots():
    result = run(*CALL, "--samples", 40, "--wtp", "0..8000", "-o", "rows.csv", "--plot", "plane.svg", "--json")
    data = json.loads(result.stdout)
    assert [each["wtp"] for each in data["thresholds"]] == list(range(0, 8001, 400))
    assert len(Path("rows.csv").read_text().splitlines()) == 121 and "<svg" in Path("plane.svg").read_text()
    assert json.loads(run(*CALL, "--json").stdout)["thresholds"] == []
    assert "frontier" in run(*CALL).stdout


def test_the_plot_shows_the_figures():
    found = mdpspec.compare(mdpspec.loads(CLINIC), **TERMS, wtp="0..8000:5", samples=40)
    plane, curves, value = found.plot().axes
    assert list(plane.lines[0].get_ydata()) == [each.cost for each in found.strategies]
    assert list(curves.lines[1].get_ydata()) == [100 * each.best_share["pills"] for each in found.thresholds]
    assert list(value.lines[0].get_ydata()) == [each.evpi for each in found.thresholds]


@pytest.mark.parametrize("good", [3, 100])
def test_a_draw_that_fails_is_named_and_the_finished_rows_are_kept(good):
    Path("draws.csv").write_text("RISK\n" + "0.25\n" * good + "-0.125\n")
    result = run(*CALL, "--draws", "draws.csv", "-o", "rows.csv")
    assert result.exit_code == 1 and f"in draw {good + 1}: RISK=-0.125" in result.stderr
    assert "clinic.mdp:9:" in result.stderr and f"has the {good} rows" in result.stderr
    with open("rows.csv") as file:
        assert [row["RISK"] for row in csv.DictReader(file)] == ["0.25"] * good


def test_an_infinite_figure_is_refused():
    model = mdpspec.loads(CLINIC.replace(" horizon 10 discount 0.97", "").replace("final", "# "), RISK=0)
    with pytest.raises(mdpspec.SpecError, match="no finite figure"):
        mdpspec.compare(model, **TERMS)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([*CALL[:-1], "yeras"], "did you mean `years`"),
        ([*CALL, "--policies", "a,b"], "either"),
        ([*CALL[:2], *CALL[4:]], "either"),
        ([*CALL[:2], "--policies", "a,b", *CALL[4:]], "no policy `a`"),
        ([*CALL[:3], "PLAN=none", *CALL[4:]], "two strategies"),
        ([*CALL[:3], "RISK", *CALL[4:]], "no values"),
        ([*CALL, "--set", "PLAN=none"], "given twice"),
        ([*CALL, "--wtp", "50,000"], "thousands"),
        ([*CALL, "--wtp", "12,500"], "thousands"),
        ([*CALL, "--wtp", "1000,000"], "thousands"),
        ([*CALL, "--wtp", "-1"], "from 0"),
        ([*CALL, "--samples", "1000000"], "limit"),
    ],
)
def test_a_wrong_call_is_refused(arguments, words):
    result = run(*arguments)
    assert result.exit_code in (2, 3) and words in result.stderr


def test_python_picks_strategies_as_sweep_picks_values():
    model, terms = mdpspec.load(CALL[1]), {"cost": CALL[-3], "effect": CALL[-1]}
    names = [each.name for each in mdpspec.compare(model, over="PLAN", **terms).strategies][:2]
    found = mdpspec.compare(model, over={"PLAN": names}, wtp="12, 500", **terms)
    assert [each.name for each in found.strategies] == names
    assert [each.wtp for each in found.thresholds] == [12, 500]
    for wrong in ({"over": names}, {"over": "PLAN", "draw": "RISK ~ beta(2, 8)"}):
        with pytest.raises(mdpspec.UsageError, match="parameter"):
            mdpspec.compare(model, **wrong, **terms)
