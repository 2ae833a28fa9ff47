"""Properties, as text and from a file."""

import math

import pytest

from tests.prism.helpers import imported, loaded, refusal, value

# From 0, `safe` goes to 3 in three steps. `bold` goes there at once, or to the trap 4.
MODEL = """mdp
module m
  x : [0..4];
  [safe] x<3 -> (x'=x+1);
  [bold] x=0 -> 0.75 : (x'=3) + 0.25 : (x'=4);
endmodule
label "home" = x=3;
rewards "time" [safe] true : 2; [bold] true : 1; endrewards
rewards "cost" x=3 : 1; x=4 : 5; endrewards
"""


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ('Pmin=? [ F "home" ]', 0.75),
        ('P max =?[F"home"];', 1),
        ('Pmax=? [ x!=1 U "home" ]', 0.75),
        ('Pmax=? [ F<=3 "home" ]', 1),
        ('Pmax=? [ F<3 "home" ]', 0.75),
        ("Pmax=? [ F<=0 x=0 ]", 1),
        ("Pmax=? [ F<1 x>0 ]", 0),
        ("Pmax=? [ F<=K (x=3) ]", 0.75),
        ("Pmax=? [ true U<=K+1 x=3 ]", 1),
        ("Pmax=? [ F<=max(K, 3) x=3 ]", 1),
        ('Pmax=? [ F<=(2*K) !"far" & x>0 ]', 1),
        ('Rmin=? [ F "home" ]', 6),
        ('R{"time"}max=? [ F "home" ]', math.inf),
        ('R{"time"}min=? [ F "far" ]', 1),
        ("R{1}max=? [ C ]", 6),
        ('R[exp]{"cost"}max=? [ C<=3 ]', 4),
        ('R [ exp ] min=? [ F "home" ]', 6),
        ('T[exp]min=? [ F "home" ]', 3),
        ("R{K}max=? [ C<=3 ]", 4),
        ('R{"cost"}min=? [ C<=0 ]', 0),
        ('R{"cost"}max=? [ S ]', 2),
        ('R{"cost"}min=? [ LRA ]', 1),
        ('Tmin=? [ F "home" ]', 3),
        ('filter(state, Pmin=? [ F "home" ], "init")', 0.75),
        ('Pmin=? [ F "home" {"init"}{max} ]', 0.75),
        ('Pmin=? [ ((F ("home"))) ]', 0.75),
        ('(Pmax=? [ (x!=1 U "home") ])', 0.75),
        ("Pmax=? [ F<=floor(K/2) x=1 ]", 1),
        ("Pmax=? [ x=0 ]", 1),
        ("Pmin=? [ G x<4 ]", 0.75),
        ("Pmax=? [ G (x!=3) ]", 0.25),
        ("Pmax=? [ G<=2 x!=3 ]", 1),
        ("Pmax=? [ G[3,9] x!=3 ]", 0.25),
        ("Pmin=? [ G[1,2] x!=0 ]", 1),
        ("Pmax=? [ !(F x=3) ]", 0.25),
        ("Pmin=? [ !(G x<4) ]", 0),
        ("Pmax=? [ X x=4 ]", 0.25),
        ("Pmax=? [ X x=0 ]", 0),
        ("Pmax=? [ F=2 x=2 ]", 1),
        ("Pmax=? [ F[3,3] x=2 ]", 0),
        ("Pmin=? [ G=1 x!=4 ]", 0.75),
        ("Pmax=? [ F[2,5] x=1 | x=4 ]", 0.25),
        ("Pmax=? [ x!=3 U[2,3] x=3 ]", 1),
        ("Pmax=? [ x!=1 & x!=3 U=2 x=3 ]", 0),
        ("Pmax=? [ F>=0 x=4 ]", 0.25),
        ("Pmax=? [ F>=K x=2 ]", 1),
        ("Pmax=? [ F>K x=2 ]", 0),
        ("Pmax=? [ x!=3 U>=2 x=3 ]", 1),
        ("Pmax=? [ x!=1 & x!=3 U>=2 x=3 ]", 0),
        ("Pmax=? [ G>=1 x>2 ]", 1),
        ("Pmin=? [ G>2 x=3 ]", 0.75),
        ("Pmax=? [ F^{steps<3} x=3 ]", 0.75),
        ("Rmin=? [ x!=4 U x=3 ]", 6),
        ("Rmin=? [ x!=1 U x=3 ]", math.inf),
        ("Pmin=? [ x!=3 W x=1 ]", 0.25),
        ("Pmax=? [ x<2 W x=2 ]", 1),
        ("Pmin=? [ x=2 R x!=3 ]", 0.25),
        ("Pmax=? [ x=3 R x!=3 ]", 0.25),
        ("Pmax=? [ !(x<3 U x=3) ]", 0.25),
        ('R{"cost"}max=? [ I=1 ]', 2),
        ('R{"time"}max=? [ I=1 ]', 0),
        ('R{"cost"}max=? [ Cdiscount=1/2 ]', 2),
        ('R{"time"}max=? [ C<=2 discount=0.5 ]', 3),
        ('R{"time"}max=? [ C<3 ]', 4),
        ("Smax=? [ x=4 ]", 0.25),
        ('LRAmin=? [ "home" ]', 0.75),
        ('P>=0.5 [ F "home" ]', 0.75),
        ('"init" => P<0.5 [ F "home" ]', 1),
        ('R{"time"}<3 [ C ]', 6),
        ('filter(printall, Pmin=? [ F "home" ])', 0.75),
        ('Pmin=? [ F "home" {"init"}{min}{max} ]', 0.75),
        ("filter(state, Rmin=? [ C ], x=2)", 2),
    ],
)
def test_values(asked, expected):
    assert value(MODEL, asked, 'const int K = 2; label "far" = x>2;') == pytest.approx(expected)


