"""Chains the passes: from a spec to its program, its tensors and their solution."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal

from mdpspec.analysis.simulation.plan import EPISODES, Plan
from mdpspec.api.engines import Device, engine_for, engine_with, need_of
from mdpspec.api.recipe import Recipe
from mdpspec.api.routes import Routes, ignore
from mdpspec.api.solution import Solution
from mdpspec.diagnostics import Diagnostic, LimitError, Source, ToleranceError, amending
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.policy.convert import PolicyLike, name_of, weights_of
from mdpspec.results.box_model import BoxModel
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.states import At, States
from mdpspec.support.accents import composed_name
from mdpspec.support.files import PathLike
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import wrong_call
from mdpspec.syntax.ast.spec import Spec
from mdpspec.tensors.answer import Method, Options, Weights
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.generated import Engine

if TYPE_CHECKING:
    from mdpspec.analysis.simulation.summary import Simulation
    from mdpspec.api.tradeoff import Tradeoff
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
    return Model(Recipe.from_file(path, limits).given(parameters, objective), warn=True)


def loads(text: str, /, *, objective: str | None = None, limits: Limits = DEFAULT_LIMITS, **parameters: Any) -> Model:
    """The same for a spec's text. The paths of its tables begin at the current folder."""
    recipe = Recipe.from_text(Source("model.mdp", text), ".", limits)
    return Model(recipe.given(parameters, objective), warn=True)


