import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mdpspec
from mdpspec.solve.deadlines import integration, solver
from tests.results.helpers import run

HERE = Path(__file__).parent
# These values come from closed forms, matrix exponentials and fine integrations.
STARTS = [
    ("call_centre", "", 6045.5931414613415),
    ("call_centre", "--set HOURS=2.5", 1141.613846764527),
    ("inspection", "", 2.8398526730119937),
    ("inspection", "--objective present", 25.03252795980561),
    ("fixed_service", "", 2.1247004612282305),
    ("voyage", "", 37.510689505442144),
    ("voyage", "--objective in_all", 59.689160590628866),
    ("voyage", "--objective wreck", 0.21285181560916377),
    ("cut_short", "", 2.8543968036852023),
    ("cut_short", "--set T=0.8 --policy anxious", 2.271004164363758),
    ("ferry_by_noon", "", 0.91),
    ("ferry_by_noon", "--set T=2.9", 0.7),
    ("illness", "", 0.7213366333979878),
    ("illness", "--objective care", 2.684549300549559),
    ("illness", "--objective ill_late", 0.3331371152026482),
    ("own_time", "", 0.6035267480710044),
    ("junction", "", 0.7398239455079328),
    ("junction", "--objective worst", 0.6010548376754897),
    ("junction", "--policy careful", 0.7127025048163542),
    ("pricing", "--set REVIEWS=0", 62.89384429272649),
    ("pricing", "--set REVIEWS=3", 65.04229879824064),
    ("pricing", "--policy middling", 60.271956726293794),
    ("rule_draws", "", 8.267478837515899),
    ("standby", "", 0.0017518234382024028),
    ("standby", "--objective exposure", 1386.2135634075341),
    ("flicker", "", 0.39346934005991757),
    ("flicker", "--objective survives", 1.9287498725554785e-22),
]


def load(name, **settings):
    return mdpspec.load(HERE / f"{name}.mdp", **settings)


@pytest.mark.parametrize(("name", "options", "start"), STARTS)
def test_the_value_of_the_start(name, options, start):
    data = json.loads(run("solve", str(HERE / f"{name}.mdp"), *options.split(), "--json").stdout)
    assert data["start"] == approx(start, rel=1e-7, abs=0)


@pytest.mark.parametrize(
    "name", ["cut_short", "voyage", "inspection", "fixed_service", "illness", "rule_draws", "pricing"]
)
def test_episodes_have_the_solved_mean(name):
    found = load(name).simulate(episodes=1500, **({"steps": 30} if name in ("inspection", "fixed_service") else {}))
    assert found.mean == approx(found.exact, abs=found.interval[1] - found.interval[0])


def test_a_policy_switches_twice_and_reads_back(tmp_path):
    model = load("pricing", REVIEWS=3)
    solution = model.solve()
    (first, one), (second, other) = solution.switches(seats=2)
    assert (one, other, solution.action(seats=2)) == ("ask(16)", "ask(10)", "ask(24)")
    assert (first, second) == approx((3.1333, 4.9664), abs=1e-3)
    later = solution.at_time(4)
    assert (later.action(seats=2), len(later.switches(seats=2)), later.start) == ("ask(16)", 1, approx(solution.start))
    later.save(tmp_path / "policy.csv")
    for policy in (tmp_path / "policy.csv", pickle.loads(pickle.dumps(solution))):
        again = load("pricing", REVIEWS=3).evaluate(policy)
        assert again.values == approx(solution.values, rel=1e-7) and len(again.switches(seats=2)) == 2


def test_the_rows_of_a_later_time():
    solution = load("call_centre").solve(time=3)
    assert (solution.value(n=40), solution.action(n=40)) == (approx(4970.3485954822), "staff(30)")
    assert len(solution.values) == 61 and solution.action(n=0, time=0) == "staff(7)"
    with pytest.raises(mdpspec.UsageError, match="no decision can fall at time 2"):
        load("call_centre").solve(time=2.5).action(n=0)


def test_a_switch_that_is_missed_is_not_proved(monkeypatch):
    monkeypatch.setattr(integration, "judge", lambda *_: integration.GOOD)
    monkeypatch.setattr(solver, "ATTEMPTS", 1)
    with pytest.raises(mdpspec.ToleranceError):
        load("junction").solve()


def test_a_switch_and_its_reversal_within_one_piece_are_found():
    """`middle` is best only for a while, and is not best at either end of the horizon."""
    spec = """
    state stage in 0..3
    action flat when stage == 0 { reward 0.2; end }
    action middle when stage == 0 { stage' = 1 }
    action go_on when stage > 0
    event advance rate 1 when stage in 1..2 { stage' = stage + 1 }
    final reward stage == 2
    maximize reward horizon 6
    """
    times, actions = zip(*mdpspec.loads(spec).solve().switches(stage=0), strict=True)
    left = 6 - np.array(times)
    assert actions == ("middle", "flat") and left * np.exp(-left) == approx(0.2, abs=1e-4)


def test_steps_of_no_time_may_form_a_cycle():
    spec = """
    state s in 0..2
    action retry when s == 0 { duration 0; cost 0.1; s' ~ {0: 0.5, 1: 0.5} }
    action quit when s == 0 { duration 0; s' = 2 }
    action work when s == 1 { reward 1 per time }
    event done rate 1 { s' = 2 }
    terminal s == 2
    maximize reward horizon 2
    """
    solution = mdpspec.loads(spec).solve()
    assert solution.value(s=0) == approx(0.8 - np.exp(-2))
    assert solution.switches(s=0) == [(approx(2 + np.log(0.8), abs=1e-4), "quit")]


@pytest.mark.parametrize(("test", "value"), [("time >= 1", 2), ("time > 1", 1), ("time == 1", 1)])
def test_a_decision_at_a_moment_sees_that_very_time(test, value):
    spec = f"state s in 0..0\naction go {{ duration 1 + s; reward {test} }}\nmaximize reward horizon 3"
    assert mdpspec.loads(spec).solve().value(s=0) == value


def test_an_action_that_ends_the_episode_still_lasts_its_duration():
    spec = """
    state s in 0..0
    action go { duration 2; end }
    reward (1 + s + (time >= 1)) per time
    final reward 10
    maximize reward horizon T
    param T = 3.0
    """
    assert [mdpspec.loads(spec, T=horizon).solve().value(s=0) for horizon in (3.0, 2.0, 1.5)] == approx([3, 3, 12])


def test_an_obstacle_does_not_stop_the_count_of_steps():
    spec = """
    state x in 0..1
    start { x = 0 }
    action go { x' = 1 }
    obstacle x == 1
    reward step > 1
    maximize reward discount 0.5
    """
    assert mdpspec.loads(spec).solve().start == approx(0.5)


def test_a_duration_in_which_no_event_can_occur_is_not_split():
    spec = """
    state up in bool
    action run when up { reward 1 per time }
    action mend when not up { duration 1 }
    event fail rate 1 when up { up' = false }
    maximize average reward
    """
    assert mdpspec.loads(spec).to_gymnasium().observation_space.shape == (1,)
