"""Races against Storm as whole processes: generated listings of states, and models in continuous time."""

import json
import math
import random
import subprocess
import tempfile
from pathlib import Path

from tests.bench.races import instance_of, our_command, states_of, storm_command
from tests.bench.timing import fastest, seconds, whole_processes

LARGE = 90_000  # states
LIMIT = 100  # seconds for Storm, so that the timed race takes about ten minutes
REPEAT = 3  # seconds: a longer run is not repeated
HEADER = ["Instance", "States", "Storm's time", "Our time", "Ratio"]
WIDTH = 80  # of the listing over two variables
SHAPES = {  # type, commands for each state, updates of a command, variables, whether each state has its own reward
    "chain": ("dtmc", 1, 20, 1, False),
    "chain, two variables": ("dtmc", 1, 14, 2, False),
    "chain, a reward for each state": ("dtmc", 1, 20, 1, True),
    "MDP": ("mdp", 2, 10, 1, False),
}


def listing(states, kind, commands, updates, variables, pays_each):
    """A random model that lists its states, as generators write them."""
    rng = random.Random(0)

    def cells(state):
        return {"s": state} if variables == 1 else {"x": state % WIDTH, "y": state // WIDTH}

    def guard(state):
        return " & ".join(f"{name}={value}" for name, value in cells(state).items())

    def command(state):
        cuts = [0, *sorted(rng.sample(range(1, 10**10), updates - 1)), 10**10]
        targets = map(cells, rng.sample(range(states + 1), updates))
        moves = ("&".join(f"({name}'={value})" for name, value in target.items()) for target in targets)
        terms = (f"0.{high - low:010d}:{move}" for low, high, move in zip(cuts, cuts[1:], moves, strict=False))
        return f"[] {guard(state)} -> {' + '.join(terms)};"

    highest = {"s": states} if variables == 1 else {"x": WIDTH - 1, "y": states // WIDTH}
    lines = [kind, "module m", *(f"{name} : [0..{high}];" for name, high in highest.items())]
    lines += [command(state) for state in range(states) for _ in range(commands)]
    paid = [f"{guard(state)} : {rng.random():.4f};" for state in range(states)] if pays_each else ["true : 1;"]
    return "\n".join([*lines, "endmodule", f'label "goal" = {guard(states)};', "rewards", *paid, "endrewards"])


def race(work, states, instance, limit, reference=None, agreement=1e-3):
    """A row and its ratio. Where Storm runs out of time, the limit stands for its time."""
    storm = storm_command(instance)
    try:
        theirs, done = fastest(
            lambda: subprocess.run(storm, capture_output=True, text=True, check=True, timeout=limit), within=REPEAT
        )
        reference, over = float(done.stdout.split()[-1]) if reference is None else reference, ""
    except subprocess.TimeoutExpired:
        theirs, over = limit, "> "
    mine = whole_processes(our_command(instance), within=REPEAT)
    value = json.loads(mine.result)["start"]
    if reference is not None and not math.isclose(value, reference, rel_tol=agreement):
        raise SystemExit(f"{work}: the reference is {reference}, and we give {value}")
    ratio = theirs / mine.seconds
    return [work, f"{states:,}", over + seconds(theirs), seconds(mine.seconds), f"{over}{ratio:.1f}"], ratio


def listings(only="", limit=LIMIT):
    """Each is 3 MB at 6,400 states. The chain also runs at four times that, to show how time grows."""
    for name, states in [*((name, 6_400) for name in SHAPES), ("chain", 25_600)]:
        if only in name:
            with tempfile.TemporaryDirectory() as folder:
                model, properties = Path(folder, "listing.prism"), Path(folder, "listing.props")
                model.write_text(listing(states, *SHAPES[name]))
                properties.write_text('"cost": Rmin=? [ F "goal" ];')
                instance = {"model": model, "properties": properties, "name": "cost", "constants": {}}
                yield race(f"Listed {name}", states, instance, limit)[0]


def listed(folder, only="", least_states=0, limit=LIMIT):
    """The instances that the folder's `expected.json` lists. One without a `start` must agree with Storm."""
    ratios, over = [], ""
    for case in json.loads((folder / "expected.json").read_text("utf-8")):
        work, states = f"{Path(case['model']).stem} {case['property']}", states_of(case)
        if states >= least_states and only in work:
            row, ratio = race(work, states, instance_of(folder, case), limit, case.get("start"), case["rel"])
            ratios.append(ratio)
            over = "> " if row[-1].startswith(">") else over
            yield row
    yield ["**Geometric mean**", "", "", "", f"**{over}{math.prod(ratios) ** (1 / len(ratios)):.1f}**"]


def timed(folder, only=""):
    return listed(folder, only, LARGE)
