"""Reads arrays in the forms that users have: dense, sparse, masked, nested, or labelled by pandas or by dict keys."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mdpspec.diagnostics import UsageError
from mdpspec.interop.arrays.precision import epsilon_of
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Floats

Labels = Sequence[str] | range | None  # a range is pandas' default index, which only numbers the positions


@dataclass(frozen=True, eq=False)
class GivenArray:
    """An array that the user gave. Its `content` is either numbers, or a list of parts that keep their own labels."""

    name: str
    shape: tuple[int, ...]
    content: Floats | sparse.csr_array | list[GivenArray]
    labels: tuple[Labels, ...]  # the labels of each axis
    epsilon: float  # the machine epsilon of the coarsest type in which the numbers came

    @staticmethod
    def of(name: str, given: Any, masked: float = np.nan) -> GivenArray:
        """Read the array called `name`. The value `masked` replaces each entry that a masked array hides."""
        if isinstance(given, np.ndarray) and given.dtype == object:
            given = given.tolist()
        if sparse.issparse(given) and given.ndim == 2:
            return GivenArray(name, given.shape, _checked(name, given), (None, None), epsilon_of([given.dtype]))
        if is_pandas(given):
            types = np.atleast_1d(given.dtypes) if given.ndim > 1 else [given.dtype]
            values = _reals(name, np.where(given.isna(), np.nan, given.to_numpy()))
            return GivenArray(name, values.shape, values, tuple(map(_labels, given.axes)), epsilon_of(types))
        if isinstance(given, Mapping) and given:
            return _stacked(name, [GivenArray.of(name, part, masked) for part in given.values()], texts_of(given))
        if _has_parts(given):
            return _stacked(name, [GivenArray.of(name, part, masked) for part in given], None)
        array = _regular(name, given.toarray() if sparse.issparse(given) else given)
        values = np.ma.filled(_reals(name, array), masked)
        return GivenArray(name, values.shape, np.asarray(values), (None,) * values.ndim, epsilon_of([array.dtype]))

    @property
    def is_sparse(self) -> bool:
        if isinstance(self.content, list):
            return any(part.is_sparse for part in self.content)
        return sparse.issparse(self.content)

    def rows(self, orders: Sequence[Labels]) -> Floats | sparse.csr_array:
        """Return a matrix with all axes but the last merged, and each axis sorted by its labels in `orders`."""
        if isinstance(self.content, list):
            parts = [part.rows(orders[1:]) for part in self.content]
            if (places := self._places(0, orders[0])) is not None:
                parts = [parts[place] for place in places]
            if self.is_sparse:
                return sparse.vstack(list(map(sparse.csr_array, parts)), "csr")
            return np.vstack(parts) if len(self.shape) > 1 else np.hstack(parts)
        if self.is_sparse:
            return self.content
        values = self.content
        for axis, order in enumerate(orders):
            if (places := self._places(axis, order)) is not None:
                values = values.take(places, axis)
        return values.reshape(-1, self.shape[-1] if self.shape else 1)

    def flat(self, orders: Sequence[Labels]) -> Floats:
        rows = self.rows(orders)
        return (rows.toarray() if isinstance(rows, sparse.csr_array) else rows).ravel()

    def _places(self, axis: int, order: Labels) -> list[int] | None:
        return places_in(self.name, self.labels[axis], order)


def places_in(name: str, labels: Labels, order: Labels) -> list[int] | None:
    """Return the position in `labels` of each label of `order`, or None if no reordering is needed."""
    if labels is None or labels == order or (order is None and isinstance(labels, range)):
        return None
    own = {str(label): place for place, label in enumerate(labels)}
    if order is not None and len(own) == len(labels) == len(order) and own.keys() == set(map(str, order)):
        return [own[str(label)] for label in order]
    if isinstance(labels, range):
        return None
    if _are_places(labels):
        return [own[str(place)] for place in range(len(labels))]
    if order is None:
        return None
    raise _labels_differ(name, labels, order)


def names_among(candidates: Iterable[Labels]) -> Sequence[str] | None:
    """Return the first list of labels that are real names, and not just the positions 0, 1, 2 and so on."""
    return next((tuple(map(str, labels)) for labels in candidates if labels and not _are_places(labels)), None)


def have_same_names(first: Labels, second: Labels) -> bool:
    return bool(first and second and not _are_places(first) and set(first) == set(second))


def is_pandas(given: Any) -> bool:
    return hasattr(given, "axes") and hasattr(given, "isna")


def texts_of(labels: Iterable[Any]) -> tuple[str, ...]:
    """Convert labels to text for comparing, since a CSV file gives pandas the row label 1 and the column label "1"."""
    return tuple(str(int(label) if isinstance(label, float) and label.is_integer() else label) for label in labels)


def scalar_of(given: Any) -> Any:
    """Return the Python value in a NumPy scalar or a one-entry array. A float of low precision is read as it prints."""
    if isinstance(given, np.ndarray) and given.size == 1:
        given = np.asarray(given).ravel()[0]
    if isinstance(given, np.floating):
        return float(str(given))
    return given.item() if isinstance(given, np.generic) else given


def _labels(index: Any) -> Labels:
    is_default = index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))
    return range(len(index)) if is_default else texts_of(index)


def _are_places(labels: Sequence[str] | range) -> bool:
    return isinstance(labels, range) or set(labels) == set(map(str, range(len(labels))))


def _labels_differ(name: str, labels: Sequence[str], order: Sequence[str] | range) -> UsageError:
    own, wanted = set(labels), set(map(str, order))
    if len(own) < len(labels):
        return wrong_call("bad-labels", f"`{name}` has a label twice")
    faults = [
        f"{verb} {', '.join(f'`{label}`' for label in sorted(odd)[:5])}"
        for verb, odd in [("has", own - wanted), ("lacks", wanted - own)]
        if odd
    ]
    hint = "use the same labels everywhere, as `reindex` makes them, or drop the labels with `to_numpy()`"
    return wrong_call("bad-labels", f"the labels of `{name}` differ from the others: it {' and '.join(faults)}", hint)


def _has_parts(given: Any) -> bool:
    """Tell whether a list holds something that would lose its labels, mask, sparseness or type in one plain array."""
    if not isinstance(given, list | tuple) or not given:
        return False
    kinds = set(map(type, given)) - {list, tuple}
    return any(hasattr(kind, "__len__") and not issubclass(kind, str) for kind in kinds) or _has_parts(given[0])


def _stacked(name: str, parts: list[GivenArray], labels: Labels) -> GivenArray:
    first = parts[0]
    for part in parts:
        if part.shape != first.shape:
            raise wrong_call("bad-layout", f"the parts of `{name}` differ in shape: {first.shape} and {part.shape}")
    inner = map(names_among, zip(*(part.labels for part in parts), strict=True))
    return GivenArray(name, (len(parts), *first.shape), parts, (labels, *inner), max(part.epsilon for part in parts))


def _regular(name: str, given: Any) -> np.ndarray:
    try:
        return np.asanyarray(given)
    except ValueError:
        raise _not_numbers(name) from None


def _reals(name: str, array: np.ndarray) -> Floats:
    try:
        return array.astype(float, copy=False, casting="unsafe" if array.dtype == object else "same_kind")
    except (TypeError, ValueError):
        raise _not_numbers(name) from None


def _not_numbers(name: str) -> UsageError:
    return wrong_call("bad-array", f"`{name}` is not a regular array of real numbers")


def _checked(name: str, given: Any) -> sparse.csr_array:
    matrix = sparse.csr_array(given)
    matrix.data = _reals(name, matrix.data)
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise wrong_call("bad-array", f"`{name}` is not a valid sparse matrix: {error}") from None
    return matrix
