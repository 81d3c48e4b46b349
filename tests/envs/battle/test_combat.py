"""Known answers for weapons, damage, healing and regeneration."""

import numpy as np
import pytest

from tests.envs.battle.scenes import ATTACK, EAST, STOP, WEST, Scene, distance


def duel(attacker, victim, apart):
    scene = Scene([(attacker, 10, 16)], [(victim, 10 + apart, 16)]).disarm_enemies()
    scene.allies[0]["facing_x"], scene.allies[0]["facing_y"] = 1, 0
    scene.enemies[0]["health_regen"] = 0
    return scene, scene.allies[0], scene.enemies[0]


@pytest.mark.parametrize(
    ("attacker", "victim", "apart", "health", "shield"),
    [
        ("marine", "marine", 4, 45 - 6, 0),
        ("marine", "marauder", 4, 125 - (6 - 1), 0),
        ("marauder", "marine", 4, 45 - 10, 0),
        ("marauder", "marauder", 4, 125 - (10 + 10 - 1), 0),
        ("marauder", "medivac", 4, 150, 0),
        ("stalker", "stalker", 4, 80, 80 - (13 + 5)),
        ("zealot", "marauder", 1.1, 125 - 2 * (8 - 1), 0),
        ("colossus", "marauder", 4, 125 - 2 * (10 - 1), 0),
        ("colossus", "marine", 4, 45 - 2 * (10 + 5), 0),
        ("baneling", "spine_crawler", 1.4, 300 - (80 - 2), 0),
    ],
)
def test_damage_of_one_attack(attacker, victim, apart, health, shield):
    allies = [(attacker, 10, 16), ("marine", 3, 3)]
    scene = Scene(allies, [(victim, 10 + apart, 16), ("marine", 28, 28)]).disarm_enemies()
    target = scene.enemies[0]
    scene.allies[0]["facing_x"], scene.allies[0]["facing_y"], target["health_regen"] = 1, 0, 0
    scene.run(14 if attacker == "colossus" else 12, scene.attack(target))
    assert (target["health"], target["shield"]) == (health, shield)


def test_armour_applies_to_what_passes_the_shield():
    scene, _, zealot = duel("marine", "zealot", 4)
    zealot["shield"] = 2
    scene.run(4, ATTACK)
    assert (zealot["health"], zealot["shield"]) == (100 - (6 - 2 - 1), 0)


def test_a_strike_does_at_least_half_a_point():
    scene, _, victim = duel("marine", "marine", 4)
    victim["armour"] = 20
    scene.run(4, ATTACK)
    assert victim["health"] == 44.5


def test_a_marine_fires_as_often_as_in_the_recording():
    scene, _, victim = duel("marine", "marine", 4)
    victim["health"] = victim["max_health"] = 1e4
    hits = scene.hit_loops(victim, 3000, ATTACK)
    assert hits[0] == 2
    assert set(np.diff(hits)) <= {12, 13, 14, 15, 16}
    assert np.diff(hits).mean() == pytest.approx(14.28, abs=0.2)


def test_turning_round_delays_the_first_shot():
    scene, marine, victim = duel("marine", "marine", 4)
    marine["facing_x"] = -1
    assert scene.hit_loops(victim, 8, ATTACK) == [4]


def test_an_attacker_walks_until_the_edges_are_in_range():
    scene, marine, victim = duel("marine", "marine", 8)
    scene.run(30, ATTACK)
    assert 5.75 - 2.25 / 16 < distance(marine, victim) <= 5.75


def test_a_new_order_cancels_the_wind_up_at_no_cost():
    scene, stalker, victim = duel("stalker", "marine", 4)
    scene.run(3, ATTACK).run(12, STOP)
    assert (victim["health"], stalker["cooldown"]) == (45, 0)


def test_a_missile_takes_time_and_lands_after_its_owner_leaves():
    scene, _, victim = duel("stalker", "marine", 6)
    assert scene.hit_loops(victim, 4, ATTACK) == []
    assert scene.hit_loops(victim, 10, WEST) == [4]  # 5.6 to its edge at 18.75 a second


def test_a_zealot_that_walks_off_loses_its_second_strike():
    scene, _, victim = duel("zealot", "marine", 0.9)
    assert scene.hit_loops(victim, 12, ATTACK) == [1, 6]
    scene, _, victim = duel("zealot", "marine", 0.9)
    scene.run(2, ATTACK).run(10, WEST)
    assert victim["health"] == 45 - 8


