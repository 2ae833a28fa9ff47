"""A real stands for a key or a point only if it misses it by little beside the neighbouring gap."""

import numpy as np
import pytest

import mdpspec
from mdpspec.builder import build
from mdpspec.tensors.names import Variable
from mdpspec.tensors.tables import _places
from tests.check.lowering import Run, constant, lower

CASES = [
    ([0.001, 0.002, 5e7], 0.0021, None),
    ([0.001, 0.002, 5e7], 0.004 - 0.002 + 1e-18, 0.002),
    ([0.001, 0.002, 5e7], 5e7 + 1e-8, 5e7),
    ([0.25, 1e12], 0.3, None),
    ([0.0, 1e12], 0.01, None),
    ([0.0, 1e-20, 1.0], 3e-20, None),
    ([0.0, 1e-20, 1.0], 1e-20, 1e-20),
    ([0.1, 0.2, 1e8 + 0.1], 1e8 + 0.1 - 1e8, 0.1),
    ([1e9 + 0.1, 1e9 + 0.2, 1e9 + 0.3], 1e9 + 0.1 + 0.2, 1e9 + 0.3),
    ([0.3], 0.1 + 0.2, 0.3),
]


@pytest.mark.parametrize(("points", "value", "point"), CASES)
def test_each_evaluator_finds_the_same_point(points, value, point):
    is_found = point is not None
    assert constant(f"{value!r} in {points}") == is_found
    text = f"state n in 1..2\nmeasure found: {value!r} * n in {points}\nexpect reward horizon 1"
    assert Run(text, n=1).terms()["found"] == build(lower(text)).amounts(["found"]).reward[0, 0] == is_found
    variable = Variable("v", "real", tuple(reversed(points)))
    assert variable.snap(value) == point
    (digit,), (is_legal,) = _places(variable, np.array([value]))
    assert (variable.domain[digit] if is_legal else None) == point


@pytest.mark.parametrize(("step", "is_inside"), [("w - 1e-5", False), ("w * 3 * 0.1 / 0.3 - 1e-19", True)])
def test_the_end_of_a_wide_grid(step, is_inside):
    text = (
        f"state w on geomspace(0.001, 1e9, 13)\nrule {{ w' = {step} }}\nobstacle outside cost 1\nexpect cost horizon 1"
    )
    assert mdpspec.loads(text).solve().values[0] == -Run(text, w=0.001).reward() == (not is_inside)
