"""Horizons in real time, against the matrix exponential in exact-enough decimals and against closed forms."""

import math
from dataclasses import replace
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import settings

import mdpspec
from mdpspec import LimitError, Limits, SpecError
from mdpspec.solve import solve
from mdpspec.solve.algorithms import uniformisation
from mdpspec.solve.certificate.poisson import PoissonWeights
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.markov_chain.real_time import distribution_at_horizon, time_in_states
from mdpspec.tensors.answer import Options
from mdpspec.tensors.graph import Criterion, Graph, Tensors, Timing
from mdpspec.tensors.policy import Stationary
from mdpspec.tensors.segments import per_choice

decimals = np.vectorize(lambda number: Decimal(float(number)), otypes=[object])


def jump_chain(rates, counts=None, kind="total", **paid):
    """`rates` has a row for each choice, and a column for each state and the sink. Also gives the durations."""
    rates = np.array(rates, float)
    choices, states = len(rates), rates.shape[1] - 1
    counts = [1] * choices + [0] * (states - choices) if counts is None else counts
    rows, columns = np.nonzero(rates)
    graph = Graph(
        np.cumsum([0, *counts, 0], dtype=np.int32),
        np.arange(choices, dtype=np.int32),
        np.zeros(choices, np.int32),
        np.searchsorted(rows, np.arange(choices + 1)).astype(np.int64),
        columns.astype(np.int32),
        rates[rows, columns] / rates.sum(axis=1)[rows],
    )
    arrays = {"reward": np.zeros(choices), "terminal_value": np.zeros(states)}
    arrays |= {name: np.array(amounts, float) for name, amounts in paid.items()}
    return Tensors(graph, states, (states + 1,), criterion=Criterion(kind, True), **arrays), 1 / rates.sum(axis=1)


def solved(tensors, timing, weights=None, **options):
    policy = None if weights is None else Stationary(weights)
    return solve(replace(tensors, timing=timing), Options(**options), policy)


def within(duration, horizon, discount=1.0, at_once=None, final=None):
    return Timing(duration, discount, horizon, at_once, final)


def exponential(matrix):
    squarings = int(np.abs(matrix).sum() + 1).bit_length() + 8
    term = total = decimals(np.eye(len(matrix)))
    for power in range(1, 30):
        term = term @ matrix / (power * 2**squarings)
        total = total + term
    for _ in range(squarings):
        total = total @ total
    return total


def truth(tensors, timing, weights):
    """Kolmogorov's backward equations over the choices and a constant 1. Steps of no time lead to later states."""
    graph, size = tensors.graph, tensors.choices + 1
    unit = decimals(np.eye(size))
    reward, at_once, duration = map(decimals, (tensors.reward, timing.at_once, timing.duration))
    entering = {tensors.states: 0 * unit[-1]}

    def following(choice):
        entries = slice(*graph.row_start[choice : choice + 2])
        chances = decimals(graph.probability[entries])
        return sum(p * entering[to] for p, to in zip(chances, graph.column[entries], strict=True)) / chances.sum()

    for state in reversed(range(tensors.states)):
        own = range(*graph.first[state : state + 2])
        entering[state] = Decimal(tensors.terminal_value[state]) * unit[-1]
        for c in own:
            worth = at_once[c] * unit[-1] + unit[c] if duration[c] else reward[c] * unit[-1] + following(c)
            entering[state] = entering[state] + worth * Decimal(weights[c]) / decimals(weights[own]).sum()
    generator = 0 * unit
    for c in np.flatnonzero(timing.duration):
        generator[c] = (following(c) + (reward[c] - at_once[c]) * unit[-1] - unit[c]) / duration[c]
        generator[c, c] += Decimal(timing.discount).ln()
    at_start = exponential(generator * Decimal(timing.horizon)) @ decimals([*timing.final, 1])
    return np.array([entering[state] @ at_start for state in range(tensors.states)])


