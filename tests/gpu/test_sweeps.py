"""Each sweep gives on a GPU the very bits that it gives on the processor."""

import re

import numpy as np
import pytest

from mdpspec import LimitError
from tests.builder.helpers import example, program_of
from tests.builder.test_generated import MODELS, SEATS, TUNINGS, TWO_PRODUCTS, build_for
from tests.gpu.stand_in import Lowering

# What `step` reaches moves with it, and the first action faults in some states.
DRIFT = """
state n in 0..19
state stock in 0..12
action risk { d ~ uniform(0..7); n' = d + step; reward 1 / (n - d) }
action go(k in 0..12) { d ~ uniform(0..7); e ~ uniform(0..3); n' = min(n // 4 + 3 * step + d + e, 19); stock' = k
  reward gained: d - stock / 7 }
maximize reward horizon 4
"""
REMAINDERS = """
state n in 0..99
action go(k in 1..3) { reward (1e17 * (n - 50.3)) % (0.1 * k) + sqrt(n) / k + round(n / 2) }
maximize reward discount 0.5
"""
EXACT = {
    **MODELS,
    "seats": (SEATS, {}),
    "drift": (DRIFT, {}),
    "savings": (example("savings"), {"POINTS": 40}),
    "sysadmin": (example("sysadmin"), {}),
}


def generated_of(text, tuning="plain", **parameters):
    program = program_of(text, **parameters)
    return program, build_for("generated", program, TUNINGS[tuning]).generated


def every_sweep(bellman, values, step, terms):
    """The result of each kind of sweep. Each begins as something that no sweep would write."""
    best, greedy, rival, *followed = np.full((3 + len(terms), len(values)), 1234.5)
    policy, first = np.full((2, len(values)), -7, np.int32)
    bellman.backup(values, best, None, step)
    bellman.backup(values, greedy, policy, step)
    rival[:] = best - 0.3
    bellman.first_reaching(values, rival, first, step)
    for out, term in zip(followed, terms, strict=True):
        bellman.follow(values, out, first, term, step)
    return [best, greedy, policy, rival, first, *followed]


def assert_same_bits(program, generated, gpu):
    moved, random = generated.bellman.on(gpu), np.random.default_rng(0)
    for step in [3, 0, 1] if generated.reads_step else [0, 0]:
        arguments = random.normal(size=generated.box.size), step, [None, *program.terms]
        np.testing.assert_equal(every_sweep(moved, *arguments), every_sweep(generated.bellman, *arguments))
    return moved


@pytest.mark.parametrize("tuning", ["plain", "cramped"])
@pytest.mark.parametrize("name", EXACT)
def test_each_sweep_gives_the_bits_of_the_processor(name, tuning, gpu):
    assert_same_bits(*generated_of(EXACT[name][0], tuning, **EXACT[name][1]), gpu)


def test_remainders_and_roots_are_exact(gpu):
    assert_same_bits(*generated_of(REMAINDERS), gpu)


def test_a_policy_may_avoid_an_action_that_faults(gpu):
    _, generated = generated_of(DRIFT, "cramped")
    values, policy = np.random.default_rng(0).random(generated.box.size), np.full(generated.box.size, 5, np.int32)
    found, wanted = np.empty((2, len(values)))
    generated.bellman.on(gpu).follow(values, found, policy, step=2)
    generated.bellman.follow(values, wanted, policy, step=2)
    assert found.tolist() == wanted.tolist()


def test_tables_that_do_not_fit_are_filled_in_batches(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "free_bytes", lambda: 80_000)
    moved = assert_same_bits(*generated_of(TWO_PRODUCTS, MOST=3), gpu)
    assert len(moved._gpu_sweeps._batches) > 3


def test_tables_that_cannot_fit_are_refused(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "free_bytes", lambda: 400)
    with pytest.raises(LimitError, match="the GPU has too little free memory"):
        assert_same_bits(*generated_of(TWO_PRODUCTS), gpu)


def test_the_ptx_fuses_nothing_and_splits_no_load():
    assert_same_bits(*generated_of(TWO_PRODUCTS), gpu := Lowering())
    assert ".target sm_80" in gpu.ptx and ".entry launch_sweep(" in gpu.ptx and ".entry launch_stage_0(" in gpu.ptx
    assert not re.search(r"\.extern|\.func|\.local", gpu.ptx)
    # The driver may fuse a multiply and an add that name no rounding.
    assert set(re.findall(r"\b(?:fma|mad|mul|add|sub)\S*\.f64", gpu.ptx)) == {"mul.rn.f64", "add.rn.f64", "sub.rn.f64"}
    # Without the GPU's data layout, each 64-bit integer is loaded in two halves.
    widths = re.findall(r"\bld(?:\.global)?\.[bsuf](\d+)", gpu.ptx)
    assert 4 * widths.count("32") < widths.count("64")
