import csv
import json

import numpy as np
import pytest
from pytest import approx

import mdpspec
from mdpspec.parameter_sweep.breakeven_probes import Probes
from tests.results.helpers import run

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")


def choosing(*payments, declared="param X = 0.0"):
    """One decision among the actions a, b, c and so on, which pay these amounts."""
    actions = [f"action {name} {{ reward {paid}; end }}" for name, paid in zip("abcd", payments, strict=False)]
    return "\n".join([declared, "state s in 0..0", *actions, "maximize reward"])


def changes(found, state=0):
    return [(approx(at, rel=2e-6, abs=1e-7), before, after) for at, before, after, _ in found.states[state].changes]


@pytest.mark.parametrize("seed", range(3))
def test_the_gittins_indices_of_a_random_arm(seed):
    rng = np.random.default_rng(seed)
    moves, pays = rng.dirichlet(np.ones(6), 6), rng.uniform(0, 10, 6)
    model = mdpspec.loads(f"""
        param PENSION = 1
        state s in 0..5
        action play {{ reward {pays.tolist()}[s]; s' ~ {{to: {moves.tolist()}[s][to] for to in 0..5}} }}
        action retire {{ reward PENSION / 0.1; end }}
        maximize reward discount 0.9""")
    # The largest-remaining-index algorithm: a state's index is its reward rate while it stays among the better ones.
    indices = {}
    while len(indices) < 6:
        staying = np.linalg.inv(np.eye(6) - 0.9 * moves * np.isin(range(6), list(indices)))
        rates = staying @ pays / staying.sum(axis=1)
        best = max(set(range(6)) - set(indices), key=rates.__getitem__)
        indices[best] = rates[best]
    found = mdpspec.breakeven(model, "PENSION", (0, 10))
    assert [changes(found, s) for s in range(6)] == [[(indices[s], "play", "retire")] for s in range(6)]
    assert found.spacing is None and found.solves < 60


def test_a_linear_search_misses_no_change_however_brief():
    found = mdpspec.breakeven(mdpspec.loads(choosing("3.3 - X", "0.001", "X - 3.3")), "X", "-1000..1000")
    assert changes(found) == [(3.299, "a", "b"), (3.301, "b", "c")]
    assert "no change is missed" in repr(found)


# The first decision is `go` at both ends of the range. It is `stop` in between, because of the second decision.
UNDONE = """
param X = 0.0
state s in 0..1
start { s = 0 }
action stop when s == 0 { reward 0.01; end }
action go when s == 0 { s' = 1 }
action left when s == 1 { reward 3.3 - X; end }
action right when s == 1 { reward X - 3.3; end }
maximize reward
"""


@pytest.mark.parametrize(
    ("ending", "more"), [("", ""), (" horizon 2", ""), (" horizon 2", "reward 0 * step\n"), (" horizon 5", "")]
)
def test_a_change_that_is_undone_is_found_in_the_one_state_that_is_asked_for(ending, more):
    found = mdpspec.breakeven(mdpspec.loads(more + UNDONE.rstrip() + ending), "X", (0, 1000), at="s=0")
    assert [each.state for each in found.states] == [{"s": 0}]
    assert changes(found) == [(3.29, "go", "stop"), (3.31, "stop", "go")]


def test_a_horizon_reports_the_step_that_is_asked_for():
    model = mdpspec.loads("""
        param X = 0.0; state s in 0..0
        action wait { reward 1 }; action sell { reward X; end }
        maximize reward horizon 4""")
    assert changes(mdpspec.breakeven(model, "X", (0, 9), step=3)) == [(1, "wait", "sell")]
    assert changes(mdpspec.breakeven(model, "X", (0, 9), step=0)) == []


def test_a_curved_dependence_is_searched_on_a_grid_and_says_so():
    found = mdpspec.breakeven(mdpspec.loads(choosing("(X - 2) ** 2", "2")), "X", (0, 5))
    assert changes(found) == [(2 - 2**0.5, "a", "b"), (2 + 2**0.5, "b", "a")]
    assert found.spacing == 0.05 and "in steps of 0.05" in repr(found)


def test_a_jump_is_enclosed():
    found = mdpspec.breakeven(mdpspec.loads(choosing("if X < 0.777 then 5 else 0", "1")), "X", (0, 1))
    assert changes(found) == [(0.777, "a", "b")]


def test_a_tie_is_no_change_and_the_lasting_action_is_named():
    assert changes(mdpspec.breakeven(mdpspec.loads(choosing("0", "X")), "X", (0, 1))) == []
    found = mdpspec.breakeven(mdpspec.loads(choosing("1", "min(X, 2)", "X")), "X", (0, 3))
    assert changes(found) == [(1, "a", "c")]


def test_the_discount_and_a_chance_that_changes_the_states():
    model = mdpspec.loads("""
        param GAMMA = 0.5; param SLIP = 0.0 in 0.0..1.0
        state s in {home, road, ditch}; start { s = home }
        action stay when s == home { reward 1; end }
        action go when s == home { s' ~ {road: 1 - SLIP, ditch: SLIP} }
        action cash when s != home { reward 4 * (s == road); end }
        maximize reward discount GAMMA""")
    assert changes(mdpspec.breakeven(model, "GAMMA", (0.1, 0.9))) == [(0.25, "stay", "go")]
    found = mdpspec.breakeven(model, "SLIP")
    assert [each.state["s"] for each in found.states] == ["home", "road", "ditch"]
    assert changes(found) == [(0.5, "go", "stay")]


def test_an_interrupted_search_keeps_what_it_found(monkeypatch):
    solve = Probes.at

    def impatient(probes, value):
        if value > 3:
            raise KeyboardInterrupt
        return solve(probes, value)

    monkeypatch.setattr(Probes, "at", impatient)
    found = mdpspec.breakeven(mdpspec.loads(choosing("(X - 2) ** 2", "2")), "X", (0, 5))
    assert found.interrupted and found.high == approx(3) and len(changes(found)) == 1


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mdp").write_text(UNDONE)
    return "m.mdp"


def test_the_command_prints_and_saves(spec):
    data = json.loads(run("sweep", spec, "--breakeven", "X=0..10", "--json", "-o", "out.csv").stdout)
    assert data["breakevens"][1] == {"state": {"s": 1}, "changes": [{"at": approx(3.3), "from": "left", "to": "right"}]}
    with open("out.csv") as file:
        rows = [(row["s"], round(float(row["X"]), 4), row["to"]) for row in csv.DictReader(file)]
    assert rows == [("0", 3.29, "stop"), ("0", 3.31, "go"), ("1", 3.3, "right")]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["X"], "no range"),
        (["Y=0..1"], "no parameter `Y`"),
        (["X=1..0"], "rising"),
        (["X=0..1:5"], "the two ends"),
        (["X=0..1", "--set", "X=2"], "given twice"),
        (["X=0..1", "--vary", "X=1,2"], "`--vary`"),
        (["X=0..1", "--seed", "0"], "`--seed`"),
        (["X=0..1", "--plot", "p.png"], "`--plot`"),
        (["X=0..1", "--at", "t=1"], "`t`"),
    ],
)
def test_a_wrong_call_is_refused(spec, arguments, words):
    result = run("sweep", spec, "--breakeven", *arguments)
    assert result.exit_code == 2 and words in result.stderr


def test_an_error_names_the_value_at_which_it_arose():
    with pytest.raises(mdpspec.SpecError, match=r"with X=-1\.0"):
        mdpspec.breakeven(mdpspec.loads(choosing("sqrt(X)", "1")), "X", (-1, 4))
