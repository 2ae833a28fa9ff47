"""`format` and `tradeoff` change only what they should, and say what they leave."""

from pathlib import Path

import pytest

import mdpspec
from tests.cli.running import run

UNTIDY, TIDY = "state n in 0 .. 1\r\nexpect reward\r\n", "state n in 0..1\r\nexpect reward\r\n"


def test_format_keeps_a_byte_order_mark():
    Path("m.mdp").write_bytes(f"# first\r\n{UNTIDY}".encode("utf-8-sig"))
    run("format", "m.mdp")
    assert Path("m.mdp").read_bytes() == f"# first\r\n{TIDY}".encode("utf-8-sig")
    run("format", "--check", "m.mdp")


def test_format_leaves_out_what_is_hidden_or_installed_unless_it_is_named():
    own = ["a.mdp", "env/a.mdp", "old.mdp/a.mdp"]
    others = [".tox/a.mdp", "._a.mdp", "py/lib/a.mdp", "mamba/a.mdp", "x/site-packages/a.mdp", "node_modules/a.mdp"]
    for name in (*own, *others, "py/pyvenv.cfg", "mamba/conda-meta/history"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(UNTIDY.encode())
    run("format", ".")
    assert [name for name in (*own, *others) if Path(name).read_bytes() == TIDY.encode()] == own
    assert run("format", ".tox", "py", "._a.mdp").stdout.count("formatted") == 3


def test_tradeoff_names_the_policies_of_an_earlier_run_and_keeps_them(write):
    text = "param N = 3\nstate _x in 0..0\nstart { _x = 0 }\nmaximize reward horizon 1\n"
    text += "action make(n in 0..N) { reward n; measure smoke: n * n }"
    call = "tradeoff", write(text), "--minimize", "smoke", "--policies", "front"
    assert "warning" not in run(*call).stderr
    write("", "front/policy_notes.csv")
    printed = run(*call, "--set", "N=1").stderr
    assert "2 policy files that this run did not write: policy_3.csv, policy_4.csv\n" in printed
    assert len(list(Path("front").iterdir())) == 5


@pytest.mark.filterwarnings("error")
def test_python_warns_of_other_policies_too(write):
    text = "state _x in 0..0\nstart { _x = 0 }\naction go { reward 1; measure fuel: 1 }\naction stay\n"
    front = mdpspec.loads(text + "maximize reward horizon 1").tradeoff(minimize="fuel")
    assert front.save_policies("front") == front.save_policies("front")
    write("old", "front/policy_07.csv")
    with pytest.warns(UserWarning, match="1 policy file that this run did not write: policy_07.csv"):
        front.save_policies("front")
    assert Path("front/policy_07.csv").read_text() == "old"