def drawn(rng):
    states = int(rng.integers(2, 5))
    counts = [1, *rng.choice([0, 1, 1, 2], states - 1)]
    owner = np.repeat(np.arange(states), counts)
    choices = len(owner)
    is_instant = rng.random(choices) < 0.2
    rates = 10 ** rng.uniform(rng.choice([-1, -10]), 2, (choices, states + 1)) * (
        rng.random((choices, states + 1)) < 0.6
    )
    rates[:, -1] *= rng.random() < 0.3
    rates[is_instant[:, None] & (np.arange(states + 1) <= owner[:, None])] = 0
    for choice in np.flatnonzero(~rates.any(axis=1)):
        rates[choice, -1 if is_instant[choice] else owner[choice]] = 1
    lowest = rng.choice([-1, 0])

    def amounts(size):
        return rng.uniform(lowest, 1, size) * (rng.random(size) < 0.6) * (rng.random() < 0.7)

    at_once = amounts(choices)
    tensors, duration = jump_chain(rates, counts, terminal_value=amounts(states) * np.equal(counts, 0))
    tensors = replace(tensors, reward=at_once + amounts(choices) * duration)
    horizon, discount = rng.choice([0, 0.01, 1, 30, 1000]), rng.choice([1, 1, 0.9])
    return tensors, within(duration * ~is_instant, horizon, discount, at_once, amounts(choices)), rng.random(choices)


@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_the_truth_is_within_the_bound(tol, monkeypatch):
    monkeypatch.setattr(uniformisation, "LEAST_WORK", 0)  # so that it stops as early as it can
    for seed in range(settings().max_examples):
        tensors, timing, weights = drawn(np.random.default_rng(seed))
        answer = solved(tensors, timing, weights, tol=tol)
        with localcontext(prec=80):
            off = np.abs(decimals(answer.values) - truth(tensors, timing, weights))
            assert (off <= decimals(answer.errors) + Decimal("1e-55")).all(), seed
        assert Tolerance.of(tensors, tol).is_met(answer.values, answer.errors), seed


@pytest.mark.parametrize("mean", [1, 7.5, 2500.25, 1e6])
def test_poisson_weights_are_within_their_rounding(mean):
    chances, exceeding = PoissonWeights(mean, False), PoissonWeights(mean, True)
    left, right = chances.left, chances.right
    with localcontext(prec=40):
        ratios = [Decimal(1)]
        for count in range(left + 1, right):
            ratios.append(ratios[-1] * Decimal(mean) / count)
        exact = np.array(ratios) / sum(ratios)
        assert exact[-1] < Decimal("1e-300") and (not left or exact[0] < Decimal("1e-300"))
        beyond = np.append(np.cumsum(exact[:0:-1])[::-1], 0)
    for weights, wanted in ((chances, exact), (exceeding, beyond)):
        np.testing.assert_allclose(weights.between(left, right), wanted.astype(float), weights.rounding, 1e-300)


@pytest.mark.parametrize("accumulates", [False, True])
@pytest.mark.parametrize("leak", [0, 2**-40, 2**-10])
def test_the_geometric_rest_is_the_sum_that_it_stands_for(accumulates, leak):
    weights = PoissonWeights(9000.5, accumulates)
    listed = np.append(weights.between(700, weights.left), weights.between(weights.left, weights.right))
    assert weights.may_decay(700, leak) and not weights.may_decay(700, 0.9)
    assert weights.decaying_sum(700, leak)[0] == pytest.approx(listed @ (1 - leak) ** np.arange(len(listed)), rel=1e-11)


def test_a_tiny_probability_keeps_its_digits():
    stages = 40
    tensors, duration = jump_chain(np.eye(stages, stages + 2, 1), kind="probability", terminal_value=[0] * stages + [1])
    answer = solved(tensors, within(duration, 0.01))
    erlang = math.exp(-0.01) * sum(0.01**count / math.factorial(count) for count in range(stages, 60))
    assert erlang < 1e-120 and abs(answer.values[0] - erlang) <= answer.errors[0] <= 1e-6 * erlang


def test_a_chain_that_settles_stops_long_before_a_huge_horizon():
    tensors, duration = jump_chain([[0, 1, 0], [9, 0, 0]], final_value=[1, 0])
    answer = solved(tensors, within(duration, 1e15))
    assert answer.iterations < 10**6 and np.abs(answer.values - 0.9).max() <= answer.errors.min() < 1e-6


