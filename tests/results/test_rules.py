import itertools

import numpy as np
import pytest

import mdpspec
from mdpspec.report.rules_text import rule_lines

MOVES = "# ignore: unused-name\naction left; action right; action wait; maximize reward discount 0.5\n"


def following(space, policy):
    return mdpspec.loads(space + "\n" + MOVES).evaluate(policy)


def matches(rule, state):
    return all(low <= state[name] <= high for name, (low, high) in rule.when.items())


def test_rules_keep_the_condition_that_picked_the_states():
    solution = following("state a in 0..5; state b in 0..5", lambda s: "left" if s.a < 3 else "right")
    assert repr(solution.rules("a=1")) == "a 1: left"
    assert repr(solution.rules("b=5")) == "a 0..2, b 5: left\na 3..5, b 5: right"
    assert repr(solution.rules(["a=0", "a=2"])) == "a 0: left\na 2: left"


@pytest.mark.parametrize("holes", ["a + b > 9", "(a + b) % 2 == 1", "a == 4 or b == 6", "(a * 7 + b * 3) % 5 == 0"])
def test_states_that_the_model_lacks_split_no_rule(holes):
    solution = following(f"state a in 0..9; state b in 0..9; obstacle {holes}", lambda s: "left" if s.a < 3 else "wait")
    assert [(list(rule.when), rule.action) for rule in solution.rules()] == [(["a"], "left"), (["a"], "wait")]


@pytest.mark.parametrize("seed", range(4))
def test_each_state_meets_one_rule_and_it_is_right(seed):
    rng = np.random.default_rng(seed)
    wanted = rng.choice(["left", "right"], (5, 4, 3), p=[0.85, 0.15])
    space = f"state a in 0..4; state b in 0..3; state c in 0..2; obstacle (a * a + {seed + 1} * b + c) % 3 == 0"
    solution = following(space, lambda s: str(wanted[s.a, s.b, s.c]))
    rules = list(solution.rules())
    for a, b, c in itertools.product(range(5), range(4), range(3)):
        if (a * a + (seed + 1) * b + c) % 3:
            assert [rule.action for rule in rules if matches(rule, {"a": a, "b": b, "c": c})] == [wanted[a, b, c]]


def test_thresholds_print_as_a_switching_curve():
    solution = following("state a in 0..20; state b in 0..5", lambda s: "left" if s.a < 3 * (s.b // 2) + 2 else "right")
    assert [line.split() for line in rule_lines(solution.rules())] == [
        ["a", "at", "which", "to", "left", "right"],
        ["b", "0..1:", "0..1", "2..20"],
        ["b", "2..3:", "0..4", "5..20"],
        ["b", "4..5:", "0..7", "8..20"],
    ]


def test_a_list_that_is_no_longer_stays_a_list():
    solution = following("state a in 0..5; state b in 0..5", lambda s: "left" if s.a < 3 and s.b < 3 else "right")
    assert solution.rules().switching_curve() is None and len(solution.rules()) == 3


def test_real_values_are_ranges():
    solution = following("state w on linspace(0, 1, 4)", lambda s: "left" if s.w < 0.5 else "right")
    assert repr(solution.rules()) == "w 0.0..0.3333333: left\nw 0.6666667..1.0: right"


def test_rules_are_indexed_like_a_list():
    text = (
        "state n in 0..6\naction odd when n % 2 == 1\naction even when n % 2 == 0\nreward n\nmaximize reward horizon 1"
    )
    rules = mdpspec.loads(text).solve().rules()
    listed = list(rules)
    assert len(listed) == 7 and list(reversed(rules)) == listed[::-1]
    for place in (0, 5, -1, -7, np.int64(2), slice(2, 5), slice(None, None, -2), slice(9, None)):
        assert rules[place] == listed[place]
    for place in (7, -8):
        with pytest.raises(IndexError, match=f"no rule {place} among 7"):
            rules[place]
