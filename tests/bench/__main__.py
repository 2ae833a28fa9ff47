"""Runs the benchmarks, and writes their tables into docs/background/performance.md.

Run it as `python -m tests.bench --prism FOLDER`.
"""

import argparse
import compileall
import datetime
import itertools
import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil

import mdpspec
from mdpspec.runtime.threads import thread_count
from mdpspec.support.files import write_text
from tests.bench import (
    builder_routes,
    constraints,
    economics,
    from_data,
    games,
    generated,
    hard,
    hunt,
    parallel,
    pomdps,
    races,
    risk,
    solver_routes,
    storm_processes,
    survey,
    trees,
)

PAGE = Path(__file__).parents[2] / "docs" / "background" / "performance.md"
PACKAGES = [
    "numpy",
    "scipy",
    "numba",
    "llvmlite",
    "stormpy",
    "quantecon",
    "mdpax",
    "dynaplex",
    "mdpsolver",
    "scikit-learn",
]


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    memory = psutil.virtual_memory().total / 2**30
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return (
        f"Measured on {datetime.date.today()}: {processor}, {thread_count()} cores, {memory:.0f} GiB,\n"
        f"Python {platform.python_version()}, {packages}."
    )


def table(header, rows):
    lines = []
    for cells in itertools.chain([header, ["---"] * len(header)], rows):
        lines.append(f"| {' | '.join(cells)} |")
        print(lines[-1], flush=True)
    return "\n".join(lines)


def publish(name, text):
    marked = re.compile(f"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    write_text(PAGE, marked.sub(lambda found: f"{found[1]}{text}\n{found[2]}", PAGE.read_text("utf-8")))


def main():
    all_races = [*races.RACES, *economics.RACES, *generated.RACES, *from_data.RACES]
    tables = {
        "races": (races.HEADER, lambda only: (row for race in all_races if only in race.__name__ for row in race())),
        "prism": (races.PRISM_HEADER, lambda only: races.prism(options.prism.absolute(), only)),
        "timed": (storm_processes.HEADER, lambda only: storm_processes.timed(options.timed.absolute(), only)),
        "families": (storm_processes.HEADER, lambda only: storm_processes.listed(options.families.absolute(), only)),
        "deadlines": (storm_processes.HEADER, lambda only: storm_processes.listed(options.deadlines.absolute(), only)),
        "files": (storm_processes.HEADER, lambda only: storm_processes.listed(options.files.absolute(), only)),
        "games": (games.HEADER, lambda only: games.rows(options.games.absolute(), only)),
        "pomdps": (pomdps.HEADER, lambda only: pomdps.rows(options.sarsop.absolute(), options.pomdps.absolute(), only)),
        "listings": (storm_processes.HEADER, storm_processes.listings),
        "constraints": (races.HEADER, constraints.rows),
        "sizes": (generated.SIZES_HEADER, generated.sizes),
        "parallel": (parallel.HEADER, parallel.rows),
        "logs": (from_data.LOGS_HEADER, from_data.logs),
        "points": (from_data.POINTS_HEADER, from_data.points),
        "trees": (trees.HEADER, trees.rows),
        "risk": (risk.HEADER, risk.rows),
        "hunt": (hunt.HEADER, hunt.table),
    }
    # These steer the work on mdpspec itself. They are run only when named, and only printed.
    others = {
        "hard": (hard.HEADER, hard.rows),
        "engines": (generated.ENGINES_HEADER, generated.engines),
        "builder-routes": (builder_routes.HEADER, builder_routes.rows),
        "solver-routes": (solver_routes.HEADER, lambda only: solver_routes.rows(options.prism, only)),
        "scale": (survey.SCALE_HEADER, survey.scale),
        "bandwidth": (survey.BANDWIDTH_HEADER, survey.bandwidth),
        "objectives": (survey.OBJECTIVES_HEADER, survey.objectives),
        "features": (survey.FEATURES_HEADER, survey.features),
        "verifying": (survey.VERIFYING_HEADER, survey.verifying),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"by default {', '.join(tables)}; or {', '.join(others)}")
    parser.add_argument("--prism", type=Path, help="a folder of PRISM models, with their expected.json")
    parser.add_argument("--timed", type=Path, help="the same for models in continuous time")
    parser.add_argument("--families", type=Path, help="the same for other families in continuous time, of any size")
    parser.add_argument("--deadlines", type=Path, help="the same for Markov automata with a time bound")
    parser.add_argument("--files", type=Path, help="the same for long files that a program wrote")
    parser.add_argument("--games", type=Path, help="the same for games and interval models")
    parser.add_argument("--pomdps", type=Path, help="a folder of .pomdp files")
    parser.add_argument("--sarsop", type=Path, help="SARSOP's program `pomdpsol`, to race on those")
    parser.add_argument("--only", default="", help="print just the rows whose name holds this, and write nothing")
    options = parser.parse_args()
    compileall.compile_dir(Path(mdpspec.__file__).parent, quiet=1)  # as installing does
    for name in options.tables or [name for name in tables if getattr(options, name, True)]:
        header, rows = (tables | others)[name]
        text = table(header, rows(options.only))
        if name in tables and not options.only:
            publish(name, text)
            publish("machine", machine())


if __name__ == "__main__":
    main()
