import io

import numpy as np
import pytest
from matplotlib import font_manager, get_data_path
from matplotlib.quiver import Quiver
from matplotlib.text import Text

import mdpspec
from mdpspec.report.plots import fonts, plot
from tests.results.helpers import load, run, spec

pytestmark = pytest.mark.filterwarnings("error", "ignore::mdpspec.SpecWarning")


def words(figure):
    figure.draw_without_rendering()
    return [text.get_text().strip() for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def dots(axes):
    return {(x, y) for line in axes.lines for x, y in line.get_xydata().tolist()}


def arrows(axes):
    """Each arrow's cell, from the top left, and its way."""
    return {
        (round(x), round(y), int(np.sign(right)), int(np.sign(down)))
        for quiver in axes.findobj(Quiver)
        for x, y, right, down in np.broadcast(quiver.X, quiver.Y, quiver.U, quiver.V)
    }


def test_a_grid_has_values_obstacles_terminals_and_an_arrow_for_each_best_move():
    solution = load("cleaning_robot").solve()
    figure = solution.plot()
    ways = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
    cells = [(x, y) for x in range(1, 6) for y in range(1, 6) if (x, y) != (3, 3)]
    assert arrows(figure.axes[0]) == {(x - 1, 5 - y, *ways[way]) for x, y in cells for way in solution.best(x=x, y=y)}
    assert {"2.40", "obstacle", "terminal"} <= set(words(figure))


def test_a_curve_shows_all_tied_actions():
    solution = load("gambler").solve()
    above, below = solution.plot().axes
    assert above.lines[0].get_ydata() == pytest.approx(solution.values)
    assert {(51, 1), (51, 49), (50, 50)} <= dots(below) and (50, 1) not in dots(below)


def test_sweeps_are_drawn_as_curves():
    solution = load("gambler").solve(method="value-iteration", sweeps=4, trace=True)
    figure = solution.plot()
    assert {"sweep 1", "sweep 2", "sweep 3", "sweep 4"} <= set(words(figure))
    assert figure.axes[0].lines[0].get_ydata()[[49, 50, 99]] == pytest.approx([0, 0.4, 0.4])


def test_the_sweeps_to_draw_can_be_chosen():
    solution = load("gambler").solve(method="value-iteration", sweeps=9, trace=True)
    assert [word for word in words(solution.plot(sweeps=[7, 2])) if word.startswith("sweep")] == ["sweep 2", "sweep 7"]
    with pytest.raises(mdpspec.UsageError, match="from 0 to 9"):
        solution.plot(sweeps=[10])


def test_policy_iteration_is_drawn_as_its_policies():
    solution = load("car_rental", CARS=6).solve(method="policy-iteration", from_policy="never", trace=True)
    titles = [axes.get_title() for axes in solution.plot().axes]
    last = solution.iterations - 1
    assert titles == [*(f"policy {number}: move(n)" for number in range(last + 1)), f"value of policy {last}"]


def test_sweeps_on_a_grid_come_with_their_greedy_moves():
    first = load("corner_grid").evaluate("uniform", sweeps=3, trace=True).plot().axes[0]
    assert {arrow[2:] for arrow in arrows(first) if arrow[:2] == (1, 0)} == {(-1, 0)}
    assert len([arrow for arrow in arrows(first) if arrow[:2] == (2, 1)]) == 4


def test_a_random_first_policy_shows_all_its_moves():
    solution = load("corner_grid", SIZE=3).solve(method="policy-iteration", from_policy="uniform", trace=True)
    first, second = solution.plot().axes[:2]
    assert (len(arrows(first)), len(arrows(second))) == (7 * 4, 7)


BOX = """
state a in 0..3
state b in 0..9
state c in 0..7
action stay
reward 100 * a + 10 * b + c
maximize reward discount 0
"""


@pytest.mark.parametrize(
    ("at", "remark", "corner"),
    [(None, "at a=0", "97"), ("a=2", "at a=2", "297"), ("c=5", "at c=5", "395"), ("a=1,b=0,c=0", "at a=1", "197")],
)
def test_a_larger_model_is_sliced_and_the_title_says_where(at, remark, corner):
    figure = mdpspec.loads(BOX).solve().plot(at)
    assert remark in figure.get_suptitle() and corner in words(figure)


def test_a_horizon_is_drawn_over_its_steps():
    text = "state n in 0..2\naction wait\nreward n\nmaximize reward horizon 4"
    figure = mdpspec.loads(text).solve().plot()
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("step", "n")
    assert sorted(int(text.get_text()) for text in figure.axes[0].texts) == [0, 0, 0, 0, 1, 2, 2, 3, 4, 4, 6, 8]


def test_an_average_that_is_the_same_everywhere_gives_way_to_the_bias():
    figure = load("taxicab").solve().plot()
    assert figure.axes[0].get_ylabel() == "bias" and "13.345 per step" in figure.get_suptitle()


@pytest.mark.parametrize("second", ["", "state m in 0..20\nreward m - m"])
def test_infinite_values_are_marked(second):
    text = f"state n in 0..20\n{second}\naction stay\nreward 1 when n > 15\nreward -1 when n < 3\nmaximize reward"
    assert {"inf", "-inf"} <= set(words(mdpspec.loads(text).solve().plot()))


def test_a_model_of_one_state_has_a_picture():
    assert "2" in words(mdpspec.loads("action go\nreward 1\nmaximize reward discount 0.5").solve().plot())


def test_dollars_are_no_formula():
    text = 'mdp "$x^$"\nstate price in ["$1 or $\\\\nope", "_b"]\naction pay(how in ["$a$", "$_$"])\nmaximize reward'
    figure = mdpspec.loads(text).solve().plot()
    figure.savefig(io.BytesIO(), format="svg")
    assert "pay(\\$a\\$)" in words(figure)


@pytest.mark.parametrize("states", ["state x in 0..39_999", "state x in 0..599\nstate y in 0..19"])
def test_what_is_drawn_does_not_grow_with_the_states(states):
    figure = mdpspec.loads(f"{states}\naction a, b\nreward x\nmaximize reward discount 0").solve().plot()
    assert len(figure.axes[1].lines[0].get_xdata()) < 4_000
    assert all(len(line.get_xdata()) < 10_000 for line in figure.axes[0].lines)
    assert all(mesh.get_array().shape[1] <= 500 for mesh in figure.axes[0].collections)


@pytest.mark.parametrize(("name", "magic"), [("grid.png", b"\x89PNG"), ("grid.svg", b"<?xml")])
def test_the_command_saves_a_picture(tmp_path, name, magic):
    assert run("solve", spec("corner_grid"), "--plot", tmp_path / name).exit_code == 0
    assert (tmp_path / name).read_bytes().startswith(magic)


def legend(figure):
    return [text.get_text().strip() for text in figure.legends[0].get_texts()]


def layout(axes):
    """The names of the axes, and the label at the top of the second."""
    top = axes.get_yticklabels()[0 if axes.yaxis_inverted() else -1].get_text()
    return axes.get_xlabel(), axes.get_ylabel(), top


WINDY = """
state x in 0..5; state y in 0..4
action go(dx in -1..1, dy in -1..1) when {guard} {{ x' = clamp(x + dx, 0, 5); y' = clamp(y + dy + {wind}, 0, 4) }}
terminal x == 5; cost 1 + abs(y' - y); minimize cost
"""


@pytest.mark.parametrize("wind", ["1", "[0, 1, 1, 2, 1, 0][x]"])
@pytest.mark.parametrize("guard", ["abs(dx) + abs(dy) == 1", "(dx, dy) != (0, 0)"])
def test_an_arrow_shows_what_the_action_means_whatever_the_wind_adds(guard, wind):
    solution = mdpspec.loads(WINDY.format(guard=guard, wind=wind)).solve()
    ways = {f"go({dx}, {dy})": (dx, -dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1)}
    meant = {(x, 4 - y, *ways[way]) for x in range(5) for y in range(5) for way in solution.best(x=x, y=y)}
    figure = solution.plot()
    assert arrows(figure.axes[0]) == meant
    assert "go(1, 0)" in legend(figure)


MAZE = """
state v in 0..2; state h in 0..3
action {0} {{ v' = v - 1 }}; action {1} {{ v' = v + 1 }}; action {2} {{ h' = h - 1 }}; action {3} {{ h' = h + 1 }}
let MAP = ["....", ".#..", "...G"]
obstacle outside; terminal {4}; cost 1; minimize cost
"""


@pytest.mark.parametrize(
    ("names", "goal", "axes", "expected"),
    [
        ("a b c d", 'MAP[v][h] == "G"', None, ("h", "v", "0")),
        ("a b c d", 'MAP[2 - v][h] == "G"', None, ("h", "v", "2")),
        ("up down left right", "h == 3", None, ("h", "v", "0")),
        ("left right south north", "h == 3", None, ("v", "h", "3")),
        ("up down left right", "h == 3", "v,-h", ("v", "h", "0")),
    ],
)
def test_a_grid_is_laid_out_as_its_map_is_written_or_its_actions_are_named(names, goal, axes, expected):
    assert layout(plot(mdpspec.loads(MAZE.format(*names.split(), goal)).solve().result, axes=axes).axes[0]) == expected


@pytest.mark.parametrize(
    ("axes", "message"), [("a,z", "no state variable, `let` or `show` `z`"), ("a,a", "different"), ("step", "`step`")]
)
def test_wrong_axes_are_refused(axes, message):
    with pytest.raises(mdpspec.MdpError, match=message):
        plot(mdpspec.loads(BOX).solve().result, axes=axes)


@pytest.mark.parametrize(
    ("name", "marked", "unmarked"),
    [
        ("frozen_lake", {"goal", "trap"}, {"terminal", "cliff", "teleport"}),
        ("cliff_walking", {"cliff", "terminal"}, {"not reached", "teleport"}),
        ("teleport_grid", {"teleport"}, {"cliff"}),
        ("taxi", {"pickup", "north"}, {"teleport"}),
    ],
)
def test_cells_and_actions_are_in_the_legend_for_what_they_are(name, marked, unmarked):
    found = set(legend(load(name).solve().plot()))
    assert marked <= found and not unmarked & found


def test_the_goal_is_the_terminal_that_pays_on_arrival():
    [axes] = load("frozen_lake", SIZE=4).solve().plot().axes
    thickest = max(axes.patches, key=lambda patch: patch.get_linewidth())
    assert np.round(thickest.get_xy()).tolist() == [3, 3] and len(axes.patches) == 5


def test_the_likeliest_path_follows_the_policy_to_the_goal():
    [axes] = plot(load("cliff_walking", COLS=3).solve().result, path=True).axes
    assert axes.lines[-1].get_xydata().round().tolist() == [[0, 3], [0, 2], [1, 2], [2, 2], [2, 3]]


def test_a_path_that_never_ends_is_followed_until_it_repeats():
    text = "state a in 0..2; state b in 0..2; start { a = 0; b = 1 }; rule { a' = b; b' = 2 - a }; expect reward"
    [axes] = plot(mdpspec.loads(text).solve().result, axes="a,b", path=True).axes
    assert axes.lines[-1].get_xydata().tolist() == [[0, 1], [1, 2], [2, 1], [1, 0], [0, 1]]


def test_the_slice_holds_the_start_and_a_boolean_gives_two_panels():
    figure = load("blackjack").solve().plot()
    assert "stuck=false" in figure.get_suptitle()
    assert [axes.get_title().split("=")[-1] for axes in figure.axes] == ["true", "true", "false", "false"]
    assert figure.axes[0].get_xlabel().startswith("dealer") and figure.axes[0].get_xlim() == (0.5, 10.5)


def test_a_heat_map_has_the_first_variable_upward_and_comments_as_labels():
    text = "state a in 0..5  # cars here\nstate b in 0..5\naction stay\nreward a\nmaximize reward discount 0"
    figure = plot(mdpspec.loads(text).solve().result, narrow=True)
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("b", "a: cars here")
    assert figure.get_figheight() > figure.get_figwidth()


@pytest.mark.parametrize("domain", ["[0.5, 4.0, 1.0]", "[1, 8, 2]"])
def test_listed_numbers_stand_on_a_true_scale(domain):
    solution = mdpspec.loads(f"state price in {domain}; reward price; expect reward discount 0").solve()
    x, y = solution.plot().axes[0].lines[0].get_data()
    assert x.tolist() == y.tolist() and x[2] == 8 * x[0]


def test_another_figure_takes_the_place_of_the_value_and_may_be_missing():
    solution = mdpspec.loads("state a in 0..2; state b in 0..2; expect reward discount 0").solve()
    [axes] = plot(solution.result, of=("bid", np.array([np.nan, *range(1, 9)]))).axes
    assert axes.get_title() == "bid" and sorted(text.get_text() for text in axes.texts) == ["", *"12345678"]


def test_many_actions_of_several_arguments_get_a_panel_for_each():
    text = "state n in 0..19; action buy(a in 0..4, b in 0..3) { cost abs(4 * a + b - n) }; minimize cost discount 0"
    _, first, second = mdpspec.loads(text).solve().plot().axes
    assert (first.get_ylabel(), second.get_ylabel()) == ("buy(a)", "buy(b)")
    assert (dots(first), dots(second)) == ({(n, n // 4) for n in range(20)}, {(n, n % 4) for n in range(20)})


def test_letters_that_the_usual_font_lacks_come_from_another_or_get_one_warning(monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [f"{get_data_path()}/fonts/ttf/STIXGeneral.ttf"])
    fonts._families.cache_clear()
    script, chinese = (mdpspec.loads(f'mdp "{name}"; expect reward').solve() for name in ("\U0001d4b6", "库存"))
    assert "STIXGeneral" in script.plot().texts[0].get_fontfamily()
    with pytest.warns(UserWarning, match="Noto Sans CJK") as caught:
        for _ in range(2):
            chinese.plot().savefig(io.BytesIO(), format="pdf")
    assert len(caught) == 1


def test_a_board_of_booleans_is_drawn_as_the_actions_of_its_start():
    text = """state lit[1..6] in bool; start { for i in 1..6 { lit[i] = false } }
    action light(i in 1..3) { lit'[i] = true; reward i; end }; maximize reward"""
    [axes] = mdpspec.loads(text).solve().plot().axes
    assert [bar.get_height() for bar in axes.patches] == [1, 2, 3] and axes.get_ylabel() == "Q-value"


COINS = "state n in 0..500; start {{ n = 0 }}; rule {{ d ~ {}; n' = n + d }}; expect reward horizon 2"


@pytest.mark.parametrize("draw", ["uniform(0..1)", "uniform(0..250)"])
def test_the_bars_of_a_distribution_hold_all_of_it(draw):
    [axes] = mdpspec.loads(COINS.format(draw)).solve().distribution("n", step=2).plot().axes
    assert sum(bar.get_height() for bar in axes.patches) == pytest.approx(1) and len(axes.patches) < 70


def test_over_the_steps_few_outcomes_are_a_trace_and_many_are_bands():
    few, many = (mdpspec.loads(COINS.format(f"uniform(0..{top})")).solve().distribution("n").plot() for top in (1, 20))
    assert few.axes[0].lines[1].get_ydata() == pytest.approx([0, 0.5, 0.5]) and legend(few) == ["0", "1", "2"]
    assert many.axes[0].lines[-1].get_ydata() == pytest.approx([0, 10, 20]) and "5% to 95%" in legend(many)
