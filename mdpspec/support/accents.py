"""Unicode can write `é` as one character, or as `e` and an accent. The two look alike, so they must compare equal."""

import unicodedata
from typing import Any, TypeVar

Given = TypeVar("Given")


def composed(text: str) -> str:
    """Return the NFC form, in which all names and symbols are kept.

    Never apply it to a path, since the name of a file keeps its own form.
    """
    return unicodedata.normalize("NFC", text)


def decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)


def composed_name(given: Given) -> Given:
    """Compose an argument from Python if it is a name. Anything else is left alone, as is the path of a CSV file."""
    is_name = isinstance(given, str) and not given.lower().endswith(".csv")
    return composed(given) if is_name else given  # type: ignore[arg-type, return-value]


class ByName(dict[str, Given]):
    """A dict whose keys are composed names. A name in either form finds its entry."""

    def __getitem__(self, name: str) -> Given:
        return super().__getitem__(composed_name(name))

    def __contains__(self, name: object) -> bool:
        return super().__contains__(composed_name(name))

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(composed_name(name), default)
