"""`simplify`: the stated loss is the true one, and the three exports are one policy."""

import inspect
import itertools
import json
import sqlite3

import numpy as np
import pytest
from pytest import approx

import mdpspec
from mdpspec.analysis.trees.cuts import Group
from tests.results.helpers import load, run, spec

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")

NAMES = ["it's", 'say "x"', "two\nlines", "two\r\nlines", "{a}\\n", "\\u{a}", "'); DROP TABLE states; --"]
AWKWARD = """
table t[name] from "names.csv"
state class in t.name
state pile[["a b", "it's"]] in 0..2
state lambda in bool
state pile_a_b in [0.1, 0.2, 0.7]
action pick(to in t.name, count in 0..4) {
  let wanted = if lambda then pile["a b"] + 1 else if pile_a_b > 0.15 then 4 - pile["it's"] else 0
  reward 1 when count == wanted and t[to].place == (t[class].place + 1) % 7
}
maximize reward discount 0.5
"""


def actions_in_python(found, states):
    namespace = {}
    exec(found.python, namespace)
    parameters = inspect.signature(namespace["simple"]).parameters
    return [
        namespace["simple"](**{p: state[name] for p, name in zip(parameters, found.reads, strict=True)})
        for state in states
    ]


def actions_in_sql(found, states):
    database = sqlite3.connect(":memory:")
    columns = ", ".join('"' + name.replace('"', '""') + '"' for name in states[0])
    database.execute(f"CREATE TABLE states ({columns})")
    database.executemany(
        f"INSERT INTO states VALUES ({', '.join('?' * len(states[0]))})", [[*s.values()] for s in states]
    )
    actions = [action for (action,) in database.execute(f"SELECT {found.sql} FROM states ORDER BY rowid")]
    database.close()
    return actions


def test_the_three_exports_agree_whatever_the_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join('"' + name.replace('"', '""') + f'",{place}\n' for place, name in enumerate(NAMES))
    (tmp_path / "names.csv").write_bytes(f"name,place\n{rows}".encode())
    found = mdpspec.loads(AWKWARD).simplify(loss=0)
    frame = mdpspec.loads(AWKWARD + found.policy).evaluate("simple").to_frame()
    states = frame[found.reads].to_dict("records")
    assert len(found.reads) == 5 and found.leaves == 21 and frame["value"].tolist() == approx([2] * len(frame))
    assert actions_in_python(found, states) == actions_in_sql(found, states) == frame["action"].tolist()
    as_in_a_file = [state | {"lambda": str(state["lambda"]).lower()} for state in states]
    assert actions_in_sql(found, as_in_a_file) == frame["action"].tolist()
    assert actions_in_sql(found, [states[0] | {"pile_a_b": None}]) == [None]


@pytest.mark.parametrize(
    ("name", "leaves"),
    [("car_rental", 5), ("corner_grid", 2), ("frozen_lake_deadline", 4), ("queue_admission", 2), ("seat_sales", 6)],
)
def test_the_stated_figures_are_those_of_the_pasted_policy(name, leaves):
    model = load(name)
    found = model.simplify(leaves=leaves)
    pasted, best = mdpspec.loads(model.source.text + found.policy).evaluate("simple"), model.solve()
    value, optimum = (each.values.mean() if each.start is None else each.start for each in (pasted, best))
    assert found.leaves <= leaves and np.isfinite(value)
    assert (found.value, found.optimum, found.loss) == approx(
        (value, optimum, abs(value / optimum - 1)), rel=1e-4, abs=1e-6
    )


@pytest.mark.parametrize(
    ("name", "loss", "leaves"),
    [("reorder_point", 0, 2), ("gambler", 0, 2), ("cliff_walking", 0, 3), ("car_rental", 0.01, 3)],
)
def test_a_known_short_rule_is_found(name, loss, leaves):
    found = load(name).simplify(loss=loss)
    assert found.leaves <= leaves and found.loss <= max(loss, 1e-6)


def test_a_tie_that_never_arrives_is_not_taken():
    text = "state x in 0..5; start { x = 0 }; action wait; action go { x' = x + 1 }; maximize probability reach x == 5"
    assert mdpspec.loads(text).simplify().policy == "policy simple = go\n"


