"""The way from data to a decision: counting a log, comparing strategies, and one more point of a sweep."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import mdpspec
from mdpspec.resources import SPECS
from tests.bench.ours import MODELS
from tests.bench.races import row
from tests.bench.timing import COMMAND, fastest, seconds, whole_processes

GRADES = 20
COUNTING = f"""
table log from "log.csv"
let SEEN = {{s: tally(row.after for row in log if row.before == s) for s in 1..{GRADES}}}
state grade in 1..{GRADES}
rule {{ grade' ~ weighted(SEEN[grade]) }}
cost grade
expect cost discount 0.9
"""
SWEPT = [
    ("forest.mdp", {}, "FIRE", (0.1, 0.2)),
    ("windy_grid.mdp", {}, "GUST", (0.1, 0.2)),
    ("car_rental.mdp", {"CARS": 40}, "BUSY", (1.0, 1.2)),
    ("savings.mdp", {"POINTS": 1000}, "BETA", (0.95, 0.96)),
    ("crisscross.mdp", {"ROOM": 20}, "LOAD", (0.6, 0.65)),
    ("lost_sales.mdp", {"LEAD": 4}, "PENALTY", (4.5, 5.5)),
]
POINTS = 10
POINTS_HEADER = ["Model", "Parameter", "States", "A fresh build", "One more point"]
LOGS_HEADER = ["Rows", "Passes", "Whole command"]


def sensitivity():
    for draws in (10_000, 100_000):
        theirs = whole_processes([sys.executable, Path(__file__).with_name("sick_sicker_by_hand.py"), str(draws)])
        options = ["--over=STRATEGY", "--cost=costs", "--effect=qalys", "--wtp=0..200000", f"--samples={draws}"]
        mine = whole_processes([COMMAND, "compare", MODELS / "sick_sicker.mdp", *options, "--json"])
        mine = mine._replace(result=json.loads(mine.result)["strategies"][-1]["cost"])
        # The two sides make draws of their own, so their means agree only within the sampling error.
        yield row(f"Sick-Sicker, {draws:,} draws of 4 strategies, whole process", "NumPy", theirs, mine, agreement=0.01)


RACES = [sensitivity]


def logs(_only):
    for rows in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            grades = np.random.default_rng(0).integers(1, GRADES + 1, (rows, 2))
            np.savetxt(Path(folder) / "log.csv", grades, "%d", ",", header="before,after", comments="")
            (spec := Path(folder) / "counting.mdp").write_text(COUNTING)
            yield [f"{rows:,}", str(GRADES), seconds(whole_processes([COMMAND, "solve", spec]).seconds)]


def points(only):
    for spec, size, name, ends in SWEPT:
        if only in spec:
            yield _point_row(spec, size, name, np.linspace(*ends, POINTS).tolist())


def _point_row(spec, size, name, values):
    model = mdpspec.load(SPECS / spec, **size)
    fresh, _ = fastest(lambda: [mdpspec.load(SPECS / spec, **size, **{name: each}).solve().values for each in values])
    reused, found = fastest(lambda: [model.with_parameters({name: each}).solve().values for each in values])
    return [f"`{spec}`", name, f"{len(found[0]):,}", seconds(fresh / POINTS), seconds(reused / POINTS)]
