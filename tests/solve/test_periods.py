"""Models with a clock. Each test counts sweeps, which must not grow with the period."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import mdpspec
from mdpspec.solve import solve
from mdpspec.solve.algorithms.stored_backup import StoredBackup
from mdpspec.solve.graph.period import cyclic_order
from mdpspec.solve.linalg.gauss_seidel import RedBlackStripes
from mdpspec.solve.markov_chain.occupancy import visit_counts
from mdpspec.solve.reductions.flatten import matrix_of
from tests.solve.large import earned
from tests.solve.models import uniform_tensors

PERIOD, WIDTH = 100, 60
SIZE = PERIOD * WIDTH


def calendar(actions, **objective):
    """The states are numbered at random, and every phase has a state with the best reward."""
    random = np.random.default_rng(0)
    state_at = random.permutation(SIZE)
    phase, place = np.divmod(np.argsort(state_at), WIDTH)
    moved = (place[:, None, None] + random.integers(-4, 5, (SIZE, actions, 4))) % WIDTH
    targets = state_at[(phase[:, None, None] + 1) % PERIOD * WIDTH + moved]
    reward = np.where(place[:, None] == 0, 1.0, random.random((SIZE, actions)) * (phase[:, None] < 50))
    return uniform_tensors(targets, 0.25, reward, **objective)


@pytest.fixture
def sweeps(monkeypatch):
    made, relax = [], RedBlackStripes.relax

    def counted(self, system, times, x):
        made.append(times)
        return relax(self, system, times, x)

    monkeypatch.setattr(RedBlackStripes, "relax", counted)
    return made


@pytest.mark.parametrize("objective", [{"kind": "average"}, {"discount": 0.9999}])
def test_the_flow_goes_round_in_each_sweep(sweeps, objective):
    tensors, start = calendar(1, **objective), 1.0 * (np.arange(SIZE) == 0)
    passing, recurring = visit_counts(tensors, np.ones(SIZE), start)
    entering = matrix_of(tensors.graph, np.arange(SIZE))[:, :SIZE].T
    if "discount" in objective:
        assert passing == pytest.approx(spsolve(sparse.eye_array(SIZE, format="csc") - 0.9999 * entering, start))
    else:
        assert recurring == pytest.approx(entering @ recurring) and recurring.sum() == pytest.approx(1)
    assert 0 < sum(sweeps) < PERIOD


def test_values_go_round_in_each_sweep(sweeps, monkeypatch):
    monkeypatch.delattr(StoredBackup, "improve")
    tensors = calendar(2, discount=0.9999)
    answer = solve(tensors)
    assert answer.values == pytest.approx(earned(tensors, answer.policy), rel=1e-9)
    assert answer.method == "modified-policy-iteration" and 0 < sum(sweeps) < 4 * PERIOD


@pytest.mark.parametrize(("hours", "least", "is_found"), [("1", 24, True), ("1", 25, False), ("1 + rush", 2, False)])
def test_a_period_is_counted_in_steps_and_not_in_draws(hours, least, is_found):
    tensors = mdpspec.loads(f"""
        state hour in 0..23
        state stock in 0..40
        action make(rush in 0..1) {{
          asked ~ poisson(3)
          made ~ binomial(8 + 4 * rush, 0.4)
          stock' = min(max(stock - asked, 0) + made, 40)
          hour' = (hour + {hours}) % 24
          cost stock
        }}
        minimize average cost
    """).compiled.tensors
    graph = tensors.graph
    nodes = np.flatnonzero(np.diff(graph.first)).astype(np.int32)
    depth = np.zeros(tensors.nodes, np.int32)
    order = cyclic_order(graph, tensors.states, np.ones(len(graph.row), bool), nodes, depth, least)
    assert len(tensors.layers) > 1 and not depth.any()
    assert sorted(order) == nodes.tolist() if is_found else order is None
