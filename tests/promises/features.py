"""A small model for each feature. A new feature adds a row, and `test_matrix.py` then tries everything on it."""

from typing import NamedTuple

import numpy as np

import mdpspec


class Feature(NamedTuple):
    text: str | None  # None for a model from arrays
    traits: frozenset[str] = frozenset()  # those of `mdpspec.support.refusals`
    engine: str = "auto"

    def model(self, unit=1.0):
        if self.text:
            return mdpspec.loads(self.text, UNIT=unit)
        moves = np.array([[[0.5, 0.5], [0.0, 1.0]], [[0.0, 1.0], [0.75, 0.25]]])
        return mdpspec.from_arrays(moves, unit * np.array([[1.0, 0.0], [0.5, 2.0]]), 0.9, layout="mdptoolbox", start=0)


def walk(objective, traits=(), engine="auto", pay="x", more=""):
    text = f"""
param UNIT = 1.0
state x in 0..4
start {{ x = 1 }}
action rest {{ reward UNIT * {pay}; measure calm: 1; x' ~ uniform([x, max(x - 1, 0)]) }}
action climb {{ reward UNIT / 4; chance {{ 0.75: x' = min(x + 1, 4); otherwise: x' = max(x - 1, 0) }} }}
{more}
{objective}
"""
    return Feature(text, frozenset(traits), engine)


def doubted(feature):
    return Feature(feature.text.replace("0.75:", "0.625..0.875:"), frozenset(["game"]))


def concealed(feature):
    return Feature(feature.text.replace("state x", "hidden state x"), frozenset(["hidden"]))


def queue(objective, traits=(), fast=True, more=""):
    text = f"""
param UNIT = 1.0
state x in 0..3
start {{ x = 1 }}
event arrive rate 1 when x < 3 {{ x' = x + 1 }}
action slow {{ measure calm: 1 per time }}
action fast when {str(fast).lower()} {{ cost UNIT per time }}
event serve during slow rate 1 when x > 0 {{ x' = x - 1 }}
event rush during fast rate 3 when x > 0 {{ x' = x - 1 }}
cost UNIT * x per time
{more}
{objective}
"""
    return Feature(text, frozenset(traits))


GRID = """
param UNIT = 1.0
state x on [0.0, 1.0, 2.0, 4.0]
start { x = 1.0 }
action rest { reward UNIT * x; measure calm: 1; x' = x / 4 }
action climb { x' = min(x + 1.5, 4) }
maximize reward discount 0.9
"""
ROOMS = """
param UNIT = 1.0
state x in 0..1
start { x = 0 }
action stay { reward UNIT * (5 - 4 * x); measure calm: x }
action move { reward -UNIT; x' = 1 - x }
maximize average reward subject to calm >= 0.5
"""
SHIFT = "rule { duration 0.5 }"
RUSH_HOUR = "cost 2 * UNIT * x per time when time < 1.2"
ENDS = "terminal x == 0 or x == 4"
OPPONENT = "opponent when x == 3"
READING = "rule { observe high ~ bernoulli(x' / 4) }"
CONDITION = "subject to calm >= 9"

