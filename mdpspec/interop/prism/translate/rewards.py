"""Finds a model's reward structures, and writes them as the payments of a spec."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from mdpspec.interop.prism.frontend.ast import Node, Place
from mdpspec.interop.prism.frontend.resolve import Reward, Rewards, System
from mdpspec.interop.prism.translate.bounds import constant
from mdpspec.interop.prism.translate.expressions import Writer, new, word
from mdpspec.syntax.ast.spec import Final, Rule
from mdpspec.syntax.ast.statements import Payment


def chosen_structure(system: System, chosen: Node | None, place: Place) -> Rewards:
    """Find the reward structure that a property names or numbers. The default is the first."""
    structures, scope = system.rewards, system.scope
    if chosen and chosen.operator == "label":
        found, wanted = [each for each in structures if each.name == chosen.text], f' "{chosen.text}"'
    elif chosen:
        number = int(scope.terms.value(constant(scope, chosen, "int", "the number of a reward structure")) or 0)
        found, wanted = structures[number - 1 : number] if number > 0 else [], f" number {number}"
    else:
        found, wanted = structures[:1], ""
    if len(found) != 1:
        names = ", ".join(f'"{each.name}"' for each in structures if each.name)
        message = f"the model has {'more than one' if found else 'no'} reward structure{wanted}"
        raise place.error("unknown", message, f"it has {names}" if names else None)
    return found[0]


class Account(NamedTuple):
    """A reward structure, with the keyword and the name under which the spec pays it."""

    structure: Rewards
    noun: Literal["cost", "reward", "measure"]
    name: str | None = None


class Payments:
    def __init__(self, system: System, accounts: Sequence[Account], write: Writer) -> None:
        self._system, self._accounts, self._write = system, accounts, write
        self._items: dict[tuple[Account, str | None], list[Reward]] = defaultdict(list)
        for account in accounts:
            for item in account.structure.items:
                self._items[account, item.label].append(item)
        self._of_label: dict[str, list[Payment]] = {}

    def of_states(self) -> Iterator[Payment | Final | Rule]:
        has_time = self._system.has_time
        for account in self._accounts:
            paid = account.structure.paid
            for item in self._items[account, None]:
                payment = self._payment(account, item, per_time=has_time and paid == "running")
                if paid == "final":
                    yield new(Final, payment=payment)
                else:
                    yield new(Rule, body=(payment,)) if has_time and paid == "at once" else payment

    def of_label(self, label: str) -> list[Payment]:
        if label not in self._of_label:
            paying = [account for account in self._accounts if self._items[account, label]]
            self._of_label[label] = [self._payment(account, self._total(account, label)) for account in paying]
        return self._of_label[label]

    def _total(self, account: Account, label: str) -> Reward:
        """Sum the label's rewards into one short item, since any number of actions may repeat it."""
        terms, names, items = self._system.scope.terms, self._system.scope.names, self._items[account, label]
        name = f"{account.structure.name or 'reward'}_of_{label or 'unlabelled'}"
        if len(items) == 1:
            guard, amount = items[0][1:]
        else:
            zero, guard = terms.literal(0), terms.true
            amount = terms.sum([i.amount if i.guard is guard else terms.conditional(*i[1:], zero) for i in items])
        guard = terms.brief(guard, lambda: names.claim(f"{name}_is_due"))
        return Reward(label, guard, terms.brief(amount, lambda: names.claim(name)))

    def _payment(self, account: Account, item: Reward, per_time: bool = False) -> Payment:
        return new(
            Payment,
            noun=account.noun,
            name=word(account.name) if account.name else None,
            amount=self._write(item.amount),
            per_time=per_time,
            when=None if item.guard is self._system.scope.terms.true else self._write(item.guard),
        )
