"""Models in which a careless solver prints the right value beside the wrong decision."""

import json

import pytest
from pytest import approx

import mdpspec
from tests.promises.comparing import assert_same_answer
from tests.promises.features import FEATURES, ROOMS
from tests.results.helpers import load, run

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")
on_each_engine = pytest.mark.parametrize("engine", ["stored", "generated"])

CAKE = """
param COIN = 1.0
state cake on geomspace(10, 1e6, 40)
action eat(share in 0.05..0.5 by 0.05) {
  reward -((share * cake / COIN) ** -5)
  cake' = clamp(1.04 * (1 - share) * cake, 10, 1e6)
}
maximize reward discount 0.95
"""
CORRIDOR = """
param LENGTH = 3000
state x in 0..LENGTH
action back { x' = max(x - 1, 0) }
action on { x' = min(x + 1, LENGTH) }
reward 1 when x == LENGTH
maximize reward discount 0.9
"""
VALVE = """
state shut in bool
start { shut = true }
action trust { measure days: 1; measure leaks: 4e-8 }
action test { cost 1; measure days: 1 }
policy idle = trust
minimize average cost subject to leaks <= 1e-8 * days
"""


@on_each_engine
def test_the_unit_of_utility_changes_no_action(engine):
    small, large = (mdpspec.loads(CAKE, COIN=coin).solve(engine=engine) for coin in (1.0, 4096.0))
    assert list(small.policy) == list(large.policy) and small.action(cake=1e6) == "eat(0.05)"


@on_each_engine
def test_a_distant_reward_still_gives_the_direction(engine):
    solution = mdpspec.loads(CORRIDOR).solve(engine=engine)
    assert solution.best(x=0) == ["on"] and solution.value(x=0) == approx(10 * 0.9**3000, rel=1e-6, abs=0)


@on_each_engine
def test_a_row_says_when_its_values_are_too_small_to_rank(engine):
    frame = mdpspec.loads(CORRIDOR, LENGTH=9000).solve(engine=engine).to_frame()
    assert frame["undetermined"].iloc[0] and not frame["undetermined"].iloc[-4000:].any()


@on_each_engine
def test_a_gift_is_taken_though_it_changes_no_average(engine):
    spec = """
    state x in 0..1500
    state has in bool
    action idle
    action take when not has { reward 7; has' = true }
    maximize average reward
    """
    assert mdpspec.loads(spec + "reward 1").solve(engine=engine).action(x=9, has=False) == "take"


def test_staying_is_ranked_by_bias_where_its_gain_ties_with_leaving():
    spec = """
    state x in 0..2
    action leave { cost 1 when x < 2; x' = 2 }
    action swap when x < 2 { cost 4 * x; x' = 1 - x }
    action stay { cost x when x < 2 }
    minimize average cost
    """
    assert mdpspec.loads(spec).solve().action(x=0) == "stay"


@on_each_engine
def test_rewards_that_are_all_0_are_noticed(engine):
    spec = "state x in 0..2\nstart { x = 0 }\naction a { reward x }\nmaximize reward horizon 3"
    assert [each.code for each in mdpspec.loads(spec).solve(engine=engine).warnings] == ["nothing-paid"]


def test_a_condition_on_a_tiny_rate_counts():
    model = mdpspec.loads(VALVE)
    assert not model.evaluate("idle").constraints[0].met and model.solve().start == approx(0.75)


def test_a_target_that_only_a_tail_misses_is_explained():
    with pytest.raises(mdpspec.SpecError, match="leaves no room"):
        mdpspec.loads(load("fill_target").source.text.replace(">= TARGET", ">= 1")).solve()


def test_the_best_point_of_a_sweep_meets_the_conditions(tmp_path):
    spec = VALVE.replace("policy idle = trust", "param CARE = false\npolicy fixed = if CARE then test else trust")
    (path := tmp_path / "valve.mdp").write_text(spec)
    assert "best: CARE=true" in run("sweep", path, "--policy", "fixed", "--vary", "CARE=false,true").stdout


def test_a_lottery_whose_chances_do_not_add_up_is_refused(tmp_path):
    model, path = mdpspec.loads(ROOMS), tmp_path / "policy.csv"
    model.solve().save(path)
    assert "ticket_chance" in path.read_text()
    path.write_text("ticket,ticket_chance,x,action\n1,0.5,0,stay\n1,0.5,1,stay\n2,0.2,0,move\n2,0.2,1,stay\n")
    with pytest.raises(mdpspec.MdpError, match=r"0\.7"):
        model.evaluate(path)


