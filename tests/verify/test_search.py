"""Exploring parameters, shrinking, and the command."""

import json
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from hypothesis import given, settings

import mdpspec
from mdpspec.cli import main
from mdpspec.testing import assert_verified, parameters
from mdpspec.verify import Plan, reproduce, verify
from mdpspec.verify.parameters import Space
from mdpspec.verify.reproduce import command_line
from tests.verify.models import SPECS, model_of

CHAIN = """param N = 3 in 1..60
param P = 0.25 in 0.0..1.0
param MODE = fast in {fast, slow}
state x in 0..N
action go { x' = x + 1; reward 1 }
terminal x == N
maximize reward
"""
TOO_LONG = CHAIN + "property short: value() < 36.5\nproperty counts: value() == N - x\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(text, *arguments):
        (tmp_path / "my spec.mdp").write_text(text)
        defaults = [
            f"{name}={value}" for name, value in [("--examples", 2), ("--budget", "inf")] if name not in arguments
        ]
        return CliRunner().invoke(main, ["verify", "my spec.mdp", *defaults, *arguments])

    return invoke


def test_a_failure_is_shrunk_to_the_threshold_and_can_be_reproduced(run):
    result = run(TOO_LONG, "--json")
    data = json.loads(result.stdout)
    [failed] = [check for check in data["checks"] if not check["ok"]]
    assert (result.exit_code, data["ok"], failed["name"]) == (1, False, "short")
    assert (failed["params"], failed["state"]) == ({"N": 37, "P": 0.0, "MODE": "fast"}, {"x": 0})
    explained = CliRunner().invoke(main, shlex.split(failed["reproduce"])[1:])
    assert explained.exit_code == 0
    assert "37" in explained.stdout


def test_the_text_shows_both_sides_and_claims_no_proof(run):
    shown = run(TOO_LONG, "--set", "N=70", "--examples", "0").stdout
    for words in ["my spec.mdp:8:1: property `short` failed", "70 < 36.5 is false", "--set N=70", "--at x=0"]:
        assert words in shown
    assert "prove" not in shown


def test_set_pins_a_parameter(run):
    result = run(TOO_LONG, "--set", "N=5", "--json")
    assert (result.exit_code, json.loads(result.stdout)["explored"]) == (0, ["P", "MODE"])


@pytest.mark.parametrize(
    ("fails", "smallest"),
    [
        (lambda N, P, MODE: N >= 9, {"N": 9, "P": 0.0, "MODE": "fast"}),
        (lambda N, P, MODE: N >= 60, {"N": 60, "P": 0.0, "MODE": "fast"}),
        (lambda N, P, MODE: P >= 0.37 and MODE == "slow", {"N": 1, "P": 0.37, "MODE": "slow"}),
        (lambda N, P, MODE: N > 20 + 30 * P - 1e-9 or N == 60, {"N": 20, "P": 0.0, "MODE": "fast"}),
    ],
)
def test_shrinking(fails, smallest):
    failed = [{"N": 60, "P": 1.0, "MODE": "slow"}]

    def record(point):
        failed.extend([point] * fails(**point))
        return fails(**point)

    Space(model_of(CHAIN)).shrink(failed[0], record)
    assert failed[-1] == smallest


def test_examples_repeat_differ_by_seed_and_hold_the_ends():
    space = Space(model_of(CHAIN))
    points = space.points(25, seed=0)
    assert points == space.points(25, seed=0) != space.points(25, seed=1)
    assert len({tuple(point.values()) for point in points}) == 25
    assert (points[0], points[-1]) == ({"N": 1, "P": 0, "MODE": "fast"}, {"N": 60, "P": 1, "MODE": "slow"})


def test_a_small_space_is_tried_in_full_and_a_range_may_read_a_parameter():
    text = "param N = 3 in 1..3\nparam K = 1 in 1..N\nstate x in K..N\nexpect reward"
    points = Space(model_of(text)).points(25, seed=0)
    assert [(point["N"], point["K"]) for point in points] == [(1, 1), (2, 1), (2, 2), (3, 2), (3, 3)]


