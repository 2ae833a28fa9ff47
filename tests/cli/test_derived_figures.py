"""`show`, `report`, the bias, real values and `distribution`."""

import csv
from pathlib import Path

import pytest
from pytest import approx

import mdpspec
from tests.cli.running import data, run
from tests.cli.specs import CLIMB, MACHINE, SECRETARY

# Each seat sells for 10 with chance one half in each of two steps.
SEATS = """
state seats in 0..2
action open when seats > 0 { sale ~ bernoulli(0.5); reward takings: 10 * sale; seats' = seats - sale }
action shut
terminal seats == 0
maximize reward horizon 2
policy closed = shut
show bid: value() - value(seats = seats - 1)
show spare: value(seats = seats + 1) - value()
show regret: q(open) - q(shut) when seats > 1
show due: expected(takings)
show plenty: seats > step + 1
show mood: if best(open) then "keen" else "idle"
"""

HALVING = """
state w on [0, 1/3, 2]
start { w = 2 }
action eat { reward w; w' = w / 2 }
maximize reward horizon 2
"""

COHORT = """
state health in {well, ill, dead}
start { health = well }
rule { health' ~ if health == well then {well: 0.5, ill: 0.5} else {ill: 0.5, dead: 0.5} }
terminal health == dead
reward %s
expect reward horizon 3
"""


def saved():
    return list(csv.DictReader(Path("rows.csv").read_text().splitlines()))


def test_shown_columns_in_json(write):
    none, one, two = (row["shown"] for row in data("solve", write(SEATS))["rows"])
    assert set(none.values()) == {None}
    assert one == {"bid": 7.5, "spare": 2.5, "regret": None, "due": 5, "plenty": False, "mood": "keen"}
    assert two == {"bid": 2.5, "spare": None, "regret": 5, "due": 5, "plenty": True, "mood": "keen"}


def test_shown_columns_follow_the_step_and_the_policy(write):
    run("solve", write(SEATS), "-o", "rows.csv", "--at", "seats=2")
    assert [(row["bid"], row["spare"], row["plenty"]) for row in saved()] == [("2.5", "", "true"), ("0.0", "", "false")]
    run("solve", "m.mdp", "--policy", "rows.csv", "--at", "seats=2", status=1)
    assert data("solve", "m.mdp", "--policy", "closed")["rows"][1]["shown"]["due"] == 0


def test_shown_columns_in_tables_and_frames(write):
    lines = [" ".join(line.split()) for line in run("solve", write(SEATS)).stdout.splitlines()]
    assert lines[-3:-1] == ["0 0.0 (terminal) 0.0", "1 7.5 open 7.5 2.5 5 false keen 7.5"]
    frame = mdpspec.loads(SEATS).solve().to_frame()
    assert frame.bid.tolist()[1:] == [7.5, 2.5] and frame.mood.isna().tolist() == [True, False, False]


def test_a_show_may_read_the_step_of_a_timed_model(write):
    [row] = data("solve", write(SECRETARY + "show left: N - step"), "--step", 3, "--at", "leads=true")["rows"]
    assert row["shown"] == {"left": 1}


def test_a_show_that_faults_names_the_state(write):
    error = run("solve", write(CLIMB + "show share: 1 / n"), status=1).stderr
    assert "m.mdp:7" in error and "n=0" in error


def test_plot_of_an_unknown_column(write):
    assert "did you mean `bid`" in run("solve", write(SEATS), "--plot", "p.svg", "--plot-of", "bids", status=2).stderr


def test_reports(write):
    write(MACHINE + "measure never: 0\nreport margin: 1 - repairs / income\nreport odd: income / never")
    assert data("solve", "m.mdp")["reports"] == {"margin": approx(13 / 15), "odd": None}
    assert "division by zero" in data("solve", "m.mdp")["unknown"]["odd"]
    printed = run("solve", "m.mdp").stdout
    assert "margin: 0.8666667" in printed and "odd: unknown" in printed
    assert mdpspec.load("m.mdp", objective="soon").solve().reports["margin"] == approx(1 - 0.4 / 5.4)


def test_a_gain_that_all_states_share_is_printed_once_and_the_bias_is_the_column(write):
    printed = run("solve", write(MACHINE)).stdout
    assert printed.count("2.166667") == 1 and "bias  action" in printed
    down, up = data("solve", "m.mdp")["rows"]
    assert up["bias"] - down["bias"] == approx(2 + 13 / 6) and up["value"] == approx(13 / 6)
    run("solve", "m.mdp", "-o", "rows.csv")
    assert float(saved()[1]["bias"]) == approx(up["bias"])


