"""Us against the fastest peer for each kind of work. Both sides' values must agree."""

import json
import math
import re
import sys
from pathlib import Path

from mdpspec.resources import SPECS
from tests.bench import ours, peers, storm
from tests.bench.timing import COMMAND, in_process, seconds, whole_processes

LARGE = 400_000  # states
SLOW_PEER = 5  # seconds, from which whole processes race too
HEADER = ["Work", "Peer", "Peer's time", "Our time", "Ratio", "Peer's MB", "Our MB"]
STORM_PROCESS = """
import json, pathlib, sys
from tests.bench import storm
model, properties, name, constants = json.loads(sys.argv[1])
print(storm.prism(pathlib.Path(model), pathlib.Path(properties), name, constants)())
"""


def row(work, peer, theirs, mine, agreement=2e-6):
    if not math.isclose(float(theirs.result), float(mine.result), rel_tol=agreement):
        raise SystemExit(f"{work}: {peer} gives {theirs.result}, and we give {mine.result}")
    memory = [f"{each.megabytes:,.0f}" if each.megabytes else "" for each in (theirs, mine)]
    ratio = theirs.seconds / mine.seconds
    return [work, peer, seconds(theirs.seconds), seconds(mine.seconds), f"{ratio:.1f}", *memory]


def solved(spec, size):
    return in_process(ours.solve, {"spec": spec}, {"spec": spec, **size})


def best_of(prepare, warm_up, size, option, settings):
    timings = {each: in_process(prepare, warm_up | {option: each}, size | {option: each}) for each in settings}
    return min(timings.items(), key=lambda item: item[1].seconds)


def rental():
    size, small = {"CARS": 60, "MOVES": 15, "BUSY": 3}, {"CARS": 5, "MOVES": 2, "BUSY": 1}
    method, theirs = best_of(peers.quantecon_rental, small, size, "method", ["mpi", "pi"])
    yield row("Car rental, 60 cars", f"QuantEcon ({method})", theirs, solved("car_rental.mdp", size))


def perishable():
    size = {"LIFE": 3, "LEAD": 2, "FIFO": True}
    theirs = in_process(peers.mdpax_perishable, {"LIFE": 2, "LEAD": 1, "FIFO": True}, size)
    yield row("Perishable stock, life 3", "mdpax", theirs, solved("perishable.mdp", size))


def lost_sales():
    size = {"LEAD": 5, "PENALTY": 39, "MAX_ORDER": 10, "MAX_SAFETY": 11}
    theirs = in_process(peers.dynaplex_lost_sales, {"LEAD": 2, "PENALTY": 4}, size)
    yield row("Lost sales, lead time 5", "DynaPlex", theirs, solved("lost_sales.mdp", size))


def arrays():
    small, size = {"states": 1000}, {"states": 200_000}
    algorithm, theirs = best_of(peers.mdpsolver_random, small, size, "algorithm", ["mpi", "vi"])
    mine = in_process(ours.random_model, small, size)
    yield row("Random arrays, solving alone", f"mdpsolver ({algorithm})", theirs, mine)


def grid():
    theirs, mine = (in_process(each, {"N": 10}, {"N": 1000}) for each in (storm.build_grid, ours.build_grid))
    yield row("1000x1000 grid, building alone", "Storm", theirs, mine)


def start_up():
    theirs = whole_processes([sys.executable, "-c", peers.QUANTECON_GRID])
    mine = whole_processes([COMMAND, "solve", SPECS / "teleport_grid.mdp", "--json"])
    mine = mine._replace(result=json.loads(mine.result)["rows"][0]["value"])
    yield row("5x5 grid, whole process", "QuantEcon", theirs, mine)


RACES = [rental, perishable, lost_sales, arrays, grid, start_up]


def instance_of(folder, case):
    constants = dict(each.split("=") for each in case["args"][1::2])
    files = {key: folder / case[key] for key in ("model", "properties")}
    return files | {"name": case["property"], "constants": constants}


def states_of(case):
    return int(re.search(r"([\d,]+) states", case["source"])[1].replace(",", ""))


def large_cases(folder):
    return [case for case in json.loads((folder / "expected.json").read_text("utf-8")) if states_of(case) >= LARGE]


def storm_command(instance):
    given = [str(instance["model"]), str(instance["properties"]), instance["name"], instance["constants"]]
    return [sys.executable, "-c", STORM_PROCESS, json.dumps(given)]


def our_command(instance):
    asked = ["--properties", instance["properties"], "--property", instance["name"]]
    settings = [f"--set={key}={value}" for key, value in instance["constants"].items()]
    return [COMMAND, "solve", instance["model"], *asked, *settings, "--at", "start", "--json"]


def _as_processes(instance):
    theirs, mine = whole_processes(storm_command(instance)), whole_processes(our_command(instance))
    return theirs._replace(result=theirs.result.split()[-1]), mine._replace(result=json.loads(mine.result)["start"])


def prism(folder, only):
    """The large instances that the folder's `expected.json` lists. Storm's default is not sound, so it may be off."""
    cases = json.loads((folder / "expected.json").read_text("utf-8"))
    warm_up, ratios = instance_of(folder, cases[0]), []
    for case in cases:
        work = f"{Path(case['model']).stem} {case['property']}"
        if states_of(case) < LARGE or only not in work:
            continue
        given = instance_of(folder, case)
        theirs, mine = (in_process(each, warm_up, given) for each in (storm.prism, ours.prism))
        if not math.isclose(mine.result, case["start"], rel_tol=case["rel"]):
            raise SystemExit(f"{work}: the reference is {case['start']}, and we give {mine.result}")
        ratios.append(theirs.seconds / mine.seconds)
        whole = ""
        if theirs.seconds > SLOW_PEER:
            whole = row(work, "Storm", *_as_processes(given), agreement=1e-3)[4]
        _, _, *times, their_memory, our_memory = row(work, "Storm", theirs, mine, agreement=1e-3)
        yield [work, f"{states_of(case):,}", *times, whole, their_memory, our_memory]
    yield ["**Geometric mean**", "", "", "", f"**{math.prod(ratios) ** (1 / len(ratios)):.1f}**", "", "", ""]


PRISM_HEADER = ["Instance", "States", "Storm's time", "Our time", "Ratio", "As processes", "Storm's MB", "Our MB"]
