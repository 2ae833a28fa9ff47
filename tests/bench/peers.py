"""The other tools but Storm, each used as well as we know how. Every function gives the function that is timed."""

import os

import numpy as np

from tests.bench.timing import REPEATS


def _rental_site(cars, asked, returned):
    """By the cars at opening: the law of the cars at closing, and the mean number rented."""
    from scipy.stats import poisson

    before, after = np.ogrid[: cars + 1, : cars + 1]
    left = np.where(after == 0, poisson.sf(before - 1, asked), poisson.pmf(before - after, asked))
    back = np.where(after == cars, poisson.sf(cars - before - 1, returned), poisson.pmf(after - before, returned))
    return left @ back, (left * (before - after)).sum(1)


def quantecon_rental(CARS, MOVES, BUSY, method):
    from quantecon.markov import DiscreteDP

    def run():
        (law_a, rented_a), (law_b, rented_b) = (_rental_site(CARS, x * BUSY, y * BUSY) for x, y in ((3, 3), (4, 2)))
        a, b, n = np.mgrid[: CARS + 1, : CARS + 1, -MOVES : MOVES + 1].reshape(3, -1)
        a, b, n = (each[(-b <= n) & (n <= a)] for each in (a, b, n))
        open_a, open_b = np.minimum(a - n, CARS), np.minimum(b + n, CARS)
        reward = 10 * (rented_a[open_a] + rented_b[open_b]) - 2 * abs(n)
        law = (law_a[open_a][:, :, None] * law_b[open_b][:, None, :]).reshape(len(n), -1)
        return DiscreteDP(reward, law, 0.9, a * (CARS + 1) + b, n + MOVES).solve(method, epsilon=1e-3).v[0]

    return run


QUANTECON_GRID = """
import numpy as np
from quantecon.markov import DiscreteDP
reward, law = np.zeros((25, 4)), np.zeros((25, 4, 25))
for state in range(25):
    for action, (down, right) in enumerate([(0, -1), (-1, 0), (0, 1), (1, 0)]):
        row, col = state // 5 + down, state % 5 + right
        inside = 0 <= row < 5 and 0 <= col < 5
        target, paid = {1: (21, 10), 3: (13, 5)}.get(state, (5 * row + col, 0) if inside else (state, -1))
        law[state, action, target], reward[state, action] = 1, paid
print(DiscreteDP(reward, law, 0.9).solve().v[0])
"""


def mdpax_perishable(LIFE, LEAD, FIFO):
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    from mdpax.problems.perishable_inventory.de_moor_single_product import DeMoorSingleProductPerishable
    from mdpax.solvers.value_iteration import ValueIteration

    jax.config.update("jax_enable_x64", True)

    def run():
        # Demand is cut at 50, where its tail is below 1e-15, in place of the default 100.
        problem = DeMoorSingleProductPerishable(
            max_useful_life=LIFE, lead_time=LEAD, issue_policy="fifo" if FIFO else "lifo", max_demand=50
        )
        solver = ValueIteration(problem=problem, gamma=0.99, epsilon=1e-3, verbose=0)
        # Stopping on the span is far quicker, but leaves out a constant, which one more sweep shows.
        before = np.array(solver.solve().values)
        after = np.array(solver.solve(max_iterations=1).values)
        return -float(after[0] + 99 * (after - before).mean())

    return run


def dynaplex_lost_sales(LEAD, PENALTY, **_):
    import dynaplex
    from dynaplex.modelling import DiscreteDist
    from dynaplex.models.lost_sales import BaseStockPolicy, LostSalesMDP

    def run():
        # It works out the same bounds on orders and stock by itself.
        model = LostSalesMDP(float(PENALTY), 1.0, LEAD, DiscreteDist.poisson(5.0))
        return dynaplex.ExactSolver(model, epsilon=1e-5).solve(warm_start=BaseStockPolicy(model)).cost

    return run


def random_arrays(states, actions=5, successors=20):
    """Rewards, and each choice's successors with their probabilities."""
    rng = np.random.default_rng(1)
    gaps = rng.integers(1, states // successors, (states, actions, successors))
    columns = np.sort((rng.integers(states, size=(states, actions, 1)) + gaps.cumsum(2)) % states)
    return rng.random((states, actions)), columns, rng.dirichlet(np.ones(successors), (states, actions))


def mdpsolver_random(states, algorithm):
    import mdpsolver

    reward, columns, probabilities = (each.tolist() for each in random_arrays(states))
    models = [mdpsolver.model() for _ in range(REPEATS)]
    for model in models:
        model.mdp(discount=0.99, rewards=reward, tranMatProbs=probabilities, tranMatColumns=columns)

    def run():
        model = models.pop()  # a solved model would start from its answer
        model.solve(algorithm=algorithm, tolerance=1e-4)
        return model.getValue(0)

    return run
