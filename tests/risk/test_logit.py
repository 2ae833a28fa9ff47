import os
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from pytest import approx

import mdpspec
from mdpspec.solve import solve
from mdpspec.solve.tuning import TUNED
from tests.risk.histories import END, random_game, spec_of

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")
ENGINE = """
param SCALE = 1.5
param G = 0.9
state wear in 0..5
start { wear = 0 }
action keep when wear < 5 { cost wear; wear' ~ {wear: 0.3, wear + 1: 0.7} }
action replace when wear > 0 { cost 4; measure engines: 1; wear' = 0 }
objective soft: minimize cost discount G logit SCALE
objective hard: minimize cost discount G
objective long: minimize cost horizon 3000 discount G logit SCALE
"""


def decimal(fraction):
    return Decimal(fraction.numerator) / fraction.denominator


def soft_values(game, scale, discount, steps):
    """Back up in 28 digits, from the final rewards."""
    values = [game.sign * decimal(each) for each in game.finals] + [Decimal(0)]
    for _ in range(steps):
        later = list(values)
        for state, actions in enumerate(game.moves):
            q = [
                sum(decimal(p) * (game.sign * decimal(paid) + discount * later[to]) for p, paid, to in each)
                for each in actions
            ]
            values[state] = (
                max(q) + scale * sum(((each - max(q)) / scale).exp() for each in q).ln() if q else later[state]
            )
    return [game.sign * each for each in values[:END]]


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_MODELS", "30"))))
def test_the_values_lie_within_their_bounds(seed):
    game, scale = random_game(seed), ["0.001", "0.5", "30"][seed % 3]
    lines = spec_of(game, clause=False).replace("until s ==", "discount 0.5 #").splitlines()
    lines[-2] = lines[-2].partition("#")[0] + f" logit {scale}"
    if game.horizon and seed % 2:  # This one has cycles, and is discounted.
        lines = [
            line.replace(f"horizon {game.horizon}", "discount 0.5")
            for line in lines
            if "final" not in line and "clock" not in line
        ]
    is_discounted = "discount" in lines[-2]
    solution = mdpspec.loads("\n".join(lines)).solve()
    wanted = soft_values(
        game, Decimal(scale), Decimal("0.5" if is_discounted else 1), 120 if is_discounted else game.horizon
    )
    for state, value, error in zip(solution.to_frame()["s"], solution.values, solution.errors, strict=True):
        assert abs(Decimal(value) - wanted[state]) <= error + 1e-15
    assert solution.error_bound < 1e-9


def test_the_chances_and_measures_are_those_of_an_independent_solver():
    solution = mdpspec.loads(ENGINE).solve()
    assert solution.chances(wear=1) == approx({"keep": 0.692803658330701, "replace": 0.3071963416692988})
    assert solution.chances(wear=5) == {"replace": 1.0}
    assert (solution.start, solution.measures["engines"]) == approx((8.617463581867074, 2.41617941912583))
    assert mdpspec.loads(ENGINE, objective="long").solve().start == approx(solution.start, rel=1e-10)


@pytest.mark.parametrize("scale", [1e-2, 1e-6, 1e-300])
def test_a_small_scale_tends_to_the_plain_optimum(scale):
    plain = mdpspec.loads(ENGINE, objective="hard").solve()
    assert mdpspec.loads(ENGINE, SCALE=scale).solve().values == approx(plain.values, abs=10 * scale * np.log(2) + 1e-11)


def test_a_given_policy_earns_its_entropy_and_named_terms_do_not():
    spec = """
    state s in 0..0
    action a { reward pay: 1 + s }
    action b { reward pay: 3 }
    maximize reward discount 0.5 logit 2
    """
    solution = mdpspec.loads(spec).evaluate("uniform")
    assert (solution.values[0], solution.measures["pay"]) == approx((2 * (2 + 2 * np.log(2)), 4))


def test_the_route_of_a_large_model_agrees():
    tensors = mdpspec.loads(ENGINE, G=0.999).compiled.tensors
    wanted, found = (
        solve(tensors),
        solve(tensors, tuning=replace(TUNED, exact_transitions=0, small_nodes=0, short_row=0)),
    )
    assert (np.abs(found.values - wanted.values) <= found.errors + wanted.errors).all()
    assert found.weights == approx(wanted.weights, abs=1e-6)


def test_a_decision_in_continuous_time_gets_a_shock():
    spec = "state s in 0..0\naction a, b\nevent tick rate 1 + s\nmaximize reward discount exp(-1) logit 1"
    assert mdpspec.loads(spec).solve().values[0] == approx(2 * np.log(2))
