"""Random models against an exact search of the belief tree. `MDPSPEC_POMDPS=2000 pytest` tries so many."""

import os
from collections import defaultdict
from fractions import Fraction
from functools import cache
from itertools import pairwise
from random import Random

import pytest
from pytest import approx

import mdpspec

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")

SEEDS = range(int(os.environ.get("MDPSPEC_POMDPS", 30)))
ROUNDING = 1e-12  # A spec's 0.1 is not quite a tenth.


class Model:
    """A state is a hidden `h` and a visible `v`. An outcome is a chance, a next state, a signal and a reward."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.size, self.horizon, self.sign = random.randint(2, 4), random.randint(1, 4), random.choice([1, -1])
        self.discount, self.is_chance = random.choice([1, Fraction(9, 10)]), random.random() < 0.25
        self.discount = 1 if self.is_chance else self.discount
        self.states = [(h, v) for h in range(self.size) for v in range(random.choice([1, 2]))]
        self.terminal = {random.choice(self.states): random.randint(-3, 3)} if self.is_chance or seed % 2 else {}
        self.actions = {0: range(random.randint(2, 3)), 1: range(random.randint(1, 2))}
        self.outcomes = {(state, a): self.drawn(self.outcome) for state in self.states for a in self.actions[state[1]]}
        self.start = self.drawn(lambda: (random.choice(self.states),))

    def outcome(self):
        random = self.random
        target = random.choice(self.states) if random.random() < 0.93 else None
        return target, random.choice([None, 0, 0, 1, 1]), random.choice([0, 0, 1, 3, -2])

    def drawn(self, make):
        cuts = [0, *sorted(self.random.sample(range(1, 10), self.random.randint(0, 3))), 10]
        return [(Fraction(high - low, 10), *make()) for low, high in pairwise(cuts)]

    def text(self, hidden="hidden", tells="", objective=None):
        def arm(chance, target, signal, reward):
            parts = [f"reward {reward}", *[f"observe o = {signal}"] * (signal is not None)]
            return f"{float(chance)}: {{ {'; '.join(parts)}; " + (f"(h', v') = {target} }}" if target else "end }")

        lines = [f"{hidden} state h in 0..{self.size - 1}", "state v in 0..1", tells]
        lines.append("start { (h, v) ~ {" + ", ".join(f"{s}: {float(p)}" for p, s in self.start) + "} }")
        for a in range(3):
            own = {s: each for (s, action), each in self.outcomes.items() if action == a}
            arms = [
                f"if (h, v) == {s} {{ chance {{ {'; '.join(arm(*o) for o in each)} }} }}" for s, each in own.items()
            ]
            guard = f"v in {[v for v in (0, 1) if a in self.actions[v]] or [2]}"
            lines.append(f"action a{a} when {guard} {{ {' else '.join(arms)} }}")
        lines += [f"terminal (h, v) == {s} reward {paid}" for s, paid in self.terminal.items()]
        aim = f"reward discount {float(self.discount)}"
        aim = f"probability reach (h, v) == {next(iter(self.terminal))}" if self.is_chance else aim
        objective = objective or f"{aim} horizon {self.horizon}"
        return "\n".join([*lines, f"{'maximize' if self.sign > 0 else 'minimize'} {objective}"])

    def optimum(self):
        return self.sign * self.after([(p, s, None) for p, s in self.start], self.horizon)

    def after(self, reached, left):
        """Return the worth of some weighted states, which the policy tells apart only by their `v` and their signal."""
        beliefs, total = defaultdict(lambda: defaultdict(Fraction)), 0
        for weight, state, signal in reached:
            if state in self.terminal:
                total += self.sign * weight * (1 if self.is_chance else self.terminal[state])
            elif state and left:
                beliefs[state[1], signal][state] += weight
        return total + sum(self.best(frozenset(each.items()), v, left) for (v, _), each in beliefs.items())

    @cache  # noqa: B019
    def best(self, belief, v, left):
        def worth(a):
            outcomes = [(weight * p, *rest) for state, weight in belief for p, *rest in self.outcomes[state, a]]
            paid = 0 if self.is_chance else self.sign * sum(p * reward for p, _, _, reward in outcomes)
            return paid + self.discount * self.after([each[:3] for each in outcomes], left - 1)

        return max(map(worth, self.actions[v]))


@pytest.mark.parametrize("seed", sorted({*SEEDS, 253, 1772}))  # In those two, some values cancel to exactly 0.
def test_both_sides_enclose_the_exact_value_and_a_saved_controller_earns_its_own(seed, tmp_path):
    drawn = Model(seed)
    model, exact = mdpspec.loads(drawn.text()), drawn.optimum()
    solution = model.solve()
    assert drawn.sign * (solution.start - exact) <= solution.start_error_bound + ROUNDING
    assert drawn.sign * (solution.unbeatable - exact) >= -ROUNDING
    assert solution.optimal and solution.error_bound <= 1e-3 * abs(solution.start) + 1e-6
    solution.save(tmp_path / "policy.csv")
    assert model.evaluate(tmp_path / "policy.csv").start == approx(solution.start, abs=1e-9)


@pytest.mark.parametrize("seed", SEEDS[: max(8, len(SEEDS) // 10)])
def test_a_state_that_is_always_told_is_as_good_as_visible(seed):
    drawn = Model(seed)
    drawn.start = [(1, drawn.start[0][1])]
    objective = None if seed % 2 else "reward discount 0.9"
    told = mdpspec.loads(drawn.text(tells="after { observe told = h }", objective=objective)).solve(tol=1e-6)
    plain = mdpspec.loads(drawn.text(hidden="", objective=objective)).solve()
    assert (told.start, told.unbeatable, told.if_seen) == approx((plain.start,) * 3, rel=3e-6, abs=1e-8)


@pytest.mark.parametrize("seed", SEEDS[: max(4, len(SEEDS) // 10)])
def test_a_discounted_answer_lies_within_reach_of_a_short_horizon(seed):
    drawn = Model(seed)
    drawn.is_chance, drawn.discount, drawn.horizon = False, Fraction(1, 10), 5
    solution, exact = mdpspec.loads(drawn.text(objective="reward discount 0.1")).solve(), drawn.optimum()
    beyond = 4 * 0.1**5
    assert drawn.sign * (solution.start - exact) <= beyond and drawn.sign * (solution.unbeatable - exact) >= -beyond
