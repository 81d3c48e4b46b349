"""Whole runs: presets, hindsight, images, fine-tuning, learning and the runner scripts."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import marl
from marl.algorithms import find_recipe
from marl.algorithms.base import Progress
from marl.envs import make_env
from marl.runs.planning import plan_run
from marl.training.collect import Collector
from tests.algorithms.actor_critic.helpers import build, episodes_for, learn, steps_of, weights
from tests.runs.helpers import small_run
from tests.samples import learner

TASKS = ["battle:2s3z", "game:two_step", "game:rendezvous", "sport:soccer", "sport:tennis"]


@pytest.mark.parametrize("alg", ["maddpg", "matd3", "masac", "pddpg"])
def test_every_preset_is_valid_with_and_without_memory(alg, tmp_path):
    for env in ["sport:half_field"] if alg == "pddpg" else TASKS:
        for number, preset in enumerate(find_recipe(alg).presets):
            asked = {"env": env, "alg": alg, "preset": preset, "recurrent": number % 2 == 0}
            settings = plan_run(asked, out=tmp_path / "run").settings()
            assert settings["preset"] == preset
            assert "window" not in settings


@pytest.mark.parametrize(("alg", "recurrent"), [("maddpg", True), ("masac", False)])
def test_hindsight_copies_are_stored_and_learnt_from(alg, recurrent):
    env = make_env("game:rendezvous", {"horizon": 8})
    recipe = find_recipe(alg)
    config = recipe.config(her=2, recurrent=recurrent, warmup_episodes=0, batch_size=16)
    algorithm = recipe.build(config, env.task, torch.device("cpu"))
    explorer = algorithm.explorer(Progress(), np.random.default_rng(0))
    metrics = learn(algorithm, Collector(env).play(explorer, np.arange(6)))
    assert len(algorithm.replay) > 12
    assert np.isfinite(metrics["actor_loss"])


def test_critics_learn_their_own_image_encoder():
    spec = replace(build("matd3", "continuous").spec, obs_dim=12, state_dim=36)
    spec = replace(spec, image=(2, 2, 3), state_is_obs=True)
    algorithm = learner("matd3", spec, warmup_episodes=0, recurrent=False, standardise=True)
    episodes = episodes_for(algorithm)
    episodes.obs = (episodes.obs * 100).astype(int).astype(np.uint8)
    before = weights(algorithm.critics.image)
    assert np.isfinite(learn(algorithm, episodes)["loss"])
    assert not torch.equal(weights(algorithm.critics.image), before)


def test_standardised_critics_ignore_the_inputs_units():
    losses = []
    for scale in (10, 1000):
        algorithm = build("maddpg", "continuous", standardise=True)
        episodes = episodes_for(algorithm)
        episodes.obs, episodes.state = scale * (episodes.obs + 3), scale * (episodes.state - 2)
        algorithm.calibrate(episodes)
        losses.append(algorithm.critic_loss(steps_of(algorithm, episodes)))
    torch.testing.assert_close(*losses)


def test_a_policy_can_be_trained_further_against_other_opponents(tmp_path):
    short = {"env.horizon": 20}
    first = small_run(
        tmp_path / "a", "maddpg", "sport:soccer", 120, short | {"env.opponent": "random"}
    )
    second = small_run(tmp_path / "b", "maddpg", "sport:soccer", 120, short, init_from=first)
    # The critics' head start outlasts so short a run.
    assert torch.equal(
        weights(marl.load_policy(first.path)), weights(marl.load_policy(second.path))
    )


@pytest.mark.parametrize(
    ("alg", "kind"),
    [
        ("maddpg", "discrete"),
        ("matd3", "continuous"),
        ("masac", "continuous"),
        ("pddpg", "parameterised"),
    ],
)
def test_each_agent_learns_the_action_that_pays_it(alg, kind):
    quick = {"lr": 0.01, "critic_lr": 0.02, "critic_head_start": 80, "updates_per_episode": 0.6}
    plain = {"recurrent": False, "previous_action": False, "gamma": 0.0, "rewards": "own"}
    cool = {"alpha": 0.01} if alg == "masac" else {}
    algorithm = build(
        alg, kind, batch_size=64, critic_hidden=32, central_critic=False, **quick, **plain, **cool
    )
    parts = [episodes_for(algorithm, seed) for seed in range(50)]
    episodes = parts[0].concatenate(parts)
    episodes.avail[:] = True
    wanted = np.array([1, 4, 2] if kind == "discrete" else [-0.5, 0.5, 0.0])
    played = episodes.actions if kind == "discrete" else episodes.actions[..., -1]
    episodes.agent_rewards = -np.abs(played - wanted).astype(np.float32)
    episodes.obs *= 0.01
    episodes.state *= 0.01
    learn(algorithm, episodes)
    actions = algorithm.policy.act(np.zeros((3, 11)))[0]
    np.testing.assert_allclose(actions if kind == "discrete" else actions[:, -1], wanted, atol=0.25)


@pytest.mark.parametrize(("sport", "words"), [("tennis", "scores"), ("soccer", "drawn")])
def test_the_runner_scripts_leave_curves_and_a_policy(sport, words, tmp_path, monkeypatch, capsys):
    script = Path(__file__).parents[3] / "runners" / f"maddpg_{sport}.py"
    monkeypatch.setattr(sys, "argv", [script.name, "--steps", "1", "--out", str(tmp_path)])
    runpy.run_path(str(script), run_name="__main__")
    assert words in capsys.readouterr().out
    assert (tmp_path / "curves.png").exists()
    assert marl.load_policy(tmp_path).spec.n_agents == 2
