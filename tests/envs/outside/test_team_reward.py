import pytest

import marl
from marl.envs import make_env
from tests.envs.outside.inputs import Base
from tests.envs.outside.playing import play
from tests.envs.outside.toys import Skirmish


def test_summing_a_reward_that_is_already_the_teams_changes_nothing_and_warns():
    env = make_env(Skirmish, {"team_reward": "sum"})
    assert play(env, [0])[1].reward.tolist() == [3]
    assert any(note.startswith("Warning") and "team_reward=sum" in note for note in env.notes)
    assert not any("team_reward" in note for note in make_env(Skirmish).notes)


class Dilemma(Base):
    """Action 1 earns an agent 1 and costs the other 3, so only selfish agents take it."""

    def step(self, actions):
        a, b = actions.values()
        return self.obs(), {"player_0": a - 3 * b, "player_1": b - 3 * a}, True, False, {}


REPLAY = {"warmup_steps": 0, "warmup_episodes": 32, "batch_size": 32, "updates_per_step": 0.25}


@pytest.mark.parametrize(
    ("alg", "settings"),
    [
        ("iql", REPLAY | {"policy_tau": 1}),
        ("maddpg", REPLAY | {"critic_lr": 0.01}),
        ("ippo", {"epochs": 4}),
        ("mappo", {"epochs": 4}),
    ],
)
def test_with_none_each_agent_learns_from_its_own_reward(tmp_path, alg, settings):
    settings = settings | {"env.team_reward": "none", "n_envs": 32, "lr": 0.003, "eval_episodes": 8}
    run = marl.train(Dilemma, alg, steps=320, out=tmp_path, settings=settings, quiet=True)
    assert run.mean_return == -2
