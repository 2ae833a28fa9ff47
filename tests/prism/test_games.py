"""PRISM's interval models, and the turn-based games of PRISM-games."""

import pytest
from pytest import approx

import mdpspec

GAME = """smg
player host door, [open] endplayer
player guest [left], [right] endplayer
module door
  s : [0..4];
  [left] s=0 -> (s'=1);
  [right] s=0 -> 0.4 : (s'=3) + 0.6 : (s'=2);
  [open] s=1 -> 0.9 : (s'=3) + 0.1 : (s'=4);
  [] s=1 -> 0.2 : (s'=3) + 0.8 : (s'=4);
  [unowned] s=2 -> (s'=4);
endmodule
"""
DOUBT = """mdp
module m
  s : [0..2];
  [] s=0 -> [0.1,0.7] : (s'=1) + [0.2,0.95] : (s'=2);
  [] s=0 -> [0.3,0.4] : (s'=1) + [0.6,0.7] : (s'=2);
endmodule
"""
CHAIN = DOUBT.replace("mdp", "dtmc")


@pytest.fixture
def imported(tmp_path):
    def read(text, *asked):
        (tmp_path / "m.prism").write_text(text)
        (tmp_path / "m.props").write_text("\n".join(asked))
        return mdpspec.import_prism(tmp_path / "m.prism", properties=tmp_path / "m.props")

    return read


@pytest.mark.parametrize(
    ("text", "asked", "value"),
    [
        (GAME, "<<guest>> Pmax=? [ F s=3 ]", 0.4),
        (GAME, "<<1>> Pmax=? [ F s=3 ]", 0.4),
        (GAME, "<<host>> Pmin=? [ F<=1 s=3 ]", 0.4),
        (GAME, "<<host, guest>> Pmax=? [ F s=3 ]", 0.9),
        (GAME, "<<*>> Pmin=? [ F s=3 ]", 0.2),
        (GAME, "<<>> Pmin=? [ F s=3 ]", 0.9),
        (GAME, "<<1,2>> P>=0.5 [ F s=3 ]", 0.9),
        (GAME, "P>=0.5 [ F s=3 ]", 0.2),
        (DOUBT, "Pmaxmin=? [ F s=1 ]", 0.3),
        (DOUBT, "Pminmax=? [ F s=1 ]", 0.4),
        (DOUBT, "Pminmin=? [ F s=1 ]", 0.1),
        (DOUBT, "Pmax=? [ F s=1 ]", 0.7),
        (DOUBT, "P<0.9 [ F s=1 ]", 0.7),
        (CHAIN.replace("s=0 -> [0.3", "s=2 -> [0.3"), "Pmin=? [ F<=2 s=1 ]", 0.37),
    ],
)
def test_the_value_survives_the_text_of_the_spec(imported, text, asked, value):
    found = imported(text, asked)
    assert found.model().solve().start == approx(value) == mdpspec.loads(found.text).solve().start


def test_properties_with_other_sides_get_specs_of_their_own(imported):
    found = imported(GAME, "<<guest>> Pmax=? [ F s=3 ]", "<<*>> Pmax=? [ F s=3 ]", "<<2>> Pmin=? [ F s=3 ]")
    assert [list(each.properties) for each in (found, *found.others.values())] == [
        ["property_1", "property_3"],
        ["property_2"],
    ]


def test_a_clash_of_players_in_a_state_that_cannot_be_reached_does_no_harm(imported):
    text = GAME.replace("endmodule", "[left] s=4 & t -> true; [open] s=4 & t -> true; endmodule global t : bool;")
    assert imported(text, "<<guest>> Pmax=? [ F s=3 ]").model().solve().start == approx(0.4)


@pytest.mark.parametrize(
    ("text", "asked", "words"),
    [
        (GAME, "<<waiter>> Pmax=? [ F s=3 ]", "there is no player `waiter`"),
        (
            GAME.replace("[open] s=1", "[open] s<2"),
            "<<1>> Pmax=? [ F s=3 ]",
            ":8:3: error: both `host` and the opponent `guest`(.|\n)*s=0",
        ),
        (GAME.replace("[left], ", "[open], "), "<<1>> Pmax=? [ F s=3 ]", "belongs to both"),
        (GAME.replace("[left], ", "[lft], "), "<<1>> Pmax=? [ F s=3 ]", "which the model does not have"),
        (DOUBT, "<<1>> Pmax=? [ F s=1 ]", "outside an `smg`"),
        (CHAIN, "Pmax=? [ F s=1 ]", "two commands with intervals"),
        (CHAIN, "P=? [ F s=1 ]", "depends on the choices"),
        (DOUBT.replace("mdp", "ctmc"), "Pmax=? [ F s=1 ]", "intervals in continuous time"),
        (
            DOUBT.replace("[]", "[a]") + "module n t : bool; [a] true -> 0.5 : (t'=true) + 0.5 : true; endmodule",
            "Pmax=? [ F s=1 ]",
            "two modules draw",
        ),
    ],
)
def test_what_cannot_be_read_is_named(imported, text, asked, words):
    with pytest.raises(mdpspec.SpecError, match=words):
        imported(text, asked).model().solve()
