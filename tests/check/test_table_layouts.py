"""Tables as they are published: aligned with spaces, or under a row of group names."""

from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mdpspec.diagnostics import Source, SpecError
from mdpspec.ir.operators import Fault
from mdpspec.support.csv_reader import read_csv
from tests.check.lowering import Run, lower


def read(text, *keys):
    file = read_csv(Source("t.txt", text), keys)
    return [list(file.header), *map(list, zip(*file.columns, strict=True))]


def value(expression, text, keys="age"):
    return Run(f'table t[{keys}] from "t.txt"\nreward {expression}', {"t.txt": text}).reward()


@pytest.mark.parametrize(
    "text",
    [
        "age  rate  n\n  1   0.5  7\n 20  12.5  8\n",
        "age rate n\n1 0.5 7\n20 12.5 8\n",
        "age rate n\r\n  1  0.5 7\r\n 20 12.5 8",
        "Rates by age\nage rate n\n1 0.5 7\n20 12.5 8\n",
        "Utopia, age, sex; v2\tdraft\n\nage   rate   n\n---   ----   -\n1     0.5    7\n\n20    12.5   8\n",
        '"age" "rate" "n"\n"1" 0.5 7\n"20" 12.5 8\n',
        "# age rate n\n1 0.5 7\n# a note\n20 12.5 8\n",
        "age  rate  n\n1    0.5   7\nage  rate  n\n20   12.5  8\n",
    ],
)
def test_columns_set_apart_by_spaces(text):
    assert read(text, "age") == [["age", "rate", "n"], ["1", "0.5", "7"], ["20", "12.5", "8"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k  unit price\nred car  3\nbig bus  4\n", [["k", "unit price"], ["red car", "3"], ["big bus", "4"]]),
        ("k    a   b\nx        2\ny    3\n", [["k", "a", "b"], ["x", "", "2"], ["y", "3", ""]]),
        ("k        a  b\nNew York    2\nRome     3  4\n", [["k", "a", "b"], ["New York", "", "2"], ["Rome", "3", "4"]]),
        ("k       net pay\nold man       1\nboy\n", [["k", "net pay"], ["old man", "1"], ["boy", ""]]),
        ("     A    B\nA  0.9  0.1\nB  0.2  0.8\n", [["", "A", "B"], ["A", "0.9", "0.1"], ["B", "0.2", "0.8"]]),
        ("k     a\nx   0,5\ny  1,25\n", [["k", "a"], ["x", "0,5"], ["y", "1,25"]]),
        ("k\nred car\nbig bus\nold van\n", [["k"], ["red car"], ["big bus"], ["old van"]]),
        ("Pay by k\nk, a\nx, 1\ny, 2\n", [["k", "a"], ["x", "1"], ["y", "2"]]),
    ],
)
def test_spaces_inside_cells_and_blank_cells(text, expected):
    assert read(text, "k") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age a b\n1 10 200\n22 3\n", "row 3 has 2 cells, but the header has 3"),
        ("age   a\n" + "".join(f"{n}     1\n" for n in range(6)) + "Results of 2030\n", "row 8 has 3 cells"),
        ("Title, 2030\nyears   a\n1   2\n3   4\n", "its columns are years, a"),
        ("age   a\n1     2\n1     3\n", r"t.txt:3:1: error: row 3, column `age`: the key `1` is also"),
    ],
)
def test_a_bad_aligned_table(text, message):
    with pytest.raises(SpecError, match=message):
        lower('table t[age] from "t.txt"', {"t.txt": text})


def test_an_error_points_at_an_aligned_cell():
    with pytest.raises(Fault, match=r"t.txt:3:7: .*`\.` is not a number"):
        value("t[2].a", "age   a\n1     5\n2     .\n3     .\n")


@settings(max_examples=300)
@example([' "k\nb'])
@given(st.lists(st.sampled_from(["k", "a", "1", " ", "  ", "\t", "\n", "\n", ",", '"', "#", "---"]), max_size=30))
def test_any_text_gives_a_table_or_an_error(pieces):
    with suppress(SpecError):
        file = read_csv(Source("t.txt", "".join(pieces)), ["k"])
        for row in range(len(file.lines)):
            for column in range(len(file.header)):
                assert file.mistake("", row, column, "").span.line == file.lines[row]


