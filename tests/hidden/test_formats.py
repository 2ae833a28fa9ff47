"""The `.pomdp` format, both ways, and PRISM's `pomdp` models."""

import pytest
from pytest import approx

import mdpspec
from mdpspec.interop.pomdp.export import pomdp_text
from tests.hidden.test_against_fractions import Model

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")

# Under the one action, a state is worth its reward plus half of what follows.
HEAD = "discount: 0.5\nvalues: reward\nstates: a b c\nactions: go\nobservations: 2\n"
STAY = "T: go identity\nO: * uniform\nR: * : a : * : * 1\nR: * : b : * : * 2 # a comment\nR:*:c:*:* 6\n"
GUESS = """pomdp
observables phase endobservables
observable "hint" = phase=1 & coin=noise;
module m
  phase : [0..3]; coin : [0..1]; noise : [0..1];
  [] phase=0 -> 0.4 : (phase'=1) + 0.1 : (phase'=1) & (noise'=1) + 0.3 : (phase'=1) & (coin'=1) + 0.2 : (phase'=1) & (coin'=1) & (noise'=1);
  [zero] phase=1 & coin=0 -> (phase'=2);
  [zero] phase=1 & coin=1 -> (phase'=3);
  [one] phase=1 & coin=1 -> (phase'=2);
  [one] phase=1 & coin=0 -> (phase'=3);
endmodule
"""  # noqa: E501


@pytest.fixture
def read(tmp_path):
    def model(text):
        (tmp_path / "m.pomdp").write_text(text)
        return mdpspec.import_pomdp(tmp_path / "m.pomdp")

    return model


@pytest.mark.parametrize(
    ("start", "more", "value"),
    [
        ("", "", 6),
        ("start: uniform", "", 6),
        ("start: 0.5 0.5 0", "", 3),
        ("start: c", "", 12),
        ("start: 1", "", 4),
        ("start include: a 2", "", 7),
        ("start exclude: a", "", 8),
        ("start: a", "T: go : a : a 0\nT: 0 : 0 : c 1", 7),
        ("start: a", "T: go : a\n0 1 0\nT: go : b reset", 8 / 3),
        ("start: a", "T: * : * : * 0\nT: go : * : b 1", 3),
        ("start: a", "T: go\n0 0 1\n0 1 0\n0 0 1\nO: go : c\n1 0\nR: go : a : c : 0 10", 16),
        ("start: a", "R: go : a : a\n4 8", 12),
        ("start: a", "R: go : a\n4 8\n0 0\n0 0\nR: * : * : * : 1 0", 4),
    ],
)
def test_the_corners_of_the_format(read, start, more, value):
    assert read(f"{HEAD}{start}\n{STAY}{more}").model().solve().start == approx(value)


def test_costs_are_minimised_and_rows_are_scaled_with_a_warning(read):
    imported = read(HEAD.replace("reward", "cost") + STAY + "T: go : a\n0.333333 0.333333 0.333333")
    assert "minimize cost" in imported.text and [each.code for each in imported.warnings] == ["pomdp-scaled"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD + STAY + "T: go : d : a 1", r"pomdp:11:9.*`d` is not one of the states"),
        (HEAD + STAY + "T: go : a : b 0.5", "add up to 1.5"),
        (HEAD + STAY + "O: go : a\n0.5", "the text ends"),
        (HEAD + STAY + "O: go : a\n-0.5 1.5", "from 0 to 1"),
        (HEAD.replace("observations: 2", "") + STAY, "`observations:` must come before"),
        (HEAD.replace("a b c", "9999999999"), "more than 50,000,000"),
        ("", "must come before"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(read, text, words):
    with pytest.raises(mdpspec.SpecError, match=words):
        read(text)


@pytest.mark.parametrize("seed", [0, 2, 4, 6])
def test_an_export_has_the_same_value_though_its_observations_depend_on_both_states(read, seed):
    drawn = Model(seed)
    drawn.actions, drawn.terminal, drawn.is_chance = {0: range(2), 1: range(2)}, {}, False
    drawn.outcomes = {(state, a): drawn.drawn(drawn.outcome) for state in drawn.states for a in range(2)}
    drawn.start = [(0.5, (0, 0)), (0.5, (1, 0))]
    model = mdpspec.loads(drawn.text(objective="reward discount 0.6"))
    assert read(pomdp_text(model.built)).model().solve().start == approx(model.solve().start, rel=2e-3)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (GUESS, 0.7),
        (GUESS.replace("& coin=noise", ""), 0.5),
        (GUESS.replace("[one] phase=1 & coin=0", "[other] phase=1 & coin=0"), "look alike"),
        (GUESS.replace("[zero] phase=1 & coin=1", "[zero] phase=1"), "zero_has_two_commands"),
    ],
)
def test_prisms_guards_may_read_hidden_variables_if_the_actions_give_nothing_away(text, answer, tmp_path):
    (tmp_path / "m.prism").write_text(text)
    if isinstance(answer, str):
        with pytest.raises(mdpspec.SpecError, match=answer):
            mdpspec.import_prism(tmp_path / "m.prism", "Pmax=? [ F phase=2 ]")
    else:
        solution = mdpspec.loads(mdpspec.import_prism(tmp_path / "m.prism", "Pmax=? [ F phase=2 ]").text).solve()
        assert (solution.start, solution.if_seen) == approx((answer, 1))
