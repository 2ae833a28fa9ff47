"""Encodes states as the observations of an environment.

An observation begins with the step, if there is a horizon. Then comes the position of each visible variable's value in
its domain. Last comes each observed scalar, as its position in its range plus 1, or as 0 if it is absent.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
from gymnasium import spaces

from mdpspec.ir.expressions import Number
from mdpspec.ir.interpreter.interpreter import State
from mdpspec.ir.program import Program
from mdpspec.support.wording import suggest, wrong_call

Observation = Literal["vector", "index"]

LARGEST_SPACE = 2**63 - 1


class Observations:
    def __init__(self, program: Program, kind: Observation) -> None:
        if kind not in get_args(Observation):
            hint = suggest(str(kind), get_args(Observation))
            raise wrong_call("bad-option", f"there is no kind of observation `{kind}`", hint)
        horizon = program.objective.horizon
        self.has_step = horizon is not None
        self._domains: dict[int, Sequence[Number]] = {
            place: variable.domain for place, variable in enumerate(program.variables) if place not in program.hidden
        }
        self._observed = program.observed
        if real := next((each.name for each in program.observed if any(cell.real for cell in each.cells)), None):
            raise wrong_call("space-too-large", f"an environment cannot number the values of `{real}`, which is a real")
        self.sizes = [] if horizon is None else [horizon + 1]
        self.sizes += [program.variables[place].size for place in self._domains]
        self.sizes += [int(cell.high - cell.low) + 2 for each in program.observed for cell in each.cells]
        self._is_vector = kind == "vector" and bool(self.sizes)
        if (size := max(self.shape)) > LARGEST_SPACE:
            hint = None if self._is_vector else 'use `observation="vector"`'
            raise wrong_call("space-too-large", f"an observation cannot tell {size:,} values apart", hint)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a table with an entry for each observation."""
        return tuple(self.sizes) if self._is_vector else (math.prod(self.sizes),)

    @property
    def space(self) -> spaces.Space[Any]:
        return spaces.MultiDiscrete(np.array(self.sizes)) if self._is_vector else spaces.Discrete(self.shape[0])

    def of(self, state: State, step: int, terms: Mapping[str, float] | None = None) -> Any:
        """Return the observation of a state. `terms` holds the last step's terms, which say what it observed."""
        return (
            np.array(self.places(state, step, terms), np.int64) if self._is_vector else self.index(state, step, terms)
        )

    def places(self, state: State, step: int, terms: Mapping[str, float] | None = None) -> list[int]:
        places = [domain.index(state[place]) for place, domain in self._domains.items()]
        for observed in self._observed:
            is_there, *scalars = ((terms or {}).get(term, 0.0) for term in observed.terms)
            places += [
                int(each - cell.low) + 1 if is_there else 0 for each, cell in zip(scalars, observed.cells, strict=True)
            ]
        return [step, *places] if self.has_step else places

    def index(self, state: State, step: int, terms: Mapping[str, float] | None = None) -> int:
        index = 0
        for place, size in zip(self.places(state, step, terms), self.sizes, strict=True):
            index = index * size + place
        return index
