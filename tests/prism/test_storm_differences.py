"""What the manual says about Storm, checked against it."""

import pytest

from tests.prism.helpers import storm_estimate, value


def paying(amount):
    return f"dtmc module m s : bool; [] true -> true; endmodule rewards true : {amount}; endrewards", "R=? [ C<=1 ]"


def racing(*commands):
    listed = "".join(f"<> s=0 -> {rate} : (s'={target});" for rate, target in commands)
    return f"ma module m s : [0..2]; {listed} <> s>0 -> 1 : true; endmodule", "Tmin=? [ F s>0 ]"


@pytest.mark.parametrize(
    ("case", "ours", "storms"),
    [
        (paying("10 + -2^2"), 14, 6),
        (paying("(false => true => false) ? 1 : 2"), 1, 2),
        (racing((1, 1), (3, 1)), 0.25, 1),
        (racing((1, 1), (3, 2)), 0.25, 0.25),
    ],
)
def test_where_the_answers_differ(case, ours, storms):
    assert (value(*case), storm_estimate(*case)) == pytest.approx((ours, storms))


def test_storm_refuses_a_run_of_powers():
    assert value(*paying("2^3^2")) == 512
    with pytest.raises(RuntimeError, match="Parsing error"):
        storm_estimate(*paying("2^3^2"))
