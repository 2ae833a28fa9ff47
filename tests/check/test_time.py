"""One step of a spec with time, against figures worked out by hand. The discount is exp(-0.5) throughout."""

import math

import numpy as np
import pytest
from pytest import approx

from mdpspec.ir import time
from mdpspec.ir.interpreter.interpreter import Interpreter
from tests.check.lowering import Run

DISCOUNTED = "\nmaximize reward discount exp(-0.5)"
QUEUE = """state n in 0..3
action admit(k in 0..1) { n' = n + k; cost fee: 8 * k; cost 2 * k per time }
event arrive rate 1.5 when n < 3 { n' = n + 1; reward 4 }
event serve during admit rate n * k { n' = n - 1 }
cost holding: n per time"""


def test_events_race_in_the_waiting_state():
    run = Run(QUEUE, n=1)
    assert run.successors("admit(1)") == approx({3: 1.5 / 3.5, 1: 2 / 3.5})
    assert run.reward("admit(1)") == approx(-8 + (1.5 * 4 - 2 - 2) / 3.5)
    terms = run.terms("admit(1)")
    assert [terms[name] for name in ("fee", "holding", time.DURATION, time.event_term("serve"))] == approx(
        [8, 2 / 3.5, 1 / 3.5, 2 / 3.5]
    )


def test_the_discount_races_with_the_events():
    run = Run(QUEUE + DISCOUNTED, n=1)
    assert run.successors("admit(1)") == approx({3: 1.5 / 4, 1: 2 / 4, None: 0.5 / 4})
    assert run.reward("admit(1)") == approx(-8 + (1.5 * 4 - 2 - 2) / 4)
    assert (run.program.objective.discount, run.program.time.discount) == (1, math.exp(-0.5))


def test_a_tiny_discount_rate_keeps_its_digits():
    run = Run("rule { duration 1e-9 }\nreward 1 per time" + DISCOUNTED)
    assert (run.successors()[None], run.reward()) == approx((5e-10, 1e-9), rel=1e-8, abs=0)


def test_the_discount_belongs_to_the_outcome_of_a_drawn_duration():
    text = """state x in 0..2
    action go { cost 3 per time; chance { 0.25: { duration 1; x' = 1 }; otherwise: { duration 2; x' = 2 } } }
    after when x == 2 { duration x }"""
    run, quick, slow = Run(text + DISCOUNTED, x=0), math.exp(-0.5), math.exp(-2)
    lost = 0.25 * (1 - quick) + 0.75 * (1 - slow)
    assert run.successors() == approx({1: 0.25 * quick, 2: 0.75 * slow, None: lost})
    assert run.reward() == approx(-3 * lost / 0.5)


@pytest.mark.parametrize(
    ("body", "events", "length", "reached"),
    [
        ("x' = 1", False, 1, 1),
        ("end", False, 1, None),
        ("duration 0; x' = 1", True, 0, 1),
        ("duration 3; end", True, 3, None),
        ("duration 3; x' = 2", True, 3, 2),
        ("end", True, 0, None),
        ("x' = 2", True, 0, 2),
        ("x' = 1", True, 0.25, 0),
    ],
)
def test_how_long_a_step_lasts(body, events, length, reached):
    text = f"state x in 0..2\naction go {{ {body} }}\nterminal x == 2\nreward 1 per time\n"
    run = Run(text + "event back rate 4 { x' = 0 }" * events, x=0)
    assert (run.reward(), run.terms()[time.DURATION], run.successors()) == (length, length, {reached: 1})


def test_a_rate_is_not_read_where_no_time_passes():
    text = "state x in 0..1\naction go { x' = 0 }\nterminal x == 0\nevent e rate 1 / x\ncost 1 / x per time"
    assert Run(text, x=1).reward() == 0


