"""Plots on the caller's axes, and of a learner's own table."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

import mdpspec
from tests.results.helpers import load


def texts(axes):
    return [text.get_text() for text in axes.texts]


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: load("four_by_three").solve().plot(ax=ax),
        lambda ax: load("four_by_three").solve(trace=True).plot(sweeps=[0], ax=ax),
        lambda ax: load("car_rental", CARS=5).solve().plot(ax=ax),
        lambda ax: load("forest").solve().plot(ax=ax),
        lambda ax: load("forest").solve().plot(values=[1, 2, 3], ax=ax),
        lambda ax: load("forest").solve().graph(ax=ax),
        lambda ax: load("secretary").solve().distribution("seen", step=1).plot(ax=ax),
        lambda ax: load("forest").simplify().plot(ax=ax),
        lambda ax: mdpspec.sweep(load("forest"), {"GAMMA": [0.5, 0.9]}, at={"age": 0}).plot(ax=ax),
        lambda ax: mdpspec.sweep(load("forest"), {"GAMMA": [0.5, 0.8]}, at={"age": 0}, each=True).plot(ax=ax),
        lambda ax: mdpspec.sweep(load("forest"), draw={"GAMMA": "beta(9, 2)"}, samples=9, at={"age": 0}).plot(ax=ax),
        lambda ax: mdpspec.compare(load("heart_care"), over="CARE", cost="costs", effect="qalys").plot(ax=ax),
        lambda ax: load("tiger").solve().plot(ax=ax),
    ],
)
def test_a_plot_draws_only_on_the_axes_that_it_is_given(draw):
    figure = Figure()
    mine, other = figure.subplots(2)
    assert draw(mine) is figure
    assert mine.has_data() or mine.texts
    assert not (other.has_data() or figure.legends or figure.get_suptitle()) and figure.axes == [mine, other]


def test_a_second_axes_gets_the_actions():
    solution, (left, right) = load("gambler").solve(), Figure().subplots(1, 2)
    solution.plot(ax=[left, right])
    assert left.lines[0].get_ydata() == approx(solution.values) and right.get_ylabel() == "bet(stake)"
    with pytest.raises(mdpspec.UsageError, match="Matplotlib Axes"):
        solution.plot(ax="left")


def test_own_values_stand_beside_the_optimum():
    solution = load("forest").solve()
    figure = solution.plot(values=np.add(solution.values, [0, 0, 2]))
    own, exact, difference = (axes.lines[0].get_ydata() for axes in figure.axes[:3])
    assert exact == approx(solution.values) and difference == approx([0, 0, 2]) == own - exact
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim() and "difference 2" in figure.get_suptitle()


def test_q_values_may_be_laid_out_as_an_environment_does():
    model = load("four_by_three")
    solution = model.solve()
    for observation in ("vector", "index"):
        q = model.to_gymnasium(observation=observation).q_values(solution)
        own, exact = solution.plot(q=q).axes[:2]
        assert texts(own) == texts(exact) != []


def test_a_dict_may_lack_states_and_actions():
    figure = load("forest").solve().plot(q={0: {"wait": 1, "cut": 3}, 2: {"wait": 5}})
    assert figure.axes[0].lines[0].get_ydata() == approx([3, np.nan, 5], nan_ok=True)


def test_under_costs_the_least_q_value_is_the_best():
    model = mdpspec.loads("state x in 0..1\naction a { cost 1 + x }\naction b { cost 5 }\nminimize cost discount 0.5")
    assert model.solve().plot(q=[[1, 2], [4, 3]]).axes[0].lines[0].get_ydata() == approx([1, 3])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"values": [1, 2]}, r"shape \(2,\)"),
        ({"values": "abc"}, "array of numbers"),
        ({"values": {(0, 1): 2}}, "not a state"),
        ({"q": {0: {"burn": 1}}}, "`burn`"),
        ({"q": {0: 1}}, "each of 2 actions"),
        ({"values": [1, 2, 3], "q": [1, 2, 3]}, "not both"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(given, message):
    with pytest.raises(mdpspec.UsageError, match=message):
        load("forest").solve().plot(**given)


def test_a_series_is_read_by_its_index():
    import pandas as pd

    solution = load("forest").solve()
    backwards = pd.Series(solution.values)[::-1]
    assert "largest difference 0" in solution.plot(values=backwards).get_suptitle()
    assert "largest difference 0" not in solution.plot(values=backwards.to_numpy()).get_suptitle()


def test_sweeps_may_be_any_sequence_of_whole_numbers():
    solution = load("forest").solve(trace=True)
    assert solution.animate(sweeps=np.array([0, 2])).titles == solution.animate(sweeps=[0, 2]).titles
    for wrong in (3, [1.5], "0,1"):
        with pytest.raises(mdpspec.UsageError, match="whole numbers"):
            solution.animate(sweeps=wrong)


def test_q_values_are_not_compared_with_a_long_run_average():
    solution = load("queue_admission").solve()
    with pytest.raises(mdpspec.UsageError, match="long-run average"):
        solution.plot(q=solution.q)
