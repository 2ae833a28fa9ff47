from dataclasses import replace

import numpy as np
import pytest

import mdpspec.results.solving
from mdpspec.verify import Plan
from mdpspec.verify.checks.table import run_checks
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.plan import BRISK
from tests.verify.models import model_of

# The value of x is 5 - x, and that of `slow` is the same while x is above 2.
WALK = """state x in 0..5
action walk(n in 1..min(2, 5 - x)) { x' = x + n; reward 1 }
action rest when x == 0
terminal x == 5
policy fast = walk(min(2, 5 - x))
maximize reward
"""
# The value is 3 - step.
CLOCK = "state x in 0..1\naction tick { reward 1 }\naction idle { reward TIMED }\nmaximize reward horizon 3\n"


def verdict(claim, text=WALK):
    model = model_of(f"{text}property p: {claim}")
    return dict(run_checks(lambda: model, ["p"], Plan(), BRISK))["p"]


@pytest.mark.parametrize(
    ("claim", "checked", "skipped"),
    [
        ("value() == 5 - x", 5, 0),
        ("value() * 0.1 == 0.3 when x == 2", 1, 0),
        ("value(fast) == ceil((5 - x) / 2)", 5, 0),
        ("value(fast, x = 0) == 3", 5, 0),
        ("value(x = x - 1) > value()", 4, 1),
        ("x == 0 or value(x = x - 1) > value()", 5, 0),
        ("6 / value(x = x - 1) > 0", 4, 1),
        ("q(walk(2)) == value() - 1", 4, 1),
        ("max(q(walk(n)) for n in 1..min(2, 5 - x)) == value()", 5, 0),
        ("best(walk(1)) and not best(walk(2))", 5, 0),
        ("best(rest) == (x == 0)", 5, 0),
        ("best(walk(x), x = 0) == (x == 1)", 5, 0),
        ("best(if x == 0 then rest else walk(1))", 5, 0),
        ("not best(walk(1), x = 5)", 5, 0),
        ("value(x = if best(rest) then 5 else x) == 0 when x == 0", 1, 0),
        ("x == 0 or value(x = 4 // x) > 0", 5, 0),
        ("x < 3 when value() > 2.5", 3, 0),
        ("x < 5", 5, 0),
        ("value() * 0.1 == (5 - x) / 10 and value(x = x - 3) > 0", 2, 3),
        ("mean(poisson(value())) == cdf(poisson(0), value()) * (5 - x)", 5, 0),
    ],
)
def test_claims_that_hold(claim, checked, skipped):
    found = verdict(claim)
    assert isinstance(found, Coverage), found
    assert (found.states, found.skipped.total()) == (checked, skipped)


@pytest.mark.parametrize(
    ("claim", "x", "told"),
    [
        ("value() >= 2.5", 3, "2.5 <= 2 is false"),
        ("value(x = x + 1) > 1.5", 3, "`value(x = x + 1)` at x=4 is 1"),
        ("value(fast) == value()", 0, "3 == 5 is false"),
        ("best(walk(2)) when x > 1", 2, "`best(walk(2))` is false: walk(1) is best"),
        ("not (value() < 3.5 and x > 0)", 2, "3 < 3.5 is true"),
        ("x != 4", 4, "4 != 4 is false"),
        ("value(x = 4 // (2 - x)) > 0", 2, "division by zero"),
        ("1 / (x - 3) < 9", 3, "division by zero"),
    ],
)
def test_claims_that_fail_name_the_first_state_and_both_sides(claim, x, told):
    found = verdict(claim)
    assert isinstance(found, Failure)
    assert found.state == {"x": x}
    assert told in "\n".join([found.message, *found.notes])


@pytest.mark.parametrize(
    ("form", "centre"),
    [
        ("value()", 5),
        ("-value()", -5),
        ("2 * value() - value(x = 1)", 6),
        ("value() * -value()", -25),
        ("10 / value()", 2),
        ("abs(4 - value())", 1),
        ("(value() - 5) ** 2", 0),
        ("sqrt(value() - 1)", 2),
        ("max(value(), 1)", 5),
        ("(if value() > 5 then 1 else 1.01)", 1),
        ("floor(value() + 0.5) % 3", 2),
    ],
)
def test_a_claim_fails_only_where_the_bounds_show_it(monkeypatch, form, centre):
    def blurred(*arguments, **keywords):
        answer = honest(*arguments, **keywords)
        return replace(answer, values=answer.values + 0.009, errors=np.full(6, 0.01))

    honest = mdpspec.results.solving.solve
    monkeypatch.setattr(mdpspec.results.solving, "solve", blurred)
    assert verdict(f"{form} == {centre} when x == 0").states == 1
    assert isinstance(verdict(f"{form} == {centre + 0.3} when x == 0"), Failure)


@pytest.mark.parametrize("idle", ["0", "step / 9"], ids=["one copy", "timed"])
def test_with_a_horizon_every_step_is_checked(idle):
    text = CLOCK.replace("TIMED", idle)
    assert verdict("value() == 3 - step and q(tick) == value() and best(tick, x = 1 - x)", text).states == 6
    found = verdict("value() > 2.5 when x == 1", text)
    assert (found.state, found.step) == ({"x": 1}, 1)


def test_an_average_compares_biases():
    text = "state x in 0..1\naction flip { x' = 1 - x; reward 4 * x }\nmaximize average reward\n"
    assert verdict("value(x = 1) - value(x = 0) == 2", text).states == 2
    assert isinstance(verdict("value(x = 1) == value(x = 0)", text), Failure)


def test_infinite_values_compare():
    text = "state x in 0..2\naction stay { reward x }\nmaximize reward\n"
    assert verdict("value() == value(x = 1) and value() > 1e300 when x > 0", text).states == 2
    assert verdict("value() < 1e300", text).state == {"x": 1}
