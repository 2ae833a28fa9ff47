"""Small random games with intervals, as specs and as exact values over all pairs of strategies.

A step is a tree. A leaf is a reward and a target, and a draw is a list of `(low, high, step)`.
"""

from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, pairwise, permutations, product
from math import prod
from random import Random

from tests.solve import oracle
from tests.solve.models import END

KINDS = ("discount", "horizon", "reach", "avoid", "until", "gains", "losses", "average")
MOST_PROFILES = 150  # of both sides' strategies and nature's corners together
DISCOUNT, HORIZON = Fraction(9, 10), 3


@dataclass
class Game:
    kind: str
    maximize: bool
    nature_helps: bool
    states: list  # for each, its actions' steps, or the value of a terminal state; the last is the goal
    theirs: list  # the states in which the opponent moves

    @property
    def text(self):
        noun, goal = "cost" if self.kind == "until" else "reward", len(self.states) - 1
        lines = [f"state s in 0..{goal}", *[f"opponent when s in {self.theirs}"] * bool(self.theirs)]
        for s, state in enumerate(self.states):
            if isinstance(state, list):
                lines += [f"action a{s}_{a} when s == {s} {{ {written(each, noun)} }}" for a, each in enumerate(state)]
            else:
                lines.append(f"terminal s == {s} {noun} {state}")
        aim = {
            "discount": f"reward discount {float(DISCOUNT)}",
            "horizon": f"reward horizon {HORIZON}",
            "reach": f"probability reach s == {goal}",
            "avoid": f"probability avoid s == {goal}",
            "until": f"cost until s == {goal}",
            "average": "average reward",
        }.get(self.kind, "reward")
        sense = "maximize" if self.maximize else "minimize"
        return "\n".join([*lines, *["nature best"] * self.nature_helps, f"{sense} {aim}"])

    def values(self, fixed=None, nature_helps=None):
        """`fixed` gives some states the chances of their actions. The side that nature is against picks first."""
        helps = self.nature_helps if nature_helps is None else nature_helps
        options = [
            offers(state, (fixed or {}).get(s)) if isinstance(state, list) else state
            for s, state in enumerate(self.states)
        ]
        if self.kind == "horizon":
            return self._induction(options, helps)
        outer, inner = (max, min) if self.maximize != helps else (min, max)
        picks = [
            [each] if not isinstance(each, list) else each if (s in self.theirs) == helps else [list(chain(*each))]
            for s, each in enumerate(options)
        ]
        replies = [
            list(map(inner, zip(*(self._chain(model, policy) for policy in oracle.policies(model)), strict=True)))
            for model in product(*picks)
        ]
        return list(map(outer, zip(*replies, strict=True)))

    def _chain(self, model, policy):
        if self.kind in ("gains", "losses"):
            return [mean for mean, _ in oracle.total(*oracle.chain_of(model, policy))[:-1]]
        kind = {"discount": "total", "reach": "probability", "avoid": "safety"}.get(self.kind, self.kind)
        return oracle.evaluate(model, policy, kind, goal=[len(model) - 1], discount=DISCOUNT)

    def _induction(self, options, helps):
        values = [0 if isinstance(state, list) else state for state in options]
        nature = max if self.maximize == helps else min
        for _ in range(HORIZON):
            later = dict(enumerate(values)) | {END: 0}
            values = [
                (max if self.maximize != (s in self.theirs) else min)(
                    nature(reward + sum(p * later[t] for t, p in row.items()) for reward, row in action)
                    for action in state
                )
                if isinstance(state, list)
                else state
                for s, state in enumerate(options)
            ]
        return values


def written(step, noun):
    if isinstance(step, tuple):
        return f"{noun} {step[0]}; " + ("end" if step[1] == END else f"s' = {step[1]}")
    arms = (
        f"{float(low)}{f'..{float(high)}' * (low != high)}: {{ {written(then, noun)} }}" for low, high, then in step
    )
    return f"chance {{ {'; '.join(arms)} }}"


def offers(actions, chances=None):
    """For each action, the rewards and rows that nature can give it. With `chances`, there is only their mixture."""
    found = list(map(corners, actions))
    if chances is None:
        return found
    taken = [(chance, each) for chance, each in zip(chances, found, strict=True) if chance]
    return [[mixture([chance for chance, _ in taken], parts) for parts in product(*(each for _, each in taken))]]


def corners(step):
    if isinstance(step, tuple):
        return [(Fraction(step[0]), {step[1]: Fraction(1)})]
    laws = set()
    for order in permutations(range(len(step))):
        chances = [low for low, _, _ in step]
        for place in order:
            chances[place] = min(step[place][1], chances[place] + 1 - sum(chances))
        laws.add(tuple(chances))
    return [mixture(law, parts) for law in sorted(laws) for parts in product(*(corners(then) for *_, then in step))]


def mixture(chances, parts):
    row = {}
    for chance, (_, part) in zip(chances, parts, strict=True):
        for target, p in part.items() if chance else ():
            row[target] = row.get(target, 0) + chance * p
    return sum(chance * reward for chance, (reward, _) in zip(chances, parts, strict=True)), row


def random_game(seed, kind):
    """Many rewards are 0 and many steps are certain, so that ties and free loops are common."""
    random = Random(f"{kind} {seed}")
    rewards = {"until": [0, 0, 0, 1, 2], "gains": [0, 0, 0, 0, 1, 2], "losses": [0, 0, 0, -1, -2]}
    has_opponent, doubt = random.choice([(True, 0), (False, 0.7), (True, 0.4)])
    least = 0 if kind in ("discount", "horizon") else 1  # Elsewhere nature may not remove an outcome.

    def step(size, depth):
        if depth == 2 or random.random() < (0.45, 0.85)[depth]:
            target = END if random.random() < 0.03 else random.choice([*range(size + 2), *range(size), size + 1])
            return random.choice(rewards.get(kind, [0, 0, 1, 2, -1, -3])), target
        cuts = [0, *sorted(random.sample(range(1, 10), random.choice([1, 1, 2]))), 10]
        widths = [0, 1, 2, 5] if random.random() < doubt else [0]
        tenths = [high - low for low, high in pairwise(cuts)]
        ends = [(max(p - random.choice(widths), least), min(p + random.choice(widths), 10)) for p in tenths]
        return [(Fraction(low, 10), Fraction(high, 10), step(size, depth + 1)) for low, high in ends]

    while True:
        size = random.randint(2, 5)
        states = [[step(size, 0) for _ in range(random.choice([1, 2, 2, 3]))] for _ in range(size)]
        if prod(sum(map(len, offers(state))) for state in states) <= MOST_PROFILES:
            break
    terminals = [0, 0] if kind in ("reach", "avoid", "average") else [random.randint(-3, 3) for _ in range(2)]
    theirs = sorted(random.sample(range(size), random.randint(1, size - 1))) if has_opponent else []
    return Game(kind, random.random() < 0.5, random.random() < 0.3, states + terminals, theirs)
