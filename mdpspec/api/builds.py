"""Builds a checked spec for each engine, at most once."""

from __future__ import annotations

import time
import weakref
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from mdpspec.api.model_source import ModelSource
from mdpspec.diagnostics import Diagnostic, in_source
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.generated_model import GeneratedModel
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.warm_start import WarmStart
from mdpspec.support.caching import cached_property
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.generated import Engine, Generated

if TYPE_CHECKING:
    from mdpspec.builder import SharedCode


class Reused:
    """The parts that models share when they differ only in the values of open parameters."""

    def __init__(self, program: Program, limits: Limits) -> None:
        self.program = program
        self.warm_start = WarmStart()
        self._limits = limits

    @cached_property
    def code(self) -> SharedCode:
        from mdpspec.builder import SharedCode  # The builder is slow to import.

        return SharedCode(self.program, self._limits)


class Builds:
    def __init__(
        self,
        model_source: ModelSource,
        announce: Callable[[Iterable[Diagnostic]], None],
        program: Program | None = None,
        reused: Reused | None = None,
    ) -> None:
        """Check the spec, unless its `program` is known. `announce` is given its warnings, then those of its states."""
        began = time.perf_counter()
        with in_source(model_source.source):
            self.program = program or model_source.check()
        self.model_source, self._announce, self._reused = model_source, announce, reused
        self._built: dict[Engine, BuiltModel] = {}
        self._checking_seconds = time.perf_counter() - began
        wanted = (each for each in self.program.warnings if each.code not in model_source.ignored)
        announce(each.within(model_source.source) for each in wanted)

    def of(self, engine: Engine) -> BuiltModel:
        engine = self._choice.auto if engine == "auto" else engine
        if engine in self._built:
            return self._built[engine]
        built = self._build(engine)
        return self._built.setdefault(self._choice.auto if engine == "auto" else engine, built)

    def share_backups(self, world: Any) -> None:
        """Share the generated engine's work among the ranks of this MPI communicator, which must be serving."""
        from mdpspec.solve.generated.ranks import on_ranks

        with in_source(self.model_source.source):
            generated = on_ranks(world, self._generated)
        self._built["generated"] = cast(GeneratedModel, self.of("generated")).running(generated)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the source. The receiving process checks and builds it again, and repeats no warning."""
        return Builds, (self.model_source, ignore)

    @cached_property
    def _choice(self) -> Any:
        from mdpspec.builder import EngineChoice  # The builder is slow to import.

        return EngineChoice(self.program, self.model_source.limits, shared=self._reused.code if self._reused else None)

    def _generated(self) -> Generated:
        return cast(GeneratedModel, self.of("generated")).generated

    def _build(self, engine: Engine) -> BuiltModel:
        given, began = self.model_source, time.perf_counter()
        with in_source(given.source):
            compiled = self._choice.build(engine)
        built = (StoredModel if isinstance(compiled, Compiled) else GeneratedModel)(
            compiled,
            name=self.program.name,
            limits=given.limits,
            program=self.program,
            source=given.source,
            builds=_Link(self),
            overridden=frozenset(given.overrides),
            inputs=given.inputs,
            compile_seconds=self._checking_seconds + time.perf_counter() - began,
            ignored=given.ignored,
        )
        if self._reused and isinstance(built, StoredModel):
            built = replace(built, warm_start=self._reused.warm_start)
        if not self._built:
            self._announce(built.wanted(built.state_warnings))
        return built


class _Link:
    """A weak reference from a model to its builds, so that a model's memory is freed as soon as it is dropped."""

    def __init__(self, builds: Builds) -> None:
        self.program, self._model_source, self._builds = builds.program, builds.model_source, weakref.ref(builds)

    def of(self, engine: Engine) -> BuiltModel:
        return (self._builds() or Builds(self._model_source, ignore, self.program)).of(engine)

    def __reduce__(self) -> tuple[Any, ...]:
        return _link_to, (self._model_source,)


def _link_to(model_source: ModelSource) -> _Link:
    return _Link(Builds(model_source, ignore))


def ignore(_: Iterable[Diagnostic]) -> None:
    """Discard warnings. This is the `announce` of a model that issues none."""
