"""An accent matches whether it is one character with its letter (NFC) or a character of its own (NFD)."""

from itertools import product
from pathlib import Path
from unicodedata import normalize

import openpyxl
import pytest

import mdpspec
from mdpspec.diagnostics import Source
from mdpspec.limits import Limits
from mdpspec.lsp.document import Document
from tests.cli.running import data, run

SPEC = """table t[région] from "t.csv"
param CHÈRE = "Orléans"
state lieu_été in t.région
action pêche(où in {rivière, mer}) { reward t[lieu_été].coût * (1 + (lieu_été == CHÈRE)) when où == rivière }
policy marée = pêche(mer)
objective durée: maximize reward horizon 1
"""

pytestmark = pytest.mark.parametrize(("ours", "theirs"), list(product(["NFC", "NFD"], repeat=2)))


@pytest.fixture
def spec(write, ours, theirs):
    write(normalize(theirs, "Région,Coût\nOrléans,3\nNîmes,5\n"), "t.csv")
    return write(normalize(ours, SPEC))


def value_at(spec, form, options=""):
    options = normalize(form, f"--objective durée --at lieu_été=Nîmes {options}")
    return data("solve", spec, *options.split())["rows"][0]["value"]


@pytest.mark.parametrize(("options", "expected"), [("", 5), ("--set CHÈRE=Nîmes", 10), ("--policy marée", 0)])
def test_tables_and_options(spec, theirs, options, expected):
    assert value_at(spec, theirs, options) == expected


def test_a_policy_file(spec, write, theirs):
    write(normalize(theirs, "lieu_été,action\nOrléans,pêche(mer)\nNîmes,pêche(rivière)\n"), normalize(theirs, "é.csv"))
    assert value_at(spec, theirs, "--policy é.csv") == 5


def test_python_values(spec, theirs):
    name, town, variable, action = normalize(theirs, "CHÈRE Nîmes lieu_été pêche(rivière)").split()
    model = mdpspec.load(spec, **{name: town})
    assert model.evaluate(lambda state: action).value(**{variable: town}) == 10


def test_a_workbook_whose_path_is_kept_as_it_is_written(ours, theirs):
    book = openpyxl.Workbook()
    book.active.title = normalize(theirs, "Été")
    book.active.append(["k", "n"])
    book.active.append([normalize(theirs, "Nîmes"), 4])
    book.save(normalize(ours, "é.xlsx"))
    text = 'table t[k] from "é.xlsx" sheet "Été"\nreward t["Nîmes"].n\nexpect reward horizon 1'
    assert mdpspec.loads(normalize(ours, text)).solve().values[0] == 4


def test_one_spec_may_mix_the_forms(write, ours, theirs):
    declared, used = normalize(ours, "été"), normalize(theirs, "été")
    text = f"param {declared} = 2\nreward {used} + 1\nexpect reward horizon 1\n"
    places = Document(Source("m.mdp", text), Path(), Limits()).renamed(1, 7, "n")
    assert [place.end_column - place.column for place in places] == [len(declared), len(used)]
    run("format", "--check", write(text))


def test_python_names_of_objectives_policies_and_terms(ours, theirs):
    text = """param DURÉE = 1
    state _x in 0..0
    start { _x = 0 }
    action go { reward DURÉE; measure fumée: 2 }
    action stay
    policy pressé = go
    show écart: value()
    objective été: minimize reward horizon 1
    objective année: maximize reward horizon 3"""
    objective, policy, term, parameter, column = normalize(theirs, "année pressé fumée DURÉE écart").split()
    model = mdpspec.loads(normalize(ours, text), objective=objective)
    assert model.evaluate(policy).start == model.simulate(policy).mean == 3
    assert model.evaluate(policy, engine="generated").measures[term] == 6
    measures = model.solve().measures
    assert term in measures and measures.get(term) == 6
    assert [point[term] for point in model.tradeoff(minimize=term).points] == [0, 6]
    assert mdpspec.sweep(model, {parameter: [2]}, policy=policy, jobs=1).rows[0].value == 6
    assert model.solve().plot(of=column)
