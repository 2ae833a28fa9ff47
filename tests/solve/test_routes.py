"""The exact oracle on every route, by thresholds that send small models down the routes of large ones.

For a long run: `python -m tests.solve.test_routes 2000`.
"""

import logging
import pkgutil
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from math import inf
from random import Random
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import settings

from mdpspec.diagnostics import ToleranceError
from mdpspec.solve import PreparedModel, quickest_policy, solve
from mdpspec.solve.linalg.gauss_seidel import RedBlackStripes
from mdpspec.solve.tuning import TUNED, Tuning
from mdpspec.tensors.answer import Options, Rewards
from mdpspec.tensors.policy import Stationary
from mdpspec.tensors.segments import flags_of
from tests.solve import oracle
from tests.solve.exact_problems import random_model
from tests.solve.generated import OBJECTIVES, Case, _within, earned, random_case, truth, verdict
from tests.solve.models import END

ENDLESS = tuple(objective for objective in OBJECTIVES if objective not in ("horizon", "deadline"))
LARGE = replace(TUNED, exact_transitions=0, small_nodes=0, decimal_nodes=0)
COPIED_OUT = replace(LARGE, large_scc=1, ordered_scc=1, mec_plain_passes=0)
NEVER_FACTORED = replace(COPIED_OUT, sweeps_before_factoring=1e3, few_back_edges=-1, reordering_gain=inf)
PLAIN_STEPS = replace(TUNED, tracked_steps=0, tracked_work=0)
TILES = replace(PLAIN_STEPS, threaded_step_work=0)


def any_case(*objectives):
    return lambda random: random_case(random, random.choice(objectives))


def mixing(random):
    """Rows are long, and lead all over the model."""
    objective, ends = random.choice([("discounted", 0), ("discounted", 1), ("average", 0)])
    discount = {"discount": random.choice([0.5, 0.9, 0.999])} if objective == "discounted" else {}
    return Case(
        objective, random_model(random, 4, 1.0, ends), random.random() < 0.5, random.random() < 0.5, (), discount, []
    )


def dawdling(random, rare=None):
    """Free moves tie, or all but tie, on the way to a gamble. One choice of each state puts that off for ages."""
    size, rare = 4, rare or 2.0 ** -random.choice([20, 30])
    risk = random.choice([0.5, 0.25, 2.0**-40])
    model = [
        [(0, {0: 1 - rare, state + 1: rare}), (0, {state + 1: 0.5, state: 0.5})][:: random.choice([1, -1])]
        for state in range(size - 1)
    ]
    model += [[(0, {size: 1 - risk, size + 1: risk}), (0, {0: 0.5, size: 0.125, size + 1: 0.375})], 1, 0]
    return Case(random.choice(["probability", "total"]), model, True, False, (size,), {}, [])


def breaking_even(random):
    """Most rewards are the drop in a potential, so that loops pay and take back the same."""
    case = random_case(random, random.choice(["total", "total", "until"]))
    height = {state: random.randint(-2, 2) for state in range(len(case.model))} | {END: 0}

    def even(state, row):
        row = row if set(row.values()) <= {0.25, 0.5, 0.75, 1} else {min(row, key=str): 1.0}
        loss = random.choice([0, 0, 0, 1 if case.maximize else -1])
        return height[state] - sum(chance * height[target] for target, chance in row.items()) - loss, row

    model = [[even(at, row) for _, row in own] if isinstance(own, list) else own for at, own in enumerate(case.model)]
    return replace(case, model=model)


def with_horizon(steps, discount):
    def draw(random):
        case = random_case(random, "horizon")
        return replace(case, factored=random.random() < 0.2, settings={"horizon": steps, "discount": discount})

    return draw


def in_a_line(copy, copies, random):
    return max(copy - 1, 0), min(copy + 1, copies - 1)


def scattered(copy, copies, random):
    return (copy + 1) % copies, random.randrange(copies)


def in_four_rings(copy, copies, random):
    return (copy + 4) % copies, (copy - 4) % copies


def blown_up(case, copies, neighbours, random):
    """Each transition is shared between the same state of two copies, so every copy has the case's own values."""
    size = len(case.model)

    def moved(row, copy):
        shared = Counter()
        for other in neighbours(copy, copies, random):
            for target, chance in row.items():
                shared[target if target == END else other * size + target] += chance / 2
        return dict(shared)

    model = [
        [(reward, moved(row, copy)) for reward, row in state] if isinstance(state, list) else state
        for copy in range(copies)
        for state in case.model
    ]
    repeated = case.settings | {key: case.settings[key] * copies for key in case.settings.keys() & {"durations"}}
    goal = tuple(copy * size + state for copy in range(copies) for state in case.goal)
    return replace(case, model=model, goal=goal, settings=repeated, final=case.final * copies)


