"""Agents that choose in turn: playing agent by agent must be the policy that one pass trains."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

import marl
from marl.algorithms.base import Progress
from marl.networks.agents.transformer import Transformer
from tests.algorithms.ppo.helpers import ACTIONS, make_spec, play
from tests.samples import learner, perturb

AGENT = {"name": "transformer", "hidden": 8, "blocks": 2, "heads": 2}


def opinionated(kind="discrete"):
    mat = learner("mat", make_spec(kind), agent=AGENT)
    perturb(mat.policy, 0.5)
    return mat


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("kind", ACTIONS)
def test_decoding_agent_by_agent_equals_the_parallel_pass(kind, on_device):
    mat, seen = opinionated(kind), []
    mat.on_device = on_device
    actor = mat.explorer(Progress(), np.random.default_rng(0))
    choose = actor.choose
    actor.choose = lambda outputs, avail: seen.append(outputs.clone()) or choose(outputs, avail)
    episodes = play(mat, actor=actor)

    in_turn = torch.stack([outputs[:, i % 3] for i, outputs in enumerate(seen)], dim=1)
    batch, steps = mat.batch(episodes), torch.from_numpy(episodes.valid)
    parallel = mat.outputs(batch)[batch.is_step]
    torch.testing.assert_close(in_turn.unflatten(1, (-1, 3))[steps], parallel)
    assert (seen[0][:, 2] - seen[2][:, 2]).abs().min() > 0  # earlier actions do matter


def test_joint_probabilities_sum_to_one_and_the_policy_is_greedy_in_turn():
    policy, joint = opinionated().policy, torch.tensor(list(product(range(4), repeat=3)))
    agent, obs = policy.network.agent, torch.rand(3, 5)
    action = torch.eye(4)[joint][:, None]
    alive = torch.ones(64, 1, 3, dtype=torch.bool)
    inputs = marl.AgentInputs(obs.expand(64, 1, 3, 5), 0 * action, alive, action=action)
    logits = agent.decode(agent.encode(inputs, None)[0], inputs)[:, 0]

    chances = marl.rl.chosen(logits.softmax(dim=-1), joint).prod(dim=-1)
    assert chances.sum().item() == pytest.approx(1)
    (consistent,) = joint[(logits.argmax(dim=-1) == joint).all(dim=-1)].tolist()
    assert policy.act(obs.numpy())[0].tolist() == consistent


def test_values_go_on_after_a_death_and_teach_the_encoder_alone():
    mat = opinionated()
    (batch,) = mat.prepare(play(mat))
    assert mat.values(batch)[~batch.alive].std() > 0
    mat.value_loss(batch).backward()
    agent = mat.policy.network.agent
    assert all(weight.grad is not None for weight in agent.encoder.parameters())
    assert all(weight.grad is None for weight in agent.decoder.parameters())


def test_an_agent_that_reads_an_action_not_yet_chosen_is_refused():
    class Peeking(Transformer):
        def decode(self, features, inputs):
            return super().decode(features, replace(inputs, action=inputs.action.roll(-1, 2)))

    marl.check_agent(Transformer)
    with pytest.raises(marl.UserError, match="its own action or a later agent's"):
        marl.check_agent(Peeking)


def test_tables_say_that_its_execution_is_centralised(tmp_path):
    marl.train("game:two_step", "mat", steps=10, out=tmp_path, quiet=True)
    assert "centralised execution" in str(marl.compare([tmp_path]))
