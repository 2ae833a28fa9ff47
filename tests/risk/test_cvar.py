import os
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mdpspec
from tests.results.helpers import run
from tests.risk.histories import distributions, figures, random_game, spec_of

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")
SEEDS = range(int(os.environ.get("RANDOM_MODELS", "40")))
BETTING = """
param ROUNDS = 3
param SHARE = 0.4
state won in bool
start { won = false }
action bet(stake in 0..2) { won' ~ bernoulli(0.75); reward if won' then stake else -stake }
objective careful: maximize reward horizon ROUNDS cvar SHARE
objective plain: maximize reward horizon ROUNDS
policy bold = bet(2)
policy quits_ahead = bet(if so_far > 0 then 0 else 2)
"""
FERRY = """
param SHARE = 0.1
param SAILS = 0.8
state at in {home, quay, town}
start { at = home }
action road when at == home { minutes ~ {22: 0.7, 23: 0.3}; cost minutes; at' = town }
action to_quay when at == home { minutes ~ {4: 0.8, 9: 0.2}; cost minutes; at' = quay }
action ferry when at == quay { chance { SAILS: { cost 6; at' = town }; otherwise: cost 10 } }
action taxi when at == quay { cost 15; at' = town }
objective careful: minimize cost until at == town cvar SHARE
objective plain: minimize cost until at == town
policy afloat = if at == home then to_quay else ferry
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_the_optimum_is_that_of_a_search_over_all_histories(seed):
    game = random_game(seed)
    every = [figures(pairs, game) for pairs in distributions(game)]
    best = max(game.sign * cvar for cvar, _, _ in every)
    # Doubles cannot tell figures apart that differ only through the rounding of a real final reward.
    tied = [each for each in every if game.sign * each[0] >= best - 1e-13]
    model = mdpspec.loads(spec_of(game))
    solution = model.solve()
    assert abs(solution.start - game.sign * best) <= solution.start_error_bound + 1e-15
    assert solution.mean == approx(game.sign * float(max(game.sign * mean for _, mean, _ in tied)), abs=1e-9)
    own = figures(sorted(solution.distribution_of_total().outcomes.items()), game._replace(share=game.share - 1e-13))
    assert (solution.start, solution.mean, solution.value_at_risk) == approx(own, abs=1e-9)

    [pairs] = distributions(game, actions=[0])
    given = model.evaluate("first")
    assert abs(given.start - figures(pairs, game)[0]) <= given.start_error_bound + 1e-15
    assert (given.mean, given.value_at_risk) == approx(tuple(map(float, figures(pairs, game)[1:])), abs=1e-9)
    totals = mdpspec.loads(spec_of(game, clause=False)).evaluate("first").distribution_of_total().outcomes
    assert np.array(list(totals.items())) == approx(np.array(pairs, float), abs=1e-9)


@pytest.mark.parametrize("spec", [BETTING, FERRY])
def test_the_whole_share_is_the_plain_mean(spec):
    assert mdpspec.loads(spec, SHARE=1).solve().start == approx(mdpspec.loads(spec, objective="plain").solve().start)


def test_a_longer_game_has_the_figures_of_an_independent_solver():
    solution = mdpspec.loads(BETTING, ROUNDS=20, SHARE=0.05).solve()
    assert (solution.start, solution.mean, solution.value_at_risk) == approx((4.784301860316191, 7.83921509301581, 8))


def test_a_row_holds_its_total_and_the_expected_final_total():
    solution = mdpspec.loads(BETTING).solve(step=2)
    assert (solution.action(won=False, so_far=-4), solution.action(won=True, so_far=2)) == ("bet(2)", "bet(0)")
    assert solution.value(won=False, so_far=-4) == -3 == solution.q[0].max()


def test_a_policy_may_read_the_total():
    totals = mdpspec.loads(BETTING, ROUNDS=2).evaluate("quits_ahead").distribution_of_total().outcomes
    assert totals == {-4: 1 / 16, 0: 3 / 16, 2: 3 / 4}


@pytest.mark.parametrize("sails", [0.8, 0.3, 0.02])
@pytest.mark.parametrize("share", [0.5, 0.01, 1e-4])
def test_a_policy_with_an_endless_tail_is_counted_as_far_as_it_needs(sails, share):
    misses = np.arange(3000)
    totals = np.concatenate([first + 6 + 10 * misses for first in (4, 9)])
    chances = np.concatenate([chance * sails * (1 - sails) ** misses for chance in (0.8, 0.2)])
    order = np.argsort(-totals)
    within = np.diff(np.minimum(np.cumsum(chances[order]), share), prepend=0)
    solution = mdpspec.loads(FERRY, SHARE=share, SAILS=sails).evaluate("afloat")
    assert solution.start == approx(totals[order] @ within / share, rel=1e-9)
    listed = solution.distribution_of_total().outcomes
    assert [listed[total] for total in totals[chances > 1e-14]] == approx(chances[chances > 1e-14], rel=1e-9, abs=0)
    assert chances[totals > max(listed)].sum() < 1e-15 <= chances[totals >= max(listed)].sum()


def test_never_arriving_costs_infinity():
    solution = mdpspec.loads(FERRY, SAILS=0.0).evaluate("afloat")
    assert (solution.start, solution.value_at_risk) == (np.inf, np.inf)
    doomed = mdpspec.loads(
        """
        state s in 0..2
        start { s = 0 }
        action go { cost 1; s' ~ {1: 0.99, 2: 0.01} }
        terminal s == 2
        minimize cost until s == 1 cvar 0.5
        """
    ).solve()
    assert (doomed.start, doomed.value_at_risk, doomed.distribution_of_total().outcomes) == (
        np.inf,
        1,
        {1: 0.99, np.inf: 0.01},
    )


@pytest.mark.parametrize("spec", [BETTING, FERRY])
def test_the_policy_of_the_mean_can_be_judged_by_its_risk(spec, tmp_path):
    plain, model = mdpspec.loads(spec, objective="plain").solve(), mdpspec.loads(spec)
    plain.save(tmp_path / "plain.csv")
    wanted = model.evaluate("bold" if spec is BETTING else "afloat")
    assert model.evaluate(plain).start == model.evaluate(tmp_path / "plain.csv").start == approx(wanted.start)
    assert wanted.loss.start == approx(abs(wanted.start - model.solve().start))


def test_a_saved_policy_can_be_judged_by_another_share(tmp_path):
    solution = mdpspec.loads(FERRY, SHARE=0.3).solve()
    solution.save(tmp_path / "policy.csv")
    again = mdpspec.loads(FERRY, SHARE=0.001).evaluate(tmp_path / "policy.csv")
    assert again.distribution_of_total().outcomes == approx(solution.distribution_of_total().outcomes)


def test_few_of_many_real_thresholds_are_solved(monkeypatch):
    from mdpspec.results.risk import thresholds

    solves, solve = [], thresholds.PreparedModel.solve
    monkeypatch.setattr(
        thresholds.PreparedModel, "solve", lambda *given, **more: solves.append(1) or solve(*given, **more)
    )
    spec = """
    state w in 0..2000
    start { w = 0 }
    action draw { w' ~ uniform(1..2000) }
    final reward sqrt(w)
    maximize reward horizon 1 cvar 0.25
    """
    assert mdpspec.loads(spec).solve().start == approx(np.sqrt(np.arange(1, 501)).mean())
    assert len(solves) < 200


def test_simulated_episodes_show_the_figure():
    model = mdpspec.loads(BETTING)
    assert model.simulate(episodes=20_000).cvar == approx(0.75, abs=0.08)


@pytest.mark.parametrize(
    ("objective", "need"),
    [("maximize reward discount 0.9", "`horizon`"), ("maximize reward horizon 2 discount 0.9", "without a `discount`")],
)
def test_a_total_that_cannot_be_listed_is_refused(objective, need, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.mdp").write_text(f"state s in 0..0\nstart {{ s = 0 }}\naction stay {{ reward 1 + s }}\n{objective}")
    result = run("distribution", "spec.mdp", "--total")
    assert result.exit_code == 2 and need in result.output


@pytest.mark.parametrize("kind", ["named", "function", "file"])
def test_a_policy_sees_totals_beyond_the_cap_of_the_optimum(kind, tmp_path):
    model = mdpspec.loads("""
    state at in 0..1
    start { at = 0 }
    action taxi { cost 5; at' = 1 }
    action wait { cost 1; at' ~ bernoulli(0.05) }
    minimize cost until at == 1 cvar 0.1
    policy patient = if so_far < 10 then wait else taxi
    """)
    file = tmp_path / "policy.csv"
    file.write_text("at,so_far,action\n" + "".join(f"0,{total},wait\n" for total in range(10)) + "0,10,taxi\n")
    given = {"named": "patient", "function": lambda state: "wait" if state.so_far < 10 else "taxi", "file": file}
    solution = model.evaluate(given[kind])
    assert solution.start == approx(15) and max(solution.distribution_of_total().outcomes) == 15


def test_a_fair_gamble_is_best_left_alone():
    assert mdpspec.loads(BETTING.replace("0.75", "0.5")).solve().start == approx(0, abs=1e-12)


def test_a_tiny_reward_does_not_pass_for_none():
    with pytest.raises(mdpspec.SpecError, match="decimal unit"):
        mdpspec.loads("state s in 0..0\nstart { s = 0 }\ncost 1e-11 + s\nexpect cost horizon 3 cvar 0.5")