def large_verdict(case, route, random):
    """The policy is too large for fractions, so it is evaluated by the solver, on its usual route."""
    try:
        values = truth(case) * route.copies
    except oracle.Undefined:
        return "refused"
    tensors = blown_up(case, route.copies, route.neighbours, random).tensors
    try:
        answer = solve(tensors, Options(method=route.method), tuning=route.tuning)
        if not _within(values, answer):
            return "outside its bound"
        if tensors.has_horizon or (case.objective == "until" and -case.settings["missed"] in values):
            return "right"
        followed = solve(tensors, policy=Stationary(flags_of(answer.policy, tensors.choices).astype(float)))
    except ToleranceError:
        return "declined"
    gap = np.abs(
        np.subtract(followed.values, answer.values, where=followed.values != answer.values, out=0 * answer.errors)
    )
    return "right" if (gap <= followed.errors + answer.errors).all() else "not earned"


class Route(NamedTuple):
    tuning: Tuning
    cases: object
    count: int
    signs: tuple  # that it was taken: words in the log, or a function under `mdpspec.solve.` that was called
    method: str = "auto"
    copies: int = 1
    neighbours: object = in_a_line
    patches: tuple = ()  # limits that are no part of a `Tuning`


ROUTES = {
    "sweeps in place": Route(LARGE, any_case(*ENDLESS), 150, ("searching for errors", "correcting values", "gave up")),
    "copied out": Route(
        COPIED_OUT,
        any_case(*ENDLESS),
        150,
        ("algorithms.sweep_order.by_level", "graph.mec.cut_off_closed_sets"),
    ),
    "iterative evaluation": Route(
        NEVER_FACTORED,
        any_case(*ENDLESS),
        80,
        ("algorithms.iterative_evaluation.IterativeEvaluation._run_closed", "sorting"),
    ),
    "synchronous": Route(
        replace(LARGE, action_elimination_row=0, short_row=0),
        mixing,
        40,
        ("bellman.Bellman.improve_with_elimination",),
    ),
    "synchronous in threads": Route(
        LARGE,
        mixing,
        20,
        ("algorithms.stored_backup._back_up_policy",),
        copies=30,
        neighbours=scattered,
        patches=(
            ("mdpspec.solve.algorithms.stored_backup.CALL_WORK", 0),
            ("mdpspec.tensors.partition.CHUNK_WORK", 100),
        ),
    ),
    "plain sweeps": Route(COPIED_OUT, mixing, 20, ("value-iteration on a component",), "value-iteration"),
    "no memory for factors": Route(
        TUNED,
        mixing,
        20,
        ("algorithms.iterative_evaluation.IterativeEvaluation.run",),
        "policy-iteration",
        patches=(("mdpspec.solve.linalg.factoring.PLANNING_BYTES", inf),),
    ),
    "zero gain": Route(
        TUNED, breaking_even, 80, ("end_components.zero_gain.best_stay", "end_components.periodic_totals._phase_means")
    ),
    "zero gain, large": Route(LARGE, breaking_even, 80, ("end_components.zero_gain._potential_errors",)),
    "plateaus": Route(LARGE, dawdling, 30, ("near the ceiling", "plateaus of flatness")),
    "many digits": Route(TUNED, dawdling, 10, ("digits",)),
    "plain steps": Route(PLAIN_STEPS, any_case("horizon", "deadline"), 60, ("plain steps",)),
    "truncated horizon": Route(
        PLAIN_STEPS, with_horizon(70, 0.25), 15, ("objectives.finite_horizon.truncation_error",)
    ),
    "tiles": Route(TILES, with_horizon(25, 1.0), 15, ("algorithms.backward_induction._find_due",), copies=40),
    "bisimulation": Route(
        replace(TILES, bisimulation_steps=2),
        with_horizon(25, 1.0),
        15,
        ("reductions.bisimulation._are_alike",),
        copies=40,
    ),
    "stripes": Route(replace(NEVER_FACTORED, striped_entries=0), any_case(*ENDLESS), 10, ("stripes",), copies=400),
    "shared plans": Route(LARGE, any_case(*ENDLESS), 25, ("ordering",), "policy-iteration", 100),
    "scattered": Route(
        LARGE, any_case(*ENDLESS), 25, ("algorithms.topological.settle", "factoring"), copies=80, neighbours=scattered
    ),
    "parallel components": Route(
        replace(LARGE, large_scc=20),
        any_case(*ENDLESS),
        25,
        ("algorithms.sweep_order.by_level",),
        "auto",
        100,
        in_four_rings,
    ),
}


