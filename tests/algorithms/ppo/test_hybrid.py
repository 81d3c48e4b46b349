"""Choices and numbers in one action."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

import marl
from marl.common.spec import ActionSpec
from marl.rl.distributions import Hybrid
from tests.envs.outside.inputs import Base

SPEC = ActionSpec(choices=(3, 2), n_continuous=2)
AVAIL = torch.tensor([1, 0, 1, 1, 1, 1, 0], dtype=torch.bool)
OUTPUTS = torch.tensor([math.log(3), 9, 0, 0, 0, 0, 5])


def test_an_actions_probability_is_that_of_its_choices_times_that_of_its_numbers():
    action = torch.tensor([1, 0, 0, 0, 1, 0.5, 0])
    log_prob, _ = Hybrid(SPEC, std=0.5)(OUTPUTS, AVAIL, action)
    density = math.exp(-0.5) / (0.5 * math.sqrt(2 * math.pi))
    assert log_prob.exp().item() == pytest.approx(0.75 * 0.5 * density)


def test_draws_follow_the_softmax_and_leave_out_what_is_masked():
    rows, rng = (4000, -1), np.random.default_rng(0)
    drawn = Hybrid(SPEC, std=0.1).sample(OUTPUTS.expand(rows), AVAIL.expand(rows), rng)
    assert drawn.mean(0).tolist() == pytest.approx([0.75, 0, 0.25, 0.5, 0.5, 0, 0], abs=0.03)
    assert not drawn[:, ~AVAIL].any() and drawn[:, 5].std().item() == pytest.approx(0.1, rel=0.1)


class Mixed(Base):
    """One agent must name the cue, and the other set its dial to it."""

    def action_space(self, agent):
        return spaces.Discrete(2) if agent == "player_0" else spaces.Box(0, 1, ())

    def step(self, actions):
        pay = (actions["player_0"] == self.cue) - abs(actions["player_1"] - self.cue)
        return self.obs(), float(pay), True, False, {}


def test_a_discrete_and_a_continuous_agent_learn_together(tmp_path):
    settings = {"n_envs": 32, "lr": 0.01, "epochs": 4, "recurrent": False, "eval_episodes": 8}
    run = marl.train(Mixed, "mappo", steps=640, out=tmp_path, settings=settings, quiet=True)
    assert run.mean_return > 0.9
    actions, _ = marl.load_policy(tmp_path).act([[0, 1], [0, 1]], [[1, 1, 0], [1, 0, 1]])
    assert actions[0].tolist() == [0, 1, 0] and actions[1, 2] > 0.8
