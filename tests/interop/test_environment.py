import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mdpspec
from tests.results.helpers import load

WALK = "state n in 1..4\nstart { n = 1 }\naction stay\naction go when n < 4 { n' = n + 1; cost 2 }\n"


def episode_return(env, solution, seed):
    _, info = env.reset(seed=seed)
    total, step, over = 0.0, 0, False
    while not over:
        when = {} if solution.result.model.horizon is None else {"step": step}
        _, reward, over, _, info = env.step(env.actions.index(solution.action(info["state"] | when)))
        total, step = total + env.discount**step * reward, step + 1
    return total


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation", ["vector", "index"])
@pytest.mark.parametrize("name", ["gambler", "cleaning_robot", "student_chain", "taxi", "american_put", "taxicab"])
def test_gymnasium_accepts_the_environment(name, observation):
    check_env(load(name).to_gymnasium(observation=observation), skip_render_check=True)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("terminal n == 4 reward 100\nmaximize reward discount 0.5", -2 - 1 - 0.5 + 12.5),
        ("cost 1\nminimize cost until n == 4", -9),
        ("maximize cost horizon 2", 4),
        ("minimize reward horizon 2", 4),
        ("final reward 10 * n\nmaximize reward horizon 2 discount 0.9", -2 - 1.8 + 0.81 * 30),
        ("maximize probability reach n == 3 horizon 2", 1),
    ],
)
def test_the_best_episode_earns_the_value_with_more_as_better(ending, expected):
    model = mdpspec.loads(WALK + ending)
    assert episode_return(model.to_gymnasium(), model.solve(), 0) == pytest.approx(expected)
    assert abs(model.solve().start) == pytest.approx(abs(expected))


def test_random_episodes_earn_the_value_in_the_mean():
    model = load("american_put")
    env, solution = model.to_gymnasium(), model.solve()
    returns = [episode_return(env, solution, seed) for seed in range(300)]
    assert abs(np.mean(returns) - solution.start) < 4 * np.std(returns) / np.sqrt(300)


def test_no_state_space_is_built():
    text = (
        "state a[1..30] in 0..99\naction bump(i in 1..30) { for j in 1..30 { if i == j { a'[j] = (a[j] + 1) % 100 } } }"
    )
    env = mdpspec.loads(text + "\nmaximize reward discount 0.9").to_gymnasium()
    before, _ = env.reset(seed=0)
    after, *_ = env.step(4)
    assert np.flatnonzero(after != before).tolist() == [4]


def test_only_the_users_own_limit_truncates():
    endless = mdpspec.loads(WALK + "maximize reward discount 0.9").to_gymnasium(max_steps=2)
    timed = mdpspec.loads(WALK + "maximize reward horizon 2").to_gymnasium(max_steps=2)
    for env, last in [(endless, (False, True)), (timed, (True, False))]:
        env.reset()
        assert [env.step(0)[2:4], env.step(0)[2:4]] == [(False, False), last]
    assert timed.observation_space == gymnasium.spaces.MultiDiscrete([3, 4])
    with pytest.raises(gymnasium.error.ResetNeeded):
        timed.step(0)


def test_the_mask_holds_the_available_actions():
    env = load("gambler", GOAL=10).to_gymnasium()
    observation, info = env.reset(options={"state": {"capital": 7}})
    assert observation.tolist() == [7]
    assert [env.actions[action] for action in np.flatnonzero(info["action_mask"])] == ["bet(1)", "bet(2)", "bet(3)"]
    assert info["action_mask"][env.action_space.sample(info["action_mask"])]
    assert env.actions[env.step(env.actions.index("bet(5)"))[4]["taken"]] == "bet(1)"


def test_a_strict_environment_refuses_an_unavailable_action():
    env = mdpspec.loads(WALK + "maximize reward").to_gymnasium(strict=True)
    env.reset(options={"state": {"n": 4}})
    with pytest.raises(mdpspec.UsageError, match="`go` is not available in n=4"):
        env.step(1)
    with pytest.raises(mdpspec.UsageError, match="from 0 to 1"):
        env.step(2)


@pytest.mark.parametrize("state", [{"x": 3, "y": 3}, {"x": 9, "y": 1}, {"x": 1}, {"x": "a", "y": 1}])
def test_a_first_state_must_exist(state):
    with pytest.raises(mdpspec.UsageError):
        load("cleaning_robot").to_gymnasium().reset(options={"state": state})


def test_a_fault_is_told_with_its_place():
    env = mdpspec.loads("state n in 0..1\nstart { n = 1 }\naction go { n' = n + 1 }\nmaximize reward").to_gymnasium()
    env.reset()
    with pytest.raises(mdpspec.SpecError, match=r"model\.mdp:3:"):
        env.step(0)