class Model:
    """A checked spec, which is compiled when that is first needed; or tensors that came with no spec.

    With `warn`, warnings are also issued through Python's `warnings`.
    """

    def __init__(self, origin: Recipe | Compiled, name: str = "model", warn: bool = False) -> None:
        self._origin, self._warn = origin, warn
        self.recipe = origin if isinstance(origin, Recipe) else None
        self.limits = self.recipe.limits if self.recipe else DEFAULT_LIMITS
        self._routes: Routes | BuiltModel  # tensors with no spec have only the one
        if isinstance(origin, Recipe):
            self._routes = Routes(origin, _announce if warn else ignore)
            self.name = self._routes.program.name
        else:
            self._routes = BuiltModel(name, origin, self.limits)
            self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._origin, self.name)

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.objective}>"

    @property
    def spec(self) -> Spec:
        """The validated pydantic model, which round-trips through JSON."""
        return self._written().recipe.spec

    @property
    def source(self) -> Source:
        return self._written().recipe.source

    @property
    def program(self) -> Program:
        return self._written().program

    @property
    def parameters(self) -> dict[str, Any]:
        """The value of each `param`, with any override."""
        return {name: given.value for name, given in self.program.parameters.items()} if self.recipe else {}

    @property
    def objective(self) -> str:
        """The objective that was chosen, as it is written."""
        return self.program.objective.text if self.recipe else self.built.objective

    @property
    def noun(self) -> str:
        return self.program.objective.noun if self.recipe else self.built.noun

    @property
    def horizon(self) -> int | None:
        """The number of steps, if the objective limits it."""
        return self.program.objective.horizon if self.recipe else self.built.horizon

    @property
    def has_actions(self) -> bool:
        return self.names().has_actions

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files that it is made from."""
        return self.recipe.inputs if self.recipe else ()

    def inputs_with(self, *policies: PolicyLike | None) -> tuple[Path, ...]:
        """The same with the files of these policies: all that an output must not be written over."""
        return (*self.inputs, *policy_files(*policies))

    @property
    def built(self) -> BuiltModel:
        """The model with its transitions stored, in the form that analyses, reports and exports read."""
        built = self.routed("stored")
        assert isinstance(built, BuiltModel)
        return built

    def routed(self, engine: Engine) -> BuiltModel | BoxModel:
        """The model on the route that an engine takes."""
        if isinstance(self._routes, BuiltModel) and engine != "generated":
            return self._routes
        return self._written().of(engine)

    def share_backups(self, world: Any) -> None:
        """Lets the ranks of this MPI communicator share the generated engine's work."""
        self._written().share_backups(world)

    def names(self, engine: Engine = "auto") -> BuiltModel:
        """The model on that route, to be read only for its names and warnings."""
        routed = self.routed(engine)
        return routed.names if isinstance(routed, BoxModel) else routed

    @property
    def compiled(self) -> Compiled:
        return self.built.compiled

    @property
    def states(self) -> States:
        return self.built.states

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """Those of the spec and of its state space, which this builds."""
        return self.names().warnings

    def with_parameters(self, parameters: Mapping[str, Any], objective: str | None = None) -> Model:
        """The same spec under other parameters. Nothing is parsed or read again."""
        return Model(self._written().recipe.given(parameters, objective))

    def solve(
        self,
        *,
        tol: float = Options.tol,
        method: Method = "auto",
        step: int = 0,
        in_place: bool = False,
        stop_delta: float | None = None,
        stop_norm: Literal["max", "sum"] = "max",
        sweeps: int | None = None,
        from_policy: PolicyLike | None = None,
        trace: bool = False,
        policy: PolicyLike | None = None,
        deterministic: bool = False,
        engine: Engine = "auto",
        device: Device = "cpu",
        checkpoint: PathLike | None = None,
    ) -> Solution:
        """The optimal values and policy, or those of `policy`. The keywords are the options of `mdpspec solve`."""
        policy = composed_name(policy)
        first = None if from_policy is None else self.weights(from_policy)
        first = first(0) if callable(first) else first
        options = Options(tol, method, step, in_place, stop_delta, stop_norm, sweeps, first, trace)
        named = policy if isinstance(policy, str) and self.recipe and policy in self.program.policies else None
        need = need_of(options, is_listed=policy is not None and named is None)
        engine = engine_for(engine_with(engine, device, checkpoint is not None), need)
        if solution := self._generated_solution(engine, options, named, device, checkpoint):
            return solution
        files = policy_files(policy, from_policy)
        if policy is not None:
            weights = self.weights(policy)
            return Solution.solving(
                self.built, options, weights, policy_name=name_of(policy), policy_files=files, recipe=self.recipe
            )
        solution = Solution.optimal(self.built, options, deterministic, policy_files=files, recipe=self.recipe)
        if self._warn:
            _announce(solution.warnings)
        return solution

    def evaluate(self, policy: PolicyLike, **options: Any) -> Solution:
        """The values of a policy: a name, the path of a CSV file, a function from state to action, or a solution."""
        return self.solve(policy=policy, **options)

    def weights(self, policy: PolicyLike) -> Weights:
        """The probability with which a policy takes each choice."""
        with self.locating():
            return weights_of(self.built, composed_name(policy))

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
        tol: float = Options.tol,
        engine: Engine = "auto",
    ) -> Simulation:
        """Seeded episodes of the optimum or of a policy, from the start or from `at`.

        The first `traced` are kept step by step; with `paths`, all are.
        """
        plan = Plan(episodes, steps, seed, at, traced, paths)
        if isinstance(policy, Solution) and self._has_solved(policy):
            solution = policy.at_step(0)
        else:
            solution = self.solve(policy=policy, tol=tol, engine=engine)
        return solution.simulated(plan)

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

    def to_gymnasium(
        self,
        *,
        observation: Observation = "vector",
        max_steps: int | None = None,
        strict: bool = False,
        miss_cost: float | None = None,
        render_mode: Literal["ansi", "rgb_array"] | None = None,
    ) -> Environment:
        """A Gymnasium environment, which builds no state space. It is truncated after `max_steps`.

        An action that is not available gives way to the first that is; with `strict`, it is an error.
        `miss_cost` is charged where an episode ends short of an `until` goal.
        """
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
            return diagnostic.within(self.source if self.recipe else None)
        return self.built.located(diagnostic)

    def _has_solved(self, solution: Solution) -> bool:
        is_own = solution.names.program is self.program if self.recipe else solution.names is self.built
        return is_own and not solution.is_textbook

    def _generated_solution(
        self, engine: Engine, options: Options, policy: str | None, device: Device, checkpoint: PathLike | None
    ) -> Solution | None:
        """`None` where the stored route is to be taken."""
        box = self.routed(engine)
        if not isinstance(box, BoxModel):
            return None
        from mdpspec.api.generated_solution import GeneratedRun

        def solve_stored() -> Solution:
            return self.solve(tol=options.tol, step=options.step, policy=policy, engine="stored")

        run = GeneratedRun(box, self._written().recipe, engine, solve_stored)
        try:
            return run.solve(options, policy, device, checkpoint, is_last_resort=engine == "generated")
        except ToleranceError:
            if engine == "generated":
                raise
        with suppress(LimitError):
            self.routed("stored")
            return None
        return run.solve(options, policy, device, checkpoint, is_last_resort=True)

    def _written(self) -> Routes:
        if isinstance(self._routes, BuiltModel):
            raise wrong_call("no-spec", "this needs a spec, and the model was made from arrays")
        return self._routes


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
            files += policy.policy_files
        elif isinstance(policy, os.PathLike) or (isinstance(policy, str) and policy.lower().endswith(".csv")):
            files.append(Path(policy).absolute())
    return tuple(files)
