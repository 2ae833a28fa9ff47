"""The built-in checks can fail: each planted fault is caught by the check that is meant to catch it."""

import math
from dataclasses import replace

import numpy as np
import pytest

import mdpspec.results.solving
import mdpspec.verify.checks.bellman
from mdpspec.builder import Tuning, build
from mdpspec.limits import Limits
from mdpspec.solve import flatten
from mdpspec.tensors.policy import Stationary
from mdpspec.verify import Plan, verify
from mdpspec.verify import reference_backup as reference
from mdpspec.verify.checks.martingale_test import Bets
from mdpspec.verify.checks.table import checks_of, run_checks
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.plan import THOROUGH
from tests.verify.models import dense, model_of, with_tensors

PATIENT = Plan(budget=math.inf)
MACHINE = """state wear in 0..4
action run { reward 4 - wear; measure hours: 8; chance { 0.4: wear' = min(wear + 1, 4); otherwise: wear' = wear } }
action repair { cost 3; wear' = 0 }
final reward 0
"""
DISCOUNTED = MACHINE.replace("final reward 0", "maximize reward discount 0.9")
AVERAGE = MACHINE.replace("final reward 0", "maximize average reward")
HORIZON = MACHINE + "maximize reward horizon 6"
FREE_LOOP = """state x in 0..3
start { x ~ {0: 0.5, 1: 0.5} }
action wait
action go { x' = x + 1 }
terminal x == 3 reward 1
maximize reward"""
WIDE = """state x in 0..3
action go { a ~ uniform(1..99); b ~ uniform(1..99); x' = (a + b) % 4 }
action again { a ~ uniform(1..99); b ~ uniform(1..99); x' = (a + b) % 4 }
maximize reward discount 0.5"""


SAFETY = """state x in 0..3
action risk { chance { 0.3: x' = x + 1; 0.6: x' = 0; otherwise: end } }
action dare { x' ~ uniform(0..3) }
maximize probability avoid x == 3"""
GRIDDED = """state level on [0, 0.5, 1.5]
action fill { level' = level + 0.7; cost 1 }
action rest
after { leak ~ uniform([0.1, 0.9]); level' = clamp(level - leak, 0, 1.5); reward leak * level }
maximize reward discount 0.8"""
QUEUE = """state n in 0..3
action admit when n < 3
action refuse
event arrival during admit rate 2 { n' = n + 1; reward 5 }
event service rate 3 when n > 0 { n' = n - 1 }
cost n per time
maximize average reward"""
DISCOUNTED_QUEUE = QUEUE.replace("average reward", "reward discount 0.7")
REAL_HORIZON = """state up in bool
event fail rate 0.5 when up { up' = false; cost 2 }
event mend rate 3 when not up { up' = true }
reward 1 per time when up
final reward 4 when up
expect reward discount 0.9 horizon 2.5"""
LIMITED = "start { wear = 0 }\n" + MACHINE.replace("final reward 0", "maximize OBJECTIVE")
CONSTRAINED = [
    LIMITED.replace("OBJECTIVE", objective)
    for objective in (
        "reward discount 0.9 subject to hours <= 50",
        "average reward subject to hours <= 5",
        "reward horizon 4 subject to hours <= 21",
    )
]


def verdict(model, name):
    return dict(run_checks(lambda: model, [name], PATIENT, THOROUGH))[name]


def compiled_from(text, old, new):
    """The model of one spec, with the tensors of a slightly different one."""
    assert old in text
    return with_tensors(model_of(text), model_of(text.replace(old, new)).compiled)


def with_probabilities(change):
    model = model_of(DISCOUNTED)
    with_tensors(model, build(model.program, model.limits, Tuning("never")))
    graph = model.compiled.tensors.graph
    graph.probability[graph.row_start[graph.row[0]] :][:2] = change
    return model


@pytest.fixture
def tamper(monkeypatch):
    """Changes the answers of the default method, and leaves other methods and the evaluation of policies alone."""

    def plant(change):
        def solve(tensors, options, weights=None, guess=None):
            answer = honest(tensors, options, weights, guess=guess)
            return change(answer, tensors) if weights is None and options.method == "auto" else answer

        honest = mdpspec.results.solving.solve
        monkeypatch.setattr(mdpspec.results.solving, "solve", solve)
        return honest

    return plant


