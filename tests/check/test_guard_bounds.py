"""An argument's loop leaves out the integers that its guard's own bounds rule out."""

from itertools import product

import pytest

import mdpspec

GUARDS = [
    "all(x[i] <= s - i for i in 0..1)",
    "s > 0 and x[0] < s and x[1] > s - 2 and y >= x[0]",
    "x[0] >= s and x[0] < s",
    "x[0] <= y and y < 2 and x[1] <= x[0]",
    "x[0] <= s or x[1] <= s",
    "x[0] <= 7 and x[1] >= -7 and y > 2 * s - 3",
    "x[0] > 9",
]


def spec(guard):
    return f"""state s in 0..4
        action rest
        action act(x[0..1] in -1..3, y in 0..2) when {guard} {{ reward x[0] + 2 * x[1] - y; s' = (s + 1) % 5 }}
        maximize reward horizon 1"""


@pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")
@pytest.mark.parametrize("guard", GUARDS)
def test_the_actions_are_those_that_pass_the_guard_in_their_order(guard):
    solution = mdpspec.loads(spec(guard)).solve()
    for s in range(5):
        tried = ({"x": [a, b], "y": y, "s": s} for a, b, y in product(range(-1, 4), range(-1, 4), range(3)))
        wanted = [f"act({at['x']}, {at['y']})" for at in tried if eval(guard.replace("0..1", "(0, 1)"), dict(at))]
        assert [each.action for each in solution.explain(s=s).actions] == ["rest", *wanted]


def test_the_loop_is_no_longer_than_the_bounds_allow():
    _, act = mdpspec.loads(spec("all(x[i] <= 0 for i in 0..1) and y > 1")).program.actions
    assert [argument.count.high for argument in act.arguments] == [4, 1]


def test_a_fault_before_the_bound_is_still_found():
    with pytest.raises(mdpspec.SpecError, match="zero"):
        mdpspec.loads(spec("6 // (y - 2) < 0 and y < 2")).solve()
