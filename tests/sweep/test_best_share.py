"""With drawn parameters, the values of the first varied parameter compete, for each setting of the others."""

import numpy as np
from pytest import approx

import mdpspec

SPEC = """
param SIZE = 1
param NEED = 1
param FEE = 0
param NOISE = 0.0
state _x in 0..0
start { _x = 0 }
cost FEE + abs(SIZE - NEED - NOISE) + 1 / NEED
minimize cost horizon 1
"""


def swept(vary):
    return mdpspec.sweep(mdpspec.loads(SPEC), vary, draw={"NOISE": "uniform(-1..1)"}, samples=8, jobs=1)


def test_each_setting_of_the_others_has_its_own_contest():
    found = swept({"SIZE": [1, 2, 9], "NEED": [1, 9], "FEE": [0, 100]})
    small = np.mean([row.parameters["NOISE"] < 0.5 for row in found.rows[:8]])
    assert 0 < small < 1
    shares = np.reshape([summary.best_share for summary in found.summaries], (3, 2, 2))
    for fee in range(2):
        assert shares[:, :, fee] == approx(np.array([[small, 0], [1 - small, 0], [0, 1]]))
    assert "SIZE=9, NEED=9, FEE=100: the best `SIZE` in 100" in repr(found)


def test_a_failure_spoils_only_its_own_setting():
    assert [summary.best_share for summary in swept({"SIZE": [1, 9], "NEED": [0, 9]}).summaries] == [0, 0, 0, 1]
