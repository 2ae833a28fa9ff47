"""Tensors, together with what names them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.tensors.answer import Rewards
from mdpspec.tensors.game import Game
from mdpspec.tensors.generated import Generated
from mdpspec.tensors.graph import Flags, Floats, Offsets, Tensors, Timing
from mdpspec.tensors.mixing import mixed, mixed_amounts
from mdpspec.tensors.names import Variable
from mdpspec.tensors.observed import ObservedPaths
from mdpspec.tensors.packing import Keys
from mdpspec.tensors.tables import ActionTable, StateTable


@dataclass(frozen=True, eq=False)
class Measure:
    """A named reward, cost or measure, as written. The arrays stand in for those of `Tensors`."""

    reward: Floats
    terminal_value: Floats
    final_value: Floats | None = None
    timing: Timing | None = None
    endless: Floats | None = None


def expect_no_endless_rates(payer: Tensors | Measure, purpose: str) -> None:
    """Refuse rewards that have `endless` rates, for a `purpose` that reads only what each choice pays."""
    if payer.endless is not None:
        message = f"{purpose} cannot count what accrues in an endless wait that follows a draw or a payment"
        hint = "let some event occur there, if only one with an empty body; or `end` the episode; or add a `discount`"
        raise SpecError(Diagnostic("waits-for-ever", None, message, hint))


@dataclass(frozen=True, eq=False)
class Compiled:
    """Rewards and values are in the objective's noun: costs are positive under `minimize cost`.

    Where the dynamics read `step`, the model is time-expanded: `step` is the first variable of `states`, the states of
    the last step are terminal, with their final reward as value, and the criterion has no horizon.
    """

    tensors: Tensors
    states: StateTable
    actions: ActionTable
    start: tuple[Offsets, Floats] | None = None  # states and their probabilities
    measures: Mapping[str, Measure] = field(default_factory=dict)
    time_expanded: bool = False
    warnings: tuple[Diagnostic, ...] = ()
    game: Game | None = None  # With one, the `tensors` alone say only what happens once every choice is made.
    observed: ObservedPaths | None = None  # With hidden variables, the `tensors` alone are the model that hides none.

    def with_chances(self, chances: Floats) -> Compiled:
        """Return the model in which nature gives its edges these chances."""
        assert self.game and self.game.nature
        nature = self.game.nature
        mixture = nature.mixture(chances)
        measures = {
            name: replace(each, reward=mixed_amounts(nature.paid[name], *mixture))
            for name, each in self.measures.items()
        }
        tensors = mixed(nature.paths, nature.first, *mixture)
        return replace(self, tensors=tensors, measures=measures, game=replace(self.game, chances=chances))

    def rewards_of(self, term: str) -> Rewards:
        measure = self.measures[term]
        final = measure.final_value
        if final is None and self.tensors.criterion.horizon is not None:
            final = measure.terminal_value
        return Rewards(measure.reward, measure.terminal_value, final, measure.timing, measure.endless)

    def amounts(self, names: Iterable[str] | None = None) -> Measure:
        """Stack the amounts of some named terms, or of all. Each array has one row for each name."""
        measures = [self.measures[name] for name in (self.measures if names is None else names)]
        tensors = self.tensors
        finals = [each.terminal_value if each.final_value is None else each.final_value for each in measures]
        return Measure(
            np.reshape([each.reward for each in measures], (len(measures), tensors.choices)),
            np.reshape([each.terminal_value for each in measures], (len(measures), tensors.states)),
            None if tensors.final_value is None else np.reshape(finals, (len(measures), tensors.states)),
        )


@dataclass(frozen=True, eq=False)
class CompiledGenerated:
    """A generated model, together with what names it."""

    generated: Generated
    variables: tuple[Variable, ...]  # without `step`
    symbols: tuple[str, ...]
    actions: ActionTable  # of every combination of arguments, available or not; it has no choices
    available_actions: Callable[[], Flags]  # flags those that some state offers, which may take a pass over all
    # The sorted keys of the states that the stored route would list at a step; None for the whole box. With `start`
    # and a horizon this searches, so ask only for steps that are shown.
    keys_at: Callable[[int], Keys | None]
    warnings: tuple[Diagnostic, ...] = ()

    def states_at(self, indices: Offsets) -> StateTable:
        """Names some states. `find` works on the table only if their keys are in order."""
        return StateTable(self.variables, self.symbols, self.generated.box.keys_of(indices).view(np.uint64)[:, None])
