"""A checkpoint holds its model's fingerprint. The hashes here are those that version 0.2.0 gives."""

from datetime import datetime
from unicodedata import normalize

import openpyxl
import pytest

import mdpspec

ROWS = [
    ["Prices"],
    [],
    [None, "item", "price, net", "sold", "since"],
    [None, "a", 1.125, True, datetime(2024, 1, 31)],
    [None, 'b "x"', 3, False],
]


@pytest.fixture
def recipe_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(**changes):
        book = openpyxl.Workbook()
        for row in ROWS:
            book.active.append(row)
        for place, value in changes.items():
            book.active[place] = value
        book.save("t.xlsx")
        return mdpspec.loads(
            'table t[item] from "t.xlsx"\nreward t["a"].price_net\nexpect reward horizon 1'
        ).model_source

    return load


def test_a_workbook(recipe_of):
    assert recipe_of().fingerprint() == "24df39756381c819d22f0217a0bd3175d5f599314592718293105a05878b2fb6"
    assert recipe_of(C5=4).fingerprint() != recipe_of().fingerprint()


@pytest.mark.parametrize("changes", [{"C5": "1.250.000"}, {"D5": "=1+1"}, {"Z1048576": "note"}])
def test_a_sheet_that_was_misread_or_is_vast_is_hashed_by_its_cells(recipe_of, changes):
    model_source = recipe_of(**changes)
    assert [sheet.as_csv() for sheet in model_source.tables.values()] == [None]
    assert model_source.fingerprint() != recipe_of(**changes, C4=2.125).fingerprint()


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("NFC", "0b136b916bd612c0c5d0a7c3cebda0755ce8b6a726e7e3c119588ecb632c7452"),
        ("NFD", "858476a26a0860ce600dddd8c41888a08b0dc1d0584fd01f6e6c2608a4fa337c"),
    ],
)
def test_accents(form, expected):
    text = normalize(form, "param DURÉE = 1\nreward DURÉE\nobjective été: expect reward horizon 1")
    model = mdpspec.loads(text, objective=normalize(form, "été"), **{normalize(form, "DURÉE"): 2})
    assert model.model_source.fingerprint() == expected
