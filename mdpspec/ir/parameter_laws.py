"""The continuous distributions from which an uncertain parameter is drawn."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpspec.tensors.names import show

Pair = tuple[float, float]


class Family(NamedTuple):
    """A family of distributions over the reals. Its name and its two arguments are the same as in NumPy."""

    arguments: tuple[str, str]
    is_legal: Callable[[float, float], bool]
    needs: str  # what `is_legal` asks for, in words
    mean: Callable[[float, float], float]
    from_moments: Callable[[float, float], Pair] | None = None  # converts a positive mean and sd to the arguments


def _beta_from_moments(mean: float, sd: float) -> Pair:
    trials = (mean / sd) * ((1 - mean) / sd) - 1
    return mean * trials, (1 - mean) * trials


def _lognormal_from_moments(mean: float, sd: float) -> Pair:
    variance = math.log1p((sd / mean) * (sd / mean))
    return math.log(mean) - variance / 2, math.sqrt(variance)


def _lognormal_mean(mu: float, sigma: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(mu + sigma * sigma / 2))


def _are_positive(one: float, other: float) -> bool:
    return min(one, other) > 0


FAMILIES = {
    "normal": Family(("mean", "sd"), lambda _, sd: sd >= 0, "an sd from 0", lambda mean, _: mean),
    "lognormal": Family(
        ("mu", "sigma"), lambda _, sigma: sigma >= 0, "a sigma from 0", _lognormal_mean, _lognormal_from_moments
    ),
    "beta": Family(
        ("alpha", "beta"), _are_positive, "positive arguments", lambda a, b: a / (a + b), _beta_from_moments
    ),
    "gamma": Family(
        ("shape", "scale"),
        _are_positive,
        "positive arguments",
        lambda shape, scale: shape * scale,
        lambda mean, sd: ((mean / sd) * (mean / sd), sd * (sd / mean)),
    ),
    "uniform": Family(
        ("from", "to"),
        lambda low, high: 0 <= high - low < math.inf,
        "a range that rises",
        lambda low, high: low + (high - low) / 2,
    ),
}
DIRICHLET = "dirichlet"


@dataclass(frozen=True)
class ParameterLaw:
    family: str  # one of `FAMILIES`, or `DIRICHLET`
    arguments: tuple[float, ...]
    keys: tuple[Any, ...] | None = None  # the keys of the map, if a Dirichlet was given a map
    reads: frozenset[str] = frozenset()  # the parameters that the arguments were worked out from
    # The value of `mean=`, if it was given. Computing the mean from the arguments would add rounding error.
    stated_mean: float | None = None

    def __str__(self) -> str:
        keys = [f"{show(key)}:" for key in self.keys or ()]
        names = FAMILIES[self.family].arguments if self.family in FAMILIES else keys
        texts = [f"{value:g}" for value in self.arguments]
        named = [f"{name} {text}" for name, text in zip(names, texts, strict=False)]
        return f"{self.family}({', '.join(named or texts)})"

    @property
    def mean(self) -> Any:
        if self.stated_mean is not None:
            return self.stated_mean
        if self.family in FAMILIES:
            return FAMILIES[self.family].mean(*self.arguments)
        total = math.fsum(self.arguments)
        return self._collection([count / total for count in self.arguments])

    def sample(self, parameter: str, count: int, seed: int) -> list[Any]:
        """Draw `count` values of a parameter.

        Each parameter has its own random stream, so adding distributions or samples does not change the earlier draws.
        """
        generator = np.random.default_rng([seed, zlib.crc32(parameter.encode())])
        if self.family in FAMILIES:
            return getattr(generator, self.family)(*self.arguments, count).tolist()
        counts, shares = np.array(self.arguments), np.zeros((count, len(self.arguments)))
        shares[:, counts > 0] = generator.dirichlet(counts[counts > 0], count)
        return list(map(self._collection, shares.tolist()))

    def _collection(self, shares: list[float]) -> Any:
        return shares if self.keys is None else dict(zip(self.keys, shares, strict=True))
