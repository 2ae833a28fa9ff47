"""The generated backup: against peers, on large models, and against the stored route."""

import os

import numpy as np

import mdpspec
from tests.bench import ours
from tests.bench.races import row, solved
from tests.bench.timing import in_process, seconds

SIZES_HEADER = ["Model", "Value", "Time", "MB"]
ENGINES_HEADER = ["Model", "Stored", "Generated", "Auto"]

# The spec, its parameters, and a few that make it small.
SIZES = [
    ("two_products.mdp", {"LIFE": 3, "MAX_A": 13, "MAX_B": 4}, {}),
    ("wide_draws.mdp", {"M": 10_000}, {"M": 100}),
    ("perishable.mdp", {"LIFE": 6, "LEAD": 2, "FIFO": True}, {"LIFE": 4, "LEAD": 2}),
    ("two_products.mdp", {"LIFE": 3, "MAX_A": 15, "MAX_B": 15}, {}),
    ("perishable.mdp", {"LIFE": 7, "LEAD": 2, "FIFO": True}, {"LIFE": 4, "LEAD": 2}),
]
SHAPES = ["pricing", "reservoir", "binomial_option", "moving_target", "pipeline", "savings", "battery_tauchen"]


def mdpax_two_products(MAX_A=10, MAX_B=10):
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    from mdpax.problems.perishable_inventory.hendrix_two_product import HendrixTwoProductPerishable
    from mdpax.solvers.relative_value_iteration import RelativeValueIteration

    jax.config.update("jax_enable_x64", True)

    def run():
        problem = HendrixTwoProductPerishable(max_order_quantity_a=MAX_A, max_order_quantity_b=MAX_B)
        return float(RelativeValueIteration(problem=problem, epsilon=1e-4, verbose=0).solve().info.gain)

    return run


def numpy_battery(HOURS):
    from scipy.stats import norm

    def run():
        sd = 0.15 / np.sqrt(1 - 0.9**2)
        z = np.linspace(-3 * sd, 3 * sd, 21)
        edges = np.concatenate([[-np.inf], (z[1:] + z[:-1]) / 2, [np.inf]])
        law = np.diff(norm.cdf(edges, 0.9 * z[:, None], 0.15))
        move = np.arange(-4, 5)
        reached = np.arange(21)[:, None] + move
        barred = np.where((reached < 0) | (reached > 20), -np.inf, 0.0)[:, :, None]
        paid = (-move * np.where(move < 0, 0.9, 1 / 0.9))[:, None] * np.exp(z)
        reached, values = reached.clip(0, 20), np.zeros((21, 21))
        for step in reversed(range(HOURS)):
            level = 60 - 2 * abs(step % 24 - 18) + abs(step - 4380) / 438
            values = ((values @ law.T)[reached] + barred + level * paid).max(1)
        return values[0, 10]

    return run


def numpy_airline(SEATS, T):
    fares = [300, 120, 350, 140, 550, 220]
    uses = [(1, 0), (1, 0), (0, 1), (0, 1), (1, 1), (1, 1)]
    base = np.array([0.06, 0.16, 0.06, 0.16, 0.04, 0.10])

    def run():
        size = SEATS + 1
        values = np.zeros((7, size, size))
        for step in reversed(range(T)):
            chances = base * np.tile([2 * step / T, 2 * (1 - step / T)], 3)
            mean = np.tensordot([1 - chances.sum(), *chances], values, 1)
            values[:] = mean
            for request, (fare, (x, y)) in enumerate(zip(fares, uses, strict=True), 1):
                np.maximum(mean[x:, y:], fare + mean[: size - x, : size - y], out=values[request, x:, y:])
        return values[0, SEATS, SEATS]

    return run


def two_products():
    theirs = in_process(mdpax_two_products, {"MAX_A": 2, "MAX_B": 2}, {})
    yield row("Two products, life 2", "mdpax", theirs, solved("two_products.mdp", {}), agreement=1e-4)


def battery_year():
    for hours in (8760, 87_600):
        theirs = in_process(numpy_battery, {"HOURS": 2}, {"HOURS": hours})
        yield row(f"Battery, {hours:,} hours", "NumPy", theirs, solved("battery_year.mdp", {"HOURS": hours}))


def airline():
    for size in ({"SEATS": 100, "T": 750}, {"SEATS": 215, "T": 1600}):
        theirs = in_process(numpy_airline, {"SEATS": 2, "T": 2}, size)
        work = f"{size['SEATS']} seats on two legs, {size['T']:,} steps"
        yield row(work, "NumPy", theirs, solved("airline.mdp", size))


RACES = [two_products, battery_year, airline]


def sizes(only=""):
    for spec, size, small in SIZES:
        work = f"`{spec}`, " + ", ".join(f"{name}={str(value).lower()}" for name, value in size.items())
        if only in work:
            timing = in_process(first_value, {"spec": spec, **small}, {"spec": spec, **size})
            yield [work, f"{timing.result:.7g}", seconds(timing.seconds), f"{timing.megabytes:,.0f}"]


def first_value(spec, engine="auto", **parameters):
    path = ours.MODELS / spec if (ours.MODELS / spec).exists() else ours.SPECS / spec

    def run():
        model = mdpspec.load(path, **parameters)
        solution = model.solve(engine=engine)
        first = {variable.name: variable.domain[0] for variable in model.program.variables}
        return solution.value(**first) if solution.start is None else solution.start

    return run


def engines(only=""):
    for name in SHAPES:
        if only in name:
            yield [f"`{name}.mdp`", *(_seconds_on(engine, name) for engine in ("stored", "generated", "auto"))]


def _seconds_on(engine, name):
    warm_up = {"spec": "two_products.mdp", "MAX_A": 2, "engine": engine}
    return seconds(in_process(first_value, warm_up, {"spec": f"{name}.mdp", "engine": engine}).seconds)
