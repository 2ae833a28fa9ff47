"""Lower bounds on real time, and deadlines in Markov automata."""

from pathlib import Path
from random import Random

import numpy as np
import pytest
from click.testing import CliRunner
from pytest import approx
from scipy.linalg import expm

from mdpspec.cli import main
from tests.prism.helpers import CASES, imported, loaded, saved

PUMPS, COURIER = (Path(CASES, name).read_text() for name in ("pumps.sm", "courier.ma"))


def value(model, asked, **parameters):
    return loaded(imported(model, asked), **parameters).solve().start


def until(rates, hold, goal, first, last):
    """Stay in `hold` up to the time `first`, and then reach `goal` through `hold` by the time `last`."""

    def flow(moving, time):
        return expm(time * moving[:, None] * (rates - np.diag(rates.sum(axis=1))))

    later = flow(hold & ~goal, last - first) @ goal
    return (flow(hold, first) @ (hold * later))[0]


@pytest.mark.parametrize("seed", range(24))
def test_random_chains_agree_with_matrix_exponentials(seed):
    random, states = Random(seed), np.arange(5)
    rates = np.array([[random.choice([0, 0.5, 2]) for _ in states] for _ in states])
    rates[random.choice(states[1:])] = 0
    a, b = states != random.choice(states[1:]), np.isin(states, random.sample(range(5), 2))
    commands = "".join(f"[] s={i} -> {rate} : (s'={j});" for (i, j), rate in np.ndenumerate(rates) if rate)
    model = f"ctmc module m s : [0..4]; {commands} endmodule"
    for name, held in (("a", a), ("b", b)):
        model += f' label "{name}" = {" | ".join(f"s={s}" for s in states[held])};'
    first = random.choice([0.25, 1])
    bound, last = [(f">={first}", 1000), (f"[{first},1.5]", 1.5), (f"={first}", first)][seed % 3]
    path, hold, goal, is_negated = [
        (f'F{bound} "b"', a | True, b, False),
        (f'"a" U{bound} "b"', a, b, False),
        (f'G{bound} "a"', a | True, ~a, True),
        (f'!"a" R{bound} !"b"', a, b, True),
    ][seed % 4]
    expected = until(rates, hold, goal, first, last)
    assert value(model, f"P=? [ {path} ]") == approx(1 - expected if is_negated else expected, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize(
    ("model", "asked", "expected"),
    [
        (PUMPS, "P=? [ F[1,2] down=2 ]", 0.33144144465379033),
        (PUMPS, "P>0.5 [ F[1,2] down=2 ]", 0.33144144465379033),
        (PUMPS, "P>0.5 [ F>=1 down=0 ]", 0.9159804518342624),
        (PUMPS, "P=? [ F>=1 down=0 ]", 0.9159804518342624),
        (PUMPS, "P=? [ down<2 U[1,2] down=2 ]", 0.2078244402307082),
        (PUMPS, "P=? [ G[1,2] down<2 ]", 0.648254894123915),
        (COURIER, 'Pmax=? [ F<=2.5 "done" ]', 0.7398239455079328),
        (COURIER, 'Pmin=? [ F<=2.5 "done" ]', 0.6010548376754897),
        (COURIER, 'Pmax=? [ F[1,2.5] "done" ]', 0.7398239455079328),
        (COURIER, 'Pmax=? [ F=2.5 "done" ]', 0.7398239455079328),
        (COURIER, 'Pmax=? [ G<=2.5 !"done" ]', 1 - 0.6010548376754897),
        (COURIER, "Pmax=? [ F>=1 s=0 ]", np.exp(-1)),
    ],
    ids=lambda each: each if isinstance(each, str) and "\n" not in each else "",
)
def test_values(model, asked, expected):
    assert value(model, asked) == approx(expected, rel=2e-6)


def test_the_ends_of_an_interval_stay_parameters():
    model, asked = PUMPS + "const double A = 0.5; const double B = 3;", "P=? [ F[A,B] down=2 ]"
    assert value(model, asked, A=1.0, B=2.0) == approx(0.33144144465379033, rel=2e-6)
    assert value(model, asked, A=0.0) == approx(value(PUMPS, "P=? [ F<=3 down=2 ]"), rel=2e-6)
    assert value(model, asked, A=3.0) == approx(value(PUMPS, "P=? [ F=3 down=2 ]"), rel=2e-6)


def test_a_model_may_have_its_own_variable_called_time():
    assert value(PUMPS.replace("down", "time"), "P=? [ F[1,2] time=2 ]") == approx(0.33144144465379033, rel=2e-6)


@pytest.mark.parametrize(
    ("asked", "status"),
    [("P<0.92 [ F>=1 down=0 ]", 0), ("P>0.33 [ F[1,2] down=2 ]", 0), ("P>0.34 [ F[1,2] down=2 ]", 1)],
)
def test_a_threshold_is_checked_at_time_0(asked, status):
    with saved(spec=imported(PUMPS, asked).text) as (path,):
        result = CliRunner().invoke(main, ["verify", str(path)])
    assert "threshold" in result.stdout and result.exit_code == status
