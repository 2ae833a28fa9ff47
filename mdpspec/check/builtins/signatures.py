"""The built-in functions, with the names of their parameters."""

import math

from mdpspec.ir.distributions import PARAMETERS

ON_NUMBERS = {
    "abs": ("x",),
    "floor": ("x",),
    "ceil": ("x",),
    "round": ("x",),
    "double": ("x",),
    "sqrt": ("x",),
    "exp": ("x",),
    "log": ("x",),
    "sin": ("x",),
    "cos": ("x",),
    "tan": ("x",),
    "normal_cdf": ("x",),
    "clamp": ("value", "low", "high"),
    "choose": ("n", "k"),
}
ON_COLLECTIONS = dict.fromkeys(
    ("len", "min", "max", "sum", "product", "any", "all", "argmin", "argmax", "tally"), ("collection",)
)
DISTRIBUTIONS = {
    "weighted": ("map",),
    "uniform": ("collection",),
    "bernoulli": ("p",),
    "multinomial": ("n", "probabilities"),
    "perturbed": ("distribution", "share"),
    "estimated": ("counts", "confidence"),
    **PARAMETERS,
}
OVER_REALS = {
    "linspace": ("low", "high", "n"),
    "geomspace": ("low", "high", "n"),
    "normal": ("mean", "sd", "n"),
    "lognormal": ("mu", "sigma", "n"),
    "tauchen": ("n", "rho", "sigma", "mean", "width"),
    "rouwenhorst": ("n", "rho", "sigma", "mean"),
}
OPTIONAL = {"tauchen": 2, "rouwenhorst": 1}  # how many of the last arguments may be left out
READINGS = {
    "mean": ("distribution",),
    "pmf": ("distribution", "k"),
    "cdf": ("distribution", "k"),
    "quantile": ("distribution", "p"),
}
FUNCTIONS: dict[str, tuple[str, ...]] = {**ON_NUMBERS, **ON_COLLECTIONS, **DISTRIBUTIONS, **OVER_REALS, **READINGS}
QUERIES = ("value", "q", "best", "expected", "seen")
# If an action has one of these names and a call fits its arguments, the call means the action, even in a `let`.
YIELDING = {"sin", "cos", "tan", "normal_cdf", "double", "multinomial", "expected", "tally", *OVER_REALS}
YIELDING |= {"perturbed", "estimated", "seen"}
CONSTANTS = {"pi": math.pi}


def takes(name: str, count: int) -> bool:
    """Tell whether a built-in function can be called with `count` arguments."""
    return 0 <= len(FUNCTIONS[name]) - count <= OPTIONAL.get(name, 0) or (name in ("min", "max") and count > 1)
