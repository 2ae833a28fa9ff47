"""Poisson weights and the series of uniformisation, against many digits."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from pytest import approx

from mdpspec.solve.certificate import poisson, uniformisation
from mdpspec.solve.certificate.poisson import PoissonWeights
from mdpspec.solve.certificate.ticks import tick, ticks_of
from mdpspec.solve.certificate.uniformisation import Series, UniformisedChain
from mdpspec.tensors.csr import SparseRows

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ULP = 2.0**-52


@pytest.fixture
def many_digits():
    with localcontext(prec=50):
        yield


def exact_weights(mean, accumulates, count):
    chances = [(-Decimal(mean)).exp()]
    for k in range(1, count + 400):
        chances.append(chances[-1] * Decimal(mean) / k)
    return np.cumsum(chances[:0:-1])[::-1][:count] if accumulates else np.array(chances[:count])


def as_decimals(numbers):
    return np.array([Decimal(number) for number in np.ravel(numbers).tolist()]).reshape(np.shape(numbers))


@pytest.mark.parametrize("accumulates", [False, True])
@pytest.mark.parametrize("mean", [0.001, 7.5, 2500.25])
@pytest.mark.usefixtures("many_digits")
def test_poisson_weights_miss_only_their_truncation_and_rounding(mean, accumulates):
    weights = PoissonWeights(mean, accumulates)
    left, right = weights.left, weights.right
    chances, exact = exact_weights(mean, False, right + 200), exact_weights(mean, accumulates, right + 200)
    assert sum(chances[:left]) <= poisson.TAIL >= sum(chances[right:])
    assert left >= max(0, mean - 38 * mean**0.5) and right < mean + 38 * mean**0.5 + 470
    found = as_decimals([*weights.between(0, left), *weights.between(left, right), *[0.0] * 200])
    beyond_rounding = np.maximum(np.abs(found - exact) - Decimal(weights.rounding) * exact, 0)
    assert sum(beyond_rounding) <= weights.truncation < 1e-290
    assert weights.rounding < 5 * ULP * (right - left + 2)
    assert weights.between(left // 2, left).tolist() == [accumulates] * (left - left // 2)
    assert float(sum(exact)) == approx(weights.total, rel=1e-14)
    middle = max(left + 1, int(mean))
    assert weights.remaining(middle) == approx(float(sum(exact[middle:])), rel=weights.rounding)
    assert weights.between(middle, middle + 2).tolist() == found[middle : middle + 2].astype(float).tolist()


@pytest.mark.parametrize("accumulates", [False, True])
@pytest.mark.parametrize("leak", [0, 2.0**-40, 0.001, 0.11])
@pytest.mark.usefixtures("many_digits")
def test_the_geometric_rest_is_within_its_error(leak, accumulates):
    weights = PoissonWeights(2500.3, accumulates)
    exact = exact_weights(weights.mean, accumulates, weights.right)
    latest = max(begin for begin in range(weights.left + 1) if weights.may_decay(begin, leak))
    assert latest == poisson.left_edge(weights.mean * (1 - leak)) and not weights.may_decay(0, leak)
    for begin in (1, latest):
        assert weights.may_decay(begin, leak)
        truth = np.polyval(exact[begin:][::-1], 1 - Decimal(leak))
        found, error = weights.decaying_sum(begin, leak)
        assert abs(Decimal(found) - truth) <= Decimal(error * found) and error < 1e-14 + 1e-14 * weights.mean * leak


CHAINS = {
    "settling": ([[0.7, 0.3], [0.45, 0.55]], [1, 0.2]),
    "leaking": ([[0.7, 0.29], [0.45, 0.55]], [1, 0.2]),
    "leaking fast": ([[0.1, 0.2], [0.2, 0.1]], [3, 1]),
    "slow": ([[0.99999, 0.00001], [0.00002, 0.99998]], [1e6, 0]),
    "periodic": ([[0, 1], [1, 0]], [1, 0]),
    "cut off": ([[0.7, 0.3, 0], [0.45, 0.55, 0], [0, 0, 1]], [1, 0, 0]),
    "far": ([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]], [0, 0, 1]),
    "dying": ([[0, 1], [0, 0]], [0, 1]),
    "two slices": (np.diag([0.5] * 5 + [1]) + np.diag([0.5] * 5, 1), [0, 0, 0, 0, 0, 1]),
}


def series_of(name, mean, accumulates, rounding=ULP):
    matrix, start = (np.array(each, float) for each in CHAINS[name])
    jumps = matrix - np.diag(np.diag(matrix))
    rows, columns = np.nonzero(jumps)
    sparse = SparseRows(
        np.searchsorted(rows, np.arange(len(start) + 1)), columns.astype(np.int32), jumps[rows, columns]
    )
    leaks = matrix.sum(axis=1).min() < 0.9999
    return Series(UniformisedChain(ticks_of(sparse, np.diag(matrix).copy()), mean, rounding, leaks), start, accumulates)


def exact_series(name, mean, accumulates, factor=1):
    matrix, term = (as_decimals(np.array(each, float)) for each in CHAINS[name])
    if matrix.sum(axis=1).min() > 0.9999:
        matrix = matrix / matrix.sum(axis=1, keepdims=True)
    total = 0
    for weight in exact_weights(mean, accumulates, poisson.right_edge(mean)):
        total, term = total + weight * term, factor * (matrix @ term)
    return total


def covers(series, truth):
    values, errors = series.estimate()
    return (np.abs(as_decimals(values) - truth) <= as_decimals(errors) + Decimal("1e-45") * truth).all()


@pytest.mark.parametrize("accumulates", [False, True])
@pytest.mark.parametrize("mean", [2.5, 1800.5])
@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.usefixtures("many_digits")
def test_a_series_covers_its_sum_after_any_number_of_terms(name, mean, accumulates):
    series, truth = series_of(name, mean, accumulates), exact_series(name, mean, accumulates)
    while not series.is_complete:
        assert covers(series, truth), series.done
        series.advance(1 + series.done // 2)
    values, errors = series.estimate()
    assert covers(series, truth) and (errors <= 1e-10 * values + 1e-280).all()


@pytest.mark.parametrize("accumulates", [False, True])
@pytest.mark.parametrize("name", ["settling", "leaking", "cut off", "dying"])
def test_a_chain_that_has_settled_needs_no_more_terms(name, accumulates):
    series = series_of(name, 5000.0, accumulates)
    series.advance(61)
    values, errors = series.estimate()
    assert series.done == 61
    assert errors.max() <= 1e-9 * (5000 if accumulates else 1)
    assert (errors[values == 0] < 1e-280).all()


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(("mean", "terms"), [(20.0, 999), (1800.5, 100)])
@pytest.mark.usefixtures("many_digits")
def test_a_series_allows_for_the_error_of_the_chain_itself(mean, terms, side):
    series = series_of("leaking", mean, False, rounding=1e-8)
    series.advance(terms)
    assert covers(series, exact_series("leaking", mean, False, 1 + side * Decimal("1e-8")))


def test_pieces_give_what_the_whole_gives(monkeypatch):
    whole = series_of("two slices", 9.0, True)
    monkeypatch.setattr(uniformisation, "chunks", lambda low, high, work: [(low, 1), (1, high)])
    pieces = series_of("two slices", 9.0, True)
    for series in (whole, pieces):
        series.advance(7)
        series.advance(4)
    assert pieces.estimate()[0].tolist() == whole.estimate()[0].tolist()
    assert math.isclose(whole.estimate()[0][5], sum(PoissonWeights(9.0, True).between(0, 11)))


@pytest.mark.parametrize("states", [0, 1, 3, 4, 5, 14])
def test_a_tick_multiplies_by_rows_of_any_lengths(states):
    rng = np.random.default_rng(states)
    matrix = rng.integers(1, 9, (states, states)) * (rng.random((states, states)) < rng.random((states, 1))) / 128
    stay, term, out, total = rng.integers(1, 9, (4, states)) / 8  # eighths, so that no sum is rounded
    rows, columns = np.nonzero(matrix)
    jumps = SparseRows(np.searchsorted(rows, np.arange(states + 1)), columns.astype(np.int32), matrix[rows, columns])
    ticks, expected_total = ticks_of(jumps, stay), total + 2 * term
    tick(ticks, np.array([2.0]), term, out, total, 0, ticks.slices)
    assert out.tolist() == (stay * term + matrix @ term).tolist()
    assert total.tolist() == expected_total.tolist()
    assert ticks.longest_row == np.count_nonzero(matrix, axis=1).max(initial=0)
