"""Opponents and intervals as a user writes them, with answers that can be worked out by hand."""

import json
import pickle
from pathlib import Path

import pytest
from pytest import approx
from scipy.stats import binomtest, poisson

import mdpspec
from mdpspec.verify import verify
from tests.results.helpers import SPECS, run

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")

# We pick a table, and the opponent picks what is served there.
DINNER = """
state at in {door, left, right, done}
start { at = door }
opponent when at in [left, right]
action sit(table in [left, right]) when at == door { at' = table }
action serve(dish in 1..2) when at != door { reward {left: [3, 5], right: [1, 9]}[at][dish - 1]; at' = done }
terminal at == done
maximize reward
policy bold = sit(right)
policy kind = serve(2)
"""


def one_step(body, more=""):
    return mdpspec.loads(
        f"state x in 0..0\nstart {{ x = 0 }}\naction go {{ {body} }}\n{more}\nmaximize reward horizon 1"
    )


@pytest.mark.parametrize(
    ("body", "worst", "best"),
    [
        ("won ~ bernoulli(0.2..0.7); reward 10 when won", 2, 7),
        ("won ~ bernoulli(0..1); reward 10 when won", 0, 10),
        ("chance { 0.1..0.3: reward 10; 0.5: reward 2; otherwise: reward 1 }", 2.4, 4.2),
        ("k ~ {0: 0.2..0.5, 10: 0.1..0.9, 20: 0.2}; reward k", 7, 10),
        ("k ~ {0: 0..1, 10: 0..1}; reward k", 0, 10),
        ("k ~ {i: 0.1..0.5 for i in 1..4}; reward k", 1.8, 3.2),
        ("k ~ perturbed(uniform(1..4), 0.2); reward k", 2.3, 2.7),
        ("k ~ perturbed({0: 0.1, 1: 0.9}, 0.5); reward k", 0.85, 0.95),
        ("k ~ estimated({0: 0, 1: 0}, 0.95); reward k", 0, 1),
        ("a ~ bernoulli(0.5); b ~ bernoulli(0.25..0.75); reward 4 when a == b", 1, 3),
        ("b ~ bernoulli(0.25..0.75); a ~ bernoulli(0.5); reward 4 when a == b", 2, 2),
        ("k ~ uniform(1..2); won ~ bernoulli(0.1 * k..0.2 * k); reward 10 when won", 1.5, 3),
        ("won ~ bernoulli(1e-12..3e-12); reward 1e12 when won", 1, 3),
    ],
)
def test_nature_picks_the_worst_distribution_or_on_request_the_best(body, worst, best):
    solution = one_step(body).solve()
    assert (solution.start, solution.best_case) == approx((worst, best))
    assert one_step(body, "nature best").solve().start == approx(best)


def test_estimated_gives_clopper_pearson_intervals_that_hold_together():
    solution = one_step("k ~ estimated({1: 7, 2: 13, 3: 0}, 0.9); reward 1 when k == 1").solve()
    assert (solution.start, solution.best_case) == approx(tuple(binomtest(7, 20).proportion_ci(1 - 0.1 / 3)))


def test_a_blank_row_of_counts_does_no_harm_where_nothing_is_drawn_from_it(tmp_path):
    (tmp_path / "counts.csv").write_text("k,a,b\n1,,\n2,1,2\n")
    body = 'action go { d ~ estimated(counts[x], 0.9); reward 1 when d == "a"; x\' = 1 }'
    text = f'table counts[k] from "counts.csv"\nstate x in 1..2\nterminal x == 1\n{body}\nmaximize reward horizon 1'
    (tmp_path / "m.mdp").write_text(text)
    assert mdpspec.load(tmp_path / "m.mdp").solve().value(x=2) == approx(binomtest(1, 3).proportion_ci(0.95).low)


def test_an_average_over_two_outcomes_is_proved_however_large_the_bias():
    step = "up ~ bernoulli(0.2..0.4); x' = clamp(if up then x + 1 else x - 1, 0, 10000); cost x"
    assert mdpspec.loads(f"state x in 0..10000\naction go {{ {step} }}\nminimize average cost").solve().value(
        x=0
    ) == approx(2)