@pytest.mark.parametrize(
    ("domain", "labels"),
    [
        ("[0.5, 2.5]", ["go(0.5)", "go(2.5)"]),
        ("0..10 by 5", ["go(0)", "go(5)", "go(10)"]),
        ("[n / 2]", ["go(0.0)", "go(0.5)", "go(1.0)"]),
        ("n..2", ["go(0)", "go(1)", "go(2)"]),
        ("[k for k in [1, 30] if k > n]", ["go(1)", "go(30)"]),
    ],
)
def test_the_actions_are_listed_from_their_domains(domain, labels):
    model = mdpspec.loads(f"state n in 0..2\naction go(a in {domain})\nreward n\nmaximize reward")
    assert model.to_gymnasium().actions == labels


def test_a_domain_that_reads_a_wide_variable_is_listed_by_its_bounds():
    model = mdpspec.loads("state n in 0..10 ** 9\naction go(a in 1..min(n, 3))\naction wait\nmaximize reward")
    assert model.to_gymnasium().actions == ["go(1)", "go(2)", "go(3)", "wait"]


ERRAND = "state n in 0..10 ** 6\nstart { n = 0 }\naction go { cost 1; n' = n + 1 }\nminimize cost until n == 2\n"


@pytest.mark.parametrize("risk", ["action quit { cost 1; end }", "action quit { cost 1; n' = 9 }\nterminal n == 9"])
def test_missing_the_goal_has_a_cost(risk):
    model = mdpspec.loads(ERRAND + risk)
    with pytest.raises(mdpspec.UsageError, match=r"(?s)on line [56].*miss_cost"):
        model.to_gymnasium()
    env = model.to_gymnasium(miss_cost=50)
    env.reset()
    assert [env.step(0)[1], env.step(1)[1]] == [-1, -51]
    env.reset()
    assert [env.step(0)[1], env.step(0)[1]] == [-1, -1]


@pytest.mark.parametrize(
    "text", [ERRAND, ERRAND + "terminal n == 2", WALK + "terminal n > 3\nminimize cost until n >= 4"]
)
def test_a_goal_that_cannot_be_missed_needs_no_cost(text):
    model = mdpspec.loads(text)
    assert episode_return(model.to_gymnasium(), model.solve(), 0) == -model.solve().start


def test_info_fits_a_vector_environment():
    model = mdpspec.loads(
        "state n in 0..1\nstart { n ~ uniform(0..1) }\nreward pay: 0.5\nterminal n == 1\n"
        "action go { n' = 1 }\nmaximize reward"
    )
    envs = gymnasium.vector.SyncVectorEnv([model.to_gymnasium] * 8)
    began, _ = envs.reset(seed=0)
    *_, info = envs.step(np.zeros(8, int))
    assert set(info["taken"]) == {-1, 0}
    assert info["terms"]["pay"].tolist() == (0.5 - began[:, 0] / 2).tolist()


def returns_of(model, episodes, **options):
    """Under the optimal policy, discounted by the clock."""
    env, solution = model.to_gymnasium(**options), model.solve()
    env.reset(seed=0)
    for _ in range(episodes):
        (_, info), total, clock, over = env.reset(), 0.0, 0.0, False
        while not over:
            action = solution.action(info["state"]) if model.has_actions else ""
            _, reward, over, _, info = env.step(env.actions.index(action) if action else 0)
            total, clock = total + env.discount**clock * reward, clock + info.get("duration", 1)
        yield total


@pytest.mark.parametrize(
    "text",
    [
        WALK
        + "after { slip ~ bernoulli(0.3); n' = min(n + slip, 4) }\nmaximize probability avoid n == 3\nterminal n == 4",
        """state x on linspace(0, 1, 5); start { x = 0.1 }; terminal x == 1 reward 5
        action push(hard[1..2] in bool) { cost sum(hard); x' = min(x + 0.2 + 0.3 * sum(hard), 1) }
        maximize reward discount 0.8""",
        """state n in 0..3; start { n = 3 }; terminal n == 0 reward 10; cost n per time
        action fast { cost 1 }; action slow
        event quick during fast rate 3 { n' = n - 1; reward 1 }; event lazy during slow rate 1 { n' = n - 1 }
        maximize reward discount 0.7""",
        """state n in 0..2; start { n = 0 }; terminal n == 2 reward 10; cost 1 per time
        action go { n' = n + 1; chance { 0.5: duration 1; 0.5: duration 4 } }
        maximize reward discount 0.9""",
        """state up in bool; start { up = true }; reward 2 per time when not up
        event fail rate 1 when up { up' = false }; expect reward discount 0.5""",
    ],
)
def test_episodes_of_later_constructs_earn_the_value(text):
    model = mdpspec.loads(text.replace("action stay\n", ""))
    returns = list(returns_of(model, 300))
    assert np.std(returns) > 0
    assert abs(np.mean(returns) - model.solve().start) < 4 * np.std(returns) / np.sqrt(300)
