"""The result of the generated engine, which computes each figure only when it is asked for."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np

from mdpspec.builder import generated_policy, policy_weights
from mdpspec.diagnostics import LimitError
from mdpspec.results.built_model import Ids, as_array
from mdpspec.results.generated_model import GeneratedModel
from mdpspec.results.result import Figure, Result
from mdpspec.results.solving import validate
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.runtime.arrays import slices
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.generated import Checkpoint, GeneratedAnswer, solve_generated
from mdpspec.support import progress
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Bounded, Choices, Options
from mdpspec.tensors.graph import Floats, Indices

_NOT_CLOSED = "its bound does not close on the generated engine; try `--engine stored`"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GeneratedResult(Result):
    """A result of the generated engine. A given policy is always one of the spec's own, named by `policy_name`."""

    model: GeneratedModel
    answer: GeneratedAnswer
    is_last_resort: bool  # If this is false, the stored engine may be asked for what this engine cannot prove.
    # A cache of at most one stored result, which the results of all steps share.
    stored_results: list[StoredResult] = field(default_factory=list)

    @staticmethod
    def solving(
        model: GeneratedModel,
        options: Options,
        policy_name: str | None = None,
        is_last_resort: bool = True,
        checkpoint: Checkpoint | None = None,
    ) -> GeneratedResult | None:
        """Solve the model, or evaluate the named policy.

        Return None if the policy needs stored transitions, because it is random or is not defined in every state.
        """
        assert model.program
        options, began = replace(options, limits=model.limits), time.perf_counter()
        validate(options, model.horizon)
        given = None
        if policy_name and not (
            given := generated_policy(model.program, model.compiled, model.program.policies[policy_name].options)
        ):
            return None
        with model.locating():
            answer = solve_generated(model.generated, options, given, checkpoint, is_last_resort)
        seconds = time.perf_counter() - began
        return GeneratedResult(
            model=model,
            options=options,
            answer=answer,
            is_last_resort=is_last_resort,
            policy_name=policy_name,
            seconds=seconds,
        )

    @property
    def method(self) -> str:
        return self.answer.method

    @property
    def iterations(self) -> int:
        return self.answer.iterations

    @property
    def error_bound(self) -> float:
        return self.answer.error_bound(self.step)

    @cached_property
    def gain(self) -> Figure | None:
        if self.model.criterion.kind != "average":
            return None
        return Figure(float(self.answer.values(np.zeros(1, np.int64))[0]), self.error_bound)

    @property
    def pays_nothing(self) -> bool:
        """Whether every expected reward is 0.

        The values are checked first, since they are at hand and nearly always settle the question.
        """
        if any(np.nan_to_num(values).any() for values in self._all_values()):
            return False
        pages = ((each, page) for each in self.every_step() for page in each.pages(each.known))
        return not any(each.values(page).any() or each.rewards(page).any() for each, page in pages)

    def with_transitions(self) -> StoredResult:
        if not self.stored_results:
            program, name = self.model.program, self.policy_name
            assert program and self.model.builds
            model = cast(StoredModel, self.model.builds.of("stored"))
            given = policy_weights(program, model.compiled, name, program.policies[name].options) if name else None
            self.stored_results.append(StoredResult.solving(model, self.options, given, policy_name=name))
        self.stored_results[0] = self.stored_results[0].at_step(self.step)
        return self.stored_results[0]

    def values(self, ids: Ids) -> Floats:
        with self.model.locating():
            return self.model.gathered(partial(self.answer.values, step=self.step), ids)

    def errors(self, ids: Ids) -> Floats:
        return self.model.gathered(partial(self.answer.errors, step=self.step), ids)

    def bias(self, ids: Ids) -> Bounded | None:
        return self.answer.bias(self.model.indices_of(ids)) if self.gain else None

    def actions(self, ids: Ids) -> np.ndarray:
        if self.step == self.model.horizon:
            return np.full(len(ids), -1)
        return self.model.gathered(self._policy.__getitem__, ids)

    def choices(self, ids: Ids) -> Choices:
        return self.answer.choices(self.model.indices_of(ids), self.step)[0]

    def q_values(self, ids: Ids) -> Bounded:
        return self.answer.choices(self.model.indices_of(ids), self.step)[1]

    def rewards(self, ids: Ids) -> Floats:
        generated = self.model.generated
        paid = generated.bellman.q_values(np.zeros(generated.box.size), self.model.indices_of(ids), self.step).q
        return generated.criterion.sign * paid + 0.0

    def totals(self, terms: Sequence[str], ids: Ids) -> list[Bounded | str]:
        if not terms:
            return []
        progress.report(f"measuring {', '.join(terms)}")
        with self.model.locating():
            found = self.answer.measures(terms, self.model.indices_of(ids), self.step)
        if None in found and not self.is_last_resort:
            try:
                stored, states = self.with_transitions(), self.model.named(ids)
                columns = [states.column(place) for place in range(len(states.names))]
                return stored.totals(terms, stored.model.find(columns, self.step))
            except LimitError as error:
                return [each or f"it needs stored transitions, and {error.diagnostics[0].message}" for each in found]
        return [each or _NOT_CLOSED for each in found]

    def totals_by_step(self, term: str) -> Iterator[Bounded]:
        steps = self.model.horizon or 0
        MemoryBudget(self.model.limits).require_more(8 * steps * len(self.known), f"keeping `{term}` for all steps")
        found = [totals for (totals,) in self.answer.measures_by_step([term], self.model.indices_of(self.known))]
        return (found[min(steps - step, len(found) - 1)] for step in range(steps))

    def at_step(self, step: int) -> GeneratedResult:
        validate(options := replace(self.options, step=step), self.model.horizon)
        return self if step == self.step else replace(self, options=options)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the result so that the model is solved again when it is loaded.

        Native code cannot be pickled, and solving again gives exactly the same bits.
        """
        return GeneratedResult.solving, (self.model, self.options, self.policy_name, self.is_last_resort)

    @cached_property
    def _policy(self) -> Indices:
        return self.answer.policy(self.step)

    def _all_values(self) -> Iterator[Floats]:
        return (self.answer.values(part, self.step) for part in slices(self.model.generated.box.size))

    def _known(self, ids: Ids) -> Ids:
        """Drop the states whose value is unknown.

        That happens only if the horizon ran out before all states were explored.
        """
        if not len(self.model.generated.unexplored):
            return ids
        return as_array(ids)[~np.isnan(self.values(ids))]
