"""Small environments as users write them, some with mistakes on request."""

import ctypes
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl import Goals


class Walk(ParallelEnv):
    """Two agents that are paid their action and twice their action, for `length` steps.

    `fault` strikes `right_1` at step `at`, in episodes whose seed is at least `from_seed`.
    """

    metadata: ClassVar = {"name": "walk"}

    def __init__(self, length=6, fault=None, at=3, from_seed=100, noise="own", render_mode=None):
        self.possible_agents = ["left_0", "right_1"]
        self.length, self.render_mode, self.noise = length, render_mode, noise
        self.fault, self.at, self.from_seed = fault, at, from_seed
        self.resets = 0

    def observation_space(self, agent):
        return spaces.Box(-np.inf, np.inf, (3,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.t, self.episode_seed = self.possible_agents[:], 0, seed
        self.rng = np.random.default_rng(None if self.noise == "unseeded" else seed)
        self.resets += 1
        return self.observe(), {agent: {} for agent in self.agents}

    def draw(self):
        if self.noise == "global":
            return random.random() + np.random.rand()
        if self.noise == "torch":
            return __import__("torch").rand(()).item()
        return self.resets if self.noise == "remembered" else self.rng.random()

    def observe(self):
        return {agent: np.array([1, self.t, self.draw()]) for agent in self.possible_agents}

    def step(self, actions):
        self.t += 1
        obs, over = self.observe(), self.t >= self.length
        rewards = {"left_0": actions["left_0"], "right_1": 2 * actions["right_1"]}
        infos = {agent: {"scored": actions["left_0"] == 2} for agent in obs}
        if self.t == self.at and self.episode_seed >= self.from_seed:
            self.go_wrong(obs, rewards, infos)
        self.agents = [] if over else self.agents
        return obs, rewards, dict.fromkeys(rewards, False), dict.fromkeys(rewards, over), infos

    def go_wrong(self, obs, rewards, infos):
        match self.fault:
            case "nan":
                obs["right_1"][2] = np.nan
            case "infinite_reward":
                rewards["right_1"] = np.inf
            case "text_reward":
                rewards["right_1"] = "1"
            case "misnamed_reward":
                rewards["right"] = rewards.pop("right_1")
            case "shape":
                obs["right_1"] = np.zeros(4)
            case "broadcastable":
                obs["right_1"] = np.zeros(1)
            case "missing":
                del obs["right_1"]
            case "empty_mask":
                infos["right_1"]["action_mask"] = np.zeros(3)
            case "short_mask":
                infos["right_1"]["action_mask"] = np.ones(2)
            case "raise":
                raise KeyError("lost my keys")
            case "exit":
                os._exit(7)
            case "segfault":
                ctypes.string_at(0)
            case "hang":
                time.sleep(600)

    def render(self):
        return np.full((4, 5, 3), self.t, np.uint8) if self.render_mode == "rgb_array" else None


class Spawner(Walk):
    """Launches a program, writes down the two process ids, and blocks while holding the GIL."""

    def __init__(self, note):
        super().__init__()
        self.note = Path(note)

    def go_wrong(self, obs, rewards, infos):
        child = subprocess.Popen(["sleep", "600"])
        self.note.with_suffix(".new").write_text(
            f"{os.getpid()} {child.pid} {'torch' in sys.modules}"
        )
        self.note.with_suffix(".new").rename(self.note)
        ctypes.PyDLL(None).sleep(600)


class Visitors(Walk):
    """`right_1` is in play from step 2 to step 4. The mask is inside a Dict observation."""

    max_cycles = 6

    def observation_space(self, agent):
        parts = spaces.Tuple((spaces.Discrete(3, start=-1), spaces.MultiBinary(2)))
        return spaces.Dict(observation=parts, action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3, start=10)

    def reset(self, seed=None, options=None):
        self.agents, self.t = ["left_0"], 0
        return self.observe(), {}

    def observe(self):
        view = {"observation": (0, np.array([0, 1])), "action_mask": np.array([0, 1, 1])}
        return dict.fromkeys(self.agents, view)

    def step(self, actions):
        assert list(actions) == self.agents
        self.t += 1
        self.agents = self.agents + ["right_1"] * (self.t == 2)
        obs = self.observe()
        left = {agent: agent == "right_1" and self.t == 4 for agent in obs}
        self.agents = [agent for agent in obs if not left[agent] and self.t < 6]
        return obs, dict(actions), left, dict.fromkeys(obs, self.t == 6), {}


class Shows(gymnasium.Env):
    """Shows one fixed observation and remembers the last action."""

    max_steps = 3

    def __init__(self, space=None, value=0, actions=None):
        self.observation_space, self.value = space or spaces.Discrete(2), value
        self.action_space = actions or spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return self.value, {}

    def step(self, action):
        assert self.action_space.contains(action)
        Shows.last_action = action
        return self.value, 1.0, False, False, {}


class Corridor(gymnasium.Env):
    """Walk to a goal cell, in the style of Gymnasium-Robotics."""

    max_steps = 8

    def __init__(self, ends=True, bonus=0.0):
        cell = spaces.Box(0, 4, (1,))
        self.observation_space = spaces.Dict(
            observation=cell, achieved_goal=cell, desired_goal=cell
        )
        self.action_space, self.ends, self.bonus = spaces.Discrete(2), ends, bonus

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.wanted = 0, self.np_random.integers(1, 5)
        return self.observe(), {}

    def observe(self):
        at, wanted = np.float32([self.at]), np.float32([self.wanted])
        return {"observation": 4 - at, "achieved_goal": at, "desired_goal": wanted}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 0.0 if np.array_equal(achieved_goal, desired_goal) else -1.0  # not for batches

    def step(self, action):
        self.at = min(4, max(0, self.at + 2 * action - 1))
        reward = self.compute_reward(self.at, self.wanted, {})
        info = {"is_success": reward == 0}
        return self.observe(), reward + self.bonus, self.ends and reward == 0, False, info


class ClockGoals(Goals):
    ends_on_success = False

    def success(self, achieved, goal):
        return (achieved == goal).all(axis=-1)

    def reward(self, achieved, goal):
        return self.success(achieved, goal).astype(np.float32)

    def rewrite(self, obs, state, goal):
        return obs.copy(), state.copy()


class WalkWithGoals(Walk):
    goals = ClockGoals()

    def achieved_goal(self):
        return [self.t]

    def desired_goal(self):
        return [4]


class Skirmish:
    """SMAC's interface. Agent 1 dies at step 2, and agent 0 wins by playing action 2."""

    def get_env_info(self):
        return {"episode_limit": 4}

    def reset(self):
        self.t = 0

    def get_obs(self):
        return [np.ones(2), np.ones(2) * (self.t < 2)]

    def get_state(self):
        return np.array([self.t, 5.0, 6.0])

    def get_avail_actions(self):
        return [[0, 1, 1], [0, 1, 1] if self.t < 2 else [1, 0, 0]]

    def step(self, actions):
        self.t += 1
        won = actions[0] == 2
        return 3.0, won or self.t == 4, {"battle_won": won}
