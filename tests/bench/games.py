"""Races on games and interval models, as whole processes. Neither peer proves its answer.

Games are solved by Tempest's checker, which `pip install paynt` brings, and interval models by Storm.
"""

import json
import math
import re
import sys

from tests.bench.races import instance_of, large_cases, our_command, states_of
from tests.bench.timing import seconds, whole_processes

HEADER = ["Instance", "States", "Peer", "Peer's time", "Our time", "Ratio"]
PEER = """
import json, sys, stormpy
model, formula, constants, nature = json.loads(sys.argv[1])
program = stormpy.parse_prism_program(model)
program, asked = stormpy.instantiate_constants(program, constants, stormpy.parse_properties(formula, program))
if nature:
    built = stormpy.build_model[stormpy.Interval](program, asked)
    mode = getattr(stormpy.UncertaintyResolutionMode, nature)
    found = stormpy.model_checking(built, asked[0], only_initial_states=True, uncertainty_resolution_mode=mode)
    print(found.get_value(built.initial_states[0]))
else:
    import payntbind
    built, environment = stormpy.build_model(program, asked), stormpy.developer._core.Environment()
    found = payntbind.synthesis.model_check_smg(built, asked[0].get_raw_formula(), True, False, environment)
    print(found.get_value(built.initial_states[0]))
"""


def peer_command(instance):
    """Storm takes nature's aim as an option, and not as a part of the property."""
    formula = re.search(f'"{instance["name"]}":(.*);', instance["properties"].read_text("utf-8"))[1]
    aims = re.search("(min|max)(min|max)", formula)
    nature = aims and {"min": "MINIMIZE", "max": "MAXIMIZE"}[aims[2]]
    constants = ",".join(f"{key}={value}" for key, value in instance["constants"].items())
    given = [str(instance["model"]), formula.replace(aims[0], aims[1]) if aims else formula, constants, nature]
    return "Storm" if aims else "Tempest", [sys.executable, "-c", PEER, json.dumps(given)]


def rows(folder, only):
    ratios = []
    for case in large_cases(folder):
        work, instance = f"{case['model'].split('.')[0]} {case['property']}", instance_of(folder, case)
        if only not in work:
            continue
        peer, command = peer_command(instance)
        theirs, mine = whole_processes(command), whole_processes(our_command(instance))
        value = json.loads(mine.result)["start"]
        if not math.isclose(value, float(theirs.result.split()[-1]), rel_tol=1e-3):
            raise SystemExit(f"{work}: {peer} gives {theirs.result}, and we give {value}")
        ratios.append(theirs.seconds / mine.seconds)
        yield [work, f"{states_of(case):,}", peer, seconds(theirs.seconds), seconds(mine.seconds), f"{ratios[-1]:.1f}"]
    yield ["**Geometric mean**", "", "", "", "", f"**{math.prod(ratios) ** (1 / len(ratios)):.1f}**"]