def verdicts_on(route, count):
    with ExitStack() as stack:
        for path, value in route.patches:
            stack.enter_context(patch(path, value))
        return {seed: verdict_on(route, Random(seed)) for seed in range(count)}


def verdict_on(route, random):
    case = route.cases(random)
    return large_verdict(case, route, random) if route.copies > 1 else verdict(case, route.method, route.tuning)


@contextmanager
def watching(signs, caplog):
    """Fails unless each sign is seen."""
    seen = set()

    def spy(sign, function):
        return lambda *arguments, **options: seen.add(sign) or function(*arguments, **options)

    def relax(stripes, *arguments, plain=RedBlackStripes.relax):
        seen.update(["stripes"] * (len(stripes.turns) > 1))
        return plain(stripes, *arguments)

    with ExitStack() as stack, caplog.at_level(logging.INFO, "mdpspec"):
        stack.enter_context(patch.object(RedBlackStripes, "relax", relax))
        for sign in (sign for sign in signs if "." in sign):
            path = f"mdpspec.solve.{sign}"
            stack.enter_context(patch(path, spy(sign, pkgutil.resolve_name(path))))
        yield
    assert [sign for sign in signs if sign not in seen and sign not in caplog.text] == []


@pytest.mark.parametrize("name", ROUTES)
def test_the_route_is_taken_and_its_answers_are_right(name, caplog):
    route = ROUTES[name]
    with watching(route.signs, caplog):
        found = verdicts_on(route, route.count)
    assert {seed: each for seed, each in found.items() if each not in ("right", "refused")} == {}


def repaid(case, random):
    def paid():
        return random.choice([0, 1, -1, -2, 0.375])

    model = [[(paid(), row) for _, row in state] if isinstance(state, list) else paid() for state in case.model]
    return replace(case, model=model)


@pytest.mark.parametrize("tuning", [TUNED, COPIED_OUT, NEVER_FACTORED], ids=["usual", "copied out", "never factored"])
@pytest.mark.parametrize("objective", ["discounted", "total", "until", "average", "timed", "horizon"])
def test_a_prepared_model_is_right_for_each_new_set_of_rewards(objective, tuning):
    for seed in range(settings().max_examples // 10):
        random = Random(seed)
        case = random_case(random, objective)
        prepared = PreparedModel(case.tensors, tuning=tuning)
        for is_proved in (True, False, True, True):
            case = repaid(case, random)
            try:
                values = truth(case)
            except oracle.Undefined:
                continue
            tensors = case.tensors
            rewards = Rewards(tensors.reward, tensors.terminal_value, tensors.final_value)
            answer = prepared.solve(rewards=rewards, is_proved=is_proved)
            if is_proved:
                assert _within(values, answer) and _within(earned(case, tensors, answer), answer), seed
            else:
                assert earned(case, tensors, answer) == pytest.approx(list(map(float, values)), 1e-3, 1e-3), seed


def steps_to_stop(case, actions):
    """From the first state."""
    counting = [[(1, row) for _, row in state] if isinstance(state, list) else 0 for state in case.model]
    return oracle.total(*oracle.chain_of(counting, actions))[0][0]


def test_a_tied_policy_is_swapped_only_for_one_that_is_optimal_and_far_quicker():
    swapped = 0
    for seed in range(settings().max_examples // 2):
        random = Random(seed)
        case = dawdling(random, rare=random.choice([2.0**-8, 0.25]))
        tensors, values = case.tensors, truth(case)
        answer = solve(tensors)
        policy = quickest_policy(tensors, answer, (np.zeros(1, np.int64), np.ones(1)))
        assert _within(earned(case, tensors, replace(answer, policy=policy)), answer), seed
        optimal = [
            each
            for each in oracle.policies(case.model)
            if oracle.evaluate(case.model, each, "probability", case.goal) == values
        ]
        fewest = min(steps_to_stop(case, each) for each in optimal)
        declared, reported = (
            steps_to_stop(
                case, [None if choice < 0 else choice - tensors.graph.first[at] for at, choice in enumerate(each)]
            )
            for each in (answer.policy, policy)
        )
        assert reported == pytest.approx(fewest if declared > 10 * fewest else declared, 0.01), seed
        swapped += reported != declared
    assert swapped


def main(count, names):
    for name in names:
        found = verdicts_on(ROUTES[name], count or ROUTES[name].count)
        odd = [(seed, each) for seed, each in found.items() if each not in ("right", "refused")]
        print(name, dict(Counter(found.values())), odd[:10], flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:] or ROUTES)
