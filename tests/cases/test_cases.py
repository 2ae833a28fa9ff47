"""Known answers, through the command. They come from books, closed forms, linear programmes and plain NumPy.

`stored` holds files that earlier releases wrote, which every release must open.
"""

import json
import shutil
from pathlib import Path

import pytest

import mdpspec
from mdpspec.resources import SPECS
from tests.cli.running import run

HERE = Path(__file__).parent
CASES = [
    pytest.param(
        folder if folder.is_dir() else SPECS,
        case,
        id=" ".join([f"{folder.name}/{case['spec']}", *case.get("args", [])]),
    )
    for folder in (listing.with_suffix("") for listing in sorted(HERE.glob("*.json")))
    for case in json.loads(folder.with_suffix(".json").read_text("utf-8"))
]
FIGURES = {"states", "iterations", "start", "measures", "events", "reports", "mean", "points"}


def assert_near(found, wanted, case):
    """A map may have more keys than are wanted."""
    if isinstance(wanted, dict):
        for key in wanted:
            assert_near(found[key], wanted[key], case)
    elif isinstance(wanted, list):
        for pair in zip(found, wanted, strict=True):
            assert_near(*pair, case)
    elif isinstance(wanted, int | float):
        assert found == pytest.approx(wanted, rel=case.get("rel", 1e-6), abs=case.get("tol", 0))
    else:
        assert found == wanted


@pytest.mark.parametrize(("folder", "case"), CASES)
def test_known_answer(folder, case, monkeypatch):
    monkeypatch.chdir(folder)
    result = run(case.get("command", "solve"), case["spec"], *case.get("args", []), "--json", status=None)
    if "error" in case:
        message = result.stderr.replace(case["spec"], "")
        assert (result.exit_code, [word for word in case["error"] if word not in message]) == (1, [])
        return
    if result.exit_code == 3 and case.get("may_decline"):
        pytest.skip("declined, which this case allows")
    assert result.exit_code == 0, result.stderr
    answer = json.loads(result.stdout)
    assert_near(answer, {key: case[key] for key in FIGURES & case.keys()}, case)
    if "prices" in case:
        assert_near([each["price"] for each in answer["constraints"]], case["prices"], {"rel": 1e-3, "tol": 1e-6})
    for wanted in case.get("rows", []):
        row = next(row for row in answer["rows"] if wanted["state"].items() <= row["state"].items())
        assert_near(row, {key: wanted[key] for key in wanted.keys() & {"value", "action", "shown"}}, case)
        if "best" in wanted:
            assert sorted(row["best"]) == sorted(wanted["best"]), row
    if folder == SPECS:
        assert "warnings" not in answer


def test_a_checkpoint_of_an_earlier_release_is_resumed(tmp_path):
    saved = shutil.copyfile(HERE / "stored" / "car_rental_checkpoint.npz", tmp_path / "run.npz")
    model = mdpspec.load(HERE / "stored" / "car_rental.mdp")
    resumed, afresh = model.solve(checkpoint=saved), model.solve(engine="generated")
    assert resumed.values == pytest.approx(afresh.values, rel=2e-6)
    assert resumed.iterations < afresh.iterations
