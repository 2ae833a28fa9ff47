"""A generated backup gives what the stored graph does."""

from dataclasses import replace

import numpy as np
import pytest

from mdpspec.builder import EngineChoice, KeySampler, Tuning, build, generated_policy
from mdpspec.diagnostics import SpecError, UsageError
from mdpspec.tensors.compiled import Compiled, CompiledGenerated
from tests.builder.helpers import example, program_of, successors
from tests.builder.test_against_interpreter import SPECS

TWO_PRODUCTS = """
param MOST = 2
state a[1..2] in 0..MOST
state b[1..2] in 0..MOST + 1
action order(more_a in 0..MOST, more_b in 0..MOST + 1) {
  wants_b ~ binomial(7, 0.3)
  switching ~ binomial(max(wants_b - sum(b), 0), 0.5)
  wants_a ~ uniform(0..3)
  let sold_a = min(wants_a + switching, sum(a))
  let sold_b = min(wants_b, sum(b))
  a'[1] = more_a; a'[2] = clamp(sum(a) - sold_a, 0, a[1])
  b'[1] = more_b; b'[2] = clamp(sum(b) - sold_b, 0, b[1])
  reward sold: sold_a + sold_b
  cost 0.5 * (more_a + more_b)
}
action sell_off when a[1] > 0 { keep ~ bernoulli(0.5); a'[1] = keep; if b[2] == 3 and keep { end } }
maximize reward discount 0.9
"""

SEATS = """
state left in 0..5
state fare in [30, 10, 20]
start { left = 5; fare = 10 }
action sell when left > 0 { reward fare / (step + 1 - (5 - left)); left' = left - 1 }
action wait
rule { fare' ~ {10: 0.5 - step / 16, 20: 0.5, 30: step / 16} }
final reward kept: left
maximize reward horizon 8
"""

MODELS = {
    "two products": (TWO_PRODUCTS, {}),
    "many lanes": (
        TWO_PRODUCTS.replace("state b[1..2] in 0..MOST + 1", "state b[1..2] in 0..MOST + 1\nstate idle in 0..4"),
        {},
    ),
    "perishable": (example("perishable"), {"LIFE": 2, "LEAD": 2, "MAX_ORDER": 2}),
    "lost sales": (example("lost_sales"), {"MAX_ORDER": 4, "MEAN": 1, "MAX_SAFETY": 2}),
    "car rental": (example("car_rental"), {"CARS": 2, "MOVES": 1, "BUSY": 0.01}),
    "host calls": ("state s in 0..70\naction go { s' ~ binomial(s, 0.5); cost s' }\nminimize cost discount 0.5", {}),
    "terminals": (example("four_by_three").replace("maximize reward", "maximize reward horizon 3 #"), {}),
    **{name: (text, {}) for name, text in SPECS.items() if "discount 0.9" in text},
}


def build_for(engine, program, tuning=None):
    return EngineChoice(program, tuning=tuning).build(engine)


TUNINGS = {"plain": Tuning(), "cramped": Tuning("always", least_lanes=2, cache_words=1), "flat": Tuning("never")}


def indices_of(boxed, stored):
    return boxed.generated.box.indices_of(stored.states.keys[:, 0])


def stored_q(stored, reward, values):
    tensors, padded = stored.tensors, np.append(values, 0.0)
    rows = (successors(tensors, choice) for choice in range(tensors.choices))
    return reward + tensors.criterion.discount * np.array([padded[list(row)] @ list(row.values()) for row in rows])


