"""Races against SARSOP on a folder of `.pomdp` files, as whole processes on one thread.

SARSOP runs until its gap is 1e-3, or for 20 s. We then run until our proved gap is as small.
"""

import json
import math
import os
import re
import subprocess
import tempfile
import time

from tests.bench.timing import COMMAND, seconds

HEADER = ["File", "SARSOP's gap", "SARSOP's time", "Our gap", "Our time", "Ratio"]
LIMIT = 20  # seconds
_PROGRESS = re.compile(r"^ *\S+ +\d+ +\d+ +(\S+) +(\S+) +\S+ +\d+ +\d+ *$", re.MULTILINE)


def timed(command):
    with tempfile.TemporaryDirectory() as folder:
        began, environment = time.perf_counter(), os.environ | {"MDPSPEC_THREADS": "1"}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        return time.perf_counter() - began, done.stdout


def rows(sarsop, folder, only):
    """SARSOP ignores `values: cost`, and cannot read every file, so those are left out."""
    ratios = {}
    for path in sorted(folder.glob("*.pomdp"), key=lambda path: path.name.lower()):
        if only not in path.name or re.search(r"values: *cost", path.read_text("latin-1")):
            continue
        theirs, printed = timed([sarsop, "--precision", "1e-3", "--timeout", str(LIMIT), path])
        if not (lines := _PROGRESS.findall(printed)):
            continue
        low, high = map(float, lines[-1])
        gap = max(high - low, 1e-3)
        tol = gap / abs(low or high)  # Our tolerance is a share of the policy's value.
        mine, printed = timed([COMMAND, "solve", path, f"--tol={tol}", f"--seconds={LIMIT}", "--at=start", "--json"])
        answer = json.loads(printed)
        if answer["start"] > high + gap or answer["unbeatable"] < low - gap:
            print(f"{path.name} is left out: SARSOP reads it otherwise, as {low}..{high} against {answer['start']}")
            continue
        ratios[path.name], is_short = (theirs / mine, theirs >= LIMIT), answer["error_bound"] > gap
        ratio = f"{'< ' * is_short}{theirs / mine:.2g}"
        yield [path.stem, f"{high - low:.3g}", seconds(theirs), f"{answer['error_bound']:.3g}", seconds(mine), ratio]
    hard = [ratio for ratio, is_hard in ratios.values() if is_hard]
    for name, each in [
        ("Geometric mean", [ratio for ratio, _ in ratios.values()]),
        ("Where SARSOP runs out of time", hard),
    ]:
        if each:
            yield [f"**{name}**", "", "", "", "", f"**{math.prod(each) ** (1 / len(each)):.2g}**"]
