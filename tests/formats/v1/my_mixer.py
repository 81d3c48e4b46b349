from torch import nn

import marl


class WeightedSumConfig(marl.Config):
    hidden: int = 8


class WeightedSum(nn.Module):
    def __init__(self, config: WeightedSumConfig, spec: marl.EnvSpec):
        super().__init__()
        self.weights = nn.Sequential(
            nn.Linear(spec.state_dim, config.hidden),
            nn.ReLU(),
            nn.Linear(config.hidden, spec.n_agents),
            nn.Softplus(),
        )

    def forward(self, q, context: marl.MixerContext):
        return (self.weights(context.state) * q).sum(dim=-1)
