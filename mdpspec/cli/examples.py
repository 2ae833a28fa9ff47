"""`mdpspec examples`."""

from __future__ import annotations

import json
import re
import textwrap
from itertools import takewhile
from pathlib import Path

import click

from mdpspec.resources import SPECS
from mdpspec.support.files import replacing
from mdpspec.support.wording import suggest, wrong_call


@click.command("examples")
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print the list, or the files that were written, as JSON.")
@click.option("--quiet", "-q", is_flag=True, help="Print no notes.")
def command(name: str | None, as_json: bool, quiet: bool) -> None:
    """List the specs that ship with mdpspec, or copy NAME and its tables into this folder."""
    specs = {path.stem: path for path in sorted(SPECS.glob("*.mdp"))}
    if name is None:
        _list({name: _about(path) for name, path in specs.items()}, as_json)
        return
    name = name.removesuffix(".mdp")
    if name not in specs:
        raise wrong_call("unknown-example", f"there is no example `{name}`", suggest(name, specs))
    copied = _copy(specs[name])
    if as_json:
        click.echo(json.dumps({"files": copied}))
    if not quiet:
        click.echo(f"wrote {' and '.join(copied)}; try `mdpspec solve {copied[0]}`", err=True)


def _list(abouts: dict[str, str], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({"examples": [{"name": name, "about": about} for name, about in abouts.items()]}))
        return
    widest = max(map(len, abouts))
    for name, about in abouts.items():
        click.echo(f"{name:{widest}}  {textwrap.shorten(about, 118 - widest, placeholder='...')}")


def _about(path: Path) -> str:
    """Return the first sentence of a spec's opening comment."""
    comment = takewhile(lambda line: line.startswith("#"), path.read_text("utf-8").splitlines())
    return re.split(r"(?<=[a-z)]\.) (?=[A-Z])", " ".join(line.lstrip("# ") for line in comment))[0]


def _copy(spec: Path) -> list[str]:
    text = spec.read_text("utf-8")
    files = [spec, *(table for table in sorted(SPECS.glob("*.csv")) if f'"{table.name}"' in text)]
    for path in files:
        if Path(path.name).exists() and not (
            Path(path.name).is_file() and Path(path.name).read_bytes() == path.read_bytes()
        ):
            raise wrong_call("file-exists", f"`{path.name}` is here already, and differs", "move or delete it first")
    for path in files:
        with replacing(path.name) as file:
            file.write(path.read_bytes())
    return [path.name for path in files]
