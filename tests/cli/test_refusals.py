import subprocess
import sys
from pathlib import Path

import pytest

from mdpspec.cli.status import StatusLine
from mdpspec.support import progress
from mdpspec.support.progress import COMPILING
from tests.cli.running import data, run, spec


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--at capitol=3", "did you mean `capital`?"),
        ("--at capital=101", "`capital` is in 0..100"),
        ("--at capital", "does not name a state"),
        ("--at capital=1,capital=2", "given twice"),
        ("--at start", "has no `start`"),
        ("--step 1", "no horizon"),
        ("--tol 0", "must be a positive number"),
        ("--tol nan", "must be a positive number"),
        ("--sweeps -1", "whole number"),
        ("--policy bolt", "did you mean `bold`?"),
        ("--policy absent.csv", "absent.csv: error: cannot read"),
        ("--set GOAL", "takes NAME=VALUE"),
        ("--set GOAL=(1", "cannot read `--set GOAL=(1`"),
        ("--limit state=5", "did you mean `states`?"),
        ("--limit states=many", "is not a size"),
        ("-o out.xlsx", "must end in .csv or .json"),
        ("-o absent/out.csv", "there is no folder absent"),
        ("--metod auto", "--method"),
    ],
)
def test_wrong_call(options, words):
    assert words in run("solve", spec("gambler"), *options.split(), status=2).stderr
    assert data("solve", spec("gambler"), *options.split(), status=2)["errors"][0]["message"]


def test_wrong_spec_is_also_data(write):
    path = write("state n in 0..3\naction up { n' = m }\nmaximize reward")
    assert run("solve", path, status=1).stderr.startswith("m.mdp:2:18: error:")
    error = data("solve", path, status=1)["errors"][0]
    assert (error["file"], error["line"], error["column"]) == ("m.mdp", 2, 18)


def test_solver_error_names_its_state_and_place(write):
    path = write("state odd in bool\nrule { odd' = not odd }\nreward if odd then 1 else -1\nexpect reward")
    message = run("solve", path, status=1).stderr
    assert message.startswith("m.mdp:4:1: error:") and "odd=" in message and "{state}" not in message


def test_limits_end_with_status_3():
    assert "--limit states=N" in run("solve", spec("gambler"), "--limit", "states=50", status=3).stderr
    assert "--limit file-size=N" in run("solve", spec("gambler"), "--limit", "file-size=0.1k", status=3).stderr


def test_memory_that_runs_out_is_a_limit(monkeypatch):
    def exhaust(*_, **__):
        raise MemoryError

    monkeypatch.setattr("mdpspec.results.solving.solve", exhaust)
    assert data("solve", spec("gambler"), status=3)["errors"][0]["code"] == "out-of-memory"


def test_file_that_is_not_utf8():
    Path("m.mdp").write_bytes("# one\n# café".encode("latin-1"))
    assert run("solve", "m.mdp", status=1).stderr.startswith("m.mdp:2:6: error: this file is not UTF-8")


def test_missing_library_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert 'pip install ".[plot]"' in run("solve", spec("gambler"), "--plot", "p.png", status=2).stderr


def test_spec_in_place_of_a_command():
    assert "try `mdpspec solve m.mdp`" in run("m.mdp", status=2).stderr


def test_compiling_is_mentioned_once_off_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr("mdpspec.cli.status.COMPILING", COMPILING)
    with StatusLine().shown():
        for status in (COMPILING, "building", COMPILING):
            progress.report(status)
    assert capsys.readouterr().err == COMPILING + "\n"


def test_small_solve_leaves_heavy_libraries_alone():
    code = (
        "import sys; from mdpspec.cli import main; main.main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, "solve", spec("teleport_grid")], capture_output=True, check=True)
    assert not {"numba", "pandas", "matplotlib", "hypothesis", "rich", "scipy.stats"} & set(
        done.stdout.decode().split()
    )