def test_shields_return_after_ten_seconds_at_two_a_second():
    scene, _, zealot = duel("marine", "zealot", 4)
    scene.run(2, ATTACK).run(159, STOP)
    assert zealot["shield"] == 44
    scene.run(33, STOP)
    assert zealot["shield"] == pytest.approx(48, abs=0.13)


def test_only_zerg_regain_health():
    scene = Scene([("zergling", 5, 5), ("marine", 5, 9)], [("marine", 28, 28)])
    scene.units["health"][:2] = 10
    scene.run(160)
    assert [unit["health"] for unit in scene.allies] == pytest.approx([12.734, 10])


@pytest.mark.parametrize("killed", [False, True])
def test_a_baneling_splashes_foes_on_the_ground_however_it_dies(killed):
    enemies = [("marine", 10.9, 16), ("marine", 12.5, 16), ("marine", 10, 18.7), ("medivac", 9, 15)]
    scene = Scene([("baneling", 10, 16), ("zergling", 9, 17)], enemies).disarm_enemies()
    scene.enemies[3]["energy"] = 0
    if killed:
        scene.allies[0]["health"], scene.enemies[0]["hits_planes"] = 1, 3
        scene.enemies[0]["cooldown"] = 0
    scene.run(6, STOP if killed else scene.attack(scene.enemies[0]))
    assert [unit["health"] for unit in scene.allies] == [0, 35]
    assert [unit["health"] for unit in scene.enemies] == [10, 10, 45, 150]


def test_a_colossus_burns_a_line_across_its_shot():
    enemies = [("marine", 15, 16), ("marine", 15, 17.2), ("marine", 16, 16), ("marine", 15, 14)]
    scene = Scene([("colossus", 10, 16)], enemies).disarm_enemies()
    scene.run(20, scene.attack(scene.enemies[0]))
    assert [unit["health"] for unit in scene.enemies] == [15, 15, 45, 45]


def test_a_colossus_fires_without_an_order_and_without_stopping():
    scene, colossus, victim = duel("colossus", "marauder", 4)
    assert len(scene.hit_loops(victim, 40, EAST)) >= 2
    assert victim["health"] == 125 - 4 * (10 - 1)
    assert colossus["x"] == pytest.approx(10 + 40 * 2.25 / 16)


def test_a_hydralisk_strikes_faster_at_arms_length():
    gaps = []
    for apart in (1.4, 4):
        scene, _, victim = duel("hydralisk", "marine", apart)
        victim["health"] = victim["max_health"] = 1e4
        gaps.append(np.diff(scene.hit_loops(victim, 1500, ATTACK)).mean())
    assert gaps == pytest.approx([0.75 * 16 + 0.5, 0.825 * 16 + 0.5], abs=0.25)


def test_the_enemys_hydralisks_and_medivacs_have_later_bodies():
    allies, enemies = ([("hydralisk", x, 5), ("medivac", x, 9)] for x in (5, 25))
    scene = Scene(allies, enemies)
    assert [team[0]["health"] for team in (scene.allies, scene.enemies)] == [80, 90]
    assert [team[1]["speed"] * 16 for team in (scene.allies, scene.enemies)] == [2.75, 2.5]
    assert scene.step.state[0, 12 + 5 * (scene.slot(scene.enemies[0]) - 2)] == 1


def test_healing_trades_energy_for_health_and_stops_at_full():
    scene = Scene([("medivac", 5, 5), ("marine", 7, 5)], [("marine", 28, 28)])
    medivac, marine = scene.allies
    marine["health"], medivac["energy"] = 20, 50
    scene.run(16, ATTACK + scene.slot(marine))
    assert marine["health"] == 29
    assert medivac["energy"] == pytest.approx(50 - 9 * 0.33 + 0.5625)
    scene.run(64, ATTACK + scene.slot(marine))
    assert marine["health"] == 45
    assert medivac["energy"] == pytest.approx(50 - 25 * 0.33 + 5 * 0.5625)


def test_agents_do_nothing_unless_ordered():
    scene = Scene([("marine", 10, 16)], [("marine", 14, 16)]).run(40, STOP).run(8, EAST)
    assert scene.allies[0]["health"] < 45
    assert scene.enemies[0]["health"] == 45
