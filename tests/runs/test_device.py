"""Whole runs on the device-resident path."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import marl
from marl.common.errors import RunError
from marl.envs.battle import env as battle
from marl.rl import graphs
from marl.runs.device import _order_sums, repeatable
from marl.runs.planning import plan_run
from tests.algorithms import tape
from tests.runs import stand_in
from tests.runs.helpers import ONLINE

WITH_CARD = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=WITH_CARD)]
SMALL = {"n_envs": 6, "hidden": 8, "eval_episodes": 3, "eval_every": 10**6, "schedule_steps": 900}
QMIX = SMALL | {"batch_size": 4, "updates_per_episode": 0.5}


def train(out, alg="qmix", steps=400, device="cpu", **settings):
    settings = (QMIX if alg == "qmix" else SMALL) | settings
    options = {"steps": steps, "preset": "gpu", "device": device, "out": out, "quiet": True}
    return marl.train("battle:3m", alg, settings=settings, **options)


def same_weights(first, second):
    ours, theirs = (load_file(run.path / "final.safetensors") for run in (first, second))
    return all(np.array_equal(ours[name], theirs[name]) for name in ours)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("alg", ["qmix", "mappo"])
def test_a_run_resumes_exactly_wherever_its_battles_are_played(alg, device, tmp_path):
    whole = train(tmp_path / "whole", alg, device=device)
    begun = train(tmp_path / "parts", alg, 100, device, simulate_on="host")
    assert not same_weights(whole, begun)
    assert same_weights(whole, train(tmp_path / "parts", alg, device=device))


def test_replayed_graphs_resume_exactly(tmp_path, monkeypatch):
    tape.install(monkeypatch)
    whole = train(tmp_path / "whole", steps=200)
    train(tmp_path / "parts", steps=50)
    assert same_weights(whole, train(tmp_path / "parts", steps=200))
    assert tape.capture.count > 4


@pytest.mark.parametrize("device", DEVICES)
def test_a_run_goes_on_and_plays_on_the_other_path(device, tmp_path):
    first = train(tmp_path, steps=100, device=device)
    second = train(tmp_path, steps=first.steps + 1, static=False)
    third = train(tmp_path, steps=second.steps + 1, device=device)
    assert len(third.evaluate_itr) == 4 and len(marl.evaluate(third, episodes=2).returns) == 2


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("env", "alg", "settings"),
    [
        ("game:rendezvous", "qmix", {"her": 2, "warmup_episodes": 0}),
        ("sport:tennis", "ippo", {"preset": "general"}),
        ("sport:tennis", "maddpg", {"warmup_steps": 10}),
    ],
)
def test_other_environments_stay_on_the_host(env, alg, settings, device, tmp_path):
    settings = SMALL | settings | {"static": True}
    marl.train(env, alg, steps=200, settings=settings, device=device, out=tmp_path, quiet=True)
    assert "grad_norm" in (tmp_path / "metrics.csv").read_text()
    assert json.loads((tmp_path / "run.json").read_text())["device"] == device


@pytest.mark.filterwarnings("ignore:.*copying from a non-meta")
@pytest.mark.parametrize(
    ("env", "alg", "settings"),
    [
        ("battle:3m", "qmix", QMIX | {"preset": "gpu", "buffer_episodes": 8}),
        ("battle:3m", "mappo", {"preset": "general", "epochs": 1, "simulate_on": "host"}),
        ("game:predator_prey", "maddpg", {"env.horizon": 4, "warmup_steps": 0, "batch_size": 8}),
    ],
)
def test_a_run_leaves_nothing_on_the_wrong_device(env, alg, settings, tmp_path, monkeypatch):
    def train(out, **options):
        given = SMALL | settings | {"static": True}
        return marl.train(env, alg, settings=given, out=tmp_path / out, quiet=True, **options)

    resolve = battle.resolve_map
    monkeypatch.setattr(
        battle, "resolve_map", lambda *name: (replace(resolve(*name)[0], episode_limit=4), None)
    )
    begun = train("run", steps=1)
    with stand_in.in_use(monkeypatch):
        run = train("run", steps=begun.steps + 1)
        train("tuned", steps=1, init_from=run.path)
    assert json.loads((run.path / "run.json").read_text())["device"] == "meta"
    assert "grad_norm" in (run.path / "metrics.csv").read_text()
    assert train("run", steps=run.steps + 1).steps > run.steps


def test_torch_s_settings_are_put_back_after_a_lack_of_memory(monkeypatch):
    fork_rng = torch.random.fork_rng
    monkeypatch.setattr(torch.random, "fork_rng", lambda devices: fork_rng(devices=[]))
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    with pytest.raises(RunError, match="out of memory"), repeatable(torch.device("cuda")):
        _order_sums()
        assert torch.backends.cudnn.deterministic and torch.are_deterministic_algorithms_enabled()
        raise torch.OutOfMemoryError
    assert not (torch.backends.cudnn.deterministic or torch.are_deterministic_algorithms_enabled())


@WITH_CARD
def test_after_a_capture_that_waits_the_card_is_still_of_use():
    ones = torch.ones(3, device="cuda")
    with pytest.raises(RunError, match="cuda_graphs=false"):
        graphs.capture(lambda: (ones + 1).sum().item())
    assert torch.rand_like(ones).isfinite().all()
    assert graphs.capture(lambda: ones + 1)().tolist() == [2, 2, 2]


@pytest.fixture
def card(monkeypatch):
    """Enough of a GPU with 8 GB to plan for."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (8 * 10**9, 8 * 10**9))
    monkeypatch.setattr("marl.envs.battle.resident.Records.of", lambda array, device: None)


