from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import mdpspec
from mdpspec import from_gymnasium
from tests.results.helpers import load

STANDS = ["red", "green", "yellow", "blue", "aboard"]


@pytest.mark.parametrize(
    ("name", "environment", "number"),
    [
        ("frozen_lake", "FrozenLake8x8", lambda s: 8 * s["row"] + s["col"]),
        ("cliff_walking", "CliffWalking", lambda s: 12 * s["row"] + s["col"]),
        (
            "taxi",
            "Taxi",
            lambda s: 100 * s["row"] + 20 * s["col"] + 4 * STANDS.index(s["passenger"]) + STANDS.index(s["target"]),
        ),
    ],
)
def test_gymnasiums_tables_give_the_values_of_the_specs(name, environment, number):
    discount = 1.0 if name == "cliff_walking" else 0.99
    [newest] = [key for key in gymnasium.registry if key.startswith(f"{environment}-v")][-1:]
    theirs, ours = from_gymnasium(gymnasium.make(newest), discount).solve(), load(name, GAMMA=discount).solve()
    numbers = [number(ours.result.model.states.state(row)) for row in ours.result.known]
    assert theirs.values[numbers] == pytest.approx(ours.values, rel=1e-5)
    assert theirs.start == pytest.approx(ours.start, rel=1e-5)


def test_a_table_takes_other_objectives():
    lake = from_gymnasium(gymnasium.make("FrozenLake8x8-v1"), reach=[63], horizon=200)
    assert lake.solve().start == pytest.approx(load("frozen_lake_deadline").solve().start, rel=1e-5)


def test_termination_ends_the_episode_though_the_state_goes_on():
    class Table:
        P = ({0: [(0.5, 0, 1.0, True), (0.5, 0, 1.0, False)]},)

    assert from_gymnasium(Table()).solve().values == pytest.approx([2])


@pytest.mark.parametrize(
    "table", [{0: {0: [(1.0, 3, 0, False)]}}, {0: {0: [(1.0, 0)]}}, {}, {1: {0: [(1.0, 0, 0, False)]}}]
)
def test_a_wrong_table_is_refused(table):
    with pytest.raises(mdpspec.UsageError):
        from_gymnasium(type("Table", (), {"P": table})())


def test_an_environment_without_a_table_is_refused():
    with pytest.raises(mdpspec.UsageError, match="has no table"):
        from_gymnasium(gymnasium.make("CartPole-v1"))


def make(name, **keywords):
    return gymnasium.make([key for key in gymnasium.registry if key.startswith(f"{name}-v")][-1], **keywords)


@pytest.mark.parametrize("nowhere", [None, -1, 0, 1, 7])
@pytest.mark.parametrize("start", [None, [0.5, 0.5, 0]])
def test_the_next_state_of_an_ending_is_not_read(nowhere, start):
    table = {
        0: {0: [(1.0, 0, 1, True)], 1: [(0.5, 2, 0, False), (0.5, nowhere, 0, True)]},
        1: {0: [(1.0, 1, 3, True)]},
        2: {0: [(np.float32(0.7), 2, 10, True), (np.float32(0.3), nowhere, 0, True)]},
    }
    model = from_gymnasium(SimpleNamespace(P=table, initial_state_distrib=start))
    assert model.solve().values == pytest.approx([3.5, 3, 7])


class Doubled(gymnasium.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        table = env.unwrapped.P
        self.P = [[[(p, s, 2 * r, d) for p, s, r, d in moves] for moves in table[state].values()] for state in table]

    def reward(self, reward):
        return 2 * reward


def test_the_outermost_table_counts():
    plain = from_gymnasium(make("FrozenLake"), 0.9).solve().start
    wrapped = wrappers.RecordEpisodeStatistics(Doubled(make("FrozenLake")))
    assert from_gymnasium(wrapped, 0.9).solve().start == pytest.approx(2 * plain)


class Steadied(gymnasium.Wrapper):
    """Half the time it does not slip, which gives no outcome that the table lacks."""

    def step(self, action):
        lake = self.unwrapped
        if lake.np_random.random() < 0.5:
            return self.env.step(action)
        moves = lake.P[lake.s][action]
        _, lake.s, reward, over = moves[len(moves) // 2]
        return lake.s, reward, over, False, {}


class Dropped(gymnasium.Wrapper):
    def reset(self, **keywords):
        self.env.reset(**keywords)
        self.unwrapped.s = 1
        return 1, {}


@pytest.mark.parametrize(
    ("differing", "words"),
    [
        (lambda: make("Taxi", fickle_passenger=True), "gave state"),
        (lambda: wrappers.TransformReward(make("FrozenLake8x8"), lambda r: 10 * r), "termination with reward 10"),
        (lambda: wrappers.ClipReward(make("Taxi"), -10, 10), "termination with reward 10"),
        (lambda: wrappers.StickyAction(make("CliffWalking"), 0.1), "gave state"),
        (lambda: Steadied(make("FrozenLake")), "the probability 0.3333"),
        (lambda: Dropped(make("FrozenLake")), "began in state 1"),
    ],
)
def test_an_environment_that_differs_from_its_table_is_refused(differing, words):
    with pytest.raises(mdpspec.UsageError, match=words):
        from_gymnasium(differing(), 0.9)
    assert from_gymnasium(differing(), 0.9, table_only=True).states.count > 1


@pytest.mark.parametrize(
    "same",
    [
        lambda: make("Taxi", is_rainy=True),
        lambda: make("CliffWalking", is_slippery=True),
        lambda: wrappers.FlattenObservation(make("FrozenLake", render_mode="human")),
    ],
)
def test_checking_accepts_a_true_table_and_leaves_the_environment_alone(same):
    env = same()
    before = env.unwrapped.np_random.bit_generator.state
    from_gymnasium(env, 0.9)
    assert env.unwrapped.np_random.bit_generator.state == before
    assert not hasattr(env.unwrapped, "s")
