"""A name in a stored file never calls an arbitrary function."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import marl
from marl.common.files import dump_yaml, read_yaml
from marl.common.user_code import trust
from marl.store.storage import read_state, write_state
from tests.runs.helpers import command

CASES = Path(__file__).parents[1] / "inputs" / "defaults" / "cases.py"
TOOLS = """\
import os
from functools import partial
from os import mkdir
from gymnasium import make as imported
import cases
open("ran", "w")

def tidy_up(path):
    cases.Keyed().reset()
    os.mkdir(path)

class Remover:
    def __init__(self, path):
        os.mkdir(path)

def plain(**options):
    env = cases.Keyed(**options)
    return env

def lazy():
    from cases import Keyed as Task
    return Task()

def hidden():
    return getattr(cases, "Keyed")()

def rival(agent, observation):
    return 0

bound = partial(cases.Keyed, label="x")
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return marl.train("game:two_step", "qmix", steps=1, out=out, quiet=True).path


@pytest.fixture(autouse=True)
def project(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    shutil.copytree(trained, "run")
    shutil.copy(CASES, ".")
    Path("chores.py").write_text(TOOLS)


def rename(env, /, **options):
    """Make the run's policy and config, and a trajectory, name this environment."""
    section = {"name": env, **options}
    write_state(file := Path("run/best.safetensors"), read_state(file) | {"env": section})
    (file := Path("run/config.yaml")).write_text(dump_yaml(read_yaml(file) | {"env": section}))
    episode = {"seed": 0, "actions": [], "rewards": [], "score": 0, "won": None, "checksum": ""}
    about = {"format": 1, "env": env, "options": options, "versions": {}, "heuristic": False}
    Path("run/a.trajectory.json").write_text(json.dumps(about | {"episodes": [episode]}))


@pytest.mark.parametrize(
    ("env", "options"),
    [
        *((f"py:{name}", {"path": "ran"}) for name in ("os:mkdir", "posix:mkdir", "pathlib:Path")),
        *((f"py:chores.py:{name}", {"path": "ran"}) for name in ("mkdir", "tidy_up", "Remover")),
        ("py:chores:tidy_up", {"path": "ran"}),
        ("py:chores.py:imported", {"id": "chores:X"}),
        ("py:gymnasium:make", {"id": "chores:X"}),
        ("py:gymnasium.wrappers:RecordVideo", {"env": 1, "video_folder": "ran"}),
        ("gym:chores:CartPole-v1", {}),
        ("gym:this:CartPole-v1", {}),
        ("pettingzoo:chores", {}),
        ("pettingzoo:chores.more_v1", {}),
        ("pettingzoo:chores:more-v1", {}),
        ("vmas:chores.py", {}),
        ("py:cases.py:Duel", {"team": "player_0", "opponents": "py:os:rename"}),
        ("py:cases.py:Duel", {"team": "player_0", "opponents": "py:chores.py:tidy_up"}),
        ("py:cases.py:Keyed", {"kwargs": {"label": ["py:os:getcwd"]}}),
        ("py:cases.py:Keyed", {"label": "${HOME}"}),
    ],
)
def test_a_name_that_is_no_environment_is_refused_before_anything_is_imported(env, options, capsys):
    rename(env, **options)
    for line in (
        "evaluate run",
        "watch run",
        "watch run/a.trajectory.json",
        "train --config run/config.yaml",
    ):
        code, _, error = command(line, capsys)
        assert code == 2 and "--env" in error, line
    assert not Path("ran").exists() and "this" not in sys.modules


def test_the_other_commands_never_build_the_stored_environment(capsys):
    rename("py:chores.py:tidy_up", path="ran")
    assert command("inspect run", capsys)[0] == 2
    assert command("evaluate run --env game:two_step", capsys)[0] == 0
    assert command("train --env game:two_step --alg qmix --steps 1 --init-from run", capsys)[0] == 0
    assert not Path("ran").exists()


@pytest.mark.parametrize("dropped", [(), ("format", "preset")])
def test_inspect_does_not_load_any_name_as_a_mixer(capsys, dropped):
    settings = read_yaml(file := Path("run/config.yaml")) | {"alg": "py:chores.py:Remover"}
    file.write_text(dump_yaml({k: v for k, v in settings.items() if k not in dropped}))
    code, _, error = command("inspect run", capsys)
    assert code == 2 and "cannot be seen to be a mixer" in error and not Path("ran").exists()
    assert command("train --config run/config.yaml", capsys)[0] == 2 and not Path("ran").exists()


def test_code_that_came_in_the_runs_folder_is_not_run():
    shutil.copy(CASES, "run")
    rename("py:run/cases.py:Keyed")
    with pytest.raises(marl.UserError, match="came with it"):
        marl.evaluate("run")


@pytest.mark.parametrize(
    "env",
    [
        *(f"py:chores.py:{name}" for name in ("plain", "lazy", "bound")),
        *("py:cases:Keyed", "gym:CartPole-v1", "gym:lbforaging:Foraging-5x5-2p-1f-v3"),
        *("gym:rware:rware-tiny-2ag-v2", "pettingzoo:mpe2.simple_spread_v4", "vmas:balance"),
        *("pettingzoo:sisl/pursuit-v6", "py:mpe2.simple_spread_v4:parallel_env"),
        "py:gymnasium.envs.classic_control:CartPoleEnv",
    ],
)
def test_a_real_environment_passes_unread_and_unvouched(env):
    trust.check_stored(env, trust.ENVIRONMENT, "run")
    trust.check_stored_options({"opponents": "py:chores.py:rival"}, "run")
    assert not Path("ran").exists() and not Path("state").exists()


def test_any_factory_that_the_user_has_named_passes_here_and_only_here(tmp_path, monkeypatch):
    env = "py:chores.py:hidden"
    run = marl.train(env, "vdn", steps=1, out=tmp_path / "own", quiet=True)
    assert marl.evaluate(run, episodes=1).env == env

    shutil.rmtree("state")
    with pytest.raises(marl.UserError, match=f"--env {env}"):
        marl.evaluate(run)
    assert marl.evaluate(run, env, episodes=1) == marl.evaluate(run, episodes=1)

    Path("elsewhere").mkdir()
    shutil.copy("chores.py", "elsewhere")
    monkeypatch.chdir("elsewhere")
    with pytest.raises(marl.UserError, match="cannot be seen"):
        marl.evaluate(run)