@pytest.mark.parametrize(
    ("name", "tuning"), [*((n, t) for n in MODELS for t in ("plain", "cramped")), ("perishable", "flat")]
)
def test_each_sweep_agrees_with_the_stored_graph(name, tuning):
    program = program_of(MODELS[name][0], **MODELS[name][1])
    stored, boxed = build(program, tuning=Tuning("never")), build_for("generated", program, tuning=TUNINGS[tuning])
    tensors, generated, at = stored.tensors, boxed.generated, indices_of(boxed, stored)
    bellman, sign, first = generated.bellman, tensors.criterion.sign, tensors.graph.first[: tensors.states + 1]
    keys = boxed.keys_at(0)
    assert len(at) == generated.box.size if keys is None else np.array_equal(keys, stored.states.keys)
    values, out = np.random.default_rng(0).random(generated.box.size), np.empty(generated.box.size)
    q = stored_q(stored, sign * tensors.reward, values[at])
    acts = np.diff(first) > 0
    known = acts | ~(np.zeros_like(acts) if tensors.unexplored is None else tensors.unexplored)

    listed = bellman.q_values(values, at[acts])
    assert listed.q == pytest.approx(q, rel=1e-12, abs=1e-13)
    assert list(map(boxed.actions.label, listed.action)) == list(map(stored.actions.label, stored.actions.of_choice))

    best = sign * tensors.terminal_value
    best[acts] = np.maximum.reduceat(q, first[:-1][acts])
    policy = np.empty(len(out), np.int32)
    bellman.backup(1 - values, out, policy)  # which must leave nothing behind in a cache
    bellman.backup(values, out, policy)
    assert out[at][known] == pytest.approx(best[known], rel=1e-12, abs=1e-13)
    assert np.array_equal(policy[at][known] >= 0, acts[known])

    bellman.follow(values, followed := np.empty(len(out)), policy)
    assert np.array_equal(followed, out)


@pytest.fixture(scope="module")
def products():
    program = program_of(TWO_PRODUCTS, MOST=3)
    return program, build_for("generated", program)


def test_orders_are_lanes_and_a_stage_is_kept_only_as_a_tile(products):
    generated = products[1].generated
    assert generated.box.order[-2:] == (0, 2)
    caches = generated.bellman._source.plan.families[0].caches
    assert [cache.width for cache in caches] == [20] * len(caches)
    assert all(16 * cache.lines <= cache.nodes for cache in caches)


def test_parts_and_threads_change_no_bit(products, monkeypatch):
    box, bellman = products[1].generated.box, products[1].generated.bellman
    values, whole, pieced = np.random.default_rng(1).random(box.size), np.empty(box.size), np.zeros(box.size)
    bellman.backup(values, whole)
    monkeypatch.setenv("MDPSPEC_THREADS", "3")
    monkeypatch.setattr("mdpspec.builder.generated.bellman._BRIEF", 0)
    bellman.backup(values, pieced, part=range(box.block, box.size))
    assert np.array_equal(pieced, np.where(np.arange(box.size) < box.block, 0, whole))


def test_a_named_term_is_followed_as_written(products):
    program, boxed = products
    stored, size = build(program), boxed.generated.box.size
    policy, out = np.zeros(size, np.int32), np.empty(size)
    boxed.generated.bellman.follow(np.zeros(size), out, policy, "sold")
    first = stored.tensors.graph.first[: stored.tensors.states]
    assert boxed.generated.box.by_key(out) == pytest.approx(stored.measures["sold"].reward[first])


@pytest.mark.parametrize(
    ("policy", "labels"),
    [
        ("= if n == 0 then stay else go(-n)", ["stay", "go(-1)"]),
        ("= go(-1)", None),
        ("~ {stay: 0.5, go(0): 0.5}", None),
    ],
    ids=["fit", "unavailable", "drawn"],
)
def test_a_policy_over_the_box(policy, labels):
    actions = "action stay\naction go(d in -n..0) { n' = n + d }\nterminal n == 2"
    program = program_of(f"state n in 0..2\n{actions}\npolicy p {policy}\nmaximize reward discount 0.5")
    boxed = build_for("generated", program)
    given = generated_policy(program, boxed, program.policies["p"].options)
    found = given and given.at(0)
    assert found is None if labels is None else list(map(boxed.actions.label, found[:2])) == labels


def test_of_near_ties_the_first_is_taken():
    text = "state s in 0..0\naction pay(k in 0..3) { reward [0, 1, 1 + 1e-9, 0.5][k] }\nmaximize reward discount 0.5"
    bellman, policy, out = (
        build_for("generated", program_of(text)).generated.bellman,
        np.zeros(1, np.int32),
        np.zeros(1),
    )
    for least, taken, rival in ((1 + 1e-9, 2, 1), (1 - 1e-6, 1, 1 + 1e-9)):
        out[0] = least
        bellman.first_reaching(np.zeros(1), out, policy)
        assert (policy[0], out[0]) == (taken, rival)


def backward_induction(generated):
    values = generated.bellman.final_values()
    for step in reversed(range(generated.criterion.horizon)):
        generated.bellman.backup(values, values := np.empty(len(values)), step=step)
    return values


