"""Actions, values and episodes between the points of a grid, against plain Python that follows the same dynamics."""

import json
import math

import numpy as np
import pytest
from pytest import approx

import mdpspec
from tests.results.helpers import run

TANK = """
state water on 0..10 by 2
state wet in bool
action hold
action drain(amount in [1.5, 4.0]) when water >= amount + 0.25 {
  reward sqrt(amount) * (1 + water / 10)
  water' = water - amount
}
after {
  rain ~ if wet then {0.5: 0.25, 3.0: 0.75} else {0.0: 0.5, 1.25: 0.5}
  water' = min(water + rain, 10)
  wet' ~ {wet: 0.75, not wet: 0.25}
}
policy careful = if water > 6.5 then drain(4.0) else hold
"""
SPENDING = """
state money on 0..1000 by 100
start { money = 530 }
rule { money' = max(money - 50, 0) }
expect probability reach money < 50 horizon 10
"""


def q_by_hand(later, water, wet, discount):
    """`later[wet]` holds the figures of the six points."""
    rains = {0.5: 0.25, 3.0: 0.75} if wet else {0.0: 0.5, 1.25: 0.5}

    def ahead(left):
        return sum(
            chance * stays * np.interp(min(left + rain, 10), range(0, 11, 2), later[int(next_wet)])
            for rain, chance in rains.items()
            for next_wet, stays in [(wet, 0.75), (not wet, 0.25)]
        )

    drains = (amount for amount in (1.5, 4.0) if water >= amount + 0.25)
    q = {
        f"drain({amount})": math.sqrt(amount) * (1 + water / 10) + discount * ahead(water - amount) for amount in drains
    }
    return {"hold": discount * ahead(water), **q}


@pytest.mark.parametrize("engine", ["stored", "generated"])
@pytest.mark.parametrize("objective", ["reward discount 0.8", "reward horizon 4", "average reward"])
def test_an_action_between_points_looks_one_step_ahead(objective, engine):
    solution = mdpspec.loads(f"{TANK}maximize {objective}").solve(engine=engine, tol=1e-9)
    is_average, step = "average" in objective, {"step": 2} if "horizon" in objective else {}
    later = (solution.at_step(3) if step else solution).to_frame()["bias" if is_average else "value"]
    later, gain = later.to_numpy().reshape(6, 2).T, solution.values[0] * is_average
    for water in np.arange(0.1, 10, 0.55).tolist():
        for wet in (False, True):
            wanted = q_by_hand(later, water, wet, 0.8 if "discount" in objective else 1.0)
            found = solution.explain(water=water, wet=wet, **step).actions
            assert {each.action: each.value + gain for each in found} == approx(wanted, abs=1e-6)
            assert solution.action(water=water, wet=wet, **step) == max(wanted, key=wanted.get) == found[0].action


def test_a_named_policy_and_its_guards_read_the_exact_state():
    model = mdpspec.loads(f"{TANK}policy greedy = if water > 1 then drain(1.5) else hold\nmaximize reward discount 0.8")
    assert [model.evaluate("careful").action(water=water, wet=True) for water in (6.4, 6.6)] == ["hold", "drain(4.0)"]
    with pytest.raises(mdpspec.SpecError, match=r"(?s)drain\(1.5\).*water=1.5"):
        model.evaluate("greedy").action(water=1.5, wet=True)


def test_points_that_the_start_never_reaches_are_solved_too():
    text = """state x on 0..10 by 1; {} action stay {{ reward x }}; action go {{ x' = min(x + 2, 10) }}
    maximize reward discount 0.9"""
    whole, part = (mdpspec.loads(text.format(start)).solve() for start in ("", "start { x = 4 };"))
    for x in (0.5, 3, 4.25, 8.75):
        assert (part.value(x=x), part.action(x=x)) == (approx(whole.value(x=x), rel=1e-5), whole.action(x=x))


@pytest.mark.parametrize(
    ("wait", "objective", "earned"),
    [
        ("", "maximize reward discount 0.99", 20.25),
        ("", "maximize reward", 20.25),
        ("cost 0.01", "maximize reward", 20.25),
        ("cost 0.01", "maximize reward until done", 20.25),
        ("reward 0.5", "maximize reward discount 0.99", 50),
    ],
)
def test_an_interpolated_value_is_no_reason_to_wait_for_ever(wait, objective, earned):
    text = f"""state x on 0..10 by 1; state done in bool; start {{ x = 4.5; done = false }}; terminal done
    action wait {{ {wait} }}; action sell {{ reward x * x; done' = true }}; {objective}"""
    assert mdpspec.loads(text).simulate(episodes=2).mean == approx(earned)