def test_battles_on_a_gpu_take_its_preset_and_a_folder_of_their_own(card, tmp_path):
    def plan(env, **settings):
        return plan_run({"env": env, "alg": "qmix", "device": "cuda"} | settings, root=tmp_path)

    found = plan("battle:2s3z")
    assert (found.preset, found.out.parent.name) == ("gpu", "qmix-gpu")
    assert found.device_bytes > 10**8 and found.replay_bytes == 0
    assert plan("battle:2s3z", preset="fast").preset == plan("game:two_step").preset == "fast"
    assert plan("battle:2s3z", device="auto").preset == "fast"


@pytest.mark.parametrize("alg", [name for name in ONLINE if name != "pddpg"])
def test_the_preset_fits_the_largest_map_on_a_card_of_80_gb(alg, card, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (80 * 10**9, 80 * 10**9))
    plan = plan_run({"env": "battle:27m_vs_30m", "alg": alg, "device": "cuda"}, root=tmp_path)
    assert plan.run.static and 10**9 < plan.device_bytes < 80 * 10**9 and not plan.rollout_bytes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"buffer_episodes": 10**7, "steps": 10**9}, "replay buffer.*GPU can give 8.0.*buffer_ep"),
        ({"n_envs": 60_000}, "rollout of 60,000.*smaller n_envs"),
        ({"batch_size": 1000, "buffer_episodes": 1000}, "An update.*smaller batch_size"),
    ],
)
def test_a_run_that_cannot_fit_on_the_card_is_refused(card, settings, message, tmp_path):
    with pytest.raises(marl.UserError, match=message):
        marl.train("battle:MMM2", "qmix", device="cuda", settings=settings, out=tmp_path / "run")
    assert not any(tmp_path.iterdir())


def test_without_the_extra_or_a_card_nothing_starts(card, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(marl.UserError, match=r"\.\[cuda\]"):
        marl.train("battle:3m", "qmix", device="cuda", out=tmp_path / "run")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(marl.UserError, match="--device cpu"):
        marl.train("battle:3m", "qmix", device="cuda", out=tmp_path / "run")
    assert not any(tmp_path.iterdir())
