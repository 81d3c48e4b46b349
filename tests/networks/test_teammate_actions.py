import numpy as np
import pytest
import torch

from marl import UserError
from marl.data.batch import Batch
from marl.envs import make_env
from marl.networks.actors import PolicyActor
from marl.training.collect import Collector
from tests.samples import learner, perturb


def test_an_agent_sees_the_last_actions_of_the_teammates_in_sight_and_no_others():
    spec = make_env("battle:3m").spec
    agent = learner("vdn", spec, teammate_actions=True).online["agents"].standard
    allies, obs = spec.entities[2], torch.zeros(1, 3, spec.obs_dim)
    obs[0, 1, allies.start + allies.width] = obs[0, 2, allies.start] = 1  # 1 sees 2, and 2 sees 0
    previous = torch.eye(spec.n_actions)[None, [4, 5, 6]]
    shown = agent.prepare(obs, previous, None)[1].view(3, 3, -1)
    assert shown.nonzero().tolist() == [[0, 0, 4], [1, 0, 5], [1, 2, 6], [2, 0, 6], [2, 1, 4]]


def test_playing_and_training_see_the_same():
    env = make_env("battle:3m")
    vdn = learner("vdn", env.spec, teammate_actions=True)
    perturb(vdn.policy, 0.5)
    episodes = Collector(env).play(PolicyActor(vdn.policy), np.arange(2))
    batch = Batch.from_episodes(episodes, env.task)
    greedy = vdn.greedy(vdn.outputs(batch), batch)
    assert torch.equal(greedy[batch.is_step], batch.actions[batch.is_step])


def test_it_is_refused_where_rows_are_not_in_slot_order():
    with pytest.raises(UserError, match="sort_units=false"):
        learner("vdn", make_env("battle:3m").spec, teammate_actions=True, sort_units=True)
