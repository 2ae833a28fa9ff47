"""The sweeps of a traced run, printed and animated, and the names of the algorithms."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mdpspec
from mdpspec.report.moments import History
from tests.results.helpers import load, run, spec

ROBOT = Path(__file__).with_name("recycling_robot.mdp")


def test_trace_alone_prints_the_first_sweeps():
    lines = [line.split() for line in run("solve", ROBOT, "--trace").stdout.splitlines()]
    assert ["high", "0", "2", "3.62", "4.9484", "6.1493", "7.2291"] in lines
    grids = str(load("four_by_three").solve(trace=True))
    assert grids.index("sweep 0\n") < grids.index("0   0   0   1") < grids.index("sweep 1: largest change 0.76")


def test_policy_iteration_prints_its_policies():
    lines = run("solve", ROBOT, "--trace", "--method", "policy-iteration").stdout.splitlines()
    assert ["low", "11.250", "search", "15.254", "recharge"] in [line.split() for line in lines]


def test_sweeps_over_one_policy_are_policy_evaluation():
    model = load("corner_grid")
    assert model.evaluate("uniform", sweeps=3).method == "iterative-policy-evaluation"
    assert model.solve(sweeps=3).method == "value-iteration"


def test_a_count_that_is_not_the_textbooks_says_why():
    asked = ("solve", spec("gambler"), "--method", "value-iteration")
    assert "sweeps are in place" in run(*asked).stdout and "sweeps are in place" not in run(*asked, "--trace").stdout
    assert "`--trace`" in json.loads(run(*asked, "--json").stdout)["notes"][0]


def test_a_gif_runs_from_sweep_0_on_one_colour_scale(tmp_path):
    run("solve", spec("corner_grid"), "--policy", "uniform", "--sweeps", 2, "--trace", "--plot", tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        frames = [gif.seek(place) or np.asarray(gif.convert("RGB"), int) for place in range(gif.n_frames)]
    changed = np.abs(frames[0] - frames[2]).max(axis=2) > 60
    columns = np.flatnonzero((frames[0] < 200).any(axis=(0, 2)))
    assert len(frames) == 3 and changed.any()
    assert not changed[:, columns[-1] - 60 :].any()  # The colour bar and its labels stand still.


def test_a_notebook_gets_a_slider_and_needs_no_trace(tmp_path):
    animation = mdpspec.load(ROBOT).solve().animate(sweeps=[5, 0])
    assert animation.titles == ["sweep 0", "sweep 5"]
    page = animation._repr_html_()
    assert page.count("<img") == 2 and 'type="range" min="0" max="1"' in page
    with pytest.raises(mdpspec.UsageError, match=r"\.gif or \.html"):
        animation.save(tmp_path / "a.mp4")


def test_a_gif_needs_a_trace(tmp_path):
    result = run("solve", ROBOT, "--plot", tmp_path / "a.gif")
    assert result.exit_code == 2 and "add `--trace`" in result.stderr


def test_with_a_horizon_sweep_0_holds_the_final_rewards():
    text = "state x in 0..1\naction stay { reward 1 }\nfinal reward 5 * x\nmaximize reward horizon 2"
    history = History(mdpspec.loads(text).solve(trace=True).result)
    assert [history.values(number).tolist() for number in range(3)] == [[0, 5], [1, 6], [2, 7]]


def test_under_an_average_the_greedy_action_looks_at_the_sweeps_values():
    text = """state x in 0..1
    action stay { reward 1 + 2 * x }
    action move { x' = 1 - x }
    maximize average reward"""
    history = History(mdpspec.loads(text).solve(trace=True, sweeps=3).result)
    assert [history.moment(number).policy[0] for number in (0, 3)] == [0, 1]


def test_a_trace_that_would_not_fit_is_refused():
    model = mdpspec.loads(
        "state x in 0..9999\nreward x\nexpect reward discount 0.9999", limits=mdpspec.Limits(memory=5 * 10**7)
    )
    with pytest.raises(mdpspec.LimitError, match="sweeps for `--trace`"):
        model.solve(trace=True, sweeps=5000)
