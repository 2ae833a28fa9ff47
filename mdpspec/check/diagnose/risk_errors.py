"""The wording of errors about the clauses `cvar` and `logit`."""

from __future__ import annotations

from mdpspec.diagnostics import Diagnostic, Span

Place = Span | None


def bad_share(share: float, span: Place) -> Diagnostic:
    message = f"`cvar` needs a share above 0 and at most 1, and is given {share:g}"
    return Diagnostic("bad-objective", span, message, "write `cvar 0.05` for the worst 5% of outcomes")


def bad_scale(scale: float, span: Place) -> Diagnostic:
    message = f"`logit` needs a scale above 0, and is given {scale:g}"
    return Diagnostic("bad-objective", span, message, "leave `logit` out for a chooser who always takes the best")


def conflict(clause: str, feature: str, span: Place) -> Diagnostic:
    return Diagnostic("bad-objective", span, f"`{clause}` does not go with {feature}")


def logit_for_ever(span: Place) -> Diagnostic:
    message = "`logit` needs a `discount` below 1 or a `horizon`"
    return Diagnostic("bad-objective", span, message, "without one, the shocks of an endless run add up to infinity")


def cvar_for_ever(span: Place) -> Diagnostic:
    message = "`cvar` needs a `horizon` in steps, or `until` and a goal"
    return Diagnostic("bad-objective", span, message, "it ranks the totals of whole episodes, so they must end")


def cvar_needs_start(span: Place) -> Diagnostic:
    message = "`cvar` needs a `start`"
    return Diagnostic("bad-objective", span, message, "the worst outcomes are those of the episodes that begin there")


def needs_cvar(span: Place) -> Diagnostic:
    message = "`so_far` is counted only under `cvar`, and this objective has none"
    return Diagnostic("misplaced-total", span, message, "pick an objective with `cvar`")
