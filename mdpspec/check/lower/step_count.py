"""Counts `step` in a variable, for a spec without a horizon that compares it with constants."""

from __future__ import annotations

import math
from dataclasses import replace

from mdpspec.check.clocks import ClockReadings
from mdpspec.ir.expressions import Current, Local
from mdpspec.ir.operators import constant, make
from mdpspec.ir.program import Program
from mdpspec.ir.statements import After, Set
from mdpspec.ir.substitution import rewritten
from mdpspec.limits import Limits
from mdpspec.tensors.names import Variable

MOST_STEPS = 2**62


def with_step_count(program: Program, readings: ClockReadings, limits: Limits) -> Program:
    """The count stops at the first step after which no comparison changes."""
    last = max(
        [
            0,
            *(
                math.floor(moment) + 1 if is_apart else math.ceil(moment)
                for moment, is_apart in readings.moments.items()
            ),
        ]
    )
    if last > limits.states:
        raise limits.refusal("states", f"`step` is compared with {last:,}, and each step before that needs a state")
    place = len(program.variables)
    step = Current(False, 0, last, place)
    # An obstacle undoes what a step has set, so the count goes on only once the obstacles have been met.
    counting = After(
        constant(1),
        (Set(place, make("min", False, [make("add", False, [step, constant(1)]), constant(last)]), None),),
        settles=True,
    )
    return replace(
        rewritten(
            replace(program, actions=tuple(replace(each, body=(*each.body, counting)) for each in program.actions)),
            {program.step: step},
        ),
        variables=(*program.variables, Variable("step", "int", range(last + 1))),
        variable_spans=(*program.variable_spans, program.objective.span),
        start=None if program.start is None else (*program.start, Set(place, constant(0), None)),
        step=Local(False, 0, 0, "step"),
    )
