import json

import numpy as np
import pytest
from pytest import approx

import mdpspec
from tests.results.helpers import run


def echo(declarations, **terms):
    """A spec whose measures are the given expressions."""
    measures = "\n".join(f"measure {name}: {term}" for name, term in terms.items())
    states = "state s in {well, ill, dead}\nstart { s = well }"
    return f"{declarations}\n{states}\n{measures}\ncost 1\nexpect cost horizon 1"


def drawn(model, name="p", **options):
    return np.array([row.measures[name] for row in mdpspec.sweep(model, **options).rows])


@pytest.mark.parametrize(
    ("law", "mean", "sd"),
    [
        ("normal(1, 2)", 1, 2),
        ("lognormal(log(2), 0.5)", 2 * np.exp(0.125), 2 * np.exp(0.125) * np.sqrt(np.expm1(0.25))),
        ("beta(1, 3)", 0.25, np.sqrt(3 / 80)),
        ("gamma(4, HALF)", 2, 1),
        ("uniform(-1..2)", 0.5, 3 / np.sqrt(12)),
        ("beta(mean=0.2, sd=0.05)", 0.2, 0.05),
        ("gamma(mean=2000, sd=200)", 2000, 200),
        ("lognormal(sd=1, mean=3)", 3, 1),
    ],
)
def test_a_law_has_its_moments_and_its_mean_is_the_default(law, mean, sd):
    model = mdpspec.loads(echo(f"let HALF = 1 / 2\nparam P ~ {law}", p="P"))
    assert model.solve().measures["p"] == approx(mean)
    draws = drawn(model, samples=10_000)
    assert (draws.mean(), draws.std()) == approx((mean, sd), abs=0.05 * sd)
    plain = mdpspec.loads(echo("let HALF = 1 / 2\nparam P = 0", p="P"))
    assert drawn(plain, draw={"P": law}, samples=5) == approx(draws[:5])


@pytest.mark.parametrize(("counts", "key"), [("{well: 6, ill: 2, dead: 0}", "ill"), ("[6, 2, 0]", "1")])
def test_a_dirichlet_row_has_the_marginal_of_a_beta(counts, key):
    model = mdpspec.loads(
        echo(f"param ROW ~ dirichlet({counts})", p=f"ROW[{key}]", all="sum(ROW[k] for k in KEYS)").replace(
            "KEYS", "[well, ill, dead]" if key == "ill" else "0..2"
        )
    )
    assert model.solve().measures["p"] == approx(0.25)
    draws = drawn(model, samples=5_000)
    assert (draws.mean(), draws.var()) == approx((0.25, 12 / (64 * 9)), rel=0.06)
    assert drawn(model, "all", samples=40) == approx(1)


def test_set_fixes_a_parameter_and_draw_replaces_its_law():
    text = echo("param P = 1 ~ uniform(1..2)\nparam Q ~ uniform(1..2)", p="P", q="Q")
    assert mdpspec.loads(text).parameters == {"P": 1.0, "Q": 1.5}
    assert drawn(mdpspec.loads(text, P=7), samples=4).tolist() == [7] * 4
    found = mdpspec.sweep(mdpspec.loads(text), draw={"P": "uniform(5..6)"}, samples=4).rows
    assert all(5 < row.measures["p"] < 6 and 1 < row.measures["q"] < 2 for row in found)
    assert len({row.measures["q"] for row in found}) == 4


def test_a_stated_mean_is_the_default_to_the_last_digit():
    assert mdpspec.loads(echo("param P ~ gamma(mean=6000, sd=900)", p="P")).parameters == {"P": 6000}


def test_without_samples_a_sweep_draws_nothing():
    model = mdpspec.loads(echo("param P = 3 ~ normal(0, 1)\nparam Q = 0", p="P"))
    assert drawn(model, vary={"Q": [0, 1]}).tolist() == [3, 3]


def test_a_law_follows_the_varied_parameter_that_it_reads():
    model = mdpspec.loads(echo("param MEAN = 0\nlet SHIFTED = MEAN + 1\nparam P ~ normal(SHIFTED, 1)", p="P"))
    low, high = drawn(model, vary={"MEAN": [0, 100]}, samples=5).reshape(2, 5)
    assert high == approx(low + 100)