@pytest.mark.parametrize(
    "text",
    [
        """state x in 0..11; state y in 0..11; let D = [(0, 1), (1, 0), (0, -1), (-1, 0)]; action wait
        action go(w in 0..3) { x' = (x + D[w][0]) % 12; y' = (y + D[w][1]) % 12 }
        maximize probability reach x == 6 and y == 6 avoid (3 * x + 13 * y) % 23 == 5""",
        "state n in 0..899; action say(b in bool) { reward b == (n % 3 == 0) }; maximize reward discount 0",
    ],
    ids=["ties everywhere", "one state at a time"],
)
def test_the_search_goes_on_until_the_loss_is_met(text):
    assert mdpspec.loads(text).simplify().loss <= 0.01


def test_a_split_that_pays_only_with_the_next_is_found():
    text = (
        "state a in 0..1; state b in 0..1; action say(x in bool) { reward x == (a == b) }; maximize reward discount 0.5"
    )
    assert mdpspec.loads(text).simplify(loss=0).leaves == 4


def test_a_let_is_read_unless_it_faults_somewhere():
    text = """state a in 0..6; state b in 0..6; let _ratio = a / b; let gap = a - b
    action left { reward gap }; action right { reward 0.5 }; maximize reward discount 0.5"""
    assert mdpspec.loads(text).simplify(loss=0).policy == "policy simple =\n  if gap <= 0 then right\n  else left\n"


def test_no_test_parts_reals_that_differ_by_rounding():
    text = """state a in 0..3; state b in 0..3
    let _sum = double(a * 0.1) + double(b * 0.1) + double(0.7 * a) - double(0.7 * a)
    action low { reward 1 when a + b < 3 }; action high { reward 1 when a + b >= 3 }; maximize reward discount 0.5"""
    assert "if _sum < 0.25 then low" in mdpspec.loads(text).simplify(loss=0).policy


@pytest.mark.parametrize(
    ("grid", "guard", "test"),
    [
        ("0..4 by 1", "x >= 2", "x < 2"),
        ("0..4 by 1", "x <= 2", "x <= 2"),
        ("linspace(0, 4, 4)", "x >= 1.3", "x < 1.3333"),
    ],
)
def test_a_threshold_on_a_grid_keeps_to_where_the_action_is_available(grid, guard, test):
    text = f"state x on {grid}; action idle; action work when {guard} {{ reward 1 }}; maximize reward discount 0.5\n"
    found = mdpspec.loads(text).simplify(loss=0)
    pasted = mdpspec.loads(text + found.policy).evaluate("simple")
    assert test in found.policy and {pasted.action(x=x / 10) for x in range(41)} == {"idle", "work"}


def test_a_long_chain_of_tests_is_not_nested():
    text = "state x in 0..149; action say(y in 0..149) { reward y == x * 67 % 149 }; maximize reward discount 0"
    found = mdpspec.loads(text).simplify(loss=0)
    states = [{"x": x} for x in range(150)]
    assert (
        actions_in_python(found, states)
        == actions_in_sql(found, states)
        == [f"say({x * 67 % 149})" for x in range(150)]
    )
    assert mdpspec.loads(f"{text}\n{found.policy}").evaluate("simple").values.min() == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_cheapest_cut_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    ranks, costs = rng.integers(0, 6, (3, 30), np.int32), rng.random((30, 4))

    def total(feature, rank):
        return sum(costs[side].sum(axis=0).min() for side in (ranks[feature] <= rank, ranks[feature] > rank))

    found, cut = Group.of_all(ranks).cheapest_cut(costs)
    assert found == approx(total(*cut)) == approx(min(itertools.starmap(total, itertools.product(range(3), range(5)))))


def test_the_command_writes_and_draws(tmp_path):
    result = run(
        "simplify", spec("car_rental"), "--loss", "2%", "-o", tmp_path / "r.sql", "--plot", tmp_path / "t.svg", "--json"
    )
    found = json.loads(result.stdout)
    assert 0 < found["loss"] <= 0.02 and (tmp_path / "r.sql").read_text().count("move(") == found["leaves"]
    assert (tmp_path / "t.svg").read_text().count("<!-- move(") == found["leaves"]


@pytest.mark.parametrize(
    ("name", "options", "status", "words"),
    [
        ("gambler", ["--loss", "5"], 2, "write 5%"),
        ("gambler", ["--loss", "-1%"], 2, "a share from 0"),
        ("gambler", ["--loss", "1%", "--leaves", "3"], 2, "not both"),
        ("knuth_die", [], 2, "no action is ever taken"),
        ("cleaning_robot", ["--leaves", "1"], 3, "no tree with at most 1 leaf"),
    ],
)
def test_what_cannot_be_done_is_said(name, options, status, words):
    result = run("simplify", spec(name), *options)
    assert result.exit_code == status and words in result.stderr
