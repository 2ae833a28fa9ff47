"""Co-safe LTL formulas and their negations, in `P` and in `R`."""

import math
import os
import time
from pathlib import Path
from random import Random

import pytest
from click.testing import CliRunner
from pytest import approx

import mdpspec
from mdpspec.cli import main
from tests.prism.helpers import CASES, imported, loaded, refusal, saved, value
from tests.prism.path_oracle import RandomModel, is_co_safe, random_formula, verdicts, written

ROVER = Path(CASES, "rover.nm").read_text()
LINE = """dtmc const int K = 2; module m s : [0..3]; [] s<3 -> (s'=s+1); [] s=K+9 -> true; endmodule
rewards true : 1; endrewards"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("MDPSPEC_FORMULAS", 45))))
def test_random_formulas_agree_with_their_meaning_on_each_path(seed):
    random, kind = Random(seed), ("mdp", "dtmc", "ctmc")[seed % 3]
    model, best = RandomModel(random, kind), random.choice([min, max])
    while True:
        formula = random_formula(random, 3, has_bounds=kind != "ctmc")
        path = f"{best.__name__}=? [ {written(formula)} ]"
        if is_co_safe(formula) or is_co_safe(formula, False):
            break
        assert "full LTL" in refusal(model.text, f"P{path}").message

    def holds(word, _):
        confirmed, refuted = verdicts(formula, word)[0]
        return confirmed < math.inf if is_co_safe(formula) else refuted == math.inf

    def reward(word, totals):
        confirmed = verdicts(formula, word)[0][0]
        return totals[confirmed] if confirmed < math.inf else math.inf

    assert value(model.text, f"P{path}") == approx(model.optimum(best, holds)), path
    if formula[0] in "FU" and formula[1] != (0, None):
        assert "step bound" in refusal(model.text, f"R{path}").message
    elif is_co_safe(formula):
        assert value(model.text, f"R{path}") == approx(float(model.optimum(best, reward))), path
    else:
        assert "not co-safe" in refusal(model.text, f"R{path}").message


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ('Pmax=? [ F ("ridge" & F "base") ]', 0.6365007720887661),
        ('Pmax=? [ F "ridge" & F "base" ]', 0.6365007720887661),
        ('Pmin=? [ !F ("ridge" & F ("base")) ]', 1 - 0.6365007720887661),
        ('Pmin=? [ G ("ridge" => G !"base") ]', 1 - 0.6365007720887661),
        ('Pmax=? [ F ("camp" & (F "base")) ]', 0.9375),
        ('R{"energy"}min=? [ F (("ridge" | broken) & (F ("base" | broken))) ]', 7.269984558224678),
        ('multi(Pmax=? [ F ("ridge" & F "base") ], P>=0 [ X X broken ])', 0.6365007720887661),
    ],
)
def test_a_model_with_cycles(asked, expected):
    assert value(ROVER, asked) == approx(expected)


@pytest.mark.parametrize(
    ("path", "steps"),
    [("true", 0), ("X true", 1), ("!(X false)", 1), ("(X X true) U s=1", 2), ("X (s=1 ? X X s=3 : false)", 3)],
)
def test_rewards_count_until_the_last_state_that_the_formula_reads(path, steps):
    assert value(LINE, f"R=? [ {path} ]") == steps


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("(F<=2 s=3) U s=2", 0),
        ("F (s<2 & F<=2 s=3)", 1),
        ("(G<=2 s<3) U s=2", 0),
        ("G (s<2 => F<=2 s=3)", 0),
        ("G (s<2 => F<=3 s=3)", 1),
    ],
)
def test_deadlines_that_overlap(path, expected):
    assert value(LINE, f"P=? [ {path} ]") == expected


def test_each_initial_state_starts_the_automaton_afresh():
    model = LINE + " init s<3 endinit"
    assert value(model, 'filter(avg, P=? [ F (s=1 & X s=2) ], "init")') == approx(2 / 3)
    assert value(model, 'filter(max, R=? [ F (s=2 & X s=3) ], "init")') == 3


def test_a_state_whose_rates_are_all_0_is_a_deadlock_with_a_self_loop():
    model = "ctmc module m s : [0..1]; [] true -> 2-2*s : (s'=1); endmodule"
    assert value(model, "T=? [ X X X s=1 ]") == approx(2.5)


def test_a_markov_automaton_takes_one_step_for_each_move():
    model = Path(CASES, "courier.ma").read_text()
    assert value(model, 'Pmax=? [ X X (s=3 & X "done") ]') == approx(0.7)
    assert value(model, 'Tmin=? [ F (s=2 & F "done") ]') == approx(2)


def test_a_policy_cannot_see_the_automaton_of_a_pomdp():
    model = """pomdp observables t endobservables
    module m t : [0..3]; c : bool; win : bool;
    [toss] t=0 -> 0.5 : (t'=1) & (c'=true) + 0.5 : (t'=1); [wait] t=1 -> (t'=2);
    [yes] t=2 -> (t'=3) & (win'=c); [no] t=2 -> (t'=3) & (win'=!c); endmodule"""
    asked = "Pmax=? [ X ((c & X X win) | (!c & X X (win & t=3))) ]"
    assert loaded(imported(model, asked)).solve().start == approx(0.5)


@pytest.mark.parametrize(
    "path", ["F (s=1 & X=1)", "F s=1 & G>0 & F=1", "s<X U s=X", "F s=X-G+1", "F s=X - 0", "F s=G^2"]
)
def test_the_letters_of_operators_can_still_be_names(path):
    assert value(LINE + " const F = 1; const G = 1; const X = 1;", f"P=? [ {path} ]") == 1


def test_a_step_bound_that_is_built_into_the_automaton_cannot_be_set_later():
    result = imported(LINE, "P=? [ F (s=1 & F<=K s=3) ]")
    assert loaded(result).solve().start == 1
    with pytest.raises(mdpspec.MdpError, match="`K`"):
        loaded(result, K=1)


@pytest.mark.parametrize(("level", "status"), [(0.6, 1), (0.7, 0)])
def test_a_threshold_is_checked_where_the_automaton_starts(level, status):
    with saved(spec=imported(ROVER, f'P<={level} [ F ("ridge" & F "base") ]').text) as (path,):
        assert CliRunner().invoke(main, ["verify", str(path)]).exit_code == status


@pytest.mark.parametrize(
    "path",
    ["G (s=1 => F<=200 s=2)", "X " * 200 + "s=3", "".join(f"F (s<={i} & " for i in range(20)) + "true" + ")" * 20],
)
def test_long_formulas_whose_automata_are_small(path):
    assert value(LINE, f"P=? [ {path} ]") == 1


@pytest.mark.parametrize(
    "path",
    ["X " * 3000 + "s=1", "F (s=1 & F<=1000000000 s=2)", " & ".join(f"(F s={i})" for i in range(40))],
    ids=["deep", "bound", "wide"],
)
def test_a_large_automaton_is_refused_quickly(path):
    began = time.process_time()
    assert "whose automaton" in refusal(LINE, f"P=? [ {path} ]").message
    assert time.process_time() - began < 5
