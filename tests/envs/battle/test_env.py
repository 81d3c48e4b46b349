"""The simulator's promises as an environment."""

import copy
import zlib
from pathlib import Path

import numpy as np
import pytest

from marl.common.errors import UserError
from marl.common.files import dump_yaml, parse_yaml
from marl.envs import make_env
from tests.envs.battle.scenes import ATTACK, STOP, Scene, random_play

MAPS = Path(__file__).parents[3] / "configs" / "maps"
SMALL = {
    "allies": [{"unit": "marine", "at": [9, 16]}],
    "enemies": [{"unit": "zealot", "at": [20, 16]}],
}


def history(env, seeds, row):
    return [
        (step.snapshot[row].tobytes(), step.obs[row].tobytes(), float(step.reward[row]))
        for step, active in random_play(env, seeds)
        if active[row]
    ]


@pytest.mark.parametrize("name", ["3m", "MMM2", "2m_vs_1z", "zerg_5_vs_5", "protoss_7_vs_9"])
def test_an_episode_depends_only_on_its_seed_and_actions(name):
    env = make_env(f"battle:{name}")
    alone = history(env, [7], 0)
    assert history(env, [1, 2, 7, 3], 2) == alone
    assert history(env, [7, 9, 4, 5], 0) == alone
    assert history(env, [8], 0) != alone


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2s3z", 3565782703),
        ("MMM2", 1992025132),
        ("corridor", 3785783559),
        ("2c_vs_64zg", 338142783),
        ("zerg_10_vs_10", 1023069758),
    ],
)
def test_episodes_change_only_with_the_revision(name, expected):
    """After a deliberate change to the rules, raise engine.REVISION and renew these checksums."""
    env = make_env(f"battle:{name}")
    env.use_heuristic()
    step, active, checksum = env.reset(np.arange(4)), np.ones(4, bool), 0
    while active.any():
        step = env.step(np.full(step.alive.shape, STOP), active)
        checksum = zlib.crc32(step.snapshot, checksum)
        active = active & ~(step.terminated | step.truncated)
    assert (env.versions["battle"], checksum) == ("4", expected)


def test_threads_change_nothing():
    seeds = list(range(101))
    with make_env("battle:MMM2", {"threads": 3}) as shared:
        plays = random_play(make_env("battle:MMM2"), seeds, 20), random_play(shared, seeds, 20)
        for (one, _), (many, _) in zip(*plays, strict=True):
            assert np.array_equal(one.obs, many.obs)
            assert np.array_equal(one.snapshot, many.snapshot)
            assert np.array_equal(one.reward, many.reward)
        assert len(shared._shares) == 3


@pytest.mark.parametrize("name", ["2s3z", "MMM", "terran_10_vs_11"])
def test_snapshots_decode_to_the_same_bits(name):
    env = make_env(f"battle:{name}")
    steps = [copy.deepcopy(step) for step, _ in random_play(env, [0, 1, 2])]
    decoded = env.codec.decode(np.concatenate([step.snapshot for step in steps]))
    for field, ours in zip(("obs", "state", "avail", "alive"), decoded, strict=True):
        assert ours.tobytes() == np.concatenate([getattr(s, field) for s in steps]).tobytes()
    assert env.codec.snapshot_bytes == 24 * env.units.shape[1]
    with pytest.raises(ValueError, match="uint8 snapshots"):
        env.codec.decode(steps[0].snapshot[:, 1:])


def test_inactive_battles_are_untouched_and_bad_actions_change_nothing():
    env = make_env("battle:3m")
    with pytest.raises(UserError, match="Call reset"):
        env.step(np.ones((2, 3), int), np.ones(2, bool))
    step = env.reset(np.arange(2))
    before, state = env.units.copy(), step.state.copy()
    for action in (0, ATTACK, -1, 99):
        with pytest.raises(UserError, match=f"Agent 2 of battle 1 cannot take action {action}"):
            env.step(np.array([[1, 1, 1], [1, 1, action]]), np.ones(2, bool))
    for actions in (np.ones((2, 4), int), np.ones((2, 3))):
        with pytest.raises(UserError, match="integer actions"):
            env.step(actions, np.ones(2, bool))
    assert (env.units == before).all()
    step = env.step(np.array([[4, 4, 4], [99, 0, -5]]), np.array([True, False]))
    assert (env.units[1] == before[1]).all()
    assert (step.state == state).all(axis=1).tolist() == [False, True]


def test_a_time_out_is_truncated_and_final():
    scene = Scene([("marine", 4, 4)], [("marine", 28, 28)], episode_limit=3).run(3)
    assert (scene.step.truncated[0], scene.step.terminated[0]) == (True, False)
    assert scene.step.alive.all()
    with pytest.raises(UserError, match="has ended"):
        scene.run(1)


def test_roles_are_unit_types_on_fixed_maps_only():
    assert make_env("battle:MMM").spec.roles == (0, 0, 1, 1, 1, 1, 1, 1, 1, 2)
    assert make_env("battle:terran_5_vs_5").spec.roles == ()


@pytest.mark.parametrize(
    ("options", "victory", "defeat"),
    [
        ({}, 20, 0),
        ({"reward_scale_rate": 5}, 5, 0),
        ({"reward_scale": False, "reward_win": 7, "reward_death_value": 2}, 45 + 2 + 7, 0),
        ({"reward_scale": False, "reward_defeat": -3}, 255, -3),
        ({"reward_scale": False, "reward_sparse": True}, 1, -1),
        ({"reward_sparse": True, "reward_win": 25}, 20 / (45 + 10 + 25), -0.25),
        (
            {"reward_scale": False, "reward_only_positive": False, "reward_negative_scale": 0.2},
            255,
            -0.2 * (45 + 10),
        ),
    ],
)
def test_returns_under_each_reward_option(options, victory, defeat):
    for action, expected in ((ATTACK, victory), (STOP, defeat)):
        scene, total = Scene([("marine", 10, 16)], [("marine", 14, 16)], options=options), 0.0
        if action == ATTACK:
            scene.disarm_enemies()
        while not scene.step.terminated[0]:
            total += scene.run(1, action).step.reward[0]
        assert total == pytest.approx(expected)
        assert scene.step.won[0] == (action == ATTACK)


