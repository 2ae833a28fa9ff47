import os

import numpy as np
import pytest

import mdpspec
from tests.clocks.plants import by_exponentials, by_integration, random_plant, spec_of

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")
SEEDS = range(int(os.environ.get("RANDOM_MODELS", "20")))
ORACLE_ERROR = 1e-10


@pytest.mark.parametrize("seed", SEEDS)
def test_fixed_durations_agree_with_matrix_exponentials(seed):
    plant = random_plant(seed, is_fixed=True)
    solution = mdpspec.loads(spec_of(plant)).solve()
    assert (np.abs(solution.values - by_exponentials(plant)) <= solution.errors + 1e-11).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_deadlines_agree_with_a_fine_integration(seed):
    plant = random_plant(seed, is_fixed=False)
    model, wanted = mdpspec.loads(spec_of(plant)), by_integration(plant)
    # A loose tolerance leaves real advantages within the pieces, which the bound must cover.
    for tol in (1e-6, 0.3):
        solution = model.solve(tol=tol)
        assert (np.abs(solution.values - wanted) <= solution.errors + ORACLE_ERROR).all()
        own = model.evaluate(solution)
        assert (np.abs(own.values - wanted) <= solution.errors + own.errors + ORACLE_ERROR).all()