def test_gains_that_differ_keep_their_column(write):
    assert "value  bias" in run("solve", write("state n in 0..2\nreward n\nexpect average reward")).stdout


def test_real_values_read_back_as_they_are_printed(write):
    printed = run("solve", write(HALVING), "--step", 1).stdout
    assert "0.3333333" in printed and "for the model on its grid" in printed
    assert data("solve", "m.mdp", "--step", 1, "--at", "w=0.3333333")["rows"][0]["state"] == {"w": 1 / 3}
    assert "`0.3333333333333333` and `2.0`" in run("solve", "m.mdp", "--at", "w=1", status=2).stderr


def test_a_value_between_points_is_interpolated():
    text = "state a on [0, 1, 4]; state b on [0, 2]; state c in 0..1; reward a * b + c; expect reward horizon 1"
    solution = mdpspec.loads(text).solve()
    assert solution.value(a=2.5, b=0.5, c=1) == approx(2.25) == solution.value("a=2.5,b=0.5,c=1")
    for wrong in (lambda: solution.value(a=5, b=0, c=0), lambda: solution.best(a=2.5, b=0, c=2)):
        with pytest.raises(mdpspec.UsageError, match="never `"):
            wrong()


def test_a_whole_array_is_named_in_brackets(write):
    write("state k[1..2] in 0..2; state up in bool; reward k[1] + 10 * k[2]; expect reward horizon 1")
    assert [row["value"] for row in data("solve", "m.mdp", "--at", "k=[1, 2],up=true")["rows"]] == [21]
    assert "array of 2 cells" in run("solve", "m.mdp", "--at", "k=[1]", status=2).stderr


@pytest.mark.parametrize("reward", ["1", "1 + 0 * step"])
def test_a_cohort_trace_keeps_its_dead(write, reward):
    found = data("distribution", write(COHORT % reward), "health")
    assert [[outcome["probability"] for outcome in step["outcomes"]] for step in found["steps"]] == [
        [1],
        [0.5, 0.5],
        [0.25, 0.5, 0.25],
        [0.125, 0.375, 0.5],
    ]
    assert data("distribution", "m.mdp", "if health == dead then 0 else step", "--step", 3)["mean"] == 1.5
    assert "   2  0.250  0.500  0.25" in run("distribution", "m.mdp", "health").stdout


def test_the_long_run_ignores_the_discount_and_follows_the_policy(write):
    solution = mdpspec.load(write(MACHINE), objective="discounted").solve()
    assert solution.distribution("up").outcomes == approx({False: 1 / 6, True: 5 / 6})
    assert solution.distribution("0.1 + 0.2 * up", step=1).outcomes == approx({0.1: 0.2, 0.3: 0.8})
    assert solution.distribution('if up then "fine" else "down"').outcomes == approx({"down": 1 / 6, "fine": 5 / 6})
    found = data("distribution", "m.mdp", "3 * up", "--long-run", "--policy", "lazy")
    assert (found["outcomes"], found["quantiles"]["0.5"]) == ([{"value": 3, "probability": approx(1)}], 3)


def test_episodes_that_have_ended_have_no_value(write):
    write("state n in 0..3; start { n = 0 }; rule { chance { 0.5: end; 0.5: n' = min(n + 1, 3) } }; expect reward")
    found = mdpspec.load("m.mdp").solve().distribution("n", step=2)
    assert (found.outcomes, found.missing, found.mean) == ({2: 0.25}, 0.75, 2)
    run("distribution", "m.mdp", "n", "--step", 2, "-o", "rows.csv")
    assert saved() == [{"step": "2", "value": "2", "probability": "0.25"}]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (["m"], "cannot work out `m`"),
        (["n +"], "cannot work out `n +`"),
        (["n", "--long-run"], "the horizon is 3"),
        (["n", "--step", 4], "no step 4"),
        (["1 / n"], "n=0"),
    ],
)
def test_a_wrong_distribution_is_refused(write, call, words):
    assert words in run("distribution", write(CLIMB), *call, status=2).stderr


@pytest.mark.parametrize(
    ("second", "printed"), [("1 / 7", "pay(0.3333333) "), ("1 / 3 + 1e-9", "pay(0.3333333333333333)")]
)
def test_real_arguments_are_rounded_unless_two_would_look_alike(write, second, printed):
    write(f"state n in 0..0; action pay(x in [1 / 3, {second}]) {{ reward x + n }}; maximize reward horizon 1")
    assert printed in run("explain", "m.mdp", "--at", "n=0").stdout
