import ast
import unicodedata
from unittest.mock import patch

import lark
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdpspec.diagnostics import Source, Span, SpecError
from mdpspec.resources import GRAMMARS
from mdpspec.syntax.keywords import DECLARATIONS, KEYWORDS, RESERVED
from mdpspec.syntax.parse import parse
from mdpspec.syntax.parse.postlexer import grammar
from tests.parse.shapes import EXAMPLES, errors_in, expression_of, shape, spec_of


def test_the_grammar_has_no_conflicts(caplog):
    text = (GRAMMARS / "mdp.lark").read_text()
    with caplog.at_level("WARNING", lark.logger.name):
        lark.Lark(text, parser="lalr", lexer="basic", start=["spec", "lone_expression"], debug=True)
    assert "conflict" not in caplog.text


def test_the_lists_of_words_are_those_of_the_grammar():
    parser, lexer = grammar()
    assert {text for text in lexer.types if text.isalpha()} == KEYWORDS
    first = parser.parse_interactive("", "spec").accepts() - {"$END"}
    assert first == {lexer.types[word] for word in DECLARATIONS}


def _python_of(node):
    """The expression in Python, with every operation in parentheses."""
    if node.kind == "name":
        return node.name
    if node.kind == "unary":
        return f"({node.operator} {_python_of(node.operand)})"
    first, *rest = map(_python_of, node.operands)
    operators = [node.operator] * len(rest) if node.kind == "logic" else node.operators
    return "(" + first + "".join(f" {sign} {operand}" for sign, operand in zip(operators, rest, strict=True)) + ")"


_SIGNS = ["+", "-", "*", "/", "//", "%", "**", "<", "==", "in", "not in", "and", "or", "and not", "or not"]


@given(st.lists(st.tuples(st.sampled_from(_SIGNS), st.sampled_from(["a", "-b", "+ -c"])), min_size=1, max_size=7))
def test_operators_bind_as_in_python(steps):
    text = "a " + " ".join(f"{sign} {operand}" for sign, operand in steps)
    assert ast.dump(ast.parse(_python_of(expression_of(text)))) == ast.dump(ast.parse(text))


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("0..N - 1", "0..(N - 1)"),
        ("x in 1..9 by 2 + 1", "x in (1..9 by (2 + 1))"),
        ("1..2.5", "(1)..(2.5)"),
        ("1.0..2.", "(1.0)..(2.0)"),
        ("if a then b else c + 1", "if a then b else (c + 1)"),
        ("if a then if b then 1 else 2 else 3", "if a then (if b then 1 else 2) else 3"),
        ("-a[1].b ** 2", "-(((a[1]).b) ** 2)"),
        ("sum(i for i in C if i)", "sum([i for i in C if i])"),
        ("[1, 2,]", "[1, 2]"),
        ("[(1), 2]", "[1, 2]"),
        ("f(a, b = 1,)", "f(a, b = 1)"),
    ],
)
def test_grouping(text, same):
    assert shape(expression_of(text)) == shape(expression_of(same))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("7", 7), ("007", 7), ("1_000", 1000), ("9223372036854775807", 2**63 - 1), ("0" * 5000 + "1", 1)],
        *[("1e6", 1e6), (".5", 0.5), ("2.", 2.0), ("1.5E-3", 0.0015), ("0e999", 0.0), ("true", True)],
        *[('"#"', "#"), (r'"a\"b\\"', 'a"b\\'), (r'"data\new.csv"', "data\\new.csv"), ('""', "")],
    ],
    ids=lambda item: str(item)[:20],
)
def test_constants(text, value):
    assert repr(expression_of(text).value) == repr(value)


@pytest.mark.parametrize(
    ("broken", "joined"),
    [
        ("let a = 1 +\n2", "let a = 1 + 2"),
        ("let a = 1 # one\n\n  # more\n- 2", "let a = 1 - 2"),
        ("let a =\nb\nnot in\nc", "let a = b not in c"),
        ("let a = if b\nthen\n1\nelse\n2", "let a = if b then 1 else 2"),
        ("let a = f(b\n,c\n[\n0\n]\n)", "let a = f(b, c[0])"),
        ("let a = {i\n:\n1\nfor i in C\nif i\n}", "let a = {i: 1 for i in C if i}"),
        ("let a = t.in\nlet b = t.state", "let a = t.in; let b = t.state"),
        ("minimize cost\nsubject to a <= 1,\nb >= 2", "minimize cost subject to a <= 1, b >= 2"),
        ("event e\nduring a\nrate 2\nwhen b", "event e during a rate 2 when b"),
        ("rule { end\nrate ~ D\nsubject' = 1 }", "rule { end; rate ~ D; subject' = 1 }"),
        ("action a,\nb", "action a; action b"),
        ("action a\nwhen b {\n}", "action a when b"),
        ("rule {\nx' ~\n{1\n: 1}\n(y', z') = p\n}", "rule { x' ~ {1: 1}; (y', z') = p }"),
        ("rule { if a in {b\n} {\nend\n}\nelse\n{\nend\nend }\n}", "rule { if a in {b} { end } else { end; end } }"),
        (
            "rule { chance {\np:\n{ end\nend }\notherwise:\nend\n} }",
            "rule { chance { p: { end; end }; otherwise: end } }",
        ),
        ("rule { x' = if a then {1: 1}\nelse {2\n: 1} }", "rule { x' = if a then {1: 1} else {2: 1} }"),
        (";;\nrule {;end;;};", "rule { end }"),
    ],
)
def test_where_a_line_goes_on(broken, joined):
    assert shape(spec_of(broken)) == shape(spec_of(joined))


