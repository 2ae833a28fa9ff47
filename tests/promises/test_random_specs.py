"""Random specs keep the promises of docs/background/bounds.md: in any unit, engine and size, and when saved.

`python -m tests.promises.test_random_specs 5000` tries more of them.
"""

import random
import sys
import warnings
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

import mdpspec
from mdpspec.solve.prepared import PreparedModel
from mdpspec.solve.tuning import TUNED
from mdpspec.testing import specs
from tests.promises.comparing import assert_reproduces_itself, assert_same_answer

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")

OBJECTIVES = [
    "reward discount 0.5",
    "reward discount 0.96",
    "reward horizon 7",
    "reward discount 0.1 horizon 60",
    "average reward",
]
# Whole rewards make ties and cancel. The others differ by so many digits that one error cannot serve all states.
REWARDS = [[0, 0, 1, 2], [0, 0, 0, 1, -1], [0, -1, -3], [0, 0, 1e-20, 3e-20, 2e-9, 1], [0, 0, -1e-18, 2e-18, -1, 1]]
LARGE = replace(TUNED, exact_transitions=0, small_nodes=0, decimal_nodes=0)


def spec_of(seed):
    """A chain of a few states, in which the later ones often cannot get back to the earlier ones."""
    draw, objective = random.Random(seed), OBJECTIVES[seed % len(OBJECTIVES)]
    states, rewards = draw.randint(2, 7), draw.choice(REWARDS[: 3 if "average" in objective else None])
    lines = ["param UNIT = 1.0", f"state x in 0..{states - 1}"]
    lines += ["start { x = 0 }"] * draw.randint(0, 1)
    for action in "abc":
        near, far = ([draw.randint(draw.choice([0, x, x]), states - 1) for x in range(states)] for _ in range(2))
        paid = [float(draw.choice(rewards if 2 * x < states else rewards[:4])) for x in range(states)]
        guard = f" when x != {draw.randrange(states)}" * (action == "c")
        lines.append(
            f"action {action}{guard} {{ reward UNIT * {paid}[x]; measure m: {draw.randint(0, 2)} * x\n"
            f"chance {{ {draw.choice([0.5, 0.25, 1])}: x' = {near}[x]; otherwise: x' = {far}[x] }} }}"
        )
    if "average" not in objective and draw.random() < 0.3:
        lines.append(f"terminal x == {states - 1} reward UNIT * {draw.choice(rewards)}")
    return "\n".join([*lines, f"{draw.choice(['maximize', 'minimize'])} {objective}"])


@contextmanager
def as_if_large():
    """Take the routes of large models, which stop at the tolerance and not at the last digit."""
    real = PreparedModel.__init__

    def large(self, tensors, policy=None, tuning=None, is_reused=True):
        real(self, tensors, policy, LARGE, is_reused)

    with patch("mdpspec.solve.generated.fixpoint.EXACT_STATES", 0), patch.object(PreparedModel, "__init__", large):
        yield


def on_both_engines(model):
    yield model.solve(engine="stored")
    try:
        yield model.solve(engine="generated")
    except mdpspec.ToleranceError as error:
        # Only a graph shows which gain each state can get.
        assert "average" in model.objective and error.diagnostics[0].code == "engine", error


def check(seed):
    text = spec_of(seed)
    model = mdpspec.loads(text)
    wanted = model.solve(engine="stored")
    assert_reproduces_itself(model, wanted)
    for solution in on_both_engines(model):
        assert_same_answer(wanted, solution)
        assert [each.code for each in solution.result.model.warnings] == [each.code for each in model.warnings]
    # A power of 2 changes no rounding, so that even the closest decision must stand.
    # A gain of exactly 0 must be proved to 1e-6, which doubles cannot do beside rewards of 1e9.
    unit = 2.0 ** random.Random(seed).choice([-90, -20, 12 if "average" in text else 30])
    with as_if_large():
        for solution in on_both_engines(mdpspec.loads(text, UNIT=unit)):
            assert_same_answer(wanted, solution, unit)
    if "-1" not in text and "horizon 60" not in text and "average" not in text:  # then no rewards cancel
        assert (wanted.errors <= 1e-6 * np.abs(wanted.values) + 1e-280).all()


@pytest.mark.parametrize("seed", range(100))
def test_the_unit_the_engine_and_the_size_change_nothing(seed):
    check(seed)


@settings(max_examples=settings().max_examples // 2, phases=[Phase.generate])  # shrinking takes minutes
@given(specs(["discount", "horizon", "deadline"]))
def test_the_engines_agree_on_any_spec(text):
    assume("show " not in text)  # which may need stored transitions
    stored, generated = (mdpspec.loads(text).solve(engine=engine) for engine in ("stored", "generated"))
    assert_same_answer(stored, generated)
    assert stored.q == pytest.approx(generated.q, rel=1e-6, abs=1e-9)
    assert stored.result.model.warnings == generated.result.model.warnings
    assert stored.warnings == generated.warnings


@settings(max_examples=settings().max_examples // 2, phases=[Phase.generate])  # shrinking takes minutes
@given(st.booleans().flatmap(lambda time: specs(time=time) | specs(time=time, conditions=True)))
def test_any_solution_reproduces_itself(text):
    model = mdpspec.loads(text)
    try:
        solution = model.solve()
    except (mdpspec.SpecError, mdpspec.ToleranceError):
        assume(False)
    assert_reproduces_itself(model, solution)


if __name__ == "__main__":
    warnings.simplefilter("ignore", mdpspec.SpecWarning)
    for number in range(*map(int, sys.argv[1:])):
        try:
            check(number)
        except Exception as failure:
            print(number, OBJECTIVES[number % len(OBJECTIVES)], type(failure).__name__, str(failure)[:200])
