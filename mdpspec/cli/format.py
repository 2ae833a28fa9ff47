"""`mdpspec format`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from mdpspec.diagnostics import MdpError
from mdpspec.limits import Limits
from mdpspec.support.files import read_input, write_text
from mdpspec.syntax.formatter import format_spec


@click.command("format")
@click.argument("paths", metavar="SPEC...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--check", is_flag=True, help="Change nothing, and exit with status 1 if a spec is not formatted.")
def command(paths: tuple[Path, ...], check: bool) -> None:
    """Tidy the spacing and indentation of each SPEC, in place. A folder stands for all the specs under it.

    Hidden files and folders, virtual environments and installed packages are left out, unless you name them.
    Comments, line breaks and meaning are kept. A spec with a syntax error is reported and left as it is.
    """
    sys.exit(max([_format(path, check) for path in _specs(paths)], default=0))


def _specs(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from sorted(_specs_under(path)) if path.is_dir() else [path]


def _specs_under(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if not name.startswith(".") and not _holds_packages(Path(folder, name))]
        yield from (Path(folder, name) for name in files if name.endswith(".mdp") and not name.startswith("."))


def _holds_packages(folder: Path) -> bool:
    """Tell whether a folder holds installed packages, whose specs are not the user's to change."""
    is_environment = any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))
    return is_environment or folder.name in ("site-packages", "node_modules")


def _format(path: Path, check: bool) -> int:
    """Format one spec and return an exit status, so that an error in it does not stop the others."""
    try:
        source = read_input(path, Limits(), encoding="utf-8")  # this keeps a byte order mark in the text
        formatted = format_spec(source)
        if formatted == source.text:
            return 0
        if not check:
            write_text(path, formatted)
    except MdpError as error:
        click.echo(str(error), err=True)
        return error.exit_status
    click.echo(f"{path}: {'not formatted' if check else 'formatted'}")
    return int(check)
