"""MacQueen's and Odoni's bounds, from values that are good, bad and on the very edge."""

from dataclasses import replace
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from pytest import approx

from mdpspec.solve.bellman import Bellman
from mdpspec.solve.certificate import rounding
from mdpspec.solve.certificate.check import residual_problem
from mdpspec.solve.certificate.macqueen import Change, macqueen, odoni
from mdpspec.solve.certificate.odoni import Gains, gains_from_discounted, odoni_gains
from mdpspec.solve.graph.mec import find_mecs
from mdpspec.solve.problem import Bounds
from mdpspec.solve.tuning import TUNED
from tests.solve import oracle
from tests.solve.exact_problems import exact_advantages, exact_values, fractions, problem_of, random_model
from tests.solve.models import END, tensors_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SEEDS = range(12)
ULP = 2.0**-52


def backed_up(tensors, values):
    """The values after one backup, and its `Change`."""
    bellman, after = Bellman(tensors), np.zeros(tensors.states)
    bellman.improve(bellman.spread(values), after)
    doubt = rounding.change_rounding(rounding.backup_rounding(tensors), values, after)
    return after, Change((after - values).min(), (after - values).max(), doubt)


@pytest.mark.parametrize("off", [0, 1e-3, 10])
@pytest.mark.parametrize("seed", SEEDS)
def test_macqueens_bounds_hold_from_any_values(seed, off):
    random, ends = Random(seed), seed % 2
    model, discount = random_model(random, 3, 1.0, ends), random.choice([0.3, 0.9, 0.999999])
    truth = exact_values(problem_of(model, discount=discount))[: len(model)]
    values = np.array([float(true) + off * random.uniform(0.9, 1) * (state < 3) for state, true in enumerate(truth)])
    after, change = backed_up(tensors_of(model, discount=discount, factored=seed % 4 < 2), values)
    shift, error = macqueen(change, discount, 1 - discount, bool(ends), 0.0)
    assert max(abs(true - value) for true, value in zip(truth, fractions(after + shift), strict=True)) <= error
    spread = off if ends else 0.1 * off
    assert error <= (2 * spread + 200 * ULP * np.abs(values).max()) / (1 - discount)


@pytest.mark.parametrize(("low", "high"), [(1, 3), (-3, -1), (-1, 5)])
@pytest.mark.parametrize("can_terminate", [False, True])
def test_the_errors_cover_the_worst_that_a_change_a_loss_and_rounding_allow(low, high, can_terminate):
    """States that only lead to themselves attain each end."""
    change, loss, discount = Change(low, high, 0.25), 7.0, 0.875
    shift, error = macqueen(change, discount, 1 - discount, can_terminate, loss)
    stopped = [0] * can_terminate
    lacking = [(discount * high + 0.25) / (1 - discount), (discount * low - 0.25 - loss) / (1 - discount), *stopped]
    assert max(abs(each - shift) for each in lacking) <= error <= (max(-low, high) + loss + 0.5) / (1 - discount)
    assert shift == (0 if can_terminate else 7 * (low + high) / 2)
    gain, error = odoni(change, loss)
    assert gain - error <= low - 0.25 - loss and high + 0.25 <= gain + error
    assert (gain, error) == ((low + high) / 2, approx((high - low) / 2 + loss, abs=0.5))


def test_a_change_is_within_its_rounding_on_a_row_that_loses_all_it_can():
    count = 128
    model = [[(0, {1 + k: 1 / count for k in range(count)})], *[0] * count]
    values = np.array([1.0, count, *[count * 0.49 * ULP] * (count - 1)])
    tensors = tensors_of(model)
    after, change = backed_up(tensors, values)
    lost = exact_advantages(problem_of(model), [*fractions(values), 0])[0] - Fraction(after[0] - values[0])
    assert 60 * ULP < lost <= rounding.row_rounding(tensors.graph) <= 140 * ULP
    assert lost <= change.rounding


def test_rounding_grows_with_rows_and_layers_alike_whether_they_are_stored_or_not():
    model = [[(0, {0: 0.5, 1: 0.25, 2: 0.25})], 0, 0]
    flat, factored = tensors_of(model), tensors_of(model, factored=True)
    assert rounding.backup_rounding(flat) == rounding.nested_rounding((3,)) == approx(7 * ULP, abs=0)
    assert rounding.backup_rounding(factored) == rounding.nested_rounding((2,) * len(factored.layers))
    assert rounding.nested_rounding(()) == rounding.nested_rounding((1,))


def test_sizes_leave_out_what_is_unknown():
    assert [rounding.largest(np.array(each)) for each in ([], [np.nan, -0.5, 0.25], [0.25, np.nan])] == [0, 0.5, 0.25]
    small, large = np.array([0.0]), np.array([-4.0])
    assert rounding.change_rounding(0.5, small, large) == rounding.change_rounding(0.5, large, small) == 4
    assert 1e-323 < rounding.change_rounding(0.5, small, small) < 1e-290


def gains_of(problem, potential, estimate=0.0):
    mecs = find_mecs(problem.analysis, problem.allowed, TUNED)
    shaped = residual_problem(problem.restricted_to(mecs.inside), np.array(potential, float))
    return odoni_gains(shaped, mecs, np.zeros(mecs.size) + estimate)


def ring(seed):
    """One end component, in which every policy visits every state. Every other one has durations."""
    random = Random(seed)
    model = random_model(random, 3, random.choice([1e-6, 1.0, 1e6]), ends=0)
    durations = [[random.choice([0.3, 1, 7]) for _ in state] for state in model] if seed % 2 else None
    problem = problem_of(model, kind="average", durations=durations, factored=seed % 4 < 2)
    by_policy = {
        each: oracle.evaluate(model, each, "average", durations=durations)[0] for each in oracle.policies(model)
    }
    return problem, by_policy


