"""The chains for a persistent shock: their mean and width, and what cutting their tails must keep."""

import numpy as np
import pytest
from pytest import approx
from scipy.sparse.csgraph import connected_components
from scipy.stats import norm

import mdpspec
from tests.check.test_reals import matrix_of


@pytest.mark.parametrize(
    "call", ["5, 0.998, 2", "3, 0.999, 0.01", "11, 0.9999, 1", "7, -0.999, 0.3", "4, -0.995, 1", "9, 0.5, 1, 0, 25"]
)
def test_every_point_leads_to_every_other(call):
    _, rows = matrix_of(f"tauchen({call})")
    assert connected_components(rows > 0, connection="strong")[0] == 1
    assert rows.sum(axis=1) == approx(1)


def test_far_tails_are_still_cut():
    assert (matrix_of("tauchen(51, 0.99, 1)")[1] > 0).sum(axis=1).max() < 25


def test_a_chain_that_hardly_moves_has_the_variance_that_detailed_balance_gives():
    points, _ = matrix_of("tauchen(7, 0.998, 0.2)")
    borders = (points[:-1] + points[1:]) / 2
    ratios = norm.sf(borders, 0.998 * points[:-1], 0.2) / norm.cdf(borders, 0.998 * points[1:], 0.2)
    shares = np.cumprod([1, *ratios])
    text = "let Z = tauchen(7, 0.998, 0.2)\nstate z in Z\nrule { z' ~ Z[z] }\nreward z * z\nexpect average reward"
    assert mdpspec.loads(text).solve().values == approx(shares @ points**2 / shares.sum(), rel=1e-5)


def test_a_mean_and_a_width():
    points, rows = matrix_of("tauchen(5, 0.6, 0.8, 10, 2)")
    assert points == approx([8, 9, 10, 11, 12])
    borders = np.array([-np.inf, 8.5, 9.5, 10.5, 11.5, np.inf])
    assert rows == approx(np.diff(norm.cdf(borders, 4 + 0.6 * points[:, None], 0.8)), abs=1e-14)
    assert matrix_of("tauchen(3, 0.6, 0.8, 10)")[0] == approx([7, 10, 13])
    points, rows = matrix_of("rouwenhorst(4, 0.6, 0.8, 10)")
    assert rows @ points == approx(4 + 0.6 * points)
