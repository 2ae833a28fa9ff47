"""Terms for a draw from a named distribution. Its tables are computed in advance, or on demand as the code runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from mdpspec.builder.codegen.callbacks import HostCalls
from mdpspec.builder.symbolic.term import Term
from mdpspec.builder.symbolic.terms import Terms
from mdpspec.diagnostics import MdpError
from mdpspec.ir import distributions
from mdpspec.ir.expressions import LawName

_FEW_TABLES, _SHORT_TABLE = 64, 4096  # limits on the number and length of tables made in advance, which may go unused


class NamedDraw(NamedTuple):
    outcomes: Term  # the number of outcomes
    outcome: Term  # the outcome at the draw's current place
    probability: Term
    illegal: Term


def named_draw(
    terms: Terms, host_calls: HostCalls, name: LawName, arguments: Sequence[Term], place: Term, path: Term
) -> NamedDraw:
    integers = [argument.parts[0] if argument.op == "real" else argument for argument in arguments]
    varying = [each for each in integers if not each.is_constant]
    if not any(each.real for each in varying) and math.prod(each.size for each in varying) <= _FEW_TABLES:
        low, high = distributions.support(name, [argument.bounds for argument in arguments])
        if not varying or high - low <= _SHORT_TABLE:
            return _tabulated(terms, name, integers, place, host_calls.most_outcomes)
    # Zero the arguments where the branch is not taken, or they would request tables that are never drawn from.
    masked = [terms.select(path, argument, terms.zero) for argument in arguments]
    return NamedDraw(*host_calls.distribution(name, masked, place))


def _tabulated(terms: Terms, name: LawName, arguments: Sequence[Term], place: Term, most_outcomes: int) -> NamedDraw:
    """Build a draw from tables made in advance. Each argument must be a constant, or an integer with few values."""
    number, ranges = terms.int_zero, []
    for argument in arguments:
        ranges.append([argument.value] if argument.is_constant else range(int(argument.low), int(argument.high) + 1))
        if not argument.is_constant:
            number = terms.sum([(argument.size, number), (1, argument)], -int(argument.low))
    firsts, tables, illegal = [], [], []
    for values in product(*ranges):
        try:
            first, probabilities = distributions.table(name, tuple(map(float, values)), most_outcomes)
            illegal.append(0)
        except MdpError:
            first, probabilities = 0, np.ones(1)
            illegal.append(1)
        firsts.append(first)
        tables.append(probabilities)
    counts = np.array([len(table) for table in tables])
    place = terms.clamp(place, 0, int(counts.max()) - 1)
    entry = terms.sum([(1, terms.load(counts.cumsum() - counts, number)), (1, place)])
    return NamedDraw(
        terms.load(counts, number),
        terms.sum([(1, terms.load(np.array(firsts), number)), (1, place)]),
        terms.load(np.concatenate(tables), entry),
        terms.load(np.array(illegal), number),
    )
