"""Small models with known answers, of the kinds that break solvers."""

from fractions import Fraction
from math import inf

import numpy as np
import pytest

from mdpspec.diagnostics import SpecError, ToleranceError, UsageError
from mdpspec.solve import solve
from mdpspec.tensors.answer import Options
from mdpspec.tensors.policy import Stationary
from tests.solve.models import END, tensors_of


def haddad_monmege(n, reward=0, side_exit=False):
    arms = {x: [(reward, {x - 1 if x < n else x + 1: 0.5, n: 0.5})] for x in range(1, 2 * n)}
    arms[n] = [(0, {0: 0.6, 2 * n: 0.4})] * side_exit + [(reward, {n - 1: 0.7, n + 1: 0.3})]
    return [0, *arms.values(), 0]


@pytest.mark.parametrize("n", [20, 60, 300])
def test_haddad_monmege(n):
    chance = solve(tensors_of(haddad_monmege(n), "probability", goal=[0]))
    assert abs(chance.values[n] - 0.7) <= chance.errors[n] + 1e-16 < 1e-6
    steps = solve(tensors_of(haddad_monmege(n, 1), "until", False, goal=[0, 2 * n]))
    assert abs(Fraction(steps.values[n]) - (3 * 2 ** (n - 1) - 2)) <= steps.errors[n] < 1e-6 * steps.values[n]


def test_a_gain_too_small_for_doubles_still_decides():
    tensors = tensors_of(haddad_monmege(100, side_exit=True), "probability", goal=[0])
    answer = solve(tensors)
    assert answer.values[100] == pytest.approx(0.7)
    assert answer.policy[100] == tensors.graph.first[100] + 1


@pytest.mark.parametrize(("fee", "value"), [(5, 4), (4.000001, 4), (4, 4), (3.999999, inf)])
def test_a_loop_of_mixed_signs(fee, value):
    model = [[(2, {0: 0.5, 1: 0.5}), (0, {END: 1})], [(-fee, {0: 1}), (0, {END: 1})]]
    assert solve(tensors_of(model)).values[0] == pytest.approx(value)


def test_a_loop_that_breaks_even_but_for_rounding():
    model = [[(0.1, {1: 1})], [(0.2, {2: 1})], [(-0.3, {0: 1}), (1, {END: 1})]]
    assert solve(tensors_of(model)).values == pytest.approx([1.3, 1.2, 1])


def test_a_loop_that_seldom_pays_still_gains():
    model = [[(0, {0: 1, 1: 1e-20})], [(2, {2: 1})], [(-1, {0: 1})]]
    assert solve(tensors_of(model)).values.tolist() == [inf] * 3


def test_an_aperiodic_even_loop_has_a_limit():
    model = [[(2, {0: 0.5, 1: 0.5})], [(-4, {0: 1})]]
    assert solve(tensors_of(model)).values == pytest.approx([4 / 3, -8 / 3])


@pytest.mark.parametrize(
    ("model", "code"),
    [
        ([[(1, {1: 1})], [(-1, {0: 1})]], "no-limit"),
        ([[(0, {0: 1}), (1, {1: 1})], [(-1, {0: 1})]], "no-limit"),
        ([[(0, {1: 0.5, 2: 0.5})], [(1, {1: 1})], [(-1, {2: 1})]], "both-infinities"),
    ],
)
def test_undefined_totals_name_a_state(model, code):
    with pytest.raises(SpecError) as caught:
        solve(tensors_of(model))
    assert (caught.value.diagnostics[0].code, caught.value.diagnostics[0].state) in ((code, 0), (code, 1))


def test_a_chance_that_underflows_is_zero_with_a_tiny_bound():
    model = [[(0, {i + 1: 1e-100, END: 1})] for i in range(4)] + [0]
    answer = solve(tensors_of(model, "probability", goal=[4]))
    assert answer.values.tolist() == pytest.approx([0, 1e-300, 1e-200, 1e-100, 1], rel=1e-12, abs=0)
    assert 0 < answer.errors[0] < 1e-280


def test_ties_hidden_by_rounding_are_listed_and_the_first_is_taken():
    model = [[(0.2999999, {END: 1}), (0.3, {END: 1}), (0.1, {1: 1})], [(0.2, {END: 1})]]
    answer = solve(tensors_of(model))
    assert (answer.best.tolist(), answer.policy[0]) == ([False, True, True, True], 1)


def test_average_ranks_equal_gains_by_bias():
    model = [[(0, {1: 1}), (0, {2: 1})], [(1, {1: 1})], [(2, {3: 1})], [(0, {2: 1})]]
    answer = solve(tensors_of(model, "average"))
    assert answer.best[:2].tolist() == [False, True]
    assert answer.bias == pytest.approx([-0.5, 0, 0.5, -0.5])


def test_average_of_a_chain_that_hardly_mixes():
    model = [[(1, {0: 1, 1: 1e-25})], [(5, {1: 1, 0: 3e-25})]]
    assert solve(tensors_of(model, "average")).values == pytest.approx([2, 2])


@pytest.mark.parametrize("kind", ["total", "until", "probability", "average"])
@pytest.mark.parametrize("method", ["auto", "policy-iteration", "linear-solve"])
def test_a_model_without_choices(kind, method):
    answer = solve(tensors_of([1], kind, goal=[0]), Options(method=method))
    assert (answer.values[0], answer.policy[0]) == (kind != "average", -1)


@pytest.mark.parametrize("criterion", [{"discount": 0.9}, {"horizon": 5}])
def test_overflow_is_an_error(criterion):
    with pytest.raises(ToleranceError, match="too large"):
        solve(tensors_of([[(1e308, {0: 1})]], **criterion))


def test_a_tolerance_beyond_doubles_is_declined():
    with pytest.raises(ToleranceError, match="cannot prove"):
        solve(tensors_of([[(1, {0: 1})]], discount=0.7), Options(tol=1e-18))


def test_linear_solve_needs_one_policy():
    tensors = tensors_of([[(1, {0: 1}), (3, {0: 1})]], discount=0.5)
    with pytest.raises(UsageError):
        solve(tensors, Options(method="linear-solve"))
    assert solve(tensors, Options(method="linear-solve"), Stationary(np.array([0.25, 0.75]))).values == pytest.approx(
        [5]
    )