def test_a_named_law_can_be_perturbed():
    solution = one_step("k ~ perturbed(poisson(3), 0.1); reward 1 when k == 0").solve()
    assert (solution.start, solution.best_case) == approx((0.9 * poisson.pmf(0, 3), 1.1 * poisson.pmf(0, 3)))


def test_a_range_that_is_no_probability_and_the_new_words_keep_their_meaning():
    more = "let spans = {1: 1..3}\nlet nature = 2\nlet opponent = 1\nlet perturbed(k) = k"
    assert one_step("k ~ uniform(spans[1]); reward perturbed(k) * nature * opponent", more).solve().start == approx(4)


def test_measures_and_episodes_follow_the_distributions_that_were_found():
    model = one_step(
        "k ~ {0: 0.1..0.6, 1: 0.2..0.9}; extra ~ uniform(0..2); reward k + extra; measure low: 1 when k == 0"
    )
    simulation = model.simulate(episodes=4000)
    assert model.solve().measures["low"] == approx(0.6) and simulation.interval[0] < 1.4 < simulation.interval[1] < 1.5


@pytest.mark.parametrize(
    ("fixed", "value"),
    [
        ({}, 3),
        ({"policy": "bold"}, 1),
        ({"opponent": "kind"}, 9),
        ({"opponent": "uniform"}, 5),
        ({"policy": "uniform"}, 2),
    ],
)
@pytest.mark.parametrize("horizon", ["", " horizon 3"])
def test_either_side_s_policy_can_be_fixed(fixed, value, horizon):
    solution = mdpspec.loads(DINNER.replace("maximize reward", f"maximize reward{horizon}")).solve(**fixed)
    assert solution.start == approx(value) == pickle.loads(pickle.dumps(solution)).start


def test_the_opponent_s_file_need_cover_only_its_own_states(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dinner.mdp").write_text(DINNER)
    Path("theirs.csv").write_text("at,action\nleft,serve(2)\nright,serve(1)\n")
    data = json.loads(run("solve", "dinner.mdp", "--opponent", "theirs.csv", "--json").stdout)
    assert (data["start"], data["opponent"]) == (5, "theirs.csv")
    assert [row["player"] for row in data["rows"]] == ["us", "opponent", "opponent", None]
    assert run("solve", "dinner.mdp", "--opponent", "theirs.csv", "-o", "theirs.csv").exit_code == 2


def test_the_opponent_s_losses_are_from_its_own_side():
    solution = mdpspec.loads(DINNER).solve()
    explanation = solution.explain(at="right")
    assert [(each.value, each.loss) for each in explanation.actions] == [(1, 0), (9, 8)]
    assert (explanation.player, solution.player(at="right"), solution.player()) == ("opponent", "opponent", "us")


def test_a_parameter_in_an_interval_can_be_swept():
    model = one_step("won ~ bernoulli(0.5 - DOUBT..0.5 + DOUBT); reward 1 when won", "param DOUBT = 0.1")
    doubts = [k / 64 for k in range(33)]
    rows = mdpspec.sweep(model, {"DOUBT": doubts}, jobs=1).rows
    assert [row.value for row in rows] == approx([0.5 - doubt for doubt in doubts])


def test_verify_finds_a_nature_that_picks_badly(monkeypatch):
    model = mdpspec.load(SPECS / "road_surface.mdp")
    assert verify(model).ok
    monkeypatch.setattr("mdpspec.solve.games.arena.Arena.direction", lambda self, side: -side * self.criterion.sign)
    assert not verify(mdpspec.load(SPECS / "road_surface.mdp"))["nature-cannot-do-better"].ok


def test_a_strategy_that_is_not_optimal_fails_the_proof(monkeypatch):
    monkeypatch.setattr("mdpspec.solve.games.solver._Solver._improves_on", lambda *_: False)
    monkeypatch.setattr("mdpspec.solve.games.strategies.Ranking.progressing", lambda _, side, taken: (taken, taken))
    monkeypatch.setattr("mdpspec.solve.games.solver.guessed", mdpspec.solve.games.solver._blank)
    with pytest.raises(mdpspec.ToleranceError):
        mdpspec.loads(DINNER.replace("[3, 5]", "[0, 5]")).solve()


def test_the_first_player_wins_pig_as_often_as_was_published():
    assert mdpspec.load(SPECS / "pig.mdp").solve().start == approx(0.5305927, abs=1e-7)
