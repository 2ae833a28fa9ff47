"""`mdpspec compile`."""

from __future__ import annotations

import json
from pathlib import Path

import click

from mdpspec.api.model import Model
from mdpspec.cli.shared import Settings, output_option, print_json, shared_options
from mdpspec.report.exports import write_dot, write_npz, write_transitions
from mdpspec.support.files import protect, replacing, write_text

_WRITERS = {".npz": write_npz, ".csv": write_transitions, ".dot": write_dot}


@click.command("compile")
@click.argument("spec")
@output_option(
    "-o", "--output", suffixes=(".json", *_WRITERS, ".prism", ".pomdp"), required=True, help="The file to write."
)
@shared_options
def command(spec: str, output: Path, settings: Settings) -> None:
    """Write SPEC in another form, which the name of the file picks.

    \b
    .json   the validated model, which every command reads as it does a spec
    .npz    sparse transitions, rewards, states and actions, for NumPy and SciPy
    .csv    one row for each transition
    .dot    a graph of a small model, for Graphviz
    .prism  a model for PRISM and Storm, with its property in a .props file
    .pomdp  a model with a hidden state, for SARSOP and pomdp-solve
    """
    model = settings.compile(spec)
    with settings.working():
        written = _write(model, output)
    if settings.json:
        print_json({"name": model.name, "states": model.states.count, "files": written})
    for path in written:
        settings.say(f"wrote {path}")


def _write(model: Model, output: Path) -> list[Path]:
    suffix = output.suffix.lower()
    if suffix == ".prism":
        from mdpspec.interop.prism import export_prism, export_property

        with model.locating():
            texts = {output: export_prism(model.built), output.with_suffix(".props"): export_property(model.built)}
        protect(model.inputs, *texts)  # Both files are checked first, so that neither is written alone.
        for path, text in texts.items():
            write_text(path, text, model.inputs)
        return list(texts)
    if suffix == ".pomdp":
        from mdpspec.interop.pomdp.export import pomdp_text

        write_text(output, pomdp_text(model.built), model.inputs)
    elif suffix == ".json":
        assert model.model_source
        settled = model.model_source.settled(output.parent, model.parameters)
        write_text(output, json.dumps(settled.model_dump(), ensure_ascii=False) + "\n", model.inputs)
    else:
        with replacing(output, model.inputs) as file:
            _WRITERS[suffix](model.built, file)
    return [output]
