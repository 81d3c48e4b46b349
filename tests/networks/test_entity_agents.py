from dataclasses import replace

import pytest
import torch

import marl
from marl.envs import make_env
from marl.networks.agents import build_agent, find_agent
from tests.samples import SPEC

every_agent = pytest.mark.parametrize("name", ["hpn", "attention"])


def built(name, map_name, **settings):
    torch.manual_seed(0)
    spec = make_env(f"battle:{map_name}").spec
    return build_agent(find_agent(name), settings, spec, spec.n_actions), spec


def observations(spec):
    """[2, 3, N, O], in which only the last agent is a healer, if there are any."""
    obs = torch.rand(2, 3, spec.n_agents, spec.obs_dim)
    if spec.healer_flag >= 0:
        obs[..., spec.healer_flag] = torch.arange(spec.n_agents) == spec.n_agents - 1
    return obs


def rows(obs, spec, name):
    (group,) = (group for group in spec.entities if group.name == name)
    return obs[..., group.start : group.end].unflatten(-1, (group.count, group.width))


def inputs_of(obs, spec):
    return marl.AgentInputs(obs, obs[..., :0], obs[..., 0] > -1, spec.entities)


@torch.no_grad()
def play(agent, spec, obs):
    inputs = inputs_of(obs, spec)
    features, _ = agent.encode(inputs, torch.zeros(len(obs), spec.n_agents, agent.memory_dim))
    return features, agent.decode(features, inputs)


@every_agent
@pytest.mark.parametrize("map_name", ["2m_vs_1z", "terran_5_vs_5"])
def test_it_passes_the_check_that_a_users_agent_would(name, map_name):
    marl.check_agent(find_agent(name), spec=make_env(f"battle:{map_name}").spec)


@every_agent
def test_renumbering_units_only_renumbers_the_actions_that_aim_at_them(name):
    agent, spec = built(name, "MMM2")
    obs = observations(spec)
    features, q = play(agent, spec, obs)
    enemies, allies, mixed = torch.randperm(12), torch.randperm(9), obs.clone()
    rows(mixed, spec, "enemies")[:] = rows(obs, spec, "enemies")[..., enemies, :]
    rows(mixed, spec, "allies")[:] = rows(obs, spec, "allies")[..., allies, :]

    expected = q.clone()
    expected[..., :9, 6:] = q[..., :9, 6 + enemies]
    expected[..., 9, 6:15] = q[..., 9, 6 + allies]
    torch.testing.assert_close(play(agent, spec, mixed), (features, expected))


@every_agent
def test_a_healer_in_any_slot_scores_the_agent_that_its_action_names(name):
    agent, spec = built(name, "terran_5_vs_5")
    obs = observations(spec)
    obs[..., 1, :] = obs[..., 4, :]  # the same view, from slot 1
    q = play(agent, spec, obs)[1][..., 6:]
    torch.testing.assert_close(q[..., 1, [0, 2, 3, 4]], q[..., 4, :4])


@every_agent
def test_units_out_of_sight_change_nothing_so_one_network_plays_any_size(name):
    (small, few), (large, many) = built(name, "3m"), built(name, "8m")
    large.load_state_dict(small.state_dict())
    obs, wider = observations(few), torch.zeros(2, 3, 8, many.obs_dim)
    for group in few.entities:
        rows(wider, many, group.name)[:, :, :3, : group.count] = rows(obs, few, group.name)
    torch.testing.assert_close(play(large, many, wider)[1][:, :, :3, :9], play(small, few, obs)[1])


@torch.no_grad()
def test_hpns_pooled_form_equals_a_matrix_for_each_unit():
    agent, spec = built("hpn", "5m_vs_6m", agent_id=True, layer_norm=False)
    obs, direct = observations(spec), 0
    for name in ("enemies", "allies"):
        x = rows(obs, spec, name)
        generator = agent.generate[name].weight.view(64, 65, 5)  # [H, hidden and bias, F]
        hidden = agent.embed[name](x).relu()
        matrices = torch.einsum("...z,hzf->...fh", hidden, generator[:, :64]) + generator[:, 64].T
        direct = direct + (x[..., None, :] @ matrices).sum(dim=(-3, -2))

    torch.testing.assert_close(agent.pool(direct, inputs_of(obs, spec)), direct)
    assert sum(weight.numel() for weight in agent.parameters()) == 72_647  # as in PyMARL3


@every_agent
def test_a_task_without_entities_is_refused(name):
    with pytest.raises(marl.UserError, match="groups of entities"):
        marl.check_agent(find_agent(name), spec=replace(SPEC, entities=()))
