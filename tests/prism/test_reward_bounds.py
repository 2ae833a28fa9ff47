"""Bounds on the reward that a path has earned, such as `F{"energy"}<=5`."""

import operator
import os
from fractions import Fraction
from pathlib import Path
from random import Random

import pytest
from pytest import approx

import mdpspec
from mdpspec.interop.prism.frontend import pins
from tests.prism.helpers import CASES, imported, loaded, refusal, storm_estimate, value
from tests.prism.path_oracle import RandomModel

ROVER = Path(CASES, "rover.nm").read_text()
RELATIONS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt}
WALK = (
    "dtmc const int B = 3; const int C = 1; module m s : [0..3]; [go] s<3 -> (s'=s+1); endmodule rewards {} endrewards"
)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MDPSPEC_FORMULAS", 30))))
def test_random_bounds_agree_with_their_meaning_on_each_path(seed, monkeypatch):
    random, kind = Random(seed), ("mdp", "dtmc", "ctmc")[seed % 3]
    monkeypatch.setattr(pins, "LONG", random.choice([pins.LONG, 1]))
    unit = random.choice([1, Fraction(1, 2), Fraction(3, 10)])
    model, best = RandomModel(random, kind, [0, unit, 2 * unit, 3 * unit]), random.choice([min, max])
    if kind == "ctmc":
        model.state_rewards = [0] * len(model.state_rewards)
    relation, level = random.choice(list(RELATIONS)), random.randrange(12) * unit / Fraction(random.choice([1, 2]))
    first = 0 if kind == "ctmc" else random.choice([0, 0, 2])
    bounds = f'{{"r"}}{relation}{level}' + f",>={first}" * bool(first)
    shape = random.choice(['F{} "b"', '"a" U{} "b"', 'G{} !"b"'])

    def holds(word, totals):
        reached = any(
            "b" in word[i]
            and RELATIONS[relation](totals[i], level)
            and ("U" not in shape or all("a" in w for w in word[:i]))
            for i in range(first, len(word))
        )
        return reached != ("G" in shape)

    asked = f"P{best.__name__}=? [ {shape.format(bounds)} ]"
    assert value(model.text, asked) == approx(model.optimum(best, holds)), asked


@pytest.mark.parametrize(
    "path",
    [
        'F{"energy"}<=5 "ridge"',
        'F^{rew{"energy"}<6,steps<=3} "ridge"',
        'F{"energy"}>=7,{"energy"}<=9 "base"',
        'F rew{"energy"}<4 "base"',
    ],
)
def test_the_value_is_storms(path):
    assert value(ROVER, f"Pmax=? [ {path} ]") == approx(storm_estimate(ROVER, f"Pmax=? [ {path} ]"), rel=1e-5)


@pytest.mark.parametrize(
    ("rewards", "total"),
    [
        ("true : 0.1;", "0.3"),
        ("true : 12345678.901; s=0 : 0.1;", "37037036.803"),
        ("true : s/4; [go] s>0 : 1;", "2.75"),
        ("[go] true : s=1 ? 0.5 : 0.2*s;", "0.9"),
        ("true : max(s, 0.5) + 1/3;", "4.5"),
        ("[go] true : 2.0; true : 4.0;", "18"),
    ],
)
def test_fractions_are_counted_exactly(rewards, total):
    found = [value(WALK.format(rewards), f"P=? [ F{{1}}{relation}{total} s=3 ]") for relation in ("<", "<=")]
    assert found == [0, 1]


@pytest.mark.parametrize(("bound", "expected"), [("<3.5", 1), ("<=2.5", 0), (">2.5", 1), (">=3.5", 0)])
def test_a_bound_between_two_whole_rewards(bound, expected):
    assert value(WALK.format("[go] true : 1;"), f"P=? [ F{{1}}{bound} s=3 ]") == expected


@pytest.mark.parametrize("kind", ["dtmc", "mdp"])
def test_a_deadlock_goes_on_earning_its_state_reward(kind):
    assert value(WALK.format("[go] true : 1; s=3 : 1;").replace("dtmc", kind), "Pmax=? [ F{1}>=9 s=3 ]") == 1


def test_an_interval():
    assert [value(WALK.format("true : 2;"), f"P=? [ F{{1}}[3,5] s={s} ]") for s in (1, 2, 3)] == [0, 1, 0]


def test_whole_bounds_and_rewards_stay_parameters():
    result = imported(WALK.format("true : C;"), "P=? [ F{1}<=B s=3 ]")
    assert [loaded(result, **given).solve().start for given in ({}, {"B": 2}, {"B": 6, "C": 2})] == [1, 0, 1]
    with pytest.raises(mdpspec.SpecError, match="reward_is_negative"):
        loaded(result, C=-1).solve()


def test_a_constant_that_has_set_the_unit_cannot_be_set_later():
    with pytest.raises(mdpspec.MdpError, match="`C`"):
        loaded(imported(WALK.format("true : C/2;"), "P=? [ F{1}<=B s=3 ]"), C=3)


@pytest.mark.parametrize(
    ("model", "path", "words"),
    [
        (WALK.format("true : -1;"), "F{1}<=2 s=3", "must not be negative"),
        (WALK.format("true : 1-s;"), "F{1}<=2 s=3", "must not be negative"),
        (WALK.format("true : 1/(s+1);"), "F{1}<=2 s=3", "multiples of one unit"),
        (WALK.format("true : 1;"), "F{1}<=(-2) s=3", "must not be negative"),
        (WALK.format("true : 1;"), "F{1}<=1e300 s=3", "a reward bound of over"),
        (WALK.format("true : 1;"), "F{1}<=(1e308*10*0) s=3", "must be a number"),
        (WALK.format("true : 1;"), "F{1}[3,2] s=3", "empty"),
        (WALK.format("true : 1;"), "F{1}<=s s=3", "constant"),
        (WALK.format("true : 1;"), 'F{"fuel"}<=2 s=3', 'no reward structure "fuel"'),
        (WALK.format("true : 1;"), "F (s=1 & F{1}<=2 s=3)", "in an LTL formula"),
        (WALK.format("true : 1;").replace("dtmc", "ctmc"), "F{1}<=2 s=3", "states in continuous time"),
    ],
)
def test_refusals(model, path, words):
    found = refusal(model, f"P=? [ {path} ]")
    assert words in found.message and found.span
