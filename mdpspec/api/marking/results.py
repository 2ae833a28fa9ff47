"""What marking finds, as data and as text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from mdpspec.diagnostics import Diagnostic, printable
from mdpspec.report.json_text import plain
from mdpspec.report.numbers import number, table
from mdpspec.report.solution.cells import MOST_TIES
from mdpspec.support.wording import count
from mdpspec.tensors.names import show_state

MOST_LISTED = 10  # The mistakes that are printed for one file, unless all are asked for.
LOSS_DIGITS = 4
MOST_ROUNDED = 6  # Values with more decimals than this count as written in full.


@dataclass(frozen=True)
class Mistake:
    """A state in which a submission is wrong. With a horizon, `state` includes the `step`.

    The `kind` "loop" is for an action that ties with the best, but with which the policy never leaves a loop.
    """

    kind: Literal["action", "loop", "value"]
    state: dict[str, Any]
    given: str | float | None  # The action or the value. It is None where the file lacks the value.
    right: list[str] | float  # Every right action, or the right value.

    def to_json(self) -> dict[str, Any]:
        return plain({"state": self.state, "given": self.given, "right": self.right, "kind": self.kind})


@dataclass(frozen=True)
class Submission:
    """The marks of one file. If it could not be marked, `errors` says why and `loss` is None."""

    file: str
    loss: float | None = None  # The policy's largest loss or, with only values, the largest error of a wrong one.
    mistakes: tuple[Mistake, ...] = ()
    has_policy: bool = False
    start_loss: float | None = None  # The policy's loss from the start, if the model has one.
    decimals: int | None = None  # The most decimals that any of its values has. It is None without values.
    errors: tuple[Diagnostic, ...] = ()

    @property
    def is_right(self) -> bool:
        return self.loss == 0 and not self.mistakes

    def to_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "ok": self.is_right,
            **plain({"loss": self.loss, "start_loss": self.start_loss, "decimals": self.decimals}),
            "mistakes": None if self.errors else [mistake.to_json() for mistake in self.mistakes],
            "errors": [error.to_json() for error in self.errors],
        }


@dataclass(frozen=True, repr=False)
class Marks:
    """The marks of each file, in the order in which the files were given."""

    submissions: tuple[Submission, ...]

    def to_json(self) -> dict[str, Any]:
        """Return what `mdpspec mark --json` prints."""
        return {"submissions": [submission.to_json() for submission in self.submissions]}

    def text(self, everything: bool = False) -> str:
        """Return what `mdpspec mark` prints. With `everything`, no mistake is left out."""
        blocks = ["\n".join(_lines(submission, everything)) for submission in self.submissions]
        right = sum(submission.is_right for submission in self.submissions)
        unread = sum(bool(submission.errors) for submission in self.submissions)
        total = f"{count(len(blocks), 'file')}: {right:,} right, {len(blocks) - right - unread:,} with mistakes"
        return "\n\n".join([*blocks, total + f", {unread:,} not marked" * bool(unread)])

    def __repr__(self) -> str:
        return self.text()


def _lines(submission: Submission, everything: bool) -> Iterator[str]:
    yield printable(f"{submission.file}: {_verdict(submission)}")
    for error in submission.errors:
        yield from (f"  {line}" for line in error.render().split("\n"))
    if listed := submission.mistakes[: None if everything else MOST_LISTED]:
        yield from (f"  {line}" for line in table([["state", "given", "right"], *map(_row, listed)]))
    if left_out := len(submission.mistakes) - len(listed):
        yield f"  ... and {left_out:,} more; `--all` lists them"


def _verdict(submission: Submission) -> str:
    if submission.loss is None:
        return "not marked"
    if submission.is_right:
        parts = ["the policy is optimal"] * submission.has_policy
        if submission.decimals is not None:
            is_rounded = submission.decimals <= MOST_ROUNDED
            parts.append("the values are right" + f" to {count(submission.decimals, 'decimal')}" * is_rounded)
        return ", and ".join(parts)
    values = sum(mistake.kind == "value" for mistake in submission.mistakes)
    tallies = {"wrong action": len(submission.mistakes) - values, "wrong value": values}
    found = " and ".join(count(tally, noun) for noun, tally in tallies.items() if tally) or "no one action is wrong"
    loss = number(submission.loss, digits=LOSS_DIGITS)
    if not submission.has_policy:
        return found + f"; the largest error is {loss}" * bool(submission.loss)
    if not submission.loss:
        return f"{found}; the policy loses nothing"
    start = (
        "" if submission.start_loss is None else f", and {number(submission.start_loss, 0, LOSS_DIGITS)} from the start"
    )
    return f"{found}; the policy loses up to {loss}{start}"


def _row(mistake: Mistake) -> list[str]:
    given, right = mistake.given, mistake.right
    if isinstance(right, list):
        best = " or ".join(right[:MOST_TIES]) + ", ..." * (len(right) > MOST_TIES)
        return [show_state(mistake.state), f"{given}" + " (loops for ever)" * (mistake.kind == "loop"), best]
    return [show_state(mistake.state), "(missing)" if given is None else f"{given:.12g}", number(right)]