FILE = """
const int B;  // needed by one property alone
"sure": A [ F "home" ];
"time": R{"time"}min=?
   [ F "home" ]   // no semicolon
"odd": Pmax=? [ F^{rew{"time"}<=4} "home" @ ];
"cost": R{"cost"}max=? [ S ] Pmin=? [ F "home" ];;
"soon": Pmax=? [ F<=B "home" ]
"""


@pytest.mark.parametrize(("asked", "expected"), [("time", 6), ('"cost"', 2), ("5", 0.75)])
def test_only_the_property_asked_for_matters(asked, expected):
    assert value(MODEL, asked, FILE) == pytest.approx(expected)


def test_the_files_own_constants_count():
    assert value(MODEL, "soon", FILE, B=1) == pytest.approx(0.75)
    assert "--set B=" in refusal(MODEL, "soon", FILE).hint


def test_each_supported_property_becomes_an_objective():
    result = imported(MODEL, None, FILE)
    values = {name: loaded(result, name).solve().start for name in result.properties}
    assert values == pytest.approx({"time": 6, "property_5": 0.75})
    assert list(result.others) == ["cost"]
    assert loaded(result.others["cost"], "cost_").solve().start == pytest.approx(2)
    left_out = [(warning.message.split()[0], warning.span.line) for warning in result.warnings]
    assert left_out == [("`sure`", 3), ("`odd`", 6), ("`soon`", 2)]


def test_a_strategy_operator_begins_a_new_property():
    listed = 'Pmin=? [ F "home" ]\n[[*]] Pmax=? [ F "home" ]\nPmax=? [ F x=4 ]'
    assert list(imported(MODEL, None, listed).properties) == ["property_1", "property_3"]


def test_a_file_with_nothing_supported_is_refused():
    assert "CTL" in refusal(MODEL, None, 'E [ F "home" ]').message


def test_with_no_property_the_objective_is_deadlock():
    result = imported(MODEL)
    assert [warning.code for warning in result.warnings] == ["prism-no-property"]
    assert loaded(result).solve().start == 1