def test_a_law_may_not_read_a_parameter_that_is_drawn_too():
    model = mdpspec.loads(echo("param MEAN ~ normal(0, 1)\nparam P ~ normal(MEAN, 1)", p="P"))
    with pytest.raises(mdpspec.UsageError, match="`P` reads `MEAN`"):
        mdpspec.sweep(model, samples=3)


@pytest.mark.parametrize("others", [{"draw": {"MEAN": "normal(0, 1)"}}, {"draws": {"MEAN": [1.0, 2.0]}}])
def test_a_law_of_the_caller_may_read_its_own_default_but_no_other_that_is_drawn(others):
    model = mdpspec.loads(echo("param MEAN = 0.0\nparam P = 5.0", p="P + MEAN"))
    assert drawn(model, draw={"P": "normal(P, 0.001)"}, samples=3) == approx(5, abs=0.01)
    with pytest.raises(mdpspec.UsageError, match="`P` reads `MEAN`"):
        mdpspec.sweep(model, **others | {"draw": {"P": "normal(MEAN, 1)", **others.get("draw", {})}})


@pytest.mark.parametrize(
    ("declaration", "words"),
    [
        ("param P ~ beta(mean=0.2, sd=0.4)", "must be below 0.4"),
        ("param P ~ beta(mean=1.2, sd=0.1)", "between 0 and 1"),
        ("param P ~ gamma(mean=2, sd=0)", "`sd` must be above 0"),
        ("param P ~ gamma(mean=2, scale=1)", "shape and scale"),
        ("param P ~ gama(1, 2)", "did you mean `gamma`"),
        ("param P ~ uniform(2..1)", "a range that rises"),
        ("param P ~ dirichlet([1, -1, 3])", "0 or more"),
        ("param P ~ lognormal(800, 1)", "too large"),
        ("param P = well ~ beta(1, 2)", "symbol"),
    ],
)
def test_an_impossible_law_is_an_error_in_its_line(declaration, words):
    with pytest.raises(mdpspec.SpecError, match=words) as caught:
        mdpspec.loads(echo(declaration, p="P"))
    assert ":1:" in str(caught.value)


TABLED = echo("param P = 1.0\nparam Q = 9\nparam ROW ~ dirichlet({well: 1, ill: 1})", p="P", q="Q", a="ROW[well]")


@pytest.mark.parametrize(
    "table",
    [
        "P,ROW[well],ROW[ill]\n0.5,0.25,0.75\n2,1,0\n",
        "\ufeffFrom the regression\r\n\r\np;row[well];row[ill]\r\n0,5;0,25;0,75\r\n\r\n2;1;0\r\n",
        '"","P","ROW[well]","ROW[ill]"\n"1",0.5,0.25,0.75\n"2",2,1,0\n',
    ],
)
def test_draws_come_from_a_table_as_users_save_it(table, tmp_path):
    (tmp_path / "draws.csv").write_text(table, "utf-8", newline="")
    rows = mdpspec.sweep(mdpspec.loads(TABLED), draws=tmp_path / "draws.csv").rows
    assert [row.measures for row in rows] == [{"p": 0.5, "q": 9, "a": 0.25}, {"p": 2, "q": 9, "a": 1}]


def test_draws_come_from_a_data_frame():
    pandas = pytest.importorskip("pandas")
    assert drawn(mdpspec.loads(TABLED), draws=pandas.DataFrame({"P": [3.0, 4.0]})).tolist() == [3, 4]


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        ("P,QQ\n1,2\n", [], "`QQ`"),
        ("P,Q\n1,2\n3,\n", [], "draws.csv:3"),
        ("P\n1\nNA\n", [], "draws.csv:3"),
        ("P\n", [], "row"),
        ("ROW[well]\n1\n", [], "ROW[ill]"),
        ("P\n1\n", ["--samples", "3"], "does not go with"),
        ("P\n1\n", ["--vary", "P=1,2"], "both varied and drawn"),
        ("P\n1\n", ["-o", "draws.csv"], "destroy"),
    ],
)
def test_a_bad_table_of_draws_is_named(table, options, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mdp").write_text(TABLED)
    (tmp_path / "draws.csv").write_text(table)
    result = run("sweep", "m.mdp", "--draws", "draws.csv", *options, "--json")
    assert not json.loads(result.stdout)["ok"] and words in result.stderr
    assert (tmp_path / "draws.csv").read_text() == table
