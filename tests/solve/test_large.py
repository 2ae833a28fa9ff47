"""Models large enough for the compiled kernels, held against closed forms and plain SciPy."""

import numpy as np
import pytest

from mdpspec.solve import solve
from mdpspec.tensors.answer import Options
from tests.solve.large import earned, grid, matrix_of, scattered, tandem, walk
from tests.solve.models import END, tensors_of, uniform_tensors


def best_of(tensors, q):
    first = tensors.graph.first[: tensors.states + 1]
    live, best = first[:-1] < first[1:], tensors.terminal_value.copy()
    best[live] = (np.maximum if tensors.criterion.maximize else np.minimum).reduceat(q, first[:-1][live])
    return best


MODELS = {
    "scattered": lambda: scattered(1_200, 16, 20, discount=0.99),
    "scattered with ends": lambda: scattered(1_200, 16, 20, ends=10, discount=0.999),
    "scattered until": lambda: scattered(1_200, 16, 20, ends=10, kind="until", maximize=False),
    "scattered chance": lambda: scattered(1_200, 16, 20, ends=100, kind="probability"),
    "discounted grid": lambda: grid(170, discount=0.99),
    "grid": lambda: grid(170),
    "small grid": lambda: grid(40, slip=1 / 3),
    "lake": lambda: grid(60, slip=1 / 3, holes=0.2, kind="probability"),
    "lake with plateaus": lambda: grid(40, holes=0.1, kind="probability"),
    "discounted queues": lambda: tandem(60, discount=0.9999),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_policy_earns_the_values_and_cannot_be_improved(name):
    tensors = MODELS[name]()
    answer = solve(tensors)
    values = earned(tensors, answer.policy)
    assert (np.abs(values - answer.values) <= answer.errors + 1e-10 * np.abs(values) + 1e-15).all()
    improved = best_of(tensors, tensors.reward + tensors.criterion.discount * (matrix_of(tensors) @ values))
    assert improved == pytest.approx(values, rel=1e-6)
    assert answer.best[answer.policy[answer.policy >= 0]].all()


@pytest.mark.parametrize("method", ["value-iteration", "policy-iteration", "modified-policy-iteration"])
def test_methods_agree(method):
    tensors = grid(60, discount=0.99)
    answer = solve(tensors, Options(method=method))
    assert answer.method == method
    assert answer.values == pytest.approx(solve(tensors).values, rel=1e-9)


def test_a_long_fair_walk():
    answer = solve(walk(100_001, kind="probability"))
    assert (np.abs(answer.values - np.arange(100_001) / 100_000) <= answer.errors + 1e-16).all()
    assert answer.best.reshape(-1, 2).sum(axis=0).tolist() == [0, 99_999]


def test_the_duration_of_a_long_walk():
    answer, x = solve(walk(50_001, ups=(0.5,), reward=1.0, kind="until", maximize=False)), np.arange(50_001.0)
    assert (np.abs(answer.values - x * (50_000 - x)) <= answer.errors).all()


def test_many_small_slow_components():
    model = [[(1, {i + 1: 1})] if i % 2 == 0 else [(1, {i - 1: 1 - 2.0**-20, i + 1: 2.0**-20})] for i in range(20_000)]
    answer = solve(tensors_of([*model, [(0, {END: 1})]]))
    assert abs(answer.values[0] - 20_000 * 2**20) <= answer.errors[0]


@pytest.mark.parametrize(
    "make", [lambda **o: scattered(1_200, 16, 20, **o), lambda **o: tandem(40, **o), lambda **o: tandem(26, 3, **o)]
)
def test_gain_and_bias_solve_the_optimality_equation(make):
    tensors = make(kind="average")
    answer = solve(tensors)
    change = best_of(tensors, tensors.reward + matrix_of(tensors) @ answer.bias) - answer.bias
    assert change == pytest.approx(answer.values, rel=1e-6)


@pytest.mark.parametrize("reward", [-1.0, np.array([1.0, -1.0, 0.5, -0.25])])
@pytest.mark.parametrize("side", [20, 260])
def test_a_long_horizon(side, reward):
    tensors = grid(side, reward=reward, horizon=600 if side < 100 else 40)
    values, matrix = tensors.final_value, matrix_of(tensors)
    for _ in range(tensors.criterion.horizon):
        values = best_of(tensors, tensors.reward + matrix @ values)
    answer = solve(tensors)
    assert (np.abs(answer.values - values) <= answer.errors).all()


def test_threads_do_not_change_the_answer(monkeypatch):
    tensors, answers = scattered(20_000, discount=0.95), []
    for threads in "12":
        monkeypatch.setenv("MDPSPEC_THREADS", threads)
        answers.append(solve(tensors).values.tobytes())
    assert answers[0] == answers[1]


@pytest.mark.parametrize("counted", [False, True])
def test_a_horizon_with_a_counter_that_may_not_matter(counted):
    """Without `counted`, states that differ only in the counter are merged."""
    place, counter = np.divmod(np.arange(7 * 20_000), 20_000)
    onward = [(place + step) % 7 * 20_000 + np.minimum(counter + (place == 0), 19_999) for step in (1, 2, 3, 5)]
    reward = (place == 3)[:, None] + np.array([0.0, 0.125]) + counted * (counter == 12_345)[:, None]
    tensors = uniform_tensors(np.stack(onward, axis=1).reshape(-1, 2, 2), [0.25, 0.75], reward, horizon=320)
    values, matrix = tensors.final_value, matrix_of(tensors)
    for _ in range(320):
        q = tensors.reward + matrix @ values
        values = np.maximum(q[::2], q[1::2])
    answer = solve(tensors)
    assert (np.abs(answer.values - values) <= answer.errors).all()
