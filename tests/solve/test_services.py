"""What the solvers offer beside `solve`, and the textbook's algorithms."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from mdpspec.diagnostics import LimitError, ToleranceError
from mdpspec.limits import Limits
from mdpspec.solve import action_values, flatten, occupancy, schedule, solve, stages
from mdpspec.tensors.answer import Options
from mdpspec.tensors.policy import ByStep, Stationary
from tests.solve.generated import random_case
from tests.solve.large import grid, tandem
from tests.solve.models import END, tensors_of


def cases(objective, count=40):
    return [replace(random_case(Random(seed), objective), factored=True) for seed in range(count)]


def uniform(tensors):
    counts = np.diff(tensors.graph.first[: tensors.states + 1])
    return 1 / np.repeat(counts, counts)


def corner_grid():
    def moves(row, col):
        return [(max(row - 1, 0), col), (row, min(col + 1, 3)), (min(row + 1, 3), col), (row, max(col - 1, 0))]

    cells = [[(-1, {4 * row + col: 1}) for row, col in moves(*divmod(cell, 4))] for cell in range(1, 15)]
    return tensors_of([0, *cells, 0])


@pytest.mark.parametrize(("in_place", "sweeps"), [(True, 114), (False, 173)])
def test_textbook_sweep_counts_and_their_real_bound(in_place, sweeps):
    tensors = corner_grid()
    answer = solve(tensors, Options(in_place=in_place, stop_delta=1e-4, trace=True), Stationary(uniform(tensors)))
    assert answer.iterations == len(answer.trace) == sweeps
    assert answer.errors[1] == pytest.approx(answer.values[1] + 14, abs=1e-9)


@pytest.mark.parametrize("stop_delta", [None, 1e-9])
@pytest.mark.parametrize("method", ["policy-iteration", "modified-policy-iteration"])
def test_textbook_policy_iteration(method, stop_delta):
    tensors = corner_grid()
    answer = solve(tensors, Options(method=method, from_policy=uniform(tensors), stop_delta=stop_delta, trace=True))
    assert answer.values == pytest.approx(solve(tensors).values)
    assert len(answer.trace) == answer.iterations


def test_textbook_policy_iteration_from_a_policy_that_never_ends():
    answer = solve(corner_grid(), Options(method="policy-iteration", trace=True))
    assert answer.trace[0].values[1] == -np.inf
    assert answer.values[3] == pytest.approx(-3)


def test_sweeps_that_stick_in_a_free_loop_say_so():
    tensors = tensors_of([[(0, {0: 1}), (1, {1: 1})], 0], "until", False, goal=[1])
    with pytest.raises(ToleranceError, match="stopped changing"):
        solve(tensors, Options(trace=True))
    assert solve(tensors, Options(sweeps=3)).errors[0] == pytest.approx(1)


@pytest.mark.parametrize("objective", ["discounted", "until", "probability", "average"])
def test_a_mixed_policy_is_the_chain_that_it_makes(objective):
    for case in cases(objective):
        mixed = [
            [(np.mean([r for r, _ in s]), {t: np.mean([row.get(t, 0) for _, row in s]) for _, row in s for t in row})]
            if isinstance(s, list)
            else s
            for s in case.model
        ]
        expected = solve(replace(case, model=mixed, factored=False).tensors).values
        assert solve(case.tensors, policy=Stationary(uniform(case.tensors))).values == pytest.approx(
            expected, rel=1e-5, abs=1e-5
        )


@pytest.mark.parametrize("objective", ["discounted", "until", "probability", "average"])
def test_the_chosen_action_is_worth_the_value(objective):
    for case in cases(objective):
        answer = solve(case.tensors)
        q, errors = action_values(case.tensors, answer)
        live = (answer.policy >= 0) & np.isfinite(answer.values)
        values, own = (answer.values, answer.errors) if answer.bias is None else (answer.bias, answer.bias_errors)
        assert (np.abs(q[answer.policy[live]] - values[live]) <= errors[answer.policy[live]] + 2 * own[live]).all()


def test_every_step_of_a_horizon_agrees():
    for case in cases("horizon", 25):
        tensors, horizon = case.tensors, case.settings["horizon"]
        policy_at = schedule(tensors, solve(tensors).iterations)
        for step, answer in zip(reversed(range(horizon)), stages(tensors), strict=True):
            alone = solve(tensors, Options(step=step))
            assert (answer.values.tolist(), answer.policy.tolist()) == (alone.values.tolist(), policy_at(step).tolist())


def test_a_policy_that_reads_the_step():
    tensors = tensors_of([[(0, {1: 0.6, END: 0.4}), (0, {1: 0.3, 0: 0.7})], 0], "probability", goal=[1], horizon=2)
    assert solve(tensors, policy=ByStep(lambda step: np.array([step, 1.0 - step]), 2)).values[0] == pytest.approx(0.72)


@pytest.mark.parametrize("horizon", [3, 3_000])
def test_values_that_depend_on_unexplored_states_are_unknown(horizon):
    tensors = tensors_of([[(1, {0: 1})], [(1, {2: 1}), (5, {0: 1})], 0], horizon=horizon)
    answer = solve(replace(tensors, unexplored=np.array([False, False, True])))
    assert answer.values.tolist() == pytest.approx([horizon, np.nan, np.nan], nan_ok=True)


def test_flattening_keeps_the_values():
    for case in cases("discounted"):
        flat = flatten(case.tensors, Limits())
        assert (flat.nodes, flat.graph.row.tolist()) == (flat.states + 1, list(range(flat.choices)))
        assert solve(flat).values == pytest.approx(solve(case.tensors).values)
    with pytest.raises(LimitError):
        flatten(grid(10), Limits(memory=1_000))


@pytest.mark.parametrize("objective", ["discounted", "average", "horizon"])
def test_visits_times_rewards_give_the_value(objective):
    small = [case.tensors for case in cases(objective) if case.tensors.graph.probability.min() > 1e-9]
    for tensors in [*small, *([tandem(40, kind="average"), tandem(9, 4, kind="average")] * (objective == "average"))]:
        nothing = np.zeros(tensors.states)
        tensors, weights = replace(tensors, terminal_value=nothing, final_value=None), uniform(tensors)
        owner = np.repeat(np.arange(tensors.states), np.diff(tensors.graph.first[: tensors.states + 1]))
        visits = occupancy(tensors, Stationary(weights), (np.array([0]), np.array([1.0])))
        if objective == "horizon":  # the last visit earns nothing
            tensors = replace(tensors, criterion=replace(tensors.criterion, horizon=tensors.criterion.horizon + 1))
        value = solve(tensors, policy=Stationary(weights)).values[0]
        assert visits[owner] @ (weights * tensors.reward) == pytest.approx(value, rel=1e-5, abs=1e-5)
