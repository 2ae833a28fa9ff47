"""The keywords of `from_arrays`, which give the objective and everything else that the arrays do not say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.interop.arrays.given import GivenArray, is_pandas, scalar_of, texts_of
from mdpspec.interop.arrays.precision import is_residue, sum_tolerance
from mdpspec.support.caching import cached_property
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.graph import Criterion, Flags, Floats, Offsets

_OTHER_TOOLS_WORDS = {
    **dict.fromkeys(["beta", "gamma", "delta", "discount_factor"], "discount"),
    **dict.fromkeys(["N", "T"], "horizon"),
    **dict.fromkeys(["h", "v_term"], "final"),
}


@dataclass(frozen=True, eq=False)
class Reading:
    """The keywords of `from_arrays`.

    A set of states is a list of their numbers or names, or a Boolean for each state.
    """

    discount: float = 1.0
    minimize: bool = False
    horizon: int | None = None
    final: Any = None  # each state's value once the horizon has run out
    average: bool = False
    until: Any = None  # the states up to which rewards are summed
    reach: Any = None  # the objective is the probability of reaching these states
    avoid: Any = None
    terminal: Any = None  # the states in which nothing more happens
    start: Any = None  # a state, or a probability for each state
    states: Sequence[str] | None = None  # the names of the states
    actions: Sequence[str] | None = None
    name: str = "model"

    @staticmethod
    def of(keywords: Mapping[str, Any]) -> Reading:
        known = [field.name for field in fields(Reading)]
        for word in keywords:
            if word not in known:
                ours = _OTHER_TOOLS_WORDS.get(word)
                hint = f"here it is called `{ours}`" if ours else suggest(word, known)
                raise wrong_call("bad-option", f"there is no keyword `{word}`", hint)
        scalars = {word: scalar_of(keywords[word]) for word in ("discount", "horizon") if word in keywords}
        return Reading(**{**keywords, **scalars})

    def criterion(self) -> Criterion:
        if not (isinstance(self.discount, Real) and 0 <= float(self.discount) <= 1):
            raise wrong_call("bad-objective", f"`discount` must be a number from 0 to 1, and is {self.discount}")
        if self.horizon is not None and not (isinstance(self.horizon, Real) and self.horizon % 1 == 0 <= self.horizon):
            raise wrong_call("bad-objective", f"`horizon` must be a whole number from 0, and is {self.horizon}")
        given = {name for name in ("horizon", "final", "until", "reach", "avoid") if getattr(self, name) is not None}
        given |= {name for name, used in [("discount", self.discount < 1), ("average", self.average)] if used}
        for name, needed in [("final", "horizon"), ("avoid", "reach")]:
            if name in given and needed not in given:
                raise wrong_call("bad-objective", f"`{name}` needs `{needed}`")
        for name, allowed in [("average", set()), ("until", set()), ("reach", {"avoid", "horizon"})]:
            if name in given and (others := sorted(given - allowed - {name})):
                raise wrong_call("bad-objective", f"`{name}` does not go with `{others[0]}`")
        kinds: dict[str, Any] = {"average": "average", "until": "until", "reach": "probability"}
        kind = next((kinds[name] for name in kinds if name in given), "total")
        horizon = None if self.horizon is None else int(self.horizon)
        return Criterion(kind, not self.minimize, float(self.discount), horizon, self.worst)

    @property
    def worst(self) -> float:
        return np.inf if self.minimize else -np.inf


@dataclass(frozen=True, eq=False)
class StateReader:
    """Reads the keywords that pick states, or that give each one a number."""

    size: int
    names: Sequence[str] | None = None
    # Whether the names came from labels. If such labels are integers, 3 means the label and not the position.
    are_labels: bool = False

    def flags(self, keyword: str, given: Any) -> Flags:
        if self._is_mask(keyword, given):
            return self.numbers(keyword, given) != 0
        flags = np.zeros(self.size, bool)
        flags[self._places(keyword, [] if given is None else given)] = True
        return flags

    def numbers(self, keyword: str, given: Any) -> Floats:
        array = GivenArray.of(keyword, given)
        values = array.flat([self.names][: len(array.shape)])
        if array.shape not in ((self.size,), (self.size, 1), (1, self.size)) or not np.isfinite(values).all():
            raise wrong_call("bad-array", f"`{keyword}` must hold a finite number for each of the {self.size:,} states")
        return values

    def start(self, given: Any) -> tuple[Offsets, Floats]:
        if np.ndim(given) == 0 and not isinstance(given, Mapping):
            return self._places("start", given), np.ones(1)
        shares, epsilon = self.numbers("start", given), GivenArray.of("start", given).epsilon
        states = np.flatnonzero(~is_residue(shares, epsilon))
        total = shares[states].sum()
        if (shares[states] < 0).any() or abs(total - 1) > sum_tolerance(len(states), epsilon):
            message = f"the probabilities of `start` must not be negative and must sum to 1; their sum is {total}"
            raise SpecError(Diagnostic("bad-distribution", None, message))
        return states, shares[states] / total

    def _is_mask(self, keyword: str, given: Any) -> bool:
        """Tell whether `given` has a Boolean for each state, and is not a list of states.

        Zeros and ones count as Booleans if they repeat, since a list of states would not.
        """
        if isinstance(given, Mapping):
            return True
        if given is None or isinstance(given, Set | range) or np.ndim(given) == 0:
            return False
        values = np.ravel(given)
        if values.dtype == bool:
            return True
        if not all(value in (0, 1) for value in set(values.tolist())):
            return False
        repeats = len(set(values.tolist())) < len(values)
        if repeats or (is_pandas(given) and given.index.dtype.kind not in "iu"):
            return True
        if len(values) == self.size == 2:
            message = f"`{keyword}` is {values.tolist()}, which may mark one state or list both"
            raise wrong_call("bad-array", message, "write Booleans, or a set such as {0, 1}")
        return False

    def _places(self, keyword: str, given: Any) -> Offsets:
        listed = np.ravel(list(given) if isinstance(given, Set) else given)
        if self.names and (listed.dtype.kind in "OUT" or self._has_integer_labels):
            places = {name: place for place, name in enumerate(self.names)}
            texts = texts_of(listed.tolist())
            if (unknown := next((text for text in texts if text not in places), None)) is not None:
                raise wrong_call("bad-array", f"`{keyword}` names no state by `{unknown}`", suggest(unknown, places))
            return np.array([places[text] for text in texts], np.int64)
        is_list = listed.dtype.kind in "iu" and max(np.shape(given), default=listed.size) == listed.size
        if listed.size and not (is_list and 0 <= listed.min() <= listed.max() < self.size):
            message = f"`{keyword}` must list states from 0 to {self.size - 1}, or hold a Boolean for each"
            raise wrong_call("bad-array", message)
        return listed.astype(np.int64)

    @cached_property
    def _has_integer_labels(self) -> bool:
        return self.are_labels and any(name.removeprefix("-").isdigit() for name in self.names or ())
