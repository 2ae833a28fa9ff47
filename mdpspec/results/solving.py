"""Asks the solver about a built model, in the user's steps and with errors in the user's names."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import get_args

import numpy as np

from mdpspec.constraints.answer import Constrained, judge
from mdpspec.constraints.errors import cannot_be_met
from mdpspec.constraints.waits import drawn_wait_for_ever, with_waits_ended
from mdpspec.diagnostics import Diagnostic, SpecError, amending
from mdpspec.results.result import Risk
from mdpspec.results.stored_model import StoredModel
from mdpspec.solve import settled, solve, stages
from mdpspec.solve.deadlines.solver import depends_on_the_clock
from mdpspec.support import refusals
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.answer import Answer, Bounded, Method, Options
from mdpspec.tensors.game import Game
from mdpspec.tensors.graph import Floats, Tensors
from mdpspec.tensors.partial_policy import where_defined
from mdpspec.tensors.policy import Policy, Stationary

LOGIT_METHODS = ("auto", "policy-iteration")


def answer_of(model: StoredModel, options: Options, given: Policy | None = None) -> Answer:
    """Find the optimum, or the values of the `given` policy."""
    if options.step and model.real_horizon is not None:
        raise wrong_call("bad-step", "a horizon in real time has no numbered steps", "use `--time`")
    validate(options, model.horizon)
    validate_time(model, options.time)
    if model.compiled.observed:  # Its tensors hide nothing, so their answer would be that of another model.
        raise refusals.HIDDEN.of("this")
    if game := model.compiled.game:
        return _answer_of_game(model, game, options)
    if given is None and model.criterion.logit and (options.is_textbook or options.method not in LOGIT_METHODS):
        raise refusals.LOGIT.of("a method of the textbook")
    if (options.is_textbook or options.method != "auto") and depends_on_the_clock(model.compiled.tensors, given):
        message = "a deadline in real time has its own method, so `--method` and the textbook's sweeps do not apply"
        raise wrong_call("bad-options", message)
    is_plain_optimum = (
        given is None
        and model.horizon is None
        and not model.has_deadline
        and options.method == "auto"
        and not options.is_textbook
    )
    warm_start, states = model.warm_start if is_plain_optimum else None, model.compiled.states.keys
    with model.locating():
        guess = warm_start.guess(states) if warm_start else None
        answer = solve(model.compiled.tensors, solver_options(model, options), given, guess=guess)
        _expect_start_value(model, answer)
    if warm_start:
        warm_start.remember(states, answer)
    return where_defined(answer, given, options.step)


def stages_of_model(model: StoredModel, options: Options, given: Policy | None) -> Iterator[Answer]:
    """With a horizon, yield the answer at each step from the last to the first."""
    tensors, game = model.compiled.tensors, model.compiled.game
    if game:
        from mdpspec.solve.games.horizon import game_stages

    answers = game_stages(tensors, game, options) if game else stages(tensors, options, given)
    for step, answer in zip(reversed(range(tensors.criterion.horizon or 0)), answers, strict=True):
        yield defined_part(model, answer, given, step)


def settled_answer(model: StoredModel, options: Options, given: Policy | None, rough: Answer) -> Answer:
    """Settle the decisions and the bias that a large model leaves open until they are asked for."""
    with model.locating():
        answer = settled(model.compiled.tensors, options, given, rough)
    return defined_part(model, answer, given, options.step)


def defined_part(model: StoredModel, answer: Answer, given: Policy | None, step: int) -> Answer:
    game = model.compiled.game
    for policy in [each for _, each in game.fixed_policies] if game else [given]:
        answer = where_defined(answer, policy, step)
    return answer


def _answer_of_game(model: StoredModel, game: Game, options: Options) -> Answer:
    from mdpspec.solve.games.solver import solve_game

    if options.is_textbook or options.method != "auto":
        raise refusals.GAME.of("a method of the textbook")
    with model.locating():
        answer = solve_game(model.compiled.tensors, game, solver_options(model, options))
        _expect_start_value(model, answer)
    return defined_part(model, answer, None, options.step)


def constrained_optimum(model: StoredModel, options: Options, deterministic: bool) -> Constrained:
    from mdpspec.constraints.optimise import solve_constrained  # which loads SciPy's optimisers

    assert model.program
    validate(options, model.horizon)
    if options.is_textbook:
        raise refusals.SWEEPS_UNDER_CONSTRAINTS.of()
    span = model.program.objective.span
    with model.locating(), amending(lambda diagnostic: replace(diagnostic, span=diagnostic.span or span)):
        return solve_constrained(model.compiled, model.conditions, replace(options, step=0), deterministic)


def optimum_under_cvar(model: StoredModel, options: Options) -> tuple[Policy, Answer, Risk] | None:
    from mdpspec.results.risk.cvar import least_risk

    validate(options, model.horizon)
    if options.is_textbook or options.method != "auto":
        raise refusals.CVAR.of("a method of the textbook")
    with model.locating():
        return least_risk(model, options)


def expect_one_policy(model: StoredModel) -> None:
    """Refuse `subject to` where the best action may change at any moment."""
    tensors = model.compiled.tensors
    if (has_choice := np.diff(tensors.graph.first[: tensors.states + 1]) > 1).any():
        message = "`subject to` cannot be optimised up to a deadline, and {state} has a choice of actions"
        hint = "give a `--policy` to evaluate, or give every step a `duration`"
        with model.locating():
            raise SpecError(Diagnostic("real-horizon", None, message, hint, state=int(has_choice.argmax())))


def expect_conditions_met(model: StoredModel, totals: Sequence[Bounded | str], tol: float) -> None:
    """Refuse a model whose only policy breaks a condition. `totals` are those of its terms in the start's states."""
    assert model.start
    figures = {
        name: None
        if isinstance(total, str)
        else (float(model.start[1] @ total.values), float(model.start[1] @ total.errors))
        for name, total in zip(model.measures, totals, strict=True)
    }
    for condition, status in zip(model.conditions, judge(model.conditions, figures, tol), strict=True):
        if not status.met:
            with model.locating():
                raise cannot_be_met([condition], [math.nan if status.slack is None else status.slack], False, False)


