"""Workbooks in each format, as spreadsheet programs and libraries write them."""

import datetime
import hashlib
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pytest

import mdpspec
from mdpspec.diagnostics import LimitError, SpecError
from mdpspec.limits import Limits
from mdpspec.support.workbooks import read_table_file


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(*rows, merged=(), **others):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for place, cell in others.items():
        book.active[place] = cell
    book.save("t.xlsx")
    return book


def rewrite(*changes):
    """Changes the workbook's XML, to get what other programs write."""
    with zipfile.ZipFile("t.xlsx") as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in changes:
        assert any(old in text for text in parts.values()), old
        parts = {name: text.replace(old, new) for name, text in parts.items()}
    with zipfile.ZipFile("t.xlsx", "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)


def model(expression, keys="k", source='"t.xlsx"'):
    return mdpspec.loads(f"table t[{keys}] from {source}\nreward {expression}\nexpect reward horizon 1")


def value(*arguments, **options):
    return model(*arguments, **options).solve().values[0]


@pytest.mark.parametrize("text", ["2.500.000", "0,5", "1.000,25", "n/a"])
def test_a_text_never_changes_a_number(text):
    save(["k", "pay"], ["a", 12.375], ["b", text])
    assert value('t["a"].pay') == 12.375


def test_keys_and_headers_that_are_numbers_stay_numbers():
    save(["k", 1.125, "2.000.000"], [1.375, 7, 8], ["3.000.000", 9, 10])
    assert value("t[1.375][1.125]") == 7


def test_a_number_does_not_say_how_a_text_is_read():
    save(["k", "pay"], ["a", 0.5], ["b", "1.250"])
    with pytest.raises(SpecError, match=r"may mean 1\.25 or 1250\n.*cell B3 of the sheet `Sheet`"):
        value('t["b"].pay')


def test_dates_and_booleans():
    save(["k", "open", "n"], [datetime.date(2030, 1, 31), True, 3.0])
    assert value('t["2030-01-31"].n // 2 when t["2030-01-31"].open') == 1


@pytest.mark.parametrize(
    ("rows", "expression", "place"),
    [
        ([["k", "a"], ["x", "=1+1"]], 't["x"].a', "B2"),
        ([["k", "a", "b"], ["x", 1, "=1+1"]], 'sum(t["x"][h] for h in t["x"])', "C2"),
        ([["k", "a"], ["x", "=1+1"], ["y", "up"]], 't["x"].a == "up"', "B2"),
        ([["k", "a"], [1, 5], ["=1+1", "=1+1"]], "len(t)", "A3"),
        ([["k", "a", "=1+1"], ["x", 1, 2]], 't["x"].a', "C1"),
    ],
)
def test_an_unsaved_formula_is_an_error_wherever_it_is_used(rows, expression, place):
    save(*rows)
    with pytest.raises(SpecError, match=rf"`=1\+1` has no saved value(.|\n)*cell {place}"):
        value(expression)


def test_an_unsaved_formula_that_is_not_used_does_no_harm():
    save(["=TODAY()"], ["k", "a", "b"], ["x", 1, "=B3"], ["y", 2, 3], ["Total", "=SUM(B3:B4)"])
    assert value('sum(t[k].a for k in t) + t["y"].b') == 6


@pytest.mark.parametrize(
    ("changes", "total"),
    [
        ([("<f>1+1</f><v />", "<f>1+1</f><v>2</v>")], 7),
        ([('<c r="C2"><f>', '<c r="C2" t="str"><f>')], 5),
        ([("<v />", "<v>0</v>"), (' fullCalcOnLoad="1"', "")], 5),
    ],
    ids=["number", "empty text", "zero"],
)
def test_a_formula_gives_its_saved_value(changes, total):
    save(["k", "a", "b"], ["x", 5, "=1+1"])
    rewrite(*changes)
    assert value('sum(t["x"][h] for h in t["x"])') == total


def test_a_zero_that_only_holds_the_place_of_a_result_is_no_value():
    save(["k", "a"], ["x", "=1+1"])
    rewrite(("<v />", "<v>0</v>"))
    with pytest.raises(SpecError, match="no saved value"):
        value('t["x"].a')


def test_merged_cells_hold_for_each_of_their_rows():
    rows = [["north", "a", 1], [None, "b", None], ["south", "a", 3], [None, "b", 4]]
    save(["area", "k", "pay"], *rows, merged=["A2:A3", "C2:C3", "A4:A900"])
    assert value('100 * len(t) + 10 * t["north", "b"].pay + t["south", "b"].pay', "area, k") == 414


def test_a_blank_key_that_is_not_merged_is_still_an_error():
    save(["area", "k", "pay"], ["north", "a", 1], [None, "b", 2])
    with pytest.raises(SpecError, match="row 3, column `area`: the cell is empty"):
        value("len(t)", "area, k")


def test_a_header_of_two_merged_rows():
    save(["k", "Low", None, "High"], [None, "p", "q", "p", "q"], ["x", 1, 2, 3, 4], merged=["A1:A2", "B1:C1", "D1:E1"])
    assert value('10 * t["x"].low_q + t["x"].high_p') == 23


def test_charts_and_empty_sheets_are_passed_over():
    book = save(["k", "a"], ["x", 3])
    book.create_sheet("Cover", 0)
    book.create_chartsheet("Plot", 0)
    book.save("t.xlsx")
    assert value('t["x"].a') == 3
    with pytest.raises(SpecError, match="no sheet `Plot` that holds cells"):
        value("len(t)", source='"t.xlsx" sheet "Plot"')
    with pytest.raises(SpecError, match="the sheet `Cover` is empty"):
        value("len(t)", source='"t.xlsx" sheet "Cover"')


@pytest.mark.parametrize("place", ["XFD1048576", "XFD1", "XFD2", "C2"])
def test_a_stray_cell_takes_no_room(place):
    save(["k", "a"], *([key, 2] for key in range(300)), **{place: "note"})
    assert value("len(t) * t[0].a") == 600
    tracemalloc.start()
    read_table_file(Path("t.xlsx"), None, Limits()).table(["k"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000


def test_a_number_that_touches_the_table_needs_a_header():
    save(["k", "a"], ["x", 1, 2])
    with pytest.raises(SpecError, match="row 2 has a value in column C, which has no header"):
        value("len(t)")


def test_scattered_cells_are_refused_by_the_size_of_their_table():
    save(*({place: 1} for place in range(1, 500)))
    with pytest.raises(LimitError, match="holds about 249,001 bytes"):
        read_table_file(Path("t.xlsx"), None, Limits(file_size=100_000))


def test_styles_that_openpyxl_refuses_do_not_matter():
    save(["k", "a"], ["x", 3])
    rewrite(("<fill><patternFill /></fill>", "<fill />"))
    assert value('t["x"].a') == 3


def test_strict_open_xml():
    save([], [None, "area", "k", "pay"], [None, "north", "a", 1], [None, None, "b", 2.125], merged=["B3:B4"])
    rewrite(
        ("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml"),
        ("schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml/officeDocument"),
    )
    assert value('t["north", "b"].pay', "area, k") == 2.125


def test_a_damaged_sheet_is_reported():
    save(["k", "a"], ["x", 3])
    rewrite(("</sheetData>", ""))
    with pytest.raises(SpecError, match="damaged"):
        value("len(t)")


def save_ods(*rows):
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "style", "table", "text")
    )
    body = "".join(row if row.startswith("<table:table-row") else ods_row(row) for row in rows)
    with zipfile.ZipFile("t.ods", "w") as archive:
        archive.writestr(
            "content.xml",
            f'<office:document-content {names}><style:style style:name="off">'
            '<style:table-properties table:display="false"/></style:style>'
            f'<table:table table:name="Old" table:style-name="off">{ods_row(word("old"))}</table:table>'
            f'<table:table table:name="New">{body}</table:table></office:document-content>',
        )


def ods_row(cells, times=1):
    return f'<table:table-row table:number-rows-repeated="{times}">{cells}</table:table-row>'


def word(text, more=""):
    return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'


def number(amount, times=1):
    repeats = f'table:number-columns-repeated="{times}"'
    return f'<table:table-cell office:value-type="float" office:value="{amount}" {repeats}/>'


def test_open_document():
    save_ods(
        "".join(map(word, ["area", "k", "a", "b"])),
        word("far<text:s/>north", 'table:number-rows-spanned="2"') + word("x") + number(1.125, 2),
        "<table:covered-table-cell/>" + word("y") + number(3) + '<table:table-cell table:formula="of:=[.C3]"/>',
        ods_row("<table:table-cell/>", 1_000_000),
        '<table:table-cell table:number-columns-repeated="16000"/>' + word("note"),
    )
    assert value('t["far north", "x"].b + t["far north", "y"].a', "area, k", '"t.ods"') == 4.125
    with pytest.raises(SpecError, match=r"no saved value(.|\n)*cell D3 of the sheet `New`"):
        value('t["far north", "y"].b', "area, k", '"t.ods"')


def test_repeated_cells_are_refused_before_they_are_written_out():
    save_ods(word("k"), ods_row(number(1, 16_000), 1_000_000))
    with pytest.raises(LimitError, match=r"t\.ods"):
        value("len(t)", source='"t.ods"')


def test_a_fingerprint_follows_the_values_of_the_cells():
    prints = []
    for cell in (2, "2", 2.5, 3):
        save(["k", "a"], ["x", cell])
        prints.append(pickle.loads(pickle.dumps(model('t["x"].a').model_source)).fingerprint())
    assert prints[0] == prints[1] and len(set(prints)) == 3


def test_the_fingerprint_of_a_text_table_is_that_of_its_text():
    """Checkpoints hold this hash, so they would not resume if it changed."""
    Path("t.csv").write_text(text := "k,a\ne\u0301,2\n", "utf-8", newline="")
    model_source = model("len(t)", source='"t.csv"').model_source
    made_from = (mdpspec.syntax.parse.unparse(model_source.spec), [], None, [text])
    assert model_source.fingerprint() == hashlib.sha256(ascii(made_from).encode()).hexdigest()


def test_a_note_under_merged_keys_is_skipped():
    save(["area", "age", "n"], ["north", 1, 5], [None, 2, 7], [], ["Source: a survey"], merged=["A2:A3", "A5:C5"])
    spec = 'table t[area, age] from "t.xlsx"\nstate a in 1..2\nreward t["north", a].n\nexpect reward horizon 1'
    assert mdpspec.loads(spec).solve().values.tolist() == [5, 7]