def test_obstacles_apply_to_the_waiting_state_and_again_after_the_event():
    text = """state x in 0..4
    action jump(k in 1..2) { x' = x + k }
    event drift rate 1 { x' = x + 1 }
    obstacle x == 2 cost 5"""
    run = Run(text, x=0)
    assert [(run.successors(label), run.reward(label)) for label in run.actions()] == [({1: 1}, -5), ({1: 1}, -5)]


@pytest.mark.parametrize(("k", "paid"), [(1, 0), (2, -5), (9, -90)])
def test_an_obstacle_that_stops_the_action_is_paid_as_the_step_begins(k, paid):
    text = f"""state x in 0..4
    action jump {{ x' = x + {k} }}
    event drift rate 1 {{ x' = x + 1 }}
    obstacle x == 2 cost 5
    obstacle x >= 2 cost 1000
    obstacle outside cost 10 * x"""
    (outcome,) = Interpreter(Run(text, x=0).program.time.paths).outcomes((0,), (0, ()))
    assert outcome.terms[time.at_once_term(None)] == paid


def test_an_event_for_each_argument():
    text = """state up[1..2] in bool
    state n in 0..2
    action watch(i in 0..0)
    event fail(i in 1..n) rate i { up'[i] = true }"""
    run = Run(text, n=2)
    assert run.successors() == approx({(True, False, 2): 1 / 3, (False, True, 2): 2 / 3})
    assert run.outcomes()[1].draws == (("event", "fail(2)"),)
    assert Run(text, n=1).successors() == {(True, False, 1): 1}


SWITCH = "state on in bool\naction stop { on' = false; cost 8 }\nevent tick rate 1 when on\n"


@pytest.mark.parametrize(
    ("rest", "successors", "reward"),
    [
        ("", {None: 1}, -8),
        ("cost 3 per time", {True: 1}, -3),
        ("cost 3 per time" + DISCOUNTED, {None: 1}, -8 - 3 / 0.5),
        ("cost 3 per time\nminimize cost until false", {None: 1}, -8),
    ],
)
def test_a_wait_for_ever_allows_no_other_decision(rest, successors, reward):
    run = Run(SWITCH + rest, on=True)
    assert (run.successors(), run.reward()) == (successors, approx(reward))


def test_a_wait_for_ever_that_no_loop_stands_for_ends_and_leaves_its_rate():
    run = Run(SWITCH.replace("on' = false", "on' ~ bernoulli(0.5)") + "cost 3 per time", on=True)
    assert run.successors() == {None: 0.5, True: 0.5}
    assert run.terms()[time.endless_terms(None)[1]] == 1.5


@pytest.mark.parametrize("label", ["admit(0)", "admit(1)"])
@pytest.mark.parametrize("n", [1, 2])
def test_sampled_paths_have_the_mean_of_the_jump_chain(label, n):
    run = Run(QUEUE + "\nrule when n == 2 and k == 1 { duration 0 }" + DISCOUNTED, n=n)
    choice = run.interpreter.actions(run.state)[run.actions().index(label)]
    rng, copies, means = np.random.default_rng(0), np.ones(40_000), np.zeros(3)
    for outcome in Interpreter(run.program.time.paths).outcomes(run.state, choice):
        terms = {name: amount * copies for name, amount in outcome.terms.items()}
        elapsed = time.elapse(run.program, outcome.reward * copies, terms, rng)
        means += outcome.probability * np.mean([elapsed.duration, elapsed.reward, elapsed.terms["holding"]], axis=1)
    terms = run.terms(label)
    assert means == approx([terms[time.DURATION], run.reward(label), terms["holding"]], rel=0.02)


def test_nothing_is_paid_once_the_time_has_run_out():
    program, rng = Run(QUEUE, n=0).program, np.random.default_rng(0)
    terms = {time.RATE: 1e-9, time.at_once_term(None): 1, time.rate_term(None): 10}
    assert time.elapse(program, 101, terms, rng, time_left=2).reward == 21
