import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import marl
from marl.cli.main import app
from marl.envs.battle import engine
from marl.tools import film
from marl.tools.watch import record, replay


@pytest.mark.parametrize(
    ("env", "policy", "options"),
    [
        ("battle:3m", "heuristic", {}),
        ("game:rendezvous", "random", {"env.horizon": 5}),
        ("sport:tennis", "random", {"env.horizon": 5}),
        ("sport:soccer", "heuristic", {"env.horizon": 5}),
        ("sport:half_field", "random", {"env.horizon": 5}),
        ("pettingzoo:mpe2.simple_spread_v4", "random", {"env.max_cycles": 3}),
    ],
)
def test_a_recording_replays_exactly(tmp_path, env, policy, options):
    if env.startswith("pettingzoo"):
        pytest.importorskip("mpe2")
    played = record(policy, tmp_path / "a.gif", env, options, episodes=2, seed=3)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == sum(len(episode.rewards) + 1 for episode in played)
    replay(tmp_path / "a.trajectory.json", tmp_path / "b.gif")
    assert (tmp_path / "a.gif").read_bytes() == (tmp_path / "b.gif").read_bytes()


def test_the_command_shows_the_episodes_that_evaluate_scores(tmp_path):
    run = marl.train("game:rendezvous", "iql", steps=50, out=tmp_path / "run", quiet=True)
    arguments = ["watch", str(run.path), "--episodes", "2", "--out", str(tmp_path / "new/a.gif")]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    saved = json.loads((tmp_path / "new/a.trajectory.json").read_text())
    scores = [episode["score"] for episode in saved["episodes"]]
    assert scores == marl.evaluate(run, episodes=2).returns


@pytest.mark.parametrize(
    "change",
    [
        lambda episode: {"seed": episode["seed"] + 1},
        lambda episode: {"actions": episode["actions"][:-1]},
        lambda episode: {"actions": (np.array(episode["actions"]) + 1000).tolist()},
        lambda episode: {"actions": [[1], "x"]},
        lambda episode: {"rewards": [9.0] * len(episode["rewards"])},
    ],
)
def test_a_changed_trajectory_is_refused(tmp_path, change):
    record("random", tmp_path / "a.gif", "game:rendezvous", {"env.horizon": 4})
    path = tmp_path / "a.trajectory.json"
    content = json.loads(path.read_text())
    content["episodes"][0] |= change(content["episodes"][0])
    path.write_text(json.dumps(content))
    with pytest.raises(marl.UserError, match="does not replay"):
        replay(path, tmp_path / "b.gif")
    assert not (tmp_path / "b.gif").exists()


def test_a_battle_of_the_release_is_not_drawn_under_todays_rules(tmp_path):
    path = Path(__file__).parents[1] / "formats" / "v1" / "vdn_2s3z.trajectory.json"
    both = f"battle revision 3, and today's is {engine.REVISION}.*record the policy again"
    with pytest.raises(marl.UserError, match=both):
        replay(path, tmp_path / "a.gif")
    assert not (tmp_path / "a.gif").exists()


def test_a_battle_is_drawn_as_it_was_after_the_rules_change(tmp_path, monkeypatch, caplog):
    record("heuristic", tmp_path / "a.gif", "battle:2m_vs_1z", {"env.step_mul": 64}, episodes=2)
    path = tmp_path / "a.trajectory.json"
    monkeypatch.setattr(engine, "REVISION", "later")
    monkeypatch.setattr(engine, "play", None)
    replay(path, tmp_path / "b.gif")
    assert (tmp_path / "a.gif").read_bytes() == (tmp_path / "b.gif").read_bytes()
    assert "stored frames" in caplog.text

    content = json.loads(path.read_text())
    content["frames"][1]["scene"]["bodies"][0][3] = 1e30
    path.write_text(json.dumps(content))
    with pytest.raises(marl.UserError, match=r"Frame 1 .* is damaged"):
        replay(path, tmp_path / "c.gif")


def test_long_films_are_thinned_but_keep_their_endings(monkeypatch):
    monkeypatch.setattr(film, "MAX_FRAMES", 10)
    reel = film.Film()
    for step in filter(reel.wants, range(37)):
        reel.add(np.zeros((4, 4, 3), np.uint8), 0, step)
    reel.add(np.zeros((4, 4, 3), np.uint8), 0, 37, last=True)
    assert [frame.step for frame in reel.frames] == [0, 8, 16, 24, 32, 37]
