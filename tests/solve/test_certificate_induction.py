"""The bounds of backward induction, against fractions."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest
from pytest import approx

from mdpspec.solve.certificate import induction
from mdpspec.solve.certificate.induction import ErrorTrackingBackup, Stage
from mdpspec.solve.certificate.rounding import backup_rounding
from tests.solve import oracle
from tests.solve.exact_problems import fractions, holds, random_model
from tests.solve.models import END, tensors_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SEEDS = range(6)
ULP = 2.0**-52


def stage_of(values, errors=0.0):
    return Stage(np.array(values, float), np.zeros(len(values)) + errors)


def exact_q_values(model, discount, later):
    later = [*later, 0]
    return [
        [
            Fraction(r) + Fraction(discount) * sum(p * later[t] for t, p in oracle.exact_row(row, -1).items())
            for r, row in state
        ]
        for state in model
    ]


@pytest.mark.parametrize("doubt", [0, 0.3])
@pytest.mark.parametrize(("paid", "held"), [(1, 1), (1e9, 1), (0, 1e-9)])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_tracked_backup_covers_every_later_stage_within_the_errors(seed, paid, held, doubt):
    random, rng = Random(seed), np.random.default_rng(seed)
    model, discount = random_model(random, 4, paid, ends=0), random.choice([1.0, 0.3])
    backup = ErrorTrackingBackup(tensors_of(model, discount=discount, factored=seed % 2))
    stage = stage_of(held * rng.uniform(-1, 1, 4), held * doubt * rng.random(4) ** 3)
    weights = [[random.choice([0, 0.1, 0.7]) for _ in state[1:]] + [0.3] for state in model]
    best = np.zeros(sum(map(len, model)), np.bool_)
    q, optimal = backup.q_values(stage), backup.optimal(stage, best)
    followed = backup.following(stage, np.concatenate(weights))
    for sides in ([1] * 4, [-1] * 4, [1, -1, 1, -1], [-1, -1, 1, 1]):
        later = [v + side * e for v, e, side in zip(*map(fractions, stage), sides, strict=True)]
        exact = exact_q_values(model, discount, later)
        assert holds([each for own in exact for each in own], *q)
        assert holds(map(max, exact), *optimal)
        assert best[[each == max(own) for own in exact for each in own]].all()
        means = [
            np.dot(fractions(shares), own) / sum(fractions(shares)) for shares, own in zip(weights, exact, strict=True)
        ]
        assert holds(means, *followed)
    most = 1.001 * discount * stage.errors.max() + 50 * ULP * (paid + held)
    assert max(each.errors.max() for each in (q, optimal, followed)) <= most


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("rival", "error", "is_best"), [(0.9, 0.25, True), (0.7, 0.0625, True), (0.6, 0.0625, False)])
def test_a_rival_adds_its_error_only_if_it_may_win(order, rival, error, is_best):
    model = [[(0, {1: 1}), (0, {2: 1})][::order], 0, 0]
    best = np.zeros(2, np.bool_)
    earlier = ErrorTrackingBackup(tensors_of(model)).optimal(stage_of([0, 1, rival], [0, 0.0625, 0.25]), best)
    assert (earlier.values[0], earlier.errors[0], best[::order].tolist()) == (1, approx(error), [True, is_best])
    assert earlier.values[1:].tolist() == [-np.inf] * 2


def test_an_unknown_value_spreads_only_where_it_is_read_and_a_0_keeps_a_negligible_error():
    model = [[(0, {2: 1}), (1, {END: 1})], [(0, {END: 1}), (0, {END: 1})], 0]
    backup, stage, best = ErrorTrackingBackup(tensors_of(model)), stage_of([0, 0, np.nan]), np.zeros(4, np.bool_)
    earlier = backup.optimal(stage, best)
    assert np.isnan(earlier.values[0]) and earlier.values[1] == 0 and earlier.errors[1] < 1e-280
    assert best[2:].all()
    assert backup.following(stage, np.array([0, 1.0, 1, 0])).values.tolist() == [1, 0, 0]


@pytest.mark.parametrize("value", [1e-200, 5e-324])
def test_a_value_that_underflows_keeps_an_error(value):
    backup = ErrorTrackingBackup(tensors_of([[(0, {1: 1e-200, END: 1})], 0]))
    earlier = backup.optimal(stage_of([0, value]))
    assert earlier.values[0] == 0 < earlier.errors[0] < 1e-280


def test_the_mean_of_many_actions_is_within_its_rounding():
    paid = [128.0, *[128 * 0.49 * ULP] * 127]
    backup = ErrorTrackingBackup(tensors_of([[(each, {END: 1}) for each in paid]]))
    followed = backup.following(stage_of([0]), np.ones(128))
    assert holds([sum(fractions(paid)) / 128], *followed)
    assert abs(sum(fractions(paid)) / 128 - Fraction(followed.values[0])) > followed.errors[0] / 10


def plain_run(rewards, final, discount):
    """One state that pays the first reward, and another that takes turns with it if there is a second."""
    size = len(rewards)
    model = [[(reward, {(state + 1) % size: 1})] for state, reward in enumerate(rewards)]
    return model, tensors_of(model, horizon=1, discount=discount, final=[final] * size)


@pytest.mark.parametrize("discount", [1.0, 1 - 2.0**-20, 0.9])
@pytest.mark.parametrize(
    ("rewards", "final"),
    [
        ([0.49 * ULP], 1),
        ([-0.49 * ULP], -1),
        ([-0.24 * ULP], 1),
        ([0.24 * ULP], -1),
        ([0.1, -0.1], 1e-30),
        ([0], 5e-324),
    ],
)
def test_the_rounding_of_many_plain_steps_is_bounded_afterwards(rewards, final, discount):
    """In the first four, every step loses its whole reward."""
    steps, (model, tensors) = 200, plain_run(rewards, final, discount)
    first = ErrorTrackingBackup(tensors).optimal(stage_of([final] * len(model)))
    values, peak, sizes = first.values, 0.0, abs(final)
    for _ in range(steps):
        values = np.array(rewards) + discount * np.roll(values, -1)
        peak = max(peak, np.abs(values).max())
        sizes = discount * sizes + np.abs(values).max()
    truth = oracle.induction(model, True, steps + 1, [final] * len(model), discount)
    errors = induction.errors_after_plain_steps(tensors, first, steps, values, peak)
    assert holds(truth, values, errors)
    has_one_sign = min(*rewards, final) >= 0 or max(*rewards, final) <= 0
    size = (
        steps * np.abs(values).max() if has_one_sign else max(peak, abs(final)) * min(steps, 1 / (1 - discount + 1e-99))
    )
    assert errors.max() <= 20 * ULP * size + 1e-290
    by_sizes = induction.error_by_sizes(backup_rounding(tensors), steps + 1, sizes)
    assert holds(truth, values, [by_sizes] * len(values))
    assert by_sizes <= 30 * ULP * sizes + 1e-290


def test_plain_steps_inherit_the_error_of_the_first_but_not_an_unknown_one():
    _, tensors = plain_run([1, -1], 0, 1.0)
    errors = induction.errors_after_plain_steps(tensors, stage_of([1, np.nan], [0.25, np.inf]), 3, np.zeros(2), 1.0)
    assert errors.tolist() == approx([0.25] * 2) and errors.min() > 0.25


@pytest.mark.parametrize("steps", [1, 7, 40])
@pytest.mark.parametrize("discount", [0.25, 0.75])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_truncated_horizon_covers_the_optimum_and_a_short_sighted_policy(scale, discount, steps):
    """The first choice looks as good as the second within `steps`, and then pays the worst for ever."""
    model = [[(0, {1: 1}), (0, {2: 1})], [(-scale, {1: 1})], [(scale, {2: 1})]]
    tensors = tensors_of(model, horizon=200, discount=discount, final=[0] * 3)
    tail = 2 * scale * discount**steps / (1 - discount)
    assert (
        tail / (1 - discount)
        <= induction.truncation_error(tensors.criterion, scale, steps)
        <= 2.001 * tail / (1 - discount)
    )
    assert induction.truncation_error(tensors.criterion, scale, 10**6) > 0


@pytest.mark.parametrize("seed", SEEDS)
def test_errors_that_are_carried_along_are_rounded_upwards(seed):
    model = random_model(Random(seed), 4, 0.0, ends=0)
    backup, stage = ErrorTrackingBackup(tensors_of(model)), stage_of([0] * 4, np.random.default_rng(seed).random(4))
    exact = exact_q_values(model, 1, fractions(stage.errors))
    assert holds([each for own in exact for each in own], *backup.q_values(stage))
    carried = iter(fractions(backup.q_values(stage).errors))
    means = [sum(next(carried) for _ in own) / len(own) for own in model]
    assert holds(means, *backup.following(stage, np.ones(sum(map(len, model)))))


@pytest.mark.parametrize("rewards", [[5e-324], [5e-324, -5e-324], [0.1, 0.2], [0.1, -0.2]])
def test_even_one_plain_step_rounds(rewards):
    model, tensors = plain_run(rewards, 0, 0.3)
    values = np.array(rewards) + 0.3 * np.roll(rewards, -1)
    errors = induction.errors_after_plain_steps(tensors, stage_of(rewards), 1, values, np.abs(values).max())
    assert holds(oracle.induction(model, True, 2, [0] * len(model), 0.3), values, errors)
