import math

import pytest
from pytest import approx

import mdpspec
from tests.results.helpers import run

DECAY = """
state s in {well, ill, dead}
start { s = well }
rule { s' ~ if s == well then {well: 0.5, ill: 0.3, dead: 0.2} else {ill: 1} }
terminal s == dead
cost 1
measure years: 1
final measure years: 10
final measure sick: 1 when s == ill
expect cost horizon 2 discount 0.5
"""


@pytest.mark.parametrize("engine", ["stored", "generated"])
@pytest.mark.parametrize("more", ["", "cost 0 * step"])
def test_a_final_measure_counts_where_the_horizon_runs_out_and_not_in_the_value(engine, more):
    solution = mdpspec.loads(DECAY + more).solve(engine=engine)
    assert solution.start == approx(1.4)
    assert solution.measures == approx({"years": 1.4 + 0.25 * 10 * 0.7, "sick": 0.25 * 0.45})


def test_a_final_measure_is_simulated_saved_and_constrained(tmp_path):
    text = """
        state n in 0..3; start { n = 0 }
        action save { n' = min(n + 1, 3) }; action spend { reward 1 }
        final measure kept: n
        maximize reward horizon 3 subject to kept >= 2"""
    model = mdpspec.loads(text)
    solution = model.solve()
    assert (solution.start, solution.measures["kept"]) == approx((1, 2))
    assert model.simulate(solution, episodes=200, seed=0).measures["kept"].mean() == approx(2, abs=0.3)
    (tmp_path / "m.mdp").write_text(text)
    assert run("compile", str(tmp_path / "m.mdp"), "-o", str(tmp_path / "m.json")).exit_code == 0
    assert mdpspec.load(tmp_path / "m.json").solve().measures["kept"] == approx(2)


def test_a_final_measure_at_a_real_horizon():
    model = mdpspec.loads("""
        state up in bool; start { up = true }
        event fail rate 0.5 when up { up' = false }
        cost 1 per time
        final measure working: up
        expect cost horizon 3.0""")
    assert model.solve().measures["working"] == approx(math.exp(-1.5))


def test_a_final_measure_needs_a_horizon():
    with pytest.raises(mdpspec.SpecError, match="horizon"):
        mdpspec.loads(DECAY.replace(" horizon 2", "")).solve()
