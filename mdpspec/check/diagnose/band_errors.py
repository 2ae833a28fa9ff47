"""The wording of faults where a number finds no band of a table, or several."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mdpspec.check.bands import Band, Cut, bands_among
from mdpspec.check.diagnose import runtime_errors
from mdpspec.check.diagnose.phrases import Place, listing
from mdpspec.check.diagnose.static_errors import sort_text
from mdpspec.check.partial_eval.values import Sort, Table
from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.tensors.names import show


def in_no_band(span: Place, name: str, table: Table, key: Any) -> Diagnostic:
    fault = runtime_errors.no_such_key(span, name, table.sheet.key_names, key)
    for number, bands in _bands_for(table, key):
        if bands and not _holding(bands, number):
            below = [label for label, band in bands.items() if band.low < Cut(number, True)]
            above = [label for label in bands if label not in below]
            lower = max(below, key=lambda label: bands[label].high, default=None)
            upper = min(above, key=lambda label: bands[label].low, default=None)
            if lower and upper:
                where = f"in the gap between the bands `{lower}` and `{upper}`"
            else:
                where = f"above the last band, `{lower}`" if lower else f"below the first band, `{upper}`"
            remedy = "make it whole with `floor`" if lower and upper and number % 1 else "add a band"
            return replace(fault, hint=f"{show(number)} lies {where}: {remedy}, or test for it first with `in`")
    return fault


def in_several_bands(span: Place, name: str, table: Table, key: Any) -> Diagnostic:
    found = ((number, _holding(bands, number)) for number, bands in _bands_for(table, key))
    number, labels = max(found, key=lambda pair: len(pair[1]))
    message = f"{show(number)} lies in several bands of {name}: {listing(f'`{label}`' for label in labels)}"
    hint = "give each number one band; a band that leaves out its upper end is written like `5-<10`"
    return Diagnostic("overlapping-bands", span, message, hint)


def unreadable_bands(sought: Sort, table: Table, key_name: str) -> SpecError:
    message = f"{sort_text(sought)} is looked for, but the column `{key_name}` of `{table.sheet.name}` has no bands"
    hint = "write them like `<1`, `1-4` and `85+`, all in one unit, and with no `%`, `k` or doubtful mark as in `1.000`"
    return SpecError(Diagnostic("wrong-type", None, message, hint))


def _bands_for(table: Table, key: Any) -> list[tuple[float, dict[str, Band]]]:
    """List each number in `key` that is looked up among bands, together with the bands that it could match.

    Those are the bands of the rows that match the other parts of the key.
    """
    keys: list[Any] = [key, *table.keys.items]
    sought, *rows = (each if isinstance(each, tuple) else (each,) for each in keys)
    banded = [at for at, part in enumerate(sought) if isinstance(rows[0][at], str) and not isinstance(part, str)]
    others = [at for at in range(len(sought)) if at not in banded]
    alike = [row for row in rows if all(row[at] == sought[at] for at in others)]
    found = []
    for at in banded:
        bands = bands_among(dict.fromkeys(row[at] for row in rows), table.sheet.usual_mark)
        found.append((sought[at], {row[at]: bands[row[at]] for row in alike if row[at] in bands}))
    return found


def _holding(bands: dict[str, Band], number: float) -> list[str]:
    near = Cut(float(f"{number:.15g}"), True)  # The search allows for rounding, so the message must too.
    return [label for label, band in bands.items() if band.low < near <= band.high]