@pytest.mark.parametrize("text", [DISCOUNTED, AVERAGE, HORIZON, FREE_LOOP, SAFETY, GRIDDED, QUEUE, DISCOUNTED_QUEUE])
def test_with_no_fault_every_check_passes_and_covers_something(text):
    report = verify(model_of(text), PATIENT)
    assert [(check.name, check.ok, check.coverage.models) for check in report.checks] == [
        (name, True, 1) for name in checks_of(model_of(text).program)
    ]


@pytest.mark.parametrize(
    ("text", "old", "new", "state", "words"),
    [
        (DISCOUNTED, "0.4:", "0.400001:", {"wear": 0}, "probability"),
        (DISCOUNTED, "cost 3", "cost 3; cost 0.001 when wear > 1", {"wear": 2}, "expected reward of repair"),
        (DISCOUNTED, "0.4:", "(if wear == 3 then 0 else 0.4):", {"wear": 3}, "probability"),
        (DISCOUNTED, "wear' = 0", "wear' = 1", {"wear": 0}, "repair leads to"),
        (DISCOUNTED, "action repair", "action repair when wear < 4", {"wear": 4}, "actions differ"),
        (DISCOUNTED, "hours: 8", "hours: 7", {"wear": 0}, "`hours`"),
        (DISCOUNTED, "maximize", "obstacle wear == 4\nmaximize", None, "wear=4 is missing"),
        (GRIDDED, "level + 0.7", "level + 0.71", {"level": 0.0}, "probability"),
        (QUEUE, "rate 3", "rate 3.01", {"n": 1}, "when interpreted"),
        (HORIZON, "final reward 0", "final reward wear", {"wear": 1}, "final value"),
        (FREE_LOOP, "reward 1", "reward 2", {"x": 3}, "terminal value"),
        (FREE_LOOP, "{0: 0.5, 1: 0.5}", "{0: 0.4, 1: 0.6}", None, "`start`"),
    ],
)
def test_tensors_that_are_not_the_spec(text, old, new, state, words):
    found = verdict(compiled_from(text, old, new), "tensors-match-interpreter")
    assert isinstance(found, Failure)
    assert words in found.message
    assert found.state == state


def test_actions_with_too_many_outcomes_are_sampled():
    assert verdict(model_of(WIDE), "tensors-match-interpreter").skipped.total() == 8
    skewed = compiled_from(WIDE, "x' = (a + b) % 4", "x' = if a > 40 then 3 else (a + b) % 4")
    assert isinstance(verdict(skewed, "tensors-match-interpreter"), Failure)


@pytest.mark.parametrize(("change", "words"), [((0.6, 0.39), "sum to 0.9"), ((1.2, -0.2), "-0.2")])
def test_a_row_that_is_no_distribution(change, words):
    found = verdict(with_probabilities(change), "rows-are-distributions")
    assert words in found.message
    assert found.state == {"wear": 0}


@pytest.mark.parametrize(
    ("distort", "words"),
    [(lambda values: 1.2 * values, "times a change"), (np.negative, "falls"), (lambda values: values + 1, "differs")],
)
def test_a_lawless_backup(monkeypatch, distort, words):
    honest = mdpspec.verify.checks.bellman.action_values

    def backup(tensors, answer):
        return honest(tensors, replace(answer, values=distort(answer.values)))

    monkeypatch.setattr(mdpspec.verify.checks.bellman, "action_values", backup)
    assert words in verdict(model_of(DISCOUNTED), "backup-is-lawful").message


@pytest.mark.parametrize("text", [DISCOUNTED, AVERAGE, HORIZON, SAFETY, QUEUE, DISCOUNTED_QUEUE])
@pytest.mark.parametrize("check", ["bellman-residual", "policy-earns-value", "second-method-agrees"])
def test_values_that_are_off_by_a_constant(tamper, text, check):
    tamper(lambda answer, _: replace(answer, values=answer.values + 0.01))
    assert isinstance(verdict(model_of(text), check), Failure)


def test_a_bound_that_is_too_tight(tamper):
    noise = 1e-7 * np.array([0, 0, 1, 0, 0])
    tamper(lambda answer, _: replace(answer, values=answer.values + noise, errors=answer.errors + noise))
    assert isinstance(verdict(model_of(DISCOUNTED), "bellman-residual"), Coverage)
    tamper(lambda answer, _: replace(answer, errors=np.full(5, 1e-10)))
    assert isinstance(verdict(model_of(DISCOUNTED), "bellman-residual"), Failure)


