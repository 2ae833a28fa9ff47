"""Rare events, endless waits, and what is shown of a policy that reads the clock."""

import json
import re

import mpmath
import pytest
from pytest import approx

import mdpspec

COUNTER = """
param K = 1
state n in 0..K
start { n = 0 }
action go { duration 1 }
event up rate 1 { n' = n + 1 }
maximize probability reach n == K horizon 1
"""
CLINIC = """
state n in 0..6
start { n = 0 }
action slow
action fast { cost 0.2 }
event arrive rate (if time < 3 then 4 else 0.5) when n < 6 and time < 6 { n' = n + 1 }
event serve during slow rate 2 when n > 0 { n' = n - 1; reward 1 }
event rush during fast rate 5 when n > 0 { n' = n - 1; reward -0.2 }
cost 0.3 * n per time
final cost 2 * n
policy early = if time < 3 then fast else slow
maximize reward horizon 8
"""


@pytest.mark.parametrize("count", [12, 21, 100, 250])
def test_many_events_in_one_duration_keep_their_tiny_chance(count):
    solution = mdpspec.loads(COUNTER, K=count).solve()
    with mpmath.workdps(40):
        exact = float(mpmath.gammainc(count, 0, 1, regularized=True))
    assert solution.start == approx(exact, rel=1e-11, abs=1e-280)


def test_a_chain_that_fills_up_gives_what_a_dense_one_gives(monkeypatch):
    text = COUNTER.replace("rate 1 ", "rate 200 ")
    sparse = mdpspec.loads(text, K=230).solve().start
    monkeypatch.setattr("mdpspec.builder.waits.DENSE_STATES", 1000)
    assert sparse == approx(mdpspec.loads(text, K=230).solve().start, rel=1e-12)
    assert sparse == approx(float(mpmath.gammainc(230, 0, 200, regularized=True)), rel=1e-11)


def test_an_absurd_rate_is_refused():
    with pytest.raises(mdpspec.SpecError, match="within one `duration`"):
        mdpspec.loads(COUNTER.replace("rate 1 ", "rate 1e308 ")).solve()


def test_a_random_policy_cannot_leave_an_endless_wait_after_the_clock_has_stopped():
    text = """
    state s in 0..2
    start { s = 0 }
    action go
    action idle when s == 1
    event finish during go rate (if time < 1 then 1 else 2) { s' = s + 1 }
    measure elapsed: 1 per time
    maximize probability reach s == 2
    """
    assert mdpspec.loads(text).solve(policy="uniform").start == approx(0.5)


def test_the_switches_of_a_state_cover_the_later_phases():
    model = mdpspec.loads(CLINIC)
    assert model.solve(policy="early").switches(n=3) == [(3.0, "slow")]
    solution = model.solve()
    switches = solution.switches(n=3)
    assert switches[0][0] > 6
    for time, action in switches:
        assert solution.at_time(time + 1e-3).action(n=3) == action != solution.at_time(time - 1e-3).action(n=3)


def test_a_row_at_a_later_time_shows_that_time(tmp_path):
    mdpspec.loads(CLINIC).solve(time=4.5).save(path := tmp_path / "rows.json")
    assert {row["state"]["time"] for row in json.loads(path.read_text())["rows"]} == {4.5}


def test_a_policy_file_cannot_begin_at_a_later_time(tmp_path):
    with pytest.raises(mdpspec.UsageError, match="from time 0"):
        mdpspec.loads(CLINIC).solve(time=7.5).save(tmp_path / "late.csv", every_step=False)


def test_a_show_is_not_evaluated_at_the_horizon(tmp_path):
    text = CLINIC + "let LOAD = [1, 2]\nshow busy: LOAD[floor(time / 4)]"
    mdpspec.loads(text).solve().save(path := tmp_path / "all.csv")
    assert "busy" in path.read_text()


@pytest.mark.parametrize("name", ["switches", "Switches", "ticket"])
def test_a_variable_may_have_the_name_of_an_optional_column(name, tmp_path):
    text = "state v in 0..1\naction a\naction b { cost 1 }\nevent flip rate 1 { v' = 1 - v }\ncost v per time\n"
    model = mdpspec.loads(re.sub(r"\bv\b", name, text) + "minimize average cost")
    model.solve().save(path := tmp_path / "policy.csv")
    assert model.evaluate(path).values == approx([0.5, 0.5])
