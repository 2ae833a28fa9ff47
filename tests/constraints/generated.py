"""Random models with conditions, and their optimum by the occupancy programme, which shares no code with ours.

`python -m tests.constraints.generated 2000` checks that many.
"""

import sys
import tempfile
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from mdpspec import Model, Solution, SpecError
from mdpspec.constraints.optimise import solve_constrained
from mdpspec.ir.program import Condition
from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.answer import Options
from mdpspec.tensors.compiled import Compiled, Measure
from mdpspec.tensors.names import Variable
from mdpspec.tensors.tables import ActionTable, Family, StateTable
from tests.solve.models import END, tensors_of

KINDS = ["discount", "horizon", "average", "classes", "until", "total", "probability"]
LEVELS = ["slack", "binding", "binding", "barely", "infeasible"]
TOL = 1e-6
TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


@dataclass
class Case:
    kind: str
    model: list
    moves: np.ndarray  # (choices, states); what is missing from a row ends
    owner: np.ndarray
    paid: np.ndarray  # (1 + conditions, choices); the objective first, and what terminals pay is on the way in
    start: np.ndarray
    sign: int
    discount: float
    horizon: int | None
    bounds: np.ndarray | None = None  # each term is at most this

    def compiled(self):
        size, kind = len(self.model), {"classes": "average", "discount": "total", "horizon": "total"}
        tensors = tensors_of(
            self.model,
            kind.get(self.kind, self.kind),
            self.sign > 0,
            goal=[size - 1],
            factored=size % 2 == 0,
            discount=self.discount,
            horizon=self.horizon,
            missed=-self.sign * np.inf,
        )
        measures = {f"m{place}": Measure(row, np.zeros(size)) for place, row in enumerate(self.paid[1:])}
        states = StateTable((Variable("s", "int", range(size)),), (), np.arange(size, dtype=np.uint64)[:, None])
        numbers = np.arange(len(self.owner), dtype=np.int32) - self.owner.searchsorted(self.owner).astype(np.int32)
        actions = ActionTable((Family("a", ("n",), ("int",), 4, (np.arange(4),), ("n",)),), (), numbers)
        return Compiled(tensors, states, actions, (np.flatnonzero(self.start), self.start[self.start > 0]), measures)

    def conditions(self):
        return [Condition(f"m{i} <= {b}", {f"m{i}": 1.0}, b, False, None) for i, b in enumerate(self.bounds.tolist())]


def case_of(seed, size=None):
    rng = np.random.default_rng(seed)
    kind, count = KINDS[seed % len(KINDS)], rng.integers(1, 4)
    size = size or int(rng.integers(2, 13))
    stops = kind not in ("average", "classes")
    is_round = rng.random() < 0.5  # small whole numbers make ties
    owner = np.repeat(np.arange(size - stops), rng.integers(1, 4, size - stops) + (np.arange(size - stops) == 0))
    moves = np.zeros((len(owner), size + 1))
    for choice, state in enumerate(owner):
        low = max(0, state - 1) if kind == "classes" else 0
        targets = rng.integers(low, size + (kind in ("total", "probability", "discount")), rng.integers(1, 4))
        np.add.at(moves[choice], targets, 1.0 if is_round else rng.random(len(targets)) + 0.05)
        if kind == "average":
            moves[choice, 0] += 0.5
        if kind in ("until", "total", "probability") and (choice == 0 or owner[choice - 1] != state):
            moves[choice, state + 1] += 1
    moves /= moves.sum(axis=1, keepdims=True)
    paid = rng.integers(0, 3, (1 + count, len(owner))) * 1.0 if is_round else rng.random((1 + count, len(owner)))
    paid *= rng.random(paid.shape) < 0.8
    has_loops = kind in ("until", "total", "probability")
    sign = int(rng.choice([1, -1])) if kind not in ("until", "total") else -1
    paid[1:] *= 1 if has_loops else rng.choice([1, -1], (count, 1))
    paid *= 10.0 ** rng.integers(-2, 3, (1 + count, 1))
    rows = [{END if t == size else t: p for t, p in enumerate(row) if p} for row in moves]
    model = [[(paid[0, c], rows[c]) for c in np.flatnonzero(owner == s)] or 0 for s in range(size)]
    if kind == "probability":
        paid[0] = moves[:, size - 1]
    start = np.bincount(rng.integers(0, min(size - stops, 2), 2), minlength=size) / 2
    discount = rng.choice([0.5, 0.9, 0.99]) if kind == "discount" else rng.choice([1, 0.9]) if kind == "horizon" else 1
    horizon = int(rng.integers(1, 6)) if kind == "horizon" else None
    case = Case(kind, model, moves[:, :size], owner, paid, start, sign, float(discount), horizon)
    case.bounds = _bounds(case, rng)
    return case


def _bounds(case, rng):
    """Between the free optimum's figures and a point of the front, at that point, or beyond it."""
    count = len(case.paid) - 1
    sizes = np.abs(case.paid).max(axis=1) + 1e-3
    free = programme(case, np.append(case.sign, np.zeros(count)))[1][1:]
    edge = programme(case, np.append(0, -(rng.random(count) + 0.1) / sizes[1:]))[1][1:]
    share = rng.uniform(0.05, 0.95)
    match rng.choice(LEVELS):
        case "slack":
            return free + sizes[1:] * rng.random(count)
        case "binding":
            return share * free + (1 - share) * edge + sizes[1:] * (rng.random(count) < 0.2)
        case "barely":
            return edge + rng.choice([0, 1e-4]) * np.abs(edge)
    return edge - 0.01 * np.maximum(sizes[1:], np.abs(edge))


