"""Models as text, for mdpspec and for Storm."""

import math
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import mdpspec
from mdpspec.api.model_source import ModelSource
from mdpspec.diagnostics import Source

CASES = Path(__file__).parent / "cases"


@contextmanager
def saved(**files):
    with TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in files]
        for path, text in zip(paths, files.values(), strict=True):
            path.write_text(text, encoding="utf-8")
        yield paths


def imported(model, asked=None, properties="", **constants):
    with saved(model=model, properties=properties) as (model_path, properties_path):
        return mdpspec.import_prism(model_path, asked, properties_path, constants)


def loaded(result, objective=None, **parameters):
    """The model that the printed spec gives."""
    model_source = ModelSource.from_text(Source("imported.mdp", result.text), ".", result.limits)
    return mdpspec.Model(model_source.given(parameters, objective))


def value(model, asked=None, properties="", **constants):
    return loaded(imported(model, asked, properties, **constants)).solve(tol=1e-9).start


def refusal(model, asked=None, properties="", **constants):
    with pytest.raises(mdpspec.MdpError) as caught:
        imported(model, asked, properties, **constants)
    return caught.value.diagnostics[0]


def storm_values(model, asked, is_exact=True):
    """Storm's value in each initial state. Real time and several objectives need floating point."""
    stormpy = pytest.importorskip("stormpy")
    with saved(model=model) as (path,):
        program = stormpy.parse_prism_program(path, prism_compatibility=True, simplify=False)
    (formula,) = stormpy.parse_properties(asked, program)
    built = (stormpy.build_model[stormpy.Rational] if is_exact else stormpy.build_model)(program, [formula])
    result = stormpy.model_checking(built, formula, only_initial_states=not is_exact)
    return [_number(str(result.get_value(state))) for state in built.initial_states]


def storm_estimate(model, asked):
    [estimate] = storm_values(model, asked, is_exact=False)
    return estimate


def _number(text):
    return math.inf if "inf" in text else float(Fraction(text))
