"""A small model as a graph."""

from itertools import combinations
from pathlib import Path

import pytest

import mdpspec
from mdpspec.report.graph.diagram import diagram_of
from tests.results.helpers import load, run, spec

ROBOT = Path(__file__).with_name("recycling_robot.mdp")


def arrows(solution, at=None):
    """List each outcome as its state, its action, its label and its next state."""
    diagram = diagram_of(solution.result, at)
    text = [" / ".join(node.lines) if node.kind != "state" else node.lines[0] for node in diagram.nodes]
    owners = {route[1]: text[route[0]] for route in diagram.routes if len(route) == 2}
    return {(owners.get(route[0]), *(text[node] for node in route)) for route in diagram.routes if len(route) == 3}


def test_each_outcome_keeps_its_own_reward():
    found = arrows(mdpspec.load(ROBOT).solve())
    assert len(found) == 7
    assert ("battery=low", "search", "0.6, +2", "battery=low") in found
    assert ("battery=low", "search", "0.4, -3", "battery=high") in found


def test_outcomes_with_one_next_state_stay_apart_if_they_pay_differently():
    text = "state _x in 0..0\naction play { chance { 0.25: cost 4; 0.25: cost 1; 0.25: cost 1; otherwise: end } }"
    found = {arrow[2:] for arrow in arrows(mdpspec.loads(text + "\nminimize cost").solve())}
    assert found == {("0.25, cost 4", "_x=0"), ("0.5, cost 1", "_x=0"), ("0.25, cost 0", "end")}


def test_in_continuous_time_an_outcome_names_its_event():
    text = """state x in 0..1
    event on rate 1 when x == 0 { x' = 1 }
    event off rate 4 when x == 1 { x' = 0; reward 7 }
    reward 2 * x per time
    expect reward discount 0.5"""
    assert ("x=1", "+2 per time / mean time 0.25", "off / 1, +7", "x=0") in arrows(mdpspec.loads(text).solve())


def test_the_values_and_the_policy_are_shown():
    nodes = diagram_of(mdpspec.load(ROBOT).solve().result, None).nodes
    assert [node.lines for node in nodes[:2]] == [("battery=high", "value 16.95"), ("battery=low", "value 15.25")]
    assert [node.lines[0] for node in nodes if node.kind == "action" and node.is_taken] == ["search", "recharge"]


def test_no_text_covers_another():
    figure = load("gambler", GOAL=8).solve().graph()
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) == 9 + 16 + 32 and not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_a_busy_model_shows_only_the_policy_unless_states_are_picked():
    solution = load("four_by_three").solve()
    assert len({arrow[:2] for arrow in arrows(solution)}) == 9
    assert len({arrow[:2] for arrow in arrows(solution, "x=3,y=3")}) == 4


def test_a_large_model_is_refused_before_it_is_solved(tmp_path, monkeypatch):
    with pytest.raises(mdpspec.LimitError, match="outcomes"):
        load("car_rental", CARS=9).solve().graph("a=5,b=5")
    monkeypatch.delattr(mdpspec.Model, "solve")
    result = run("solve", spec("gambler"), "--graph", tmp_path / "g.svg")
    assert result.exit_code == 3 and "101 states" in result.stderr and not list(tmp_path.iterdir())


def test_a_symbol_stays_text(tmp_path):
    (tmp_path / "odd.mdp").write_text('state s in {"$^^$", "<b>"}\nreward 1\nexpect reward discount 0.5')
    assert run("solve", tmp_path / "odd.mdp", "--graph", tmp_path / "g.svg").exit_code == 0
    assert "<b>" not in (tmp_path / "g.svg").read_text()