def test_an_unknown_name_gets_a_suggestion():
    assert "`time`" in refusal(MODEL, "tiem", FILE).hint


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ("Pmax=? [ F G (x=3) ]", "LTL"),
        ("Pmax=? [ (G x<4) & (F x=2) ]", "full LTL"),
        ("Rmax=? [ G x<4 ]", "not co-safe"),
        ("Pmax=? [ x=0 U x=1 U x=2 ]", "without brackets"),
        ("Pmax=? [ x = (F x=1) ]", "cannot take a path formula"),
        ("Pmax=? [ X<=2 x=1 ]", "`X` with a bound"),
        ("Smax=? [ F x=1 ]", "cannot stand in a condition"),
        ('Rmax=? [ C{"time"}<=3 ]', "reward bounds on `C`"),
        ('Rmax=? [ F{"time"}<=3 x=1 ]', "a reward bound on `F`"),
        ("Pmax=? [ F steps<=3 x=1 ]", "outside `^{...}`"),
        ("Pmax=? [ F>=1,<=3 x=1 ]", "several bounds"),
        ("Pmax=? [ x=0 U[2,1] x=1 ]", "empty"),
        ("Pmax=? [ F P>0.5 [ F x=1 ] ]", "nested"),
        ('Pmax=? [ F x=filter(max, x, "init") ]', "nested"),
        ('Pmax=? [ F "it" ]', "refer to others"),
        ("E [ F x=1 ]", "CTL"),
        ("[[*]] Pmax=? [ F x=1 ]", "strategy operator"),
        ('R{"time"}/{"cost"}max=? [ S ]', "ratios"),
        ('R[var]{"time"}min=? [ F x=1 ]', "variances"),
        ("R[exp]min=? [ F x=1 || F x=2 ]", "conditional"),
        ("P[exp]min=? [ F x=1 ]", "modifier"),
        ("P(fair)>=1 [ F x=1 ]", "modifier"),
        ('Pmax=? [ HOA: { "a.hoa", "p" <- x=1 } ]', "HOA"),
        ("quantile(k, Pmax>0.5 [ F<=k x=1 ])", "quantile"),
        ("P>=2 [ F x=1 ]", "from 0 to 1"),
        ("x=0", "without `P`"),
        ("P>0 [ F x=1 ] & !P>0 [ F x=2 ]", "expressions over properties"),
        ("multi(Rmax=? [ S ], P>=1 [ F x=3 ])", "not all averaged"),
        ("Pmax=? [ F x=1 || F x=2 ]", "conditional"),
        ("1 - Pmax=? [ F x=1 ]", "expressions over properties"),
        ("Pmax=? [ F x=1 ] / 2", "expressions over properties"),
        ("filter(max, Pmax=? [ F x=1 ])", "`filter`"),
        ("filter(max, Pmax=? [ F x=1 ], x>1)", "`filter`"),
        ("filter(+, Pmax=? [ F x=1 ], x=9)", "no state"),
        ('filter(count, Pmax=? [ F x=1 ], "init")', "`filter(count"),
        ("Pmax=? [ F x=1 {x>2} ]", "`filter`"),
        ("Rmax=? [ F<=2 x=1 ]", "step bound"),
        ("P=? [ F x=1 ]", "depends on the choices"),
        ("Pmax=? [ C<=2 ]", "only with `R`"),
        ("Pmax=? [ F<0 x=1 ]", "fewer than 0"),
        ("Pmax=? [ F<=x x=1 ]", "constant"),
        ("Pmax=? [ F<=1.5 x=1 ]", "integer"),
        ("Pmax=? [ F x ]", "Boolean"),
        ('Pmax=? [ F "hoem" ]', '`"hoem"` is not declared'),
        ('R{"fuel"}max=? [ C ]', 'no reward structure "fuel"'),
        ("R{3}max=? [ C ]", "no reward structure number 3"),
        ("Pmax=? [ F x=1 + ]", "`]` cannot stand here"),
    ],
)
def test_refusals_name_the_cause_and_the_line(asked, words):
    found = refusal(MODEL, "it", f'// first line\n"it": {asked};')
    assert words in found.message
    assert (found.source.name.endswith("properties"), found.span.line) == (True, 2)
