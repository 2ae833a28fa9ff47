"""Solving by generated backups gives what solving the stored tensors does, within the two bounds."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import mdpspec
from mdpspec import LimitError, Limits, SpecError, ToleranceError, UsageError
from mdpspec.builder import EngineChoice, Tuning
from mdpspec.solve import solve
from mdpspec.solve.generated import Checkpoint, checkpoint, fixpoint, solve_generated, stages
from mdpspec.solve.linalg import rre
from mdpspec.tensors.answer import Bounded, Options
from mdpspec.tensors.generated import GivenPolicy
from mdpspec.tensors.policy import ByStep, Stationary

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")

SHOP = """state stock in 0..7
state mood in 0..2
action order(units in 0..min(3, 7 - stock)) {
  asked ~ binomial(2 + mood, 0.4)
  stock' = max(stock + units - asked, 0)
  mood' = (mood + 1) % 3
  reward sold: min(asked, stock + units)
  cost 0.4 * units + 0.03 * stock
}
action rest { asked ~ binomial(2 + mood, 0.4); stock' = max(stock - asked, 0); mood' = (mood + 1) % 3
  reward sold: min(asked, stock); cost 0.03 * stock }
"""
WALK = """state x in 0..11
obstacle x == 0
action go(way in [-1, 1]) { cost moves: 1; chance { 0.7: x' = x + way; 0.29: x' = x - way; otherwise: end } }
terminal x == 11 cost 2
"""
SPECS = {
    "discount": SHOP + "maximize reward discount 0.99",
    "periodic average": SHOP + "maximize average reward",
    "mixed signs": SHOP + "maximize reward horizon 30",
    "terminals": WALK + "minimize cost discount 0.95",
    "one sign": WALK + "minimize cost discount 0.9 horizon 17",
    "chance": WALK.replace("terminal x == 11 cost 2", "") + "maximize probability reach x == 11 horizon 12",
    "nothing paid": "state x in 0..2\nrule { x' = (x + 1) % 3; reward 0 * x }\nexpect reward discount 0.5",
}
HORIZONS = ["mixed signs", "one sign", "chance"]


@cache
def both(name):
    """The stored model, the generated one, and the index in the box of each stored state."""
    model = mdpspec.loads(SPECS[name])
    stored, boxed = (EngineChoice(model.program).build(engine) for engine in ("stored", "generated"))
    return stored, boxed.generated, boxed.generated.box.indices_of(stored.states.keys[:, 0])


def generated_of(text):
    model = mdpspec.loads(text)
    return EngineChoice(model.program).build("generated").generated


def read(answer, indices, step=0):
    return Bounded(answer.values(indices, step), answer.errors(indices, step))


def assert_agree(found, answer):
    assert (np.abs(found.values - answer.values) <= found.errors + answer.errors).all()
    assert (found.errors <= 1e-6 * np.maximum(np.abs(found.values), 1)).all()


def choices_of(generated, indices):
    return generated.bellman.q_values(np.zeros(generated.box.size), indices)


def weights_of(generated, indices, policy):
    first, action, _ = choices_of(generated, indices)
    return (action == np.repeat(policy[indices], np.diff(first))).astype(float)


@pytest.mark.parametrize("name", SPECS)
def test_values_ties_and_actions(name):
    stored, generated, indices = both(name)
    wanted, answer = solve(stored.tensors), solve_generated(generated, Options())
    choices, q = answer.choices(indices)
    assert_agree(read(answer, indices), wanted)
    assert answer.error_bound() >= read(answer, indices).errors.max()
    assert choices.best.tolist() == wanted.best.tolist()
    assert choices.chosen.tolist() == wanted.policy.tolist()
    assert answer.policy()[indices].tolist() == np.append(choices.action, -1)[choices.chosen].tolist()
    if wanted.bias is not None:
        np.testing.assert_allclose(answer.bias(indices).values, wanted.bias, atol=1e-8)
        np.testing.assert_allclose(q.values[choices.chosen], answer.bias(indices).values, atol=1e-8)


@pytest.mark.parametrize("has_lanes", [False, True])
@pytest.mark.parametrize("extrapolation_bytes", [0, 2**20])
@pytest.mark.parametrize("name", ["discount", "periodic average", "terminals"])
def test_each_way_of_sweeping_stops_within_its_bound(name, extrapolation_bytes, has_lanes, monkeypatch):
    monkeypatch.setattr(fixpoint, "EXACT_STATES", 0)
    monkeypatch.setattr(rre, "MOST_BYTES", extrapolation_bytes)
    stored, generated, indices = both(name)
    answer = solve_generated(replace(generated, has_lanes=has_lanes), Options())
    assert_agree(read(answer, indices), solve(stored.tensors))
    assert_agree(
        read(answer, indices), solve(stored.tensors, policy=Stationary(weights_of(generated, indices, answer.policy())))
    )


@pytest.mark.parametrize("kept_bytes", [0, 2**20])
@pytest.mark.parametrize("name", HORIZONS)
def test_any_step_in_any_order(name, kept_bytes, monkeypatch):
    monkeypatch.setattr(stages, "KEPT_BYTES", kept_bytes)
    stored, generated, indices = both(name)
    answer = solve_generated(generated, Options())
    for step in np.random.default_rng(0).permutation(generated.criterion.horizon + 1).tolist():
        wanted = solve(stored.tensors, Options(step=step))
        assert answer.choices(indices, step)[0].best.sum() == wanted.best.sum()
        assert_agree(read(answer, indices, step), wanted)


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("name", ["discount", "periodic average", "mixed signs", "terminals", "one sign"])
def test_measures_and_a_given_policy(name, is_given):
    stored, generated, indices = both(name)
    last = np.full(generated.box.size, -1, np.int32)
    acting = ~stored.tensors.is_terminal
    first, action, _ = choices_of(generated, indices)
    last[indices[acting]] = action[first[1:][acting] - 1]
    answer = solve_generated(generated, Options(), GivenPolicy(lambda _: last, False) if is_given else None)

    def at(step):
        return weights_of(generated, indices, answer.policy(step))

    policy = ByStep(at, generated.criterion.horizon) if name in HORIZONS else Stationary(at(0))
    assert_agree(read(answer, indices), solve(stored.tensors, policy=policy))
    ((term, paid),) = stored.measures.items()
    counting = replace(stored.tensors, reward=paid.reward, terminal_value=paid.terminal_value)
    counting = replace(counting, final_value=paid.final_value)
    assert_agree(answer.measures([term], indices)[0], solve(counting, policy=policy))


@pytest.mark.parametrize(
    "rule", ["x' = x; reward x", "x' = x + 1; reward 1; if x == 2 { end }"], ids=["several classes", "stops"]
)
def test_an_average_that_differs_among_states_is_refused_by_name(rule):
    with pytest.raises(ToleranceError, match="--engine stored"):
        solve_generated(generated_of(f"state x in 0..2\nrule {{ {rule} }}\nexpect average reward"), Options())


@pytest.mark.parametrize("objective", ["discount 0.5", "horizon 3"])
def test_a_fault_and_a_lack_of_memory_are_errors(objective):
    generated = generated_of(f"state x in 0..9\nrule {{ reward 1 / (x - 7) }}\nexpect reward {objective}")
    with pytest.raises(SpecError, match="x=7"):
        solve_generated(generated, Options())
    with pytest.raises(LimitError, match="memory"):
        solve_generated(generated, Options(limits=Limits(memory=100)))


class Counting:
    """A backup that counts its sweeps, and fails after so many."""

    def __init__(self, bellman, most=np.inf):
        self.bellman, self.most, self.sweeps = bellman, most, 0

    def __getattr__(self, name):
        return getattr(self.bellman, name)

    def backups_per_call(self):
        return 1

    def backup(self, *arguments):
        self.sweeps += 1
        if self.sweeps > self.most:
            raise KeyboardInterrupt
        self.bellman.backup(*arguments)


@pytest.mark.parametrize("name", ["discount", "mixed signs"])
@pytest.mark.parametrize("period", [0, 1e9], ids=["saved as it ran", "saved by Ctrl-C"])
def test_a_run_goes_on_from_its_checkpoint(name, period, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "PERIOD", period)
    stored, generated, indices = both(name)
    whole, rest = Counting(generated.bellman), Counting(generated.bellman)
    solve_generated(replace(generated, bellman=whole), Options())
    saved = Checkpoint(tmp_path / "run", "a model")
    with pytest.raises(KeyboardInterrupt):
        solve_generated(replace(generated, bellman=Counting(generated.bellman, 3)), Options(), checkpoint=saved)
    answer = solve_generated(replace(generated, bellman=rest), Options(), checkpoint=saved)
    assert rest.sweeps < whole.sweeps
    for step in {0, (generated.criterion.horizon or 1) - 1}:
        assert_agree(read(answer, indices, step), solve(stored.tensors, Options(step=step)))


@pytest.mark.parametrize("name", ["discount", "mixed signs"])
def test_a_checkpoint_that_cannot_be_written_does_not_cost_the_answer(name, tmp_path):
    stored, generated, indices = both(name)
    (tmp_path / "gone").mkdir()
    saved = Checkpoint(tmp_path / "gone" / "run", "a model")
    (tmp_path / "gone").rmdir()
    with pytest.warns(UserWarning, match="the checkpoint was not saved"):
        answer = solve_generated(generated, Options(), checkpoint=saved)
    assert_agree(read(answer, indices), solve(stored.tensors))


def test_a_file_that_is_not_this_runs_checkpoint_is_refused_and_kept(tmp_path):
    path, generated = tmp_path / "run", both("discount")[1]
    solve_generated(generated, Options(), checkpoint=Checkpoint(path, "a model"))
    whole = path.read_bytes()
    flipped = whole[:-900] + bytes(byte ^ 1 for byte in whole[-900:-600]) + whole[-600:]
    for content, model in [(whole, "another"), (whole[:-50], "a model"), (flipped, "a model"), (b"", ""), (b"x", "")]:
        path.write_bytes(content)
        with pytest.raises(UsageError, match="the checkpoint"):
            solve_generated(generated, Options(), checkpoint=Checkpoint(path, model))
        assert path.read_bytes() == content


@pytest.mark.parametrize("paid", ["", "cost 0.1 * (step % 3) * charge"])
@pytest.mark.parametrize("at_once", [2, 7])
def test_several_steps_in_one_call_give_the_same_bits(paid, at_once, monkeypatch):
    # The price is drawn in a cached stage, which must be worked out afresh at each step.
    text = f"""state charge in 0..7
        state price in 0..4
        action move(up in -charge..7 - charge) {{
          charge' = charge + up; price' ~ binomial(4, 0.3); reward -up * price
          {paid}
        }}
        maximize reward discount 0.999 horizon 200"""
    generated = EngineChoice(mdpspec.loads(text).program, tuning=Tuning("always")).build("generated").generated
    one_by_one = solve_generated(replace(generated, bellman=Counting(generated.bellman)), Options())
    counts, backups = [], generated.bellman.backups
    monkeypatch.setattr(generated.bellman, "backups_per_call", lambda: at_once)
    monkeypatch.setattr(generated.bellman, "backups", lambda *call: counts.append(call[2]) or backups(*call))
    together = solve_generated(generated, Options())
    assert max(counts) == at_once
    for step in (0, 1, 77, 199):
        assert together.values(slice(None), step).tolist() == one_by_one.values(slice(None), step).tolist()
        assert together.error_bound(step) == one_by_one.error_bound(step)