def test_an_environment_may_leave_the_conditions_out_on_request():
    assert FEATURES["constraints"].model().to_gymnasium(unconstrained=True).action_space.n == 2


WIDE = """
state x in 0..599
state y in 0..599
state wet in bool
action east { reward 1 + x / 600; x' = min(x + 1, 599) }
action north { reward 1 + y / 777; y' = min(y + 1, 599) }
rule { wet' ~ bernoulli(0.3) }
maximize reward discount 0.5
"""


def test_reading_the_states_does_not_change_the_engine():
    read = mdpspec.loads(WIDE)
    assert len(read.states.table) == 720_000
    assert read.solve().result.model.sizes == mdpspec.loads(WIDE).solve().result.model.sizes == (720_000, None)


def test_the_memory_limit_covers_rules(tmp_path):
    (path := tmp_path / "wide.mdp").write_text(WIDE)
    assert run("solve", path, "--limit", "memory=150M", "--at", "x=0,y=0").exit_code == 0
    refused = run("solve", path, "--limit", "memory=150M", "--rules", "--json")
    assert json.loads(refused.stdout)["errors"][0]["code"] == "limit-memory"


def test_a_value_that_is_near_0_by_chance_does_not_cost_bounds_for_every_state():
    """The value of x = 1 is 1e-11, beside rewards of about 1."""
    spec = (
        "state x in 0..2999\naction a { reward if x == 1 then 1e-11 - 1 else 1; x' = 0 }\nmaximize reward discount 0.5"
    )
    solution = mdpspec.loads(spec).solve(engine="generated")
    assert solution.value(x=1) == approx(1e-11, abs=solution.errors[1] + 1e-16) and solution.errors[1] < 1e-12
    assert len(set(solution.errors)) == 1


THRIFT = """
param AVERSION = 8.0
param MOST = 150
state cash in 1..MOST
state employed in bool
action spend(amount in 1..cash) {
  reward -((1000.0 * amount * amount) ** (1 - AVERSION))
  employed' ~ bernoulli(if employed then 0.95 else 0.4)
  cash' = min(cash - amount + (if employed then 30 else 2), MOST)
}
maximize average reward
"""


def test_the_generated_engine_refuses_a_gain_that_its_error_swamps():
    with pytest.raises(mdpspec.ToleranceError, match="too small beside the rewards"):
        mdpspec.loads(THRIFT).solve(engine="generated")


def test_auto_leaves_such_a_gain_to_the_stored_engine(monkeypatch):
    monkeypatch.setattr("mdpspec.builder.engine._is_quicker_generated", lambda *_: True)
    model = mdpspec.loads(THRIFT, AVERSION=6.0)
    assert model.built_for().sizes[1] is None
    assert list(model.solve().policy) == list(model.solve(engine="stored").policy)


def test_a_lottery_is_read_whatever_the_order_of_its_columns(tmp_path):
    model, path = mdpspec.loads(ROOMS), tmp_path / "policy.csv"
    path.write_text(header := "action,x,ticket_chance,ticket\n")
    with pytest.raises(mdpspec.SpecError, match="no action for x=0"):
        model.evaluate(path)
    path.write_text(header + "stay,0,0.25,1\nmove,1,0.25,1\nmove,0,0.75,2\nstay,1,0.75,2\n")
    assert model.evaluate(path).start == approx(2)


@pytest.mark.parametrize("unit", [2.0**-600, 2.0**600])
def test_the_bias_is_found_in_a_unit_whose_square_is_no_double(unit):
    model = FEATURES["average"].model
    assert_same_answer(model().solve(), model(unit).solve(engine="generated"), unit)


def test_the_bias_in_continuous_time_has_a_mean_of_0_over_time():
    """Up for a quarter of the time, so the bias is -1/16 and 3/16: the integral of the chance to be up, less 1/4."""
    solution = mdpspec.loads("""
        state up in bool
        event mend rate 1 when not up { up' = true }
        event fail rate 3 when up { up' = false }
        reward 1 per time when up
        expect average reward""").solve()
    assert list(solution.to_frame()["bias"]) == approx([-1 / 16, 3 / 16])
