import gc
import os
import tempfile
from contextlib import nullcontext

import pytest

# Tests run side by side, so each keeps to one core; subprocesses inherit this.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(name, "1")

# Nothing that the tests import may report to its makers.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "RAY_USAGE_STATS_ENABLED": "0"}
os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}

# The names that tests vouch for are none of the user's.
_state = tempfile.TemporaryDirectory()
os.environ["XDG_STATE_HOME"] = _state.name

# The default has the libraries' objects searched for cycles too often.
gc.set_threshold(20_000)

# Files run in order, and these last: one worker takes Ray, and the other about as much beside it.
LAST = ("sweeps/test_ray.py", "sweeps/test_local.py", "project/test_install.py")


def pytest_collection_modifyitems(items):
    places = {f"tests/{name}": place for place, name in enumerate(LAST)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], -1))


@pytest.fixture(autouse=True)
def skip_drawing(request, monkeypatch):
    """Drawing takes longer than these runs do, so only tests that ask for `drawing` draw."""
    if "drawing" not in request.fixturenames:
        monkeypatch.setattr("marl.analysis.run_plot.draw_run", lambda *arguments: b"")


@pytest.fixture
def drawing():
    """Ask for real pictures."""


@pytest.fixture(autouse=True)
def skip_safeguards(request, monkeypatch):
    """Flushing to disk and starting a watchdog, unless asked for, would cost each tiny run much."""
    if "safeguards" not in request.fixturenames:
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)
        monkeypatch.setattr("marl.training.signals._watchdog", lambda *arguments: nullcontext())


@pytest.fixture
def safeguards():
    """Ask for a real `fsync`, and a watchdog beside each run."""


@pytest.fixture
def workers_in_process(monkeypatch):
    """For sweeps whose processes are not the point, since each takes seconds to start."""
    from tests.sweeps.helpers import InProcessWorker  # after the thread counts are set

    monkeypatch.setattr("marl.sweeps.local.Worker", InProcessWorker)
