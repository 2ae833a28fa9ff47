"""`1 - discount` is worked out before the discount is rounded."""

import math

import pytest
from pytest import approx

import mdpspec
from tests.check.lowering import lower

DISCOUNTS = {
    "exp(-3e-13)": -math.expm1(-3e-13),
    "1 / (1 + RATE)": 2e-11 / (1 + 2e-11),
    "1 - 7e-14": 7e-14,
    "0.99999999997": 3e-11,
    "0.95 ** (1 / 31536000)": -math.expm1(math.log(0.95) / 31536000),
    "5 / (5 + RATE)": 2e-11 / (5 + 2e-11),
    "1 - 1 / 3000000000000": 1 / 3e12,
    "kept(RATE / 2) * [0.5, sqrt(kept(RATE))][1]": -math.expm1(-2e-11),
    "exp(-1e-20)": 1e-20,
}
HEAD = "param RATE = 2e-11\nlet kept(r) = exp(-r)\nlet _read = kept(RATE)\n"


@pytest.mark.parametrize("discount", DISCOUNTS)
def test_a_value_lies_within_its_bound(discount):
    text = f"{HEAD}state x in 0..1\nrule {{ x' = 1 - x }}\nreward 2\nexpect reward discount {discount}"
    solution = mdpspec.loads(text).solve()
    assert solution.values == approx(2 / DISCOUNTS[discount], abs=solution.error_bound, rel=1e-15)


@pytest.mark.parametrize("engine", ["stored", "generated"])
def test_a_large_model_that_mixes_at_once(engine):
    text = "state x in 0..29999\naction a { x' ~ uniform(0..1); reward 1 }\nmaximize reward discount exp(-1e-12)"
    solution = mdpspec.loads(text).solve(engine=engine)
    assert solution.value(x=5) == approx(1e12 + 0.5, rel=1e-12)


def test_with_time_the_rate_is_kept():
    text = "state _x in 0..0\nevent tick rate 2\nreward 3 per time\nexpect reward discount exp(-1e-13)"
    assert mdpspec.loads(text).solve().values == approx(3e13, rel=1e-9)


def test_a_parameter_that_is_set_keeps_its_digits():
    objective = lower("param D = 0.5\nmaximize reward discount D", D="exp(-1e-15)").objective
    assert objective.complement == approx(1e-15, rel=1e-14, abs=0)


@pytest.mark.parametrize("discount", ["1", "1 / 3 * 3", "0.7 + 0.2 + 0.1", "0.1 * 3 / 0.3", "0.0 ** 0.0"])
def test_a_discount_that_only_rounding_keeps_from_one_is_none(discount):
    objective = lower(f"maximize reward discount {discount}").objective
    assert (objective.discount, objective.complement) == (1, None)
