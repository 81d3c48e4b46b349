"""Creation, movement and the enemy's choices."""

from collections import Counter

import numpy as np
import pytest

from marl.envs import make_env
from marl.envs.battle.units import KINDS
from tests.envs.battle.scenes import ATTACK, EAST, NORTH, STOP, WEST, Scene, distance, random_play


def spawned(name, count):
    env = make_env(f"battle:{name}")
    env.reset(np.arange(count))
    return env.units


def test_3m_starts_as_recorded():
    units = spawned("3m", 2000)
    points = np.stack([units["x"], units["y"]], axis=-1)
    assert np.allclose(points[:, :3], [[9, 15.3115], [9, 16], [9.6885, 16]])
    recorded = np.array([[22.859, 16.002], [22.859, 15.314], [23.548, 16.002]])
    apart = np.linalg.norm(points[:, 3:, None] - recorded, axis=-1)
    assert apart.min(axis=-1).max() < 0.12
    orders = Counter(map(tuple, apart.argmin(axis=-1).tolist()))
    assert set(orders) == {(0, 1, 2), (0, 2, 1), (1, 2, 0), (2, 1, 0)}
    assert min(orders.values()) > 430


def test_8m_starts_as_replayed():
    near, far = 0.6885, 0.75
    offsets = [(-far, far), (-near, 0), (0, -near), (0, 0), (0, near), (near, 0), (far, -far)]
    agents = spawned("8m", 50)[:, :8]
    assert np.allclose(np.stack([agents["x"] - 9, agents["y"] - 16], -1), [*offsets, (far, far)])


def test_2s3z_starts_as_replayed():
    agents = spawned("2s3z", 400)[:, :5]
    points = np.stack([agents["x"] - 9, agents["y"] - 16], axis=-1)
    fixed = [(0, -1.1885), (0, 0), (-0.752, 0.752), (0.752, 0.752)]
    assert np.allclose(points[:, :4], fixed, atol=2e-3)
    ways = [
        np.isclose(points[:, 4], p, atol=2e-3).all(-1) for p in [(0.941, -0.495), (0.919, -0.655)]
    ]
    assert (ways[0] ^ ways[1]).all()
    assert ways[0].mean() == pytest.approx(0.5, abs=0.1)


def test_an_attack_move_keeps_its_formation_as_recorded():
    env = make_env("battle:3m")
    env.reset(np.arange(1))
    for _ in range(5):
        env.step(np.full((1, 3), STOP), np.ones(1, bool))
    points = sorted(env.units[0, 3:][["y", "x"]].tolist())
    assert np.allclose(points, [(15.402, 17.234), (16.09, 17.234), (16.09, 17.923)], atol=0.005)


@pytest.mark.parametrize(
    ("race", "rare"), [("protoss", "colossus"), ("terran", "medivac"), ("zerg", "baneling")]
)
def test_v2_teams_follow_their_distribution(race, rare):
    by_name = np.array([KINDS.index(name) for name in KINDS])
    kinds = by_name[spawned(f"{race}_10_vs_11", 1500)["kind"]]
    counts = np.eye(len(KINDS), dtype=int)[kinds]
    allies, extra = counts[:, :10].sum(1), counts[:, 10:].sum(1) - counts[:, :10].sum(1)
    assert (np.diff(kinds[:, :10]) >= 0).all()
    assert sorted(allies.mean(0))[-3:] == pytest.approx([1, 4.5, 4.5], abs=0.15)
    assert allies.mean(0)[KINDS.index(rare)] == pytest.approx(1, abs=0.15)
    assert extra.min() == 0
    assert extra[:, KINDS.index(rare)].any() == (race == "protoss")


def test_v2_starts_are_half_surrounded_and_half_reflected():
    units = spawned("zerg_5_vs_5", 1000)
    x, y = units["x"], units["y"]
    surrounded = (np.hypot(x[:, :5] - 16, y[:, :5] - 16) < 3).all(axis=1)
    assert surrounded.mean() == pytest.approx(0.5, abs=0.05)
    mirror = abs(x[~surrounded, :5].mean(1) + x[~surrounded, 5:].mean(1) - 32)
    assert np.median(mirror) < 0.3
    assert x[~surrounded, :5].mean() == pytest.approx(7.7, abs=0.4)
    offsets = abs(x[surrounded, 5:] - 16), abs(y[surrounded, 5:] - 16)
    assert np.median(abs(offsets[0] - offsets[1])) < 0.8
    assert offsets[0].mean() == pytest.approx(9, abs=0.6)


