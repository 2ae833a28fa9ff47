"""Lists that are joined with `+`, and arrays of arguments in which each cell has its own domain."""

import json
from itertools import product

import pytest

import mdpspec
from mdpspec.diagnostics import LimitError, Source, SpecError
from mdpspec.syntax.ast.spec import Spec
from mdpspec.syntax.parse import parse, unparse
from tests.check.lowering import Run, constant, lower


@pytest.mark.parametrize(
    ("expression", "items"),
    [
        ("[1, 2] + [2] + []", [1, 2, 2]),
        ("(1..3) + [0.5]", [1.0, 2.0, 3.0, 0.5]),
        ("(0..0.2 by 0.1) + linspace(1, 2, 2)", [0, 0.1, 0.2, 1, 2]),
        ('["a"] + {b, c}', ["a", "b", "c"]),
        ("[[1], [2]] + [[3, 4]]", [[1], [2], [3, 4]]),
    ],
)
def test_lists_are_joined(expression, items):
    assert constant(expression) == items


def test_joined_lists_may_depend_on_the_state():
    text = "state n in 0..3\naction go(k in (1..n) + [i for i in 7..9 if i % 2 == n % 2] + [n])"
    assert Run(text, n=0).actions() == ["go(8)", "go(0)"]
    assert Run(text, n=1).actions() == ["go(1)", "go(7)", "go(9)"]
    assert Run("state n in 0..3\nreward ((1..n) + [50, 60])[2]", n=1).reward() == 60


@pytest.mark.parametrize(
    "expression", ["[1] + 2", "[1] + {1: 2}", '[1] + ["a"]', "[1] + a", "a + a", "[1] + [2] - [1]"]
)
def test_what_cannot_be_joined(expression):
    with pytest.raises(SpecError) as caught:
        lower(f"state a[1..2] in 0..1\nreward len({expression})")
    assert {each.code for each in caught.value.diagnostics} == {"wrong-type"}


def test_each_cell_has_its_own_domain():
    text = "state have[1..3] in 0..2\naction give(k[i in 1..3] in i..i + have[i]) { reward sum(k) }"
    run = Run(text, **{"have[1]": 1, "have[2]": 0, "have[3]": 2})
    assert run.actions() == [f"give([{a}, {b}, {c}])" for a, b, c in product([1, 2], [2], [3, 4, 5])]
    assert mdpspec.loads(f"{text}\nmaximize reward horizon 1").solve().values.tolist() == [
        6 + sum(have) for have in product(range(3), repeat=3)
    ]


def test_a_cell_with_no_value_leaves_no_action():
    text = "state n in 0..1\naction rest\naction go(k[i in 0..1] in i..n) { reward sum(k) }"
    assert Run(text, n=0).actions() == ["rest"]
    assert mdpspec.loads(f"{text}\nmaximize reward horizon 1").solve().values.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("argument", "labels"),
    [
        ("k[r in 0..1, c in 0..0] in r..1 + c", ["go([[0], [1]])", "go([[1], [1]])"]),
        ("k[s in {lo, hi}] in {lo: [1], hi: [0.5, 2]}[s]", ["go([1.0, 0.5])", "go([1.0, 2.0])"]),
        ("k[i in 1..0] in 0..i", ["go([])"]),
    ],
)
def test_other_indices(argument, labels):
    assert Run(f"action go({argument})").actions() == labels


def test_an_event_may_name_its_indices():
    text = "state n in 0..9\nevent jump(k[i in 1..2] in 1..i) rate 1 { n' = sum(k) }\nexpect average reward"
    assert Run(text, n=0).successors() == {2: 0.5, 3: 0.5}


def test_an_index_is_known_only_in_the_domain():
    with pytest.raises(SpecError, match="`i` is not declared"):
        lower("action go(k[i in 1..2] in 0..i) { reward k[i] }")


def test_too_many_combinations_are_refused():
    with pytest.raises(LimitError, match=r"1,000 \* 2,000 \* 3,000 values"):
        lower("action go(k[i in 1..3] in 1..1000 * i)")


def test_named_indices_are_printed_and_older_json_is_read():
    text = "mdp m\n\naction go(k[i in 1..2, j in [3]] in 0..i + j, m[1..2] in bool)\n"
    spec = parse(Source("m.mdp", text))
    assert unparse(spec) == text
    saved = json.loads(json.dumps(spec.model_dump()))
    saved["declarations"][0]["arguments"][1].pop("index_names", None)
    assert unparse(Spec.model_validate(saved)) == text
