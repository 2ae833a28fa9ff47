import numpy as np
import pytest
from pytest import approx

import mdpspec
from mdpspec.tensors.visits import visited, visited_next

LEDGE = """
state x in 0..4
start { x = 0 }
action wait
action edge { x' ~ {x + 1: 0.9, 4: 0.1} }
action crawl { cost 4; x' ~ {x + 1: 0.99, 4: 0.01} }
terminal x >= 3
cost steps: 1
measure falls: x' == 4
"""
MINE = """
state at in {mine, home}
start { at = mine }
action dig { reward 3; measure fuel: 2 }
action sift { reward 1; measure fuel: 1 }
action leave { at' = home }
terminal at == home
"""
ROOMS = """
param FARE = 1
state loud in bool
start { loud = false }
action stay { reward 4 when loud; measure noise: loud }
action move { loud' = not loud; cost FARE }
maximize average reward subject to noise <= 0.25
"""
# Each day offers the same two deals, so nearly every policy ties at the optimal prices.
DEALS = """
state mood in 0..9
start { mood ~ uniform(0..9) }
action rest
action work { reward 2 + mood; measure sweat: 2 + mood }
action trade { reward 3 * (10 - mood); measure risk: 10 - mood }
rule { mood' ~ uniform(0..9) }
"""


def solved(text, **parameters):
    return mdpspec.loads(text, **parameters).solve()


def prices(solution):
    return [condition.price for condition in solution.constraints]


def drawing_states(solution):
    compiled = solution.result.model.compiled
    tensors, first = compiled.tensors, compiled.tensors.graph.first[: compiled.tensors.states + 1]
    owner = np.repeat(np.arange(tensors.states), np.diff(first))
    if not solution.result.followed.reads_step:
        seen = visited(tensors, solution.result.step_weights > 0, compiled.start[0])
        return np.count_nonzero(seen & (np.bincount(owner, solution.result.step_weights > 0, tensors.states) > 1))
    now, count = np.bincount(compiled.start[0], minlength=tensors.states) > 0, 0
    for taken in (solution.result.followed.at(step) > 0 for step in range(tensors.criterion.horizon)):
        count += np.count_nonzero(now & (np.bincount(owner, taken, tensors.states) > 1))
        now = visited_next(tensors, taken, now)
    return count


@pytest.mark.parametrize(
    ("objective", "value", "draws"),
    [
        ("maximize reward horizon 30 subject to sweat <= 40", None, 1),
        ("maximize reward horizon 30 subject to sweat <= 40, risk <= 31", 133, 2),
        ("maximize reward discount 0.9 subject to sweat <= 11, risk <= 12", 47, 2),
        ("maximize average reward subject to sweat <= 1.11, risk <= 1.23", 4.8, 2),
    ],
)
def test_many_ties_leave_few_draws_and_the_file_reads_back(objective, value, draws, tmp_path):
    model = mdpspec.loads(DEALS + objective)
    solution = model.solve()
    assert value is None or (solution.start, prices(solution)) == (approx(value), approx([1, 3]))
    assert drawing_states(solution) <= draws
    solution.save(tmp_path / "policy.csv")
    again = model.evaluate(tmp_path / "policy.csv")
    assert again.start == approx(solution.start) and all(condition.met for condition in again.constraints)


def test_waiting_for_ever_does_not_count_as_safe():
    with pytest.raises(mdpspec.SpecError, match=r"cannot be met.*finite value.*falls = 0\.029701"):
        solved(LEDGE + "minimize cost subject to falls <= 0.01")
    assert solved(LEDGE + "minimize cost subject to falls <= 0.029701").start == approx(5 * 2.9701)


def test_a_small_risk_is_held_to_its_own_size():
    text = LEDGE.replace("0.99, 4: 0.01", "1 - 1e-11, 4: 1e-11").replace("0.9, 4: 0.1", "1 - 1e-8, 4: 1e-8")
    solution = solved(text + "minimize cost subject to falls <= 1e-9")
    assert solution.start == approx(15 - 4 * (1e-9 - 3e-11) / (1e-8 - 1e-11))


