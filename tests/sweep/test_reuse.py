"""A build that reuses compiled code, alone or in a batch, gives what a fresh build gives."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import mdpspec
from mdpspec.builder.codegen.successors import SuccessorFunctions
from mdpspec.parameter_sweep.point import Task
from tests.promises.comparing import assert_same_answer

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")

OBJECTIVES = [
    "maximize reward discount 0.9",
    "minimize reward horizon 4",
    "maximize average reward",
    "maximize reward",
    "maximize probability reach x == 3",
    "minimize cost until x == 3",
]
CHANCES = ["P", "1 - P", "P * P", "ROW[0]", "0.5", "min(2 * P, 1)"]
PAYMENTS = ["0", "1", "R", "R * x", "R * P", "abs(R - 1)"]
POINTS = st.fixed_dictionaries(
    {
        "P": st.sampled_from([0.0, 1.0, 1e-9, 0.25, 0.5, 0.7]),
        "R": st.sampled_from([0.0, 1.0, 2, 0.1]),
        "ROW": st.sampled_from([[0.0, 1.0], [1.0, 0.0], [0.3, 0.7]]),
    }
)


def spec_of(seed):
    draw, objective = random.Random(seed), OBJECTIVES[seed % len(OBJECTIVES)]
    lines = ["param P = 0.5", "param R = 1.0", "param ROW = [0.5, 0.5]", "state x in 0..3", "start { x = 0 }"]
    word = "cost" if "cost" in objective else "reward"
    for action in "ab":
        near, far = ([draw.randint(0, 3) for _ in range(4)] for _ in range(2))
        paid = draw.choice(PAYMENTS) + " * step" * ("horizon" in objective and draw.random() < 0.5)
        lines.append(
            f"action {action} {{ {word} {paid}; measure m: {draw.choice(PAYMENTS)}\n"
            f"chance {{ {draw.choice(CHANCES)}: x' = {near}[x]; otherwise: x' = {far}[x] }} }}"
        )
    if objective == "maximize reward" or ("discount" in objective and draw.random() < 0.5):
        lines.append("terminal x == 3 reward R")
    return "\n".join([*lines, "report twice: 2 * m + R", objective])


@settings(max_examples=settings().max_examples)
@given(st.integers(0, 10**6), st.lists(POINTS, min_size=2, max_size=4))
def test_a_reused_build_agrees_with_a_fresh_one(seed, points):
    text = spec_of(seed)
    model = mdpspec.loads(text)
    for point in points:
        reused, fresh = model.with_parameters(point), mdpspec.loads(text, **point)
        assert reused.parameters == fresh.parameters
        assert reused.built.sizes == fresh.built.sizes
        assert [each.code for each in reused.warnings] == [each.code for each in fresh.warnings]
        assert_same_answer(fresh.solve(), reused.solve())


@pytest.fixture
def compilations(monkeypatch):
    counted, compile_it = [], SuccessorFunctions.__init__
    monkeypatch.setattr(SuccessorFunctions, "__init__", lambda *given: counted.append(1) or compile_it(*given))
    return counted


SLIDE = """
param P = 0.5
param SIZE = 3
state x in 0..SIZE
start { x = 0 }
action go { cost 1; chance { P: x' = min(x + 1, SIZE); otherwise: x' = x } }
minimize cost until x == SIZE
"""


def test_the_code_is_compiled_once_for_all_chances(compilations):
    rows = mdpspec.sweep(mdpspec.loads(SLIDE), {"P": [0.5, 0.0, 0.25, 1.0]}, jobs=1).rows
    assert [row.value for row in rows] == approx([6, float("inf"), 12, 3])
    assert len(compilations) == 1


def test_a_parameter_that_shapes_the_model_is_compiled_for_each_value(compilations):
    rows = mdpspec.sweep(mdpspec.loads(SLIDE), {"SIZE": [2, 5], "P": [0.5, 0.25]}, jobs=1).rows
    assert [row.value for row in rows] == approx([4, 8, 10, 20])
    assert len(compilations) == 2


def test_models_that_share_code_keep_their_own_numbers():
    model = mdpspec.loads(SLIDE)
    chances = [0.1 * each for each in range(1, 9)]
    variants = [model.with_parameters({"P": chance}) for chance in chances]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda each: each.solve().start, variants)) == approx([3 / p for p in chances])
    assert pickle.loads(pickle.dumps(variants[0])).solve().start == approx(30)


def test_an_impossible_chance_has_the_message_of_a_fresh_build():
    messages = []
    for make in (lambda: mdpspec.loads(SLIDE, P=1.5), lambda: mdpspec.loads(SLIDE).with_parameters({"P": 1.5})):
        with pytest.raises(mdpspec.SpecError) as caught:
            make().solve()
        messages.append(caught.value.diagnostics[0].message)
    assert messages[0] == messages[1]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("at", [None, "x=0"])
def test_a_batch_gives_each_point_what_it_would_get_alone(seed, at, monkeypatch):
    draw = random.Random(seed)
    text = spec_of(seed) + "\npolicy mixed = if x == 1 then a else b"
    draws = {
        "P": [draw.choice([0.0, 1.0, draw.random()]) for _ in range(40)],
        "R": [draw.choice([0.0, 1e-9, 1e6, draw.random()]) for _ in range(40)],
    }
    options = {"draws": draws, "at": at, "policy": "mixed" if seed >= 6 else None, "jobs": 1}
    together = mdpspec.sweep(mdpspec.loads(text), **options).rows
    monkeypatch.setattr("mdpspec.parameter_sweep.batches.FEWEST_POINTS", 100)
    for one, alone in zip(together, mdpspec.sweep(mdpspec.loads(text), **options).rows, strict=True):
        assert (one.action, one.best, one.failure) == (alone.action, alone.best, alone.failure)
        assert one.value == approx(alone.value, rel=2e-6, abs=0)
        assert one.measures | one.reports == approx(alone.measures | alone.reports, rel=2e-6, abs=0)


def test_a_batch_solves_no_point_alone_but_those_beside_one_that_fails(monkeypatch):
    alone, solve = [], Task.solve
    monkeypatch.setattr(Task, "solve", lambda task, point: alone.append(point) or solve(task, point))
    model = mdpspec.loads(SLIDE.replace("until x == SIZE", "discount 0.5").replace("cost 1", "cost P"))
    chances = [each / 500 for each in range(1, 501)]
    assert [row.value for row in mdpspec.sweep(model, draws={"P": chances}).rows] == approx([2 * p for p in chances])
    assert not alone
    rows = mdpspec.sweep(model, draws={"P": [*chances, -0.5]}).rows
    assert [bool(row.failure) for row in rows] == [False] * 500 + [True] and len(alone) < 64


@pytest.mark.parametrize("count", [2, 40], ids=["one by one", "in a batch"])
def test_a_payment_that_other_values_would_make_is_not_called_never_paid(count):
    model = mdpspec.loads("""param P = 0.5
        state s in 0..1; start { s = 0 }
        rule { s' ~ bernoulli(P) }
        cost s; cost 5 when P > 0.9
        expect cost discount 0.9""")
    assert not any(row.warnings for row in mdpspec.sweep(model, {"P": f"0.1..0.2:{count}"}).rows)
