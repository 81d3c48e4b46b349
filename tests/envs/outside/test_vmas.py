"""What the real VMAS package does."""

import numpy as np
import pytest
import torch

from marl import UserError
from marl.common.spec import ActionSpec
from marl.envs import make_env
from tests.envs.outside.playing import assert_same, play

FOOTBALL = "vmas:football"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (FOOTBALL, {}, "no time limit.*env.time_limit"),
        (FOOTBALL, {"time_limit": 2, "max_steps": 3}, "already 2. Set only env.time_limit"),
        ("vmas:footbal", {}, "Did you mean 'football'"),
        (FOOTBALL, {"time_limit": 2, "n_blue_agent": 2}, "Did you mean 'env.n_blue_agents'"),
        (FOOTBALL, {"time_limit": 2, "ai_red_agents": False}, "agent_blue, agent_red"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(name, options, message):
    with pytest.raises(UserError, match=message):
        make_env(name, options)


@pytest.mark.parametrize(
    ("options", "agents", "obs_dim", "actions"),
    [
        ({}, 3, 56, ActionSpec((9,))),
        ({"n_blue_agents": 2, "n_red_agents": 2, "dict_obs": True}, 2, 40, ActionSpec((9,))),
        ({"enable_shooting": True}, 3, 57, ActionSpec((81,))),
        ({"multidiscrete_actions": True}, 3, 56, ActionSpec((3, 3))),
        ({"continuous_actions": True}, 3, 56, ActionSpec(n_continuous=2)),
        ({"ai_red_agents": False, "team": "agent_red"}, 3, 56, ActionSpec((9,))),
    ],
)
def test_football_plays_to_its_limit(options, agents, obs_dim, actions):
    env = make_env(FOOTBALL, options | {"max_steps": 2})
    last = play(env, [0, 1], action=1)[2]
    assert (env.spec.n_agents, env.spec.obs_dim, env.spec.actions) == (agents, obs_dim, actions)
    assert last.truncated.all() and not last.terminated.any() and not last.won.any()


def test_goals_are_wins_and_losses_and_finished_copies_are_left_alone():
    env = make_env(FOOTBALL, {"time_limit": 5, "dense_reward": False})
    env.reset(np.arange(3))
    ball = env._world.scenario.ball
    for row, x in ((0, 1.56), (1, -1.56)):
        ball.set_pos(torch.tensor([x, 0.0]), batch_index=row)
    step = env.step(np.zeros((3, 3), int), np.ones(3, bool))
    assert step.reward.tolist() == [100, -100, 0] and step.terminated.tolist() == [1, 1, 0]
    assert step.won.tolist() == [1, 0, 0] and env.options["win_key"] == "sparse_reward"
    seen = step.obs.copy()
    step = env.step(np.ones((3, 3), int), ~step.terminated)
    assert (step.obs[:2] == seen[:2]).all() and (step.obs[2] != seen[2]).any()


def test_another_instance_between_steps_changes_nothing():
    options = {"time_limit": 3, "ai_strength": 0.5}  # imprecise opponents draw at every step
    env, other = make_env(FOOTBALL, options), make_env(FOOTBALL, options)
    alone, step_alone = play(env, [1, 2]), env.step

    def step_after_the_other(actions, active):
        other.reset(np.array([7]))
        return step_alone(actions, active)

    env.step, before = step_after_the_other, torch.get_rng_state()
    assert_same(play(env, [1, 2]), alone)
    assert torch.equal(torch.get_rng_state(), before)
    assert (env.reset(np.array([3, 4])).obs != alone[0].obs).any()


SCENARIO = """
from vmas.simulator.core import Agent, World
from vmas.simulator.scenario import BaseScenario

class Scenario(BaseScenario):
    def make_world(self, batch_dim, device, duel=False):
        world, self.duel = World(batch_dim, device), duel
        for name in ("a_0", "a_1"):
            world.add_agent(Agent(name, collide=False))
        return world

    def reset_world_at(self, env_index=None):
        pass

    def observation(self, agent):
        return agent.state.pos

    def reward(self, agent):
        first, second = self.world.agents
        own = (first if self.duel else agent).state.vel[:, 0] > 0
        return (~own if self.duel and agent is second else own).float()

    def info(self, agent):
        return {"is_success": agent.state.vel[:, 0] > 0, "pay": self.reward(agent)}
"""


def test_all_must_succeed_opponents_are_refused_and_infos_become_figures(tmp_path):
    (tmp_path / "right.py").write_text(SCENARIO)
    name, options = f"vmas:{tmp_path}/right.py", {"time_limit": 1}
    last = play(make_env(name, options), list(range(64)))[1]
    assert (last.won == (last.reward == 1)).all() and {0.5, 1} <= set(last.reward)
    assert (last.stats["pay_sum"] == last.reward).all()
    last = play(make_env(name, options | {"win_rule": "any"}), list(range(64)))[1]
    assert (last.won == (last.reward > 0)).all()
    with pytest.raises(UserError, match="compete for a fixed 1"):
        make_env(name, options | {"duel": True})
