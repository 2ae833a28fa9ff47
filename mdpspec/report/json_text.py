"""Prepares data for JSON, which has no infinity and no NaN."""

import math
from collections.abc import Mapping
from typing import Any


def plain(data: Any) -> Any:
    """Return the data with infinities as the texts "inf" and "-inf", and with `None` for NaN."""
    if isinstance(data, float):
        return data + 0.0 if math.isfinite(data) else None if math.isnan(data) else str(data)
    if isinstance(data, Mapping):
        return {key if isinstance(key, str) else str(key): plain(value) for key, value in data.items()}
    return [plain(item) for item in data] if isinstance(data, list | tuple) else data