def test_a_slow_leak_is_extrapolated_beside_a_state_that_cannot_fail(monkeypatch):
    monkeypatch.setattr(uniformisation, "LEAST_WORK", 0)
    rates = [[0, 1, 0, 0, 0], [99, 0, 0, 1e-3, 0], [0, 0, 1, 0, 0]]
    tensors, duration = jump_chain(rates, kind="probability", terminal_value=[0, 0, 0, 1])
    timing = within(duration, 1000.0, 1.0, np.zeros(3), np.zeros(3))
    answer = solved(tensors, timing)
    with localcontext(prec=60):
        exact = truth(tensors, timing, np.ones(3)).astype(float)
    assert answer.iterations < 1000 and (np.abs(answer.values - exact) <= answer.errors).all()
    assert answer.errors[0] < 1e-6 * exact[0] and answer.errors[2] < 1e-280


def test_threads_give_what_one_piece_gives(monkeypatch):
    tensors, timing, weights = drawn(np.random.default_rng(13))  # its chain fills more than one slice of rows
    whole = solved(tensors, timing, weights)
    monkeypatch.setattr("mdpspec.solve.certificate.uniformisation.chunks", lambda _, high, work: [(0, 1), (1, high)])
    assert whole.iterations and solved(tensors, timing, weights).values.tolist() == whole.values.tolist()


@pytest.mark.parametrize("limits", [Limits(horizon=10**5), Limits(horizon=10**10, work=10**6)], ids=["horizon", "work"])
def test_a_chain_that_does_not_settle_within_the_limits_is_refused(limits, request, monkeypatch):
    monkeypatch.setattr("mdpspec.solve.algorithms.squaring.MOST_STATES", 0)  # as if the chain were large
    tensors, duration = jump_chain([[0, 1e3, 0, 0], [1e3, 0, 1e-6, 0], [1e-6, 0, 0, 0]], final_value=[0, 0, 1])
    with pytest.raises(LimitError, match=f"--limit {request.node.callspec.id}"):
        solved(tensors, within(duration, 1e6), limits=limits)


def test_a_loop_in_no_time_is_refused():
    tensors, duration = jump_chain([[0, 1, 0], [1, 0, 0], [0, 0, 1]], counts=[1, 2])
    with pytest.raises(SpecError, match="no time"):
        solved(tensors, within(0 * duration, 1.0), np.array([1.0, 1.0, 0.0]))


def test_a_loop_in_no_time_that_is_left_by_chance_is_summed():
    tensors, duration = jump_chain([[3, 1, 0], [0, 1, 0]], reward=[1, 0])
    answer = solved(tensors, within(duration * [0, 1], 1.0))
    assert abs(answer.values[0] - 4) <= answer.errors[0] < 1e-6


@pytest.mark.parametrize("seed", range(12))
def test_the_forward_figures_weigh_up_to_the_values(seed):
    rng = np.random.default_rng(seed)
    tensors, timing, weights = drawn(rng)
    start, amounts = rng.dirichlet(np.ones(tensors.states)), rng.random(tensors.states)
    timing = timing._replace(at_once=None, final=None)
    paying = replace(tensors, timing=timing, terminal_value=amounts * tensors.is_terminal)
    accruing = replace(paying, reward=per_choice(tensors.graph, amounts) * timing.duration)
    final = replace(paying, reward=np.zeros(tensors.choices), final_value=amounts)
    times = time_in_states(paying, weights, start, Limits())
    chances = distribution_at_horizon(paying, weights, start, Limits())
    assert times @ amounts == pytest.approx(start @ solved(accruing, timing, weights).values)
    assert chances @ amounts == pytest.approx(start @ solved(final, timing._replace(discount=1), weights).values)


@pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")
def test_a_policy_that_draws_a_wait_for_ever_does_not_draw_again():
    model = mdpspec.loads(
        """state done in bool
        start { done = false }
        action work { cost 1 }
        action sleep { cost 3 }
        event finish during work rate 2 { done' = true }
        terminal done
        cost 1 per time
        minimize cost horizon 10"""
    )
    working, sleeping = 1 + (1 - math.exp(-20)) / 2, 3 + 10
    assert model.evaluate("uniform").start == pytest.approx((working + sleeping) / 2)
