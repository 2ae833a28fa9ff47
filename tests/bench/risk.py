"""What `cvar`, `logit` and `fit` cost, against the plain solve that each is measured by. All are whole commands."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import mdpspec
from tests.bench.timing import seconds, whole_processes

HEADER = ["Work", "States", "Our time", "Plain solve", "In solves"]
SPECS = Path(__file__).parents[2] / "specs"
SHOP = """
state stock in 0..60
action order(units in 0..min(20, 60 - stock)) {{
  asked ~ binomial(20, 0.4)
  let sold = min(asked, stock + units)
  let profit = 3 * sold - 2 * units
  stock' = stock + units - sold
  {pay}
}}
"""
ROAD = """
state left in 0..400
action drive(speed in 1..4) {{
  jammed ~ bernoulli(0.02 * speed ** 2)
  let profit = -(if jammed then 12 else 4)
  left' = max(left - speed, 0)
  {pay}
}}
"""
FUND = """
state wealth in 0..2000
action invest(tenths in 0..10) {{
  gain ~ {{-20: 0.15, -5: 0.25, 8: 0.35, 25: 0.25}}
  wealth' = min(round(wealth * (1 + tenths * gain / 1000)), 2000)
}}
"""
# Each has the spec with `cvar`, and the one with a budget added by hand, whose start covers every threshold.
BUDGETS = {
    "Stock over 52 weeks": (
        SHOP.format(pay="reward profit") + "start { stock = 0 }\nmaximize reward horizon 52 cvar 0.05",
        SHOP.format(pay="budget' = clamp(budget - profit, -2080, 3120)")
        + "state budget in -2080..3120\nstart { stock = 0; budget ~ uniform(-2080..3120) }\n"
        + "final cost max(budget, 0)\nminimize cost horizon 52",
    ),
    "A road with jams, until arrival": (
        ROAD.format(pay="cost -profit") + "start { left = 400 }\nminimize cost until left == 0 cvar 0.05",
        ROAD.format(pay="budget' = max(budget + profit, 0); cost max(-profit - budget, 0)")
        + "state budget in 0..1000 by 4\nstart { left = 400; budget ~ uniform(0..1000 by 4) }\n"
        + "minimize cost until left == 0",
    ),
    "A fund with 2,000 real thresholds": (
        FUND.format() + "start { wealth = 300 }\nfinal reward sqrt(wealth)\nmaximize reward horizon 20 cvar 0.1",
        FUND.format()
        + "state aim in 0..2000\nstart { wealth = 300; aim ~ uniform(0..2000) }\n"
        + "final cost max(sqrt(aim) - sqrt(wealth), 0)\nminimize cost horizon 20",
    ),
}
LOGITS = {
    "Car rental": ("car_rental", ["--set=CARS=60"]),
    "Perishable stock": ("perishable", ["--set=LIFE=3", "--set=LEAD=2", "--set=MAX_ORDER=14"]),
    "Bus engine": ("bus_engine", ["--set=BINS=1000000"]),
}


def solving(path, *options):
    return whole_processes([sys.executable, "-m", "mdpspec", "solve", path, "--json", *options], within=5)


def row(work, states, ours, plain):
    return [work, f"{states:,}", seconds(ours.seconds), seconds(plain.seconds), f"{ours.seconds / plain.seconds:.2g}"]


def rows(only=""):
    with tempfile.TemporaryDirectory() as folder:
        spec, other, log = (Path(folder) / name for name in ("spec.mdp", "other.mdp", "log.csv"))
        for work, (text, by_hand) in BUDGETS.items():
            if only in f"cvar {work}":
                spec.write_text(text), other.write_text(by_hand)
                ours, plain = (solving(path, "--at=start") for path in (spec, other))
                yield row(f"`cvar`: {work}", json.loads(ours.result)["states"], ours, plain)
        for work, (name, options) in LOGITS.items():
            if only in f"logit {work}":
                text = (SPECS / f"{name}.mdp").read_text()
                spec.write_text(
                    text.replace("imize cost", "imize cost logit 1").replace("ze reward", "ze reward logit 1")
                )
                first = mdpspec.load(SPECS / f"{name}.mdp").states.state(0)
                at = "--at=" + ",".join(f"{variable}={value}" for variable, value in first.items())
                ours, plain = (solving(path, at, *options) for path in (spec, SPECS / f"{name}.mdp"))
                yield row(f"`logit`: {work}", json.loads(ours.result)["states"], ours, plain)
        if only in "fit":
            spec.write_text((SPECS / "bus_engine.mdp").read_text().replace("discount GAMMA", "discount GAMMA logit 1"))
            solution, rng = mdpspec.load(spec, NEW_ENGINE=7.0, UPKEEP=0.004).solve(), np.random.default_rng(0)
            replaced = [rng.binomial(100, solution.chances(mileage=each)["replace"]) for each in range(90)]
            lines = (f"{each},replace,{count}\n{each},keep,{100 - count}\n" for each, count in enumerate(replaced))
            log.write_text("mileage,action,count\n" + "".join(lines))
            ours = whole_processes(
                [sys.executable, "-m", "mdpspec", "fit", spec, log, "--free=NEW_ENGINE", "--free=UPKEEP"]
            )
            yield row("`fit`: two costs of the bus engine", 90, ours, solving(spec))
