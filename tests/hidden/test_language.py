"""Hidden states as a user meets them: what a policy can know, and the forms of the answer."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mdpspec
from mdpspec.hidden.search import Search
from tests.results.helpers import SPECS, run

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")

TIGER = 19.371368  # the known optimum, to the digits shown
# Whoever knew the coin could earn 1 in the second step, and a guess earns 0.5.
COIN = """
hidden state coin in 0..1
hidden state place in 0..1
start {{ coin ~ uniform(0..1); place = 0 }}
action probe when step == 0 {{ {} }}
action call(side in 0..1) when step == 1 {{ reward 1 when side == coin }}
{}
maximize reward horizon 2
"""
# The robot cannot tell the middle cells apart, and a step may fail.
CORRIDOR = """
hidden state x in 0..4
start { x ~ uniform(1..3) }
action go(way in [-1, 1]) { cost 1; x' ~ {clamp(x + way, 0, 4): 0.8, x: 0.2}; observe wall = x' == 0 }
minimize cost until x == 4
"""


@pytest.fixture(scope="module")
def tiger():
    return mdpspec.load(SPECS / "tiger.mdp").solve()


@pytest.mark.parametrize(
    ("probe", "more", "value"),
    [
        ("reward 2 * coin - 1", "", 0.5),
        ("measure told: coin", "", 0.5),
        ("let peek = coin; place' = peek", "", 0.5),
        ("place' = 1", "obstacle place == 1 and coin == 1", 0.5),
        ("place' = 1; observe aim = place'", "obstacle place == 1 and coin == 1", 0.5),
        ("place' = 1; observe told = coin", "obstacle place == 1", 1),
        ("observe told = (coin, 0.5)", "", 1),
        ("observe told = if coin == 0 then 0.1 + 0.2 else 0.3", "", 0.5),
        ("if coin == 1 { observe bell = true }", "", 1),
        ("place' = coin", "terminal place == 1 reward 1", 1),
    ],
)
def test_a_policy_learns_only_from_observations_and_from_the_episode_going_on(probe, more, value):
    solution = mdpspec.loads(COIN.format(probe, more)).solve()
    assert (solution.start, solution.unbeatable, solution.if_seen) == approx((value, value, 1))


@pytest.mark.parametrize(
    "more",
    [
        "action cheat when coin == 1",
        "let lucky = coin == 1\naction cheat when lucky",
        "let plus(k) = k + coin\naction cheat(k in 0..plus(0))",
        "action cheat(k in [coin])",
        "let side_up = coin\npolicy cheat = if step == 0 then probe else call(side_up)",
    ],
)
def test_no_guard_domain_or_policy_may_read_a_hidden_variable(more):
    with pytest.raises(mdpspec.SpecError, match="reads the hidden variable `coin`"):
        mdpspec.loads(COIN.format("", more))


def test_the_new_words_are_not_reserved():
    text = "state hidden in 0..1\nlet seen(k) = k\naction go { observe ~ uniform(0..1); hidden' = seen(observe) }"
    assert mdpspec.loads(f"{text}\nreward hidden\nmaximize reward horizon 2").solve().value(hidden=0) == approx(0.5)


def test_the_tiger_has_five_nodes_and_its_known_value(tiger):
    assert (tiger.start, tiger.unbeatable, tiger.if_seen) == approx((TIGER, TIGER, 200), rel=1e-5)
    assert tiger.optimal and tiger.to_frame()["node"].nunique() == 5
    assert pickle.loads(pickle.dumps(tiger)).agent().action == "listen" and len(tiger.plot().axes) == 2


def test_an_agent_keeps_its_belief_and_refuses_what_cannot_be_seen(tiger):
    agent = tiger.agent()
    assert (agent.action, agent.belief) == ("listen", {"tiger=left": 0.5, "tiger=right": 0.5})
    assert agent.observe(heard="left") == "listen" and agent.belief["tiger=left"] == approx(0.85)
    for wrong in ({}, {"heard": "up"}, {"herd": "left"}, {"heard": "left", "tiger": "left"}):
        with pytest.raises(mdpspec.UsageError):
            agent.observe(wrong)
    assert agent.observe(heard="left") == "open(right)" and agent.observe() == "listen"


def test_an_agent_asks_for_the_visible_variables_that_are_in_doubt():
    text = COIN.format("place' = coin", "").replace("hidden state place", "state place")
    agent = mdpspec.loads(text).solve().agent()
    with pytest.raises(mdpspec.UsageError, match="not certain"):
        agent.observe()
    assert (agent.observe(place=1), agent.state, agent.belief) == ("call(1)", {"place": 1}, {"coin=1": 1.0})


def test_seen_keeps_the_latest_observation_and_begins_with_its_default():
    policy = "policy follow = if step == 0 then probe else call(seen(told, 0))"
    assert mdpspec.loads(COIN.format("if coin == 1 { observe told = 1 }", policy)).evaluate("follow").start == approx(1)
    given = mdpspec.loads(COIN.format("observe told = 1 - coin", policy)).evaluate("follow")
    assert (given.start, given.unbeatable, given.optimal) == (0, None, False)


@pytest.mark.parametrize("name", ["tiger", "screening"])
@pytest.mark.parametrize("policy", [None, "uniform"])
def test_episodes_of_a_saved_controller_agree_with_its_value(name, policy, tmp_path):
    model = mdpspec.load(SPECS / f"{name}.mdp")
    solution = model.solve(policy=policy)
    solution.save(tmp_path / "policy.csv")
    simulation = model.simulate(tmp_path / "policy.csv", episodes=4000)
    assert abs(simulation.mean - solution.start) < np.ptp(simulation.interval) < 0.05 * abs(solution.start) + 1
    for term, figure in solution.measures.items():
        assert simulation.measures[term].mean() == approx(figure, rel=0.1)
    assert sum(simulation.trace[0].steps[-1].belief.values()) == approx(1)


def test_a_spreadsheet_may_save_the_controller_and_a_missing_edge_is_named(tiger, tmp_path):
    model, path = mdpspec.load(SPECS / "tiger.mdp"), tmp_path / "policy.csv"
    tiger.save(path)
    lines = path.read_text().splitlines()
    path.write_text("\ufeffMy policy\r\n" + "\r\n".join(lines).upper().replace(",", ";"), "utf-8")
    assert model.evaluate(path).start == approx(tiger.start)
    path.write_text("\n".join(lines[:2] + lines[3:]))
    with pytest.raises(mdpspec.SpecError, match="node `0` has no next node for when it sees heard=right"):
        model.evaluate(path)


def test_until_counts_only_policies_that_are_sure_to_arrive():
    solution = mdpspec.loads(CORRIDOR).solve()
    assert (solution.start, solution.unbeatable) == approx((2.5, 2.5), rel=1e-3)
    assert mdpspec.loads(CORRIDOR + "terminal x == 1").solve().start == np.inf


def test_a_free_wait_does_not_come_first_and_a_sweep_says_that_the_gap_is_open():
    boxes = "hidden state box in 0..3\nstart { box ~ uniform(1..3) }\nparam PRICE = 1\naction wait"
    model = mdpspec.loads(
        f"{boxes}\naction look(k in 1..3) {{ cost PRICE; if k == box {{ box' = 0 }} }}\nminimize cost until box == 0"
    )
    [row] = mdpspec.sweep(model, {"PRICE": [7]}, jobs=1).rows
    assert (row.value, row.error_bound) == approx((14, 0), abs=1e-9) and row.action.startswith("look")
    assert "stopped before it met the tolerance" in row.warnings[0]


def test_a_discount_near_1_does_not_hide_small_gains():
    wear = "action run { reward 1 - wear; wear' ~ {wear: 0.8, 1: 0.2} }\naction replace { cost 1; wear' = 0 }"
    text = f"hidden state wear in 0..1\nstart {{ wear = 0 }}\n{wear}\nmaximize reward discount 0.9999"
    cycles = [(sum((0.9999 * 0.8) ** k for k in range(n)) - 0.9999**n) / (1 - 0.9999 ** (n + 1)) for n in range(1, 30)]
    assert mdpspec.loads(text).solve().start == approx(max(cycles), rel=1e-3)


def test_a_false_claim_of_the_search_cannot_lower_the_bound(monkeypatch):
    honest, rng = Search.sweeps, np.random.default_rng(0)

    def lying(search):
        yield from honest(search)
        claims, beliefs = search.work.claims, search.work.beliefs.size
        claims.part[:999], claims.uses_corners[:999] = rng.integers(-1, beliefs, 999), rng.random(999) < 0.5
        search.work.points.upper[:beliefs] -= 50

    monkeypatch.setattr(Search, "sweeps", lying)
    solution = mdpspec.load(SPECS / "tiger.mdp").solve(seconds=1)
    assert solution.start <= TIGER + 1e-6 and solution.result.search.unbeatable >= TIGER - 1e-6


@pytest.mark.parametrize("ending", ["time", "memory", "interrupt"])
def test_a_search_that_is_cut_short_gives_both_sides_so_far(ending, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    if ending != "time":
        monkeypatch.setattr(Search, *(("trials", interrupt) if ending == "interrupt" else ("is_full", True)))
    result = run("solve", str(SPECS / "tiger.mdp"), "--json", *["--seconds", "1e-9"] * (ending == "time"))
    data = json.loads(result.stdout)
    assert (result.exit_code, data["optimal"], data["stopped_by"]) == (0, False, ending)
    assert data["start"] < TIGER < data["unbeatable"] <= data["start"] + data["error_bound"]


def test_the_threads_do_not_change_the_answer(monkeypatch):
    monkeypatch.setattr("mdpspec.hidden.search.SHARED_WORK", 1)
    found = []
    for threads in "12":
        monkeypatch.setenv("MDPSPEC_THREADS", threads)
        solution = mdpspec.load(SPECS / "screening.mdp").solve()
        found.append((solution.start, solution.unbeatable, solution.iterations))
    assert found[0] == found[1]


def test_a_learner_sees_the_observations_and_nothing_hidden():
    environment = mdpspec.load(SPECS / "tiger.mdp").to_gymnasium()
    observation, info = environment.reset(seed=0)
    assert (observation.tolist(), info["state"]) == ([0], {})
    observation, *_, info = environment.step(0)
    assert observation[0] in (1, 2) and info["terms"] == {} and environment.step(1)[0].tolist() == [0]


def test_at_picks_nodes_by_their_visible_variables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("coin.mdp").write_text(COIN.format("place' = coin", "").replace("hidden state place", "state place"))
    rows = json.loads(run("solve", "coin.mdp", "--at", "place=1", "--json").stdout)["rows"]
    assert [(row["step"], row["state"], row["action"]) for row in rows] == [(1, {"place": 1}, "call(1)")]
    assert "`coin` is hidden" in run("solve", "coin.mdp", "--at", "coin=1").stderr