def test_a_terminal_state_between_points_has_its_exact_value():
    text = """state x on 0..10 by 1; terminal x < 2.9 cost 4; maximize reward
    action risky { reward 3; x' = max(x - 2.3, 0) }; action safe { reward 1; end }"""
    solution = mdpspec.loads(text).solve()
    assert [(each.action, each.value) for each in solution.explain(x=5.1).actions] == [("safe", 1), ("risky", -1)]
    assert solution.value(x=2.8) == -4


def test_a_condition_that_holds_only_on_the_grid_is_named(tmp_path):
    (tmp_path / "m.mdp").write_text("""state x on [0, 1]; start { x = 0.5 }; action stay; measure wide: x > 0.4
    reward 1; maximize reward discount 0.5 subject to wide <= 1.5""")
    assert "`wide <= 1.5` is missed by 0.5 off the grid" in run("simulate", tmp_path / "m.mdp").stdout


def test_episodes_follow_the_spec_and_not_its_grid():
    model = mdpspec.loads(SPENDING)
    exact, split = model.simulate(episodes=200), model.simulate(episodes=200, on_grid=True)
    assert [step.state["money"] for step in exact.trace[0].steps] == list(range(530, 79, -50))
    assert (exact.mean, exact.exact, exact.gridded) == (1, None, split.exact)
    assert split.gridded is None and split.interval[0] < split.exact < split.interval[1] < 0.9


def test_the_mean_of_the_episodes_is_that_of_the_exact_dynamics():
    def worth(water, wet, steps):
        if not steps:
            return 0.0
        rains = {0.5: 0.25, 3.0: 0.75} if wet else {0.0: 0.5, 1.25: 0.5}
        paid, left = (2 * (1 + water / 10), water - 4) if water > 6.5 else (0.0, water)
        return paid + sum(
            chance * stays * worth(min(left + rain, 10), next_wet, steps - 1)
            for rain, chance in rains.items()
            for next_wet, stays in [(wet, 0.75), (not wet, 0.25)]
        )

    model = mdpspec.loads(f"{TANK}start {{ water = 6.75; wet = false }}\nmaximize reward horizon 4")
    found = model.simulate("careful", episodes=60_000)
    low, high = found.interval
    assert abs(found.mean - worth(6.75, False, 4)) < high - low < abs(found.mean - found.gridded)


def test_events_move_the_exact_state():
    text = """state heat on 0..8 by 4; start { heat = 8 }
    event cool rate 2 { heat' = heat * 0.75 }; cost 1 per time; expect cost until heat < 3"""
    found = mdpspec.loads(text).simulate(episodes=2000)
    assert set(found.lengths) == {4} and found.mean == approx(2, abs=0.1)


def test_a_policy_file_acts_as_at_the_nearest_point(tmp_path):
    model = mdpspec.loads(f"{TANK}maximize reward discount 0.8")
    model.evaluate("careful").save(tmp_path / "p.csv")
    listed = model.evaluate(tmp_path / "p.csv")
    assert [listed.action(water=water, wet=False) for water in (6.9, 7.1)] == ["hold", "drain(4.0)"]


def test_a_state_whose_neighbours_offer_nothing_is_named(tmp_path):
    text = """state x on [0, 1]; action edge when x == 0 or x == 1; action one when x > 0; action two when x < 1
    maximize reward discount 0.5; reward 1; policy edges = edge"""
    model = mdpspec.loads(text)
    model.evaluate("edges").save(tmp_path / "p.csv")
    with pytest.raises(mdpspec.SpecError, match=r"x=0\.25") as caught:
        model.evaluate(tmp_path / "p.csv").action(x=0.25)
    assert caught.value.diagnostics[0].code == "off-grid"


def test_the_change_from_halving_the_grid(tmp_path):
    text = f"{TANK}start {{ water = 5; wet = true }}\nmaximize reward discount 0.8"
    halved = mdpspec.loads(text.replace("0..10 by 2", "[0, 4, 8, 10]")).solve().start
    (tmp_path / "m.mdp").write_text(text)
    found = json.loads(run("solve", tmp_path / "m.mdp", "--json").stdout)
    assert found["grid_error"] == approx(abs(found["start"] - halved), rel=1e-3) != approx(0, abs=1e-3)
    assert "halving it changes the start's value by" in run("solve", tmp_path / "m.mdp").stdout
    assert json.loads(run("solve", tmp_path / "m.mdp", "--json", "--no-grid-error").stdout)["grid_error"] is None


def test_a_let_or_a_show_is_an_axis():
    text = """state a in 0..3; state b in 0..3; let total = a + 10 * b; show half: b / 2
    reward total; expect reward horizon 1"""
    solution = mdpspec.loads(text).solve()
    (curve,) = solution.plot(axes="total").axes[0].lines[:1]
    drawn = {(x, y) for x, y in curve.get_xydata().tolist() if not math.isnan(y)}
    assert drawn == {(a + 10 * b,) * 2 for a in range(4) for b in range(4)}
    assert solution.plot(axes="a,half").axes[0].get_ylabel() == "half"
