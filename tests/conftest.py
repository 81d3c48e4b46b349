import os
import tempfile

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


@pytest.fixture(autouse=True)
def skip_drawing(request, monkeypatch):
    """Drawing takes longer than these runs do, so only tests that ask for `drawing` draw."""
    if "drawing" not in request.fixturenames:
        monkeypatch.setattr("marl.analysis.run_plot.draw_run", lambda *arguments: b"")


@pytest.fixture
def drawing():
    """Ask for real pictures."""
