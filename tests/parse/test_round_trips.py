import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from mdpspec.syntax.ast.spec import Spec
from mdpspec.syntax.parse import unparse
from mdpspec.syntax.printer import expression_text, objective_text
from mdpspec.syntax.printer.layout import WIDTH
from tests.parse.shapes import EXAMPLES, expression_of, shape, spec_of

_FORMS = [
    *(f"(@ {sign} @)" for sign in ("+", "-", "*", "//", "**", "<", "in", "not in", "and", "or", "..")),
    *("(-@)", "(not @)", "(@..@ by @)", "(@ - @ + @)", "(if @ then @ else @)", "(if @ then @ else if @ then @ else @)"),
    *("(@, @)", "[@]", "{@, @}", "{@: @}", "f(@, x = @)", "(@)[@]", "(@).end", "sum(@ for i in @ if @)"),
    "{@: @ for (i, j) in @ for k in @}",
]
_LEAVES = st.sampled_from(["x", "x'", "1", "2.5", "1e-30", "true", "bool", '"a\\"\\\\"', "[]", "a_long_name_" * 4])


@st.composite
def _filled(draw, forms, parts):
    first, *rest = draw(st.sampled_from(forms)).split("@")
    return first + "".join(draw(parts) + piece for piece in rest)


_EXPRESSIONS = st.recursive(_LEAVES, lambda parts: _filled(_FORMS, parts), max_leaves=12)
_DECLARATIONS = [
    *("param P = @", "param P = @ in @", "let f() = @", "state s[@, @] in @", "obstacle @ cost c: @", "final reward @"),
    *("policy p ~ @", "property p: @ when @", "measure m: @ when @", "objective o: expect average cost until @"),
    *("state s[@] on @", 'table t[a, b] from "t.xlsx" sheet "a b"', "final cost c: @ when @", "cost @ per time when @"),
    *("show s: @ when @", "report r: @", "minimize cost horizon @ subject to @, @", "event e rate @"),
    "event e(k[@] in @) during a, b rate @ when @ { duration @; measure m: @ per time }",
    "after a, b when @ { d[i in @, j in @] ~ @; x'[i in @] ~ @; x'[(i in @)] ~ @; x'[i in @] = @ }",
    "action a(k in @) when @ { chance { @: x' = @; @: {}; otherwise: { if @ { end } } } }",
    "rule a, b when @ { if @ { let (u, v) = @ } else if @ {} else { for i in @ { (x'[@][0], y) ~ @ } } }",
]
DECLARATIONS = st.lists(_filled(_DECLARATIONS, _EXPRESSIONS), max_size=3)


def assert_round_trips(spec):
    text = unparse(spec)
    assert shape(spec_of(text)) == shape(spec)
    assert Spec.model_validate_json(spec.model_dump_json()) == spec


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_round_trip(path):
    assert_round_trips(spec_of(path.read_text(encoding="utf-8")))


@given(DECLARATIONS)
def test_any_spec_round_trips(declarations):
    assert_round_trips(spec_of("\n".join(declarations)))


def test_json_keeps_the_type_of_a_constant():
    spec = Spec.model_validate_json(spec_of('let a = [1, 1.0, true, "1", 1e22]').model_dump_json())
    assert [type(item.value) for item in spec.declarations[0].value.items] == [int, float, bool, str, float]


def test_a_name_that_is_no_identifier_round_trips():
    assert_round_trips(spec_of('mdp "my shop"'))


@pytest.mark.parametrize(
    "text",
    [
        "a + b * c",
        "(a + b) * c",
        "a - (b - c)",
        "-a ** -b",
        "(-a) ** b",
        "a ** b ** c",
        "not a < b or c",
        "x in 0..N - 1",
    ],
)
def test_only_needed_parentheses_are_printed(text):
    assert expression_text(expression_of(f"(({text}))")) == text


def test_an_objective_is_printed_without_its_name():
    (objective,) = spec_of("objective soon: maximize reward discount 0.9 horizon N").declarations
    assert objective_text(objective) == "maximize reward horizon N discount 0.9"


def test_long_lines_are_wrapped():
    terms = [f"x == {number}" for number in range(200)]
    chain = " else ".join(f"if {term} then 1" for term in terms)
    spec = spec_of(f"let a = [{', '.join(terms)}]\naction b when {' or '.join(terms)} {{ x' = {chain} else 0 }}")
    assert max(map(len, unparse(spec).splitlines())) <= WIDTH + len(" {")
    assert_round_trips(spec)


_X = {"kind": "name", "name": "x"}
_ONE = {"kind": "constant", "value": 1}


@pytest.mark.parametrize(
    "value",
    [
        {"kind": "name", "name": "end"},
        {"kind": "name", "name": "a b"},
        {"kind": "constant", "value": float("inf")},
        {"kind": "arithmetic", "operators": ["+"], "operands": [_X]},
        {"kind": "arithmetic", "operators": ["+", "*"], "operands": [_X] * 3},
        {"kind": "arithmetic", "operators": ["**", "**"], "operands": [_X] * 3},
        {"kind": "comparison", "operators": [], "operands": [_X]},
        {"kind": "logic", "operator": "or", "operands": [_X]},
        {"kind": "conditional", "branches": [], "otherwise": _X},
        {"kind": "tuple", "items": [_X]},
        {"kind": "index", "target": _X, "indices": []},
        {"kind": "comprehension", "value": _X, "loops": [{"target": _ONE, "source": _X}]},
    ],
    ids=str,
)
def test_the_schema_refuses_an_expression_that_no_text_gives(value):
    with pytest.raises(ValidationError):
        Spec.model_validate({"name": "a", "declarations": [{"kind": "terminal", "condition": value}]})


@pytest.mark.parametrize(
    "statement",
    [
        {"kind": "set", "target": _ONE, "value": _X},
        {"kind": "local", "target": _X | {"primed": True}, "value": _X},
        {"kind": "payment", "noun": "measure", "amount": _X},
        {"kind": "if", "branches": [{"body": []}]},
        {"kind": "chance", "branches": [{"body": []}, {"head": _X, "body": []}]},
        {"kind": "for", "target": _ONE, "source": _X, "body": []},
    ],
    ids=str,
)
def test_the_schema_refuses_a_statement_that_no_text_gives(statement):
    with pytest.raises(ValidationError):
        Spec.model_validate({"name": "a", "declarations": [{"kind": "rule", "body": [statement]}]})
