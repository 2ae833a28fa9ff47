"""Random models whose paths can be listed, and the meaning of path formulas on one path.

Nothing here uses an automaton or imports mdpspec. Each model branches for a few steps and then enters a fixed cycle, so
the best policy can be found by trying every choice after every history.
"""

import math
from fractions import Fraction
from itertools import count

BRANCHING, STATES = 4, 7
LENGTH = 60  # No formula or bound that the tests draw looks further along a path than this.


class RandomModel:
    def __init__(self, random, kind, amounts=(0, 1, 2, 3)):
        self.kind = kind
        self.labels = {name: {s for s in range(STATES) if random.random() < 0.5} for name in "abc"}
        self.state_rewards = [random.choice(amounts) for _ in range(STATES)]
        self.commands = {}  # Each state has a list of (label, reward, targets), and the targets are equally likely.
        for s in range(STATES):
            later = range(s + 1, STATES) if s < BRANCHING else [random.randrange(BRANCHING, STATES)]
            choices = 2 if kind == "mdp" and s < BRANCHING else 1
            self.commands[s] = [
                (f"go{s}_{i}", random.choice(amounts), random.sample(later[:3], min(2, len(later))))
                for i in range(choices)
            ]
        self.deadlock = random.randrange(BRANCHING, STATES)
        self.commands[self.deadlock] = [(None, 0, [self.deadlock])]

    @property
    def text(self):
        """In a `ctmc`, each state is left at the rate 1, so its expected rewards are those of the `dtmc`."""
        commands = [(s, *each) for s, listed in self.commands.items() for each in listed if each[0]]
        lines = [self.kind, f"module m s : [0..{STATES - 1}];"]
        for s, label, _, targets in commands:
            lines.append(f"[{label}] s={s} -> " + " + ".join(f"1/{len(targets)} : (s'={t})" for t in targets) + ";")
        lines += ["endmodule", 'rewards "r"']
        lines += [f"s={s} : {amount};" for s, amount in enumerate(self.state_rewards) if amount]
        lines += [f"[{label}] true : {amount};" for _, label, amount, _ in commands]
        lines.append("endrewards")
        for name, states in self.labels.items():
            lines.append(f'label "{name}" = {" | ".join(f"s={s}" for s in states) or "false"};')
        return "\n".join(lines)

    def optimum(self, best, score, states=(0,), totals=(Fraction(0),)):
        """`score` gets the labels along a path, and the reward that was earned before each of its states."""
        if len(states) == LENGTH:
            return score([{name for name, held in self.labels.items() if s in held} for s in states], totals)
        means = []
        for _, reward, targets in self.commands[states[-1]]:
            total = totals[-1] + reward + self.state_rewards[states[-1]]
            means.append(sum(self.optimum(best, score, (*states, t), (*totals, total)) for t in targets) / len(targets))
        return best(means)


def random_formula(random, depth, has_bounds):
    """A formula is a label, or a tuple of an operator, its window and its operands."""
    if depth == 0 or random.random() < 0.1:
        return random.choice(["a", "b", "c", "a", "b", "c", "true"])
    operator = random.choice(["!", "&", "|", "=>", "<=>", "X", "X", "F", "F", "F", "G", "U", "U", "W", "R"])
    window = (0, None)
    if has_bounds and operator in "FGUWR" and random.random() < 0.4:
        first = random.choice([0, 0, 1, 2])
        window = (first, random.choice([None, first, first + 1, first + 3]))
    operands = [random_formula(random, depth - 1, has_bounds) for _ in range(1 if operator in "!XFG" else 2)]
    return (operator, window, *operands)


def written(formula):
    if isinstance(formula, str):
        return formula if formula == "true" else f'"{formula}"'
    operator, (first, last), *operands = formula
    operator += f"[{first},{last}]" if last is not None else f">={first}" if first else ""
    *left, right = (f"({written(each)})" for each in operands)
    return " ".join([*left, operator, right])


def is_co_safe(formula, wanted=True):
    """Tell whether the formula, or with `wanted=False` its negation, never has to wait for ever to be confirmed."""
    if isinstance(formula, str):
        return True
    operator, (_, last), *operands = formula
    if last is None and operator in ("GWR" if wanted else "FU"):
        return False
    if operator == "<=>":
        return all(is_co_safe(each, sign) for each in operands for sign in (True, False))
    signs = {"!": [not wanted], "=>": [not wanted, wanted]}.get(operator, [wanted] * len(operands))
    return all(map(is_co_safe, operands, signs))


def verdicts(formula, word):
    """For each position, return the last position that must be read to confirm the formula, and to refute it.

    It is infinite where no part of the word does so.
    """
    positions, never = range(len(word)), (math.inf, math.inf)
    if isinstance(formula, str):
        return [(i, math.inf) if formula == "true" or formula in word[i] else (math.inf, i) for i in positions]
    operator, (first, last), *operands = formula
    a, b = ([verdicts(each, word) for each in operands] * 2)[:2]
    true = verdicts("true", word)

    def negation(x):
        return [(no, yes) for yes, no in x]

    def both(x, y):
        return [(max(p[0], q[0]), min(p[1], q[1])) for p, q in zip(x, y, strict=True)]

    def either(x, y):
        return negation(both(negation(x), negation(y)))

    def until(hold, goal, i):
        confirmed, refuted, held, broken = math.inf, -1, -1, math.inf
        for j in count(i):
            if j == len(word):
                return confirmed, max(refuted, broken)
            if j - i >= first:
                confirmed, refuted = min(confirmed, max(held, goal[j][0])), max(refuted, min(broken, goal[j][1]))
            if j - i == last:
                return confirmed, refuted
            held, broken = max(held, hold[j][0]), min(broken, hold[j][1])

    def untils(hold, goal):
        return [until(hold, goal, i) for i in positions]

    return {
        "!": lambda: negation(a),
        "&": lambda: both(a, b),
        "|": lambda: either(a, b),
        "=>": lambda: either(negation(a), b),
        "<=>": lambda: either(both(a, b), both(negation(a), negation(b))),
        "X": lambda: [*a[1:], never],
        "F": lambda: untils(true, a),
        "G": lambda: negation(untils(true, negation(a))),
        "U": lambda: untils(a, b),
        "W": lambda: negation(untils(negation(b), negation(either(a, b)))),
        "R": lambda: negation(untils(negation(a), negation(b))),
    }[operator]()
