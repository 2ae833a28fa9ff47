import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mdpspec
from tests.results.helpers import run

ENGINE = """
param RC = 5.0
param THETA = 0.5
param WEAR = 0.5
param SCALE = 1.0
state wear in 0..9
action keep { cost THETA * wear; more ~ bernoulli(WEAR); wear' = min(wear + more, 9) }
action replace { cost RC; wear' = 0 }
minimize cost discount 0.95 logit SCALE
"""
TRUTH = {"RC": 3.0, "THETA": 0.3, "WEAR": 0.7}
FREE = {"RC": None, "THETA": None, "WEAR": (0, 1)}
WEAR = """
param WEAR = 0.5
param PRICE = 6
state wear in 0..3
start { wear = 0 }
action run when wear < 3 { wear' ~ {wear + 1: WEAR, wear: 1 - WEAR} }
action mend when wear > 0 { cost PRICE; wear' = 0 }
minimize cost discount 0.9
"""
LOG = "wear,action,wear',count\n0,run,1,20\n1,run,1,60\n2,mend,0,5\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sampled(rng, replacing, size=2000):
    wear = rng.integers(0, 10, size)
    replaces = rng.random(size) < replacing[wear]
    after = np.where(replaces, 0, np.minimum(wear + (rng.random(size) < TRUTH["WEAR"]), 9))
    return pd.DataFrame({"wear": wear, "action": np.where(replaces, "replace", "keep"), "wear'": after})


def true_chances():
    solution = mdpspec.loads(ENGINE, **TRUTH).solve()
    return np.array([solution.chances(wear=wear)["replace"] for wear in range(10)])


def fitted(log, free, spec=WEAR):
    Path("log.csv").write_text(log, encoding="utf-8")
    return mdpspec.fit(mdpspec.loads(spec), "log.csv", free)


def test_the_intervals_cover_the_truth_about_as_often_as_they_say():
    fits = int(os.environ.get("RANDOM_MODELS", "20"))
    model, rng, chances = mdpspec.loads(ENGINE), np.random.default_rng(0), true_chances()
    found = [mdpspec.fit(model, sampled(rng, chances), FREE) for _ in range(fits)]
    misses = np.array(
        [[(each.estimates[name] - TRUTH[name]) / each.standard_errors[name] for name in TRUTH] for each in found]
    )
    print("covered:", (np.abs(misses) < 1.96).mean(axis=0))
    assert (np.abs(misses) < 1.96).mean() == approx(0.95, abs=0.5 / np.sqrt(fits))
    assert misses.std() == approx(1, abs=1.5 / np.sqrt(fits))


@pytest.mark.parametrize("start", [{"RC": 300.0, "THETA": -2.0}, {"RC": 0, "THETA": 0, "WEAR": 0.001}])
def test_a_poor_start_reaches_the_same_top(start):
    data = sampled(np.random.default_rng(1), true_chances())
    wanted, found = (mdpspec.fit(mdpspec.loads(ENGINE, **each), data, FREE) for each in (TRUTH, start))
    assert found.estimates == approx(wanted.estimates, rel=1e-4)
    assert found.standard_errors == approx(wanted.standard_errors, rel=1e-3)


@pytest.mark.parametrize("free", [{"WEAR": (0, 1)}, ["WEAR"]])
def test_a_chance_has_the_estimate_and_error_of_the_textbook(free):
    found = fitted(LOG, free)
    assert (found.estimates["WEAR"], found.standard_errors["WEAR"]) == approx(
        (0.25, np.sqrt(0.25 * 0.75 / 80)), rel=1e-4
    )
    assert found.log_likelihood == approx(20 * np.log(0.25) + 60 * np.log(0.75))
    assert found.model.parameters["WEAR"] == found.estimates["WEAR"]


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same():
    log = "\ufeffWear log\r\nWear;Action;Wear\u2019;Count\r\n0;run;1;20\r\n\r\n1;run;1;60\r\n2;mend;0;5\r\n3;;;1\r\n"
    assert fitted(log, ["WEAR"]).estimates == approx({"WEAR": 0.25}, rel=1e-4)


def test_an_estimate_on_its_bound_has_no_error():
    found = fitted(LOG, {"WEAR": (0.4, 1)})
    assert (found.estimates, found.standard_errors) == ({"WEAR": 0.4}, {"WEAR": None})
    assert "on its bound" in repr(found)


