"""Reads a PRISM model and its properties for a command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from mdpspec.api.model_source import ModelSource
from mdpspec.cli.shared import PRISM_SUFFIXES, Command, Settings
from mdpspec.support.wording import suggest, wrong_call

if TYPE_CHECKING:
    from mdpspec.interop.prism import Imported

_SPEC_SUFFIXES = (".mdp", ".json")


def property_options(command: Command) -> Command:
    """Add `--property` and `--properties`, which the command gets as `wanted` and `properties`."""
    one = "The PRISM property: a formula, or the name or number of one in the --properties file."
    several = "A PRISM properties file. Without --property, each supported property becomes an objective."
    command = click.option("--properties", metavar="FILE", help=several)(command)
    return click.option("--property", "wanted", metavar="P", help=one)(command)


def is_prism(path: str, wanted: str | None, properties: str | None) -> bool:
    """Tell a PRISM model from a spec by its suffix, or under any other suffix by the properties that come with it."""
    suffix = Path(path).suffix.lower()
    option = "--property" if wanted is not None else "--properties" if properties is not None else None
    if option and suffix in _SPEC_SUFFIXES:
        hint = "a spec states its own objective; pick one of several with `--objective`"
        raise wrong_call("bad-call", f"`{option}` is for a PRISM model, and `{path}` is a spec", hint)
    return bool(option) or suffix in PRISM_SUFFIXES


def read_prism(path: str, wanted: str | None, properties: str | None, settings: Settings) -> Imported:
    """Import the model with the constants that `--set` gives, and print the importer's warnings."""
    from mdpspec.interop.prism import import_prism  # A spec should not have to wait for this import.

    constants = {name.strip(): text for name, _, text in (each.partition("=") for each in settings.assignments)}
    with settings.working():
        imported = import_prism(path, wanted, properties, constants, settings.limits)
    settings.warn(imported.warnings)
    return imported


def prism_model_source(path: str, wanted: str | None, properties: str | None, settings: Settings) -> ModelSource:
    """Import the model, and pick the spec that holds the objective which is asked for."""
    objective = settings.objective
    if objective and (wanted is not None or properties is None):
        hint = "it names a property of the file that `--properties` gives, in place of `--property`"
        raise wrong_call("bad-call", "`--objective` has no properties to pick from", hint)
    imported = read_prism(path, wanted, properties, settings)
    spec_of = {name: each for each in (imported, *imported.others.values()) for name in each.properties if name}
    if objective and objective not in spec_of:
        message = f"no property that mdpspec reads is called `{objective}`"
        raise wrong_call("unknown-property", message, suggest(objective, spec_of))
    if not objective and len(spec_of) > 1:
        first, *others = spec_of
        settings.say(f"note: solving `{first}`; `--objective` picks one of the others: {', '.join(others)}")
    chosen = (spec_of[objective] if objective else imported).model_source.given({}, objective)
    return chosen.discounted(settings.discount).with_nature(settings.nature)
