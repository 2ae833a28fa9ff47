"""`multi(...)`, whose bounds become `subject to`."""

from pathlib import Path

import pytest

import mdpspec
from tests.prism.helpers import CASES, imported, loaded, storm_estimate, value

# `rush` is quick and may crash. A crash is mended, so reaching it settles nothing.
ROAD = """mdp module car x : [0..3]; hurt : bool;
[walk] x<3 & !hurt -> (x'=x+1);
[rush] x<3 & !hurt -> 0.8 : (x'=min(x+2, 3)) + 0.2 : (hurt'=true);
[mend] hurt -> (hurt'=false);
[rest] x=3 -> true;
endmodule
label "home" = x=3;
rewards "time" [walk] true : 3; [rush] true : 1; [mend] true : 1; endrewards
rewards "fuel" [rush] true : 2; endrewards
"""


@pytest.mark.parametrize(
    "parts",
    [
        'R{"time"}min=? [ C ], R{"fuel"}<=2 [ C ]',
        'R{"fuel"}<=2 [ C<=2 ], R{"time"}min=? [ C<=2 ]',
        'R{"time"}min=? [ C ], P<=0.25 [ F hurt ]',
        'R{"time"}min=? [ F "home" ], P>=0.9 [ G !hurt ]',
        'R{"time"}min=? [ C ], R{"fuel"}<1 [ F x>=2 ]',
        'Pmax=? [ F<=2 "home" ], P>=0.9 [ !hurt U "home" ]',
        'Pmax=? [ G !hurt ], R{"time"}<=6 [ C ]',
        'Pmin=? [ F hurt ], R{"time"}<=2.5 [ C<=1 ], P>=0.5 [ F<=2 "home" ]',
    ],
)
def test_the_optimum_is_storms(parts):
    assert value(ROAD, f"multi({parts})") == pytest.approx(storm_estimate(ROAD, f"multi({parts})"), rel=1e-3)


def test_a_target_that_holds_at_the_start_is_reached():
    assert value(ROAD, 'multi(Pmax=? [ F x=0 ], R{"time"}<=6 [ C ])') == pytest.approx(1)


def test_averages():
    model = """mdp module m x : bool; [work] true -> (x'=true); [idle] true -> (x'=false); endmodule
    rewards "pay" [work] true : 8; endrewards"""
    assert value(model, 'multi(R{"pay"}max=? [ S ], S<=0.25 [ x ])') == pytest.approx(2)


def test_parts_that_are_summed_alike_add_no_variable():
    text = imported(ROAD, 'multi(R{"time"}min=? [ C ], R{"fuel"}<=2 [ C ])').text
    assert text.count("state ") == 2 and "subject to fuel <= 2" in text


HIRE = Path(CASES, "hire.nm").read_text()


def test_with_no_question_every_part_is_a_condition():
    solution = loaded(imported(HIRE, 'multi(P>=0.9 [ F "ok" ], R{"money"}<=35 [ C ])')).solve()
    assert [each.met for each in solution.constraints] == [True, True]
    with pytest.raises(mdpspec.SpecError, match="cannot"):
        value(HIRE, 'multi(P>=0.9 [ F "ok" ], R{"money"}<=30 [ C ])')


def test_a_bound_that_a_policy_can_exceed_without_limit_can_be_met():
    model = """mdp module m x : bool; [spin] !x -> true; [stop] !x -> (x'=true); endmodule
    rewards [spin] true : 1; endrewards"""
    assert value(model, "multi(R>=5 [ C ], P>=1 [ F x ])") == 0


def test_a_strict_bound_gets_a_warning():
    [warning] = imported(HIRE, 'multi(P>0 [ F "ok" ], R{"money"}<=35 [ C ])').warnings
    assert "`>` is read as `>=`" in warning.message


def test_several_questions_give_a_spec_for_tradeoff():
    result = imported(HIRE, 'multi(R{"money"}min=? [ C ], Pmax=? [ F "ok" ])')
    assert "`mdpspec tradeoff SPEC --maximize reached`" in result.warnings[0].hint
    points = loaded(result).tradeoff(maximize=["reached"]).points
    corners = [figure for point in points for figure in (point["objective"], point["reached"])]
    assert corners == pytest.approx([10, 0.6, 15, 0.75, 1610 / 39, 38 / 39])


def test_the_advice_names_every_axis_and_says_that_bounds_are_left_out():
    parts = 'P<=0.5 [ F s=3 ], Pmax=? [ F "ok" ], R{"money"}min=? [ C ], Pmin=? [ F s=2 ]'
    [warning] = imported(HIRE, f"multi({parts})").warnings
    assert "--maximize objective --minimize money --minimize reached`" in warning.hint
    assert "leaves out the bounds" in warning.hint


@pytest.mark.parametrize(
    "asked",
    [
        "Pmax=? [ X hurt ]",
        "Pmax=? [ F=2 x=2 ]",
        "Pmax=? [ F>=2 hurt ]",
        "Pmin=? [ G[2,3] !hurt ]",
        "Pmax=? [ F (hurt & X X hurt) ]",
        'Pmax=? [ F{"fuel"}<=2,<=2 "home" ]',
        'R{"wear"}max=? [ I=1 ]',
        'R{"time"}min=? [ F (x>0 & F "home") ]',
    ],
)
def test_a_part_has_the_value_that_it_has_alone(asked):
    model = ROAD + 'rewards "wear" hurt : 5; x=1 : 0.5; endrewards'
    assert value(model, f"multi({asked}, P>=0 [ F hurt ])") == pytest.approx(value(model, asked))


def test_a_markov_automaton():
    model = Path(CASES, "courier.ma").read_text()
    assert value(model, 'multi(Pmax=? [ F s=3 ], P>=0.85 [ F "done" ])') == pytest.approx(0.35)
    assert value(model, "multi(Tmin=? [ F s>3 ], P>=0.85 [ G s!=4 ])") == pytest.approx(1.57)
