"""Tracks how much memory a model may take, so that one that is too large is refused before the process is killed."""

from __future__ import annotations

from dataclasses import replace

from mdpspec.limits import Limits

_NEGLIGIBLE = 2**26  # Any machine is assumed to have this many bytes free, so small models need not ask the system.
_WHOLE_JOB = 1.6  # ordering and solving a model take this many times its own size, the model included


class MemoryBudget:
    """The memory that one pass may take. Create it when the pass begins, with the bytes of its input model as `held`.

    If the user has set a limit, it covers those bytes and all later growth of the process, whoever allocates it. Such a
    limit replaces the check of the machine's free memory, so that a user can allow swapping.
    """

    def __init__(self, limits: Limits, held: int = 0) -> None:
        self._limits = limits
        self._held = held
        self._model_limit = limits.memory
        self._resident_at_start = 0 if limits.memory is None else _resident()

    def left(self) -> int:
        """Return the number of bytes that may still be taken."""
        if self._limits.memory is None:
            return _free()
        grown = max(_resident() - self._resident_at_start, 0)
        return max(self._limits.memory - self._held - grown, 0)

    def allows(self, more_bytes: float) -> bool:
        return (self._limits.memory is None and more_bytes <= _NEGLIGIBLE) or more_bytes <= self.left()

    def require_more(self, more_bytes: float, purpose: str) -> None:
        """Raise a `LimitError` unless `more_bytes` are left.

        `purpose` says what needs them, as in "factoring the equations of 5,000 states".
        """
        if self.allows(more_bytes):
            return
        left = self.left()
        limits = self._limits if self._limits.memory is not None else replace(self._limits, memory=self._held + left)
        assert limits.memory is not None
        needed = limits.memory - left + more_bytes
        raise limits.refusal("memory", f"{purpose} takes about {needed:,.0f} bytes with the model")

    def require(self, model_bytes: int, size: str) -> None:
        """Raise a `LimitError` if a model is too large to build and then solve.

        `size` describes the model, as in "has 5 states".
        """
        needed = int(model_bytes * _WHOLE_JOB)
        if self._model_limit is None and needed > _NEGLIGIBLE:
            self._model_limit = _free()  # asked once, since `model_bytes` counts what is already built
        if self._model_limit is not None and needed > self._model_limit:
            grown = f"the model {size}, which take {needed:,} bytes to build and solve"
            hint = "narrow a variable's domain, or drop one"
            raise replace(self._limits, memory=self._model_limit).refusal("memory", grown, hint=hint)


def _free() -> int:
    from mdpspec.runtime.system_memory import free_bytes  # psutil is slow to import

    return free_bytes()


def _resident() -> int:
    from mdpspec.runtime.system_memory import resident_bytes

    return resident_bytes()
