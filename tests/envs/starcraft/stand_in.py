"""A stand-in for the upstream packages, with their documented quirks and none of their combat.

Agent 0 decides the battle: moving east wins it and moving west loses it. The "game" is a
sleeping process. Each line of `$SC2PATH/script` makes one later call go wrong, and every launch
is written to `$SC2PATH/launches`.
"""

import os
import random
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from marl.envs.battle.maps import map_data

WIN, LOSE = 4, 5


def _folder():
    return Path(os.environ["SC2PATH"])


def _next_mishap(*kinds):
    script = _folder() / "script"
    lines = script.read_text().split() if script.exists() else []
    if lines and lines[0] in kinds:
        script.write_text("\n".join(lines[1:]))
        return lines[0]
    return None


class StarCraft2Env:
    def __init__(
        self,
        map_name="8m",
        seed=None,
        difficulty="7",
        game_version=None,
        heuristic_ai=False,
        obs_timestep_number=False,
        replay_dir="",
        replay_prefix="",
    ):
        assert isinstance(difficulty, str)
        self.sizes = map_data()["smac"].get(map_name)
        self.map_file, self.heuristic_ai, self.extra = map_name, heuristic_ai, obs_timestep_number
        self.replay_dir, self.replay_prefix = replay_dir, replay_prefix
        self.reward_win, self.reward_death_value, self.max_reward = 200, 10, 230
        self.timeouts = self.force_restarts = self._episode_count = 0
        self.enemy_health, self._process = 45, None

    def _launch(self):
        if not (_folder() / "Maps" / "SMAC_Maps" / f"{self.map_file}.SC2Map").exists():
            raise ValueError(f"Map {self.map_file} not found.")
        if not (_folder() / "Versions").exists():
            raise FileNotFoundError("Versions")
        try:
            self._process = subprocess.Popen([_folder() / "Versions/Base75689/SC2_x64"])
        except OSError:
            raise ConnectionError("Failed to launch") from None
        version = SimpleNamespace(game_version="4.10.0.75689")
        self._controller = SimpleNamespace(ping=lambda: version)
        with open(_folder() / "launches", "a") as file:
            print(self._process.pid, file=file)

    def full_restart(self):
        self.close()
        self._launch()
        self.force_restarts += 1

    def reset(self):
        unit = SimpleNamespace(health_max=self.enemy_health, shield_max=0)
        self.enemies = dict.fromkeys(range(self.sizes["n_enemies"]), unit)
        if self._episode_count == 0:
            self._launch()
            self.max_reward += self.enemy_health * len(self.enemies)
        if _next_mishap("crash_in_reset"):
            self.full_restart()
        self.t = 0
        return self.get_obs(), self.get_state()

    def step(self, actions):
        if self.heuristic_ai:
            actions[0] = WIN
        for mask, action in zip(self.get_avail_actions(), actions, strict=True):
            assert mask[action], f"Agent cannot perform action {action}"
        match _next_mishap("crash", "hang", "die") if self.t == 1 else None:
            case "crash":
                self.full_restart()
                return 0, True, {}
            case "hang":
                time.sleep(600)
            case "die":
                os._exit(1)
        self.t += 1
        won, decided = actions[0] == WIN, actions[0] in (WIN, LOSE)
        ended = decided or self.t == self.sizes["episode_limit"]
        self.timeouts += ended and not decided
        self._episode_count += ended
        total = self.reward_win + (self.reward_death_value + self.enemy_health) * len(self.enemies)
        info = {"battle_won": won, "dead_allies": 1, "dead_enemies": won * len(self.enemies)}
        return won * 20 * total / self.max_reward, ended, info

    def get_avail_actions(self):
        """The last agent dies in the first step."""
        attacks = [0] * (self.sizes["n_actions"] - 6)
        masks = [[0, 1, 1, 1, 1, 1, *attacks] for _ in range(self.sizes["n_agents"])]
        return [*masks[:-1], [1, 0, 0, 0, 0, 0, *attacks]] if self.t else masks

    def get_obs(self):
        return [np.ones(self.sizes["obs_size"] + self.extra)] * self.sizes["n_agents"]

    def get_state(self):
        return np.full(self.sizes["state_size"], self.t, np.float32)

    def get_env_info(self):
        return {"obs_shape": self.sizes["obs_size"], "episode_limit": self.sizes["episode_limit"]}

    def save_replay(self):
        assert self._process.poll() is None
        Path(self.replay_dir).mkdir(parents=True, exist_ok=True)
        Path(self.replay_dir, f"{self.replay_prefix}_same-second.SC2Replay").touch()

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()


class _Distribution:
    def __init__(self, inner=None):
        self.rng, self.inner = np.random.default_rng(), inner

    def generate(self):
        return [self.rng.random(), *(self.inner.generate() if self.inner else [random.random()])]


class _Env2(StarCraft2Env):
    def get_obs(self):
        rows = np.array(super().get_obs())
        rows[:, :3] = self.drawn
        rows[:, 4] = self.obs_enemies.all()  # the wipe
        rows[:, 5] = self.unit_sight_range(0)
        if self.prob_obs_enemy == 1:
            self.obs_enemies[0] = 0
        elif not self.obs_enemies.any():
            self.obs_enemies[:] = np.eye(*self.obs_enemies.shape)  # agent j spots enemy j
        return list(rows)

    def unit_sight_range(self, agent_id):
        return 9

    def get_obs_move_feats_size(self):
        return 4

    def get_obs_enemy_feats_size(self):
        return self.sizes["n_enemies"], 8


class StarCraftCapabilityEnvWrapper:
    def __init__(self, *, capability_config, use_unit_ranges=False, obs_own_pos=False, **kwargs):
        assert use_unit_ranges and obs_own_pos and "smac" not in sys.modules
        assert "env_key" not in capability_config["team_gen"]
        capability_config["team_gen"]["env_key"] = "team_gen"
        for key in ("min_attack_range", "conic_fov", "action_mask"):
            del kwargs[key]
        prob_obs_enemy = kwargs.pop("prob_obs_enemy")
        self.env = _Env2(**kwargs)
        self.env.prob_obs_enemy = prob_obs_enemy
        race, config = kwargs["map_name"].removeprefix("10gen_"), capability_config
        self.env.sizes = map_data()["smacv2"][
            f"{race}_{config['n_units']}_vs_{config['n_enemies']}"
        ]
        self.env.map_file = "32x32_flat"
        self.env_key_to_distribution_map = {"team_gen": _Distribution(_Distribution())}

    def reset(self):
        self.env.drawn = self.env_key_to_distribution_map["team_gen"].generate()
        self.env.enemy_health = 40 + int(100 * self.env.drawn[0])
        self.env.obs_enemies = np.zeros((self.env.sizes["n_enemies"], self.env.sizes["n_agents"]))
        first = self.env.reset()
        if _next_mishap("bad_spawn"):
            self.reset()
            return None
        return first

    def seed(self):
        raise NotImplementedError

    def __getattr__(self, name):
        return getattr(self.env, name)
