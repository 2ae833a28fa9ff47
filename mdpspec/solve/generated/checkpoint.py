"""Saves a long run's values now and then, so that the run can be resumed."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from mdpspec.diagnostics import UsageError
from mdpspec.support import progress
from mdpspec.support.files import PathLike, replacing
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Floats

FORMAT, VERSION = "mdpspec checkpoint", 1
PERIOD = 60.0  # seconds


class Saved(NamedTuple):
    values: Floats
    step: int  # with a horizon, the step that they are for
    figure: float  # the one other number that the solver needs in order to resume


class Checkpoint:
    """A checkpoint in an .npz file. `model` is a hash of everything that the values and their order depend on."""

    def __init__(self, path: PathLike, model: str) -> None:
        self._path = Path(path)
        self._model = model
        self._saved_at = time.monotonic()
        if not os.access(self._path.parent, os.W_OK):  # fail now, and not after a minute's work
            raise self._unusable("cannot be written there", "name a folder that exists and that you may write to")

    def offer(self, saved: Saved) -> None:
        """Save only if at least `PERIOD` seconds have passed since the last save."""
        if time.monotonic() - self._saved_at >= PERIOD:
            self.save(saved)

    @contextmanager
    def saving_at_the_end(self, latest: Callable[[], Saved]) -> Iterator[None]:
        """Save once the work is done, or when Ctrl-C stops it."""
        try:
            yield
        except KeyboardInterrupt:
            self.save(latest())
            raise
        self.save(latest())

    def save(self, saved: Saved) -> None:
        """Write the checkpoint. A failure is only a warning, since it is no reason to lose the work."""
        try:
            with progress.timed("saving the checkpoint"), replacing(self._path) as file:
                np.savez(file, format=FORMAT, version=VERSION, model=self._model, **saved._asdict())
                file.flush()
                os.fsync(file.fileno())  # the file must also survive a crash of the machine
        except UsageError as error:
            warnings.warn(f"the checkpoint was not saved: {error.diagnostics[0].message}", stacklevel=1)
        self._saved_at = time.monotonic()

    def load(self, size: int) -> Saved | None:
        """Read the checkpoint, or return None if there is none. An unusable file is refused, and not overwritten."""
        if not self._path.exists():
            return None
        try:
            with np.load(self._path) as arrays:
                if arrays["format"] != FORMAT:
                    raise ValueError
                if arrays["version"] != VERSION:
                    raise self._unusable("is from a later release of mdpspec")
                if arrays["model"] != self._model:
                    raise self._unusable("is of another model, or of other parameters")
                values = np.ascontiguousarray(arrays["values"], np.float64).reshape(size)
                saved = Saved(values, int(arrays["step"]), float(arrays["figure"]))
        except (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile):
            raise self._unusable("is damaged, or is some other kind of file") from None
        progress.logger.info("resuming from the checkpoint %s", self._path)
        return saved

    def _unusable(self, fault: str, hint: str = "delete it, or choose another name") -> UsageError:
        return wrong_call("bad-checkpoint", f"the checkpoint `{self._path}` {fault}", hint)
