"""Ordinary models on which the solver once stalled. Each counts the work that went wrong, and not the time."""

import logging

import numpy as np
import pytest

import mdpspec
from mdpspec.diagnostics import LimitError
from mdpspec.limits import Limits
from mdpspec.solve import PreparedModel, schedule, solve
from mdpspec.tensors.answer import Options, Rewards
from mdpspec.tensors.policy import Stationary
from tests.solve.large import earned, grid, tandem, walk
from tests.solve.models import tensors_of, uniform_tensors


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.INFO, "mdpspec")
    return lambda words: sum(words in message for message in caplog.messages)


@pytest.mark.parametrize("maximize", [True, False])
def test_chances_within_rounding_of_0_or_1_need_no_decimals(logged, maximize):
    size = 5_001
    answer = solve(walk(size, ups=(0.3, 0.7), kind="probability", maximize=maximize))
    ratio, steps = 3 / 7, np.arange(size)
    truth = 1 - ratio**steps if maximize else ratio ** (size - 1 - steps) - ratio ** (size - 1)
    assert (np.abs(answer.values - truth) <= answer.errors + 1e-12 * truth).all()
    assert not logged("digits")


def test_a_switch_that_travels_along_a_chain_takes_few_factorisations(logged):
    """Going left is free to begin with, but from all except the first states the right end pays for the way."""
    index = np.arange(20_001)
    targets = (index[:, None, None] + np.array([[-1, -1, 1], [1, 1, -1]])).clip(0, 20_000)
    reward = np.array([-0.001, -1.0]) + 1e5 * (index == 19_999)[:, None] * [0, 1]
    tensors = uniform_tensors(targets, 1 / 3, reward, index % 20_000 == 0)
    answer = solve(tensors)
    assert answer.values == pytest.approx(earned(tensors, answer.policy), rel=1e-6)
    assert (answer.policy[100:-1] % 2 == 1).all()
    assert 0 < logged("factoring") < 40


def test_near_ties_under_a_slight_discount_settle(logged):
    row, column = np.divmod(np.arange(60 * 60), 60)
    tensors = grid(60, reward=1.0 * ((row % 10 == 5) & (column % 10 == 5))[:, None], discount=0.999999)
    answer = solve(tensors)
    assert answer.values == pytest.approx(earned(tensors, answer.policy), rel=1e-6)
    assert 0 < logged("factoring") < 40


def test_the_terms_of_one_policy_share_its_factors(logged):
    tensors = walk(5_001, ups=(0.5,), reward=1.0)
    prepared = PreparedModel(tensors, Stationary(np.ones(tensors.choices)))
    steps = np.arange(5_001.0) * (5_000 - np.arange(5_001.0))
    for pay in (1.0, -3.0, 0.5):
        answer = prepared.solve(rewards=Rewards(pay * tensors.reward, tensors.terminal_value))
        assert (np.abs(answer.values - pay * steps) <= answer.errors).all()
    assert logged("factoring") == 1


def test_a_limit_on_memory_holds_while_solving():
    with pytest.raises(LimitError, match="solving"):
        solve(tandem(150, kind="average"), Options(limits=Limits(memory=5_000_000)))


def test_a_discount_cuts_a_huge_horizon_short():
    tensors = tensors_of([[(1, {0: 1}), (5, {1: 1})], [(0, {1: 1})]], discount=0.99, horizon=10**12)
    answer = solve(tensors)
    assert abs(answer.values[0] - 1 / (1 - 0.99)) <= answer.errors[0] + 1e-13
    assert answer.iterations < 10_000
    assert [schedule(tensors, solve(tensors).iterations)(step)[0] for step in (0, 10**12 - 1)] == [0, 1]


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_mean_over_time_takes_few_rounds_in_any_unit_of_time(unit):
    """Long waits make the rate of stopping tiny, which once hid that only the discount wears down a common error."""
    events = "\n".join(
        f"event up_{x} rate 1 / {unit} when {x} < 6 {{ {x}' = {x} + 1 }}\n"
        f"event down_{x} rate {x} / {unit} when {x} > 0 {{ {x}' = {x} - 1 }}"
        for x in "abcd"
    )
    states = "\n".join(f"state {x} in 0..6" for x in "abcd")
    solution = mdpspec.loads(f"{states}\n{events}\nreward a per time\nexpect average reward").solve()
    weights = 1 / np.cumprod([1, 1, 2, 3, 4, 5, 6])
    assert solution.values[0] == pytest.approx(weights @ np.arange(7) / weights.sum(), rel=1e-9)
    assert solution.answer.iterations < 10
