"""The limits on the size of a model and on the work of solving it."""

from __future__ import annotations

from dataclasses import dataclass

from mdpspec.diagnostics import Diagnostic, LimitError, Span


@dataclass(frozen=True)
class Limits:
    """Limits that stop a mistake in a spec from using up all time or memory.

    Exceeding a limit raises a `LimitError`. To change a limit, pass for example `limits=Limits(states=10**9)` to
    `load`. On the command line, use `--limit states=N`.
    """

    file_size: int = 64 * 2**20
    """The most bytes in a spec, a table or a PRISM model."""
    nesting: int = 50
    """The most levels of nested brackets, blocks and operators."""
    unrolled: int = 2_000_000
    """The most operations in a spec once its loops, comprehensions and functions are written out."""
    collection: int = 2_000_000
    """The most entries in one constant collection."""
    outcomes: int = 10_000_000
    """The most outcomes of one draw, and the most actions and outcomes of one state."""
    states: int = 500_000_000
    """The most states in a model."""
    horizon: int = 100_000_000
    """The most steps of a horizon that are solved one by one.

    For a horizon in real time, it limits the number of events in the busiest state.
    """
    work: int = 10**13
    """The largest product of the number of steps in a horizon and the model's number of transitions."""
    memory: int | None = None
    """The most bytes of memory to use. `None` means the memory that the machine has free."""

    def refusal(self, name: str, grown: str, span: Span | None = None, hint: str | None = None) -> LimitError:
        """Build the error that is raised when the limit `name` is exceeded.

        `grown` describes what exceeded it, as in "the model has 1e18 states".
        """
        option = f"`--limit {name.replace('_', '-')}=N` raises the limit"
        message = f"{grown}, and the limit is {getattr(self, name):,}"
        code = f"limit-{name.replace('_', '-')}"
        return LimitError(Diagnostic(code, span, message, f"{hint}; {option}" if hint else option))
