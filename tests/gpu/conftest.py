import pytest

from mdpspec import UsageError
from mdpspec.runtime.gpu import Gpu
from tests.gpu.stand_in import StandIn


@pytest.fixture
def real_gpu():
    try:
        return Gpu()
    except UsageError as error:
        pytest.skip(error.diagnostics[0].message)


@pytest.fixture(params=["stand-in", "real"])
def gpu(request, monkeypatch):
    """The GPU that `device="cuda"` uses."""
    chosen = StandIn() if request.param == "stand-in" else request.getfixturevalue("real_gpu")
    monkeypatch.setattr("mdpspec.solve.generated.cuda.Gpu", lambda: chosen)
    return chosen
