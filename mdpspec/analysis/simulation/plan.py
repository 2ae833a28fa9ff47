"""The options of a simulation."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

from mdpspec.results.state_names import At, patterns
from mdpspec.support.wording import wrong_call

EPISODES = 1_000


@dataclass(frozen=True)
class Plan:
    episodes: int
    steps: int | None
    seed: int
    at: At
    traced: int  # how many episodes are recorded step by step
    paths: bool  # whether all episodes are recorded
    on_grid: bool = False  # whether values are split between grid points, as in the model that is solved

    def __post_init__(self) -> None:
        for name, least in [("episodes", 1), ("steps", 1), ("seed", 0), ("traced", 0)]:
            given = getattr(self, name)
            if not (isinstance(given, Integral) and int(given) >= least) and (name, given) != ("steps", None):
                raise wrong_call("bad-option", f"`{name}` must be a whole number from {least}, and is {given}")

    @property
    def is_from_the_start(self) -> bool:
        return list(patterns(self.at)) in ([], ["start"])