def programme(case, weights, bounds=None, policy=None):
    """The greatest weighted sum and its figures, or `None`. The variables count how often each choice is taken.

    For ever, they are those on the way and those in the long run, as in Hordijk and Kallenberg's programme.
    """
    size, choices = len(case.start), len(case.owner)
    live = np.isin(np.arange(size), case.owner)
    leaving = np.eye(size)[case.owner].T[live]
    entering, start = case.moves.T[live], case.start[live]
    upper = np.inf
    if case.horizon:
        steps = case.horizon
        rows = np.kron(np.eye(steps), leaving) - case.discount * np.kron(np.eye(steps, k=-1), entering)
        mass, paid = np.append(start, np.zeros((steps - 1) * len(start))), np.tile(case.paid, steps)
    elif case.kind in ("discount", "until"):
        rows, mass, paid = leaving - case.discount * entering, start, case.paid
    else:
        rows = np.block([[leaving - entering, leaving], [0 * leaving, leaving - entering]])
        mass = np.append(start, 0 * start)
        is_average = case.kind in ("average", "classes")
        paid = np.hstack([0 * case.paid, case.paid] if is_average else [case.paid, 0 * case.paid])
        if not is_average:  # a total is finite only if the policy comes to rest where nothing is paid
            upper = np.append(np.full(choices, np.inf), np.where(case.paid.any(axis=0), 0, np.inf))
    limits = np.column_stack([np.zeros(paid.shape[1]), np.broadcast_to(upper, paid.shape[1])])
    below = {} if bounds is None else {"A_ub": paid[1:], "b_ub": bounds}
    found = linprog(-weights @ paid, A_eq=rows, b_eq=mass, bounds=limits, options=TIGHT, **below)
    return None if found.status else (-found.fun, paid @ found.x)


def followed(case, policy):
    """The figures of a policy and its visits, by powers of its matrix."""
    size = len(case.start)
    spread = np.eye(size)[case.owner].T
    if case.horizon:
        chances, figures, draws = case.start, 0.0, 0
        for step in range(case.horizon):
            taken = chances[case.owner] * policy.at(step)
            figures, chances = figures + case.paid @ taken, case.discount * taken @ case.moves
            draws += np.count_nonzero(spread @ (taken > 0) > 1)
        return figures, draws
    weights = policy.at()
    chain = case.discount * (spread * weights) @ case.moves
    lazy, passing = (np.eye(size) + chain) / 2, np.eye(size) / 2
    for _ in range(26):
        passing, lazy = passing + passing @ lazy, lazy @ lazy
    visits = case.start @ passing
    long_run = case.start @ lazy
    counted = long_run / long_run.sum() if case.kind in ("average", "classes") else visits
    return case.paid @ (counted[case.owner] * weights), np.count_nonzero((spread @ (weights > 0) > 1) & (visits > 0))


def read_back(case, tickets):
    """The policy, or the lottery, after a trip through its file."""
    model = Model(case.compiled())
    with tempfile.TemporaryDirectory() as folder:
        Solution(StoredResult.following(model.built, Options(), tickets)).save(path := f"{folder}/policy.csv")
        return model.tickets(path)


def check(case):
    """Returns what kind of answer it was."""
    objective = np.append(case.sign, np.zeros(len(case.bounds)))
    units = np.maximum(np.abs(case.bounds), np.minimum(1, np.abs(case.paid[1:]).max(axis=1)))
    truth = programme(case, objective, case.bounds + 1e-12 * units)
    try:
        answer = solve_constrained(case.compiled(), case.conditions(), Options(TOL))
    except SpecError as error:
        assert truth is None and "cannot be met" in str(error), (truth, error)
        return "infeasible"
    assert truth is not None
    size = max(abs(truth[0]), min(1, np.abs(case.paid[0]).max()))
    prices = np.array([condition.price for condition in answer.conditions])
    noise = 1e-9 * size + 1e-11 * prices @ units
    assert abs(answer.value - case.sign * truth[0]) <= answer.error + noise, (answer.value, answer.error, truth)
    assert answer.error <= TOL * max(size, 1e-6) or not size
    lagrangian = programme(case, np.append(case.sign, -prices))[0] + prices @ case.bounds
    assert lagrangian - truth[0] <= 2 * TOL * size + noise, "the prices are not optimal"

    figures = sum(chance * followed(case, policy)[0] for chance, policy in read_back(case, answer.tickets))
    assert abs(figures[0] - answer.value) <= TOL * size + noise, (figures, answer.value)
    sides = np.maximum(units, np.abs(case.bounds) + np.abs(case.paid[1:]).max(axis=1) / 32)
    assert (figures[1:] <= case.bounds + TOL * sides).all(), (figures, case.bounds)
    draws = followed(case, answer.tickets[0].policy)[1]
    assert draws <= sum(condition.slack == 0 for condition in answer.conditions), (draws, answer.conditions)
    if answer.deterministic:
        figures, random_states = followed(case, answer.deterministic.policy)
        assert not random_states and (figures[1:] <= case.bounds + TOL * sides).all()
    assert not (answer.tickets[1:] and case.kind in ("discount", "horizon", "average", "until"))
    return "lottery" if answer.tickets[1:] else f"{draws} draws"


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    size = int(sys.argv[3]) if sys.argv[3:] else None
    found = Counter()
    for seed in range(first, first + count):
        try:
            found[check(case_of(seed, size))] += 1
        except Exception as error:
            found["FAILED"] += 1
            print(seed, KINDS[seed % len(KINDS)], type(error).__name__, str(error)[:200])
    print(dict(sorted(found.items())))
    sys.exit(bool(found["FAILED"]))
