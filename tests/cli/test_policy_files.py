import csv
from pathlib import Path

import pytest
from pytest import approx

from tests.cli.running import data, run, spec
from tests.cli.specs import AWKWARD, CLIMB, MACHINE, SECRETARY


def rows_of(name="p.csv"):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def assert_comes_back(path, *options, change=None):
    written = data("solve", path, *options, "-o", "p.csv")
    if change:
        change()
    read = data("solve", path, "--policy", "p.csv")
    assert [row["action"] for row in read["rows"]] == [row["action"] for row in written["rows"]]
    assert [row["value"] for row in read["rows"]] == approx([row["value"] for row in written["rows"]], rel=1e-5)


@pytest.mark.parametrize("name", ["gambler", "cleaning_robot", "perishable", "student_chain", "frozen_lake_deadline"])
def test_optimal_policy_comes_back(name):
    assert_comes_back(spec(name))


def test_random_policy_comes_back():
    assert_comes_back(spec("cleaning_robot"), "--policy", "uniform")
    assert rows_of()[2][3].startswith("{right: 0.33")


@pytest.mark.parametrize(("text", "steps"), [(CLIMB, "011222"), (SECRETARY, "0112233")])
def test_horizon_writes_every_step(write, text, steps):
    assert_comes_back(write(text))
    assert "".join(row[0] for row in rows_of()) == "step" + steps
    run("solve", "m.mdp", "--step", "1", "-o", "p.csv")
    assert [row[0] for row in rows_of()] == ["step", "1", "1"]


def test_file_without_steps_holds_at_every_step(write):
    write("leads,action\ntrue,hire\n", "p.csv")
    assert data("solve", write(SECRETARY), "--policy", "p.csv")["start"] == approx(1 / 4)


def test_text_stays_text(write):
    assert_comes_back(write(AWKWARD))
    header, *rows = rows_of()
    assert header == ["value", "value_", "action", "best", "action_name", "to"]
    assert [row[0] for row in rows] == [
        "'=1+1",
        "a,b",
        "'007",
        "'TRUE",
        "'Mar 3",
        "北京",
        "''",
        "<b>&",
        "'-x",
        "' pad ",
    ]
    assert Path("p.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.parametrize("options", [[], ["--policy", "uniform"]])
def test_symbols_may_hold_anything(write, options):
    write('name\n"two\nlines"\n"two\r\nlines"\ntwo lines\n"a): 0.5, go(b"\n"say ""x"""\n#1\n', "t.csv")
    text = """
        table t[name] from "t.csv"
        let NAMES = [name for names in [t.name, ["", " ", "pad", "pad ", "pad\xa0", "a  b", "a b"]] for name in names]
        state at in NAMES
        action go(to in NAMES) when to != at { at' = to; reward sum(i * (NAMES[i] == to) for i in 0..12) % 7 }
        maximize reward discount 0.5
    """
    assert_comes_back(write(text), *options)


def test_random_policy_with_many_actions_comes_back(write):
    text = "state on in bool\naction go(k in 1..9000) { reward k }\nmaximize reward discount 0.5"
    assert_comes_back(write(text), "--policy", "uniform")


@pytest.mark.parametrize("text", [MACHINE, AWKWARD])
def test_file_that_a_spreadsheet_saved(write, text):
    def save_again():
        header, *rows = rows_of()
        rows = [[{"true": "TRUE", "false": "FALSE"}.get(cell, cell.replace(".", ",")) for cell in row] for row in rows]
        with open("p.csv", "w", encoding="utf-8-sig", newline="") as file:
            lines = [[name.title() for name in header], *reversed(rows), [""] * len(header)]
            csv.writer(file, delimiter=";").writerows([*line, ""] for line in lines)

    assert_comes_back(write(text), change=save_again)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("up,action\ntrue,rnu\n", ["p.csv:2", "takes `rnu` in up=true", "did you mean `run`?"]),
        ("up,action\ntrue,run\nfalse,run\n", ["p.csv:3", "takes `run` in up=false"]),
        ("up,action\nfalse,fix\n", ["p.csv", "no action for up=true"]),
        ("up,action\ntrue,run\ntrue,idle\n", ["p.csv:3", "second row for up=true"]),
        ("up,action\nperhaps,run\n", ["p.csv:2", "perhaps"]),
        ("on,action\ntrue,run\n", ["p.csv", "`up`"]),
        ("up,value\ntrue,1\n", ["p.csv", "`action`"]),
        ('up,action\ntrue,"{run: 0.5, idle: 0.4}"\n', ["p.csv:2", "sum to 1"]),
        ("", ["p.csv"]),
    ],
)
def test_wrong_file(write, table, words):
    message = run("solve", write(MACHINE), "--policy", write(table, "p.csv"), status=1).stderr
    assert [word for word in words if word not in message] == [], message


def test_file_may_be_as_large_as_the_model_needs():
    run("solve", spec("gambler"), "-o", "p.csv")
    assert Path("p.csv").stat().st_size > 2000
    run("solve", spec("gambler"), "--policy", "p.csv", "--limit", "file-size=2000")


def test_failed_write_keeps_the_old_file(write):
    write("old", "p.csv")
    run("solve", write(CLIMB), "--at", "n=9", "-o", "p.csv", status=2)
    assert Path("p.csv").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["m.mdp", "p.csv"]


def test_each_argument_has_a_column_that_other_actions_leave_empty(write):
    write("""state x in [0.1, 0.30000000000000004, 0.5]
    action rest when x < 0.2
    action move(n in 2..2, to[1..2] in 7..7) when x > 0.2 and x < 0.4
    action say(n in {hello}, x_ in bool) when x > 0.4 { reward x_ }
    maximize reward discount 0.5""")
    run("solve", "m.mdp", "-o", "p.csv")
    assert [[row[0], *row[4:]] for row in rows_of()] == [
        ["x", "action_name", "n", "to[1]", "to[2]", "x_"],
        ["0.1", "rest", "", "", "", ""],
        ["0.3", "move", "2", "7", "7", ""],
        ["0.5", "say", "hello", "", "", "true"],
    ]
