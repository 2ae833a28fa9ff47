"""Small random models, and the check of an answer against the oracle.

For a long run: `python -m tests.solve.generated 10000`.
"""

import sys
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from math import inf, isinf
from random import Random

from mdpspec.diagnostics import SpecError, ToleranceError
from mdpspec.solve import schedule, solve
from mdpspec.solve.tuning import TUNED
from mdpspec.tensors.answer import Options
from tests.solve import oracle
from tests.solve.models import END, tensors_of

OBJECTIVES = ("discounted", "total", "until", "probability", "safety", "average", "timed", "horizon", "deadline")
WITH_GOAL = ("until", "probability", "safety", "deadline")
KINDS = {"discounted": "total", "timed": "average", "horizon": "total", "deadline": "probability"}
DURATIONS = [(1, 2, 0.5), (0, 1, 1, 3), (1e-6, 1, 1e6), (0, 2.0**-40, 1, 1)]
CHANCES = [(1.0,)] * 5 + [(0.5, 0.5)] * 3 + [(0.25, 0.75), (0.5, 0.25, 0.25), (0.7, 0.3), (1e-12, 1 - 1e-12)]
REWARDS = [(0, 0, 1), (0, -1, -2), (0, 0, 1, -1), (1, -1, 2, -2, 0), (0, 0.375, -3, 2.0**30), (-1, -1, -1, 0, 3)]


@dataclass
class Case:
    objective: str
    model: list
    maximize: bool
    factored: bool
    goal: tuple
    settings: dict
    final: list

    @property
    def kind(self):
        return KINDS.get(self.objective, self.objective)

    @property
    def tensors(self):
        final = self.final if "horizon" in self.settings else None
        return tensors_of(self.model, self.kind, self.maximize, self.goal, final, self.factored, **self.settings)


def random_case(random, objective):
    size, rewards = random.randint(1, 5), random.choice(REWARDS)
    ends = [random.choice((0, *rewards)) for _ in range(random.randint(objective in WITH_GOAL, 2))]
    targets = [*range(size + len(ends)), *range(size)] + [END] * (random.random() < 0.3)

    def choice():
        chances = random.choice(CHANCES)
        row = Counter()
        for chance in chances:
            row[random.choice(targets)] += chance
        return random.choice(rewards), dict(row)

    model = [[choice() for _ in range(random.choice((1, 2, 2, 3 if size < 4 else 1)))] for _ in range(size)] + ends
    settings = {}
    if objective == "discounted":
        settings["discount"] = random.choice((0.0, 0.3, 0.9, 0.99, 0.999999))
    if objective == "until":
        settings["missed"] = random.choice((inf, -inf))
    if objective in ("horizon", "deadline"):
        settings["horizon"] = random.choice((0, 1, 2, 5, 12))
    if objective == "horizon":
        settings["discount"] = random.choice((1.0, 0.9))
    if objective == "timed":
        times = random.choice(DURATIONS)
        settings["durations"] = [[random.choice(times) for _ in state] for state in model[:size]] + [[]] * len(ends)
    goal = (size,) if objective in WITH_GOAL else ()
    final = [random.choice(rewards) for _ in model]
    return Case(objective, model, random.random() < 0.5, random.random() < 0.5, goal, settings, final)


def _by_induction(case, policy_at=None):
    model, final = case.model, case.final
    if case.objective == "deadline":
        final = [0] * len(model)
        model = [
            [(0, row) for _, row in s] if isinstance(s, list) else int(i in case.goal) for i, s in enumerate(model)
        ]
    return oracle.induction(model, case.maximize, final=final, policy_at=policy_at, **case.settings)


def truth(case):
    sign = 1 if case.maximize else -1
    model = case.model if case.maximize else oracle.negated(case.model)
    if "horizon" in case.settings:
        return _by_induction(case)
    if case.objective == "total":
        return [sign * value for value in oracle.most_total(model)]
    if case.objective == "until" and sign * case.settings["missed"] < 0:
        return [sign * value for value in oracle.most_until(model, case.goal)]
    return oracle.optimum(case.model, case.kind, case.maximize, goal=case.goal, **case.settings)


def earned(case, tensors, answer):
    def actions(policy):
        return [None if choice < 0 else int(choice - tensors.graph.first[i]) for i, choice in enumerate(policy)]

    if "horizon" in case.settings:
        policy_at = schedule(tensors, answer.iterations)
        return _by_induction(case, lambda step: actions(policy_at(step) if step else answer.policy))
    if case.objective == "total":
        return [pair and pair[0] for pair in oracle.total(*oracle.chain_of(case.model, actions(answer.policy)))[:-1]]
    values = oracle.evaluate(case.model, actions(answer.policy), case.kind, goal=case.goal, **case.settings)
    # No one policy earns the value of a gaining loop that must be left in the end.
    missed = case.settings.get("missed")
    return [
        -missed if missed and shown == -missed else value for value, shown in zip(values, answer.values, strict=True)
    ]


def _within(values, answer):
    return all(
        value == shown if value is None or isinf(value) or isinf(shown) else abs(value - Fraction(shown)) <= error
        for value, shown, error in zip(values, answer.values.tolist(), answer.errors.tolist(), strict=True)
    )


def verdict(case, method="auto", tuning=TUNED):
    """One of "right", "refused" (rightly), "declined", or what is wrong."""
    try:
        values = truth(case)
    except oracle.Undefined:
        values = None
    tensors = case.tensors
    try:
        answer = solve(tensors, Options(method=method), tuning=tuning)
    except ToleranceError:
        return "declined"
    except SpecError:
        return "refused" if values is None else "wrongly refused"
    if values is None:
        return "wrongly answered"
    if not _within(values, answer):
        return "outside its bound"
    if not answer.best[answer.policy[answer.policy >= 0]].all():
        return "action not among the best"
    return "right" if _within(earned(case, tensors, answer), answer) else "not earned"


def main(count, objectives):
    for objective in objectives:
        verdicts = {seed: verdict(random_case(Random(seed), objective)) for seed in range(count)}
        odd = [(seed, found) for seed, found in verdicts.items() if found not in ("right", "refused")]
        print(objective, dict(Counter(verdicts.values())), odd[:10], flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:] or OBJECTIVES)
