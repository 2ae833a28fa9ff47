"""A solution of the generated engine answers as a stored one does."""

import csv
import pickle
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mdpspec
import mdpspec.builder
from mdpspec.diagnostics import Diagnostic, ToleranceError
from tests.cli.running import data, run
from tests.cli.specs import CLIMB, SECRETARY

SHOP = """
state stock in 0..5
state busy in bool
action order(units in 0..5 - stock) {
  demand ~ poisson(1 + busy)
  cost ordering: 2 * (units > 0) + units
  reward sales: 4 * min(demand, stock + units)
  stock' = max(stock + units - demand, 0)
  busy' ~ bernoulli(0.3)
}
report margin: 1 - ordering / sales
show room: 5 - stock
"""
START = "start { stock = 1; busy = false }\n"
MODELS = [
    SHOP + "maximize average reward",
    SHOP + "minimize cost discount 0.8",
    SHOP + START + "show bid: value() - value(stock = stock - 1)\nmaximize reward discount 0.8",
    SHOP + START + "terminal stock == 4 reward prize: 3\nfinal reward left: stock\nmaximize reward horizon 3",
    SECRETARY,
    CLIMB,
]
GENERATED = ("--engine", "generated")


def alike(found, wanted):
    if isinstance(wanted, dict):
        return found.keys() == wanted.keys() and all(alike(found[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(alike, found, wanted))
    return found == (approx(wanted, rel=1e-4, abs=1e-4) if isinstance(wanted, float) else wanted)


def without_bias(rows):
    return [{key: cell for key, cell in row.items() if key != "bias"} for row in rows]


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr("mdpspec.results.result.PAGE_CHOICES", 30)


@pytest.mark.parametrize("text", MODELS)
def test_json_is_the_same(write, text):
    stored, generated = (data("solve", write(text), "--rules", *engine) for engine in ((), GENERATED))
    for key in ("start", "measures", "reports", "rules"):
        assert alike(generated.get(key), stored.get(key)), key
    rows = generated["rows"][: 1 if text == CLIMB else None]  # it also knows states that are reached only later
    assert alike(without_bias(rows), without_bias(stored["rows"])) and generated["choices"] is None


@pytest.mark.parametrize("text", MODELS[3:])
def test_a_file_of_every_step_reads_back(write, text):
    run("solve", write(text), "-o", "policy.csv", *GENERATED)
    assert len({row["step"] for row in csv.DictReader(Path("policy.csv").read_text().splitlines())}) > 2
    assert data("solve", "m.mdp", "--policy", "policy.csv")["loss"]["start"] == 0


@pytest.mark.parametrize("text", MODELS[1:4])
def test_explanations_and_episodes_are_the_same(write, text):
    stored, generated = (data("explain", write(text), "--at", "stock=1,busy=false", *e) for e in ((), GENERATED))
    assert alike(generated, stored)
    stored, generated = (data("simulate", "m.mdp", "-n", 50, *engine) for engine in ((), GENERATED))
    for key in ("mean", "exact", "measures", "trace"):
        assert alike(generated[key], stored[key]), key


def test_the_table_and_its_refusals(write):
    printed = run("solve", write(MODELS[0]), "--at", "busy=true", "--rules", *GENERATED).stdout
    assert "12 states, no transitions stored" in printed and "in every state" in printed and "busy true:" in printed
    assert "`--plot` needs stored" in run("solve", "m.mdp", "--plot", "p.svg", *GENERATED, status=2).stderr
    assert "no state matches" in run("solve", write(CLIMB), "--at", "n=7", *GENERATED, status=2).stderr
    assert "`show gap`" in run("solve", write(CLIMB + "show gap: q(cash)"), *GENERATED, status=2).stderr


def test_python_stores_transitions_only_for_what_needs_them():
    model = mdpspec.loads(MODELS[3])
    solution, stored = model.solve(engine="generated"), mdpspec.loads(MODELS[3]).solve()
    assert solution.values == approx(stored.values) and solution.measures == approx(stored.measures)
    assert (solution.action(), solution.best(step=2, stock=0, busy=True)) == (stored.action(), ["order(5)"])
    assert solution.to_frame().action.equals(stored.to_frame().action) and "start: value" in str(solution)
    assert model.simulate(solution, episodes=3).exact == approx(stored.start)
    assert "stored" not in model._builds._built
    assert np.array_equal(solution.policy, stored.policy) and solution.q == approx(stored.q)
    assert solution.occupancy.values == approx(stored.occupancy.values) and solution.loss.largest == 0
    assert pickle.loads(pickle.dumps(solution)).start == approx(stored.start)


def test_auto_stores_the_transitions_where_the_bounds_do_not_close(monkeypatch):
    def decline(*_, **__):
        raise ToleranceError(Diagnostic("tolerance", None, "too slow"))

    monkeypatch.setattr("mdpspec.builder.engine._stored_if_better", lambda stored, generated: None)
    assert mdpspec.loads(CLIMB).solve().result.model.sizes[1] is None
    monkeypatch.setattr("mdpspec.results.generated_result.solve_generated", decline)
    assert mdpspec.loads(CLIMB).solve().start == 4
    with pytest.raises(ToleranceError):
        mdpspec.loads(CLIMB).solve(engine="generated")


def test_a_declared_policy_is_evaluated_unless_it_draws(write):
    write(MODELS[3] + "\npolicy top_up = order(5 - stock)\npolicy coin ~ {order(0): 0.5, order(5 - stock): 0.5}")
    stored, generated = (data("solve", "m.mdp", "--policy", "top_up", "--at", "start", *e) for e in ((), GENERATED))
    assert all(alike(generated[key], stored[key]) for key in ("policy", "start", "measures"))
    assert generated["rows"][0]["best"] == ["order(4)"]
    for policy in ("coin", "uniform"):
        assert "needs stored" in run("solve", "m.mdp", "--policy", policy, *GENERATED, status=2).stderr


def test_a_cap_that_binds_is_named(write):
    write(
        "state n in 0..9\nrule { up ~ bernoulli(0.75); n' = clamp(n + 2 * up - 1, 0, 9) }\ncost n\nexpect average cost"
    )
    note = run("solve", "m.mdp", *GENERATED).stdout.split("ends of ranges: ")[1]
    assert float(note.split("% at n=9")[0]) == approx(66.7, abs=2)


@pytest.mark.parametrize("stock", [0, 5])
def test_a_show_that_faults_leaves_only_its_error(write, stock):
    write(f"{MODELS[1]}\nshow odd: 1 / (stock - {stock})")
    assert data("solve", "m.mdp", *GENERATED, status=1)["errors"][0]["witness"]["state"]["stock"] == stock
