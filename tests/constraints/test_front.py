import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mdpspec
from mdpspec.constraints.axes import objective_axis, term_axis
from mdpspec.constraints.front import pareto_front
from mdpspec.tensors.answer import Options
from tests.constraints.generated import case_of, programme
from tests.results.helpers import run

SPECS = Path(__file__).parents[2] / "specs"

# `halfway` lies on a line between corners, `poor` below it, and `sloppy` and `lavish` are weakly dominated ends.
MENU = """
let JOY = {sloppy: -1, plain: 0, poor: 1, halfway: 2, fine: 4, lavish: 5, grand: 5}
let BILL = {sloppy: 1, plain: 1, poor: 2, halfway: 2, fine: 3, lavish: 9, grand: 7}
state fed in bool
start { fed = false }
action eat(meal in {sloppy, plain, poor, halfway, fine, lavish, grand}) {
  reward joy: JOY[meal]
  measure bill: BILL[meal]
  fed' = true
}
terminal fed
maximize reward
"""


@pytest.fixture
def menu(tmp_path):
    (tmp_path / "menu.mdp").write_text(MENU)
    return tmp_path / "menu.mdp"


def test_only_corners_are_kept_each_with_its_policy():
    front = mdpspec.loads(MENU).tradeoff(minimize="bill")
    assert front.points == [approx({"objective": joy, "bill": bill}) for joy, bill in [(0, 1), (4, 3), (5, 7)]]
    assert [solution.action() for solution in front.solutions] == ["eat(plain)", "eat(fine)", "eat(grand)"]
    assert front.gap < 1e-9 and front.to_frame()["bill"].tolist() == [1, 3, 7]
    [axes] = front.plot().axes
    assert axes.get_xlabel().startswith("bill") and axes.lines[0].get_ydata().tolist() == [0, 4, 5]


@pytest.mark.parametrize("seed", range(14))
@pytest.mark.parametrize("at_most", [5, 60])
def test_the_stated_gap_holds_in_every_direction(seed, at_most):
    case = case_of(seed)
    compiled, count = case.compiled(), len(case.paid)
    axes = [objective_axis(compiled.tensors, case.sign), *(term_axis(compiled, name, -1) for name in compiled.measures)]
    front = pareto_front(compiled, axes, Options(), 0.0 if count == 2 else 1e-2, at_most)
    points = np.array([corner.figures for corner in front.corners])
    sizes = np.maximum(np.abs(points).max(axis=0), [axis.unit for axis in axes])
    ranges = np.where(np.ptp(points, axis=0) > 1e-6 * sizes, np.ptp(points, axis=0), sizes)
    assert front.solves <= at_most + count and (at_most == 5 or front.gap <= 1e-2)
    for weights in np.random.default_rng(seed).dirichlet(np.ones(count), 4) / ranges:
        truth = programme(case, weights * [case.sign, *[-1] * (count - 1)])[0]
        assert -1e-7 <= truth - (points @ weights).max() <= front.gap + 1e-7


def test_the_command_saves_points_and_policies(menu, tmp_path):
    arguments = ["-o", tmp_path / "front.csv", "--policies", tmp_path / "made", "--plot", tmp_path / "front.png"]
    found = json.loads(run("tradeoff", menu, "--maximize", "joy", "--minimize", "bill", "--json", *arguments).stdout)
    assert list(found["points"][0]) == ["joy", "bill"] and found["complete"]
    assert (tmp_path / "front.csv").read_text().split() == ["joy,bill", "0.0,1.0", "4.0,3.0", "5.0,7.0"]
    assert mdpspec.load(menu).evaluate(tmp_path / "made" / "policy_2.csv").measures == {"joy": 4, "bill": 3}


def test_a_cap_on_solves_states_the_gap_that_is_left(menu):
    printed = run("tradeoff", menu, "--minimize", "bill", "--at-most", 2).stdout
    assert "within 0.5" in printed and "`--at-most`" in printed


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "from two to 4 axes"),
        (["--maximize", "objective"], "from two to 4 axes"),
        (["--minimize", "bil"], "did you mean `bill`"),
        (["--minimize", "bill", "--maximize", "bill"], "given twice"),
        (["--minimize", "bill", "--gap", "-1"], "from 0"),
        (["--minimize", "bill", "--at-most", "1"], "one solve for each axis"),
    ],
)
def test_a_wrong_call_is_refused(menu, arguments, words):
    result = run("tradeoff", menu, *arguments)
    assert result.exit_code == 2 and words in result.stderr


def test_a_front_without_an_end_is_refused():
    with pytest.raises(mdpspec.SpecError, match="infinite"):
        mdpspec.loads(MENU.replace("fed' = true", "fed' = meal == plain")).tradeoff(minimize="bill")


def test_no_corner_of_three_axes_is_needlessly_bad_on_one():
    """Topping up every day serves no more, to the tolerance, than ordering now and then."""
    front = mdpspec.load(SPECS / "fill_target.mdp").tradeoff(
        minimize=["ordering", "holding"], maximize=["served"], gap=0.05
    )
    fullest = max(front.points, key=lambda point: point["served"])
    assert fullest["served"] == approx(4, rel=1e-6)
    assert fullest["ordering"] < 10  # to order every day costs 19.6
