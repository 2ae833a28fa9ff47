"""The command `mdpspec import`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from mdpspec.cli.prism_input import property_options, read_prism
from mdpspec.cli.shared import POMDP_SUFFIX, Settings, output_option, print_json, shared_options
from mdpspec.interop.prism import Imported
from mdpspec.support.files import protect, write_text
from mdpspec.support.wording import wrong_call


@click.command("import")
@click.argument("model")
@property_options
@output_option("-o", "--output", suffixes=(".mdp",), help="Write the spec here instead of printing it.")
@shared_options
def command(model: str, wanted: str | None, properties: str | None, output: Path | None, settings: Settings) -> None:
    """Make a spec from a PRISM model or a .pomdp file. --set gives values to PRISM's constants.

    Properties that cannot share a spec, such as those about further reward structures, go to FILE.NAME.mdp.
    """
    if settings.objective:
        raise wrong_call("bad-call", "`import` takes no `--objective`", "pick a property with `--property`")
    if Path(model).suffix.lower() == POMDP_SUFFIX and wanted is None and properties is None:
        return _import_pomdp(model, output, settings)
    imported = read_prism(model, wanted, properties, settings)
    specs = {"": imported, **imported.others}
    with settings.working():
        texts = {structure: each.text for structure, each in specs.items()}
    paths = {name: output and output.with_suffix(f".{name}.mdp") if name else output for name in specs}
    protect(imported.files, *filter(None, paths.values()))
    for structure, path in paths.items():
        objectives = ", ".join(filter(None, specs[structure].properties))
        if path:
            write_text(path, texts[structure], imported.files)
            settings.say(f"wrote {path}" + (f", with the objectives {objectives}" if objectives else ""))
        elif structure and not settings.json:
            settings.say(f"left out, since they need another spec: {objectives}; `-o` writes it too")
    if settings.json:
        print_json({"specs": [_described(specs[structure], path) for structure, path in paths.items()]})
    elif not output:
        click.echo(imported.text, nl=False)


def _import_pomdp(path: str, output: Path | None, settings: Settings) -> None:
    from mdpspec.interop.pomdp.importer import import_pomdp

    if settings.assignments or settings.discount is not None:
        raise wrong_call("bad-call", "a `.pomdp` file is imported as it is", "give `--discount` to `solve`")
    with settings.working():
        imported = import_pomdp(path, settings.limits)
    settings.warn(imported.warnings)
    if output:
        write_text(output, imported.text, [imported.path])
        settings.say(f"wrote {output}")
    if settings.json:
        print_json({"specs": [{"file": output, "objectives": [], "text": imported.text}]})
    elif not output:
        click.echo(imported.text, nl=False)


def _described(imported: Imported, path: Path | None) -> dict[str, Any]:
    objectives = [{"name": name, "property": text} for name, text in imported.properties.items()]
    return {"file": path, "objectives": objectives, "text": imported.text}
