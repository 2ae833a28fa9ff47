"""Decides how a GPU works out the functions that the processor takes from its C library, or from Python.

NVIDIA's library rounds functions such as `exp` differently. One last digit can change what `floor` or `<` gives, and so
lead to another state than the one that the processor found. So the processor tabulates these functions for the GPU.
Where a table would be too large the GPU uses its own library, but only for the amounts that are paid.

A GPU cannot call Python at all. So each such call is tabulated too, with the distributions that it locates, or refused.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mdpspec.builder.codegen.batch_evaluation import term_columns
from mdpspec.builder.generated.means import Source
from mdpspec.builder.symbolic.step import ActionFamily, Results, Step, ValueAndFault
from mdpspec.builder.symbolic.stopping import stopping
from mdpspec.builder.symbolic.term import Term, parts_of
from mdpspec.builder.symbolic.transition_function import TransitionFunction
from mdpspec.diagnostics import UsageError
from mdpspec.support import progress
from mdpspec.support.dag import fold, post_order
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.packing import Digit

MOST_ENTRIES = 2**24  # in all the tables of the C library's functions together
MOST_HOST_CALLS = 2**16  # for one table of a function in Python
MOST_PROBABILITIES = 2**26  # in all the distributions of one draw
_LOCATED_AT_ONCE = 16  # distributions, between two looks at how much room they take

_ROUNDED = frozenset({"exp", "expm1", "log", "pow", "sin", "cos", "tan", "erfc"})  # IEEE 754 fixes all other results
_SPELLINGS = {"pow": "**", "erfc": "normal_cdf"}


def tabulated_calls(source: Source) -> dict[Term, Term]:
    """Map calls to the look-ups that replace them on a GPU. Raise a `UsageError` if it cannot work out the rest."""
    transitions, amounts = list(_transitions(source)), list(_amounts(source))
    needed = list(post_order([*transitions, *amounts, *_faults(source)], parts_of))
    calls = [term for term in needed if term.op in _ROUNDED]
    # What must be exact has the first claim on the room.
    exact = set(post_order([*transitions, *_jumps(amounts)], parts_of))
    look_ups, room = _tabulated_host_calls(source.dynamics, needed), MOST_ENTRIES
    for call in sorted(calls, key=lambda call: (call not in exact, _entries(call))):
        if (entries := _entries(call)) <= room:
            look_ups[call] = _tabulated(source.dynamics, call)
            room -= entries
        elif call in exact:
            raise _refusal(call.op, "it has too many values to tabulate, and a test or a transition depends on it")
        else:
            progress.logger.info("%s is too large to tabulate, so the GPU rounds it in its own way", _spelt(call.op))
    return look_ups


def _tabulated_host_calls(dynamics: TransitionFunction, needed: Sequence[Term]) -> dict[Term, Term]:
    look_ups = {}
    for call in needed:
        if call.op != "host call":
            continue
        if _entries(call) > MOST_HOST_CALLS:
            raise _refusal(call.data.name, "its arguments have too many values to tabulate")
        if peeks := [term for term in needed if term.op == "peek" and term.parts[0] is call]:
            look_ups.update(_tabulated_draw(dynamics, call.data.name, call, peeks))
        else:
            look_ups[call] = _tabulated(dynamics, call)
    return look_ups


def _tabulated_draw(dynamics: TransitionFunction, name: str, call: Term, peeks: Sequence[Term]) -> dict[Term, Term]:
    """Put all the distributions that a call can locate in one column, and make the `peeks` at them read that."""
    terms, count = dynamics.terms, _entries(call)
    place, results = _enumerated(dynamics, call)
    tables = [dynamics.host_calls.table_at(0)]
    starts, words, column = {0: 0}, len(tables[0]), []
    for begin in range(0, count, _LOCATED_AT_ONCE):
        for offset in results(np.arange(begin, min(begin + _LOCATED_AT_ONCE, count))).tolist():
            if offset not in starts:
                tables.append(dynamics.host_calls.table_at(offset))
                starts[offset], words = words, words + len(tables[-1])
            column.append(starts[offset])
        if words > MOST_PROBABILITIES:
            raise _refusal(name, "its distributions have too many outcomes in all to tabulate")
    start, joined = terms.load(np.array(column), place), np.concatenate(tables)
    look_ups = {call: start}
    for peek in peeks:
        word = terms.sum([(1, start), (1, peek.parts[1])])
        look_ups[peek] = terms.load(joined.view(np.float64) if peek.real else joined, word)
    return look_ups


def _transitions(source: Source) -> Iterator[Term]:
    """Yield the terms that say which actions a state has, and where they lead."""
    yield stopping(source.dynamics).stopped
    for plan in source.plan.families:
        yield from (plan.lane, *(each.value for each in _choosing(plan.family)))
        for stage in plan.stages:
            yield from Step(stage.step.draws, Results(stage.step.results.targets, stage.step.results.ended)).terms()


def _amounts(source: Source) -> Iterator[Term]:
    yield from stopping(source.dynamics).terminal.values.values()
    for plan in source.plan.families:
        yield from (payment.amount for stage in plan.stages for payment in stage.step.payments())


def _faults(source: Source) -> Iterator[Term]:
    yield stopping(source.dynamics).terminal.fault
    for plan in source.plan.families:
        yield from (each.fault for each in _choosing(plan.family))
        yield from (fault for stage in plan.stages for fault in stage.step.results.faults)


def _choosing(family: ActionFamily) -> Iterator[ValueAndFault]:
    """Yield what is worked out to list a state's actions."""
    for argument in family.arguments:
        yield from (argument.count, argument.keep, *(cell.given for cell in argument.cells))
    yield family.guard