@pytest.mark.parametrize("objective", ["reach x == 3", "avoid x == 4"])
def test_a_probability_within_a_budget(objective):
    text = LEDGE.replace("cost 4", "measure care: 1").replace("cost steps: 1", "").replace("action wait", "")
    assert solved(f"{text}maximize probability {objective} subject to care <= 0.81").start == approx(0.81 * 0.99)


@pytest.mark.parametrize("objective", ["maximize reward", "maximize reward until at == home"])
def test_a_condition_limits_a_loop_that_gains(objective):
    solution = solved(f"{MINE}{objective} subject to fuel <= 10")
    assert (solution.start, prices(solution), solution.measures["fuel"]) == (approx(15), approx([1.5]), approx(10))
    with pytest.raises(mdpspec.SpecError, match="no finite optimum"):
        solved(f"{MINE}{objective} subject to fuel >= 10")


def test_a_target_makes_a_losing_loop_worth_going_round():
    solution = solved(MINE + "minimize reward subject to fuel >= 10")
    assert (solution.start, prices(solution)) == (approx(10), approx([1]))


def test_a_free_loop_meets_a_target_and_is_still_left():
    solution = solved(MINE.replace("reward 1; ", "") + "minimize reward subject to fuel >= 10")
    assert solution.start == 0 and 10 * (1 - 1e-6) <= solution.measures["fuel"] < np.inf


def test_a_lottery_only_where_no_stationary_policy_will_do():
    dear, free = solved(ROOMS), solved(ROOMS, FARE=0)
    assert [(chance, ticket.start) for chance, ticket in dear.lottery] == [approx((0.75, 0)), approx((0.25, 4))]
    assert (dear.start, dear.measures["noise"]) == approx((1, 0.25))
    assert (free.start, len(free.lottery), drawing_states(free)) == (approx(1), 0, 1)


def test_the_price_at_a_kink_is_that_of_loosening():
    text = "action a; action b { reward 5; measure used: 1 }; action c { reward 6; measure used: 2 }\n"
    text += "state s in bool; start { s = true }; maximize reward horizon 1 subject to used <= LIMIT; param LIMIT = 0"
    assert [prices(solved(text, LIMIT=limit)) for limit in (0, 1, 2, 3)] == [approx([p]) for p in (5, 1, 0, 0)]


def test_conditions_that_only_clash_together_are_both_named():
    objective = "maximize average reward subject to sweat >= 6, risk >= 5, sweat <= 100"
    with pytest.raises(mdpspec.SpecError, match="`sweat >= 6` and `risk >= 5` cannot be met together"):
        solved(DEALS + objective)


def test_a_deterministic_policy_meets_the_conditions():
    model = mdpspec.loads(DEALS + "maximize average reward subject to sweat <= 1.11, risk <= 1.23")
    solution = model.solve(deterministic=True)
    assert not solution.result.is_random and 0 < solution.start < 4.8
    assert prices(solution) == [None, None]
    assert solution.measures["sweat"] <= 1.11 and solution.measures["risk"] <= 1.23


@pytest.mark.parametrize(("objective", "scale"), [("average reward", 1), ("reward discount exp(-0.5)", 2)])
def test_with_time_terms_are_counted_like_the_objective(objective, scale):
    text = f"""state s in bool; start {{ s = true }}
        action slow {{ reward 1 per time }}; action fast {{ reward 5 per time; measure heat: 1 per time }}
        event tick during slow rate 1 {{ s' = not s }}; event tock during fast rate 7 {{ s' = not s }}
        maximize {objective} subject to heat <= {0.25 * scale}"""
    solution = solved(text)
    assert (solution.start, solution.measures["heat"]) == approx((2 * scale, 0.25 * scale))
    assert not solution.lottery and drawing_states(solution) == 1
