"""Chooses between storing a model's transitions and generating its backup."""

from __future__ import annotations

from contextlib import nullcontext

from mdpspec.builder.builder import StoredBuilder
from mdpspec.builder.explore.buffers import Sizes
from mdpspec.builder.generated.builder import GeneratedBuilder
from mdpspec.builder.shared_code import SharedCode
from mdpspec.builder.tuning import Tuning
from mdpspec.diagnostics import Diagnostic, LimitError, UsageError
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.runtime.gc import gc_paused
from mdpspec.support import progress
from mdpspec.tensors.compiled import Compiled, CompiledGenerated
from mdpspec.tensors.generated import Engine

_NO_ROOM = ("limit-memory", "too-many-choices")


class EngineChoice:
    """Builds one program for either engine. What `auto` means does not depend on what was built before."""

    def __init__(
        self,
        program: Program,
        limits: Limits | None = None,
        tuning: Tuning | None = None,
        shared: SharedCode | None = None,
    ) -> None:
        """Prepare to build. Stored models reuse the `shared` code, if the program is one point of an open program."""
        self._settings = program, limits or Limits(), tuning or Tuning()
        self._shared = shared
        self.auto: Engine = "auto"  # the engine that `auto` stands for, once a build has shown it

    def build(self, engine: Engine) -> Compiled | CompiledGenerated:
        shared = None if engine == "generated" else self._shared
        with gc_paused(), progress.timed("building"):
            with shared.running(self._settings[0]) if shared else nullcontext():
                stored = StoredBuilder(*self._settings, shared)
                generated = GeneratedBuilder(stored)
                if engine == "stored":
                    return self._stored(stored, generated)
                compiled = _stored_if_better(stored, generated) if engine == "auto" else None
            # Nothing is compiled yet if the generated engine was asked for, or if `auto` has chosen it.
            if compiled is None and generated.refusal:
                message = f"the generated engine cannot solve this spec, since {generated.refusal}"
                hint = "leave `--engine` out, and also `--checkpoint` and `--mpi`, which need this engine"
                raise UsageError(Diagnostic("engine", stored.program.objective.span, message, hint))
            if compiled is None and shared:  # a generated backup runs much later, so it cannot share its parameters
                stored.release()
                generated = GeneratedBuilder(StoredBuilder(*self._settings))
            built = compiled or generated.build()
            if engine == "auto":
                self.auto = "stored" if compiled else "generated"
            return built

    def _stored(self, stored: StoredBuilder, generated: GeneratedBuilder) -> Compiled:
        """Build the stored model, and note whether `auto` would have abandoned it for the generated engine."""
        is_outgrown = generated.suits_objective and _is_quicker_generated(stored, generated)

        def watch(sizes: Sizes) -> bool:
            nonlocal is_outgrown
            is_outgrown = is_outgrown or (generated.suits_objective and _is_outgrown(stored, generated, sizes))
            return False

        compiled = stored.build_unless(watch)
        assert compiled
        if self.auto == "auto":
            self.auto = "generated" if is_outgrown else "stored"
        return compiled


def _stored_if_better(stored: StoredBuilder, generated: GeneratedBuilder) -> Compiled | None:
    """Build the stored model, or return None if that is clearly slower or turns out too large.

    A stored model is preferred because it has the better solvers.
    """
    if not generated.suits_objective:
        return stored.build()
    if _is_quicker_generated(stored, generated):
        return None
    try:
        return stored.build_unless(lambda sizes: _is_outgrown(stored, generated, sizes))
    except LimitError as error:
        if error.diagnostics[0].code not in _NO_ROOM or generated.refusal or not generated.fits_memory:
            raise
    return None


def _is_quicker_generated(stored: StoredBuilder, generated: GeneratedBuilder) -> bool:
    """Tell, before any search, whether the generated engine is faster.

    This is known only for a model without a start, since such a model fills its box.
    """
    if stored.program.start is not None:
        return False
    choices = stored.box * sum(family.most_actions for family in stored.dynamics.families)
    if stored.program.time_expanded:
        return choices > stored.tuning.many_timed_choices and not generated.refusal
    return choices > stored.tuning.many_choices_in_lanes and not generated.refusal and generated.plan.lanes > 1


def _is_outgrown(stored: StoredBuilder, generated: GeneratedBuilder, sizes: Sizes) -> bool:
    """Tell whether a search has shown that the model fills enough of its box, and is costly to store."""
    tuning = stored.tuning
    if stored.program.time_expanded:
        in_box = sizes.states - sizes.states_expanded  # the unexpanded states are roughly those of one step
        choices = stored.box * sizes.choices // max(sizes.states_expanded, 1)
        is_costly = choices > tuning.many_timed_choices and 2 * sizes.states < stored.box
    else:
        in_box = sizes.states
        is_costly = sizes.graph_bytes > max(tuning.many_bytes, tuning.many_bytes_of_a_state * sizes.states)
    return is_costly and in_box / generated.size >= tuning.least_share_of_box and not generated.refusal
