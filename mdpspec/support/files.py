"""Reads the user's text, and writes files whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import BinaryIO

from mdpspec.diagnostics import Diagnostic, LimitError, Source, Span, SpecError, UsageError
from mdpspec.limits import Limits

PathLike = str | os.PathLike[str]


def read_text(path: PathLike, limits: Limits, errors: str = "strict", encoding: str = "utf-8-sig") -> Source:
    """Read a text file, and raise `OSError` if that fails. `errors` and `encoding` are as for `bytes.decode`."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        # Read in pieces, since a pipe has no size to ask for, and `read(limit)` would reserve `limit` bytes.
        data = bytearray()
        while len(data) <= limits.file_size and (piece := file.read(2**20)):
            data += piece
    if len(data) > limits.file_size:
        refusal = limits.refusal("file_size", f"the file has {max(len(data), os.path.getsize(path)):,} bytes")
        raise LimitError(replace(refusal.diagnostics[0], source=Source(name, "")))
    try:
        return Source(name, data.decode(encoding, errors))
    except UnicodeDecodeError as error:
        raise _not_utf8(name, error) from None


def read_input(path: PathLike, limits: Limits, errors: str = "strict", encoding: str = "utf-8-sig") -> Source:
    """Read a file that the user named, and raise a `UsageError` if that fails."""
    try:
        return read_text(path, limits, errors, encoding)
    except OSError as error:
        raise unusable("read", path, error) from None


def protect(inputs: Iterable[PathLike], *outputs: PathLike | None) -> None:
    """Refuse an output that is one of the inputs, under any name or link. Also refuse two outputs that are one file."""
    names = [os.path.realpath(output) for output in outputs if output]
    if twice := [name for name in names if names.count(name) > 1]:
        message = f"two outputs would be written to `{twice[0]}`"
        raise UsageError(Diagnostic("output-twice", None, message, "choose another name"))
    for read, written in product(inputs, filter(None, outputs)):
        with suppress(OSError):  # a file that is not there cannot be lost
            if os.path.samefile(read, written):
                message = f"`{os.fspath(written)}` is read here, and writing the output would destroy it"
                raise UsageError(Diagnostic("output-is-input", None, message, "choose another name"))


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only once the block has finished. Refuse a path among the `inputs`."""
    protect(inputs, path)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".mdpspec-{os.urandom(6).hex()}.tmp")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
            with open(path, "wb") as file:
                yield file
            return
        with open(draft, "xb") as file:
            yield file
        with suppress(FileNotFoundError):
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise unusable("write", path, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: PathLike, text: str, inputs: Iterable[PathLike] = ()) -> None:
    with replacing(path, inputs) as file:
        file.write(text.encode())


def private_folder() -> Path | None:
    """Return the user's cache folder, or None if it is unusable or others can write to it.

    That matters because the files in it are run as code.
    """
    try:
        base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or ""
        folder = (Path(base) if os.path.isabs(base) else Path.home() / ".cache") / "mdpspec"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):  # `RuntimeError` means that there is no home folder
        return None
    shared = hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022)
    return None if shared else folder


def unusable(verb: str, path: PathLike, error: OSError) -> UsageError:
    message = f"cannot {verb} this file: {(error.strerror or str(error)).lower()}"
    return UsageError(Diagnostic(f"cannot-{verb}", None, message, source=Source(os.fspath(path), "")))


def _not_utf8(name: str, error: UnicodeDecodeError) -> SpecError:
    lines = Source(name, error.object[: error.start].decode()).lines
    span = Span(len(lines), len(lines[-1]) + 1, len(lines), len(lines[-1]) + 2)
    hint = "save it again as UTF-8" + ', which a spreadsheet calls "CSV UTF-8"' * name.lower().endswith(".csv")
    source = Source(name, error.object.decode(errors="replace"))
    return SpecError(Diagnostic("not-utf8", span, "this file is not UTF-8 text", hint, source=source))
