"""The grammar takes runs of plain words as one token. That must change neither the tree nor its places."""

import pytest

from mdpspec.diagnostics import Source
from mdpspec.interop.prism.frontend.parser import parse

APART = " //\n"  # no token reaches past a comment


def tree(node):
    _, offset, length = node.place
    written = node.place.source.text[offset : offset + length]
    return node.operator, node.text, written, [tree(operand) for operand in node.operands]


@pytest.mark.parametrize("gap", ["", " ", "\n\t"])
@pytest.mark.parametrize(
    "words",
    [
        "a = 1 & b != 2 | c <= 3 => d <=> true",
        "! a = 1 & false | trueish",
        "- 2 ^ 3 ^ negate * 1e-3 - .5 / 2.5E+2 % e",
        "a + b * ( c - d - e ) * f + min ( g * 2 , h )",
        "a + max ( b , c ) - - d",
        "( a = 1 ) & ( b + 2 > c ) | ( ( d ) ) & ! ( e )",
        "a < b ? c + 1 : d - 1",
    ],
)
def test_a_run_reads_as_its_words_do(words, gap):
    together, apart = (parse(Source("m", between.join(words.split())), "expression") for between in (gap, APART))
    assert tree(together) == tree(apart)


def test_a_property_has_no_runs():
    """`P>0` looks like one."""
    negation = parse(Source("p", "!P>0 [ !y<=2 & -x=1 U !(x=2) ]"), "property")
    assert negation.operands[0].query.path.operator == "U"


def test_a_comment_may_part_a_function_from_its_arguments():
    node = parse(Source("m", f"a + b + min{APART}(c, d)"), "expression")
    assert (node.operands[1].operator, node.operands[1].text) == ("call", "min")


def test_runs_of_assignments_mix_with_others():
    text = "module m x : [0+1..1+2]; [] x=1->p : (a'=1) & (b'=22) & (c'=c+1) & (d'=3) + 1-p : true; endmodule"
    [module] = parse(Source("m", text), "model")
    first, second = module.commands[0].updates
    assigned = [(name, node.text or node.operator) for name, node in first.assignments]
    assert (assigned, second.assignments) == ([("a", "1"), ("b", "22"), ("c", "+"), ("d", "3")], ())