def test_a_move_goes_at_the_units_speed_and_stops_at_the_wall():
    scene = Scene([("marine", 5, 5)], [("marine", 28, 28)]).run(8, NORTH)
    marine = scene.allies[0]
    assert (marine["x"], marine["y"]) == pytest.approx((5, 6.125))
    scene.run(40, WEST)
    assert marine["x"] == pytest.approx(2.375)


def test_walkers_shove_idle_friends_but_go_round_attackers():
    for action, moved in ((STOP, True), (ATTACK, False)):
        scene = Scene([("marine", 9, 16.1), ("marine", 10, 16)], [("marauder", 10, 21)])
        scene.disarm_enemies().run(24, EAST, action)
        walker, other = scene.allies
        assert (distance(other, {"x": 10, "y": 16}) > 0.1) == moved
        assert walker["x"] > 11


@pytest.mark.parametrize("places", [[0], [0, 1], [-1, 0, 1], [-1, 0, 1, 2, 3, 4, 5, 6, 7, 8]])
def test_a_zealot_goes_round_foes_in_a_row(places):
    wall = [("marine", 12, 16 + 0.7 * k) for k in places]
    scene = Scene([("zealot", 10, 16.2)], [*wall, ("marauder", 14, 16)]).disarm_enemies()
    target = scene.enemies[-1]
    scene.run(64, scene.attack(target))
    assert target["health"] < 125
    assert all(unit["x"] == 12 for unit in scene.enemies[:-1])


@pytest.mark.parametrize("north", [1, -1])
def test_a_back_row_marine_goes_round_the_nearer_end_of_the_front_row(north):
    row = [("marine", 12, 16 + 0.7 * k * north) for k in range(-3, 2)]
    scene = Scene([("marine", 11, 16 - 0.1 * north), *row], [("spine_crawler", 17.8, 16)])
    scene.disarm_enemies().enemies[0]["armour"] = 100
    scene.run(32, *[ATTACK] * 6)
    assert scene.allies[0]["planted"]
    assert (scene.allies[0]["y"] - 16) * north > 0.7


def test_a_walker_turns_back_where_a_wall_closes_the_nearer_way():
    wall = [("marine", 12, 2.4 + 0.7 * k) for k in range(5)]
    scene = Scene([("zealot", 10, 3.1)], [*wall, ("marauder", 14, 3.1)]).disarm_enemies()
    scene.run(90, scene.attack(scene.enemies[-1]))
    assert scene.enemies[-1]["health"] < 125


def test_friends_that_meet_head_on_pass_each_other():
    scene = Scene([("marine", 9, 16), ("marine", 9.7, 16)], [("marine", 28, 28)])
    scene.run(8, EAST, WEST)
    assert scene.allies[0]["x"] > scene.allies[1]["x"]


def test_a_fast_walker_does_not_hurry_a_slow_one():
    scene = Scene([("stalker", 9, 16), ("zealot", 10.1, 16)], [("marine", 28, 28)])
    scene.run(16, EAST, EAST)
    assert scene.allies[1]["x"] == pytest.approx(10.1 + 2.25)


def test_a_crowd_of_zerglings_does_not_sink_into_itself():
    env, apart = make_env("battle:corridor"), []
    for _, live in random_play(env, list(range(8)), limit=30):
        for units in env.units[live, 6:]:
            units = units[units["health"] > 0]
            apart.extend(distance(units[:, None], units)[np.triu_indices(len(units), 1)])
    close = np.array(apart)[np.array(apart) < 1]
    assert len(close) > 3000
    assert (close < 0.6).mean() < 0.03


def test_zerglings_take_the_ramp_and_a_colossus_the_cliff():
    keys = {"terrain": "plateau", "enemy_script": "hunt"}
    scene = Scene([("colossus", 20, 16)], [("zergling", 20, 8)], **keys)
    scene.enemies[0]["armour"] = 100
    scene.run(60, STOP)
    assert scene.enemies[0]["x"] > 26
    scene.run(70, STOP)
    assert scene.allies[0]["shield"] < 150
    assert scene.run(50, 3).allies[0]["y"] < 11


