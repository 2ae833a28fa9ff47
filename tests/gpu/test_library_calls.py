"""Functions such as `exp` are tabulated for a GPU, or else come from its own library where no last digit matters."""

import re
import sys
from types import SimpleNamespace

import llvmlite.binding as llvm
import numpy as np
import pytest

from mdpspec import UsageError
from mdpspec.builder.generated import library_calls
from tests.gpu.stand_in import Lowering
from tests.gpu.test_sweeps import assert_same_bits, generated_of

FUNCTIONS = ["exp(x)", "log(x)", "x ** 1.7", "sin(9 * x)", "cos(9 * x)", "tan(x)", "normal_cdf(x)"]
# A function stands in each place where a sweep works one out, and reads each kind of input.
EVERYWHERE = """
state k on 0.5..30 by 0.5
state n in -3..40
terminal sin(n) > 0.999 reward exp(k / 9)
action go(share in [0.2, 0.5, 0.7], j in 0..clamp(floor(log(n + 5)), 0, 3)) when share < k ** 0.3 - 0.5 {
  d ~ uniform(1..9)
  lucky ~ bernoulli(normal_cdf(n / 20 - j))
  k' = clamp((1 - share) * k ** 0.9 + (if lucky then 2.5 else 0.5), 0.5, 30)
  n' = min(floor(log((n + 4) * 1000 * d) / log(10)) * 6 - 3, 40)
  reward log(share * k) + cos([k, 2 * k, k * k, -k, 1 / k][d % 5] + step)
  measure tilt: tan(exp(n / 50))
}
maximize reward horizon 4
"""
# Python works out these operators, and distributions whose arguments are real, many, drawn or at times illegal.
IN_PYTHON = """
state n in 0..79
state mood in -3..3
action go(price in 1..3) {
  asked ~ poisson(4 * exp(0.1 * mood - 0.3 * price))
  kept ~ binomial(max(n - asked, 0), 0.9)
  drift ~ rounded_normal(0.5 * mood - 0.25, 0.4)
  n' = kept
  mood' = clamp(drift, -3, 3)
  reward price * min(asked, n) + 2 ** (n % 5) + cdf(poisson(price + 0.5), n)
  measure ways: choose(n, 2)
}
action gamble { luck ~ binomial(n, 0.4 + mood / 4); n' = luck }
maximize reward discount 0.5
"""


def bellman_of(step):
    text = f"state n in 0..9999\nrule {{ let x = (n + 1) / 7000; {step} }}\nexpect reward discount 0.5"
    return generated_of(text)[1].bellman


def backed_up(bellman):
    bellman.backup(np.linspace(0, 1e-3, 10_000), out := np.empty(10_000))
    return out


@pytest.fixture
def no_tables(monkeypatch):
    monkeypatch.setattr(library_calls, "MOST_ENTRIES", 0)
    monkeypatch.setattr(library_calls, "MOST_HOST_CALLS", 0)


@pytest.fixture
def no_libdevice(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", None)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_table_gives_the_bits_of_the_processor(function, gpu):
    bellman = bellman_of(f"reward {function}")
    np.testing.assert_equal(backed_up(bellman.on(gpu)), backed_up(bellman))


@pytest.mark.parametrize("tuning", ["plain", "cramped"])
def test_tables_serve_every_part_of_a_step(tuning, gpu):
    assert_same_bits(*generated_of(EVERYWHERE, tuning), gpu)


@pytest.mark.parametrize("tuning", ["plain", "cramped"])
@pytest.mark.parametrize("guard", ["", "when abs(mood) < 2"], ids=["at times illegal", "legal"])
def test_calls_of_python_are_tabulated(guard, tuning, gpu):
    assert_same_bits(*generated_of(IN_PYTHON.replace("gamble", f"gamble {guard}"), tuning), gpu)


def test_distributions_with_too_many_outcomes_are_refused(gpu, monkeypatch):
    monkeypatch.setattr(library_calls, "MOST_PROBABILITIES", 1000)
    with pytest.raises(UsageError, match=r"`binomial` .* too many outcomes"):
        bellman_of("n' ~ binomial(n % 99, 0.5)").on(gpu)


def test_no_call_is_left_where_the_tables_fit(no_libdevice):
    generated_of(EVERYWHERE)[1].bellman.on(gpu := Lowering()).backup(*np.zeros((2, 60 * 44)))
    assert ".extern" not in gpu.ptx


def test_a_transition_has_the_first_claim_on_the_room(gpu, monkeypatch):
    monkeypatch.setattr(library_calls, "MOST_ENTRIES", 10_000)
    moved = bellman_of("reward exp(n % 7); n' = floor(log(n + 1))").on(gpu)
    assert [call.op for call in moved._gpu_sweeps._source.look_ups] == ["log"]


@pytest.mark.parametrize(
    "step",
    [
        *(f"reward 9 + {function}" for function in FUNCTIONS),
        "reward max(exp(x) - 0.5 * x, 1.5) / exp(x)",
        "reward 30 - exp(x) + log(x) - 0.1 * x; cost 9 + x ** 0.5",
    ],
)
def test_without_a_table_amounts_differ_only_in_the_last_digits(step, gpu, no_tables):
    bellman = bellman_of(step)
    np.testing.assert_array_max_ulp(backed_up(bellman.on(gpu)), backed_up(bellman), 8)


@pytest.mark.parametrize(
    ("step", "name"),
    [
        ("n' = floor(exp(x))", "exp"),
        ("n' ~ weighted({0: 1, 1: exp(x)})", "exp"),
        ("reward log(x) > 0.1", "log"),
        ("if 2 * x ** 1.7 > 1 { n' = 0 }", "**"),
        ("reward normal_cdf(x) % 0.1", "normal_cdf"),
        ("n' ~ binomial(n, 0.5)", "binomial"),
        ("measure ways: choose(n, 2)", "choose"),
        ("reward 2 ** (n % 20)", "**"),
    ],
)
def test_what_a_gpu_cannot_work_out_is_refused_by_name(step, name, gpu, no_tables):
    with pytest.raises(UsageError, match=re.escape(f"a GPU cannot work out `{name}` in this spec")):
        bellman_of(step).on(gpu)


def test_libdevice_is_linked(no_tables, tmp_path, monkeypatch):
    """The library here has NVIDIA's names and no mathematics, so that the test needs nothing of NVIDIA's."""
    arguments = {"pow": "double %x, double %y", "fmod": "double %x, double %y"}
    library = "\n".join(
        f"define double @__nv_{name}({arguments.get(name, 'double %x')}) {{ ret double %x }}"
        for name in ("exp", "log", "pow", "sin", "cos", "tan", "erfc", "fmod")
    )
    (path := tmp_path / "libdevice.bc").write_bytes(llvm.parse_assembly(library).as_bitcode())
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", SimpleNamespace(find_bitcode_lib=lambda _: path))
    backed_up(bellman_of(f"reward {' + '.join(FUNCTIONS)} + x % 0.1").on(gpu := Lowering()))
    assert ".extern" not in gpu.ptx


@pytest.mark.parametrize("function", ["exp(x)", "x % 0.1"])
def test_a_missing_libdevice_is_named(function, no_tables, no_libdevice):
    with pytest.raises(UsageError, match="libdevice"):
        backed_up(bellman_of(f"reward {function}").on(Lowering()))
