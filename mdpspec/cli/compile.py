"""`mdpspec compile`."""

from __future__ import annotations

import json
from itertools import islice
from pathlib import Path

import click

from mdpspec.api.model import Model
from mdpspec.cli.shared import Settings, output_option, print_json, shared_options
from mdpspec.report.exports import write_dot, write_npz, write_transitions
from mdpspec.support.files import protect, replacing, write_text
from mdpspec.support.wording import wrong_call

_LINES_OF_HEADING = 4  # An exported PRISM model quotes its property within this many lines.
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
        _protect_own_properties(output, texts)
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


def _protect_own_properties(output: Path, texts: dict[Path, str]) -> None:
    """Refuse to replace a `.props` file that no export wrote, since the user never named it as an output.

    An exported model quotes its property in a comment, which is how an earlier export is recognised.
    """
    properties = output.with_suffix(".props")
    if not properties.is_file() or (old := properties.read_bytes()) == texts[properties].encode():
        return
    if output.is_file():
        with output.open("rb") as exported:
            if b"// " + old in islice(exported, _LINES_OF_HEADING):
                return
    message = f"the export would also replace `{properties}`, which is not from an earlier export"
    raise wrong_call("output-is-input", message, "choose another name, or move that file")
