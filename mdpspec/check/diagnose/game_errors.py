"""The wording of errors about an opponent, or about probabilities that lie in intervals."""

from __future__ import annotations

from mdpspec.diagnostics import Diagnostic, Span, SpecError

Place = Span | None


def bad_interval(span: Place, low: float, high: float) -> Diagnostic:
    reason = "its ends are reversed" if 0 <= high < low <= 1 else "a probability lies between 0 and 1"
    return Diagnostic("bad-interval", span, f"the interval {low:.12g}..{high:.12g} is not legal: {reason}")


def nothing_fits(span: Place, lows: float, highs: float) -> Diagnostic:
    ends = f"lower ends add up to {lows:.12g}" if lows > 1 else f"upper ends add up to only {highs:.12g}"
    return Diagnostic("no-distribution-fits", span, f"no distribution fits these intervals: their {ends}")


def bad_share(span: Place, share: float) -> Diagnostic:
    return Diagnostic("bad-interval", span, f"`perturbed` needs a share from 0 to 1, and is given {share:.12g}")


def bad_confidence(span: Place, confidence: float) -> SpecError:
    message = f"`estimated` needs a confidence between 0 and 1, and is given {confidence:.12g}"
    return SpecError(Diagnostic("bad-interval", span, message, "write 0.95 for 95%"))


def bad_count(span: Place, count: object) -> Diagnostic:
    return Diagnostic(
        "bad-interval", span, f"`estimated` needs counts, which are whole numbers from 0, and one is {count}"
    )


def no_counts(span: Place) -> SpecError:
    message = "the first argument of `estimated` must be a map from outcomes to counts"
    return SpecError(
        Diagnostic("bad-interval", span, message, "write it as `{up: 12, down: 3}`, or give a row of a table")
    )


def empty_counts(span: Place) -> Diagnostic:
    message = "`estimated` is given a row with no outcomes"
    return Diagnostic("bad-interval", span, message, "write 0 for an outcome that is possible, but has not been seen")


def misplaced_interval(span: Place, where: str) -> SpecError:
    message = f"probabilities that lie in intervals cannot be used {where}"
    return SpecError(Diagnostic("misplaced-interval", span, message, "only a step can draw from them"))


def cannot_perturb(span: Place) -> SpecError:
    message = "`perturbed` needs a plain distribution of one draw, and not intervals or a `multinomial`"
    return SpecError(Diagnostic("misplaced-interval", span, message))


def no_sides(span: Place, rival: str) -> Diagnostic:
    message = f"`expect` has no better or worse side, and {rival} needs one"
    return Diagnostic("needs-sides", span, message, "write `maximize` or `minimize`")


def not_in_a_game(span: Place, feature: str, rival: str) -> Diagnostic:
    return Diagnostic("not-in-a-game", span, f"{feature} cannot be used with {rival}")
