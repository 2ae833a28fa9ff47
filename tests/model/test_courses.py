"""What a student or a lecturer does after solving: Q-values, traces, another discount, and notebooks."""

import math
import warnings

import numpy as np
import pytest
from pytest import approx

import mdpspec
from tests.cli.running import data, run, spec
from tests.cli.specs import CLIMB, MACHINE

CORRIDOR = "state x in 0..4\naction left { x' = max(x - 1, 0) }\naction right { x' = min(x + 1, 4) }\n"


@pytest.fixture(scope="module")
def shell():
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    shell.run_line_magic("load_ext", "mdpspec")
    return shell


def test_q_values_follow_the_rows_and_the_actions():
    solution = mdpspec.loads(MACHINE, objective="soon").solve()
    assert solution.q == approx(np.array([[-math.inf, -math.inf, 1], [5, 4, -math.inf]]))
    assert (solution.q.argmax(axis=1) == solution.policy).all() and np.isinf(solution.at_step(2).q).all()
    costly = mdpspec.loads(MACHINE + "objective c: minimize cost discount 0", objective="c").solve()
    assert costly.q.tolist() == [[math.inf, math.inf, 2], [-3, -1, math.inf]]


def test_the_trace_is_public():
    solution = mdpspec.loads("state n in 0..0\nreward 1 + n\nexpect reward discount 0.5").solve(sweeps=3, trace=True)
    assert [each.values.item() for each in solution.trace] == [1, 1.5, 1.75]
    assert "textbook's value iteration" in run("solve", spec("gambler"), "--trace").stderr


def test_the_discount_can_be_overridden(tmp_path):
    (tmp_path / "m.mdp").write_text("param G = 0.5\nstate n in 0..0\nreward 1 + n\nexpect reward discount G")
    found = data("solve", tmp_path / "m.mdp", "--discount", 0.9)
    assert (found["objective"], found["rows"][0]["value"]) == ("expect reward discount 0.9", approx(10))
    assert "warnings" not in found and mdpspec.load(tmp_path / "m.mdp", discount=0.75).solve().values == approx([4])
    for wrong in (lambda: mdpspec.loads(MACHINE, discount=0.5), lambda: mdpspec.loads(CLIMB, discount=2)):
        with pytest.raises(mdpspec.UsageError, match="discount"):
            wrong()


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("reward 2 when x' == 0\nmaximize reward", "in x=0, `left` pays 2"),
        ("cost 1 + x\nminimize cost", "costs 1, and that can recur for ever"),
        ("minimize cost discount 0.5", "no cost is ever paid"),
    ],
)
def test_an_answer_that_shows_a_slip_warns_at_the_callers_line(ending, words):
    with pytest.warns(mdpspec.SpecWarning, match=words) as caught:
        mdpspec.loads(CORRIDOR + ending).solve()
    assert [warning.filename for warning in caught] == [__file__]


def test_a_few_infinite_values_are_no_slip():
    with warnings.catch_warnings(action="error"):
        mdpspec.loads("state x in 0..1\nreward x\nexpect reward").solve()


def test_a_warning_of_the_builder_points_at_the_caller_too():
    with pytest.warns(mdpspec.SpecWarning, match="never") as caught:
        mdpspec.loads(CLIMB + "action fly when n > 8").solve()
    assert caught[0].filename == __file__


def test_a_notebook_shows_grids_and_explanations_as_tables():
    solution = mdpspec.load(spec("cleaning_robot")).solve()
    assert "<tr><th>3</th><td>→↑</td><td>↑</td><td>#</td>" in solution._repr_html_()
    explanation = solution.explain(x=3, y=4)
    assert "<td>&gt;</td><td>right</td><td>2.4" in explanation._repr_html_() and "likeliest" in repr(explanation)


def test_the_cell_magic_keeps_the_model_and_shows_its_solution(shell):
    cell = "%%mdp walk --set PRIZE=3\nparam PRIZE = 1\nstate n in 0..0\nreward PRIZE + n\nexpect reward horizon 2"
    done = shell.run_cell(cell)
    assert done.result.values == approx([6]) and shell.user_ns["walk"].parameters == {"PRIZE": 3}


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("%%mdp\nstate x in 0..\n", "model.mdp:2:"),
        ("%%mdp --nope\nx", "--nope"),
        ("%%mdp --set A=1 --set A=2\nx", "`--set A` is given twice"),
        ("%%mdp --policy p --policy q\nx", "`--policy` takes one value"),
        ("%%mdp --objective a --objective b\nx", "`--objective` takes one value"),
    ],
)
def test_a_mistake_in_a_cell_has_no_traceback(shell, capsys, cell, words):
    shell.run_cell(cell)
    printed = capsys.readouterr().out
    assert words in printed and "Traceback" not in printed
