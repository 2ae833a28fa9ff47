"""Continuous time: `ctmc` and `ma` on the way in, and specs with time on the way out."""

import math

import numpy as np
import pytest
from scipy.linalg import expm

import mdpspec
from mdpspec.interop.prism import export_prism, export_property
from mdpspec.interop.prism.frontend import pins
from tests.prism.helpers import refusal, storm_estimate, value

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")

# It fails at rate 2 * 1.5 and is mended at rate 1, so it is down at time t with the chance `down(t)`.
MACHINE = """stochastic
module machine up : bool init true;
  [fail] up -> 2 : (up'=false); [] !up -> 0.25 : (up'=true) + 0.75 : (up'=true); endmodule
module load [fail] true -> 1 : true; [fail] true -> 0.5 : true; endmodule
rewards "bill" [fail] true : 10; !up : 4; endrewards
"""


def down(time):
    return 0.75 * (1 - math.exp(-4 * time))


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("S=? [ !up ]", 0.75),
        ("R=? [ S ]", 0.25 * 30 + 0.75 * 4),
        ("T=? [ F !up ]", 1 / 3),
        ("R=? [ F !up ]", 10),
        ("P=? [ F<=0.5 !up ]", 1 - math.exp(-1.5)),
        ("P=? [ up U<1/2 !up ]", 1 - math.exp(-1.5)),
        ("P=? [ G<=0.5 up ]", math.exp(-1.5)),
        ("P=? [ F=0.5 !up ]", down(0.5)),
        ("P=? [ F[0.5,0.5] !up ]", down(0.5)),
        ("R=? [ I=0.5 ]", 4 * down(0.5)),
        ("R=? [ C<=2 ]", 60 - 26 * (1.5 - down(2) / 4)),
    ],
)
def test_a_ctmc(asked, expected):
    assert value(MACHINE, asked) == pytest.approx(expected)


QUEUES = """ctmc
module first x : [0..3]; [] x<3 -> 2 : (x'=x+1) + 0.5 : true; [pass] x>0 -> x : (x'=x-1); [pass] x>1 -> 0.5 : (x'=x-2);
  [pass] x=0 -> 0 : true; endmodule
module second y : [0..2]; [pass] y=0 -> 1 : (y'=1) + 3 : (y'=2); [pass] y=1 -> 2 : (y'=2); [] y=1 -> 1 : (y'=0);
  [] y=2 -> 0.5 : (y'=1) + 0.25 : (y'=0); endmodule
rewards [pass] true : 1 + y; [] y=2 : 2; x=1 : 1; x=3 : 2; endrewards
"""


@pytest.mark.parametrize("long", [pins.LONG, 1], ids=["commands", "tables"])
@pytest.mark.parametrize("asked", ["R=? [ F x=3 & y=0 ]", "R=? [ S ]", "R=? [ C<=1.5 ]", "P=? [ x<3 U y=1 ]"])
def test_synchronised_rates_multiply_as_in_storm(monkeypatch, long, asked):
    monkeypatch.setattr(pins, "LONG", long)
    assert value(QUEUES, asked) == pytest.approx(storm_estimate(QUEUES, asked), rel=1e-5)


def test_a_deadlock_goes_on_earning():
    model = "ctmc module m x : bool; [] !x -> 2 : (x'=true); endmodule rewards x : 1; endrewards"
    assert value(model, "R=? [ C<=1 ]") == pytest.approx(1 - (1 - math.exp(-2)) / 2)
    assert value(model, "R=? [ C ]") == math.inf
    assert value(model, 'S=? [ "deadlock" ]') == pytest.approx(1)


# The rate 100 never gets its turn, since `[]` commands go first.
AUTOMATON = """ma module m s : [0..3];
[slow] s=0 -> (s'=1); [fast] s=0 -> 0.5 : (s'=2) + 0.5 : (s'=0); <> s=0 -> 100 : (s'=3);
<> s=1 -> 1 : (s'=3); <> s=2 -> 4 : (s'=3); <> s=3 -> 2 : (s'=0);
endmodule rewards [fast] true : 1; s=1 : 3; endrewards
"""


@pytest.mark.parametrize(
    ("asked", "expected"),
    [("Tmin=? [ F s=3 ]", 0.25), ("Tmax=? [ F s=3 ]", 1), ("Rmin=? [ F s=3 ]", 2), ("LRAmax=? [ s=3 ]", 2 / 3)],
)
def test_a_markov_automaton(asked, expected):
    assert value(AUTOMATON, asked) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "asked", "words"),
    [
        (AUTOMATON, "T=? [ F s=3 ]", "depends on the choices"),
        (MACHINE, "P=? [ F (up & F<=1 !up) ]", "real time in an LTL formula"),
        (MACHINE, "P=? [ F^{steps<=2} up ]", "`steps` in continuous time"),
        (AUTOMATON, "multi(Pmax=? [ F>=1 s=3 ], P>=1 [ F s=1 ])", "time bounds in `multi(...)`"),
        (MACHINE, "R=? [ Cdiscount=0.9 ]", "`discount=` in continuous time"),
    ],
)
def test_refusals(model, asked, words):
    assert words in refusal(model, asked).message


QUEUE = """state n in 0..3; start { n = 0 }
event arrival rate 2 when n < 3 { n' = n + 1 }
event service rate 3 when n > 0 { n' = n - 1 }
"""
CHOICES = "action wait; action drop when n > 1 { n' = n - 1; cost 0.5; duration 0 }; cost n per time;"


@pytest.mark.parametrize(
    ("rest", "kind"),
    [
        ("cost n per time; expect average cost", "ctmc"),
        ("cost n per time; expect cost discount 0.5", "ctmc"),
        ("cost 1 per time; expect cost until n == 3", "ctmc"),
        ("cost n per time; terminal n == 3 cost 5; expect cost horizon 1.5", "ctmc"),
        ("expect probability reach n == 3 horizon 1.5", "ctmc"),
        (f"{CHOICES} minimize average cost", "ma"),
        (f"{CHOICES} minimize cost discount 0.5", "mdp"),
    ],
)
def test_an_export_has_the_same_value_in_storm_and_imported_again(rest, kind):
    model = mdpspec.loads(QUEUE + rest)
    text, asked, expected = export_prism(model), export_property(model), model.solve().start
    assert f"\n{kind}\n" in text
    assert value(text, asked) == pytest.approx(expected, rel=1e-5)
    assert storm_estimate(text, asked) == pytest.approx(expected, rel=1e-4)


def test_a_final_reward_is_exported_as_an_instantaneous_one():
    """Storm 2.0 gives the value at twice the time here, so the reference is the matrix exponential."""
    model = mdpspec.loads(QUEUE + "final reward n; expect reward horizon 1.5")
    rates = np.diag([2] * 3, 1) + np.diag([3] * 3, -1)
    expected = expm(1.5 * (rates - np.diag(rates.sum(axis=1))))[0] @ range(4)
    assert export_property(model) == "R=? [ I=1.5 ]\n"
    assert value(export_prism(model), export_property(model)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("cost n per time; expect cost horizon 1 discount 0.5", "with a discount"),
        ("terminal n == 0 cost 5; expect cost horizon 1", "a terminal and pays"),
        ("cost n per time; final cost n; expect cost horizon 1", "both a `final reward` and others"),
        (f"{CHOICES} measure busy: 1 per time; minimize average cost subject to busy <= 2", "`subject to`"),
    ],
)
def test_what_no_property_expresses_is_refused(rest, words):
    with pytest.raises(mdpspec.UsageError, match=words):
        export_prism(mdpspec.loads(QUEUE + rest))
