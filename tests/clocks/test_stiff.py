import os
import random

import mpmath
import numpy as np
import pytest
from scipy.stats import binom

import mdpspec
from mdpspec.solve.certificate.squaring import SquaringErrors

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_MODELS", "10"))))
def test_a_stiff_chain_agrees_with_an_exponential_in_sixty_digits(seed):
    rng = random.Random(seed)
    count, horizon = rng.randint(3, 5), rng.choice([1e4, 1e6, 1e8])
    rates = [[(to != at) * rng.choice([0, 0, 1e-9, 1e-6, 0.1, 1e3]) for to in range(count)] for at in range(count)]
    rates[0][1], rates[-1] = 4e3, [0.0] * count
    paid, finals = ([rng.choice([0, 0, 1]) for _ in range(count - 1)] + [0] for _ in range(2))
    solution = mdpspec.loads(f"""
    state s in 0..{count - 1}
    event jump(to in 0..{count - 1}) rate {rates}[s][to] {{ s' = to }}
    reward {paid}[s] per time
    final reward {finals}[s]
    expect reward horizon {horizon}
    """).solve(tol=1e-5)  # At 1e12 ticks, the bound on rounding is about 1e-6.
    with mpmath.workdps(60):
        generator = mpmath.matrix([[*row, pays] for row, pays in zip(rates, paid, strict=True)] + [[0] * (count + 1)])
        for at in range(count):
            generator[at, at] = -mpmath.fsum(rates[at])
        wanted = mpmath.expm(generator * horizon) * mpmath.matrix([*finals, 1])
        assert all(abs(solution.values[at] - wanted[at]) <= solution.errors[at] + 1e-40 for at in range(count))


def test_the_bound_covers_a_matrix_that_is_off_by_as_much_as_it_allows():
    """A rare jump whose chance is off by `r` changes the chance of surviving by `r` times its log."""
    errors, leak = SquaringErrors(halvings=20, of_tick=1e-9, longest_row=2), 1e-4
    exact, off = (np.exp(2**20 * np.log1p(-leak * each)) for each in (1, 1 + 1e-9))
    assert 0 < exact - off <= errors.of(np.array([exact]), np.ones(1))[0] < 1e-3 * exact


def test_the_bound_grows_with_the_root_of_the_number_of_ticks():
    """A coin that is off by `r` changes the chance of a majority of heads by about `r` times the root of the tosses."""
    errors, tosses = SquaringErrors(halvings=31, of_tick=1e-9, longest_row=2), 2**30
    exact, off = (binom.sf(tosses // 2, tosses, each / 2) for each in (1, 1 + 1e-9))
    assert 1e-5 < off - exact <= errors.of(np.array([exact]), np.ones(1))[0] < 1e-3
