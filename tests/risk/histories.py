"""Random small models, and their CVaR by a search over every policy that reads the history, in exact fractions."""

import random
from collections import defaultdict
from fractions import Fraction
from functools import cache
from itertools import product
from typing import NamedTuple

END = -1


class Game(NamedTuple):
    moves: list  # for each state and action, the outcomes as (chance, reward, next state)
    finals: list  # what each state pays where the episode stops
    terminal: set
    start: list  # (chance, state)
    horizon: int | None  # None for `until`, in a model without cycles
    sign: int  # 1 where high totals are good
    share: Fraction
    reads_step: bool


def random_game(seed):
    rng = random.Random(seed)
    states, is_until = rng.randint(2, 4), rng.random() < 0.3
    unit = rng.choice([Fraction(1), Fraction(1), Fraction(5), Fraction(1, 10), Fraction(35, 100)])
    amounts = rng.choice([range(4), range(4), range(1)]) if is_until else rng.choice([range(-2, 4), range(3), range(1)])
    may_end = not is_until and rng.random() < 0.3

    def outcomes(state):
        targets = range(state + 1, states) if is_until else [*range(states), *[END] * may_end]
        chances = rng.choice([[1], [1, 1], [1, 3], [1, 9]])
        return [(Fraction(each, sum(chances)), unit * rng.choice(amounts), rng.choice(targets)) for each in chances]

    terminal = {states - 1} if is_until or rng.random() < 0.4 else set()
    moves = [[] if state in terminal else [outcomes(state) for _ in range(2)] for state in range(states)]
    final = rng.choice([lambda: 0, lambda: unit * rng.randint(-3, 3), lambda: Fraction(rng.uniform(-2, 2))])
    return Game(
        moves,
        [Fraction(final()) for _ in range(states)],
        terminal,
        rng.choice([[(Fraction(1), 0)], [(Fraction(1, 4), 0), (Fraction(3, 4), 1)]]),
        None if is_until else rng.randint(0, 3 if states < 4 else 2),
        -1 if is_until else rng.choice([1, -1]),
        rng.choice([Fraction(1, 20), Fraction(1, 4), Fraction(1, 2), Fraction(7, 10), Fraction(1)]),
        not is_until and rng.random() < 0.25,
    )


def spec_of(game, clause=True):
    noun = "reward" if game.sign > 0 else "cost"
    lines = [
        f"state s in 0..{len(game.moves) - 1}",
        "start { s ~ {" + ", ".join(f"{state}: {float(chance)}" for chance, state in game.start) + "} }",
        f"let FINAL = {[float(each) for each in game.finals]}",
    ]
    for action in range(2):
        cases = []
        for state, actions in enumerate(game.moves):
            arms = [
                f"{float(chance)}: {{ {noun} {float(paid)}; {'end' if target == END else f's{chr(39)} = {target}'} }}"
                for chance, paid, target in (actions[action] if actions else [])
            ]
            cases += [f"if s == {state} {{ chance {{ {'; '.join(arms)} }} }}"] if arms else []
        lines.append(f"action a{action} {{ {' else '.join(cases)} }}")
    lines += [f"terminal s == {state} {noun} FINAL[s]" for state in game.terminal]
    lines += ["measure clock: step"] * game.reads_step
    limit = f"until s == {len(game.moves) - 1}" if game.horizon is None else f"horizon {game.horizon}"
    lines += [f"final {noun} FINAL[s]"] * (game.horizon is not None)
    lines.append(
        f"{'maximize' if game.sign > 0 else 'minimize'} {noun} {limit}" + f" cvar {float(game.share)}" * clause
    )
    lines.append("policy first = a0")
    return "\n".join(lines)


def distributions(game, actions=(0, 1)):
    """Every distribution of the total that some policy has, as sorted pairs of a total and its chance."""

    def mixed(outcomes, left):
        found = set()
        for later in product(*(from_state(target, left) for _, _, target in outcomes)):
            chances = defaultdict(Fraction)
            for (chance, paid, _), pairs in zip(outcomes, later, strict=True):
                for total, share in pairs:
                    chances[paid + total] += chance * share
            found.add(tuple(sorted(chances.items())))
        return found

    @cache
    def from_state(state, left):
        if state == END or state in game.terminal or not left:
            return {((0 if state == END else game.finals[state], Fraction(1)),)}
        return set().union(*(mixed(game.moves[state][action], left - 1) for action in actions))

    return mixed([(chance, 0, state) for chance, state in game.start], 9 if game.horizon is None else game.horizon)


def figures(pairs, game):
    """The CVaR, the mean and the value at risk of a distribution."""
    left, worst = game.share, 0
    for total, chance in pairs[:: game.sign]:
        worst, left = worst + total * min(chance, left), left - min(chance, left)
        if not left:
            return worst / game.share, sum(each * share for each, share in pairs), total
    raise AssertionError("the chances do not sum to 1")
