"""The hint for a beginner's mistake names that mistake."""

import pytest

from mdpspec.builder import build
from mdpspec.diagnostics import SpecError
from tests.check.lowering import lower

STATES = "state n in 0..3\nstate a[1..2] in 0..3\nstate mood in {calm, angry}\nstate on_ in bool\n"


def hints_for(text):
    try:
        program = lower(text)
        found = (*program.warnings, *build(program).warnings)
    except SpecError as error:
        found = error.diagnostics
    return " | ".join(f"{each.code}: {each.hint}" for each in found)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("action go { n - 1 }", "write `n' = n - 1`"),
        ("action go { n' * 2 + 1 }", "write `n' = n * ...`"),
        ("action go { a[1] + n }", "write `a'[1] = a[1] + n`"),
        ("action go { chance { 0.5: n + 1; otherwise: end } }", "write `n' = n + 1`"),
        ("action go { rewrd -1 }", "did you mean `reward`"),
        ("rule { mood' ~ {0.9: calm, 0.1: angry} }", "write `{calm: 0.9, angry: 0.1}`"),
        ("rule { mood' ~ {n / 3: calm, 1 - n / 3: angry} }", "write `{calm: n / 3, angry: 1 - n / 3}`"),
        ("rule { n' ~ {0.25: 0, 0.75: 1} }", "write `{0: 0.25, 1: 0.75}`"),
        ("rule { on_' ~ {0.25: true, 0.75: false} }", "write `{true: 0.25, false: 0.75}`"),
        ("rule { d ~ {0.25: 2, 0.75: 5}; reward d }", "outcome comes before its probability"),
        ("rule { d ~ {0.5: 0.5, 2.5: 0.49}; reward d }", "write exact fractions"),
        ("state k in {1..6}", "write `1..6`"),
        ("action go(k in [0..n])", "write `0..n`"),
        ("reward 1 when n in [1..2]", "write `1..2`"),
        ("rule { n' ~ uniform([0..3]) }", "write `0..3`"),
        ("state k in [1..3, 7]", "to join them"),
        ("state k in [(1, 2)]", "one variable for each part"),
        ("let BETA = 0.96", "write `discount BETA` in the objective"),
        ("param discount_rate = 0.04\nminimize cost horizon 3", "`discount 1 / (1 + discount_rate)`"),
        ("param gamma = 0.9\nminimize average cost", "call it `_gamma`"),
        ("terminal n == 3 and a[1] == 0\nreward 1 when n == 3 and a[1] == 0", "write `n'` for `n` and `a'` for `a`"),
    ],
)
def test_the_hint(text, hint):
    assert hint in hints_for(STATES + text)


@pytest.mark.parametrize(
    ("payments", "is_twice"),
    [
        ("terminal n >= 3 reward 5\nreward 5 when 3 == n'", True),
        ("terminal n == 3 cost 2\nrule { reward -1 when n' > 2 }", True),
        ("terminal n == 3 reward 5\nreward 5 when n' >= 2", False),
        ("terminal n == 3 reward 5\ncost 5 when n' == 3", False),
        ("terminal n == 3\nreward 5 when n' == 3", False),
        ("terminal n == 3 reward prize: 5\nreward bonus: 5 when n' == 3", False),
    ],
)
def test_a_goal_that_is_paid_twice(payments, is_twice):
    text = f"state n in 0..3\naction go {{ d ~ uniform(0..2); n' = min(n + d, 3) }}\n{payments}"
    assert ("paid-twice" in hints_for(text)) == is_twice