def test_the_step_is_an_argument_and_a_fault_that_cannot_be_reached_is_none():
    program = program_of(SEATS)
    stored, boxed = build(program), build_for("generated", program)
    values = stored.tensors.terminal_value.copy()
    first = stored.tensors.graph.first
    for _ in range(8):
        q = stored_q(stored, stored.tensors.reward, values)
        values = np.array([q[first[s] : first[s + 1]].max(initial=-np.inf) for s in range(len(values))])
        values = np.where(values > -np.inf, values, stored.tensors.terminal_value)
    found = backward_induction(boxed.generated)
    assert found[boxed.generated.start[0]] == pytest.approx(values[stored.start[0]])
    assert np.isnan(found).any()
    for step in (1, 3, 8, 2):
        assert np.array_equal(boxed.keys_at(step), stored.states.keys[stored.states.column(0) == step] % 18)

    keys = boxed.keys_at(0).repeat(20_000, 0)
    reached, _, paid, _ = KeySampler(program, boxed.actions).step(
        keys, np.zeros(len(keys)), np.random.default_rng(0), 4
    )
    assert (paid == 2).all()
    assert np.mean(reached[:, 0] == 4 * 3) == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize(
    ("text", "code", "state"),
    [
        ("rule { d ~ uniform(0..9); n' = n + (d == 7) }\nexpect reward discount 0.5", "out-of-domain", {"n": 3}),
        ("action go when n != 2\nmaximize average reward", "dead-end", {"n": 2}),
        ("terminal n > 0 reward 1 / (n - 2)\nexpect reward discount 0.5", "division-by-zero", {"n": 2}),
        ("reward exp(300.0 * n)\nexpect reward discount 0.5", "not-finite", {"n": 3}),
        ("reward 1 / (step + n - 5)\nexpect reward horizon 4", "division-by-zero", {"step": 2, "n": 3}),
        ("final reward 1 / (n - 1)\nexpect reward horizon 4", "division-by-zero", {"n": 1}),
        (
            "start { n = 0 }\nrule { n' = n + 1; reward step }\nexpect reward horizon 4",
            "out-of-domain",
            {"step": 3, "n": 3},
        ),
    ],
)
def test_a_fault_is_a_nan_that_can_be_worded(text, code, state):
    generated = build_for("generated", program_of("state n in 0..3\n" + text)).generated
    if generated.criterion.horizon:
        values = backward_induction(generated)
    else:
        generated.bellman.backup(np.zeros(4), values := np.empty(4))
    assert np.isnan(values).any()
    with pytest.raises(SpecError) as raised:
        raise generated.fault(int(np.isnan(values).argmax()), 0)
    assert (raised.value.diagnostics[0].code, raised.value.diagnostics[0].witness["state"]) == (code, state)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("state n in 0..1\nexpect reward", "no discount or horizon"),
        ("state n in 0..1\nevent flip rate 1 { n' = 1 - n }\nexpect reward discount 0.5", "events"),
        ("state n in 0..2 ** 40\nstart { n = 0 }\nexpect reward discount 0.5", "combinations"),
    ],
)
def test_what_cannot_be_generated_is_refused_by_name(text, reason):
    with pytest.raises(UsageError, match=reason):
        build_for("generated", program_of(text))


EAGER = Tuning(many_timed_choices=0, many_choices_in_lanes=0, many_bytes=0, words_between_looks=1)
WALK = "state n in 0..{top}\nstart {{ n = 0 }}\naction go(k in 0..9) {{ n' ~ uniform(k..k + 399); reward {paid} }}\n"


@pytest.mark.parametrize(
    ("text", "tuning", "form"),
    [
        (TWO_PRODUCTS, Tuning(), Compiled),
        (TWO_PRODUCTS, EAGER, CompiledGenerated),
        (WALK.format(top=499, paid="step") + "maximize reward horizon 50", EAGER, CompiledGenerated),
        (WALK.format(top=99_999, paid="step") + "maximize reward horizon 50", EAGER, Compiled),
        (
            WALK.format(top=499, paid=1) + "maximize reward discount 0.5",
            replace(EAGER, factoring="never"),
            CompiledGenerated,
        ),
    ],
    ids=["small", "lanes", "reads the step", "mostly unreachable", "long rows"],
)
def test_the_choice_of_a_route(text, tuning, form):
    built = build_for("auto", program_of(text), tuning=tuning)
    assert isinstance(built, form)
    if form is CompiledGenerated and "discount 0.5" in text:
        assert np.flatnonzero(built.generated.mask).tolist() == list(range(409))