def assert_gains_hold(problem, gains, by_policy):
    first = problem.graph.first
    greedy = [gain for each, gain in by_policy.items() if gains.greedy[first[:3] + each].all()]
    assert gains.low[0] <= min(greedy) and max(by_policy.values()) <= gains.high[0]
    assert (
        max(abs(gain - Fraction(gains.middle[0])) for gain in (min(greedy), max(by_policy.values()))) <= gains.error[0]
    )


def discounted_slightly(problem):
    discounted = replace(problem, stopping=1e-30)
    return discounted, exact_values(discounted)


@pytest.mark.parametrize("off", [0, 1e-15, 1e-3, 3])
@pytest.mark.parametrize("seed", SEEDS)
def test_odonis_bounds_hold_for_any_potential_and_close_in_with_the_bias(seed, off):
    problem, by_policy = ring(seed)
    values, scale = discounted_slightly(problem)[1], np.abs(problem.reward).max()
    bias = np.array([value - values[0] if node != 3 else 0 for node, value in enumerate(values)], float)
    best = float(max(by_policy.values()))
    gains = gains_of(problem, bias + off * scale * np.random.default_rng(seed).uniform(-1, 1, len(bias)), best)
    assert_gains_hold(problem, gains, by_policy)
    assert gains.error[0] <= (30 * off + 600 * ULP) * scale
    if not off:
        assert ULP * abs(best) / 10 <= gains.rounding[0] <= 600 * ULP * scale
        assert gains.high[0] - gains.low[0] <= 100 * gains.rounding[0]


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_rate_is_rounded_outwards(sign):
    for time in np.arange(0.3, 9, 0.7):
        problem = problem_of([[(sign, {0: 1})]], kind="average", durations=[[time]])
        mecs = find_mecs(problem.analysis, problem.allowed, TUNED)
        gains = odoni_gains(problem.with_rewards(problem.reward, np.zeros(1)), mecs, np.zeros(1))
        assert gains.low[0] <= sign / Fraction(time) <= gains.high[0] <= gains.low[0] + 8 * ULP / time


@pytest.mark.parametrize("sign", [-1, 1])
def test_what_a_potential_moves_on_to_draw_nodes_still_counts(sign):
    row = {0: 0.5, 1: 0.25, 2: 0.25}
    problem = problem_of([[(sign, row)]] * 3, kind="average", factored=True)
    depth = np.searchsorted(problem.layers, np.arange(problem.layers[-1]), "right")
    for potential in (-sign * depth, -sign * (depth > 0) * 0.5, sign * depth):
        gains = gains_of(problem, potential)
        assert gains.low[0] <= sign <= gains.high[0]


@pytest.mark.parametrize(("paid", "low", "high"), [(1e-9, 1, np.inf), (0, 1, 1), (-1e-9, -np.inf, 1)])
def test_a_step_of_no_time_spoils_the_bound_on_the_side_that_it_pays(paid, low, high):
    problem = problem_of([[(paid, {1: 1})], [(1, {0: 1})]], kind="average", durations=[[0], [1]])
    mecs = find_mecs(problem.analysis, problem.allowed, TUNED)
    gains = odoni_gains(problem.with_rewards(problem.reward, np.zeros(2)), mecs, np.ones(1))
    assert (gains.low[0], gains.high[0]) == approx((low, high))


def test_each_component_has_its_own_bounds_and_ties_are_greedy():
    model = [[(1, {0: 1}), (1 - 4 * ULP, {0: 1}), (1 - 1e-13, {0: 1}), (50, {1: 1})], [(-2e9, {1: 1})], [(9, {END: 1})]]
    gains = gains_of(problem_of(model, kind="average"), np.zeros(4))
    assert sorted(gains.middle) == approx([-2e9, 1])
    assert gains.greedy.tolist() == [True, True, False, False, True, False]


@pytest.mark.parametrize("estimate", [0.0, 1e300, np.nan, np.inf])
def test_neither_a_way_out_nor_a_wild_estimate_makes_a_false_bound(estimate):
    problem = problem_of([[(-5, {1: 1}), (100, {END: 1})], [(1, {0: 1})]], kind="average")
    mecs = find_mecs(problem.analysis, problem.allowed, TUNED)
    gains = odoni_gains(residual_problem(problem, np.zeros(3)), mecs, np.array([estimate]))
    assert gains.low[0] <= -2 <= gains.high[0]


def test_the_middle_and_its_error_cover_both_ends():
    low = np.random.default_rng(0).uniform(-9, 9, 50)
    gains = Gains(low, low + np.spacing(np.abs(low)) * np.arange(50), None, None)
    for least, most, middle, error in zip(*map(fractions, (*gains[:2], gains.middle, gains.error)), strict=True):
        assert max(most - middle, middle - least) <= error <= (most - least) / 2 + 2 * ULP * abs(middle)


@pytest.mark.parametrize("off", [0, -1e-3, 1e-3])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_gain_lies_among_the_discounted_values(seed, off):
    problem, by_policy = ring(seed)
    discounted, truth = discounted_slightly(problem)
    values = np.array(truth, float) * (1 + off)
    errors = np.nextafter(
        [float(abs(true - value)) for true, value in zip(truth, fractions(values), strict=True)], np.inf
    )
    values[4:] *= 2  # draw nodes do not count
    optimal = np.array([not gain for gain in exact_advantages(discounted, truth).values()])
    mecs = find_mecs(problem.analysis, problem.allowed, TUNED)
    gains = gains_from_discounted(discounted, Bounds(values, errors, None, optimal), mecs)
    assert_gains_hold(problem, gains, by_policy)
    assert gains.error[0] <= (1.01 * abs(off) + 6 * ULP) * abs(gains.middle[0])
