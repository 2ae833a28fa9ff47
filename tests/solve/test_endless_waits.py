"""What accrues in a wait that never ends counts, whatever the objective is and whatever was drawn before it."""

import math

import pytest
from pytest import approx

import mdpspec
from tests.cli.running import run

# The pump runs for a mean time of 1/2 after each repair. A repair that fails leaves it scrapped or leaking for ever.
PUMP = """
state pump in {running, stopped, scrapped, leaking}
start { pump = stopped }
action repair { cost parts: 2; pump' ~ {running: 0.5, scrapped: 0.375, leaking: 0.125} }
action abandon { cost parts: 7; pump' = scrapped }
event stop rate 2 when pump == running { pump' = stopped }
cost oil: 8 per time when pump == leaking
cost rent: 3 per time when pump == scrapped
measure uptime: 1 per time when pump == running
policy keen = repair
"""

DOOR = """
state open in bool
start { open = false }
action wait { measure knocks: 1 }
action ring
event answer during ring rate 4 { open' = true }
measure cold: 2 per time
"""


def agrees_with_simulation(model, policy, value):
    runs = model.simulate(policy, episodes=4000, steps=60)
    low, high = runs.interval
    return abs(runs.mean - value) <= high - low < 0.5


@pytest.mark.parametrize(
    ("sense", "gain", "action", "oil"), [("minimize", 3, "abandon", 0), ("maximize", 4.25, "repair", 2)]
)
def test_an_average_is_the_mean_rate_of_the_waits_that_are_drawn(sense, gain, action, oil):
    model = mdpspec.loads(f"{PUMP}{sense} average cost")
    solution = model.solve()
    assert (solution.start, solution.result.start_action) == (approx(gain), action)
    assert solution.measures == approx({"parts": 0, "oil": oil, "rent": gain - oil, "uptime": 0})
    assert math.isinf(solution.q[0, 0]) == (action != "repair")  # a choice that worsens the gain
    assert agrees_with_simulation(model, None, gain)


def test_only_the_totals_that_accrue_in_the_wait_are_infinite():
    solution = mdpspec.loads(PUMP + "minimize cost").evaluate("keen")
    assert (solution.start, solution.events["stop"]) == (math.inf, approx(1))
    assert solution.measures == approx({"parts": 4, "oil": math.inf, "rent": math.inf, "uptime": 0.5})


def test_the_optimum_avoids_a_small_risk_of_paying_for_ever():
    solution = mdpspec.loads(PUMP.replace("cost rent", "measure rent") + "minimize cost").solve()
    assert (solution.start, solution.result.start_action, solution.measures["rent"]) == (approx(7), "abandon", math.inf)
    assert solution.q[0].tolist() == approx([math.inf, 7])


@pytest.mark.filterwarnings("error")
def test_opposite_infinities_do_not_cancel():
    text = "state x in -1..1\nstart { x = 0 }\naction a { x' ~ uniform([-1, 1]) }\nevent e rate 1 when x == 0\n"
    assert mdpspec.loads(text + "reward x per time\nmaximize average reward").solve().start == approx(0, abs=1e-6)
    with pytest.raises(mdpspec.SpecError, match="undefined"):
        mdpspec.loads(text + "reward x per time\nmaximize reward").solve()


@pytest.mark.parametrize("lump", ["{ measure knocks: 1 }", ""])
@pytest.mark.parametrize(
    ("objective", "value"),
    [
        ("minimize probability reach open", 0),
        ("maximize probability avoid open", 1),
        ("maximize cost until open", math.inf),
    ],
)
def test_a_measure_accrues_in_a_wait_that_misses_the_goal(objective, value, lump):
    solution = mdpspec.loads(DOOR.replace("{ measure knocks: 1 }", lump) + objective).solve()
    assert (solution.start, solution.measures) == (value, {"cold": math.inf} | ({"knocks": 1} if lump else {}))


@pytest.mark.parametrize(
    ("objective", "value", "cold"),
    [
        ("maximize probability reach open", 0.5, math.inf),
        ("maximize probability avoid open", 0.5, math.inf),
        ("minimize cost until open", math.inf, math.inf),
        ("terminal open\ncost 3 per time\nminimize cost", math.inf, math.inf),
        ("terminal open\ncost 3 per time\nminimize average cost", 1.5, 1),
    ],
)
def test_a_policy_that_draws_an_endless_wait_stays_in_it(objective, value, cold):
    solution = mdpspec.loads(DOOR.replace("{ measure knocks: 1 }", "") + objective).evaluate("uniform")
    assert (solution.start, solution.measures["cold"]) == approx((value, cold))
    assert solution.events["answer"] == approx(0 if "average" in objective else 0.5)


def test_a_condition_sees_what_accrues_after_a_missed_goal():
    text = DOOR.replace("{ measure knocks: 1 }", "") + "minimize probability reach open subject to cold <= 9"
    assert mdpspec.loads(text).solve().start == approx(1)


@pytest.mark.parametrize("objective", ["minimize cost", "minimize average cost", "maximize average cost"])
def test_the_answers_pass_every_check(tmp_path, objective):
    (path := tmp_path / "m.mdp").write_text(PUMP + objective)
    run("verify", path)


@pytest.mark.parametrize("suffix", ["npz", "csv", "prism"])
def test_an_export_does_not_drop_the_rates(tmp_path, suffix):
    (path := tmp_path / "m.mdp").write_text(PUMP + "minimize cost")
    assert "endless wait" in run("compile", path, "-o", tmp_path / f"out.{suffix}", status=1).stderr
