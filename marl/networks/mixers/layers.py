"""Several small networks on one input, evaluated together."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from marl.networks.layers import Linear


class ParallelMLPs(nn.Module):
    """`count` independent ReLU networks with layer `widths`, from the input's to the output's.

    They start as the same number of `nn.Linear` stacks would, but cost one product per layer.
    """

    def __init__(self, count: int, widths: list[int], last_bias: bool = True) -> None:
        super().__init__()
        self.count = count
        self.first = Linear(widths[0], count * widths[1], bias=last_bias or len(widths) > 2)
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for layer, (inputs, outputs) in enumerate(pairwise(widths[1:]), start=2):
            bound = inputs**-0.5
            self.weights.append(torch.empty(count, inputs, outputs).uniform_(-bound, bound))
            if last_bias or layer < len(widths) - 1:
                self.biases.append(torch.empty(count, 1, outputs).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        """Map [F, input width] to [count, F, output width]."""
        values = self.first(inputs).unflatten(1, (self.count, -1)).transpose(0, 1)
        for layer, weight in enumerate(self.weights):
            if layer < len(self.biases):
                values = torch.baddbmm(self.biases[layer], values.relu(), weight)
            else:
                values = torch.bmm(values.relu(), weight)
        return values


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers of the given widths, with ReLU between them."""
    layers = [layer for pair in pairwise(widths) for layer in (Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


@torch.no_grad()
def scale_last_layer(network: nn.Module, ratio: float) -> None:
    """Multiply the outputs of a linear layer, or of an `mlp`, by `ratio`."""
    for parameter in list(network.parameters())[-2:]:
        parameter.mul_(ratio)
