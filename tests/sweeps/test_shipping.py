import io
import sys
import zipfile
from functools import partial
from importlib import import_module

import pytest

from marl.sweeps.shipping import deposited, pack

FILES = {
    "a/mix.py": "import numpy, helper\ndef late():\n    from pkg import used",
    "a/helper.py": "import deep",
    "a/deep.py": "",
    "a/secrets_of_mine.py": "KEY = 1",
    "a/pkg/__init__.py": "",
    "a/pkg/used.py": "",
    "a/pkg/unused.py": "",
    "shipped_envs/__init__.py": "",
    "shipped_envs/maze.py": "from . import walls\nclass Maze: pass",
    "shipped_envs/walls.py": "",
    "shipped_envs/other.py": "",
}
MIX = {"a/mix.py", "a/helper.py", "a/deep.py", "a/pkg/__init__.py", "a/pkg/used.py"}
MAZE = {"shipped_envs/__init__.py", "shipped_envs/maze.py", "shipped_envs/walls.py"}


@pytest.fixture
def sent(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def names(run):
        content = zipfile.ZipFile(io.BytesIO(pack([run])[1])).namelist()
        return {name.partition(f"{tmp_path}/")[2] for name in content} - {""}

    yield names
    for name in [name for name in sys.modules if name.startswith("shipped_envs")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("run", "files"),
    [
        ({"alg": "py:a/mix.py:M"}, MIX),
        ({"callbacks": {"stall": {"name": "py:./a/mix.py:M"}}}, MIX),
        ({"env.opponents": [{"left": "py:a/mix.py:act"}]}, MIX),
        ({"env": "vmas:a/mix.py"}, MIX),
        ({"env": "pettingzoo:shipped_envs.maze"}, MAZE),
        ({"agent": "py:shipped_envs/maze.py:Maze"}, MAZE),
        ({"env": "py:numpy:zeros", "alg": "py:missing.py:M", "init_from": "a/deep.py"}, set()),
    ],
)
def test_only_what_a_name_imports_is_sent(sent, run, files):
    assert sent(run) == files


def test_classes_and_a_scripts_functions_bring_what_they_use(sent):
    maze = import_module("shipped_envs.maze").Maze
    script = {"__name__": "__main__", "Maze": maze}
    exec("by_global = lambda: Maze()\ndef by_import():\n    from shipped_envs import maze", script)
    for given in maze, maze(), partial(print, maze), script["by_global"], script["by_import"]:
        assert sent({"agent": given}) == MAZE


def test_a_killed_sweeps_archive_is_removed_and_a_live_ones_is_not(tmp_path):
    (tmp_path / f".sweep-{'0' * 32}.zip").write_bytes(b"left behind")
    with deposited(b"one", tmp_path) as one, deposited(b"two", tmp_path) as two:
        assert set(tmp_path.glob(".*.zip")) == {one, two}
    assert not list(tmp_path.iterdir())
