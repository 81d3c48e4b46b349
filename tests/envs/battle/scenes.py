"""Small battles that the tests set up by hand, and random play."""

import numpy as np

from marl.envs.battle.env import BattleEnv

STOP, NORTH, SOUTH, EAST, WEST, ATTACK = 1, 2, 3, 4, 5, 6


class Scene:
    """One battle that advances a game loop at a time. Units are given as (type, x, y)."""

    def __init__(self, allies, enemies, seed=0, options=None, **keys):
        groups = {
            key: [{"unit": unit, "at": [x, y]} for unit, x, y in team]
            for key, team in (("allies", allies), ("enemies", enemies))
        }
        content = {"enemy_script": "hold", "episode_limit": 5000} | groups | keys
        self.env = BattleEnv("scene.yaml", {"map": content, "step_mul": 1} | (options or {}))
        self.step = self.env.reset(np.array([seed]))
        self.units = self.env.units[0]
        self.allies = [self._at(x, y) for _, x, y in allies]
        self.enemies = [self._at(x, y) for _, x, y in enemies]

    def _at(self, x, y):
        return self.units[self.slot({"x": x, "y": y})]

    def slot(self, unit):
        return int(np.hypot(self.units["x"] - unit["x"], self.units["y"] - unit["y"]).argmin())

    def attack(self, enemy):
        return ATTACK + self.slot(enemy) - len(self.allies)

    def disarm_enemies(self):
        for enemy in self.enemies:
            enemy["hits_planes"], enemy["target"], enemy["winding"] = 0, -1, 0
        for ally in self.allies:
            ally["health"], ally["shield"] = ally["max_health"], ally["max_shield"]
        self.units["shot_target"] = -1
        return self

    def run(self, loops, *actions):
        """Repeat the allies' actions, in the order they were listed, whatever the masks say."""
        row = np.full((1, len(self.allies)), STOP)
        for ally, action in zip(self.allies, actions, strict=False):
            row[0, self.slot(ally)] = action
        for _ in range(loops):
            self.step.avail[:] = True
            self.step = self.env.step(row, np.ones(1, bool))
        return self

    def hit_loops(self, victim, loops, *actions):
        """The loops, counted from 1, at which the victim's health and shield fell."""
        hits = []
        for loop in range(1, loops + 1):
            before = victim["health"] + victim["shield"]
            self.run(1, *actions)
            if victim["health"] + victim["shield"] < before:
                hits.append(loop)
        return hits


def distance(a, b):
    return np.hypot(a["x"] - b["x"], a["y"] - b["y"])


def random_play(env, seeds, limit=None):
    """Yield each Step and the rows it is live for. An episode's actions follow from its seed."""
    rngs = [np.random.default_rng(seed) for seed in seeds]
    step, active = env.reset(np.array(seeds)), np.ones(len(seeds), bool)
    yield step, active
    for _ in range(limit or env.spec.horizon):
        noise = np.stack([1 + rng.random(step.avail.shape[1:]) for rng in rngs])
        step = env.step((noise * step.avail).argmax(axis=-1), active)
        yield step, active
        active = active & ~(step.terminated | step.truncated)
        if not active.any():
            return
