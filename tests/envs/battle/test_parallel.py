import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import marl
from marl.common.spec import ActionSpec, EnvSpec, Step
from marl.envs import make_env, task_names
from marl.envs.parallel import BuiltInParallelEnv

NAMES = [f"{family}:{task}" for family in ("game", "sport") for task in task_names(family)]
NAMES = [name for name in NAMES if name != "game:matrix"]  # it needs a payoff
NAMES += ["battle:3m", "battle:MMM", "battle:protoss_5_vs_5"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_pettingzoo_accepts_it(name):
    parallel_api_test(marl.parallel_env(name), num_cycles=200)
    parallel_seed_test(lambda: marl.parallel_env(name), num_cycles=50)


def test_it_shows_what_the_batched_environment_does():
    env = marl.parallel_env("battle:3m", render_mode="rgb_array", reward_defeat=-73)
    batched = make_env("battle:3m", {"reward_defeat": -73})
    first, infos = env.reset(seed=4)
    step = batched.reset(np.random.default_rng(4).integers(2**31, size=1))
    kept = step.obs[0, 1].copy()
    while env.agents:
        actions = {agent: np.flatnonzero(info["action_mask"])[-1] for agent, info in infos.items()}
        obs, rewards, terminated, _, infos = env.step(actions)
        step = batched.step(np.array([list(actions.values())]), np.ones(1, bool))
        assert np.array_equal(np.stack(list(obs.values())), step.obs[0])
        assert np.array_equal(env.state(), step.state[0])
        assert set(rewards.values()) == {step.reward[0].item()}
    assert all(terminated.values())
    assert infos["agent_0"]["won"] == step.won[0]
    assert infos["agent_0"]["dead_allies"] == step.stats["dead_allies"][0]
    assert np.array_equal(first["agent_1"], kept)
    assert np.array_equal(env.render(), batched.render(0))


def test_an_unavailable_action_is_replaced_and_reported():
    env = marl.parallel_env("battle:3m")
    env.reset(seed=0)
    infos = env.step({"agent_0": 6, "agent_1": 0, "agent_2": 4})[-1]
    assert [info["action_replaced"] for info in infos.values()] == [True, True, False]
    assert env.state()[21:].reshape(3, 9).argmax(axis=1).tolist() == [1, 1, 4]


class TwoChoices:
    spec = EnvSpec(n_agents=1, state_dim=1, actions=ActionSpec(choices=(2, 3)))

    def reset(self, seeds):
        zeros, false = np.zeros((1, 1, 1), np.float32), np.zeros(1, bool)
        avail = np.array([[[True, True, False, True, False]]])
        return Step(zeros, zeros[0], avail, ~false[None], zeros[0, 0], false, false)

    def step(self, actions, active):
        self.taken = actions.tolist()
        return self.reset(None)


def test_each_of_several_choices_has_its_own_mask():
    inner = TwoChoices()
    env = BuiltInParallelEnv(inner, "two", None)
    mask = env.reset()[1]["agent_0"]["action_mask"]
    assert env.action_space("agent_0").sample(mask)[1] == 1
    env.step({"agent_0": [1, 2]})
    assert inner.taken == [[[1, 1]]]


def test_misuse_is_named():
    with pytest.raises(marl.UserError, match="built-in"):
        marl.parallel_env("smac:3m")
    env = marl.parallel_env("battle:2m_vs_1z")
    with pytest.raises(marl.UserError, match="reset"):
        env.step({})
    for seed in (-1, 0.5):
        with pytest.raises(marl.UserError, match="seed must be"):
            env.reset(seed=seed)
    env.reset()
    with pytest.raises(marl.UserError, match="takes a dictionary"):
        env.step([1, 1])
    with pytest.raises(marl.UserError, match="agent_2"):
        env.step({"agent_0": 1, "agent_1": 1, "agent_2": 1})
    with pytest.raises(marl.UserError, match="no action for agent_1"):
        env.step({"agent_0": 1})
    for action in (7, -1, 1.5, [1, 1], "stop"):
        with pytest.raises(marl.UserError, match="is not in Discrete"):
            env.step({"agent_0": 1, "agent_1": action})
