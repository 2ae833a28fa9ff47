"""Solves a variant of a result's program, for the same policy and on the same engine."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

from mdpspec.builder import EngineChoice
from mdpspec.ir.program import Program
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.games import opponents_view, with_game
from mdpspec.results.generated_model import GeneratedModel
from mdpspec.results.generated_result import GeneratedResult
from mdpspec.results.result import Result
from mdpspec.results.solving import named_policy
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.compiled import Compiled, CompiledGenerated


def solved_again(result: Result, program: Program) -> Result:
    """Solve `program` for the result's policy, which must be the optimal policy or a named one."""
    model, options, name = result.model, replace(result.plain_options, step=0), result.policy_name
    facts: dict[str, Any] = {field.name: getattr(model, field.name) for field in fields(BuiltModel)}
    facts.update(program=program, builds=None)
    engines = EngineChoice(program, model.limits)
    with model.locating():
        if isinstance(result, GeneratedResult):
            backup = engines.build("generated")
            assert isinstance(backup, CompiledGenerated)
            if found := GeneratedResult.solving(GeneratedModel(backup, **facts), options, name):
                return found
        compiled = engines.build("stored")
        assert isinstance(compiled, Compiled)
        stored = StoredModel(compiled, **facts)
        if result.game and (theirs := result.game.their_name):
            stored = with_game(stored, theirs=named_policy(opponents_view(stored), theirs), their_name=theirs)
        if name is None:
            return StoredResult.optimal(stored, options)
        return StoredResult.solving(stored, options, named_policy(stored, name), policy_name=name)
