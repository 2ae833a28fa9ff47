"""The proof that nature's offers are enough, against every corner of the intervals in fractions."""

from fractions import Fraction
from itertools import permutations, product
from math import inf
from random import Random

import numpy as np
import pytest

from mdpspec.solve.certificate.covering import FULL, LOW, TIED, Offers, Worths, uncovered
from mdpspec.solve.certificate.rounding import EPSILON
from mdpspec.tensors.game import Draws

DUST = 2.0**-49


def checked(low, width, roles, values, errors=0.0, left=None, dust=DUST):
    """Check one node, after another that is its first child. Return whether it fails, its worth and that's error."""
    count, free = len(low), 1 - sum(low)
    left = free - sum(each for each, role in zip(width, roles, strict=True) if role == FULL) if left is None else left
    child, none = np.array([0, count, *range(1, count)], np.int32), np.zeros(0, np.int32)
    shares = [np.array(each, float) for each in ([1, *low], [0, *width], [0, free], [0, dust])]
    draws = Draws(count, none, none, np.array([0, 1, 1 + count]), child, *shares)
    worths = Worths(np.array([*values, 7, 7], float), np.append(np.zeros(count) + errors, [7, 7]))
    failed = uncovered(draws, Offers(np.array([TIED, *roles], np.int8), np.array([0.0, left])), worths)
    assert not failed[0]
    return failed[1], worths.values[-1], worths.errors[-1]


def greatest(low, width, values):
    def filled(order):
        left, total = 1 - sum(map(Fraction, low)), 0
        for edge in order:
            extra = min(Fraction(width[edge]), left)
            left, total = left - extra, total + (Fraction(low[edge]) + extra) * values[edge]
        return total

    return max(map(filled, permutations(range(len(low)))))


@pytest.mark.parametrize("seed", range(12))
def test_offers_that_pass_bound_every_fitting_distribution_for_all_worths_within_the_errors(seed):
    random, passed = Random(seed), 0
    low, width = ([random.choice(each) / 16 for _ in range(3)] for each in ([0, 1, 3], [0, 2, 5, 9]))
    width[seed % 3] = 1.0
    values, errors = [random.uniform(-1, 1) for _ in low], [random.choice([0, 0.01, 0.5]) for _ in low]
    for roles in product([LOW, TIED, FULL], repeat=3):
        failed, worth, error = checked(low, width, roles, values, errors)
        passed += not failed
        for signs in () if failed else product([-1, 1], repeat=3):
            truth = [Fraction(v) + sign * Fraction(e) for v, e, sign in zip(values, errors, signs, strict=True)]
            sure = [Fraction(p) + Fraction(w) * (role == FULL) for p, w, role in zip(low, width, roles, strict=True)]
            tied = max(each for each, role in zip(truth, roles, strict=True) if role == TIED)
            offered = sum(p * each for p, each in zip(sure, truth, strict=True)) + (1 - sum(sure)) * tied
            assert sum(sure) <= 1 and greatest(low, width, truth) <= offered and abs(offered - worth) <= error
    assert passed


LOWS, WIDTHS, CORNER = [0.125, 0.25, 0.125], [0.25, 0.5, 0.5], [FULL, TIED, LOW]


@pytest.mark.parametrize(
    ("values", "errors", "fails"),
    [
        ([4, 2, 1], 0.0, False),
        ([4, 2, 1], [1, 0.25, 0.5], False),
        ([4, 2, 2], 0.0, False),
        ([1, 2, 1], 0.0, True),
        ([4, 2, 3], 0.0, True),
        ([4, 2, 1], [2.5, 0, 0], True),
        ([4, 2, 1], [0, 0, 1.5], True),
        ([4, 2, 1], [0, 1.5, 0], True),
        ([4, 3.5, 1], [0, 1, 0], True),
        ([inf, 2, -inf], 0.0, False),
        ([4, np.nan, 1], 0.0, True),
    ],
)
def test_a_corner_passes_only_where_the_errors_cannot_change_the_order(values, errors, fails):
    assert checked(LOWS, WIDTHS, CORNER, values, errors)[0] == fails


def test_outcomes_that_are_worth_exactly_the_same_need_no_order():
    assert not checked([0.25, 0.125, 0.125], [0.5, 0.25, 0.5], [LOW, FULL, TIED], [1, 2, 2])[0]
    assert not checked([0.5, 0.5], [0.25, 0.25], [LOW, TIED], [9, 1])[0]
    assert not checked([0.25, 0.25], [0, 0.5], [LOW, TIED], [9, 1])[0]


@pytest.mark.parametrize("left", [0.0, 0.125, 0.5, 0.25 + 1e-12])
def test_offers_that_do_not_add_up_to_1_are_rejected(left):
    assert checked(LOWS, WIDTHS, CORNER, [4, 2, 1], left=left)[0]


def test_offers_may_not_be_overfilled_or_lack_a_tied_outcome():
    assert checked(LOWS, WIDTHS, [FULL, FULL, TIED], [4, 2, 1])[0]
    assert checked(LOWS, WIDTHS, [FULL, LOW, LOW], [4, 2, 1])[0]
    assert not checked([0.25, 0.25], [0.5, 0.5], [FULL, TIED], [4, 2])[0]


def test_the_worth_is_the_mean_and_its_error_is_no_wider_than_it_must_be():
    _, worth, error = checked(LOWS, WIDTHS, CORNER, [4, 2, 1], [1, 0.25, 0.5])
    assert worth == 4 * 0.375 + 2 * 0.5 + 0.125 and 0 < error - (0.375 + 0.125 + 0.0625) < 1e-14
    assert checked(LOWS, WIDTHS, CORNER, [4, 2, 1])[2] == pytest.approx(
        (7 * worth + 5 * 4 * 0.375) * EPSILON, rel=1e-9, abs=0
    )
    _, worth, error = checked([0, 0], [1, 1], [TIED, LOW], [inf, -inf])
    assert (worth, error) == (inf, 0.0)
    assert checked([0, 0], [1, 1], [TIED, LOW], [3, -inf])[1] == 3


@pytest.mark.parametrize("roles", [[TIED, LOW], [LOW, TIED]])
def test_the_error_covers_the_rounding_of_amounts_that_cancel(roles):
    values = [1e15 / 3, -1e15 / 3 * (0.3 + 0.6 * (roles[0] == TIED)) / (0.1 + 0.6 * (roles[1] == TIED))]
    _, worth, error = checked([0.3, 0.1], [0.7, 0.7], roles, values)
    chances = [Fraction(low) + Fraction(1 - 0.4) * (role == TIED) for low, role in zip([0.3, 0.1], roles, strict=True)]
    assert abs(worth - sum(p * Fraction(v) for p, v in zip(chances, values, strict=True))) <= error < 10


def test_what_is_left_counts_as_an_outcome_s_whole_width_only_within_rounding():
    assert checked([0, 0], [1 - 2**-10, 1], [TIED, LOW], [1, 0], dust=2**-10)[1] == 1 - 2**-10
    assert checked([0, 0], [1 - 2**-10, 1], [TIED, LOW], [1, 0])[1] == 1
