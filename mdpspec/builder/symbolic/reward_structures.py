"""The sums of payments that are kept for each choice."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from mdpspec.builder.symbolic.step import RewardTerm, Step
from mdpspec.builder.symbolic.term import Term, reads_of
from mdpspec.builder.symbolic.terms import Terms


class RewardStructure(NamedTuple):
    name: str | None  # the named term, or None for the objective
    sizes: bool = False  # whether it sums absolute values, which show if a total is only rounding error


def reward_structures(terms: Terms, families: Iterable[Sequence[Step]]) -> list[RewardStructure]:
    """List the reward structures that are needed, given the stages of each family.

    Each sum that receives a payment gets one structure. A sum whose payments can cancel gets a second, for their sizes.
    """
    found: dict[RewardStructure, None] = {}
    for stages in families:
        drawn = reads_of(draw.place for draw in stages[0].draws)
        certain = _amounts(terms, (each for each in stages[0].results.payments if not each.amount.reads & drawn))
        for name, amounts in _amounts(terms, (each for stage in stages for each in stage.payments())).items():
            found[RewardStructure(name)] = None
            is_alone = len(amounts) == 1 and name in certain
            if not is_alone and any(each.low < 0 for each in amounts) and any(each.high > 0 for each in amounts):
                found[RewardStructure(name, sizes=True)] = None
    return list(found)


def totals(
    terms: Terms, structures: Container[RewardStructure], payments: Iterable[RewardTerm]
) -> dict[RewardStructure, Term]:
    """Return a term for what the payments add to each structure. Structures that get nothing are left out."""
    sums = {}
    for name, amounts in _amounts(terms, payments).items():
        if (structure := RewardStructure(name)) in structures:
            sums[structure] = terms.add_reals(amounts)
        if (structure := RewardStructure(name, sizes=True)) in structures:
            sums[structure] = terms.add_reals(terms.operator("abs", (each,), True) for each in amounts)
    return sums


def named_totals(terms: Terms, names: Sequence[str | None], payments: Iterable[RewardTerm]) -> list[Term]:
    """Return a term for what the payments add to each name."""
    amounts = _amounts(terms, payments)
    return [terms.add_reals(amounts.get(name, ())) for name in names]


def _amounts(terms: Terms, payments: Iterable[RewardTerm]) -> dict[str | None, list[Term]]:
    amounts: dict[str | None, list[Term]] = {}
    for payment in payments:
        if payment.amount is terms.zero:
            continue
        if payment.sign:
            amounts.setdefault(None, []).append(terms.times(terms.constant(float(payment.sign)), payment.amount))
        if payment.name is not None:
            amounts.setdefault(payment.name, []).append(payment.amount)
    return amounts