def test_a_spec_that_breaks_for_some_parameters(run):
    result = run(CHAIN.replace("reward 1", "reward 1 / (x - 4)"))
    assert result.exit_code == 1
    for words in [
        "`spec-builds` failed: division by zero",
        "parameters: N=5,",
        "mdpspec check 'my spec.mdp' --set N=5",
    ]:
        assert words in result.stdout


def test_a_property_must_be_checked_in_some_model():
    report = verify(
        model_of(CHAIN + "property far: x > 0 when x > 50\nproperty never: true when x > 99"), Plan(2, budget=1e9)
    )
    assert report["far"].ok
    assert "nowhere" in report["never"].counterexample.diagnostic.message


def test_what_the_budget_or_a_limit_leaves_out_is_counted(run):
    hurried = json.loads(run(TOO_LONG, "--budget", "0", "--json").stdout)
    assert (hurried["models"], hurried["out_of_time"], sum(hurried["skipped"].values())) == (1, True, 2)
    limited = json.loads(run(TOO_LONG, "--limit", "states=10", "--json").stdout)
    assert (limited["models"], limited["skipped"]) == (2, {"models that gave no answer (limit-states)": 1})
    assert run(TOO_LONG, "--limit", "states=2").exit_code == 3


def test_one_wrong_spec_does_not_stop_the_others(run):
    result = run("state x in", str(SPECS / "cleaning_robot.mdp"), "--json")
    data = json.loads(result.stdout)
    assert (result.exit_code, data["ok"], [entry["ok"] for entry in data["specs"]]) == (1, False, [False, True])
    assert data["checks"][-1]["spec"].endswith("cleaning_robot.mdp")


def test_a_policy_file_is_judged(run, tmp_path):
    text = """state x in 0..3\nstart { x = 0 }\nterminal x == 3\nminimize cost
    action walk { x' = x + 1; cost 1 }\naction crawl { x' = x + 1; cost 2 + x }"""
    (tmp_path / "mine.csv").write_text("x,action\n0,walk\n1,crawl\n2,walk\n")
    result = run(text, "--policy", "mine.csv", "--json")
    policy = json.loads(result.stdout)["policy"]
    assert (result.exit_code, policy["state"], policy["losing_states"]) == (0, {"x": 0}, 2)
    assert [policy[key] for key in ("start", "optimum", "loss")] == pytest.approx([5, 3, 2])
    assert "largest loss: 2 at x=0" in run(text, "--policy", "mine.csv").stdout
    assert [run(text, "--policy", "mine.csv", "--max-loss", most).exit_code for most in ("2", "1.9")] == [0, 1]
    assert "the policy is not optimal: it loses up to 2" in run(text, "--policy", "mine.csv").stdout
    assert run(text, "--policy", "mine.csv", "--require-optimal").exit_code == 1


def test_a_run_leaves_no_files(tmp_path):
    (tmp_path / "chain.mdp").write_text(CHAIN)
    command = [sys.executable, "-m", "mdpspec", "verify", "chain.mdp", "--examples", "1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert [path.name for path in tmp_path.iterdir()] == ["chain.mdp"]


def test_assert_verified_raises_with_the_summary():
    assert assert_verified(model_of(TOO_LONG), examples=0).ok
    with pytest.raises(AssertionError, match="property `short` failed"):
        assert_verified(model_of(TOO_LONG), examples=0, N=40)


@settings(max_examples=5)
@given(parameters(SPECS / "gambler.mdp", GOAL=4))
def test_parameters_are_keywords_for_load(chosen):
    assert 0.05 <= chosen["HEADS"] <= 0.5
    assert mdpspec.load(SPECS / "gambler.mdp", **chosen).solve().value(capital=2) == pytest.approx(chosen["HEADS"])


def test_a_command_is_quoted_for_the_shell_of_the_system(monkeypatch):
    model = model_of('param NAME = "a"\nstate x in 0..1\nreward x\nexpect reward discount 0.5', NAME="b & c")
    arguments = "explain", model, {}, Plan(discount=0.25), {"x": 1}
    assert command_line(*arguments) == """mdpspec explain model.mdp --set 'NAME="b & c"' --discount 0.25 --at x=1"""
    monkeypatch.setattr(reproduce, "sys", SimpleNamespace(platform="win32"))
    assert command_line(*arguments) == 'mdpspec explain model.mdp --set "NAME=""b & c""" --discount 0.25 --at x=1'
