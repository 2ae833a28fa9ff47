"""The answer for a model with hidden variables, in the user's terms."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdpspec.api.agent import Agent
from mdpspec.api.solution import PolicyLike, Solution
from mdpspec.hidden.solver import SECONDS
from mdpspec.policy.controllers import chain_of
from mdpspec.policy.convert import name_of
from mdpspec.results.hidden_result import HiddenResult
from mdpspec.results.solving import validate
from mdpspec.results.state_names import At
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.views import Views
from mdpspec.support import refusals
from mdpspec.support.files import PathLike
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import count, wrong_call
from mdpspec.tensors.answer import Options

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from mdpspec.api.learned_tables import Table
    from mdpspec.report.plots.hosts import Ax


@dataclass(frozen=True, eq=False, repr=False)
class HiddenSolution(Solution):
    """A controller, whose value is `start`. A single state has no value or action here, since it cannot be seen."""

    result: HiddenResult

    @property
    def unbeatable(self) -> float | None:
        """A value that no policy can beat, or `None` for a given policy. `error_bound` reaches to it."""
        return self.result.unbeatable

    @property
    def optimal(self) -> bool:
        """Whether the two sides met within the tolerance."""
        return self.result.is_optimal

    @property
    def stopped_by(self) -> str | None:
        """Why the search ended: "tolerance", "time", "memory", "interrupt" or "stalled". A given policy has none."""
        return self.result.search.ending if self.result.search else None

    @property
    def if_seen(self) -> float:
        """The optimal value if nothing were hidden."""
        return self.result.if_seen.value

    def agent(self, state: Mapping[str, Any] | None = None, /, *, seed: int | None = None, **visible: Any) -> Agent:
        """Begin an episode. If the start can show several visible states, say which one it shows.

        `seed` is for a policy that draws its actions.
        """
        return Agent(self.result, {**(state or {}), **visible}, seed)

    def save(self, path: PathLike, at: At = None, every_step: bool = True) -> None:
        """Write `.json`, or a `.csv` that `Model.evaluate` reads back."""
        from mdpspec.report.controller.files import save

        save(self.result, self._terms, path, at)

    def to_frame(self, at: At = None) -> pandas.DataFrame:
        """Return a row for each edge of the controller, with the columns of its file."""
        require("frames", "a data frame")
        from mdpspec.report.controller.files import edge_table
        from mdpspec.report.frames import frame_of

        return frame_of(edge_table(self.result, at))

    def plot(
        self,
        at: At = None,
        *,
        of: str | None = None,
        axes: str | Sequence[str] | None = None,
        path: bool = False,
        sweeps: Sequence[int] | None = None,
        values: Table | None = None,
        q: Table | None = None,
        ax: Ax = None,
    ) -> Figure:
        """Draw the controller. With only two states, draw the value over the belief too."""
        if at or of or axes or path or sweeps or values is not None or q is not None:
            raise refusals.HIDDEN.of("an option of a plot")
        require("plot", "a plot")
        from mdpspec.report.plots.controller import plot_controller

        return plot_controller(self.result, ax)

    def __str__(self) -> str:
        from mdpspec.report.controller.text import describe

        return describe(self.result, self._terms)

    def __repr__(self) -> str:
        return f"<HiddenSolution {self.result.model.name}: {count(len(self.result.controller.view), 'node')}>"

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"

    def __reduce__(self) -> tuple[Any, ...]:
        return HiddenSolution, (self.result, self.model_source)


def hidden_result(
    model: StoredModel, options: Options, policy: PolicyLike | None, files: tuple[Path, ...], seconds: float | None
) -> HiddenResult:
    """The time counts from when the model began to be built."""
    began, options = time.perf_counter() - model.compile_seconds, replace(options, limits=model.limits)
    validate(options, model.horizon)
    if options.is_textbook or options.method != "auto" or options.step:
        raise refusals.HIDDEN.of("`--step`" if options.step else "a method of the textbook")
    if not (seconds is None or (isinstance(seconds, Real) and 0 < seconds <= math.inf)):
        raise wrong_call("bad-option", f"`seconds` must be a positive number, and is {seconds}")
    views = Views(model)
    if policy is None:
        return HiddenResult.searched(views, options, began + (seconds or SECONDS))
    given = policy.result if isinstance(policy, Solution) else policy
    with model.locating():
        chain = chain_of(views, given)
    return HiddenResult.following(views, options, chain, policy_name=name_of(given), policy_files=files)
