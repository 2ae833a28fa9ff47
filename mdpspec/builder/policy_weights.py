"""Finds the choices that a spec's policy, or a property's action, selects in each state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NoReturn, cast

import numpy as np

from mdpspec.builder.codegen.batch_evaluation import Given, compile_expressions, compile_on_keys
from mdpspec.builder.diagnose.replay import Witness
from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.ir.expressions import Expr, Local
from mdpspec.ir.interpreter.interpreter import value_of
from mdpspec.ir.operators import constant, make
from mdpspec.ir.program import Option, Program
from mdpspec.ir.traversal import inputs_of
from mdpspec.limits import Limits
from mdpspec.runtime.arrays import slices
from mdpspec.runtime.kernels import kernel
from mdpspec.tensors.compiled import Compiled, CompiledGenerated
from mdpspec.tensors.generated import GivenPolicy
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets
from mdpspec.tensors.partial_policy import Draft, completed
from mdpspec.tensors.policy import Policy
from mdpspec.tensors.tables import StateTable

_Meant = list[tuple[Floats, Offsets]]  # for each option and state: its weight, and its choice or -1


def policy_weights(program: Program, compiled: Compiled, name: str, options: Sequence[Option]) -> Policy:
    """Work out a spec's policy on a stored model."""
    reads_step = not compiled.time_expanded and program.step in inputs_of(option_expressions(options))
    meaning = _meaning(program, compiled, options, [program.step] if reads_step else [])
    tensors, declared = compiled.tensors, sum(not each.is_internal for each in program.actions)
    forced = np.flatnonzero(compiled.actions.of_choice >= compiled.actions.first[declared])

    def at_step(step: int) -> Draft:
        meant, wrong = meaning({program.step: step}, None, np.arange(tensors.states))
        weights = np.zeros(tensors.choices)
        for weight, choice in meant:
            wrong |= (weight != 0) & (choice < 0)
            weights[choice[choice >= 0]] += weight[choice >= 0]
        weights[forced] = 1.0
        wrong[tensors.graph.first.searchsorted(forced, "right") - 1] = False
        return Draft(weights, wrong & ~tensors.is_terminal)

    def refuse(wrong: Flags, step: int) -> NoReturn:
        refuse_policy(program, compiled.states, name, options, int(wrong.argmax()), step)

    return completed(compiled, at_step, reads_step, refuse)


def generated_policy(program: Program, compiled: CompiledGenerated, options: Sequence[Option]) -> GivenPolicy | None:
    """Work out a spec's policy on a generated model.

    Return None if the policy ever randomises, faults or takes an unavailable action. It must then be evaluated on a
    stored model.
    """
    generated = compiled.generated
    columns_of = compile_on_keys(program, option_expressions(options), keys_hold_step=False, locals_=[program.step])
    reads_step = program.time_expanded or program.step in inputs_of(option_expressions(options))

    @lru_cache(maxsize=1)
    def at_step(step: int) -> Indices | None:
        policy = np.full(generated.box.size, -1, np.int32)
        for part in slices(len(policy)):
            keys = compiled.states_at(np.arange(part.start, part.stop)).keys
            columns, faulted = columns_of(keys, {program.step: step})
            remaining = iter(columns)
            for option in options:
                is_certain = (next(remaining) == 1) & ~faulted
                action = compiled.actions.find(option.action, [next(remaining) for _ in option.arguments])
                np.copyto(policy[part], action, "unsafe", where=is_certain)
        return policy if generated.bellman.offers(policy, step) else None

    if any(at_step(step) is None for step in range((program.objective.horizon or 1) if reads_step else 1)):
        return None
    return GivenPolicy(lambda step: cast(Indices, at_step(step if reads_step else 0)), reads_step)


def compile_choices(
    program: Program, compiled: Compiled, options: Sequence[Option], given_locals: Sequence[Local]
) -> Callable[[Given, Offsets, Offsets], tuple[Offsets, Flags]]:
    """Compile a function that evaluates an action in state `rows[i]`, and finds its choice in `at[i]`, or -1."""
    meaning = _meaning(program, compiled, options, given_locals)

    def choices(given: Given, rows: Offsets, at: Offsets) -> tuple[Offsets, Flags]:
        meant, faulted = meaning(given, rows, at)
        return np.max([choice for _, choice in meant], axis=0), faulted

    return choices


def option_expressions(options: Sequence[Option]) -> list[Expr]:
    """List the expressions for each option's weight and then its arguments. Arguments are 0 where the weight is 0."""
    expressions = []
    for option in options:
        is_meant = make("ne", False, [option.weight, constant(0.0)], None)
        zeros = (constant(0.0 if argument.real else 0) for argument in option.arguments)
        arguments = zip(option.arguments, zeros, strict=True)
        expressions += [option.weight, *(make("if", a.real, [is_meant, a, zero], None) for a, zero in arguments)]
    return expressions


def _meaning(
    program: Program, compiled: Compiled, options: Sequence[Option], given_locals: Sequence[Local]
) -> Callable[[Given, Offsets | None, Offsets], tuple[_Meant, Flags]]:
    columns_of = compile_expressions(program, option_expressions(options), compiled.states, given_locals)

    def meaning(given: Given, rows: Offsets | None, at: Offsets) -> tuple[_Meant, Flags]:
        columns, faulted = columns_of(given, rows)
        meant, remaining = [], iter(columns)
        for option in options:
            weight = next(remaining)
            action = compiled.actions.find(option.action, [next(remaining) for _ in option.arguments])
            choice = np.full(len(weight), -1, np.int64)
            _find_choices(
                np.where(weight != 0, action, -1), at, compiled.tensors.graph.first, compiled.actions.of_choice, choice
            )
            meant.append((weight, choice))
        return meant, faulted

    return meaning


@kernel
def _find_choices(action: Offsets, at: Offsets, first: Indices, of_choice: Indices, found: Offsets) -> None:
    for state in range(len(action)):
        if action[state] >= 0 and at[state] >= 0:
            for choice in range(first[at[state]], first[at[state] + 1]):
                if of_choice[choice] == action[state]:
                    found[state] = choice
                    break


def refuse_policy(
    program: Program, states: StateTable, name: str, options: Sequence[Option], state: int, step: int
) -> NoReturn:
    """Raise the error of a policy that faults in a state, or takes an action that is not available there."""
    witness = Witness(program, Limits(), states, state)
    holds_step = len(states.variables) > len(program.variables)
    interpreter, given = witness.interpreter, {program.step: witness.step if holds_step else step}
    with witness.placing():
        available = interpreter.actions(witness.state, given[program.step])
        meant = [option for option in options if value_of(option.weight, witness.state, given)]
        chosen = [(o.action, tuple(value_of(a, witness.state, given) for a in o.arguments)) for o in meant]
    label = interpreter.label(next(action for action in chosen if action not in available))
    offered = ", ".join([*map(interpreter.label, available[:8]), *["..."] * (len(available) > 8)])
    span = program.policies[name].span if name in program.policies else None
    message = f"the policy `{name}` takes `{label}` where that is not available"
    raise SpecError(witness.place(Diagnostic("policy-unavailable", span, message, f"the actions there are {offered}")))
