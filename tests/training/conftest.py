import pytest

from marl.analysis import run_plot


@pytest.fixture(autouse=True)
def skip_drawing(request, monkeypatch):
    """Drawing takes longer than these runs do, so only tests that ask for `drawing` draw."""
    if "drawing" not in request.fixturenames:
        monkeypatch.setattr(run_plot, "draw_run", lambda *arguments: b"")


@pytest.fixture
def drawing():
    """Ask for real pictures."""
