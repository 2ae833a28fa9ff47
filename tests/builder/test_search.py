import numpy as np
import pytest

from mdpspec.builder import StepSampler, Tuning, build, policy_weights
from mdpspec.diagnostics import LimitError, SpecError
from mdpspec.limits import Limits
from tests.builder.helpers import example, program_of, state_tuples, successors

COUNTER = "state n in 0..{top}\nstart {{ n = 0 }}\naction up {{ n' = n + 1 }}\n{more}\nmaximize reward {objective}"


def counter(top, more="", objective=""):
    return program_of(COUNTER.format(top=top, more=more, objective=objective))


def test_states_are_in_order_however_they_were_found_and_however_wide():
    text = """
        state a in -(2 ** 62)..2 ** 62
        state b in [5, 1, 3]
        state c in 0..2 ** 62 by 2 ** 10
        start { a ~ uniform([2 ** 62, -1, 0]); b ~ uniform([1, 3, 5]); c ~ uniform([2 ** 62, 1024]) }
        expect reward"""
    compiled = build(program_of(text))
    assert state_tuples(compiled) == [(a, b, c) for a in (-1, 0, 2**62) for b in (5, 1, 3) for c in (1024, 2**62)]
    assert compiled.start[0].tolist() == list(range(18))
    assert compiled.start[1] == pytest.approx(np.full(18, 1 / 18))


@pytest.mark.parametrize("top", [50_000, 2**40])
def test_tables_grow_without_losing_states(top):
    compiled = build(counter(top, "terminal n == 50000"))
    assert compiled.states.column(0).tolist() == list(range(50_001))
    assert compiled.tensors.graph.base.tolist() == list(range(1, 50_001))


def test_a_horizon_stops_the_search():
    tensors = build(counter(3, objective="horizon 3")).tensors
    assert tensors.unexplored.tolist() == [False, False, False, True]


def test_equal_targets_of_a_long_row_are_merged():
    tensors = build(
        program_of("state n in 0..6\nrule { d ~ uniform(0..6999); n' = d % 7 }\nexpect reward"), tuning=Tuning("never")
    ).tensors
    assert np.diff(tensors.graph.row_start)[tensors.graph.row].tolist() == [7] * 7
    assert successors(tensors, 3) == pytest.approx(dict.fromkeys(range(7), 1 / 7))


def test_a_product_of_tiny_probabilities_stays_in_the_graph():
    text = "state hit in bool\nrule { a ~ bernoulli(1e-200); b ~ bernoulli(1e-200); hit' = a and b }\nexpect reward"
    assert successors(build(program_of(text), tuning=Tuning("never")).tensors, 0)[1] > 0


@pytest.mark.parametrize("factoring", ["never", "always"])
def test_a_fair_bet_pays_exactly_nothing(factoring):
    text = "state n in 0..0\nrule { d ~ binomial(30, 0.1); reward d - 3 }\nexpect reward"
    assert build(program_of(text), tuning=Tuning(factoring)).tensors.reward.tolist() == [0.0]


def test_a_fault_comes_with_a_shortest_path():
    with pytest.raises(SpecError) as raised:
        build(counter(4, "action leap when n < 3 { n' = n + 2 }"))
    witness = raised.value.diagnostics[0].witness
    assert (witness["state"], witness["action"]) == ({"n": 4}, "up")
    assert witness["path"] == [{"state": {"n": 0}, "action": "leap"}, {"state": {"n": 2}, "action": "leap"}]


def test_a_fault_deep_in_the_stages_names_its_draws():
    text = example("car_rental").replace("min(open_b - rented_b + back_b, CARS)", "open_b - rented_b + back_b")
    with pytest.raises(SpecError) as raised:
        build(program_of(text))
    diagnostic = raised.value.diagnostics[0]
    assert diagnostic.code == "out-of-domain"
    assert [draw["name"] for draw in diagnostic.witness["draws"]] == ["asked_a", "asked_b", "back_a", "back_b"]


