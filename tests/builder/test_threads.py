"""Threads that expand states ahead of the one that numbers them change nothing in the model."""

import numpy as np
import pytest

from mdpspec.builder import Tuning, build
from mdpspec.builder.explore import bfs, driver
from mdpspec.diagnostics import SpecError
from tests.builder.helpers import program_of

# The states with x = 17 write far more than the rest, so that batches overflow their shares.
SPREADING = """
state x in 0..39
state y in 0..39
state z in 0..3
start { x ~ uniform(0..39); y ~ uniform(0..19); z = 0 }
action go(hop in 1..(if x == 17 then 30 else 2)) {
  slip ~ uniform(0..7)
  x' = (x + hop) % 40; y' = (y + slip) % 40; z' = min(z + 1, 3)
  reward hop * slip
}
maximize reward discount 0.9
"""

# One state overflows a whole batch, so the batches are widened in the middle of a level.
WIDENING = """
state s in 0..4999
state u in 0..3
start { s ~ uniform(0..99); u = 0 }
action few(j in 0..2) { d ~ uniform(0..3); s' = (s * 7 + j + d) % 5000; u' ~ uniform(0..3); reward s % 5 }
action many(k in 0..400) when s % 1000 == 503 { d ~ uniform(0..5); s' = (s * k + d) % 5000; reward k % 3 }
maximize reward discount 0.9
"""


@pytest.fixture
def shares(monkeypatch):
    """The ranges of nodes that were expanded ahead, in batches so small that there are many."""
    found, expand_ahead = [], bfs.expand_ahead

    def noting(*arguments):
        found.append(arguments[-2:])
        expand_ahead(*arguments)

    monkeypatch.setattr(driver, "_BATCH_WORDS", 512)
    monkeypatch.setattr(driver, "_WORDS_AHEAD", 2**14)
    monkeypatch.setattr(bfs, "expand_ahead", noting)
    return found


@pytest.mark.parametrize("text", [SPREADING, WIDENING], ids=["spreading", "widening"])
@pytest.mark.parametrize("factoring", ["never", "always"])
def test_the_model_is_the_same_on_any_number_of_threads(text, factoring, shares, monkeypatch):

    def built(threads):
        monkeypatch.setenv("MDPSPEC_THREADS", threads)
        tensors = build(program_of(text), tuning=Tuning(factoring, wide_frontier=4)).tensors
        return [array for array in (*tensors.graph, tensors.reward) if isinstance(array, np.ndarray)]

    alone = built("1")
    assert not shares
    assert all(map(np.array_equal, alone, built("5"))) and len(alone) > 4
    assert len(shares) > 50


def test_a_fault_that_is_met_ahead_is_worded(shares, monkeypatch):
    monkeypatch.setenv("MDPSPEC_THREADS", "5")
    faulty = program_of(SPREADING + "reward 1 / (abs(x - 30) + abs(y - 25) + abs(z - 1))")
    with pytest.raises(SpecError) as raised:
        build(faulty, tuning=Tuning(wide_frontier=4))
    assert shares and raised.value.diagnostics[0].witness["state"] == {"x": 30, "y": 25, "z": 1}
