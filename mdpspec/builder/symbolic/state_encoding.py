"""Terms that pack values into keys, and unpack them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from mdpspec.builder.symbolic.term import Term, summands
from mdpspec.builder.symbolic.terms import ANY_INTEGER, Terms, wrap
from mdpspec.ir.expressions import Number
from mdpspec.ir.interval_analysis import LARGEST, Bounds
from mdpspec.tensors.names import Variable
from mdpspec.tensors.packing import SMALL_BOX, WORD, Digit, Keys, Packing

_SHORT_COLUMN = 256


def key_words(terms: Terms, count: int) -> list[Term]:
    """Return the leaves for the words of the key of the node that is being expanded."""
    return [terms.leaf(("word", index), ANY_INTEGER) for index in range(count)]


def _packed(terms: Terms, packing: Packing, digits: Sequence[Term]) -> list[Term]:
    words: list[list[tuple[int, Term]]] = [[] for _ in range(packing.words)]
    for place, digit in zip(packing.digits, digits, strict=True):
        words[place.word].append((place.stride, digit))
    return [_word(terms, word) for word in words]


def _word(terms: Terms, parts: Iterable[tuple[int, Term]]) -> Term:
    """Return a term for one word of a key. Short columns that are read at the same index are summed in advance."""
    total = terms.sum(parts)
    if total.op != "sum":
        return total
    others: list[tuple[int, Term]] = []
    columns: dict[tuple[Term, int], list[np.ndarray]] = {}
    for factor, part in summands(total):
        if part.op == "load" and len(part.data.array) <= _SHORT_COLUMN:
            columns.setdefault((part.parts[0], len(part.data.array)), []).append(factor * part.data.array)
        else:
            others.append((factor, part))
    loads = [(1, terms.load(reduce(np.add, each), place)) for (place, _), each in columns.items()]
    return terms.sum([*others, *loads], total.data.constant) if loads else total


def _unpacked(terms: Terms, packing: Packing, words: Sequence[Term]) -> list[Term]:
    return [
        terms.make("digit", (words[d.word],), False, (0, d.radix - 1) if d.radix <= LARGEST else ANY_INTEGER, d)
        for d in packing.digits
    ]


class StateKeys:
    """The state's variables as leaves, and their place in its key.

    A real's leaf is its place in its domain or, if the variable is exact, its bits.
    """

    def __init__(self, terms: Terms, variables: Sequence[Variable]) -> None:
        self.terms = terms
        self.variables = variables
        self.packing = Packing.of([variable.size for variable in variables])
        self.words = key_words(terms, self.packing.words)
        self._domains = [range(each.size) if each.kind == "real" else each.domain for each in variables]
        self._listed = {p: np.array(v.domain) for p, v in enumerate(variables) if not isinstance(v.domain, range)}
        self.leaves = [
            terms.leaf(("variable", place), ANY_INTEGER if variable.exact else _extent(domain))
            for place, (variable, domain) in enumerate(zip(variables, self._domains, strict=True))
        ]
        self.values = [self.decoded(place, leaf) for place, leaf in enumerate(self.leaves)]
        self._digits = _unpacked(terms, self.packing, self.words)
        self.definitions = {leaf: self.code(place, self._digits[place]) for place, leaf in enumerate(self.leaves)}

    def decoded(self, place: int, code: Term) -> Term:
        variable = self.variables[place]
        if variable.exact:
            return self.terms.from_bits(code, (variable.points[0], variable.points[-1]))
        is_real = variable.kind == "real"
        return self.terms.load(self._listed[place].astype(float, copy=False), code) if is_real else code

    def code(self, place: int, digit: Term) -> Term:
        domain = self._domains[place]
        if isinstance(domain, range):
            return self.terms.sum([(domain.step, digit)], domain.start)
        return self.terms.load(self._listed[place], digit)

    def digit(self, place: int, value: Term) -> Term:
        """Return a term for the position of a value in its domain. The value must be in the domain."""
        terms, domain = self.terms, self._domains[place]
        if not isinstance(domain, range):
            return terms.position(self._listed[place], value)
        sign = 1 if domain.step > 0 else -1
        distance = terms.sum([(sign, value)], -sign * domain.start)
        if abs(domain.step) == 1:
            return distance
        return terms.make("digit", (distance,), False, ANY_INTEGER, Digit(0, abs(domain.step), WORD))

    def contains(self, place: int, value: Term) -> Term:
        terms, domain = self.terms, self._domains[place]
        if value is self.leaves[place]:
            return terms.true
        if not isinstance(domain, range):
            return terms.at_most(terms.int_zero, self.digit(place, value))
        inside = terms.within(value, *self.leaves[place].bounds)
        if abs(domain.step) == 1:
            return inside
        rounded = terms.sum([(domain.step, self.digit(place, value))], domain.start)
        return terms.all([inside, terms.equal(rounded, value)])

    def key(self, values: Sequence[Term]) -> list[Term]:
        return _packed(self.terms, self.packing, [self.digit(place, value) for place, value in enumerate(values)])

    def changed_key(self, values: Sequence[Term]) -> list[Term]:
        """Return the same key as `key`, by updating the current one. This is shorter if few variables change."""
        changed = [place for place, value in enumerate(values) if value is not self.leaves[place]]
        if 2 * len(changed) >= len(values):
            return self.key(values)
        words = [[(1, word)] for word in self.words]
        for place in changed:
            digit = self.packing.digits[place]
            words[digit.word].append((digit.stride, self.digit(place, values[place])))
            words[digit.word].append((-digit.stride, self.digit(place, self.leaves[place])))
        return [_word(self.terms, word) for word in words]


def _extent(domain: range | Sequence[Number]) -> Bounds:
    ends = (domain[0], domain[-1]) if isinstance(domain, range) else domain
    return min(ends), max(ends)


class KeySpace:
    """Keys for several kinds of tuple, in one table. The first word tells the kinds apart.

    A kind with a small box uses one value of the first word for each tuple. Any other kind uses a single value of that
    word, and packs its tuples into further words.
    """

    def __init__(self, kinds: Sequence[Sequence[Term]]) -> None:
        self._bounds = [[ANY_INTEGER if cell.real else cell.bounds for cell in cells] for cells in kinds]
        self._packings = [Packing.of([int(high - low) + 1 for low, high in each]) for each in self._bounds]
        self.offsets = [0, *accumulate(each.box if each.box <= SMALL_BOX else 1 for each in self._packings)]
        self.words = 1 + max((each.words for each in self._packings if each.box > SMALL_BOX), default=0)

    @property
    def box(self) -> int | None:
        return self.offsets[-1] if self.words == 1 else None

    def key(self, terms: Terms, kind: int, cells: Sequence[Term]) -> list[Term]:
        integers = [terms.bits(cell) if cell.real else cell for cell in cells]
        digits = [terms.plus(cell, -int(low)) for cell, (low, _) in zip(integers, self._bounds[kind], strict=True)]
        words = _packed(terms, self._packings[kind], digits)
        if self._packings[kind].box <= SMALL_BOX:
            words[0] = terms.plus(words[0], self.offsets[kind])
        else:
            words.insert(0, terms.constant(self.offsets[kind]))
        return words + [terms.int_zero] * (self.words - len(words))

    def cells(self, terms: Terms, kind: int) -> list[Term]:
        """Return terms for the integers in the key of the node that is being expanded."""
        words, packing = key_words(terms, self.words), self._packings[kind]
        own = [terms.plus(words[0], -self.offsets[kind])] if packing.box <= SMALL_BOX else words[1:]
        digits = _unpacked(terms, packing, own)
        return [terms.plus(digit, int(low)) for digit, (low, _) in zip(digits, self._bounds[kind], strict=True)]

    def columns(self, kind: int, keys: Keys) -> list[np.ndarray]:
        """Unpack an array of keys of one kind into a column for each cell. Reals are returned as their bits."""
        packing = self._packings[kind]
        own = keys - np.uint64(self.offsets[kind]) if packing.box <= SMALL_BOX else keys[:, 1:]
        lows = [np.int64(wrap(int(low))) for low, _ in self._bounds[kind]]
        return [packing.unpack(own, place).view(np.int64) + low for place, low in enumerate(lows)]