BODY = "1,10,11,20,21\n2,12,13,22,23\n"


@pytest.mark.parametrize(
    "text",
    [
        ",Men,,Women,\nage,lx,Lx,lx,Lx\n" + BODY,
        "Survivors\n,Men,Men,Women,Women\nage,lx,Lx,lx,Lx\n" + BODY,
        ",,Men,,Women\nage,lx,Lx,lx,Lx\n" + BODY,
        "age,Men,,Women\n,lx,Lx,lx,Lx\n" + BODY,
        "sex,Men,Men,Women,Women\n,lx,Lx,lx,Lx\nage,,,,\n" + BODY,
        "Men,,,,Women\nage,lx,Lx,,age,lx,Lx\n1,10,11,,1,20,21\n2,12,13,,2,22,23\n",
        ",Men,,,,Women\nage,lx,Lx,,age,lx,Lx\n1,10,11,,1,20,21\n2,12,13,,2,22,23\n",
        ",Men,,Women,\nage,lx,Lx,lx,Lx\n1,10,11,20,21\n,Men,,Women,\nage,lx,Lx,lx,Lx\n2,12,13,22,23\n",
        "       Men      Women\nage   lx  Lx    lx  Lx\n  1   10  11    20  21\n  2   12  13    22  23\n",
    ],
)
def test_a_group_tells_repeated_headers_apart(text):
    assert [value(f"t[2].{name}", text) for name in ("men_lx", "men_Lx", "women_lx", "Women_Lx")] == [12, 13, 22, 23]
    assert value("sum(t[1][h] for h in t[1])", text) == 62


def test_a_header_that_is_not_repeated_answers_with_or_without_its_group():
    text = ",Men,Women,\nage,qx,births,qx\n1,2,3,4\n"
    assert [value(f"t[1].{name}", text) for name in ("births", "women_births", "women_qx")] == [3, 3, 4]


def test_a_group_may_be_a_year():
    assert value('t[1]["2031 qx"]', ",2030,2031\nage,qx,qx\n1,2,3\n") == 3


@pytest.mark.parametrize("groups", ["Men,,Women,", ",Men,,Women"])
def test_copies_of_a_key_that_differ_must_be_told_apart(groups):
    text = f"{groups}\nage,qx,age,qx\n1,10,2,20\n2,11,3,21\n"
    assert value("t[2].women_qx", text, "women_age") == 20
    with pytest.raises(SpecError, match="as in `men_age` or `women_age`"):
        value("t[2].women_qx", text)


@pytest.mark.parametrize(
    ("text", "hint"),
    [(",Men,Women\nage,qx,qx\n1,2,3\n", "`men_qx` or `women_qx`"), ("Life tables\nage,qx,qx\n1,2,3\n", "rename one")],
)
def test_a_repeated_header_is_never_guessed(text, hint):
    with pytest.raises(SpecError, match=hint):
        value("t[1].qx", text)


@pytest.mark.parametrize("gap", [",", "   "])
def test_bands_are_symbols_as_they_are_written(gap):
    bands = ["0", "<1", "1-4", "5 – 9", "85+", "90 and over"]
    text = f"age{gap}n\n" + "".join(f"{band}{gap}{place}\n" for place, band in enumerate(bands))
    assert [value(f't["{band}"].n', text) for band in bands] == [0, 1, 2, 3, 4, 5]


def test_a_data_frame_as_r_prints_it():
    text = "  age  qx\n1  60 0.5\n2  61 0.6\n"
    assert read(text, "age") == [["", "age", "qx"], ["1", "60", "0.5"], ["2", "61", "0.6"]]


@pytest.mark.parametrize(
    "text",
    [
        'age,n\n1,5\n2,7\n3,\n\n"SOURCE: an office, 2030",\nAll figures are provisional.\n',
        "age;n\n1;5\n2;7\n3;\nTotal;12\nNotes:;\n",
        "age   n\n1     5\n2     7\n3\n\nSource: Office for National Statistics\n",
    ],
)
def test_notes_under_a_table_are_skipped(text):
    assert value("t[2].n + sum(t.age)", text) == 13


def test_a_row_with_figures_is_no_note():
    assert value('t["Source: well"].n', "k,n\nriver,1\nSource: well,2\n", "k") == 2
