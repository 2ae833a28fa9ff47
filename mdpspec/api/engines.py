"""Chooses between the two engines, and solves on the generated one where that can serve."""

from __future__ import annotations

from contextlib import suppress
from typing import get_args

from mdpspec.api.builds import Builds
from mdpspec.diagnostics import LimitError, ToleranceError
from mdpspec.ir.program import Program
from mdpspec.results.generated_model import GeneratedModel
from mdpspec.results.result import Result
from mdpspec.support import refusals
from mdpspec.support.files import PathLike
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.answer import Options
from mdpspec.tensors.generated import Engine


def engine_for(engine: Engine, need: str | None) -> Engine:
    """`need` names something that reads stored transitions, if anything does."""
    if engine not in get_args(Engine):
        raise wrong_call("bad-option", f"there is no engine `{engine}`", suggest(str(engine), get_args(Engine)))
    if need and engine == "generated":
        raise refusals.NO_TRANSITIONS.of(need)
    return "stored" if need else engine


def engine_with(engine: Engine, has_checkpoint: bool, has_ranks: bool = False) -> Engine:
    """Pick the generated engine if several ranks or a checkpoint is asked for, since only it has them."""
    asked = {"`--checkpoint`": has_checkpoint, "`--mpi`": has_ranks}
    wish = next((name for name, is_asked in asked.items() if is_asked), None)
    if wish and engine == "stored":
        raise wrong_call("engine", f"{wish} needs the generated engine", "leave out `--engine stored`")
    return "generated" if wish and engine == "auto" else engine


def need_of(options: Options, is_listed: bool, program: Program | None) -> str | None:
    """Name what a call of `solve` needs stored transitions for. It `is_listed` if it gives a policy state by state."""
    if options.time is not None:
        return "`--time`"
    if is_listed:
        return "a policy that the spec does not declare"
    if options.is_textbook or options.method not in ("auto", "modified-policy-iteration"):
        return "a method of the textbook"
    for name, shown in program.shown.items() if program else ():
        if any(query.kind != "value" or query.policy for query in shown.queries):
            return f"`show {name}`, which reads more than `value(...)`,"
    return None


def generated_result(
    builds: Builds, engine: Engine, options: Options, policy: str | None, checkpoint: PathLike | None
) -> Result | None:
    """Return None where the stored engine is to be used after all."""
    model = builds.of(engine)
    if not isinstance(model, GeneratedModel):
        return None
    from mdpspec.results.generated_result import GeneratedResult
    from mdpspec.solve.generated import Checkpoint

    saved = None
    if checkpoint is not None:
        named_model = f"{builds.model_source.fingerprint()} {model.generated.box.order}"
        saved = Checkpoint(checkpoint, f"{named_model} {policy}" if policy else named_model)
    try:
        result = GeneratedResult.solving(model, options, policy, engine == "generated", saved)
        has_given_up = False
    except ToleranceError:
        if engine == "generated":
            raise
        has_given_up = True  # the next try waits until the error has let go of the vectors
    if has_given_up:
        with suppress(LimitError):
            builds.of("stored")
            return None
        result = GeneratedResult.solving(model, options, policy, is_last_resort=True)
    if result is None:
        engine_for(engine, f"the policy `{policy}`, which draws or is not defined everywhere,")
    return result
