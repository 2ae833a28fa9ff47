"""What one solve leaves for the next. Each test counts work, and not time."""

import logging
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mdpspec
from mdpspec.constraints.warm_starts import WarmStarts
from mdpspec.solve.markov_chain.occupancy import VisitCounter

MODELS = Path(__file__).parents[1] / "bench" / "models"


def front_of(name, size, gap):
    asked = 'multi(R{"first"}min=? [C], R{"second"}<=0.42 [C])'
    model = mdpspec.import_prism(MODELS / name, asked, None, {"N": size}).model()
    return model.tradeoff(minimize="second", gap=gap, tol=1e-4)


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.INFO, "mdpspec")
    return lambda words: sum(words in message for message in caplog.messages)


def test_a_guess_mixes_the_two_solves_on_either_side():
    starts, units = WarmStarts(states=3), np.array([1.0, 100.0])
    assert starts.guess(np.ones(2), units) is None
    for share in (0.0, 1.0, 0.5, 0.25, 0.75):
        starts.add(3 * np.array([1 - share, share]) / units, 3 * np.array([share**2, 1.0, np.inf]))
    assert starts.guess(np.array([0.7, 0.3]) / units, units) == approx([0.8 / 16 + 0.2 / 4, 1, 0], abs=1e-4)


def test_an_order_by_one_objective_is_not_kept_for_the_others(logged):
    front = front_of("rover.prism", 120, 0.01)
    assert logged("factoring") < 6 * len(front.points)


def test_each_corner_is_factored_only_to_evaluate_it(logged):
    front = front_of("tandem_speed.prism", 120, 0.01)
    assert logged("factoring") < 2 * len(front.points)


def test_a_policy_is_evaluated_only_where_it_can_still_be_paid(logged):
    """The states from 30 on pay nothing, and no policy goes below 10, since that costs and gains nothing."""
    front = mdpspec.loads("""
        state x in 0..99
        start { x = 10 }
        action go(stride in {-1, 1, 2}) when x + stride >= 0 {
          cost 1 when x < 30
          measure wear: stride * stride when x < 30
          x' = if x < 30 then x + stride else 30 + (x - 29) % 70
        }
        minimize cost
    """).tradeoff(minimize="wear")
    assert front.points == [approx({"objective": 20, "wear": 20}), approx({"objective": 10, "wear": 40})]
    assert logged("20 nodes in 20 SCCs") and logged("10 nodes in 10 SCCs")


def test_no_flow_is_found_twice_running(monkeypatch):
    counted, count = [], VisitCounter.count
    monkeypatch.setattr(VisitCounter, "count", lambda *given: counted.append(given[1].tobytes()) or count(*given))
    mdpspec.load(MODELS / "fill_target.mdp", LEAD=2).solve()
    assert len(counted) > 4 and not any(policy in counted[n + 1 : n + 4] for n, policy in enumerate(counted))
