"""With a `start`, a policy needs an available action only in the states that it reaches."""

import pytest
from pytest import approx

import mdpspec

SHOP = """
state stock in 0..9
action order(units in 0..9 - stock) {
  demand ~ uniform(0..2)
  cost stock + 3 * max(demand - stock - units, 0)
  stock' = max(stock + units - demand, 0)
}
policy base = order(3 - stock)
policy guarded = order(max(3 - stock, 0))
"""


@pytest.mark.parametrize("engine", ["stored", "auto"])
@pytest.mark.parametrize("objective", ["cost discount 0.9", "average cost", "cost horizon 5"])
def test_it_has_the_value_of_any_completion_where_it_goes(objective, engine, tmp_path):
    model = mdpspec.loads(f"{SHOP}start {{ stock = 0 }}\nminimize {objective}")
    partial, whole = model.evaluate("base", engine=engine), model.evaluate("guarded")
    assert partial.start == approx(whole.start) and partial.loss.start == approx(whole.loss.start)
    assert partial.to_frame()["stock"].max() <= 3 and partial.plot().axes
    with pytest.raises(mdpspec.UsageError, match="under this policy"):
        partial.value(stock=7)
    assert "nan" not in str(partial.explain()) and partial.explain().actions[-1].value is None
    partial.save(tmp_path / "p.csv")
    assert model.evaluate(tmp_path / "p.csv").start == approx(whole.start)
    assert model.simulate("base", episodes=20).exact == approx(whole.start)


@pytest.mark.parametrize("start", ["", "start { stock = 4 }", "start { stock ~ {0: 0.999999, 8: 0.000001} }"])
def test_a_state_that_it_may_reach_still_needs_an_action(start):
    with pytest.raises(mdpspec.SpecError, match=r"order\(-\d\)"):
        mdpspec.loads(f"{SHOP}{start}\nminimize average cost").evaluate("base")