def test_a_horizon_reads_the_step():
    spec = """
    param PRIZE = 0.0
    state n in 0..2
    start { n = 0 }
    action rest
    action work { n' = n + 1 }
    final reward PRIZE * n
    maximize reward horizon 2 discount 0.5 logit 1
    """
    assert fitted("step,n,action,count\n0,0,work,3\n0,0,rest,1\n", "PRIZE", spec).estimates["PRIZE"] == approx(
        4 * np.log(3), rel=1e-4
    )
    assert fitted("step,n,action,count\n1,0,work,3\n1,1,rest,1\n", "PRIZE", spec).estimates["PRIZE"] == approx(
        2 * np.log(3), rel=1e-4
    )


def test_primed_columns_may_cover_some_of_the_variables():
    spec = """
    param MEAN = 1.0
    state sold in 0..30
    state rain in bool
    rule { asked ~ poisson(MEAN); sold' = min(asked, 30); rain' ~ bernoulli(0.3) }
    reward sold + rain
    expect reward discount 0.5
    """
    found = fitted("sold,rain,sold'\n0,no,2\n2,yes,5\n5,no,2\n", "MEAN", spec)
    assert (found.estimates["MEAN"], found.standard_errors["MEAN"]) == approx((3, 1), rel=1e-3)


@pytest.mark.parametrize(
    ("log", "free", "words"),
    [
        (LOG + "0,run,2,1\n", "WEAR", ["row 5", "no chance"]),
        (LOG + "0,mend,0,1\n", "WEAR", ["row 5", "`mend` is not available"]),
        (LOG + "7,run,2,1\n", "WEAR", ["row 5", "no such state"]),
        (LOG + "1,,2,1\n", "WEAR", ["row 5", "needs its action"]),
        (LOG + "0,run,1,-1\n", "WEAR", ["row 5", "negative"]),
        (LOG.replace("wear'", "waer'"), "WEAR", ["waer", "did you mean"]),
        (LOG.replace("wear,", "age,"), "WEAR", ["no column `wear`"]),
        ("wear,action\n0,run\n", "WEAR", ["say nothing"]),
        (LOG, "PRICE", ["cannot identify `PRICE`"]),
        (LOG, "WAER", ["did you mean"]),
        ("wear,action,wear'\n0,run,0\n", "WEAR", ["did not converge", "range"]),
    ],
)
def test_a_mistake_is_named(log, free, words):
    with pytest.raises(mdpspec.MdpError) as caught:
        fitted(log, free)
    assert all(word in str(caught.value) for word in words), str(caught.value)


def test_a_scale_cannot_be_told_from_the_costs():
    with pytest.raises(mdpspec.SpecError, match="cannot identify `RC` and `THETA` and `SCALE`"):
        mdpspec.fit(mdpspec.loads(ENGINE), sampled(np.random.default_rng(2), true_chances()), [*FREE, "SCALE"])


def test_an_action_that_is_never_seen_has_no_finite_cost():
    with pytest.raises(mdpspec.SpecError, match="cannot identify `RC`"):
        fitted("wear,action\n1,keep\n5,keep\n", "RC", ENGINE)


def test_the_command_prints_json():
    Path("spec.mdp").write_text(WEAR), Path("log.csv").write_text(LOG)
    data = json.loads(run("fit", "spec.mdp", "log.csv", "--free", "WEAR=0..1", "--json").stdout)
    assert data["estimates"] == approx({"WEAR": 0.25}, rel=1e-4) and data["observations"] == 85


def test_a_row_may_record_the_end_and_must_not_hide_it():
    spec = "param Q = 0.2\nstate t in 0..1\nrule { chance { Q: end; otherwise: t' = 1 } }\nexpect reward discount 0.9"
    assert fitted("t,t',count\n0,end,30\n0,1,70\n0,NA,9\n", "Q", spec).estimates["Q"] == approx(0.3, rel=1e-4)
    with pytest.raises(mdpspec.SpecError, match="may have ended"):
        fitted("t,t',count\n0,,30\n0,1,70\n", "Q", spec)


@pytest.mark.parametrize("discount", [0.9999, 0.999999])
def test_much_data_and_large_values_keep_the_standard_errors(discount):
    model, data = mdpspec.loads(ENGINE, discount=discount, RC=1e-9), sampled(np.random.default_rng(3), true_chances())
    few, many = (mdpspec.fit(model, data.assign(count=count), FREE) for count in (1, 10_000))
    assert {name: 100 * error for name, error in many.standard_errors.items()} == approx(few.standard_errors, rel=0.01)
