"""Each shortcut of the search is taken where it is meant to be, and gives what the plain way gives."""

import numpy as np
import pytest
from scipy import sparse

from mdpspec.solve import solve
from mdpspec.solve.algorithms import sweep_order
from mdpspec.solve.algorithms.iterative_evaluation import IterativeEvaluation
from mdpspec.solve.bellman import Bellman
from mdpspec.solve.linalg.gauss_seidel import RedBlackStripes
from mdpspec.solve.linalg.system import FixedPointSystem
from mdpspec.solve.tuning import TUNED
from mdpspec.tensors.csr import SparseRows
from tests.solve.large import earned, grid, scattered, tandem
from tests.solve.models import uniform_tensors


@pytest.fixture
def calls(monkeypatch):
    def watch(owner, name):
        made, function = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: made.append(given) or function(*given))
        return made

    return watch


def banded(size, offsets):
    random = np.random.default_rng(0)
    diagonals = [random.random(size - abs(offset)) / len(offsets) for offset in offsets]
    matrix = sparse.diags_array(diagonals, offsets=offsets, format="csr")
    rows = SparseRows(matrix.indptr.astype(np.int64), matrix.indices, matrix.data)
    return matrix, FixedPointSystem(rows, random.random(size), 1 - matrix.sum(axis=1))


def assert_earned(tensors, answer):
    values = earned(tensors, answer.policy)
    assert (np.abs(values - answer.values) <= answer.errors + 1e-10 * np.abs(values)).all()


@pytest.mark.parametrize(("reach", "turns"), [(500, 2), (30_000, 1)])
def test_stripes_are_swept_together_only_if_they_read_no_further_than_their_neighbours(reach, turns):
    matrix, system = banded(100_000, (-reach, -1, reach))
    stripes, x = RedBlackStripes(*system.rows[:2], TUNED), np.zeros(100_000)
    assert len(stripes.turns) == turns
    for _ in range(40):
        stripes.relax(system, 2, x)
    assert x == pytest.approx(system.constant + matrix @ x, rel=1e-12)


def test_a_choice_that_is_skipped_is_far_behind():
    tensors, random = scattered(500, 30, 6, discount=0.9), np.random.default_rng(0)
    bellman, plain = Bellman(tensors), Bellman(tensors)
    values, out, best, q, exact = bellman.spread(random.random(500)), *np.zeros((2, 500)), *np.zeros((2, 15_000))
    bellman.improve(values, out, q)
    values[:500] += 0.2 * random.random(500)
    bellman.improve_with_elimination(values, out, q, 0.9 * 0.2, 0.05)
    plain.improve(values, best, exact)
    assert (out.tolist(), bellman.policy.tolist()) == (best.tolist(), plain.policy.tolist())
    skipped = q != exact
    assert 0.5 < skipped.mean() < 0.9
    assert ((exact < q) & (q < best.repeat(30) - 0.05))[skipped].all()


@pytest.mark.parametrize("objective", [{"discount": 0.99}, {"kind": "average"}])
def test_ties_are_listed_though_choices_are_skipped(calls, objective):
    random, skipping = np.random.default_rng(0), calls(Bellman, "improve_with_elimination")
    targets, reward = random.integers(2_000, size=(2_000, 10, 10)), random.random((2_000, 10))
    answer = solve(uniform_tensors(np.tile(targets, (1, 2, 1)), 0.1, np.tile(reward, 2), **objective))
    first, second = answer.best.reshape(2_000, 2, 10).transpose(1, 0, 2)
    assert skipping
    assert np.array_equal(first, second)
    assert 2_000 <= first.sum() < 2_020


def test_a_block_is_sorted_by_value_where_the_policy_flows_that_way(caplog):
    caplog.set_level("INFO", "mdpspec")
    random, index = np.random.default_rng(0), np.arange(60_000)
    targets = (index[:, None, None] + random.integers(-200, 200, (60_000, 3, 2))).clip(0, 59_999)
    targets[:, 0, 0] = np.maximum(index - 1, 0)
    cost, home = random.integers(1, 60, (60_000, 3)), index == 0
    tensors = uniform_tensors(targets, [0.995, 0.005], cost, home, "until", False, home)
    assert_earned(tensors, solve(tensors))
    assert "sorting 59999 nodes by value" in caplog.text


def test_a_narrow_ring_is_eliminated_though_the_order_of_its_sweeps_hides_that():
    index = np.arange(40_001)
    targets = (index[:, None, None] + np.array([[21, -18], [1, -1]])) % 40_001
    tensors = uniform_tensors(targets, [0.45, 0.55], index[:, None] * [53, 27] % 7, discount=0.999999)
    answer = solve(tensors)
    assert answer.method == "policy-iteration"
    assert_earned(tensors, answer)


def test_the_error_that_is_common_to_a_closed_block_is_solved_for(calls):
    tensors, levelling = tandem(160, discount=0.99999), calls(IterativeEvaluation, "_run_closed")
    assert_earned(tensors, solve(tensors))
    assert levelling


def test_threads_change_nothing_where_large_components_are_solved_together(calls, monkeypatch):
    graph, levels = grid(90).graph, calls(sweep_order, "by_level")
    rows = [graph.column[begin:end] for begin, end in zip(graph.row_start, graph.row_start[1:], strict=False)]
    one = np.array([*(np.resize(row, 3) for row in rows), *[[0, 0, 0]] * 4]).reshape(8_100, 4, 3)
    ends = np.arange(4 * 8_100) % 8_100 == 8_099
    targets, cost = np.concatenate([one + 8_100 * copy for copy in range(4)]), 1 + np.arange(len(ends))[:, None] % 7
    tensors, answers = uniform_tensors(targets, 1 / 3, cost, ends, maximize=False), []
    for threads in "12":
        monkeypatch.setenv("MDPSPEC_THREADS", threads)
        answers.append(solve(tensors))
    assert levels
    assert answers[0].values.tobytes() == answers[1].values.tobytes()
    assert_earned(tensors, answers[0])
