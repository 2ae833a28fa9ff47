"""Writes the actions and observations of a `pomdp`.

In PRISM, a guard may read hidden variables as long as states that look alike have the same actions. In a spec it may
not. So a visible variable records whether such an action is enabled, which tells a policy nothing new.
"""

from __future__ import annotations

from typing import NamedTuple

from mdpspec.interop.prism.frontend.resolve import System
from mdpspec.interop.prism.frontend.typed_expressions import leaves
from mdpspec.interop.prism.translate.actions import Dynamics
from mdpspec.interop.prism.translate.expressions import Writer, new, word
from mdpspec.interop.prism.translate.state_checks import never
from mdpspec.syntax.ast import expressions as e
from mdpspec.syntax.ast import spec
from mdpspec.syntax.ast.statements import Assign, Observe, Statement


class Observing(NamedTuple):
    flags: list[spec.State]
    at_start: list[Assign]
    steps: list[spec.Declaration]


def observing(system: System, dynamics: Dynamics, write: Writer) -> Observing:
    terms, names, found = system.scope.terms, system.scope.names, Observing([], [], [])
    afterwards: list[Statement] = [
        new(Observe, name=word(names.claim(f"sees_{name}")), value=write(term))
        for name, term in system.observed.items()
    ]
    for label, enabled, body, ways in dynamics.by_label():
        if enabled is terms.false:
            continue
        name, when = names.claim(label), None if enabled is terms.true else write(enabled)
        if system.hidden.intersection(leaves([enabled], "variable")):
            flag = names.claim(f"may_{label}")
            found.flags.append(new(spec.State, name=word(flag), domain=new(e.Booleans)))
            found.at_start.append(new(Assign, kind="set", target=new(e.Name, name=flag), value=when))
            afterwards.append(new(Assign, kind="set", target=new(e.Name, name=flag, primed=True), value=when))
            when = new(e.Name, name=flag)
        found.steps.append(new(spec.Action, name=word(name), when=when, body=body))
        if ways.varies:
            clash = never(system, f"{label}_has_two_commands_enabled", terms.comparison(">", ways, terms.literal(1)))
            found.steps.append(new(spec.Terminal, condition=write(clash)))
    found.steps.extend([new(spec.After, body=tuple(afterwards))] if afterwards else [])
    return found
