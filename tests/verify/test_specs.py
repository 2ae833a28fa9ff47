import pytest

import mdpspec
from mdpspec.testing import assert_verified
from mdpspec.verify import run
from mdpspec.verify.plan import BRISK
from tests.verify.models import SPECS


@pytest.mark.filterwarnings("error::mdpspec.SpecWarning")
@pytest.mark.parametrize("path", sorted(SPECS.glob("*.mdp")), ids=lambda path: path.stem)
def test_each_spec_verifies_and_does_not_warn(path, monkeypatch):
    monkeypatch.setattr(run, "THOROUGH", BRISK)
    model = mdpspec.load(path)
    solution = model.solve()
    assert model.source.text.startswith("# ")
    if model.program.hidden:  # `verify` refuses it
        assert solution.optimal
        return
    report = assert_verified(model, examples=1)
    assert report.explored
    assert model.program.properties
