"""Solving on a GPU gives the processor's values, within the two bounds, and its policy."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import mdpspec
from mdpspec import LimitError, SpecError, UsageError
from mdpspec.solve.generated import Checkpoint, checkpoint, fixpoint, solve_generated
from mdpspec.solve.generated.cuda import on_gpu
from mdpspec.solve.linalg import rre
from mdpspec.tensors.answer import Options
from mdpspec.tensors.generated import GivenPolicy
from tests.builder.helpers import SPECS as EXAMPLES
from tests.builder.test_generated import SEATS, TWO_PRODUCTS
from tests.gpu.stand_in import OnDevice, StandIn
from tests.solve.test_generated_engine import SHOP, SPECS, WALK, assert_agree, generated_of, read

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")

NEVER_ENDING = TWO_PRODUCTS[: TWO_PRODUCTS.index("action sell_off")]
GROWTH = """state k on 1..12 by 0.5
action save(share in [0.2, 0.5, 0.7]) {
  lucky ~ bernoulli(exp(-k / 9))
  k' = clamp(share * 4 * k ** 0.4 + lucky, 1, 12)
  reward log((1 - share) * 9 * k)
  measure odd: floor(k) + k % 0.7
}
"""
MODELS = {
    **SPECS,
    "lanes": TWO_PRODUCTS,
    "lanes on average": NEVER_ENDING + "maximize average reward",
    "reads the step": SEATS,
    "functions": GROWTH + "maximize reward discount 0.9",
    "functions on average": GROWTH + "maximize average reward",
    "functions with a horizon": GROWTH + "maximize reward horizon 9",
    "obstacles on average": "state x in 0..8\nobstacle x == 0\naction go(way in [-1, 0, 1]) {\n"
    "  x' ~ {clamp(x + way, 1, 8): 0.7, 1: 0.3}; reward high: x // 4 }\nmaximize average reward",
    "unexplored": WALK + "start { x = 3 }\nminimize cost horizon 3",
    "cancelling": "state x in 0..3\nrule { x' = x - x % 2; reward [1e12, 1, -1e-3, 1][x] }\nexpect reward horizon 6",
    "tiny values": "state x in 0..60\nrule { x' = min(x + 1, 60); reward x == 60 }\nexpect reward discount 0.5",
}


def assert_same_answer(found, wanted, generated, terms=()):
    indices = np.flatnonzero(~np.isnan(wanted.values(slice(None))) & (generated.mask is None or generated.mask))
    assert_agree(read(found, indices), read(wanted, indices))
    assert found.policy().tolist() == wanted.policy().tolist()
    assert found.choices(indices)[0].best.tolist() == wanted.choices(indices)[0].best.tolist()
    for ours, theirs in zip(found.measures(terms, indices), wanted.measures(terms, indices), strict=True):
        assert_agree(ours, theirs)
    if bias := wanted.bias(indices):
        assert (np.abs(found.bias(indices).values - bias.values) <= 2 * bias.errors).all()


@pytest.mark.parametrize("is_given", [False, True], ids=["best", "given"])
@pytest.mark.parametrize("name", MODELS)
def test_values_policies_and_measures(name, is_given, gpu):
    generated, terms = generated_of(MODELS[name]), list(mdpspec.loads(MODELS[name]).program.terms)
    varies = name in ("reads the step", "unexplored")
    given = GivenPolicy(solve_generated(generated, Options()).policy, varies) if is_given else None
    found, wanted = (solve_generated(each, Options(), given) for each in (on_gpu(generated), generated))
    assert_same_answer(found, wanted, generated, terms)


@pytest.mark.parametrize("extrapolation_bytes", [0, 2**20])
@pytest.mark.parametrize("name", ["discount", "periodic average", "terminals", "obstacles on average"])
def test_it_takes_the_rounds_that_the_processor_does(name, extrapolation_bytes, gpu, monkeypatch):
    monkeypatch.setattr(fixpoint, "EXACT_STATES", 0)
    monkeypatch.setattr(rre, "MOST_BYTES", extrapolation_bytes)
    generated = generated_of(MODELS[name])
    found, wanted = (solve_generated(each, Options()) for each in (on_gpu(generated), generated))
    assert_same_answer(found, wanted, generated)
    assert abs(found.iterations - wanted.iterations) <= 1


def test_extrapolation_jumps_to_the_same_point(gpu):
    rates, start = np.random.default_rng(0).uniform(0.5, 0.99, (2, 1000))
    there = gpu.put(rates)
    wanted, length = rre.Extrapolator(1000).run(lambda x: rates * x + 1.0, start.copy(), 0.0)
    found, found_length = rre._GpuExtrapolator(there).run(lambda x: there * x + 1.0, gpu.put(start), 0.0)
    assert (found.get(), found_length) == (pytest.approx(wanted, rel=1e-4), pytest.approx(length, rel=1e-4))


@pytest.mark.parametrize("objective", ["reward discount 0.99", "average reward", "reward horizon 400"])
def test_the_values_stay_on_the_gpu(objective, monkeypatch):
    monkeypatch.setattr("mdpspec.solve.generated.stages.KEPT_BYTES", 0)
    monkeypatch.setattr("mdpspec.solve.generated.cuda.Gpu", lambda: gpu)
    gpu, copied, sweeps, get = StandIn(), [], [], OnDevice.get
    moved, put = on_gpu(generated_of(f"{SHOP}maximize {objective}")), gpu.put
    monkeypatch.setattr(OnDevice, "get", lambda self, out=None: copied.append(self.shape) or get(self, out))
    monkeypatch.setattr(gpu, "put", lambda x: put(x) if isinstance(x, OnDevice) else copied.append(x.shape) or put(x))
    monkeypatch.setattr(gpu, "wait", lambda: sweeps.append(1))
    solve_generated(moved, Options()).policy()
    assert copied.count((moved.box.size,)) <= 10 and len(sweeps) > 40


def test_a_named_policy_through_the_api(gpu):
    model = mdpspec.loads(f"{SHOP}policy lazy = if stock < 2 then order(2) else rest\nmaximize reward discount 0.9")
    found, wanted = model.solve(policy="lazy", device="cuda"), model.solve(policy="lazy", engine="generated")
    assert found.values == pytest.approx(wanted.values, abs=found.error_bound + wanted.error_bound)


def test_a_table_is_read_on_the_gpu(gpu):
    model = mdpspec.load(EXAMPLES / "taxicab.mdp")
    found, wanted = model.solve(device="cuda"), model.solve(engine="generated")
    assert found.values == pytest.approx(wanted.values, abs=found.error_bound + wanted.error_bound)
    assert found.policy.tolist() == wanted.policy.tolist()


def test_a_total_without_an_end_is_refused_by_name(gpu):
    with pytest.raises(UsageError, match="its objective has no discount or horizon"):
        mdpspec.loads(WALK + "minimize cost").solve(device="cuda")


@pytest.mark.parametrize("name", ["discount", "periodic average", "mixed signs"])
@pytest.mark.parametrize("period", [0, 1e9], ids=["saved as it ran", "saved by Ctrl-C"])
def test_either_device_goes_on_from_a_checkpoint_of_the_gpu(name, period, gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "PERIOD", period)
    generated, saved, turns = generated_of(MODELS[name]), Checkpoint(tmp_path / "run", "a model"), iter(range(5))

    def interrupting():
        if next(turns, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(gpu, "wait", interrupting)
        solve_generated(on_gpu(generated), Options(), checkpoint=saved)
    assert saved.load(generated.box.size).values.any()
    content, wanted = (tmp_path / "run").read_bytes(), solve_generated(generated, Options())
    for each in (generated, on_gpu(generated)):
        (tmp_path / "run").write_bytes(content)
        assert_same_answer(solve_generated(each, Options(), checkpoint=saved), wanted, generated)


@pytest.mark.parametrize("objective", ["reward discount 0.5", "average reward", "reward horizon 3"])
@pytest.mark.parametrize(
    "step", ["reward 1 / (x - 7)", "d ~ uniform(0..9); e ~ uniform(0..9); y' = k; x' = d; reward 1 / (x + d + e - 25)"]
)
def test_a_fault_names_its_state(step, objective, gpu):
    model = mdpspec.loads(f"state x in 0..9\nstate y in 0..7\naction go(k in 0..7) {{ {step} }}\nmaximize {objective}")
    with pytest.raises(SpecError, match="x=7"):
        model.solve(device="cuda")


@pytest.mark.parametrize("name", ["discount", "mixed signs"])
def test_a_vector_that_does_not_fit_is_refused(name, gpu, monkeypatch):
    moved = on_gpu(generated_of(MODELS[name]))
    monkeypatch.setattr(gpu, "put", lambda _: gpu.empty(2**40, np.float64))
    with pytest.raises(LimitError, match="the GPU has too little free memory"):
        solve_generated(moved, Options())


def test_a_machine_without_a_gpu_is_told_so(monkeypatch):
    def no_device():
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(Device=no_device), __spec__=True))
    with pytest.raises(UsageError, match="no GPU can be used: cudaErrorNoDevice"):
        mdpspec.loads(MODELS["discount"]).solve(device="cuda")
