import pytest

from mdpspec.ir.operators import Fault
from tests.check.lowering import Run

STATE = """
state x in 0..3
state mood in {calm, angry}
state board[0..1, 1..2] in 0..1
state none[1..0] in 0..1
"""
AT = {"x": 2, "mood": "angry", "board[0,2]": 1, "board[1,1]": 1}


def value(expression, lets=""):
    return Run(f"{STATE}{lets}\nreward {expression}", **AT).reward()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x / 4 + 1 - true", 0.5),
        ("2 ** x + 2.0 ** -x", 4.25),
        ("clamp(x, 3, 5) + choose(4, x) + round(x + 0.5) + ceil(x)", 14),
        ("7.5 // x + 7.5 % x", 4.5),
        ("1.5 in 1..x", 0),
        ("x in 0..10 by 2", 1),
        ("x in [0.5, 2.0]", 1),
        ("{0.5: 1, 1.0: 7}[x / 2]", 7),
        ("(x, mood) == (2, angry)", 1),
        ("(x, 1) < (2, 2)", 1),
        ('mood[x] == "g" and len(mood) == 5', 1),
        ("board[0, x] + 10 * board[x - 1][1] + 100 * sum(board[x - 2])", 111),
        ("sum(board) / len(board)", 0.5),
        ("argmax(board) == (0, 2)", 1),
        ("(if x > 1 then board[0] else board[1])[2]", 1),
        ("board[0] == [0, 1]", 1),
        ("sum(none) + product(none) + all(cell > 0 for cell in none)", 2),
        ("argmax({calm: 1, angry: x}) == angry", 1),
        ("argmin(abs(i + j - 3) for i in 0..x for j in 0..1) == (2, 1)", 1),
        ("sum(u * v for (u, v) in [(1, x), (2, 3)])", 8),
        ("[(1, [4, 5]), (2, [6]), (3, [7, 8])][x][1][1]", 8),
        ("[1 / (x - 2), 5][1]", 5),
        ("if x < 9 then 1 else 1 // 0", 1),
        ("if true then 1 else sum(1..10 ** 12)", 1),
        ("mean({0: 0.25, x: 0.75})", 1.5),
        ("mean(poisson(x)) + mean(bernoulli(0.25))", 2.25),
        ("mean(if x > 1 then uniform(0..x) else poisson(9))", 1),
        ("pmf({calm: 0.5, mood: 0.25, angry: 0.25}, angry)", 0.5),
        ("pmf(binomial(x, 0.5), 1) + cdf(binomial(2, 0.5), 1)", 1.25),
        ("cdf(weighted({3: 1, 0: 1, x: 2}), 2)", 0.75),
        ("quantile(uniform(1..10), 0.3) + 10 * quantile({x: 0.5, 1: 0.5}, 0.6)", 23),
        ("[5, 6, 7][quantile(binomial(x, 0.5), 0.5)]", 6),
    ],
)
def test_value(expression, expected):
    assert value(expression) == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("[1, 2][x]", "the collection has no entry 2: its indices are 0..1"),
        ("board[x, 1]", "`board` has no cell 2: its indices are 0..1"),
        ("none[x]", "`none` is empty"),
        ("{calm: 1}[mood]", "has no key `angry`"),
        ("{x: 1, 2: 2}[2]", "the key `2` is given twice"),
        ("[{1: 1}, {}, {1: 1, 1: 2}][x][1]", "the key `1` is given twice"),
        ("min(i for i in 0..3 if i > x + 1)", "`min` is given no values"),
        ("argmax(i for i in 0..0 if i > x)", "`argmax` is given no values"),
        ("[i for i in 0..0 if i > x][0]", "is empty"),
        ("1 in [[1], [2], [[3]][1]][x]", "has no entry 1"),
        ("len(0..5 by x - 2)", "cannot go by 0"),
        ("sum([1, 2][j] for j in 0..x)", "has no entry 2"),
        ("quantile(uniform([4]), x)", "from 0 to 1, not 2"),
        ("mean({0: 0.5, 1: x})", "add up to 2.5"),
    ],
)
def test_fault(expression, message):
    with pytest.raises(Fault, match=message):
        value(expression)


@pytest.mark.parametrize(
    "amount",
    [
        "0.4 * 3 + 0.6 * -2",
        "0.4 * (x + 1) + 0.6 * -x",
        "5 * gap(x + 1)",
        "[1.0, 2.0, gap(3)][x]",
        "if x > 0 then gap(3) else 1",
    ],
)
def test_amount_within_rounding_of_its_terms_is_zero(amount):
    assert value(amount, "let gap(k) = 0.4 * k - 1.2") == 0


def test_other_sums_round_as_in_python():
    assert value("double(0.1 + 0.2 - 0.3) > 0") == 1


def test_keywords_and_builtins_serve_as_names():
    assert Run("state step in 3..3\nlet max = 2\nlet mean(v) = v + 1\nreward max(step, max) + mean(1)").reward() == 5