def test_a_wrong_bias(tamper):
    tamper(lambda answer, _: replace(answer, bias=answer.bias + 0.01 * np.arange(5)))
    assert "bias" in verdict(model_of(AVERAGE), "bellman-residual").message


def first_actions(answer, tensors):
    return replace(answer, policy=np.where(answer.policy < 0, -1, tensors.graph.first[: tensors.states]))


@pytest.mark.parametrize("text", [DISCOUNTED, AVERAGE, FREE_LOOP], ids=["worse", "worse on average", "loops for ever"])
def test_a_policy_that_does_not_earn_the_value(tamper, text, monkeypatch):
    monkeypatch.setattr("mdpspec.results.stored_result.quickest_policy", lambda tensors, answer, *_: answer.policy)
    tamper(first_actions)
    assert "the reported policy earns" in verdict(model_of(text), "policy-earns-value").message


def test_a_worse_policy_with_its_own_true_values(tamper):
    honest = tamper(lambda answer, tensors: honest(tensors, policy=Stationary(np.tile([1.0, 0.0], 5))))
    assert isinstance(verdict(model_of(DISCOUNTED), "policy-earns-value"), Coverage)
    assert isinstance(verdict(model_of(DISCOUNTED), "no-policy-is-better"), Failure)


@pytest.mark.parametrize("text", [DISCOUNTED, AVERAGE, HORIZON])
@pytest.mark.parametrize(("old", "new"), [("0.4:", "0.7:"), ("4 - wear", "5 - wear"), ("wear + 1", "wear + 2")])
def test_simulation_notices_other_dynamics(text, old, new):
    assert isinstance(verdict(compiled_from(text, old, new), "simulation-agrees"), Failure)


def test_the_plain_backup_is_the_same_in_blocks(monkeypatch):
    tensors, values = model_of(WIDE).compiled.tensors, np.array([1.0, 2, 4, 8])
    monkeypatch.setattr(reference, "_ENTRIES", 5)
    expected = dense(flatten(tensors, Limits()))[:, :-1] @ values
    np.testing.assert_allclose(reference.Reference(tensors).means(values), expected)


def test_a_rare_prize_is_no_false_alarm():
    text = (
        "state x in 0..0\naction play { chance { 1e-9: reward 1e9; otherwise: reward 0 } }\nmaximize reward horizon 1"
    )
    assert verdict(model_of(text), "simulation-agrees").states == 1


@pytest.mark.parametrize(("mean", "refuted"), [(0.0, False), (0.2, True), (-0.2, True)])
def test_bets_refute_only_a_mean_that_is_not_zero(mean, refuted):
    bets = Bets()
    for number in np.random.default_rng(0).choice([-1, 1], 3000, p=[(1 - mean) / 2, (1 + mean) / 2]):
        bets.add(number, -1, 1, leeway=0)
    assert bets.refuted == refuted


def test_a_horizon_in_real_time_is_held_against_plain_uniformisation(tamper):
    assert verdict(model_of(REAL_HORIZON), "second-method-agrees").states == 2
    tamper(lambda answer, _: replace(answer, values=answer.values + 1e-6))
    assert "plain uniformisation" in verdict(model_of(REAL_HORIZON), "second-method-agrees").message


@pytest.mark.parametrize("text", CONSTRAINED)
def test_an_optimum_under_conditions_passes(text):
    model = model_of(text)
    report = verify(model, PATIENT)
    assert model.solve().result.constrained.conditions[0].price > 0
    assert all(check.ok and check.coverage.states for check in report.checks)
    assert [check.name for check in report.checks[-2:]] == ["conditions-are-met", "no-duality-gap"]


@pytest.mark.parametrize(
    ("bound", "check", "words"), [("51", "conditions-are-met", "misses"), ("49", "no-duality-gap", "no better than")]
)
def test_the_optimum_under_another_condition(monkeypatch, bound, check, words):
    other = model_of(CONSTRAINED[0].replace("50", bound)).solve().result.constrained
    monkeypatch.setattr("mdpspec.results.stored_result.constrained_optimum", lambda *_: other)
    assert words in verdict(model_of(CONSTRAINED[0]), check).message


@pytest.mark.parametrize("text", [DISCOUNTED, AVERAGE, HORIZON])
def test_a_generated_engine_that_solves_another_model(text):
    model = model_of(text)
    model._builds._built["generated"] = model_of(text.replace("0.4:", "0.7:")).built_for("generated")
    assert "the generated engine gives" in verdict(model, "engines-agree").message