FEATURES = {
    "total": walk("maximize reward", more=ENDS),
    "discount": walk("maximize reward discount 0.9"),
    "horizon": walk("maximize reward horizon 5"),
    "step": walk("maximize reward horizon 5", pay="x * step"),
    "average": walk("maximize average reward"),
    "until": Feature(walk("minimize cost until x == 4", pay="(x + 1)").text.replace("reward", "cost")),
    "probability": walk("maximize probability reach x == 4 avoid x == 0"),
    "final measure": walk("maximize reward horizon 5", more="final measure calm: x"),
    "uncertain parameter": walk("maximize reward discount 0.9", pay="x * PAY", more="param PAY ~ gamma(mean=2, sd=1)"),
    "grid": Feature(GRID),
    "grid, constraints": Feature(f"{GRID.rstrip()} subject to calm >= 6\n", frozenset(["constraints"])),
    "grid, generated": Feature(GRID.replace("discount 0.9", "horizon 4"), frozenset(["generated"]), "generated"),
    "time, discount": queue("minimize cost discount 0.9", ["time"]),
    "time, average": queue("minimize average cost", ["time"]),
    "time, horizon": queue("minimize cost horizon 2.5", ["time", "real horizon"], fast=False),
    "deadline": queue(
        "minimize cost horizon 2.5", ["time", "real horizon", "switches"], more="final cost 3 * UNIT * (x == 0)"
    ),
    "duration, discount": queue("minimize cost discount 0.9", ["time", "split"], more=SHIFT),
    "duration, average": queue("minimize average cost", ["time", "split"], more=SHIFT),
    "duration, constraints": queue(
        "minimize cost discount 0.9 subject to calm >= 6", ["time", "split", "constraints"], more=SHIFT
    ),
    "duration, horizon": queue("minimize cost horizon 2.25", ["time", "split"], more=f"{SHIFT}\n{RUSH_HOUR}"),
    "duration, grid": Feature(
        GRID.replace("calm: 1;", "calm: 1; duration 1;").replace("climb {", "climb { duration 2;")
        + "event slip rate 0.5 { x' = x / 2 }\n",
        frozenset(["time", "split", "split on a grid"]),
    ),
    "clock, deadline": queue("minimize cost horizon 2.5", ["time", "real horizon", "split"], more=RUSH_HOUR),
    "clock, discount": queue("minimize cost discount 0.9", ["time", "real horizon", "split"], more=RUSH_HOUR),
    "step, no horizon": walk("maximize reward discount 0.9", pay="x * (step >= 2)"),
    "constraints": walk(f"maximize reward discount 0.9 {CONDITION}", ["constraints"]),
    "constraints, horizon": walk("maximize reward horizon 5 subject to calm >= 4.5", ["constraints"]),
    "lottery": Feature(ROOMS, frozenset(["constraints"])),
    "opponent": walk("maximize reward discount 0.9", ["game"], more=OPPONENT),
    "opponent, horizon": walk("maximize reward horizon 5", ["game"], more=OPPONENT),
    "opponent, grid": Feature(f"{GRID}opponent when x > 3\n", frozenset(["game", "game on a grid"])),
    "intervals": doubted(walk("maximize probability reach x == 4 avoid x == 0")),
    "intervals, horizon": doubted(walk("maximize reward horizon 5")),
    "intervals, opponent": doubted(walk("maximize average reward", more=OPPONENT)),
    "hidden": concealed(walk("maximize reward discount 0.9", more=READING)),
    "hidden, horizon": concealed(walk("maximize reward horizon 5", more=READING)),
    "hidden, probability": concealed(walk("maximize probability reach x == 4 avoid x == 0", more=READING)),
    "cvar, horizon": walk("maximize reward horizon 5 cvar 0.25", ["cvar"]),
    "cvar, step": walk(
        "maximize reward horizon 4 cvar 0.25", ["cvar"], pay="x * step", more="rule when x == 4 { end }"
    ),
    "cvar, until": Feature(
        walk("minimize cost until x == 4 cvar 0.5", pay="(x + 1)").text.replace("reward", "cost"), frozenset(["cvar"])
    ),
    "cvar, grid": Feature(GRID.replace("discount 0.9", "horizon 3 cvar 0.5"), frozenset(["cvar", "cvar on a grid"])),
    "logit, discount": walk("maximize reward discount 0.9 logit UNIT", ["logit"]),
    "logit, horizon": walk("maximize reward horizon 5 logit UNIT", ["logit"]),
    "logit, step": walk("maximize reward horizon 5 logit UNIT", ["logit"], pay="x * step"),
    "logit, grid": Feature(GRID.replace("0.9", "0.9 logit UNIT"), frozenset(["logit"])),
    "logit, time": queue("minimize cost discount 0.9 logit UNIT", ["logit", "time"]),
    "generated, discount": walk("maximize reward discount 0.9", ["generated"], "generated"),
    "generated, step": walk("maximize reward horizon 5", ["generated"], "generated", pay="x * step"),
    "generated, average": walk("maximize average reward", ["generated"], "generated"),
    "arrays": Feature(None, frozenset(["arrays"])),
}
