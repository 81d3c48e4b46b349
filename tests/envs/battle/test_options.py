"""What agents see under the options that papers use."""

import numpy as np
import pytest

from marl.envs import make_env
from tests.envs.battle.scenes import ATTACK, EAST, NORTH, STOP, Scene, random_play

EVERYTHING = {
    **dict.fromkeys(("obs_last_action", "obs_timestep_number", "state_timestep_number"), True),
    **{"prob_obs_enemy": 0.3, "action_mask": False, "sight_range": 7.5},
}


def rows(scene, group):
    """[N, rows, width] of the latest observation."""
    (g,) = (g for g in scene.env.spec.entities if g.name == group)
    return scene.step.obs[0, :, g.start : g.end].reshape(-1, g.count, g.width)


def test_sight_hides_and_scales_but_leaves_the_mask():
    enemies = [("marine", 13, 16), ("marine", 15, 16)]
    scene = Scene([("marine", 10, 16)], enemies, options={"sight_range": 4})
    near, far = (scene.attack(enemy) - ATTACK for enemy in scene.enemies)
    assert rows(scene, "enemies")[0, near].tolist() == [1, 0.75, 0.75, 0, 1]
    assert not rows(scene, "enemies")[0, far].any()
    assert scene.step.avail[0, 0, ATTACK:].all()


def test_only_the_spotter_sees_an_enemy_until_the_spotter_dies():
    allies = [("marine", 10, 16), ("marine", 6.5, 16)]
    scene = Scene(allies, [("marine", 18, 16)], options={"prob_obs_enemy": 0}).disarm_enemies()
    first, second = map(scene.slot, scene.allies)
    scene.run(20, NORTH, EAST)
    assert rows(scene, "enemies")[first].any() and not rows(scene, "enemies")[second].any()
    scene.allies[0]["health"] = 0
    assert rows(scene.run(1), "enemies")[second].any()


def test_each_other_agent_sees_a_spotted_enemy_with_the_given_probability():
    env = make_env("battle:27m_vs_30m", {"prob_obs_enemy": 0.25, "sight_range": 40})
    seen = env.reset(np.arange(200)).obs[..., 5 : 4 + 30 * 5 : 5] > 0  # [B, N, E]
    assert seen.any(axis=1).all()
    assert seen.mean(axis=(0, 2)) == pytest.approx(np.full(27, (1 + 26 * 0.25) / 27), abs=0.05)
    later = env.step(np.full((200, 27), STOP), np.ones(200, bool))
    assert (seen == (later.obs[..., 5 : 4 + 30 * 5 : 5] > 0)).all()


def test_without_the_mask_an_attack_out_of_range_leaves_the_last_order_standing():
    scene = Scene([("marine", 10, 16)], [("marine", 18, 16)], options={"action_mask": False})
    assert scene.step.avail[0, 0, ATTACK] and rows(scene, "enemies")[0, 0, 0] == 0
    scene.run(1, NORTH).run(7, ATTACK)
    assert (scene.allies[0]["x"], scene.allies[0]["y"]) == (10, 16 + 8 * 2.25 / 16)


def test_a_teammates_row_ends_with_its_last_action():
    allies = [("marine", 10, 16), ("marine", 12, 16)]
    scene = Scene(allies, [("marine", 28, 28)], options={"obs_last_action": True})
    assert rows(scene, "allies").shape == (2, 1, 5 + 7) and not rows(scene, "allies")[..., 5:].any()
    scene.run(1, NORTH, EAST)
    assert (rows(scene, "allies")[:, 0, 5:] == np.eye(7)[[EAST, NORTH]]).all()


@pytest.mark.parametrize(("name", "padding"), [("MMM", [0]), ("terran_5_vs_5", [])])
def test_the_time_comes_last_for_the_dead_too(name, padding):
    plain = make_env(f"battle:{name}")
    timed = make_env(f"battle:{name}", {"obs_timestep_number": True, "state_timestep_number": True})
    for t, ((a, _), (b, _)) in enumerate(
        zip(*(random_play(e, [1]) for e in (plain, timed)), strict=True)
    ):
        time = t / plain.spec.horizon
        assert np.allclose(b.obs[0], [[*row, *padding, time] for row in a.obs[0]])
        assert np.allclose(b.state[0], [*a.state[0], time])
    assert not b.alive.all()
    assert timed.spec.healer_flag == plain.spec.healer_flag


@pytest.mark.parametrize("name", ["MMM2", "terran_7_vs_4", "zerg_64_vs_64"])
def test_snapshots_decode_exactly_under_every_option(name):
    env, frames, snapshots = make_env(f"battle:{name}", EVERYTHING), [], []
    for step, _ in random_play(env, [0, 1], limit=25):
        frames.append([field.copy() for field in (step.obs, step.state, step.avail, step.alive)])
        snapshots.append(step.snapshot.copy())
    decoded = make_env(f"battle:{name}", EVERYTHING).codec.decode(np.concatenate(snapshots))
    for ours, played in zip(decoded, zip(*frames, strict=True), strict=True):
        np.testing.assert_array_equal(ours, np.concatenate(played))


def test_a_smaller_enemy_is_part_of_the_agents_team():
    env = make_env("battle:protoss_7_vs_3")
    env.reset(np.arange(300))
    counts = np.eye(16, dtype=int)[env.units["kind"]]
    assert (counts[:, 7:].sum(axis=1) <= counts[:, :7].sum(axis=1)).all()
    assert env.spec.n_actions == 6 + 3
