"""A number finds the row of a table whose key is a band."""

import pytest

from mdpspec.builder import build
from mdpspec.check.bands import bands_among
from mdpspec.diagnostics import SpecError
from mdpspec.ir.operators import Fault
from tests.check.lowering import Run, lower

HEAD = 'table t[band] from "t.csv"\n'


def table_of(*labels):
    return {"t.csv": "band;place\n" + "".join(f"{label};{place}\n" for place, label in enumerate(labels))}


@pytest.mark.parametrize(
    ("labels", "places"),
    [
        (["0", "1-17", "18–64", "65+", "Unknown"], {0: 0, 1: 1, 17: 1, 18: 2, 64: 2, 65: 3, 10**9: 3}),
        (["Under 5 years", "5 to 9 years", "10 years and over"], {-3: 0, 4: 0, 5: 1, 10: 2}),
        (["> 20", "≤ 10", "11..20"], {10: 1, 11: 2, 20: 2, 21: 0}),
        (["<0,5", "0,5-<1,5", ">=1,5"], {0.49: 0, 0.5: 1, 1.5: 2}),
        (["(-inf, 0]", "(0, 2.5]", "(2.5, inf)"], {0: 0, 1e-20: 1, 2.5: 1, 2.6: 2}),
        (["-10--1", "0-9"], {-10: 0, -1: 0, 0: 1}),
        (["$0-$9,999", "$10,000 or more"], {9999: 0, 10_000: 1}),
        (["<2 kg", "2-5 kg"], {1.9: 0, 2: 1}),
        ([*range(110), "110+"], {0: 0, 109: 109, 110: 110, 125: 110}),
    ],
)
def test_constants_and_variables_find_their_bands(labels, places):
    tables = table_of(*labels)
    varying = f"{HEAD}state x in {list(places)}\nreward t[x].place"
    assert build(lower(varying, tables)).tensors.reward.tolist() == list(places.values())
    for number, place in places.items():
        assert Run(f"{HEAD}reward t[{number}].place", tables).reward() == place
        assert Run(varying, tables, x=number).reward() == place


def test_rounding_does_not_change_the_band():
    assert Run(f"{HEAD}state x in [0.7]\nreward t[x + 0.1].place", table_of("<0.8", "0.8+")).reward() == 1


def test_a_label_still_finds_its_row_and_in_sees_the_gaps():
    tables = table_of("1-4", "7-9", "8+")
    assert Run(f'{HEAD}reward t["7-9"].place', tables).reward() == 1
    found = build(lower(f"{HEAD}state x in 0..9\nmeasure found: x in t", tables)).amounts(["found"]).reward[0]
    assert found.tolist() == [0, 1, 1, 1, 1, 0, 0, 1, 1, 1]


def test_rows_with_other_keys_may_have_other_bands():
    tables = {"t.csv": "year,age,rate\n1990,0-84,1\n1990,85+,2\n2020,0-89,3\n2020,90+,4\n"}
    text = """table t[year, age] from "t.csv"
    state year in [1990, 2020]
    state age in [84, 87, 90]
    reward t[year, age].rate"""
    assert build(lower(text, tables)).tensors.reward.tolist() == [1, 2, 2, 3, 3, 4]


@pytest.mark.parametrize(
    ("number", "words"),
    [
        (0, "below the first band, `1-4`"),
        (4.5, "between the bands `1-4` and `5-10`: make it whole"),
        (10, "several bands of `t`: `5-10`, `10-15`"),
        (16, "above the last band, `10-15`"),
    ],
)
@pytest.mark.parametrize("key", ["x", "{number}"])
def test_a_gap_or_an_overlap_is_a_fault_where_it_is_met(number, words, key):
    text = f"{HEAD}state x in [2, {number}]\nreward if x == 2 then 7 else t[{key.format(number=number)}].place"
    tables = table_of("1-4", "5-10", "10-15")
    assert Run(text, tables, x=2).reward() == 7
    with pytest.raises(Fault, match=words):
        Run(text, tables, x=number).reward()


@pytest.mark.parametrize(
    "labels",
    [["2023-24", "2024-25"], ["<1 month", "1-4 years"], ["10k-20k", "20k+"], ["<5%", "5%+"], ["zone 1", "zone 2"]],
)
def test_labels_that_a_number_could_misread_are_no_bands(labels):
    assert not bands_among(labels, ".")
    with pytest.raises(SpecError, match="is looked for"):
        lower(f"{HEAD}reward t[1].place", table_of(*labels, "other"))


@pytest.mark.parametrize(
    ("separator", "labels", "places"),
    [
        (";", ["<1.000", "1.000-4.999", "5.000+"], {3: 0, 2000: 1, 6000: 2}),
        (";", ["<1,250", "1,250-<2,500", "2,500+"], {1: 0, 2: 1, 3: 2}),
        (",", ["<1.250", "1.250-<2.500", "2.500+"], {1: 0, 2: 1, 3: 2}),
        (",", ["<1,250", "1,250-<2,500", "2,500+"], {3: 0, 2000: 1, 3000: 2}),
        (",", ["<€1.250", "€1.250+"], {3: 0, 2000: 1}),
        (",", ["<1.000", "1.000-<1.000.000", "1.000.000+"], {3: 0, 2000: 1, 10**6: 2}),
        ("\t", ["<1,000", "1,000+"], {3: 0, 2000: 1}),
        ("\t", ["<0,5", "0,5-<1,125", "1,125+"], {0: 0, 1: 1, 2: 2}),
    ],
)
def test_the_labels_or_else_the_file_decide_the_decimal_mark(separator, labels, places):
    rows = "".join(f'"{label}"{separator}{place}\n' for place, label in enumerate(labels))
    program = lower(f"{HEAD}state x in {list(places)}\nreward t[x].place", {"t.csv": f"band{separator}place\n{rows}"})
    assert build(program).tensors.reward.tolist() == list(places.values())


@pytest.mark.parametrize("labels", [["<1.000", "1.000+"], ["<0.5", "0,5+"]])
def test_a_doubtful_decimal_mark_gives_no_bands(labels):
    assert not bands_among(labels, None)


@pytest.mark.parametrize("labels", [["0–1", "1–5", "5–85", "85 and over"], ["<1", "1-5", "5-85", "85+"]])
def test_a_last_band_that_includes_its_start_settles_the_shared_ends(labels):
    program = lower(f"{HEAD}state x in [0, 1, 4.5, 5, 84, 85]\nreward t[x].place", table_of(*labels))
    assert build(program).tensors.reward.tolist() == [0, 1, 1, 2, 2, 3]


@pytest.mark.parametrize("labels", [["0-5", "5-10"], ["0-5", "5-10", "over 10"], ["0-5", "5-9", "10+"], ["<=5", "5+"]])
def test_other_shared_ends_are_overlaps(labels):
    with pytest.raises(Fault, match="several bands"):
        Run(f"{HEAD}state x in 0..9\nreward t[x].place", table_of(*labels), x=5).reward()


@pytest.mark.parametrize("labels", [["unter 1", "1 - 4", "5 und mehr"], ["<60%", "60%+"], ["10k-20k", "20k+"]])
def test_labels_that_only_resemble_bands_get_a_hint(labels):
    with pytest.raises(SpecError, match=r"(?s)the column `band` of `t` has no bands.*in one unit"):
        lower(f"{HEAD}reward t[1].place", table_of(*labels))