@pytest.mark.parametrize(
    "name", ["corridor", "2c_vs_64zg", "so_many_baneling", "MMM2", "zerg_64_vs_64"]
)
def test_units_stay_on_open_ground_and_within_their_limits(name):
    env = make_env(f"battle:{name}")
    for step, _ in random_play(env, [0, 1, 2], limit=60):
        units = env.units[env.units["health"] > 0]
        cells = units["layer"], units["x"].astype(int), units["y"].astype(int)
        assert env.worlds[0]["pathable"][cells].all()
        assert (units["health"] <= units["max_health"]).all()
        assert ((units["shield"] >= 0) & (units["energy"] >= 0)).all()
        assert np.isfinite(step.obs).all()


def test_an_enemy_keeps_its_target_until_another_agent_targets_it():
    scene = Scene([("marauder", 11, 16), ("marauder", 10, 18)], [("marauder", 15, 16)]).run(8)
    (near, far), enemy = scene.allies, scene.enemies[0]
    assert enemy["target"] == scene.slot(near)
    scene.run(32, STOP, ATTACK)
    assert enemy["target"] == scene.slot(far)
    scene.run(8, STOP, STOP)
    assert enemy["target"] == scene.slot(far)


def test_an_enemy_looks_round_twice_a_second():
    waits = []
    for seed in range(40):
        scene = Scene([("marine", 10, 16)], [("marine", 15, 16)], seed)
        while scene.enemies[0]["target"] < 0:
            scene.run(1)
        waits.append(scene.env.battles["loop"][0])
    assert set(waits) == set(range(1, 9))


def test_an_enemy_prefers_an_agent_that_fights_to_a_nearer_one_that_does_not():
    enemies = [("marauder", 15, 16), ("marauder", 10, 23)]
    scene = Scene([("marauder", 12, 16), ("marauder", 10, 17)], enemies).run(8)
    assert scene.enemies[0]["target"] == scene.slot(scene.allies[0])
    scene.run(8, STOP, scene.attack(scene.enemies[1]))
    assert scene.enemies[0]["target"] == scene.slot(scene.allies[1])


def test_a_medivac_always_counts_as_a_threat():
    scene = Scene([("marauder", 12, 16), ("medivac", 10, 16)], [("marine", 15, 16)]).run(20)
    assert scene.allies[0]["health"] == 125
    assert scene.allies[1]["health"] < 150


def test_an_enemy_hit_from_beyond_its_scan_answers_and_calls_its_neighbours():
    enemies = [("zealot", 17, 16), ("zealot", 20, 16), ("zealot", 27, 16)]
    scene = Scene([("stalker", 10, 16)], enemies).run(20)
    assert [unit["x"] for unit in scene.enemies] == [17, 20, 27]
    scene.run(20, scene.attack(scene.enemies[0]))
    assert [unit["target"] for unit in scene.enemies] == [0, 0, -1]


def test_an_enemy_stands_through_its_backswing_before_it_gives_chase():
    scene = Scene([("marine", 10, 16)], [("marine", 15.7, 16)])
    while scene.allies[0]["health"] == 45:
        scene.run(1)
    assert scene.run(10, WEST).enemies[0]["x"] == 15.7
    assert scene.run(4, WEST).enemies[0]["x"] < 15.7


def test_an_enemy_medivac_heals_the_worst_hurt_first():
    enemies = [("medivac", 25, 25), ("marine", 24, 24), ("marauder", 27, 24)]
    scene = Scene([("marine", 4, 4)], enemies)
    scene.enemies[1]["health"], scene.enemies[2]["health"] = 30, 50
    scene.run(16)
    assert [unit["health"] for unit in scene.enemies[1:]] == [30, 59]


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("2s3z", 0.7, 1), ("5m_vs_6m", 0, 0.1), ("2c_vs_64zg", 0, 0.1), ("corridor", 0, 0.1)],
)
def test_the_heuristic_wins_and_loses_where_it_does_in_the_game(name, low, high):
    env = make_env(f"battle:{name}")
    env.use_heuristic()
    step, active = env.reset(np.arange(100)), np.ones(100, bool)
    while active.any():
        step = env.step(np.zeros(step.alive.shape, int), active)
        active &= ~(step.terminated | step.truncated)
    assert low <= step.won.mean() <= high
