"""Models that mdpspec does not read, or that PRISM would not."""

import pytest

import mdpspec
from tests.prism.helpers import imported, refusal

MODULE = "module m x : [0..2]; [go] x=0 -> (x'=1); endmodule\n"


@pytest.mark.parametrize(
    ("second_line", "words"),
    [
        *((kind, f"`{kind}` models") for kind in ("pta", "popta", "csg", "lts", "ipomdp")),
        ("dtmc mdp", "given twice"),
        ("module n c : clock; endmodule", "`clock`"),
        ("module n y : bool; invariant y endinvariant endmodule", "`invariant`"),
        ("observables x endobservables", "`pomdp`"),
        ("module n <> true -> 2 : true; endmodule", "needs the model type `ma`"),
        ("ma module n <go> true -> 2 : true; endmodule", "both in `[go]` and `<go>`"),
        ('rewards "unused" [og] true : 1; endrewards', "`og`, which no command has"),
        ("formula f = x=0; formula g = x=1; module n = m [x=y, f=g] endmodule", "formula `f` cannot be renamed"),
        ("global g : [0..1000000]; init x=g endinit", "tries to list"),
        ("init x=3 endinit", "no state"),
        ("global g : bool init true; init x=0 endinit", "`init` of its own"),
        ("module n = m [x=y] endmodule system m ||| n endsystem", "`system ... endsystem`"),
        ("system m/{go} endsystem", "`system ... endsystem`"),
        ("module n = m [go=og] endmodule", "must rename the variable `x`"),
        ("module n = m [x=y, x=z] endmodule", "renamed twice"),
        ("module n = o [x=y] endmodule", "no module `o`"),
        ("module m endmodule", "already declared"),
        ("const int x = 1;", "already declared"),
        ('label "init" = true;', "already declared"),
        ("const int N; global g : [0..N];", "`N` has no value"),
        ("const int a = b; const int b = a + 1;", "in terms of itself"),
        ("formula f = !f;", "in terms of itself"),
        ("const int N = 4/2;", "must be an integer"),
        ("const N = x;", "reads a variable"),
        ("const N = 99999999999999999999;", "too large"),
        ("const double r = 1e999;", "too large"),
        ("formula f = x + true;", "must be a number"),
        ("formula f = x & true;", "must be a Boolean"),
        ("formula f = true ? 1 : false;", "must be a Boolean"),
        ("formula f = mod(x, 1.5);", "must be an integer"),
        ("formula f = mod(x, -2);", "positive"),
        ("formula f = pow(x);", "takes 2 arguments"),
        ("formula f = sqrt(x);", "no function `sqrt`"),
        ("formula f = xx;", "`xx` is not declared"),
        ("global g : [1..2] init 0;", "outside its range"),
        ("global g : [0..x];", "reads a variable"),
        ("module n [] true -> (x'=0); endmodule", "neither a variable of the module"),
        ("module n y : bool; [] true -> (y'=y) & (y'=true); endmodule", "sets `y` twice"),
        ("module n y : [0..1]; [] true -> (y'=y/1); endmodule", "must be an integer"),
        ("module n [] x -> true; endmodule", "guard must be a Boolean"),
        ("global g : bool; module n [a] true -> (g'=true); endmodule module o = n [x=x] endmodule", "two modules set"),
        ("const int N = 1 formula f = 1;", "`formula` cannot stand here"),
        ("formula f = x # 1;", "`#` cannot stand here"),
        ("module n", "ends too early"),
    ],
)
def test_a_refusal_names_the_cause_and_the_line(second_line, words):
    found = refusal(MODULE + second_line, "Pmax=? [ F x=1 ]")
    assert words in found.message
    assert (found.source.name.endswith("model"), found.span.line) == (True, 2)


def test_an_empty_file():
    assert "no `module`" in refusal("", "Pmax=? [ F true ]").message


def test_all_undefined_constants_are_reported_together():
    with pytest.raises(mdpspec.SpecError) as caught:
        imported("const int A;\nconst int B;\nmodule m x : [A..B]; endmodule", "Pmax=? [ F x=1 ]")
    assert [found.span.line for found in caught.value.diagnostics] == [1, 2]


@pytest.mark.parametrize(("given", "words"), [({"M": 1}, "no constant `M`"), ({"N": 0.5}, "must be an integer")])
def test_a_wrong_value_for_a_constant(given, words):
    assert words in refusal("const int N;" + MODULE, "Pmax=? [ F x=N ]", **given).message


def test_a_fault_in_the_state_space_points_at_its_command():
    result = imported("module m x : [0..2];\n\n[] true -> (x'=x+1); endmodule", "Pmax=? [ F false ]")
    with pytest.raises(mdpspec.SpecError) as caught:
        result.model().solve()
    assert caught.value.diagnostics[0].span.line == 3
