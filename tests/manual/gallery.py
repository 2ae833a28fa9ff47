"""Makes the gallery from the examples in `specs/`. The story of an example is the comment that opens its spec."""

import shlex
from itertools import takewhile
from pathlib import Path

from tests.manual.examples import ROOT, run_command

SPECS = ROOT / "specs"

# Each example's title, under its topic.
TOPICS = {
    "Textbook problems": {
        "recycling_robot": "The recycling robot",
        "student_chain": "The student's day",
        "random_walk": "The random walk",
        "gambler": "The gambler",
        "car_rental": "Jack's car rental",
        "car_rental_simple": "Jack's car rental, simplified",
        "forest": "The forest",
        "taxicab": "Howard's taxicab",
        "mountain_car": "The mountain car",
    },
    "Grid worlds": {
        "cleaning_robot": "The cleaning robot",
        "teleport_grid": "The grid with two teleports",
        "corner_grid": "The grid with two terminal corners",
        "four_by_three": "The 4 by 3 world",
        "windy_grid": "The windy grid",
        "cliff_walking": "Cliff walking",
        "frozen_lake": "The frozen lake",
        "frozen_lake_deadline": "The frozen lake with a deadline",
        "safe_path": "A safe path",
        "taxi": "The taxi",
    },
    "Games and puzzles": {
        "blackjack": "Blackjack",
        "pig": "Pig",
        "tic_tac_toe": "Tic-tac-toe",
        "knuth_die": "A die from a coin",
        "secretary": "The secretary problem",
        "tiger": "The tiger",
    },
    "Inventory and sales": {
        "reorder_point": "A reorder point",
        "fill_target": "A fill-rate target",
        "lost_sales": "Lost sales",
        "perishable": "Perishable stock",
        "seat_sales": "Airline seats",
    },
    "Queues and maintenance": {
        "queue_admission": "Admission to a queue",
        "crisscross": "The criss-cross network",
        "availability": "The availability of pumps",
        "repairs": "Repairs that take time",
        "bus_engine": "The bus engine",
        "road_surface": "Resurfacing a road",
        "sysadmin": "The system administrator",
    },
    "Economics and finance": {
        "job_search": "Job search",
        "savings": "Savings",
        "retirement": "A retirement fund",
        "american_put": "An American put",
    },
    "Health": {
        "health_cohort": "A cohort with and without a drug",
        "health_budget": "Treatment within a budget",
        "heart_care": "Four kinds of heart care",
        "screening": "Screening",
    },
}

# The command that draws an example, where a plain `solve` is slow or does not give the most telling picture.
COMMANDS = {
    "cliff_walking": "solve {} --plot-path",
    "windy_grid": "solve {} --plot-path",
    "pig": "solve {} --set GOAL=50 --at mover=0,banked[1]=0",
    "health_cohort": "distribution {} treated",
    "heart_care": "compare {} --over CARE --cost costs --effect qalys",
}

_INTRODUCTION = """\
<!-- `python -m tests.manual` writes this page from specs/ and tests/manual/gallery.py. Edit those instead. -->

# Gallery

These examples come with mdpspec. Each is shown with its story, a picture of its solution and its spec. The two
commands under a picture copy the example into your current folder and draw that picture at full size.
[Plots, reports and simulation](../guides/results.md#plots) explains how to read the pictures.
"""


def commands(name):
    drawing = COMMANDS.get(name, "solve {}").format(f"{name}.mdp")
    return [["examples", name], [*shlex.split(drawing), "--plot", f"{name}.png"]]


def draw(name):
    """Run the commands of an example in the current folder, and return the path of its picture."""
    for arguments in commands(name):
        result = run_command(*arguments)
        assert result.exit_code == 0, result.output
    return Path(f"{name}.png")


def _entry(name, title):
    lines = (SPECS / f"{name}.mdp").read_text("utf-8").splitlines()
    comment = list(takewhile(lambda line: line.startswith("#"), lines))
    story = takewhile(lambda line: not line.startswith("#   ") and not line.endswith(":"), comment)
    story = [line.removeprefix("# ") for line in story]
    return [
        f"### {title}\n",
        *story,
        f"\n![{title}](../images/gallery/{name}.png)\n",
        "```sh",
        *(shlex.join(["mdpspec", *arguments]) for arguments in commands(name)),
        "```\n",
        f"<details markdown>\n<summary>The spec, {name}.mdp</summary>\n\n```mdp",
        *lines[len(comment) :],
        "```\n\n</details>\n",
    ]


def page():
    lines = [_INTRODUCTION]
    for topic, titles in TOPICS.items():
        lines.append(f"## {topic}\n")
        for name, title in titles.items():
            lines += _entry(name, title)
    return "\n".join(lines)


NAMES = [name for titles in TOPICS.values() for name in titles]