def _jumps(amounts: Sequence[Term]) -> list[Term]:
    """List the parts of the amounts that one last digit can change by much. The test of a `net` is not one."""
    parts = post_order(amounts, lambda term: term.parts[1:] if term.op == "net" else term.parts)
    return [term for term in parts if _is_integer(term) or term.op in ("whole", "remainder")]


def _is_integer(term: Term) -> bool:
    return not term.real and term.op != "array"


def _inputs(call: Term) -> list[Term]:
    """List the integers, and any real leaves, from which real arithmetic alone gives the call's result."""
    below = post_order(call.parts, lambda term: () if _is_integer(term) else term.parts)
    return [term for term in below if (_is_integer(term) or term.op == "leaf") and not term.is_constant]


def _entries(call: Term) -> int:
    return math.prod(MOST_ENTRIES + 1 if term.real else term.size for term in _inputs(call))


def _tabulated(dynamics: TransitionFunction, call: Term) -> Term:
    """Run the processor's own code for every combination of the call's inputs, and return a look-up of the result."""
    place, results = _enumerated(dynamics, call)
    return dynamics.terms.load(results(np.arange(_entries(call))), place)


def _enumerated(dynamics: TransitionFunction, call: Term) -> tuple[Term, Callable[[np.ndarray], np.ndarray]]:
    """Number the combinations of a call's inputs. Return that number, and a function from numbers to the results."""
    terms = dynamics.terms
    entry = terms.leaf("entry", (0, _entries(call) - 1))
    decoded: dict[Term, Term] = {}
    place, stride = terms.int_zero, 1
    for term in _inputs(call):
        digit = terms.make("digit", [entry], False, (0, term.size - 1), Digit(0, stride, term.size))
        decoded[term] = terms.plus(digit, int(term.low))
        place = terms.sum([(1, place), (stride, term)], -stride * int(term.low))
        stride *= term.size
    columns = term_columns(dynamics, [fold(call, parts_of, terms.rebuilt, decoded)], [], [entry])

    def results(entries: np.ndarray) -> np.ndarray:
        unread_keys = np.zeros((len(entries), len(dynamics.keys.words)), np.uint64)
        return columns(unread_keys, [entries])[0]

    return place, results


def _spelt(name: str) -> str:
    return f"`{_SPELLINGS.get(name, name)}`"


def _refusal(name: str, reason: str) -> UsageError:
    message = f"a GPU cannot work out {_spelt(name)} in this spec, since {reason}"
    return wrong_call("device", message, "work it out beforehand in a `let` list or map, or leave out `--device cuda`")