@pytest.mark.parametrize("word", sorted(KEYWORDS - RESERVED))
def test_a_keyword_that_is_not_reserved_is_a_name_anywhere(word):
    text = """
        param X = X in X
        let X(X) = X(X.X)
        table X[X] from "t.csv"
        state X[X] in {X}
        action X(X in X) when X { X' = X; X = X; X[X] ~ X; measure X: X when X; chance { X: X' = X; X: end } }
        rule X, X when X { for X in X { if X { reward X: X } } }
        after X when X { X[X in X] ~ X; X[X[X]][X] = X; duration X; duration (X); cost X per time when X }
        event X(X[X] in X) during X, X rate X when X { X ~ X }
        state X on X
        show X: X when X
        report X: X
        final cost X when X
        terminal X cost X
        objective X: maximize average reward discount X horizon X until X reach X avoid X subject to X, X
    """
    assert str(shape(spec_of(text.replace("X", word)))) == str(shape(spec_of(text))).replace("X", word)


@pytest.mark.parametrize("word", sorted(RESERVED))
def test_a_reserved_word_is_a_name_only_after_a_dot(word):
    assert expression_of(f"t.{word}").name.text == word
    assert expression_of(f"{word}_x").name == f"{word}_x"
    assert [error.code for error in errors_in(f"state {word} in 0..1")] == ["reserved-word"]


@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ("d[i in 1..3] ~ D", "draw_array"),
        ("x'[i in A][j in B] ~ D", "draw_array"),
        ("x'[(i in A)] ~ D", "draw"),
        ("x'[i' in A] ~ D", "draw"),
        ("x'[i in A] = 1", "set"),
        ("duration [1, 2][i]", "duration"),
        ("duration -x", "duration"),
        ("duration [1, 2][i] = 3", "set"),
    ],
)
def test_statements_that_look_alike(statement, kind):
    (rule,) = spec_of(f"rule {{ {statement} }}").declarations
    assert [each.kind for each in rule.body] == [kind]


@given(
    st.lists(st.sampled_from([*"[]{}(),,::-", "1", "1", "2.5", "true", "(1, -2)", "1: 2", "1: 2,", "\n"]), max_size=6)
)
def test_the_shortcut_for_plain_collections_changes_nothing(tokens):
    def outcome(text):
        try:
            return spec_of(text)
        except SpecError as error:
            return str(error)

    for text in (f"let a = [{' '.join(tokens)}]", f"rule {{ x' ~ {{{' '.join(tokens)}}} }}"):
        quick = outcome(text)
        with patch("mdpspec.syntax.parse.postlexer.read_collection", return_value=None):
            assert outcome(text) == quick


def test_a_keyword_needs_a_word_boundary():
    assert errors_in("state x index")[0].span == Span(1, 9, 1, 14)


@pytest.mark.parametrize(
    ("text", "value", "explored"),
    [
        ("0.4 in 0.1..0.9", "0.4", "0.1..0.9"),
        ("a < b or c in bool", "a < b or c", "bool"),
        ("if a in S then 1 else 2 in 1..2", "if a in S then 1 else 2", "1..2"),
        ("(a in S)", "a in S", None),
        ("a not in S", "a not in S", None),
    ],
)
def test_in_after_a_param_is_no_membership_test(text, value, explored):
    (param,) = spec_of(f"param P = {text}").declarations
    assert shape(param.value) == shape(expression_of(value))
    assert (param.explored and shape(param.explored)) == (explored and shape(expression_of(explored)))


def test_spans():
    action = spec_of("\naction go when (a + b) * c {\n  位置' = 1\n}").declarations[0]
    assert action.span == Span(2, 1, 4, 2)
    assert action.name.span == Span(2, 8, 2, 10)
    assert action.when.span == Span(2, 16, 2, 27)
    assert action.when.operands[0].span == Span(2, 17, 2, 22)
    assert action.body[0].target.span == Span(3, 3, 3, 6)


def test_the_name_is_the_files_stem_unless_it_is_given():
    assert parse(Source("dossier é/my shop.mdp", "")).name == "my shop"
    assert spec_of("let a = 1\nmdp shop").name == "shop"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "\u3000"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace("\n", " # 注释 \u2028 \x0c ' \" (\n"),
        str.rstrip,
    ],
    ids=["BOM", "CRLF", "CR", "tabs", "wide spaces", "hard spaces", "comments", "no final newline"],
)
def test_files_as_people_save_them(saved):
    for path in EXAMPLES:
        text = path.read_text(encoding="utf-8")
        assert spec_of(saved(text)) == spec_of(text)


@pytest.mark.parametrize("name", ["库存", "größe", "e\u0301tat", "स्थिति", "α_1", "_x"])
def test_names_are_unicode_identifiers(name):
    assert spec_of(f"state {name} in 0..1").declarations[0].name.text == unicodedata.normalize("NFC", name)
