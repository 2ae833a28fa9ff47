"""`mdpspec solve` on a PRISM model gives what `import` and then `solve` give."""

from pathlib import Path

import pytest

from tests.cli.running import data, run

MODEL = """mdp
const int TRIES;
const double LOSS = 0.2;
module sender
  tries : [0..TRIES];
  sent : bool;
  [quick] !sent & tries<TRIES -> 1-LOSS : (sent'=true) + LOSS : (tries'=tries+1);
  [careful] !sent -> (sent'=true);
endmodule
rewards "time" [quick] true : 1; [careful] true : 4; endrewards
rewards "waits" !sent : 1; endrewards
"""
PROPERTIES = """
"fastest": R{"time"}min=? [ F sent ];
"worst": Pmin=? [ F<=2 sent ];
"longest": R{"waits"}max=? [ F sent ];
"total": R{"time"}max=? [ C ];
"""
GIVEN = ["--properties", "retry.props", "--set", "TRIES=3"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("retry.prism").write_text(MODEL)
    Path("retry.props").write_text(PROPERTIES)


def timeless(answer):
    return {key: value for key, value in answer.items() if "seconds" not in key}


@pytest.mark.parametrize(
    ("wanted", "options"),
    [
        ("fastest", "--rules --occupancy --tol 1e-9"),
        ("fastest", "--policy uniform --loss"),
        ("2", "--step 1 --at tries=1 --engine generated"),
        ("total", "--discount 0.5 --trace"),
        ('multi(R{"time"}min=? [ C ], R{"waits"}<=1.1 [ C ])', "--deterministic"),
    ],
)
def test_it_gives_what_the_imported_spec_gives(wanted, options):
    run("import", "retry.prism", *GIVEN, "--property", wanted, "-o", "retry.mdp")
    direct = data("solve", "retry.prism", *GIVEN, "--property", wanted, *options.split())
    assert timeless(direct) == timeless(data("solve", "retry.mdp", *options.split()))


def test_an_objective_is_picked_from_whichever_spec_holds_it():
    first = run("solve", "retry.prism", *GIVEN)
    assert "start: value 1.272" in first.stdout
    assert "solving `fastest`" in first.stderr and "worst, total, longest" in first.stderr
    assert data("solve", "retry.prism", *GIVEN, "--objective", "longest")["start"] == pytest.approx(1.248)
    assert data("solve", "retry.prism", *GIVEN, "--objective", "worst")["start"] == pytest.approx(0.96)


def test_a_property_marks_a_model_of_any_suffix():
    Path("retry.prism").rename("retry.txt")
    assert data("solve", "retry.txt", *GIVEN, "--property", "1")["start"] == pytest.approx(1.272)


def test_the_warnings_of_the_import_are_printed():
    assert "no property is given" in run("solve", "retry.prism", "--set", "TRIES=1").stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("retry.mdp --property 1", "`--property` is for a PRISM model, and `retry.mdp` is a spec"),
        ("retry.json --properties retry.props", "`--properties` is for a PRISM model"),
        ("retry.prism --objective worst", "`--objective` has no properties"),
        ("retry.prism --properties retry.props --property 1 --objective worst", "`--objective` has no properties"),
        ("retry.prism --properties retry.props --set TRIES=3 --objective wurst", "`worst`"),
        ("retry.prism --set TRYS=3", "there is no constant `TRYS`"),
    ],
)
def test_a_wrong_call(line, words):
    assert words in run("solve", *line.split(), status=2).stderr


def test_the_properties_file_is_not_written_over():
    Path("retry.props").rename("asked.csv")
    [error] = data("solve", "retry.prism", "--properties=asked.csv", "--set=TRIES=3", "-oasked.csv", status=2)["errors"]
    assert (error["code"], Path("asked.csv").read_text()) == ("output-is-input", PROPERTIES)


@pytest.mark.parametrize(
    ("right", "wrong", "line"),
    [
        ("tries<TRIES", "tries<=TRIES", 7),
        ("1-LOSS", "0.5", 7),
        ("[careful] !sent", "[careful] !sent & mod(1, tries)=0", 8),
        ("[0..TRIES]", "[0..mod(TRIES, TRIES-3)]", 5),
        ("0.2", "1/(TRIES-3)", 3),
        ("true : 4", "true : 4/tries", 10),
    ],
)
def test_errors_point_into_the_model(right, wrong, line):
    Path("retry.prism").write_text(MODEL.replace(right, wrong))
    assert f"retry.prism:{line}:" in run("solve", "retry.prism", *GIVEN, "--property", "1", status=1).stderr


@pytest.mark.parametrize("command", ["check", "simulate", "verify"])
def test_other_commands_say_to_import_the_model(command, tmp_path):
    (model := tmp_path / "coin.nm").write_text("mdp\nmodule m\n x : bool;\n [] true -> true;\nendmodule")
    assert "mdpspec import" in run(command, str(model), status=2).stderr


def test_the_events_of_a_chain_are_counted_only_on_request():
    Path("decay.sm").write_text("ctmc module m n : [0..3] init 3; [split] n>0 -> 2*n : (n'=n-1); endmodule")
    call = ["solve", "decay.sm", "--property", "P=? [ F n=0 ]"]
    assert data(*call)["events"] == {"split": None}
    assert data(*call, "--measures")["events"] == {"split": pytest.approx(3)}


def test_an_export_replaces_its_own_properties_but_not_those_of_the_user():
    Path("a.mdp").write_text("state x in 0..1\nrule { x' = 1 }\nterminal x == 1\nexpect probability reach x == 1")
    Path("b.mdp").write_text("state x in 0..1\nrule { x' = 1 }\nterminal x == 1\nreward 1\nexpect reward")
    run("compile", "a.mdp", "-o", "out.prism")
    run("compile", "b.mdp", "-o", "out.prism")
    assert Path("out.props").read_text().startswith("R")
    Path("out.props").write_text("P=? [ F s=1 ]\n")
    assert "not from an earlier export" in run("compile", "a.mdp", "-o", "out.prism", status=2).output
    assert Path("out.props").read_text() == "P=? [ F s=1 ]\n"


def test_a_fault_of_the_model_is_reported_once_for_all_its_properties():
    Path("m.nm").write_text(MODEL)
    Path("m.props").write_text("Pmax=? [ F tries=TRIES ]\nPmin=? [ F tries=TRIES ]\n")
    assert run("solve", "m.nm", "--properties", "m.props", status=1).output.count("error:") == 1
