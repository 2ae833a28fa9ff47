"""Storm, in exact arithmetic, as a second opinion on imports and exports."""

import re

import pytest
from hypothesis import given

import mdpspec
from mdpspec.interop.prism import export_prism, export_property
from mdpspec.interop.prism.frontend import pins
from mdpspec.interop.prism.translate import actions, synchronisation
from mdpspec.resources import SPECS
from mdpspec.testing import specs
from tests.prism.helpers import storm_values, value
from tests.prism.models import models

pytest.importorskip("stormpy")
pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")

NOT_EXPORTED = {
    "pig": "opponent",
    "retirement": "cvar",
    "road_surface": "intervals",
    "screening": "hidden state",
    "tiger": "hidden state",
}
SMALL = {
    "bus_engine": {"BINS": 10},
    "car_rental": {"CARS": 3, "MOVES": 1},
    "car_rental_simple": {"CARS": 3, "MOVES": 1},
    "frozen_lake_deadline": {"LIMIT": 20},
    "gambler": {"GOAL": 10},
    "job_search": {"N": 5},
    "lost_sales": {"LEAD": 1},
    "perishable": {"MAX_ORDER": 3},
    "reorder_point": {"HIGHEST": 12, "MEAN": 3},
    "mountain_car": {"POINTS": 5},
    "savings": {"POINTS": 5},
    "seat_sales": {"SEATS": 3, "PERIODS": 6},
    "crisscross": {"ROOM": 2},
    "queue_admission": {"ROOM": 6},
    "repairs": {"PARTS": 1},
    "sysadmin": {"N": 3},
}


@pytest.mark.parametrize(
    ("large", "long"), [(synchronisation.LARGE, pins.LONG), (0, pins.LONG), (0, 1)], ids=["whole", "split", "tables"]
)
@given(case=models())
def test_an_imported_model_has_storms_value(large, long, case):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synchronisation, "LARGE", large)
        patch.setattr(actions, "LARGE", large)
        patch.setattr(pins, "LONG", long)
        assert [value(*case)] == pytest.approx(storm_values(*case), rel=1e-7, abs=1e-8)


def assert_storm_agrees(model):
    try:
        text = export_prism(model)
    except mdpspec.UsageError as error:
        assert error.diagnostics[0].code == "no-export" and re.search("subject to|horizon", model.objective)
        return
    solution = model.solve(tol=1e-9)
    ours = sorted(solution.values) if solution.start is None else [solution.start]
    sign = -1 if "gives minus the value" in text else 1
    is_exact = not re.search("(?m)^(ctmc|ma)$", text)
    theirs = sorted(sign * each for each in storm_values(text, export_property(model), is_exact))
    assert theirs == pytest.approx(ours, rel=1e-6 if is_exact else 1e-4, abs=1e-6 if is_exact else 1e-5)


@given(specs())
def test_an_exported_spec_has_the_same_value_in_storm(text):
    assert_storm_agrees(mdpspec.loads(text))


@pytest.mark.parametrize(
    "rest",
    [
        "terminal x == 2 reward 5; maximize reward",
        "terminal x == 2 reward 5; minimize cost",
        "maximize reward until x == 2",
        "start { x ~ uniform(0..1) }; maximize reward horizon 2",
        "start { x ~ uniform(0..1) }; final reward 7 * x; maximize reward horizon 3 discount 0.5",
        "start { x ~ uniform(0..1) }; maximize probability reach x == 2 horizon 2",
        "terminal x == 1; minimize probability avoid x == 2",
        "start { x ~ uniform(0..1) }; minimize probability avoid x == 2 horizon 2",
        "action quit when x == 0 { chance { 0.5: end; 0.5: x' = 2 } }; minimize probability avoid x == 2 horizon 1",
    ],
)
def test_signs_and_drawn_starts_survive_an_export(rest):
    walk = "state x in 0..2; action stay { reward -1 }; action go { x' ~ uniform(x..min(x + 1, 2)); reward -2 }"
    assert_storm_agrees(mdpspec.loads(f"{walk}; {rest}"))


@pytest.mark.parametrize("path", sorted(SPECS.glob("*.mdp")), ids=lambda path: path.stem)
def test_each_example_has_the_same_value_in_storm(path):
    model = mdpspec.load(path, **SMALL.get(path.stem, {}))
    if path.stem in NOT_EXPORTED:
        with pytest.raises(mdpspec.UsageError, match=NOT_EXPORTED[path.stem]):
            export_prism(model)
    else:
        assert_storm_agrees(model)