def solver_options(model: StoredModel, options: Options) -> Options:
    """A time-expanded model holds all its steps at once."""
    return replace(options, step=0) if model.compiled.time_expanded else options


def validate(options: Options, horizon: int | None) -> None:
    for name, size in [("tol", options.tol), ("stop-delta", 1 if options.stop_delta is None else options.stop_delta)]:
        if not (isinstance(size, Real) and 0 < float(size) < math.inf):
            raise wrong_call("bad-option", f"`{name}` must be a positive number, and is {size}")
    for name, number in [("sweeps", options.sweeps or 0), ("step", options.step)]:
        if not (isinstance(number, Integral) and number >= 0):
            raise wrong_call("bad-option", f"`{name}` must be a whole number from 0, and is {number}")
    for name, word, known in [
        ("method", options.method, get_args(Method)),
        ("stop-norm", options.stop_norm, ("max", "sum")),
    ]:
        if word not in known:
            raise wrong_call("bad-option", f"there is no {name} `{word}`", suggest(str(word), known))
    if options.step > (horizon or 0):
        reason = "the objective has no horizon" if horizon is None else f"the horizon is {horizon}"
        raise wrong_call("bad-step", f"there is no step {options.step}: {reason}")


def validate_time(model: StoredModel, time: float | None) -> None:
    if time is None:
        return
    if model.real_horizon is None and not model.clock:
        raise wrong_call("bad-option", "`time` needs a horizon in real time, or a spec that reads the clock")
    if not (isinstance(time, Real) and 0 <= time < (model.real_horizon or math.inf)) and time != 0:
        end = "" if model.real_horizon is None else f", and before the horizon, which is {model.real_horizon:g}"
        raise wrong_call("bad-option", f"`time` must be a number from 0{end}, and is {time}")
    if time and not len(model.at_time(time)):
        raise wrong_call(
            "bad-option", f"no decision can fall at time {time:g}", "pick a time at which a step can begin"
        )


def named_policy(model: StoredModel, name: str) -> Policy:
    if model.program and name in model.program.policies:
        from mdpspec.builder import policy_weights

        return policy_weights(model.program, model.compiled, name, model.program.policies[name].options)
    if name == "uniform":
        return Stationary(_uniform(model.compiled.tensors))
    known = [*(model.program.policies if model.program else ()), "uniform"]
    raise wrong_call("unknown-policy", f"there is no policy `{name}`", suggest(name, known))


def _uniform(tensors: Tensors) -> Floats:
    counts = np.diff(tensors.graph.first[: tensors.states + 1])
    return 1.0 / np.repeat(counts, counts)


def model_for(model: StoredModel, given: Policy | None) -> StoredModel:
    """Return the model in which to follow a policy. It differs only if the policy draws a wait that never ends."""
    loops = None if given is None or model.real_horizon is not None else drawn_wait_for_ever(model.compiled, given)
    return model if loops is None else replace(model, compiled=with_waits_ended(model.compiled, loops))


def _expect_start_value(model: StoredModel, answer: Answer) -> None:
    """A random start can risk both infinities where no state does."""
    if model.compiled.start:
        indices = model.compiled.start[0]
        gaining, losing = (indices[answer.values[indices] == infinity] for infinity in (np.inf, -np.inf))
        if len(gaining) and len(losing):
            message = "the value of `start` is undefined: it risks both {state}, worth inf, and a state worth -inf"
            hint = "add a `discount` or a `horizon`, or leave `start` out to see each state's value"
            raise SpecError(Diagnostic("both-infinities", None, message, hint, state=int(gaining[0])))
