"""What it means for two solutions to give the same answer."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
from pytest import approx


def decisions(solution):
    frame = solution.to_frame()
    return list(frame["action"].fillna("")), list(frame["best"])


def assert_same_values(one, other, unit=1.0):
    assert len(one.values) == len(other.values)
    finite = np.isfinite(one.values)
    assert (one.values[~finite] == other.values[~finite]).all()
    leeway = one.errors + other.errors / unit + 1e-12 * np.abs(one.values)
    assert (np.abs(one.values[finite] - other.values[finite] / unit) <= leeway[finite]).all()


def assert_same_measures(one, other):
    if "does not close on the generated engine" in str(other) and "average" in str(other):
        return  # it says that the policy's chain has several closed classes, which only a graph can tell apart
    figures = (
        {name: np.nan if figure is None else figure for name, figure in each.measures.items()} for each in (one, other)
    )
    assert next(figures) == approx(next(figures), rel=1e-5, abs=1e-9, nan_ok=True)


def assert_same_answer(one, other, unit=1.0):
    """`other` is in a `unit` that many times smaller."""
    assert_same_values(one, other, unit)
    assert decisions(one) == decisions(other), (decisions(one), decisions(other))
    assert list(one.policy) == list(other.policy)
    assert_same_measures(one, other)
    if "bias" in (frame := one.to_frame()):
        size = np.abs(frame["bias"]).max() + np.abs(one.values).max()
        assert list(other.to_frame()["bias"] / unit) == approx(list(frame["bias"]), abs=1e-5 * size + 1e-11)
    assert [each.met for each in one.constraints] == [each.met for each in other.constraints]


def assert_reproduces_itself(model, solution):
    with tempfile.TemporaryDirectory() as folder:
        solution.save(path := Path(folder, "policy.csv"))
        copies = [model.evaluate(solution), model.evaluate(path), pickle.loads(pickle.dumps(solution))]
    for copy in copies:
        assert_same_values(solution, copy)
        if solution.start is not None:
            leeway = solution.start_error_bound + copy.start_error_bound
            assert copy.start == approx(solution.start, abs=leeway + 1e-300, rel=1e-12)
        assert_same_measures(solution, copy)
        assert [each.met for each in copy.constraints] == [each.met for each in solution.constraints]
