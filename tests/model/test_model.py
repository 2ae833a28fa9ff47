import pickle
import shutil

import numpy as np
import pytest
from pytest import approx

import mdpspec
from tests.cli.running import spec
from tests.cli.specs import AWKWARD, CLIMB, MACHINE, SECRETARY


@pytest.fixture(scope="module")
def gambler():
    return mdpspec.load(spec("gambler"), GOAL=np.int64(8))


def test_every_public_name_exists():
    assert all(getattr(mdpspec, name) for name in mdpspec.__all__)
    assert not hasattr(mdpspec, "solver")


def test_solution_speaks_the_specs_names(gambler):
    solution = gambler.solve()
    assert (solution.value(capital=4), solution.action(capital=4)) == (approx(0.4), "bet(4)")
    assert (solution.best("capital=3"), solution.action({"capital": 8})) == (["bet(1)", "bet(3)"], None)
    assert solution.values[[0, 2, 8]] == approx([0, 0.16, 1])
    assert solution.policy.tolist() == [-1, 0, 1, 0, 3, 0, 1, 0, -1]
    assert solution.start is None and solution.error_bound < 1e-6
    with pytest.raises(mdpspec.UsageError, match="did you mean `capital`"):
        solution.value(capitol=4)
    with pytest.raises(mdpspec.UsageError, match="does not name a state"):
        solution.value(4)


def test_parameters_may_be_collections():
    text = "param PAY = {0: (1, 1)}\nparam DAYS = [1]\nstate n in DAYS\nlet two(p) = p[0] * p[1]\n"
    model = mdpspec.loads(
        text + "reward two(PAY[n])\nexpect reward discount 0", PAY={2: (2, 3), 4: (4, 5)}, DAYS=range(2, 5, 2)
    )
    assert model.solve().values == approx([6, 20])
    with pytest.raises(mdpspec.UsageError, match="cannot be a set"):
        mdpspec.loads(text, DAYS={1})


@pytest.mark.parametrize("value", [2**63, float("nan"), {}])
def test_parameter_that_no_spec_can_hold(value):
    with pytest.raises(mdpspec.UsageError, match="parameter `N`"):
        mdpspec.loads(SECRETARY, N=value)


def test_arrays_may_be_named_whole():
    solution = mdpspec.loads("state s[1..2] in 0..2\nreward s[1] - s[2]\nexpect reward discount 0").solve()
    assert solution.value(s=[2, 1]) == solution.value("s[1]=2, s[2]=1") == 1


def test_model_travels_with_its_tables(tmp_path):
    for name in ("taxicab.mdp", "taxicab_trips.csv"):
        shutil.copy(spec("taxicab").with_name(name), tmp_path)
    sent = pickle.dumps(mdpspec.load(tmp_path / "taxicab.mdp"))
    (tmp_path / "taxicab_trips.csv").unlink()
    assert pickle.loads(sent).with_parameters({}).solve().values[0] == approx(1588 / 119)


def test_model_without_a_spec(gambler):
    bare = mdpspec.Model(gambler.compiled)
    assert (bare.objective, bare.solve().value(capital=4)) == ("maximize reward", approx(0.4))
    assert bare.evaluate(lambda _: 0).values == approx(gambler.evaluate("timid").values)
    with pytest.raises(mdpspec.UsageError, match="needs a spec"):
        _ = bare.spec


def test_warnings_reach_python():
    with pytest.warns(mdpspec.SpecWarning, match="SPARE"):
        model = mdpspec.loads("let SPARE = 1\n" + CLIMB)
    assert [warning.source.name for warning in model.warnings] == ["model.mdp"]


@pytest.mark.parametrize(
    "policy", [lambda s: "bet( 1 )", lambda s: ("bet", min(1, s.capital)), lambda s: {("bet", 1): 1, "bet(9)": 0}]
)
def test_function_as_a_policy(gambler, policy):
    assert gambler.evaluate(policy).value(capital=4) == approx((1 - 1.5**4) / (1 - 1.5**8))


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (lambda s: ("bet", 2), r"takes `bet\(2\)` in capital=1"),
        (lambda s: 1, "takes `1`"),
        (lambda s: None, "no action for capital=2"),
        (lambda s: [1], "is no action"),
        (lambda s: {"bet(1)": 0.5}, "sum to 1"),
        (3, "is not a policy"),
    ],
)
def test_wrong_policy(gambler, policy, words):
    with pytest.raises(mdpspec.MdpError, match=words):
        gambler.evaluate(policy)


def test_function_may_read_the_step():
    assert mdpspec.loads(CLIMB).evaluate(lambda s: "cash" if s.step else "climb").start == 2
    assert mdpspec.loads(SECRETARY).evaluate(lambda s: "hire" if s["leads"] and s["step"] else "pass").start == approx(
        11 / 24
    )


def test_solution_as_a_policy_of_another_model(gambler):
    favoured = gambler.with_parameters({"HEADS": 0.6})
    evaluated = favoured.evaluate(gambler.solve())
    assert evaluated.value(capital=4) == approx(0.6)
    assert evaluated.loss.values[4] == approx(favoured.solve().value(capital=4) - 0.6, abs=1e-6)


@pytest.mark.parametrize("text", [CLIMB, SECRETARY, MACHINE, AWKWARD])
def test_solution_earns_its_value(text):
    model = mdpspec.loads(text)
    solution = model.solve()
    for judge in (model, mdpspec.loads(text)):
        assert judge.evaluate(solution).values == approx(solution.values, rel=1e-5)


def test_other_steps():
    solution = mdpspec.loads(CLIMB).solve()
    assert (solution.value(), solution.action(n=2, step=2), solution.value(n=3, step=3)) == (4, "cash", 0)
    assert solution.result.followed.at(2).any() and pickle.loads(pickle.dumps(solution)).start == 4


def test_frame(gambler):
    frame = gambler.solve().to_frame()
    assert list(frame) == ["capital", "value", "action", "best", "action_name", "stake"]
    assert frame.loc[3].tolist() == [3, approx(0.256), "bet(1)", ("bet(1)", "bet(3)"), "bet", 1]
    assert frame["action"].isna().tolist() == [True, *[False] * 7, True]
    assert mdpspec.loads(MACHINE).solve().to_frame()["up"].dtype == bool


def test_notebook_display_escapes_text():
    html = mdpspec.loads(AWKWARD).solve()._repr_html_()
    assert "<td>&lt;b&gt;&amp;</td>" in html and "<b>" not in html


def test_a_tied_policy_that_dawdles_gives_way_only_when_a_policy_is_asked_for(monkeypatch):
    text = """state done in bool; start { done = false }; maximize probability reach done
        action creep { done' ~ bernoulli(0.01) }; action leap { done' ~ bernoulli(0.5) }"""
    solution = mdpspec.loads(text).solve()
    assert (solution.action(), solution.best()) == ("leap", ["creep", "leap"])
    assert mdpspec.loads(text.replace("0.01", "0.1")).solve().action() == "creep"
    monkeypatch.delattr("mdpspec.results.stored_result.quickest_policy")
    assert mdpspec.loads(text).solve().start == 1