@pytest.mark.parametrize(
    ("limits", "code"), [(Limits(states=1000), "limit-states"), (Limits(memory=50_000), "limit-memory")]
)
def test_an_endless_search_meets_a_limit(limits, code):
    with pytest.raises(LimitError) as raised:
        build(counter(2**62), limits)
    assert raised.value.diagnostics[0].code == code


def test_too_many_outcomes_are_refused():
    text = "state n in 0..1\nrule { d ~ uniform(0..10 ** 15); n' = d % 2 }\nexpect reward"
    with pytest.raises(LimitError, match="outcomes"):
        build(program_of(text), Limits(outcomes=10_000))


def test_actions_that_are_never_available_do_not_make_the_search_endless():
    loops = ", ".join(f"{name} in 0..9999" for name in "abcde")
    with pytest.raises(LimitError, match="outcomes"):
        build(program_of(f"state n in 0..1\naction go({loops}) when a + b + c + d + e == n - 1\nmaximize reward"))


def test_a_random_policy_gives_each_choice_its_weight():
    text = """
        state n in 0..2
        action stay
        action pay(price in [0.5, -1.0]) when n > 0
        policy mixed ~ {stay: 1 - n / 2, pay(-1.0): n / 2}
        maximize reward"""
    program = program_of(text)
    weights = policy_weights(program, build(program), "mixed", program.policies["mixed"].options)
    assert weights.at().tolist() == [1, 0.5, 0, 0.5, 0, 0, 1]


def test_sampled_steps_follow_the_tensors():
    program = program_of(example("car_rental_simple"))
    compiled, count, state = build(program), 200_000, 230
    tensors = compiled.tensors
    choice = tensors.graph.first[state] + 2
    reached, paid, _ = StepSampler(program, compiled).step(
        np.full(count, state), np.full(count, choice), np.random.default_rng(0)
    )
    shares = np.bincount(np.where(reached < 0, tensors.states, reached), minlength=tensors.states + 1) / count
    expected = successors(tensors, choice)
    assert shares == pytest.approx([expected.get(node, 0) for node in range(len(shares))], abs=0.003)
    assert paid.mean() == pytest.approx(tensors.reward[choice], abs=0.3)
    assert paid.std() > 10


@pytest.mark.parametrize("factoring", ["never", "always"])
@pytest.mark.parametrize(
    "body",
    [
        "d ~ poisson(s - 1); reward d",
        "s' ~ uniform(0..s - 1)",
        "s' ~ {0: 1 / s, 1: 1 - 1 / s}",
        "s' ~ weighted({0: s})",
    ],
)
def test_a_faulty_draw_is_reported_though_it_has_no_outcomes(body, factoring):
    with pytest.raises(SpecError) as raised:
        build(program_of(f"state s in 0..2\naction a {{ {body} }}\nmaximize reward"), tuning=Tuning(factoring))
    assert raised.value.diagnostics[0].witness["state"] == {"s": 0}


def test_a_final_reward_faults_only_where_the_horizon_runs_out():
    assert build(counter(2, "final reward 1 / n", "horizon 2")).tensors.terminal_value.tolist() == [0, 0, 0.5]
    with pytest.raises(SpecError, match="zero"):
        build(counter(2, "final reward 1 / (n - 2)", "horizon 2"))


def test_many_actions_are_all_found_though_their_guards_are_tested_together():
    cells = [(a, b) for a in range(12) for b in range(25)]
    actions = "\n".join(f"action go_{a}_{b} when a == {a} and b == {b} {{ b' = {(a + b) % 25} }}" for a, b in cells)
    compiled = build(program_of(f"state a in 0..11\nstate b in 0..24\n{actions}\nmaximize reward"))
    assert compiled.tensors.graph.base.tolist() == [25 * a + (a + b) % 25 for a, b in cells]
