"""Comparisons and roundings of reals give what decimal arithmetic gives, wherever they are worked out."""

import math
import operator
import random
from fractions import Fraction

import pytest

import mdpspec
from mdpspec.builder import build
from mdpspec.ir.operators import Fault
from mdpspec.ir.traversal import reachable
from tests.check.lowering import Run, constant, lower


def in_each_evaluator(expression, **inputs):
    """The value when it is folded, interpreted and compiled. No input's bounds show its value."""
    folded = "".join(f"let {name} = {value!r}\n" for name, value in inputs.items())
    states = "".join(f"state {name} in [{value!r}, -77.7, 1e4]\n" for name, value in inputs.items())
    varying = f"{states}reward {expression}\n"
    start = "; ".join(f"{name} = {value!r}" for name, value in inputs.items())
    compiled = build(lower(f"{varying}start {{ {start} }}"))
    return [Run(f"{folded}reward {expression}").reward(), Run(varying, **inputs).reward(), compiled.tensors.reward[0]]


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        ("x + 0.2 == 0.3", 0.1, 1),
        ("x + 0.2 != 0.3", 0.1, 0),
        ("x + 0.2 > 0.3", 0.1, 0),
        ("0.3 < x + 0.2", 0.1, 0),
        ("x * 3 <= 0.3", 0.1, 1),
        ("x * 3 < 2.1", 0.7, 0),
        ("2.1 <= x * 3", 0.7, 1),
        ("(x + 0.2, 1) <= (0.3, 1)", 0.1, 1),
        ("[x + 0.2] == [0.3]", 0.1, 1),
        ("x - 1000.2 == 0.1", 1000.3, 1),
        ("(x - 1000.2) * 50 >= 5", 1000.3, 1),
        ("1 / (x - 1000.2) <= 10", 1000.3, 1),
        ("max(x - 0.1 - 0.2, 0) > 0", 0.1 + 0.2, 0),
        ("abs(x - 0.1 - 0.2) > 0", 0.3, 0),
        ("(if x > 1 then x - 1000.2 else 7) >= 0.1", 1000.3, 1),
        ("[5, 1000.3 - 1000.2][x > 1] >= 0.1", 2.5, 1),
        ("sum(x for i in 1..1000) == 100", 0.1, 1),
        ("x ** 2 == 1.21", 1.1, 1),
        ("sqrt(x - 1000) == 0.1", 1000.01, 1),
        ("exp(x - 1000.2) == exp(0.1)", 1000.3, 1),
        ("sin(x * pi) == 0", 3.0, 1),
        ("x / 0.1 in 1..3", 0.3, 1),
        ("x / 0.1 in [1, 3, 5, 7, 9]", 0.3, 1),
        ("x - 0.1 - 0.2 in [0.0]", 0.3, 1),
        ("{3: 7, 4: 8}[x / 0.1]", 0.3, 7),
        ("argmax([0.3, x + 0.2])", 0.1, 0),
        ("cdf({0.3: 0.5, 1: 0.5}, x - 0.4)", 0.7, 0.5),
        ("pmf(binomial(3, 0.5), x / 0.1)", 0.3, 0.125),
        ("floor(x * 100)", 4.35, 435),
        ("floor((x - 1000.2) * 10)", 1000.3, 1),
        ("floor(log(x) / log(10))", 1000.0, 3),
        ("ceil(x * 100)", 0.07, 7),
        ("round(x * 100)", 1.005, 101),
        ("round(x * 100)", -1.005, -101),
        ("x // 0.1", 0.7, 7),
        ("x // -0.1", -0.7, 7),
        ("x % 0.1", 0.7, 0),
        ("x % 0.3", 0.9, 0),
        ("x % 0.3 == 0.1", 100.0, 1),
        ("sqrt(x - 0.1 - 0.2)", 0.3, 0),
        ("(x - 0.1 - 0.2) ** 0.5", 0.3, 0),
    ],
)
def test_rounding_decides_nothing(expression, x, expected):
    assert in_each_evaluator(expression, x=x) == pytest.approx([expected] * 3, abs=0)


@pytest.mark.parametrize(
    ("expression", "x"),
    [
        ("x > 0", 1e-20),
        ("x * x > 0", 1e-100),
        ("2 * x - x > 0", 1e-20),
        ("1 + x > 1", 1e-15),
        ("x + 1 > x", 1e15),
        ("x - 1000.2 < 0.10000000001", 1000.3),
        ("exp(-x) > 0", 500.0),
        ("sin(x) > 0", 1e-20),
        ("max(x - 0.7, 1e-20) > 0", 0.2),
        ("min(x, 1e18 - x) < 0.4", 0.3),
        ("(if x > 1 then x - 1000.2 else x) > 0", 1e-20),
        ("floor(x) == -1 and ceil(-x) == 1", -1e-20),
        ("floor(3 - x) == 2", 1e-13),
        ("x % 0.1 > 0", 1e-20),
        ("exp(x) > x and not exp(x) <= x and exp(x) == exp(x + 1)", 1000.5),
        ("double(x + 0.2) > double(0.3) and floor(double(0.3 / x)) == 2", 0.1),
    ],
)
def test_a_true_difference_is_kept(expression, x):
    assert in_each_evaluator(expression, x=x) == [1, 1, 1]


