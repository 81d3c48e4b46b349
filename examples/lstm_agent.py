"""An agent with an LSTM: marl train ... --set agent=py:examples/lstm_agent.py:LSTMAgent"""

import torch
from torch import nn

import marl


class LSTMConfig(marl.Config):
    width: int = 64


class LSTMAgent(marl.Agent):
    """Its memory is the LSTM's hidden state and its cell, side by side."""

    def __init__(self, config: LSTMConfig, spec: marl.EnvSpec, n_outputs: int):
        super().__init__()
        self.memory_dim = 2 * config.width
        self.embed = nn.Linear(spec.obs_dim + spec.n_actions, config.width)
        self.norm = nn.LayerNorm(config.width)
        self.cell = nn.LSTMCell(config.width, config.width)
        self.head = nn.Linear(config.width, n_outputs)

    def encode(self, inputs, memory):
        x = self.norm(self.embed(torch.cat([inputs.obs, inputs.previous_action], -1))).relu()
        state, steps = memory.flatten(0, 1).chunk(2, dim=-1), []
        for step in x.unbind(1):  # each [B, N, H]
            state = self.cell(step.flatten(0, 1), state)
            steps.append(state[0].view_as(step))
        return torch.stack(steps, dim=1), torch.cat(state, dim=-1).view_as(memory)

    def decode(self, features, inputs):
        return self.head(features)


if __name__ == "__main__":
    marl.check_agent(LSTMAgent)
