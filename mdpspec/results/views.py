"""What a policy sees of a model with hidden variables, in the spec's names."""

from __future__ import annotations

from typing import Any

import numpy as np

from mdpspec.hidden.pomdp import by_views
from mdpspec.results.state_names import Pattern, is_start
from mdpspec.results.stored_model import StoredModel
from mdpspec.support.caching import cached_property
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.names import decode, show_state


class Views:
    def __init__(self, model: StoredModel) -> None:
        assert model.program
        self.model, self.program, self.pomdp = model, model.program, by_views(model.compiled)
        self.examples = self.pomdp.members[self.pomdp.steps.first_member[:-1]].astype(np.int64)  # a state of each view
        self.visible = {
            place: name for place, name in enumerate(model.states.names) if place not in self.program.hidden
        }

    @cached_property
    def steps(self) -> Offsets | None:
        """The step of each view, or None if the model has no horizon."""
        return None if self.model.horizon is None else self.model.states.steps[self.examples]

    @cached_property
    def states(self) -> list[dict[str, Any]]:
        """The visible variables of each view."""
        columns = {
            name: self.model.states.values(place, self.examples).tolist() for place, name in self.visible.items()
        }
        return [{name: column[view] for name, column in columns.items()} for view in range(len(self.examples))]

    @cached_property
    def scalars(self) -> list[dict[str, tuple[float, ...]]]:
        """For each distinct observation, the scalars of each name that is observed in it."""
        found = []
        for row in self.pomdp.paths.observations.tolist():
            cells = iter(row)
            parts = {each.name: [next(cells) for _ in each.terms] for each in self.program.observed}
            found.append({name: tuple(scalars) for name, (is_there, *scalars) in parts.items() if is_there})
        return found

    @cached_property
    def observations(self) -> list[dict[str, Any]]:
        """For each distinct observation, the value of each name that is observed in it, as a plain Python value."""
        shapes = {each.name: each.shape for each in self.program.observed}
        return [
            {name: decode(shapes[name], iter(scalars), self.program.symbols) for name, scalars in each.items()}
            for each in self.scalars
        ]

    def label(self, offer: int) -> str | None:
        return self.model.actions.label(int(self.pomdp.offer_action[offer])) or None

    def belief(self, view: int, chances: Floats) -> dict[str, float]:
        """Return the probability of each possible hidden state, keyed by a name such as `tiger=left`."""
        states, possible = self.model.states, np.flatnonzero(chances)
        members = self.pomdp.members_of(view)[possible].astype(np.int64)
        columns = {states.names[place]: states.values(place, members).tolist() for place in sorted(self.program.hidden)}
        return {
            show_state({name: column[row] for name, column in columns.items()}): chance
            for row, chance in enumerate((chances[possible] / chances.sum()).tolist())
        }

    def matching(self, pattern: Pattern) -> Flags:
        """Flag the views that match a pattern, which may name only visible variables."""
        matches = np.ones(len(self.examples), np.bool_)
        for place, value in ({} if is_start(pattern) else self.model.states.pinned(pattern)).items():
            if place not in self.visible:
                name = self.model.states.names[place]
                raise wrong_call(
                    "bad-state", f"`{name}` is hidden", "a policy tells states apart only by what is visible"
                )
            matches &= self.model.states.column(place, self.examples) == value
        return matches