def test_the_root_of_a_negative_number_is_still_a_fault():
    with pytest.raises(Fault, match="sqrt"):
        Run("state x in [0.3]\nreward sqrt(x - 0.30000000001)").reward()


@pytest.mark.parametrize(
    "text",
    [
        "rule { w' = w - 90.2; reward w' >= 0.1 }",
        "rule { if w > 1 { w' = w - 90.2 } else { w' = 0 } }\nafter { reward w == 0.1 }",
        "rule { w' = w - 90.1 - 0.2 }\nafter { reward 1 + sqrt(-w) + sqrt(w) * 0 }",
        "rule { w' = w - 90.1 - 0.3 + 0.1; d ~ poisson(w'); chance { w': reward 1 + d; otherwise: reward 1 } }",
        "rule { d ~ binomial((w - 90.2) / 0.1, 1); reward d }",
        "rule { d ~ {w - 90.2: 1}; reward d >= 0.1 }",
        "action a(k in [w - 90.2]) { reward k >= 0.1 }",
        "state v in [90.3 - 90.2, 5]\nreward v == 0.1",
        "let less(a, b) = a - b\nreward less(w, 90.2) >= 0.1",
    ],
)
def test_an_error_follows_its_value(text):
    assert Run(f"state w in 0..100 by 0.1\n{text}", w=90.3).reward() == pytest.approx(1, abs=1e-6)


def test_a_variable_that_is_set_may_be_tiny():
    assert Run("state w on [0, 1]\nrule { w' = w * 1e-30; reward w' > 0 }", w=1).reward() == 1


def test_a_long_list_keeps_its_errors(monkeypatch):
    monkeypatch.setattr("mdpspec.check.partial_eval.evaluator._MOST_REMEMBERED", 1)
    assert constant("all(x == 0.1 for x in [i + 0.3 - (i + 0.2) for i in 1000..1005])") is True


def test_a_long_chain_of_lets_needs_no_deep_stack():
    lets = "".join(f"let a{i + 1} = a{i} + 0.1\n" for i in range(12_000))
    assert Run(f"let a0 = 0\n{lets}reward a12000 == 1200").reward() == 1


def test_a_product_is_compared_with_a_constant_at_no_cost():
    (pay,) = lower("state w in 0..1 by 0.1\nreward 1 when w * 0.3 <= 0.06").payments
    assert len(reachable([pay.when])) == 5


def test_bounds_allow_for_the_nudge():
    text = "state w in [0.1, 0.3]\nreward [5, 6, 7][floor(w / 0.1)]\nexpect reward horizon 1"
    with pytest.raises(mdpspec.SpecError, match="no entry 3"):
        mdpspec.loads(text).solve()


def test_a_claim_about_values_is_left_to_their_bounds():
    (claim,) = lower("state w in [0.1]\nproperty p: value() - w <= 0.3").properties.values()
    assert claim.claim.operator == "le" and claim.claim.operands[1].value == 0.3


def test_a_prism_model_compares_doubles(tmp_path):
    (tmp_path / "m.prism").write_text(
        "dtmc\nmodule m\n s : [0..9] init 3;\n [] s=3 & s*0.1>0.3 -> (s'=floor(s*0.7/0.7));\nendmodule\n"
    )
    imported = mdpspec.import_prism(tmp_path / "m.prism", "P=? [F s=2]")
    assert imported.model().solve().start == mdpspec.loads(imported.text).solve().start == 1


_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def random_decimal(rng, names, depth):
    """The text of an expression, and its exact value."""
    if not depth:
        text = f"{rng.randrange(1, 300) / 10 ** rng.randrange(3)}"
        return rng.choice([*names.items(), (text, Fraction(text))])
    (left, a), (right, b) = random_decimal(rng, names, depth - 1), random_decimal(rng, names, rng.randrange(depth))
    sign = rng.choice(["+", "-", "-", "*", "/", "min", "max"])
    if sign == "/":
        return f"({left} / 0.8)", a / Fraction("0.8")
    if sign in _ARITHMETIC:
        return f"({left} {sign} {right})", _ARITHMETIC[sign](a, b)
    return f"{sign}({left}, {right})", (min if sign == "min" else max)(a, b)


@pytest.mark.parametrize("seed", range(8))
def test_against_fractions(seed):
    rng = random.Random(seed)
    names = {name: Fraction(rng.randrange(1, 2000), 10) for name in "uv"}
    claims = []
    for _ in range(12):
        text, exact = random_decimal(rng, names, 3)
        written, apart = float(exact), 1e-9 * max(abs(float(exact)), 100)
        tenths = exact * 10
        claims += [
            f"{written!r} <= {text} <= {written!r} and {text} == {written!r} and not {text} > {written!r}",
            f"{written - apart!r} < {text} < {written + apart!r}",
            f"floor({text} * 10) == {math.floor(tenths)} and ceil({text} / 0.1) == {math.ceil(tenths)}",
            f"{text} // 0.1 == {math.floor(tenths)} and {text} % 0.1 == {float(exact % Fraction(1, 10))!r}",
        ]
    count = f"sum([{', '.join(claims)}])"
    assert in_each_evaluator(count, **{name: float(value) for name, value in names.items()}) == [len(claims)] * 3
