"""`--mpi` on real ranks of this machine, and `--checkpoint` across a kill."""

import json
import shutil
import subprocess
import sys
import sysconfig

import pytest

import mdpspec
from mdpspec.resources import SPECS
from tests.cli.running import run

MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
needs_mpi = pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec")

SHOP = """state stock in 0..12
state waiting in 0..6
obstacle stock == 12 and waiting == 6
action order(units in 0..min(3, 12 - stock)) {
  asked ~ binomial(4, 0.4)
  stock' = max(stock + units - asked, 0)
  waiting' = (waiting + asked) % 7
  reward sold: min(asked, stock + units)
  cost 0.4 * units + 0.01 * stock * waiting
}
start { stock = 0; waiting = 0 }
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text):
    with open("m.mdp", "w") as file:
        file.write(text)
    return "m.mdp"


def command(prelude):
    return [sys.executable, "-c", f"{prelude}\nfrom mdpspec.__main__ import run; run()", "solve"]


def on_ranks(count, *arguments, prelude=""):
    launch = [MPIEXEC, "-n", str(count), *command(prelude), *arguments, "--mpi"]
    return subprocess.run(launch, capture_output=True, text=True, timeout=300)


@needs_mpi
@pytest.mark.parametrize(("ranks", "objective"), [(1, "discount 0.9"), (3, "discount 0.9"), (5, "horizon 9")])
def test_ranks_give_the_very_values_of_one_process(ranks, objective):
    arguments = saved(f"{SHOP}maximize reward {objective}"), "--json"
    shared = json.loads(on_ranks(ranks, *arguments).stdout)
    alone = json.loads(run("solve", *arguments, "--engine", "generated").stdout)
    assert len(alone["rows"]) > 0 and alone["measures"]["sold"] > 0
    assert [shared[key] for key in ("rows", "measures")] == [alone[key] for key in ("rows", "measures")]


@needs_mpi
def test_a_fault_in_the_last_ranks_states_is_told_once():
    done = on_ranks(
        2, saved("state x in 0..999\nrule { x' = x // 2; reward 1 / (x - 998) }\nexpect reward discount 0.5")
    )
    assert (done.returncode, done.stderr.count("error"), done.stdout) == (1, 1, "") and "x=998" in done.stderr


@needs_mpi
def test_a_rank_whose_memory_runs_out_ends_them_all():
    prelude = """
from mpi4py import MPI
from mdpspec.builder.generated.bellman import GeneratedBellman
if MPI.COMM_WORLD.rank:
    GeneratedBellman.backup = lambda *_: bytearray(2**60)
"""
    done = on_ranks(2, saved(f"{SHOP}maximize reward discount 0.9"), prelude=prelude)
    assert (done.returncode, done.stderr) == (3, "m.mdp: error: the memory of rank 1 ran out\n")


@needs_mpi
def test_a_slip_in_an_option_is_told_once():
    done = on_ranks(2, "m.mdp", "--tol", "small")
    assert (done.returncode, done.stderr.count("Error")) == (2, 1)


KILLED_AT_THE_THIRD_SAVE = """
import os, signal
from mdpspec.solve.generated import checkpoint
checkpoint.PERIOD = 0
save, saves = checkpoint.Checkpoint.save, []
def saving(*arguments):
    saves.append(save(*arguments))
    if len(saves) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
checkpoint.Checkpoint.save = saving
"""


@needs_mpi
def test_a_killed_run_goes_on_from_its_checkpoint():
    path = SPECS / "car_rental.mdp"
    killed = on_ranks(2, path, "--checkpoint", "run.npz", prelude=KILLED_AT_THE_THIRD_SAVE)
    assert killed.returncode and "error at most" not in killed.stdout
    model = mdpspec.load(path)
    whole, resumed = model.solve(engine="generated"), model.solve(checkpoint="run.npz")
    assert resumed.iterations < whole.iterations
    assert resumed.values == pytest.approx(whole.values, abs=resumed.error_bound + whole.error_bound)
    assert "another model" in run("solve", path, "--checkpoint", "run.npz", "--set", "CARS=19", status=2).stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--checkpoint", "run.npz", "--engine", "stored"], "needs the generated engine"),
        (["--checkpoint", "no/such/run.npz"], "cannot be written"),
        (["--checkpoint", "m.mdp"], "some other kind of file"),
    ],
)
def test_what_cannot_be_done_is_refused(options, words):
    assert words in run("solve", saved(f"{SHOP}maximize reward discount 0.9"), *options, status=2).stderr
