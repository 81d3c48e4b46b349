import numpy as np
import pytest
import torch

from marl.common.spec import TargetLayout
from marl.data.batch import Batch
from marl.envs import make_env
from marl.networks.actors import RandomActor
from marl.networks.agent import AgentNetwork
from marl.networks.config import NetworkConfig
from marl.networks.sorting import plain_sort_units, sort_units
from marl.training.collect import Collector


def frames(name):
    env = make_env(f"battle:{name}")
    actor = RandomActor(env.spec.actions, np.random.default_rng(0))
    return env.spec, Batch.from_episodes(Collector(env).play(actor, np.arange(2)), env.task)


@pytest.mark.parametrize("sort", [sort_units, plain_sort_units])
def test_sorting_by_hand(sort):
    layout = TargetLayout(1, 3, 2, first_action=1, teammate_width=2, healer_flag=11)
    view = [9, 10, 0.25, 11, 0, 12, 0.5, 20, 0.75, 21, 0.5]  # enemies 10-12, teammates 20-21
    obs = torch.tensor([[[*view, 0], [*view, 1], [*view, 0]]])
    previous = torch.eye(4)[None, [3, 1, 0]]

    obs, previous, places = sort(obs, previous, layout)

    assert obs[0, 0].tolist() == [9, 10, 0.25, 12, 0.5, 11, 0, 21, 0.5, 20, 0.75, 0]
    # Agent 1 heals: agent 2 is nearest to it, then agent 0, and it comes last itself.
    assert places[0].tolist() == [[0, 1, 3, 2], [0, 2, 3, 1], [0, 1, 3, 2]]
    assert previous[0].argmax(dim=-1).tolist() == [2, 2, 0]


@pytest.mark.parametrize("name", ["2s_vs_1sc", "5m_vs_6m", "MMM2", "terran_4_vs_6", "zerg_1_vs_2"])
def test_the_compiled_sort_equals_the_plain_one(name):
    spec, batch = frames(name)
    arguments = (batch.obs, batch.previous_actions, spec.targets)
    torch.testing.assert_close(sort_units(*arguments), plain_sort_units(*arguments), rtol=0, atol=0)
    if name == "MMM2":
        assert batch.obs[0, :, spec.targets.healer_flag].tolist() == [0] * 9 + [1]


def test_renumbering_the_enemies_only_renumbers_the_utilities():
    torch.manual_seed(0)
    spec = make_env("battle:5m_vs_6m").spec
    network = AgentNetwork(NetworkConfig(sort_units=True, score_targets=True), spec)
    obs, order = torch.rand(7, 5, spec.obs_dim), torch.tensor([3, 0, 5, 1, 2, 4])
    actions = torch.cat([torch.arange(6), 6 + order])
    shuffled = obs.clone()
    shuffled[..., 4:34] = obs[..., 4:34].unflatten(-1, (6, 5))[..., order, :].flatten(-2)
    previous, memory = torch.eye(12)[torch.randint(12, (7, 5))], torch.randn(7, 5, 64)

    q = network.step(obs, previous, memory)[0]

    assert torch.equal(network.step(shuffled, previous[..., actions], memory)[0], q[..., actions])
