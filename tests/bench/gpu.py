"""A GPU against all the cores of the same machine, as whole runs of the command."""

import json
import subprocess
import sys

from tests.bench import ours
from tests.bench.timing import seconds, whole_processes

HEADER = ["Model", "Objective", "States", "Value", "Processor", "GPU", "Ratio"]
PACKAGES = ["numpy", "numba", "llvmlite", "cupy-cuda13x"]

# The spec, its objective, its parameters, and the state that is printed.
MODELS = [
    ("two_products.mdp", "Average", "LIFE=3 MAX_A=15 MAX_B=15", "a=[0,0,0],b=[0,0,0]"),
    ("perishable.mdp", "Discount", "LIFE=6 LEAD=2 FIFO=true", "transit=[0],stock=[0,0,0,0,0,0]"),
    ("pricing.mdp", "Discount", "N=10000", "stock=0,rival=0"),
    ("battery_year.mdp", "Horizon", "NP=101 CAP=2000 HOURS=8760", "start"),
    ("airline.mdp", "Horizon", "SEATS=400 T=2000", "start"),
    ("two_products.mdp", "Average", "LIFE=2", "a=[0,0],b=[0,0]"),
]


def card():
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    name, driver = subprocess.check_output(query, text=True).splitlines()[0].split(", ")
    return f"{name} with driver {driver}"


def command(spec, parameters, state):
    path = ours.MODELS / spec if (ours.MODELS / spec).exists() else ours.SPECS / spec
    settings = [f"--set={setting}" for setting in parameters.split()]
    return [sys.executable, "-m", "mdpspec", "solve", path, *settings, "--at", state, "--json", "--engine", "generated"]


def rows(only=""):
    for spec, objective, parameters, state in MODELS:
        work = ", ".join([f"`{spec}`", *parameters.split()])
        if only not in work:
            continue
        solve = command(spec, parameters, state)
        gpu, processor = whole_processes([*solve, "--device", "cuda"]), whole_processes(solve)
        found, wanted = json.loads(gpu.result), json.loads(processor.result)
        (row,), (wanted_row,) = found["rows"], wanted["rows"]
        assert abs(row["value"] - wanted_row["value"]) <= found["error_bound"] + wanted["error_bound"]
        assert (row["action"], row["best"]) == (wanted_row["action"], wanted_row["best"])
        times = [seconds(processor.seconds), seconds(gpu.seconds), f"{processor.seconds / gpu.seconds:.1f}"]
        yield [work, objective, f"{found['states']:,}", f"{row['value']:.7g}", *times]