def test_other_options_take_effect():
    env = make_env("battle:3m", {"state_last_action": False, "step_mul": 16, "move_amount": 0.5})
    env.reset(np.arange(1))
    step = env.step(np.array([[3, 1, 1]]), np.ones(1, bool))
    assert step.state.shape == (1, 48 - 27)
    assert env.units["y"][0, 0] == pytest.approx(15.3115 - 0.5)
    assert env.units["x"][0, 3:].mean() == pytest.approx(23.23 - 17 * 2.25 / 16, abs=0.05)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("2s3x", {}, "Did you mean '2s3z'"),
        ("zerg_5_vs_0", {}, "1 to 64 units"),
        ("zerg_5_vs_65", {}, "1 to 64 units"),
        ("3m", {"reward_wins": 1}, "env.reward_win'"),
        ("3m", {"step_mul": 0}, "env.step_mul"),
        ("3m", {"reward_scale_rate": 0}, "env.reward_scale_rate"),
        ("3m", {"reward_sparse": True, "reward_defeat": -5}, "reward_defeat has no effect"),
        ("3m", {"reward_sparse": True, "reward_scale": False, "reward_win": 5}, "win has no"),
        ("3m", {"reward_negative_scale": 1}, "no effect while env.reward_only_positive is true"),
        ("3m", {"reward_scale": False, "reward_scale_rate": 5}, "scale_rate has no effect"),
        ("3m", {"map": SMALL}, "belongs to a YAML map"),
        ("absent.yaml", {}, "Cannot read absent.yaml"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(UserError, match=message):
        make_env(f"battle:{name}", options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"terain": "open"}, "Did you mean 'terrain'"),
        ({"terrain": "coridor"}, "Did you mean 'corridor'"),
        ({"terrain": "..\n.."}, "32 rows"),
        ({"terrain": "\n".join(["x" * 32] * 32)}, "Row 1"),
        ({"allies": []}, "allies"),
        ({"allies": [{"unit": "marin", "at": [9, 9]}]}, "Did you mean 'marine'"),
        ({"allies": [{"unit": "marine"}]}, "allies.0.at is required"),
        ({"allies": [{"unit": "marine", "at": [1, 9]}]}, "cannot stand"),
        ({"allies": [{"unit": "medivac", "at": [9, 9]}]}, "no weapon"),
        ({"allies": [{"unit": "spine_crawler", "at": [9, 9]}]}, "cannot be an agent"),
        ({"enemies": [{"unit": "marine", "count": 40, "at": [9, 9]}] * 2}, "limit is 64"),
        ({"enemy_script": "hunt", "attack_point": [9, 9]}, "attack_point needs"),
        ({"attack_point": [0, 16]}, "attack_point is .* a closed cell"),
        ({"attack_point": [16, 3], "terrain": "band"}, "attack_point is .* a closed cell"),
    ],
)
def test_mistakes_in_a_map_are_named(change, message, tmp_path):
    (tmp_path / "my map.yaml").write_text(dump_yaml(SMALL | change))
    with pytest.raises(UserError, match=rf"my map\.yaml: .*{message}"):
        make_env(f"battle:{tmp_path / 'my map.yaml'}")


@pytest.mark.parametrize("example", sorted(MAPS.glob("*.yaml")), ids=lambda path: path.stem)
def test_options_repeat_a_yaml_map_and_notice_an_edit(example, tmp_path):
    path = tmp_path / example.name
    path.write_bytes(b"\xef\xbb\xbf" + example.read_bytes().replace(b"\n", b"\r\n"))
    env = make_env(f"battle:{path}")
    options = parse_yaml(dump_yaml(dict(env.options)), "config.yaml")
    assert make_env(f"battle:{path}", options).options == env.options
    path.write_text(example.read_text().replace("episode_limit: 1", "episode_limit: 2"))
    with pytest.raises(UserError, match="differs in episode_limit"):
        make_env(f"battle:{path}", options)
    path.unlink()
    assert history(make_env(f"battle:{path}", options), [3], 0) == history(env, [3], 0)
    assert env.units["health"][0, : env.spec.n_agents].sum() == 0  # the enemy found its way


def test_a_drawn_terrain_has_north_at_the_top():
    drawing = "\n".join(["#" * 32] * 10 + ["." * 32] * 22)
    env = make_env("battle:drawn.yaml", {"map": SMALL | {"terrain": drawing}})
    assert np.flatnonzero(env.worlds[0]["pathable"][0, 9]).tolist() == list(range(2, 22))


@pytest.mark.parametrize("name", ["1c3s5z", "MMM", "bane_vs_bane", "2s_vs_1sc", "zerg_5_vs_5"])
def test_pictures_show_both_teams_and_follow_the_battle(name):
    env = make_env(f"battle:{name}")
    env.use_heuristic()
    frames = [env.render(1) for _ in random_play(env, [0, 1], limit=9)]
    assert {(frame.shape, frame.dtype.name) for frame in frames} == {(frames[0].shape, "uint8")}
    field = frames[0][60:].astype(int)
    blueness = field[..., 2] - field[..., 0]
    assert blueness.max() > 150
    assert blueness.min() < -150
    assert not np.array_equal(frames[0], frames[-1])
