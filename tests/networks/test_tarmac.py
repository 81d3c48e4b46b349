from dataclasses import replace

import numpy as np
import pytest
import torch

import marl
from marl.envs import make_env
from marl.networks.agents.tarmac import TarMAC, TarMACConfig
from tests.samples import SPEC


def built(**settings):
    torch.manual_seed(0)
    return TarMAC(TarMACConfig(hidden=6, key=4, value=2, **settings), SPEC, 5)


@pytest.mark.parametrize("settings", [{}, {"messages": False, "agent_id": False}])
@pytest.mark.parametrize("spec", [SPEC, replace(SPEC, obs_dim=60, image=(4, 5, 3), entities=())])
def test_it_passes_the_checks_of_any_agent(settings, spec):
    """With messages cut, they include that no agent's outputs depend on another's inputs."""
    marl.check_agent(TarMAC, settings, spec=spec)
    assert built(**settings).reads_team == (not settings)


@torch.no_grad()
def test_agents_attend_to_themselves_and_the_living():
    agent, memory = built(), torch.randn(3, 3, 6)
    alive = torch.tensor([[1, 1, 1], [1, 0, 1], [0, 0, 0]]).bool()
    query, key, value = agent.speak(memory).split([4, 4, 2], dim=-1)
    weights = (key[1, [0, 2]] @ query[1, 0] / 2).softmax(dim=0)

    heard = agent.hear(memory, alive)

    torch.testing.assert_close(heard[1, 0], weights @ value[1, [0, 2]])
    torch.testing.assert_close(heard[2], value[2])
    agent.speak.weight[4:8] = 0  # equal keys
    torch.testing.assert_close(agent.hear(memory, alive)[0], value[0].mean(dim=0).expand(3, 2))


def test_one_agent_sees_the_secret_and_the_last_step_pays_those_who_name_it():
    env, everyone = make_env("game:secret"), np.ones(400, bool)
    shown = env.reset(np.arange(400)).obs[..., :4]
    goal = shown.sum(axis=1).argmax(axis=-1)
    assert (shown.sum(axis=(1, 2)) == 1).all()
    assert shown.mean(axis=0) == pytest.approx(np.full((3, 4), 1 / 12), abs=0.04)

    first = env.step(goal[:, None].repeat(3, axis=1), everyone)
    last = env.step(np.stack([goal, goal, 0 * goal], axis=1), everyone)

    assert np.array_equal(first.obs[..., :4], shown) and not (first.reward + first.won).any()
    assert np.array_equal(last.won, goal == 0) and last.terminated.all()
    assert last.reward == pytest.approx(np.where(goal == 0, 1, 2 / 3))


@pytest.mark.parametrize(("messages", "least", "most"), [(True, 0.99, 1), (False, 0, 0.32)])
def test_a_team_shares_a_secret_only_through_messages(tmp_path, messages, least, most):
    settings = {"agent": "tarmac", "agent.messages": messages}
    marl.train("game:secret", "qmix", steps=2500, settings=settings, out=tmp_path, quiet=True)
    assert least <= marl.evaluate(tmp_path / "final.safetensors", episodes=400).win_rate <= most
