"""Unicode can write `é` as one character, or as `e` and an accent. The two look alike, so they must compare equal."""

import unicodedata


def composed(text: str) -> str:
    """Return the NFC form, in which all names and symbols are kept. Never apply it to a path: files keep their form."""
    return unicodedata.normalize("NFC", text)
