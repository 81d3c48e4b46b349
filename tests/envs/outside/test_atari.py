"""Atari games through the real ale-py, and Double DQN on them."""

import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from PIL import Image

import marl
from marl.data.replay import Replay, frame_bytes
from marl.envs import make_env
from marl.networks.actors import RandomActor
from marl.tools.watch import record
from marl.training.collect import Collector
from tests.runs.helpers import outcome

pytest.importorskip("ale_py")
pytest.importorskip("cv2")


@pytest.fixture(scope="module")
def played():
    """Two games, of which the second is played by a copy that has been used before."""
    env = make_env("atari:Qbert", {"time_limit": 150})
    env.max_batch = 1
    actor = RandomActor(env.spec.actions, np.random.default_rng(0))
    return env, Collector(env).play(actor, np.array([3, 4]))


def test_a_game_is_gymnasiums_own_with_its_points_unclipped(played):
    _, games = played
    raw = FrameStackObservation(AtariPreprocessing(gymnasium.make("ALE/Qbert-v5", frameskip=1)), 4)
    first = raw.reset(seed=4)[0]
    screens, rewards, *_ = zip(*map(raw.step, games.actions[1, :, 0]), strict=True)

    expected = np.moveaxis([first, *screens], 1, -1).reshape(151, -1)
    assert games.obs.dtype == np.uint8 and (games.obs[1, :, 0] == expected).all()
    assert games.reward[1].tolist() == list(rewards) and max(rewards) > 1
    assert games.truncated[:, -1].all() and not games.terminated.any()


def test_only_the_last_life_ends_a_game():
    env = make_env("atari:Breakout")
    step, lives = env.reset(np.array([0])), []
    while not step.terminated[0]:
        step = env.step(np.array([[1]]), np.array([True]))  # serve, and never move
        lives.append(env._games[0].unwrapped.ale.lives())
    assert set(lives) == {5, 4, 3, 2, 1, 0} and lives.count(0) == 1 and not step.truncated[0]


def test_replay_keeps_each_screen_once_and_gives_back_the_stacks_that_were_seen(played):
    env, games = played
    replay = Replay(env.task, max_episodes=2)
    replay.add(games, {"place": np.arange(2 * 151).reshape(2, 151)[:, :-1]})
    screens = replay.state_dict()["columns"]["obs"]
    assert screens.shape == (302, 1, 84 * 84) and screens.dtype == np.uint8
    assert 84 * 84 < frame_bytes(env.task) < 7700

    batch = replay.sample_windows(np.random.default_rng(0), 60, length=6, overhang=True)
    starts = batch.extra["place"][batch.first].tolist()
    assert 151 in starts  # where the rows before are another game's
    seen = games.obs.reshape(302, 1, -1)
    expected = [seen[at : at + n + 1] for at, n in zip(starts, batch.lengths, strict=True)]
    assert (batch.obs.numpy() == np.concatenate(expected)).all()


def test_dqn_resumes_exactly_and_can_be_filmed(tmp_path):
    settings = {"env.time_limit": 10, "n_envs": 1, "eval_episodes": 1, "hidden": 8}
    settings |= {"warmup_steps": 0, "updates_per_step": 0.1, "batch_size": 2, "target_period": 2}
    settings |= {"schedule_steps": 30, "epsilon_anneal": 15, "eval_every": 20}
    for name, steps in ("whole", 30), ("broken", 20), ("broken", 30):
        marl.train("atari:Pong", "dqn", steps=steps, out=tmp_path / name, settings=settings)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")
    weights = marl.load_policy(tmp_path / "whole").parameters()
    shapes = [tuple(weight.shape) for weight in weights if weight.ndim > 1]
    assert shapes == [(32, 4, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3), (8, 3136), (6, 8)]

    record(str(tmp_path / "whole"), tmp_path / "pong.gif")
    with Image.open(tmp_path / "pong.gif") as film:
        assert (film.n_frames, film.width) == (11, 320)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("atari:pong", {}, "Did you mean 'Pong'"),
        ("atari:PongNoFrameskip-v4", {}, "atari:Pong --set env.repeat_action_probability=0"),
        ("atari:Pong", {"time_limit": 10**6}, "env.time_limit"),
        ("atari:Pong", {"noops_max": 0}, "env.noop_max"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(name, options, message):
    with pytest.raises(marl.UserError, match=message):
        make_env(name, options)


@pytest.mark.parametrize("module", ["ale_py", "cv2"])
def test_a_missing_package_names_the_extra(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(marl.UserError, match=r"\[atari\]"):
        make_env("atari:Pong")
