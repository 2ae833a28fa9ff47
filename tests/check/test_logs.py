"""Tables without keys, `tally`, and the native pass over a long table."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mdpspec

PASSES = [
    ("sum(row.after for row in log if row.before == 1)", lambda rows: sum(a for b, a, _, _ in rows if b == 1)),
    ("tally(row.after for row in log)[2]", lambda rows: Counter(a for _, a, _, _ in rows)[2]),
    ("tally((row.before, row.kind) for row in log)[(0, wet)]", lambda rows: sum(r[::2] == (0, "wet") for r in rows)),
    (
        "tally(row.kind for row in log if row.hours > 0.5)[dry]",
        lambda rows: sum(r[2] == "dry" and r[3] > 0.5 for r in rows),
    ),
    ("sum(row.hours * 2 for row in log)", lambda rows: sum(2 * r[3] for r in rows)),
    ("max(row.after - row.before for row in log)", lambda rows: max(a - b for b, a, _, _ in rows)),
    ("sum(1 for row in log if row.hours + 0.1 >= 0.8)", lambda rows: sum(r[3] >= 0.7 for r in rows)),
    ("sum(6 / row.before for row in log if row.before > 0)", lambda rows: sum(6 / r[0] for r in rows if r[0])),
    ("sum(r.after for r in [row for row in log if row.before < 3])", lambda rows: sum(r[1] for r in rows if r[0] < 3)),
    ("len(log)", len),
    ("len(log.after)", lambda rows: len({a for _, a, _, _ in rows})),
    ("sum(row.after for row in log if row.before == s)", lambda rows: sum(a for b, a, _, _ in rows if b == 2)),
]


@pytest.fixture(params=[40, 900], ids=["written out", "native"])
def rows(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, count = np.random.default_rng(0), request.param
    columns = [*rng.integers(0, 4, (2, count)), rng.choice(["wet", "dry"], count), rng.integers(0, 10, count) / 10]
    found = list(zip(*(column.tolist() for column in columns), strict=True))
    Path("log.csv").write_text("\n".join(["before,after,kind,hours", *(",".join(map(str, row)) for row in found)]))
    return found


def value_of(expression, **parameters):
    text = f"""table log from "log.csv"
        param _LEAST = 0.0; state kind in {{wet, dry}}; state s in 2..3; start {{ s = 2; kind = wet }}
        reward {expression}
        expect reward horizon 1"""
    return mdpspec.loads(text).with_parameters(parameters).solve().start


@pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")
@pytest.mark.parametrize(("expression", "wanted"), PASSES, ids=range(len(PASSES)))
def test_a_pass_gives_what_python_gives(rows, expression, wanted):
    assert value_of(expression) == approx(wanted(rows))


@pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")
def test_a_pass_may_read_a_parameter_that_is_varied(rows):
    assert value_of("sum(1 for row in log if row.hours > _LEAST)", _LEAST=0.45) == sum(r[3] > 0.45 for r in rows)


@pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")
@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("sum(row.aftr for row in log)", "did you mean `after`"),
        ("sum(1 / row.before for row in log)", "zero"),
        ("tally(log.after)[1]", "only once"),
        ("sum(log.hours)", "only once"),
        ("sum(x for x in log.hours)", "only once"),
        ("tally(x + 1 for x in log.after)[1]", "only once"),
        ("mean(log.hours)", r"mean\(weighted\(tally"),
    ],
)
def test_a_mistake_in_a_pass_is_named(rows, expression, words):
    with pytest.raises(mdpspec.SpecError, match=words):
        value_of(expression)


@pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")
def test_a_blank_cell_is_an_error_only_where_it_is_used(rows):
    with open("log.csv", "a") as file:
        file.write("\n7,,wet,0.5\n")
    assert value_of("sum(row.after for row in log if row.before < 7)") == sum(r[1] for r in rows)
    with pytest.raises(mdpspec.SpecError, match=f"log.csv:{len(rows) + 2}"):
        value_of("sum(row.after for row in log)")


@pytest.mark.parametrize("cell", ["Wet", "wet.", "ｗｅｔ"])
@pytest.mark.parametrize("wanted", ["wet", '"wet"'])
def test_a_cell_that_is_spelt_otherwise_is_not_left_out_in_silence(rows, cell, wanted):
    Path("log.csv").write_text(f"{Path('log.csv').read_text()}\n0,0,{cell},0.5", encoding="utf-8")
    with pytest.raises(mdpspec.SpecError, match=f"row {len(rows) + 2}, column `kind`: .* would not count as `wet`"):
        value_of(f"sum(1 for row in log if row.kind == {wanted})")


def test_spellings_that_the_spec_tells_apart_are_counted_apart(rows):
    Path("log.csv").write_text(f"{Path('log.csv').read_text()}\n0,0,Wet,0.5")
    assert value_of('sum(1 for row in log if row.kind == "Wet")') == 1


@pytest.mark.parametrize(
    "use",
    ["sum({})", "product({})", "max({})", "len([{}])", "[{}][0]", "tally({})[1]", "mean(uniform([{}]))"],
)
def test_a_blank_cell_in_a_condition_is_an_error(rows, use):
    header, *lines = Path("log.csv").read_text().splitlines()
    Path("log.csv").write_text("\n".join([header, ",0,wet,0.5", *lines]))
    with pytest.raises(mdpspec.SpecError, match=r"log\.csv:2:1"):
        value_of(use.format("1 for row in log if row.before == 1"))


@pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")
def test_a_tally_counts_reals_together_if_they_are_equal_as_decimals(rows):
    wanted = Counter(round(hours + before / 10, 1) for before, _, _, hours in rows)
    counts = "tally(row.hours + row.before / 10 for row in log)"
    assert value_of(f"len({counts})") == len(wanted)
    assert [value_of(f"{counts}[{key}]") for key in (0.3, 0.8)] == [wanted[0.3], wanted[0.8]]
    assert value_of("len(tally((1, row.hours + row.before / 10) for row in log))") == len(wanted)
    assert value_of("tally(0.3 - 0.1 for row in log)[0.2]") == len(rows)
