"""Random games against exact values. `MDPSPEC_GAMES=500 pytest` tries so many of each kind."""

import os
from fractions import Fraction

import pytest

import mdpspec
from tests.games.random_games import KINDS, random_game

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")

SEEDS = range(int(os.environ.get("MDPSPEC_GAMES", 12)))
ROUNDING = 1e-13  # A spec's 0.1 is not quite a tenth.


def assert_within_bounds(solution, exact, leeway=1):
    for value, error, truth in zip(solution.values.tolist(), solution.errors.tolist(), exact, strict=True):
        assert value == truth or abs(value - truth) <= leeway * error + ROUNDING * max(1, abs(value))


def reported(game, solution, theirs):
    """Return the chances of the reported actions, in the states of one side."""
    return {
        s: [int(solution.action(s=s) == f"a{s}_{a}") for a in range(len(state))]
        for s, state in enumerate(game.states)
        if isinstance(state, list) and (s in game.theirs) == theirs
    }


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_value_is_exact_and_each_side_s_actions_guarantee_it(seed, kind):
    game = random_game(seed, kind)
    model = mdpspec.loads(game.text)
    solution = model.solve()
    assert_within_bounds(solution, game.values())
    if kind != "horizon":  # There the actions change from step to step.
        for theirs in (False, True):
            assert_within_bounds(solution, game.values(reported(game, solution, theirs)), leeway=3)

    theirs = seed % 2 == 1 and bool(game.theirs)
    even = {s: [Fraction(1, len(each))] * len(each) for s, each in reported(game, solution, theirs).items()}
    assert_within_bounds(model.solve(**{"opponent" if theirs else "policy": "uniform"}), game.values(even))
