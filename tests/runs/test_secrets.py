"""Keys and passwords reach the environment's constructor, and nothing else."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import marl
from marl.common.credentials import concealed, masked, revealed
from tests.runs.helpers import command

KEY = "not-a-real-key"
GUARDED = """\
import os
from cases import Keyed

class Guarded(Keyed):
    def __init__(self, api_key, server, fail_on="nothing"):
        super().__init__()
        if "real" not in api_key or "real" not in server["url"]:
            raise ValueError(f"refused {api_key}")
        self.api_key, self.fail_on = api_key, fail_on

    def step(self, actions):
        if os.path.exists(self.fail_on):
            raise ConnectionError(f"{self.api_key} has expired")
        return super().step(actions)
"""
ENV = "--env py:guarded.py:Guarded"
OPTIONS = f"--set env.api_key={KEY} --set env.server.url=https://me:{KEY}2@example.invalid/a"
TRAIN = f"train {ENV} --alg vdn --set n_envs=2 --set eval_episodes=1"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    shutil.copy(Path(__file__).parents[1] / "inputs" / "defaults" / "cases.py", ".")
    Path("guarded.py").write_text(GUARDED)
    yield
    forget()


def forget():
    for variable in [name for name in os.environ if name.startswith("MARL_ENV_")]:
        del os.environ[variable]


def leaks():
    paths = list(Path().rglob("*"))
    files = [path for path in paths if path.is_file() and KEY.encode() in path.read_bytes()]
    return files + [path for path in paths if KEY in str(path)]


def test_a_run_with_secrets_trains_continues_and_plays_and_stores_none(capsys, monkeypatch):
    said = [command(f"{TRAIN} {OPTIONS} --steps 2", capsys)]
    (run,) = Path("results").glob("*/*/seed-0")
    forget()
    code, _, error = command(f"evaluate {run}", capsys)
    assert code == 2 and "MARL_ENV_API_KEY" in error

    said += [command(f"{TRAIN} {OPTIONS.replace(KEY, KEY + '-rotated')} --steps 4", capsys)]
    assert "Continuing" in said[-1][2]
    forget()
    said += [command(f"watch {run} {OPTIONS}", capsys)]
    forget()
    monkeypatch.setenv("MARL_ENV_API_KEY", KEY)
    monkeypatch.setenv("MARL_ENV_SERVER_URL_PASSWORD", KEY)
    for line in (
        f"evaluate {run} --episodes 1 --json",
        "watch watch.trajectory.json --out again.gif",
        f"train --config {run}/config.yaml --steps 6",
        f"check py:guarded.py:Guarded {OPTIONS} --json",
    ):
        said.append(command(line, capsys))

    assert [code for code, *_ in said] == [0] * 7 and KEY not in str(said)
    assert not leaks() and list(Path("results").glob("*/*/seed-0")) == [run]
    assert "https://me:${MARL_ENV_SERVER_URL_PASSWORD}@" in (run / "config.yaml").read_text()


@pytest.mark.parametrize(
    "line",
    [
        f"{TRAIN} --set env.api_key={KEY} --set env.server.url=x",
        f"{TRAIN} {OPTIONS} --set env.fail_on=bad/metrics.csv --out bad --steps 8",
        f"{TRAIN} {OPTIONS} --set env.fail_on=cases.py",
        f"check py:guarded.py:Guarded {OPTIONS} --set env.fail_on=cases.py",
    ],
)
def test_errors_that_quote_a_secret_lose_it(capsys, line):
    code, *said = command(line, capsys)
    assert code and "${MARL_ENV_API_KEY}" in str(said) and KEY not in str(said) and not leaks()


def test_a_sweep_logs_and_lists_none(capsys):
    line = f"sweep {ENV} --alg vdn --seeds 1 --workers 1 --steps 0.002k {OPTIONS}"
    said = [command(f"{line} --set n_envs=2,-1", capsys), command(line, capsys)]
    assert [code for code, *_ in said] == [2, 0] and KEY not in str(said) and not leaks()


def test_wandb_gets_none_and_hears_of_a_failure(tmp_path, monkeypatch, capsys):
    for name in "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    wandb = pytest.importorskip("wandb")
    codes, finish = [], wandb.Run.finish
    monkeypatch.setattr(
        wandb.Run,
        "finish",
        lambda run, exit_code: (codes.append(exit_code), finish(run, exit_code)),
    )
    try:
        for more in "--steps 2", "--set env.fail_on=bad/metrics.csv --out bad --steps 8":
            command(f"{TRAIN} {OPTIONS} --set wandb_project=test {more}", capsys)
    finally:
        wandb.teardown()
    assert codes == [0, 1] and list(Path().rglob("*.wandb")) and not leaks()


@pytest.mark.parametrize(
    "options",
    [
        *({name: KEY} for name in ("key", "openai_key", "apiKey", "TOKEN", "hf_token", "secret")),
        {"license": KEY},
        *({name: "hunter"} for name in ("password", "db_passwd", "api_key", "client_secret")),
        {"pin": "73915"},
        {"kwargs": {"headers": {"X-Api-Key": KEY, "Authorization": f"Bearer {KEY}"}}},
        {"servers": [{"host": "a", "password": "hunter"}, {"host": "b", "password": KEY}]},
        {"credentials": {"login": KEY}},
        {"url": f"redis://:{KEY}@host:1/0"},
        {"url": f"https://{KEY}@host/"},
        {"url": "postgres://me:p@hunter@host/db?mail=a@b"},
        {"url": f"wss://host/a?size=3&access_token={KEY}&b=2"},
        {"broker": "me:hunter@host:1883"},
        {"dsn": "Server=a;Password=hunter;"},
        {"model": "sk-" + "hunter" * 4},
    ],
)
def test_a_secret_is_found_at_any_depth_and_comes_back_whole(options):
    stored = concealed(options)
    assert not any(secret in str(stored) for secret in (KEY, "hunter", "73915"))
    assert str(stored).count("host") == str(options).count("host")
    assert revealed(stored) == options and concealed(stored) == stored == masked(options)


def test_what_is_no_secret_stays_part_of_the_run():
    options = {
        "win_key": "is_success_1",
        "key": "red",
        "keys": ["position", "velocity"],
        "secret": 3,
    }
    options |= {"max_tokens": 4096, "has_key": True, "api_key": None, "password_file": "a/b.txt"}
    options |= {"url": "http://host:8080/a@b?seed=12345", "git": "ssh://git@host/a", "token": "X"}
    assert concealed(options) == options
    assert revealed(concealed({"password": "plain:sesame"})) == {"password": "sesame"}


def test_the_user_may_name_the_variable(monkeypatch):
    monkeypatch.setenv("MY_LOGIN", KEY)
    settings = {"env.api_key": "${MY_LOGIN}", "env.server.url": "${MY_LOGIN}", "n_envs": 2}
    run = marl.train("py:guarded.py:Guarded", "vdn", steps=1, settings=settings, quiet=True)
    assert marl.evaluate(run, episodes=1).mean_length == 1 and not leaks()
