"""Writes a decision tree as a `policy`, a Python function or an SQL expression. All three follow one outline."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mdpspec.analysis.trees.features import Features
from mdpspec.analysis.trees.tree import Argument, Leaf, Split, Tree, nodes_of
from mdpspec.ir.program import Quantity
from mdpspec.syntax.printer.expressions import quoted
from mdpspec.tensors.names import Array, Kind, Shape, decode, show
from mdpspec.tensors.tables import ActionTable

NAME = "simple"
_OPPOSITE = {"<=": ">", "<": ">=", "==": "!=", "": "not"}


class Test(NamedTuple):
    quantity: Quantity
    operator: str  # for a Boolean, "" or "not"
    operand: int | float | str | None = None


class Sloped(NamedTuple):
    """An argument that is `constant + sign * quantity`."""

    constant: int
    sign: int
    quantity: Quantity

    def written(self, name: str) -> str:
        if self.sign < 0:
            return f"{self.constant} - {name}"
        return f"{name} {'-' if self.constant < 0 else '+'} {abs(self.constant)}" if self.constant else name


class Symbol(NamedTuple):
    text: str


Label = list[str | Symbol | Sloped]  # the parts of an action's label


class Chain(NamedTuple):
    """A chain of `if` and `else if` branches, of which the first whose test holds is taken.

    The larger subtree of each split stays in the chain, so the nesting is at most logarithmic in the number of leaves.
    """

    branches: list[tuple[Test, Chain]]
    otherwise: Label


class TreeText:
    def __init__(self, tree: Tree, features: Features, actions: ActionTable) -> None:
        self._features, self._actions = features, actions
        read = {
            quantity
            for node in nodes_of(tree)
            for quantity in (node.quantities if isinstance(node, Leaf) else [features.features[node.feature].quantity])
        }
        self.inputs = [features.quantities[place] for place in sorted(read)]
        self._chain = self._chain_of(tree)

    def policy(self) -> str:
        def lines(chain: Chain) -> Iterator[str]:
            for place, (test, branch) in enumerate(chain.branches):
                head = f"{'else if' if place else 'if'} {spec_test(test)} then "
                if branch.branches:
                    yield from (head + "(", *_indented(lines(branch), 2), ")")
                else:
                    yield head + spec_action(branch.otherwise)
            yield "else " * bool(chain.branches) + spec_action(chain.otherwise)

        if not self._chain.branches:
            return f"policy {NAME} = {spec_action(self._chain.otherwise)}\n"
        return _text(f"policy {NAME} =", *_indented(lines(self._chain), 2))

    def python(self, docstring: str) -> str:
        names = _python_names(self.inputs)

        def lines(chain: Chain) -> Iterator[str]:
            for test, branch in chain.branches:
                yield f"if {_condition(test, names[test.quantity], repr)}:"
                yield from _indented(lines(branch), 4)
            yield f"return {_python_label(chain.otherwise, names)}"

        parameters = ", ".join(["*", *names.values()]) if names else ""
        return _text(f"def {NAME}({parameters}):", *_indented([f'"""{docstring}"""', *lines(self._chain)], 4))

    def sql(self) -> str:
        def lines(chain: Chain, *guard: str) -> Iterator[str]:
            arms = list(guard)
            for test, branch in chain.branches:
                head = f"WHEN {_sql_test(test)} THEN"
                arms += (
                    [head, *_indented(lines(branch), 2)]
                    if branch.branches
                    else [f"{head} {_sql_label(branch.otherwise)}"]
                )
            yield from ("CASE", *_indented([*arms, f"ELSE {_sql_label(chain.otherwise)}"], 2), "END")

        # A comparison with NULL is never true, so a missing figure would otherwise get the last action.
        is_missing = " OR ".join(f"{_column(each)} IS NULL" for each in self.inputs) or "1 = 0"
        return _text(*lines(self._chain, f"WHEN {is_missing} THEN NULL"))

    def test(self, split: Split) -> Test:
        """Return the test that holds for values below the split."""
        feature = self._features.features[split.feature]
        quantity = self._features.quantities[feature.quantity]
        if quantity.kind == "bool":
            return Test(quantity, "")
        if feature.equals is not None:
            return Test(quantity, "==", self._actions.symbols[feature.equals])
        operator, threshold = feature.threshold(split.cut, split.lean)
        is_whole = abs(threshold) < 1e15 and threshold == int(threshold)
        return Test(quantity, operator, int(threshold) if is_whole else threshold)

    def label(self, leaf: Leaf) -> Label:
        family, arguments = self._actions.families[leaf.family], iter(leaf.arguments)

        def parts(shape: Shape) -> Label:
            if not isinstance(shape, tuple):
                return [self._argument(next(arguments), shape)]
            opener, closer = "[]" if isinstance(shape, Array) else "()"
            inside = [piece for part in shape for piece in (", ", *parts(part))]
            return [opener, *inside[1:], closer]

        return [family.name, *(parts(family.shapes) if family.shapes else ())]

    def _argument(self, argument: Argument, kind: Kind) -> str | Symbol | Sloped:
        if argument.sign:
            return Sloped(int(argument.constant), argument.sign, self._features.quantities[argument.quantity])
        value = decode(kind, iter([argument.constant]), self._actions.symbols)
        return Symbol(value) if kind == "symbol" else show(value)

    def _chain_of(self, tree: Tree) -> Chain:
        branches = []
        while isinstance(tree, Split):
            test, smaller, larger = self.test(tree), tree.below, tree.above
            if smaller.size > larger.size:
                test, smaller, larger = test._replace(operator=_OPPOSITE[test.operator]), larger, smaller
            branches.append((test, self._chain_of(smaller)))
            tree = larger
        return Chain(branches, self.label(tree))


def spec_test(test: Test) -> str:
    return _condition(test, test.quantity.text, quoted)


def spec_action(label: Label) -> str:
    return _joined(label, quoted, lambda sloped: sloped.written(sloped.quantity.text))


def _condition(test: Test, name: str, quote: Callable[[str], str]) -> str:
    if test.operand is None:
        return f"{test.operator} {name}".lstrip()
    return f"{name} {test.operator} {quote(test.operand) if isinstance(test.operand, str) else test.operand}"


def _joined(label: Label, symbol: Callable[[str], str], sloped: Callable[[Sloped], str]) -> str:
    return "".join(
        part if isinstance(part, str) else symbol(part.text) if isinstance(part, Symbol) else sloped(part)
        for part in label
    )


def _python_names(quantities: list[Quantity]) -> dict[Quantity, str]:
    """Give each quantity a Python name, such as `due_1` for `due[1]`.

    A name that is a keyword or is already taken gets an underscore. Names that need no change are assigned first.
    """
    names: dict[Quantity, str] = {}
    for quantity in sorted(quantities, key=lambda each: not each.name.isidentifier()):
        plain = unicodedata.normalize("NFKC", quantity.name.removesuffix("]"))  # Python normalises names in this way.
        name = "".join(character if f"_{character}".isidentifier() else "_" for character in plain)
        while keyword.iskeyword(name) or name == "__debug__" or name in names.values():
            name += "_"
        names[quantity] = name
    return {quantity: names[quantity] for quantity in quantities}


def _python_label(label: Label, names: dict[Quantity, str]) -> str:
    if not any(isinstance(part, Sloped) for part in label):
        return repr(_joined(label, str, str))
    return "f" + repr(
        _joined(
            label,
            lambda text: re.sub("([{}])", r"\1\1", text),
            lambda each: f"{{{each.written(names[each.quantity])}}}",
        )
    )


def _column(quantity: Quantity) -> str:
    return '"' + quantity.name.replace('"', '""') + '"'


def _sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _sql_test(test: Test) -> str:
    if test.operand is None:  # A database may hold a Boolean as a policy file writes it.
        return f"{_column(test.quantity)} {'NOT IN' if test.operator else 'IN'} (TRUE, 'true')"
    operator = {"==": "=", "!=": "<>"}.get(test.operator, test.operator)
    return _condition(test._replace(operator=operator), _column(test.quantity), _sql_text)


def _sql_label(label: Label) -> str:
    def sloped(argument: Sloped) -> str:
        return f"' || CAST({argument.written(_column(argument.quantity))} AS BIGINT) || '"

    return "'" + _joined(label, lambda text: _sql_text(text)[1:-1], sloped) + "'"


def _indented(lines: Iterable[str], spaces: int) -> list[str]:
    return [" " * spaces + line for line in lines]


def _text(*lines: str) -> str:
    return "\n".join(lines) + "\n"
