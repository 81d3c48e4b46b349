"""The plain Q-learning loss: padded episodes and a GRU-cell loop, as PyMARL computes it.

It is the oracle of the packed, compiled loss, and the baseline of the update benchmark.
"""

import torch
from torch.nn.functional import one_hot

from marl.networks.mixers.base import MixerContext


def step(network, obs, previous, memory):
    """PyMARL's network is one tower, which is called directly so that no wrapper is timed."""
    agent = network.standard
    if len(agent.towers) > 1 or agent.sorted_by or not network.memory_dim or network.scaling:
        return network.step(obs, previous, memory)
    inputs, (tower,) = agent.tower_inputs(obs, previous).flatten(0, 1), agent.towers
    state = tower.gru.step(tower.encode(inputs), memory.flatten(0, 1))
    return tower.decode(state, inputs).view(*obs.shape[:2], -1), state.view(memory.shape)


def unroll(network, obs, actions):
    """Return utilities [B, T + 1, N, A], one step at a time."""
    n_actions = network.spec.n_actions
    memory = obs.new_zeros(len(obs), obs.shape[2], network.memory_dim)
    previous = obs.new_zeros(len(obs), obs.shape[2], n_actions)
    utilities = []
    for t in range(obs.shape[1]):
        q, memory = step(network, obs[:, t], previous, memory)
        utilities.append(q)
        if t < actions.shape[1]:
            previous = one_hot(actions[:, t], n_actions).float()
    return torch.stack(utilities, dim=1)


def plain_loss(learner, episodes):
    config = learner.config
    obs, state, avail, alive, actions, reward, valid, terminated = (
        torch.from_numpy(getattr(episodes, name))
        for name in ("obs", "state", "avail", "alive", "actions", "reward", "valid", "terminated")
    )

    def utilities(networks):
        q = unroll(networks["agents"], obs, actions)
        return q * alive[..., None] if config.skip_dead else q

    def value(networks, q, taken, frames):
        """[B, T, 1] for a team, or [B, T, N] for independent learners."""
        own = q[:, frames].gather(-1, taken[..., None])[..., 0]
        if "mixer" not in networks:
            return own
        return networks["mixer"](own, MixerContext(state[:, frames]))[..., None]

    q = utilities(learner.online)
    with torch.no_grad():
        target_q = utilities(learner.target)
        best = (q if config.double_q else target_q).masked_fill(~avail, -torch.inf).argmax(-1)
        next_value = value(learner.target, target_q, best[:, 1:], slice(1, None))
        discount = config.gamma * ~terminated[..., None]
        returns = reward[..., None] + discount * next_value
        if config.td_lambda:
            for t in reversed(range(reward.shape[1] - 1)):
                surprise = (returns[:, t + 1] - next_value[:, t]) * valid[:, t + 1, None]
                returns[:, t] += config.td_lambda * discount[:, t] * surprise
    error = value(learner.online, q, actions, slice(None, -1)) - returns
    return (error.square().mean(dim=-1) * valid).sum() / valid.sum()
