"""Chains the passes: from a spec to its program, its tensors and their solution."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal

from mdpspec.analysis.simulation.plan import EPISODES, Plan
from mdpspec.api.builds import Builds, ignore
from mdpspec.api.engines import engine_for, engine_with, generated_result, need_of
from mdpspec.api.model_source import ModelSource
from mdpspec.api.solution import PolicyLike, Solution
from mdpspec.diagnostics import Diagnostic, Source, amending
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.policy.convert import name_of, tickets_of
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.games import opponents_view, with_game
from mdpspec.results.state_names import At
from mdpspec.results.states import States
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.support import refusals
from mdpspec.support.accents import composed, composed_name
from mdpspec.support.caching import cached_property
from mdpspec.support.files import PathLike
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import wrong_call
from mdpspec.syntax.ast.spec import Spec
from mdpspec.tensors.answer import SEARCH_TOLERANCE, Method, Options
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.generated import Engine
from mdpspec.tensors.policy import Ticket

if TYPE_CHECKING:
    from mdpspec.analysis.simulation.summary import Simulation
    from mdpspec.api.simplification import Simplification
    from mdpspec.api.tradeoff import Tradeoff
    from mdpspec.api.variants import Variants
    from mdpspec.interop.arrays.export import Matrices
    from mdpspec.interop.gymnasium.environment import Environment
    from mdpspec.interop.gymnasium.observations import Observation

DEFAULT_LIMITS = Limits()


class SpecWarning(UserWarning):
    """A spec is legal, and almost surely not what was meant."""


def load(
    path: PathLike, /, *, objective: str | None = None, limits: Limits = DEFAULT_LIMITS, **parameters: Any
) -> Model:
    """Reads and checks a `.mdp` spec, or the `.json` that `compile` writes. Other keywords override its `param`s."""
    return Model(ModelSource.from_file(path, limits).given(parameters, objective), warn=True)


def loads(text: str, /, *, objective: str | None = None, limits: Limits = DEFAULT_LIMITS, **parameters: Any) -> Model:
    """Make a model from the text of a spec. The paths of its tables begin at the current folder."""
    model_source = ModelSource.from_text(Source("model.mdp", text), ".", limits)
    return Model(model_source.given(parameters, objective), warn=True)


class Model:
    """A checked spec, which is compiled when that is first needed; or tensors that came with no spec.

    With `warn`, warnings are also issued through Python's `warnings`.
    """

    def __init__(self, origin: ModelSource | Builds | Compiled, name: str = "model", warn: bool = False) -> None:
        if isinstance(origin, ModelSource):
            origin = Builds(origin, _announce if warn else ignore)
        self._origin = origin.model_source if isinstance(origin, Builds) else origin
        self._warn = warn
        self.model_source = origin.model_source if isinstance(origin, Builds) else None
        self.limits = self.model_source.limits if self.model_source else DEFAULT_LIMITS
        self._builds: Builds | StoredModel  # tensors with no spec have only the one
        if isinstance(origin, Builds):
            self._builds = origin
            self.name = self._builds.program.name
        else:
            self._builds = StoredModel(origin, name=name, limits=self.limits)
            self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._origin, self.name)

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.objective}>"

    @property
    def spec(self) -> Spec:
        """The validated pydantic model, which round-trips through JSON."""
        return self._written().model_source.spec

    @property
    def source(self) -> Source:
        return self._written().model_source.source

    @property
    def program(self) -> Program:
        return self._written().program

    @property
    def parameters(self) -> dict[str, Any]:
        """The value of each `param`, with any override."""
        return {name: given.value for name, given in self.program.parameters.items()} if self.model_source else {}

    @property
    def objective(self) -> str:
        """The objective that was chosen, as it is written."""
        return self.program.objective.text if self.model_source else self.built.objective

    @property
    def noun(self) -> str:
        return self.program.objective.noun if self.model_source else self.built.noun

    @property
    def horizon(self) -> int | None:
        """The number of steps, if the objective limits it."""
        return self.program.objective.horizon if self.model_source else self.built.horizon

    @property
    def has_actions(self) -> bool:
        return self.built_for().has_actions

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files that it is made from."""
        return self.model_source.inputs if self.model_source else ()

    def inputs_with(self, *policies: PolicyLike | None) -> tuple[Path, ...]:
        """List the model's input files and those of these policies. No output may be written over them."""
        return (*self.inputs, *policy_files(*policies))

    @property
    def built(self) -> StoredModel:
        """The model with its transitions stored, in the form that exports read."""
        built = self.built_for("stored")
        assert isinstance(built, StoredModel)
        return built

    def built_for(self, engine: Engine = "auto") -> BuiltModel:
        if isinstance(self._builds, StoredModel) and engine != "generated":
            return self._builds
        return self._written().of(engine)

    def share_backups(self, world: Any) -> None:
        """Let the ranks of this MPI communicator share the generated engine's work."""
        self._written().share_backups(world)

    @property
    def compiled(self) -> Compiled:
        return self.built.compiled

    @property
    def states(self) -> States:
        return self.built.states

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """Those of the spec and of its state space, which this builds."""
        return self.built_for().warnings

    def with_parameters(self, parameters: Mapping[str, Any], objective: str | None = None) -> Model:
        """Return a model of this spec under other parameters. Nothing is parsed or read again.

        Models that differ only in numbers that enter probabilities, rates and rewards share their compiled code.
        """
        model_source = self._written().model_source.given(parameters, objective)
        model = Model(self._variants.builds(model_source, list(map(composed, parameters))))
        model._variants = self._variants
        return model

    @cached_property
    def _variants(self) -> Variants:
        from mdpspec.api.variants import Variants

        return Variants()

    def solve(
        self,
        *,
        tol: float | None = None,
        seconds: float | None = None,
        method: Method = "auto",
        step: int = 0,
        time: float | None = None,
        in_place: bool = False,
        stop_delta: float | None = None,
        stop_norm: Literal["max", "sum"] = "max",
        sweeps: int | None = None,
        from_policy: PolicyLike | None = None,
        trace: bool = False,
        policy: PolicyLike | None = None,
        opponent: PolicyLike | None = None,
        deterministic: bool = False,
        engine: Engine = "auto",
        checkpoint: PathLike | None = None,
    ) -> Solution:
        """The optimal values and policy, or those of `policy`. The keywords are the options of `mdpspec solve`.

        `tol` is 1e-6 by default. With a hidden state it is 1e-3, and the result is a `HiddenSolution`.
        """
        program = self.program if self.model_source else None
        is_hidden = bool(program and program.hidden)
        tol = (SEARCH_TOLERANCE if is_hidden else Options.tol) if tol is None else tol
        if checkpoint is not None and is_hidden:
            raise refusals.HIDDEN.of("a checkpoint")
        if seconds is not None and not is_hidden:
            raise wrong_call(
                "bad-option", "`seconds` limits the search of a model with a hidden state, and this has none"
            )
        first = None if from_policy is None else self.tickets(from_policy)[0].policy.at()
        options = Options(tol, method, step, in_place, stop_delta, stop_norm, sweeps, first, trace, time=time)
        policy, named = composed_name(policy), None
        if program and isinstance(policy, str) and policy in program.policies:
            named = policy
        need = need_of(options, policy is not None and named is None, program)
        engine = engine_for(engine_with(engine, checkpoint is not None), need)
        files, result, model = policy_files(policy, from_policy, opponent), None, self
        engine = engine_for(engine, None if opponent is None else "`--opponent`")
        if engine == "generated" or (engine == "auto" and program):
            result = generated_result(self._written(), engine, options, named, checkpoint)
        if is_hidden:
            from mdpspec.api.hidden_solution import HiddenSolution, hidden_result

            return HiddenSolution(
                hidden_result(self._against(opponent), options, policy, files, seconds), self.model_source
            )
        if result is None and policy is not None:
            name = name_of(policy.result if isinstance(policy, Solution) else policy)
            is_listed = not isinstance(policy, str) or bool(policy_files(policy))
            model, tickets = self._counting_far_enough(policy)
            facts = {"policy_name": name, "policy_files": files, "is_policy_listed": is_listed}
            result = StoredResult.following(model._against(opponent), options, tickets, **facts)
        solution = Solution(
            result or StoredResult.optimal(self._against(opponent), options, deterministic, policy_files=files),
            model.model_source,
        )
        if self._warn:
            _announce(solution.warnings)
        return solution

    def evaluate(self, policy: PolicyLike, **options: Any) -> Solution:
        """The values of a policy: a name, the path of a CSV file, a function from state to action, or a solution."""
        return self.solve(policy=policy, **options)

    def tickets(self, policy: PolicyLike) -> list[Ticket]:
        """Work out a policy on the stored model. Only a lottery has more than one ticket."""
        with self.locating():
            return tickets_of(self.built, policy.result if isinstance(policy, Solution) else composed_name(policy))

    def tensors(self) -> Matrices:
        """The model as SciPy and NumPy arrays, in the layouts of QuantEcon and pymdptoolbox."""
        from mdpspec.interop.arrays.export import matrices

        with self.locating():
            return matrices(self.built)

    def simulate(
        self,
        policy: PolicyLike | None = None,
        *,
        episodes: int = EPISODES,
        steps: int | None = None,
        seed: int = 0,
        at: At = None,
        traced: int = 1,
        paths: bool = False,
        on_grid: bool = False,
        opponent: PolicyLike | None = None,
        tol: float | None = None,
        seconds: float | None = None,
        engine: Engine = "auto",
    ) -> Simulation:
        """Seeded episodes of the optimum or of a policy, from the start or from `at`.

        The first `traced` are kept step by step; with `paths`, all are. Episodes follow the spec's exact dynamics.
        With `on_grid`, each value is split between grid points instead, as in the model that is solved.
        """
        plan = Plan(episodes, steps, seed, at, traced, paths, on_grid)
        if isinstance(policy, Solution) and self._has_solved(policy) and opponent is None:
            solution = policy.at_step(0)
        else:
            solution = self.solve(policy=policy, opponent=opponent, tol=tol, seconds=seconds, engine=engine)
        from mdpspec.analysis.simulation.run import simulate

        return simulate(solution.result, plan)

    def tradeoff(
        self,
        *,
        minimize: str | Sequence[str] = (),
        maximize: str | Sequence[str] = (),
        gap: float | None = None,
        at_most: int = 200,
        tol: float = Options.tol,
    ) -> Tradeoff:
        """The Pareto front of some named terms, or of one and the objective, whose own name is "objective"."""
        from mdpspec.api.tradeoff import tradeoff

        senses = {"minimize": minimize, "maximize": maximize}
        aims = [
            (sense, name) for sense, names in senses.items() for name in ([names] if isinstance(names, str) else names)
        ]
        return tradeoff(self.built, aims, Options(tol, limits=self.limits), gap, at_most)

    def simplify(
        self, *, leaves: int | None = None, loss: float | None = None, tol: float = Options.tol
    ) -> Simplification:
        """Find a small decision tree: the best with at most so many `leaves`, or the smallest within a `loss`.

        The loss is a share of the optimum's size, and 0.01 by default.
        """
        from mdpspec.api.simplification import simplify

        return simplify(self._written(), leaves, loss, tol)

    def to_gymnasium(
        self,
        *,
        observation: Observation = "vector",
        max_steps: int | None = None,
        strict: bool = False,
        miss_cost: float | None = None,
        render_mode: Literal["ansi", "rgb_array"] | None = None,
        unconstrained: bool = False,
    ) -> Environment:
        """A Gymnasium environment, which builds no state space. It is truncated after `max_steps`.

        An action that is not available gives way to the first that is; with `strict`, it is an error.
        `miss_cost` is charged where an episode ends short of an `until` goal.
        An environment cannot enforce `subject to`, so it is refused unless you ask for the `unconstrained` problem.
        """
        if self.program.is_game:
            raise refusals.GAME.of("an environment")
        refusals.expect_the_mean(self.program.objective.attitude, "an environment")
        if self.program.splitting:
            raise refusals.SPLIT.of("an environment")
        if self.program.objective.conditions and not unconstrained:
            raise refusals.CONSTRAINTS_IN_AN_ENVIRONMENT.of()
        require("gym", "an environment")
        from mdpspec.interop.gymnasium.environment import Environment

        return Environment(
            self.program,
            self.source,
            self.limits,
            observation=observation,
            max_steps=max_steps,
            strict=strict,
            miss_cost=miss_cost,
            render_mode=render_mode,
        )

    def locating(self) -> AbstractContextManager[None]:
        """Gives the errors of a pass their file, and their state by name."""
        return amending(self.located)

    def located(self, diagnostic: Diagnostic) -> Diagnostic:
        if diagnostic.state is None:  # then nothing need be built
            return diagnostic.within(self.source if self.model_source else None)
        return self.built.located(diagnostic)

    def _counting_far_enough(self, policy: PolicyLike) -> tuple[Model, list[Ticket]]:
        """Return a model whose `so_far` tells apart all the totals that matter to a policy, and the policy on it."""
        tickets = self.tickets(policy)
        if not (self.model_source and self.program.objective.cvar and self.horizon is None):
            return self, tickets
        from mdpspec.policy.totals import higher_cap

        cap = higher_cap(self.built, policy.result if isinstance(policy, Solution) else composed_name(policy), tickets)
        return (
            (self, tickets)
            if cap is None
            else Model(replace(self.model_source, counted_to=cap))._counting_far_enough(policy)
        )

    def _against(self, opponent: PolicyLike | None) -> StoredModel:
        """Return the stored model, with the opponent's policy fixed if one is given."""
        if opponent is None:
            return self.built
        given = opponent.result if isinstance(opponent, Solution) else composed_name(opponent)
        with self.locating():
            tickets = tickets_of(opponents_view(self.built), given)
        return with_game(self.built, theirs=tickets[0].policy, their_name=name_of(given))

    def _has_solved(self, solution: Solution) -> bool:
        theirs = solution.result.model
        is_own = theirs.program is self.program if self.model_source else theirs is self.built
        return is_own and not solution.result.is_textbook

    def _written(self) -> Builds:
        if isinstance(self._builds, StoredModel):
            raise refusals.NO_SPEC.of()
        return self._builds


def _announce(found: Iterable[Diagnostic]) -> None:
    for warning in found:
        warnings.warn(warning.render(), SpecWarning, stacklevel=_level_of_the_caller())


def _level_of_the_caller() -> int:
    """The `stacklevel` of the first frame outside this package and the plumbing that it calls itself through."""
    level = 1
    frame: FrameType | None = sys._getframe(level)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("mdpspec", "functools", "contextlib"):
        level, frame = level + 1, frame.f_back
    return level


def policy_files(*policies: PolicyLike | None) -> tuple[Path, ...]:
    """The files that these policies come from."""
    files: list[Path] = []
    for policy in policies:
        if isinstance(policy, Solution):
            files += policy.result.policy_files
        elif isinstance(policy, os.PathLike) or (isinstance(policy, str) and policy.lower().endswith(".csv")):
            files.append(Path(policy).absolute())
    return tuple(files)
