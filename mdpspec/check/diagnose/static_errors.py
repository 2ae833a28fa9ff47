"""The wording of the checker's errors and warnings.

A function returns an exception if its mistake stops the evaluation of the current expression. It returns a `Diagnostic`
if checking goes on after the mistake.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mdpspec.check.diagnose.phrases import Place, counted, listing, on_line, with_article
from mdpspec.diagnostics import Diagnostic, Span, SpecError, UsageError, did_you_mean
from mdpspec.tensors.names import Array, show

MOST_SHOWN = 25
_SORTS = {
    "int": "an integer",
    "real": "a real number",
    "bool": "true or false",
    "symbol": "a symbol",
    "action": "an action",
    "row": "a table's row",
    "collection": "a collection",
    "distribution": "a distribution",
    "scalar": "a number, a Boolean or a symbol",
    "scalars": "a number, a Boolean, a symbol or a tuple of those",
    "constant": "a number, a Boolean, a symbol or a collection",
    None: "anything",
}
_DRAW_FIRST = "draw from it first, as in `d ~ poisson(3)`, and use `d`; or read it with `mean`, `pmf` or `cdf`"
_ROUND = "make it whole with `floor`, `ceil` or `round`; `/` always gives a real, and `//` divides integers"
_FROM_OTHER_LANGUAGES = {
    "True": "write `true`",
    "False": "write `false`",
    "PI": "write `pi`",
    "inf": "rewards must be finite; to forbid an action, give it a `when`",
    "range": "write a range as `0..n - 1`; both ends are included",
    "pow": "write `x ** y`",
    "mod": "write `x % y`",
    "ln": "write `log`",
    "int": "write `floor`, `ceil` or `round`",
    "random": "chance is written as a draw, such as `heads ~ bernoulli(0.5)`",
    "exponential": "a waiting time is written as an `event` with a `rate`",
    "gamma": "states are discrete: write `rounded_gamma(mean, sd)`",
    "count": "`sum` counts what is true, and `len` counts entries",
}


def _error(code: str, span: Place, message: str, hint: str | None = None) -> SpecError:
    return SpecError(Diagnostic(code, span, message, hint))


def sort_text(sort: Any) -> str:
    if isinstance(sort, Array):
        return f"a list of {counted(len(sort), 'value')}" + (f", each {sort_text(sort[0])}" if sort else "")
    if isinstance(sort, tuple):
        return f"a tuple ({', '.join(sort_text(part) for part in sort)})"
    return "a Boolean" if sort == "bool" else _SORTS[sort]


def _conversion(wanted: Any, sort: Any) -> str | None:
    if sort == "distribution":
        return _DRAW_FIRST
    if sort == "row":
        return "name a column, as in `cars[age].price`"
    if (wanted, sort) == ("int", "real"):
        return _ROUND
    if wanted == "bool" and sort in ("int", "real"):
        return "compare it with something, as in `n > 0`"
    if wanted in ("int", "real", "bool") and sort == "collection":
        return "index it, as in `stock[1]`, or use a function such as `sum`, `any` or `len`"
    if wanted == "collection" and sort == "int":
        return "write a range, such as `1..n`"
    return None


# Collecting mistakes


def placed(mistake: Diagnostic, span: Place) -> Diagnostic:
    return mistake if mistake.span or mistake.source else replace(mistake, span=span)


def reported() -> SpecError:
    """Build an empty error, which abandons something whose mistake has already been reported."""
    return SpecError()


def faulty(faulting: Any) -> SpecError:
    """Build the error for a fault in a value that must be constant."""
    return SpecError(faulting.fault) if faulting.fault else reported()


def in_order(mistakes: Iterable[Diagnostic], doubts: Sequence[str]) -> list[Diagnostic]:
    """Sort mistakes by their position, and keep the first `MOST_SHOWN`.

    `doubts` explain why some columns of tables were read as symbols. They are added as notes to the type errors that
    mention a symbol.
    """
    ordered = sorted(mistakes, key=lambda each: (each.source is None, each.span is None, each.span or ()))
    shown = [
        replace(each, notes=(*each.notes, *doubts)) if each.code == "wrong-type" and "symbol" in each.message else each
        for each in ordered[:MOST_SHOWN]
    ]
    if more := len(ordered) - len(shown):
        shown[-1] = replace(shown[-1], notes=(*shown[-1].notes, f"{counted(more, 'more error')} not shown"))
    return shown


# Names


def unknown(role: str, name: str, span: Place, known: Iterable[str]) -> Diagnostic:
    return Diagnostic("unknown-name", span, f"there is no {role} called `{name}`", did_you_mean(name, known))


def unknown_name(
    name: str,
    span: Place,
    known: Iterable[str],
    *,
    after_slashes: bool,
    key: bool,
    in_show: bool,
    elsewhere: Place,
    action: str | None,
    function: Sequence[str] | None,
) -> Diagnostic:
    hint = did_you_mean(name, known)
    if elsewhere:
        hint = f"the `{name}`{on_line(elsewhere)} is known only from there to the end of its block"
    elif action and not hint:
        hint = f"it is an argument of `{action}`, known only there and in rules whose actions all have it"
        if in_show:
            hint = f"it is an argument of `{action}`: add `measure chosen: {name}` there, and show `expected(chosen)`"
    elif function:
        hint = f"it is a function: write `{name}({', '.join(function)})`"
    elif name in _FROM_OTHER_LANGUAGES:
        hint = _FROM_OTHER_LANGUAGES[name]
    elif key and not hint:
        hint = f'only a list in braces, such as `{{{name}, ...}}`, declares symbols; elsewhere write `"{name}"`'
    if after_slashes:
        hint = "; ".join(filter(None, [hint, "`//` divides, and a comment starts with `#`"]))
    return Diagnostic("unknown-name", span, f"`{name}` is not declared", hint)


def unknown_function(name: str, span: Place, known: Iterable[str], role: str | None) -> Diagnostic:
    if role:
        hint = "to index a collection write `[...]`, and to multiply write `*`"
        return Diagnostic("bad-call", span, f"`{name}` is {with_article(role)}, not a function", hint)
    mistake = unknown("function", name, span, known)
    return replace(mistake, hint=_FROM_OTHER_LANGUAGES.get(name, mistake.hint))


def declared_twice(name: str, span: Place, role: str, first: Place) -> Diagnostic:
    message = f"`{name}` is already the name of {with_article(role)}{on_line(first)}"
    return Diagnostic("declared-twice", span, message, "rename one of them")


def symbol_taken(name: str, span: Place, role: str, first: Place) -> Diagnostic:
    hint = "names in braces declare symbols: rename one of them, or write `[...]` for a list of values"
    return replace(declared_twice(name, span, role, first), hint=hint)


def only_one(what: str, span: Place, first: Place) -> Diagnostic:
    return Diagnostic("declared-twice", span, f"there is already `{what}`{on_line(first)}", "a spec has at most one")


def cycle(members: Mapping[str, Place], function: bool) -> Diagnostic:
    names = [f"`{name}`" for name in members]
    first = min(range(len(names)), key=lambda place: list(members.values())[place] or ()) if len(names) < 100 else 0
    names = [*names[first:], *names[: first + 1]]
    route = " needs ".join(names if len(names) < 9 else [*names[:4], "...", *names[-3:]])
    hint = "a function may not call itself; write the repetition with `sum`, `product` or a list" if function else None
    return Diagnostic("cycle", list(members.values())[first], f"{names[0]} is defined by itself: {route}", hint)


def unused(name: str, role: str, span: Place) -> Diagnostic:
    role = {"`let`": "name", "draw": "drawn name"}.get(role, role)
    hint = f"remove it, or call it `_{name}` to keep it without this warning"
    return Diagnostic("unused-name", span, f"the {role} `{name}` is never used", hint, level="warning")


def unused_discount(name: str, role: str, span: Place, is_rate: bool) -> Diagnostic:
    clause = f"discount 1 / (1 + {name})" if is_rate else f"discount {name}"
    hint = f"a name alone discounts nothing: if that is what it is for, write `{clause}` in the objective"
    return replace(unused(name, role, span), hint=hint)


def argument_count(name: str, parameters: Sequence[str], given: int, span: Place, optional: int = 0) -> Diagnostic:
    fewest = f"{len(parameters) - optional} to " if optional else ""
    message = f"`{name}` takes {fewest}{counted(len(parameters), 'argument')}, but is given {given}"
    hint = f"write `{name}({', '.join(parameters)})`" if parameters else None
    if name == "normal" and parameters == ("mean", "sd", "n"):
        hint = f"{hint} for `n` points that stand for it, or `rounded_normal(mean, sd)` for whole numbers"
    if parameters == ("collection",) and given > 1:
        hint = f"give it one collection, as in `{name}([a, b])` or `{name}(1..6)`"
    return Diagnostic("bad-call", span, message, hint)


def not_called(name: str, parameters: Sequence[str], span: Place) -> Diagnostic:
    return Diagnostic("bad-call", span, f"`{name}` needs its arguments", f"write `{name}({', '.join(parameters)})`")


def named_argument(name: str, span: Place) -> Diagnostic:
    hint = "give them in order; to compare, write `==`"
    return Diagnostic("bad-call", span, f"the arguments of `{name}` have no names", hint)


def value_arguments(span: Place) -> Diagnostic:
    message = "`value` takes a policy's name, changes to the state, or both"
    return Diagnostic("bad-call", span, message, "write `value()`, `value(age = 0)` or `value(timid, age = 0)`")


# What may stand where


def prime_on(name: str, role: str, span: Place) -> Diagnostic:
    return Diagnostic(
        "misplaced-prime",
        span,
        f"only a state variable has a next value, and `{name}` is {with_article(role)}",
        "leave out the `'`",
    )


def misplaced(what: str, slot: str, name: str, span: Place, through: tuple[str, Place] | None = None) -> Diagnostic:
    """Build the error for a prime, `step`, `so_far` or a query in a place where it cannot be read.

    If it is read indirectly, `through` holds the name that reads it and the span at which that name does so.
    """
    if what == "prime":
        code, written, reason = "misplaced-prime", f"`{name}'`", "primes belong in bodies and step rewards"
        hint = "`start` sets and reads variables without primes" if slot == "start" else f"read `{name}` here"
        if slot == "waiting":
            reason, hint = "this reads the state in which time passes", f"read `{name}`, which the action has set"
    elif what in ("step", "time"):
        code, written, hint = "misplaced-step", f"`{what}`", None
        reason = f"obstacles are the same at every {what}" if slot == "obstacle" else "this must be a constant"
    elif what == "so_far":
        code, written, reason = "misplaced-total", "`so_far`", "only a policy, a property or a `show` can read it"
        hint = "if the model itself depends on the total, keep that in a state variable"
    else:
        code, written, hint = "misplaced-query", f"`{name}(...)`", None
        reason = "it belongs in a `show`" if what == "expected" else "it belongs in a property or a `show`"
    if through:
        return Diagnostic(
            code, span, f"`{through[0]}` reads {written}{on_line(through[1])}, so it cannot be used here: {reason}"
        )
    return Diagnostic(code, span, f"{written} cannot be used here: {reason}", hint)


def missing_prime(name: str, sign: str, span: Place) -> Diagnostic:
    message = f"`{name}` is the value before the step, which cannot be changed"
    return Diagnostic("missing-prime", span, message, f"set the next value, with a prime: `{name}' {sign} ...`")


def not_settable(
    name: str, span: Place, role: str | None, primed: bool, drawn: bool, states: Iterable[str]
) -> Diagnostic:
    if role:
        message = f"`{name}` is {with_article(role)}, and only a state variable can be set"
        hint = f"for a value that changes from step to step, write `state {name} in ...` in place of its declaration"
        hint = hint if primed else "a name keeps its value; give the new value a new name with `let`"
        return Diagnostic("not-settable", span, message, hint)
    local = (
        f"to draw into a local name, write `{name} ~ ...`" if drawn else f"for a local name, write `let {name} = ...`"
    )
    if name == "duration" and not primed:
        local = "to say how long the step takes, leave out the `=`, as in `duration 2`"
    hint = did_you_mean(name, states) or (f"declare it with `state {name} in ...`" if primed else local)
    return Diagnostic("not-settable", span, f"there is no state variable called `{name}`", hint)


def bad_target(span: Place) -> Diagnostic:
    return Diagnostic("not-settable", span, "a plain name is needed here")


def not_in_start(word: str, span: Place) -> SpecError:
    return _error("misplaced-statement", span, f"`{word}` cannot stand in `start`, which only sets the first state")


def after_end(span: Place, end: Place, in_loop: bool = False) -> Diagnostic:
    where = ", in an earlier round of the loop" if in_loop else ""
    hint = "`end` ends the episode, not the body: put this in an `else`, or move it before the `end`"
    return Diagnostic("after-end", span, f"this statement would still run after the `end`{on_line(end)}{where}", hint)


def start_incomplete(names: Sequence[str], span: Place) -> Diagnostic:
    hint = f"`start` sets every variable: add `{names[0]} = ...` or `{names[0]} ~ ...`"
    return Diagnostic("start-unset", span, f"`start` does not set {listing(f'`{name}`' for name in names)}", hint)


def read_before_set(name: str, span: Place) -> Diagnostic:
    return Diagnostic("start-unset", span, f"`start` reads `{name}` before it sets it", "set it first")


def dynamic_loop(span: Place) -> SpecError:
    hint = "go through every value that it could hold, and put an `if` inside"
    return _error("not-constant", span, "`for` needs a constant collection, but this depends on the state", hint)


def not_constant(role: str, span: Place) -> SpecError:
    return _error("not-constant", span, f"{role} must be constant, but this depends on the state")


# Types


def wrong_sort(role: str, wanted: Any, sort: Any, span: Place) -> SpecError:
    needed = {"real": "a number", "bool": "true or false"}.get(wanted) or sort_text(wanted)
    return _error(
        "wrong-type", span, f"{role} must be {needed}, but this is {sort_text(sort)}", _conversion(wanted, sort)
    )


def wrong_assignment(name: str, kind: str, sort: Any) -> SpecError:
    hint = "to draw from a map of probabilities, write `~` for `=`" if sort == "collection" else _conversion(kind, sort)
    return _error("wrong-type", None, f"`{name}` holds {sort_text(kind)}, but is set to {sort_text(sort)}", hint)


def wrong_cells(name: str, cells: int, sort: Any, length: int | None, span: Place) -> SpecError:
    given = f"has {length:,}" if length is not None else f"is {sort_text(sort)}"
    given = "has a length that depends on the state" if length is None and sort == "collection" else given
    message = f"`{name}` needs a list of {counted(cells, 'value')} here, one for each cell, but this {given}"
    return _error("wrong-type", span, message, f"write `[... for i in ...]`, or name one cell, as in `{name}[i]`")


def only_drawn(span: Place) -> SpecError:
    message = "`multinomial` can only be drawn from, as in `counts ~ multinomial(n, probabilities)`"
    return _error("wrong-type", span, message, "each count on its own is `binomial(n, p)`")


def mixed_sorts(one: Any, other: Any) -> SpecError:
    hint = _DRAW_FIRST if "distribution" in (one, other) else None
    return _error(
        "wrong-type",
        None,
        f"these must have one type, but one is {sort_text(one)} and another {sort_text(other)}",
        hint,
    )


def mixed_collections(what: str) -> SpecError:
    return _error(
        "wrong-type",
        None,
        f"the state cannot choose between {what}",
        "index each of them, and choose between the results",
    )


def not_a_list(what: str, span: Place) -> SpecError:
    hints = {
        "an array": "to add arrays, write `[a[i] + b[i] for i in ...]`; to join one, list it as `[each for each in a]`",
        "a map": "to join its keys, list them as `[key for key in m]`",
    }
    hint = hints.get(
        what, "put one item in brackets and a range in parentheses, as in `[0] + (5..9)`; or index the list"
    )
    return _error("wrong-type", span, f"`+` adds numbers or joins lists, but cannot join a list and {what}", hint)


def incomparable(one: Any, other: Any) -> SpecError:
    hint = next(filter(None, (_conversion("int", sort) for sort in (one, other) if sort != "real")), None)
    return _error("wrong-type", None, f"{sort_text(one)} cannot be compared with {sort_text(other)}", hint)


def wrong_key(sought: Any, held: Any) -> SpecError:
    return _error("wrong-type", None, f"{sort_text(sought)} is looked for, but each entry is {sort_text(held)}")


def index_count(name: str, wanted: int, given: int, span: Place, of_table: bool = False) -> SpecError:
    message = f"`{name}` takes {counted(wanted, 'index', 'indices')}, but is given {given}"
    hint = f"a column is picked in a second bracket, as in `{name}[row][column]`"
    return _error("wrong-type", span, message, hint if of_table and given == wanted + 1 else None)


def many_indices(name: str, span: Place) -> SpecError:
    hint = "declare several arrays, or fold two indices into one, as in `i * N + j`"
    return _error("wrong-type", span, f"`{name}` has more than two indices, which is the most an array takes", hint)


def cannot_unpack(size: int, sort: Any, span: Place) -> SpecError:
    return _error("wrong-type", span, f"this needs a tuple of {counted(size, 'value')}, but is given {sort_text(sort)}")


def set_to_distribution(target: str, span: Place) -> SpecError:
    return _error(
        "missing-draw", span, "`=` needs a value, but this is a distribution", f"draw from it: `{target} ~ ...`"
    )


def no_distribution(role: str, sort: Any, span: Place, reals: Sequence[Any] = ()) -> SpecError:
    wanted = "a map from outcomes to weights" if "weighted" in role else "a distribution"
    hint = "for equal chances, write `uniform(...)` around it" if sort == "collection" else None
    if reals:
        pairs = (f"{place}: {show(each) if isinstance(each, float) else '...'}" for place, each in enumerate(reals))
        hint = f"give each probability its outcome, as in `{{{listing(pairs, 4)}}}`; or, {hint}"
    hint = "write `weighted({a: 3, b: 1})`" if "weighted" in role else hint
    hint = hint or ("to set a value, write `=` for `~`" if "~" in role else None)
    return _error("not-a-distribution", span, f"{role} must be {wanted}, but this is {sort_text(sort)}", hint)


def outside_domain(name: str, symbol: str, members: Sequence[Any], span: Place) -> SpecError:
    message = f"`{name}` can never be `{symbol}`: its values are {listing(members)}"
    return _error("symbol-outside-domain", span, message, did_you_mean(symbol, members))


# Declarations


def empty_domain(name: str, members: Sequence[Any], span: Place) -> SpecError:
    if not isinstance(members, range):
        return _error("bad-domain", span, f"the domain of `{name}` is empty")
    message = f"the domain of `{name}`, {members.start}..{members.stop - 1}, is empty"
    hint = f"a range runs from its smallest value to its largest, as in `{members.stop - 1}..{members.start}`"
    return _error("bad-domain", span, message, hint)


def bad_domain(role: str, sort: Any, span: Place) -> SpecError:
    message = f"{role} must hold numbers, Booleans or symbols, but holds {sort_text(sort)}"
    return _error("bad-domain", span, message, "declare one variable for each part")


def infinite_member(role: str, span: Place) -> SpecError:
    return _error("bad-domain", span, f"{role} holds a number that is not finite")


def bad_grid(name: str, falling: tuple[float, float] | None, span: Place) -> SpecError:
    if falling:
        message = f"the grid of `{name}` must rise, but {show(falling[1])} follows {show(falling[0])}"
        return _error("bad-domain", span, message, "list the points from the smallest to the largest")
    message = f"the grid of `{name}` needs two points or more"
    return _error("bad-domain", span, message, "write a list, or `linspace(low, high, n)`")


def range_of_reals(span: Place) -> SpecError:
    hint = f"for a list of reals, add a step, as in `0..1 by 0.1`; or {_ROUND}"
    note = (
        "`A..B` is an interval of probabilities only in `bernoulli(A..B)`, in a map that is drawn from, and in `chance`"
    )
    message = "each end of a range must be an integer, but this is a real number"
    return SpecError(Diagnostic("wrong-type", span, message, hint, (note,)))


def endless_range(span: Place) -> SpecError:
    hint = "limit its end with `min`"
    return _error("not-constant", span, "this range of reals has no bound on its length", hint)


def repeated_member(role: str, member: Any, span: Place) -> SpecError:
    return _error("bad-domain", span, f"`{show(member)}` is listed twice in {role}")


def no_such_parameter(name: str, known: Sequence[str], declared: bool) -> Diagnostic:
    hint = did_you_mean(name, known) or (f"its parameters are {listing(known, 20)}" if known else "it has none")
    hint = "only a name declared with `param` can be set" if declared else hint
    return Diagnostic("unknown-parameter", None, f"the spec has no parameter `{name}`", hint)


def bad_override(name: str, reason: str) -> UsageError:
    return UsageError(Diagnostic("bad-parameter", None, f"the value given for `{name}` is not legal: {reason}"))


def not_among(name: str, value: Any, choices: Sequence[str], given: bool, span: Place) -> SpecError | UsageError:
    message = f"`{name}` is `{show(value)}`, but must be one of {listing(choices)}"
    return (UsageError if given else SpecError)(
        Diagnostic("bad-parameter", span, message, did_you_mean(show(value), choices))
    )


def no_such_column(path: str, name: str, header: Sequence[str], span: Place) -> Diagnostic:
    hint = did_you_mean(name, header) or f"its columns are {listing(filter(None, header), 12)}"
    return Diagnostic("unknown-column", span, f"`{path}` has no column `{name}`", hint)


# Objectives


def no_objective(has_actions: bool, last: Place) -> Diagnostic:
    example = (
        "`maximize reward discount 0.9` or `minimize cost until ...`" if has_actions else "`expect reward discount 0.9`"
    )
    end = Span(last.end_line, last.end_column, last.end_line, last.end_column + 1) if last else Span(1, 1, 1, 2)
    return Diagnostic("no-objective", end, "the spec has no objective", f"add a line such as {example}")


def several_objectives(span: Place, first: Place) -> Diagnostic:
    hint = "keep one, or give each a name, as in `objective profit: maximize reward`, and pick one with `--objective`"
    return Diagnostic("several-objectives", span, f"there is already an objective{on_line(first)}", hint)


def no_such_objective(name: str, known: Sequence[str]) -> Diagnostic:
    listed = f"its objectives are {listing(known, 20)}" if known else "its one objective has no name"
    return Diagnostic(
        "unknown-objective", None, f"the spec has no objective `{name}`", did_you_mean(name, known) or listed
    )


def bad_discount(discount: float, span: Place) -> Diagnostic:
    hint = "it is what a reward is worth one step later: a rate of 5% is `1 / 1.05`"
    return Diagnostic("bad-objective", span, f"the discount is {discount:.12g}, but must be from 0 to 1", hint)


def bad_horizon(horizon: float, span: Place) -> Diagnostic:
    needed = "0 or more" if horizon < 0 else "finite"
    return Diagnostic("bad-objective", span, f"the horizon is {horizon}, but must be {needed}")


def clause_conflict(form: str, clause: str, span: Place) -> Diagnostic:
    hints = {
        "until": "to stop somewhere with a discount or a horizon, declare those states `terminal`",
        "probability": "write `maximize probability reach ... avoid ... horizon ...`",
        "average": "an average is over all steps, and counts them equally",
    }
    hint = hints.get(form, "`reach` and `avoid` go with `probability`; to sum up to a goal, write `until`")
    return Diagnostic("bad-objective", span, f"`{clause}` does not go with `{form}`", hint)


def no_reach(span: Place) -> Diagnostic:
    return Diagnostic(
        "bad-objective", span, "`probability` needs a goal", "add `reach` and a condition, or `avoid` and one"
    )


def expect_with_actions(span: Place) -> Diagnostic:
    message = "`expect` is for a Markov chain, but this spec has actions"
    return Diagnostic(
        "bad-objective", span, message, "write `maximize` or `minimize`; `--policy` evaluates a fixed policy"
    )


def needs_horizon(word: str, span: Place) -> Diagnostic:
    return Diagnostic(
        "needs-horizon",
        span,
        f"`{word}` needs an objective with a horizon",
        "add one, as in `maximize reward horizon 12`"
        + "; without one, it can only be compared with a constant" * (word == "step"),
    )
