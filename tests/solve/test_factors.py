"""The sparse GTH factors, against SciPy and closed forms."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from mdpspec.limits import Limits
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.linalg.core import Core, CoreFactors
from mdpspec.solve.linalg.dissection import adjacency_of, dissect
from mdpspec.solve.linalg.factoring import Factoriser
from mdpspec.solve.linalg.fronts import fronts_of
from mdpspec.solve.linalg.gth import Factors
from mdpspec.solve.linalg.system import FixedPointSystem
from mdpspec.tensors.csr import SparseRows


def system_of(matrix, stop):
    matrix = sparse.csr_array(matrix)
    rows = SparseRows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)
    return FixedPointSystem(rows, np.ones(len(stop)), stop)


def fronts_for(system):
    links = adjacency_of(*system.rows[:2])
    return fronts_of(links, dissect(links, np.inf))


def linked(targets):
    """Random weights on `targets[unknown]`, which leave a tenth for stopping."""
    weights = np.random.default_rng(0).random(targets.shape)
    weights *= 0.9 / weights.sum(axis=1, keepdims=True)
    sources = np.arange(len(targets)).repeat(targets.shape[1])
    matrix = sparse.csr_array((weights.ravel(), (sources, targets.ravel())), (len(targets),) * 2)
    return matrix, system_of(matrix, np.full(len(targets), 0.1))


def lattice(side, hub=False):
    index = np.arange(side * side)
    steps = [(index + step) % len(index) for step in (1, -1, side, -side)]
    return np.stack(steps + [0 * index] * hub, axis=1)


SHAPES = {
    "one unknown": np.zeros((1, 1), int),
    "apart": np.arange(50)[:, None],
    "ring": (np.arange(500)[:, None] + [1]) % 500,
    "lattice": lattice(30),
    "lattice with a hub": lattice(30, hub=True),
    "tree": np.arange(400)[:, None] // 2,
    "islands": np.arange(600)[:, None] // 30 * 30 + np.random.default_rng(1).integers(30, size=(600, 2)),
    "scattered": np.random.default_rng(2).integers(300, size=(300, 3)),
    "dense": np.tile(np.arange(43), (43, 1)),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("is_trimmed", [False, True])
def test_both_ways_of_solving(shape, is_trimmed):
    matrix, system = linked(SHAPES[shape])
    core = Core(system, is_trimmed)
    factors = CoreFactors(fronts_for(core.system), core)
    right = np.random.default_rng(3).normal(size=matrix.shape[0])
    whole = sparse.csc_array(sparse.eye_array(len(right)) - matrix)
    assert factors.solve(right) == pytest.approx(spsolve(whole, right), abs=1e-11)
    assert factors.solve(right, is_transposed=True) == pytest.approx(spsolve(whole.T, right), abs=1e-11)


@pytest.mark.parametrize("shape", SHAPES)
def test_branches_that_are_factored_apart_give_the_same_digits(shape, monkeypatch):
    system = linked(SHAPES[shape])[1]
    fronts = fronts_for(system)
    whole = Factors(fronts, system).solve(system.constant)
    monkeypatch.setattr("mdpspec.solve.linalg.gth.BRANCH_WORK", 1)
    monkeypatch.setattr("mdpspec.solve.linalg.gth.MOST_BRANCHES", 1e9)
    assert np.array_equal(Factors(fronts, system).solve(system.constant), whole)
    assert fronts.branches(0, len(fronts.children), 1) or "lattice" not in shape


def test_no_digit_is_lost_however_long_the_chain_takes():
    """A walk that drifts away from its only exit takes about 3 ** 100 steps."""
    size = 100
    matrix = sparse.diags_array([[0.25] * (size - 2) + [1.0], [0.75] * (size - 1)], offsets=[-1, 1])
    system = system_of(matrix, np.array([0.25] + [0.0] * (size - 1)))
    step_down = Fraction(1)
    for _ in range(size - 1):
        step_down = 4 + 3 * step_down
    assert Factors(fronts_for(system), system).solve(system.constant)[0] == pytest.approx(step_down, rel=1e-13)


@pytest.mark.parametrize("hub", [False, True])
def test_the_factors_of_a_lattice_stay_sparse(hub):
    assert fronts_for(linked(lattice(100, hub))[1]).factor_starts[-1] < 100 * 100**2


def test_a_plan_for_one_policy_is_not_used_for_another():
    """Together the two policies are too entangled for one plan, though each alone is a ring."""
    order = np.random.default_rng(0).permutation(3_000)
    targets = np.stack([np.roll(np.arange(3_000), 1), np.roll(order, 1)[np.argsort(order)]], axis=1)
    first, second = (linked(targets[:, [policy]])[1] for policy in (0, 1))
    factoriser = Factoriser(MemoryBudget(Limits()), thrift=1)
    factoriser.insist()
    assert factoriser.factors(first, 0, linked(targets)[1].rows[:2])
    assert factoriser.factors(second, 1, linked(targets)[1].rows[:2]).solve(second.constant) == pytest.approx(10)
    assert factoriser.work < 1e7


def test_factors_that_would_pass_the_memory_limit_are_not_made():
    system = linked(lattice(100))[1]
    for memory, is_made in [(10**9, True), (fronts_for(system).bytes - 1, False)]:
        factoriser = Factoriser(MemoryBudget(Limits(memory=memory)), thrift=1)
        factoriser.insist()
        assert bool(factoriser.factors(system, 0, system.rows[:2])) is is_made
