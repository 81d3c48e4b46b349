"""An edit of the user's own code starts another run, and nothing else does."""

import ast
import json
import runpy
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import marl
from marl.common.user_code.objects import object_digest
from marl.runs.planning import plan_run
from tests.runs.helpers import contents

DEFAULTS = Path(__file__).parents[1] / "inputs" / "defaults"
V1 = Path(__file__).parents[1] / "formats" / "v1"
QUICK = {"eval_episodes": 1, "n_envs": 2, "hidden": 4, "env.workers": 0}
TOY = """\
import gymnasium
from cases import Base
import prices

class Toy(Base):
    def step(self, actions):
        out = list(super().step(actions))
        out[1] = self.each(prices.PRIZE + 0.0)
        return tuple(out)

class Solo(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        return self.observation_space.low, {}
    def step(self, action):
        return self.observation_space.low, prices.PRIZE + 0.0, True, False, {}

def parallel_env():
    return Toy()

def rival(agent, observation):
    return int(prices.PRIZE > 2)

gymnasium.registry.pop("Solo-v0", None)
gymnasium.register("Solo-v0", Solo, max_episode_steps=1)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    shutil.copy(DEFAULTS / "cases.py", tmp_path)
    Path("toy.py").write_text(TOY)
    Path("prices.py").write_text("PRIZE = 1\n")


def train(env="py:toy.py:Toy", steps=2, settings=None, **arguments):
    return marl.train(env, "vdn", steps=steps, settings=QUICK | (settings or {}), **arguments)


def revisions(run):
    return json.loads((run.path / "run.json").read_text())["revisions"]


@pytest.mark.parametrize(
    "env", ["py:toy.py:Toy", "py:toy:Toy", "pettingzoo:toy", "gym:toy:Solo-v0"]
)
def test_editing_an_imported_module_starts_a_run_and_undoing_it_finds_the_old_one(env):
    first = train(env)
    before = contents(first.path)
    Path("prices.py").write_text("PRIZE = 5\n")
    with pytest.raises(marl.UserError, match="code of the environment has changed"):
        train(env, 4, out=first.path)
    second = train(env)
    Path("prices.py").write_text("PRIZE = 1\n")

    assert (first.mean_return, second.mean_return) == (1, 5)
    assert revisions(first)["env_code"] != revisions(second)["env_code"]
    assert train(env).path == first.path and contents(first.path) == before


def test_all_seeds_of_one_version_share_a_folder_and_a_line():
    first = train()
    Path("toy.py").write_text(TOY.replace("+ 0.0", "+ 1.0"))
    second, third = train(seed=1), train(seed=0)
    assert first.path.parent != second.path.parent == third.path.parent
    groups = marl.compare("results").to_dict()["groups"]
    assert sorted(len(group["paths"]) for group in groups) == [1, 2]
    assert train(seed=1, steps=4).path == second.path


def test_evaluating_in_edited_code_says_so(caplog):
    run = train()
    marl.evaluate(run, episodes=1)
    assert not caplog.text
    Path("prices.py").write_text("PRIZE = 5\n")
    assert marl.evaluate(run, episodes=1).mean_return == 5
    assert "the env_code revision was" in caplog.text


def test_scripted_opponents_are_part_of_the_run():
    duel = {"env.team": "player_0", "env.opponents": "py:toy.py:rival"}
    first = train("py:cases.py:Duel", settings=duel)
    again = train("py:cases.py:Duel", settings=duel | {"env.opponents": "py:./toy.py:rival"})
    Path("prices.py").write_text("PRIZE = 5\n")
    assert first.path == again.path != train("py:cases.py:Duel", settings=duel).path


def test_a_vmas_scenario_is_too_and_its_time_limit_has_one_name():
    pytest.importorskip("vmas")
    Path("arena.py").write_text("from vmas.scenarios.mpe.simple import Scenario\nimport prices\n")
    ask = {"env": "vmas:arena.py", "alg": "vdn"}
    first = plan_run(ask | {"env.max_steps": 5})
    assert first.changed == {"env.time_limit": 5}
    Path("prices.py").write_text("PRIZE = 5\n")
    assert plan_run(ask | {"env.time_limit": 5}).code["env_code"] != first.code["env_code"]


def test_comments_layout_docstrings_and_a_main_block_are_no_edit():
    first = train()
    text = ast.unparse(ast.parse(TOY)).replace("class Toy(Base):", 'class Toy(Base):\n    "Pays."')
    Path("toy.py").write_text(f"# Mine\n\n{text}\nif __name__ == '__main__':\n    print(1)\n")
    Path("unrelated.py").write_text("x = 1")
    assert train(steps=4).path == first.path


def test_every_spelling_of_a_path_is_one_task(tmp_path):
    first = train("py:./toy.py:Toy")
    assert first.path.parts[1].startswith("py-toy.py_Toy")
    for path in "toy.py", tmp_path / "toy.py", f"../{tmp_path.name}/toy.py":
        assert train(f"py:{path}:Toy").path == first.path
        assert train(f"py:{path}:Toy", out=first.path).steps == first.steps
    assert marl.evaluate(first, "py:./toy.py:Toy", episodes=1).mean_return == 1


def test_two_projects_keep_their_own_modules_of_one_name(tmp_path):
    other = shutil.copytree(tmp_path, tmp_path / "other")
    (other / "prices.py").write_text("PRIZE = 7\n")
    returns = [train(f"py:{file}:Toy").mean_return for file in ("toy.py", "other/toy.py", "toy.py")]
    assert returns == [1, 7, 1]


def test_a_mixer_of_the_release_continues_until_it_is_edited():
    run = shutil.copytree(V1 / "own_mixer", "run")
    file = Path(shutil.copy(V1 / "my_mixer.py", "."))
    text = file.read_text()
    file.write_text(text.replace("ReLU", "Tanh"))
    with pytest.raises(marl.UserError, match="code of the mixer has changed"):
        plan_run({}, "run/config.yaml", run)
    file.write_text(text)
    result = marl.train(config="run/config.yaml", out=run, steps=200, quiet=True)
    assert (
        revisions(result)["mixer_code"] == plan_run({}, "run/config.yaml", run).code["mixer_code"]
    )


def test_factories_that_differ_in_a_global_a_slot_or_a_lambda_get_their_own_runs(capsys):
    sys.path.insert(0, str(Path.cwd()))
    runpy.run_path(shutil.copy(DEFAULTS / "factories.py", "."), run_name="__main__")
    words = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [float(line[-2]) for line in words] == [1, 5] * 3
    assert len({line[-1] for line in words}) == 6


@dataclass(slots=True)
class Slotted:
    value: object


def defined(source, value=None):
    scope = {"__name__": "__main__", "V": value, "np": np}
    exec(source, scope)
    return scope["make"]


VARIANTS = {
    "global": lambda v: defined("def make(): return V", v),
    "global of a helper": lambda v: defined("def f(): return V\ndef make(): return f()", v),
    "global of a method": lambda v: defined(
        "class make:\n def step(self): return [V for _ in 'a']", v
    ),
    "class attribute": lambda v: defined("class make: size = V", v),
    "property": lambda v: defined(f"class make:\n @property\n def size(self): return {v}"),
    "base class": lambda v: defined("class A: size = V\nclass make(A): pass", v),
    "operator": lambda v: defined(f"def make(a, b): return a {'+-'[v - 1]} b"),
    "default": lambda v: defined("def make(*, size=V): return size", v),
    "cached": lambda v: defined("import functools\n@functools.cache\ndef make(): return V", v),
    "slot": lambda v: partial(dict, x=Slotted(Slotted(v))),
    "deep": lambda v: partial(dict, x=[[[[[[[[{"a": {v}}]]]]]]]]),
    "large array": lambda v: partial(dict, x=np.arange(9999) == 5000 + v),
    "generator": lambda v: partial(dict, x=np.random.default_rng(v)),
    "path": lambda v: partial(dict, x=Path(str(v))),
}


@pytest.mark.parametrize("make", VARIANTS.values(), ids=VARIANTS)
def test_a_factorys_hash_follows_all_that_it_reads(make):
    assert object_digest(make(1)) == object_digest(make(1)) != object_digest(make(2))


def test_a_factorys_hash_ignores_layout_and_is_the_same_in_another_process():
    source = "S = {'a', 'b', 'c'}\nR = np.random.default_rng()\n"
    source += "def make(x): return S, R, x in {'d', 'e'}"
    spread = source.replace(": return S,", ":\n '''Doc.'''\n # why\n return \\\n S,")
    code = (
        f"import numpy as np\n{spread}\n"
        "from marl.common.user_code.objects import object_digest\nprint(object_digest(make))"
    )
    root = Path(marl.__file__).parents[1]
    printed = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)
    assert printed.stdout.strip() == object_digest(defined(source))


def test_what_an_environment_does_to_its_own_globals_is_no_edit():
    sys.path.insert(0, str(Path.cwd()))
    source = (
        "from cases import Base\nLOG = []\nclass make(Base):\n built = 0\n"
        " def __init__(self):\n  super().__init__(); LOG.append(1); make.built += 1; make.last = 1"
    )
    factory = defined(source)
    first = train(factory)
    marl.evaluate(first, factory, episodes=1)
    assert factory.built > 3
    assert first.path == train(factory, steps=4).path == train(defined(source), steps=6).path
