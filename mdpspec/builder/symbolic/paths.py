"""Treats a step's draws, up to the last one with intervals, as further arguments of its action.

A path is an action with one outcome of each of those draws. The search stores each path as a choice, and hidden terms
record its outcomes and their intervals. Nature can therefore also tell paths apart by their rewards.

With a hidden state, a path fixes the outcome of every draw, so that it has one observation and one next state.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from mdpspec.builder.symbolic.step import ActionFamily, ArgumentLoop, RewardTerm, Step, ValueAndFault
from mdpspec.builder.symbolic.term import reads_of
from mdpspec.builder.symbolic.transition_function import TransitionFunction
from mdpspec.ir.program import Action, Program
from mdpspec.limits import Limits

FIGURES = ("outcome", "low", "high")
PATH_CHANCE = "(chance of the path)"


def path_term(figure: str, level: int) -> str:
    return f"({figure} {level})"  # No spec can write this name.


def dynamics_of(program: Program, limits: Limits) -> TransitionFunction:
    return (PathFunction if program.has_intervals or program.hidden else TransitionFunction)(program, limits)


def path_depth(dynamics: TransitionFunction) -> int:
    """Count the draws of the longest path."""
    pairs = zip(dynamics.families, dynamics.program.actions, strict=True)
    return max(len(family.arguments) - len(action.arguments) for family, action in pairs)


class PathFunction(TransitionFunction):
    def family(self, action: Action) -> ActionFamily:
        terms, family = self.terms, super().family(action)
        step, guard = family.step, family.guard
        depth = max((level + 1 for level, draw in enumerate(step.draws) if draw.ends or self.program.hidden), default=0)
        opened = step.draws[:depth]
        # A draw's own leaf has no useful bounds, and the planner needs some.
        places = {
            draw.place: terms.leaf(("path", level), (0, max(draw.most - 1, 0))) for level, draw in enumerate(opened)
        }
        ends = [draw.ends or (draw.probability, draw.probability) for draw in opened]
        renamed = terms.substitution([*step.terms(), *(end for pair in ends for end in pair)], places)
        loops: list[ArgumentLoop] = []
        payments: list[RewardTerm] = []
        for level, (draw, (low, high)) in enumerate(zip(opened, ends, strict=True)):
            # A faulty draw may have no outcomes, so its fault cannot wait for the step.
            pending = reads_of(later.place for later in step.draws[level:])
            faults = terms.any(renamed(each) for each in step.results.faults if not each.reads & pending)
            count = ValueAndFault(
                terms.select(guard.value, renamed(draw.count), terms.int_zero),
                terms.any([guard.fault, terms.all([guard.value, faults])]),
            )
            is_possible = ValueAndFault(terms.less(terms.zero, renamed(draw.probability)), terms.false)
            loops.append(ArgumentLoop(places[draw.place], count, is_possible, ()))
            figures = terms.to_real(places[draw.place]), renamed(low), renamed(high)
            payments += (
                RewardTerm(each, 0, path_term(name, level)) for name, each in zip(FIGURES, figures, strict=True)
            )
        if self.program.hidden:
            chance = reduce(terms.times, (renamed(draw.probability) for draw in opened), terms.one)
            payments = [RewardTerm(chance, 0, PATH_CHANCE)]
        rest = Step(step.draws[depth:], step.results).mapped(renamed)
        results = replace(rest.results, payments=(*rest.results.payments, *payments))
        return ActionFamily((*family.arguments, *loops), guard, replace(rest, results=results))
