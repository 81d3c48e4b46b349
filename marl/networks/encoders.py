"""The feed-forward layers in front of an agent's memory."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from marl.common.errors import UserError
from marl.common.spec import EnvSpec
from marl.data.episodes import Episodes, on_host
from marl.networks.config import NetworkConfig
from marl.networks.layers import Linear, NormReLU
from marl.networks.scaling import Standardiser

NATURE_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # channels, size and stride
NATURE_MIN_SIDE = 36
CONTRAST = 32  # grey levels that count as 1, once the background is gone


def hidden_layers(sizes: list[int], layer_norm: bool = False) -> nn.Sequential:
    """Linear layers through `sizes`, each followed by optional layer norm, and ReLU."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers.append(Linear(inputs, outputs))
        layers.append(NormReLU(outputs) if layer_norm else nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


class ImageEncoder(nn.Module):
    """Replace the flattened image that starts each input by a few features."""

    def __init__(self, image: tuple[int, int, int], features: int) -> None:
        super().__init__()
        self.image, self.features = image, features
        height, width, channels = image
        self.pixels = height * width * channels
        layers: list[nn.Module] = []
        # Shrink until the map is small, so that the cost is bounded at any resolution.
        while not layers or max(height, width) > 8:
            stride = 4 if min(height, width) > 48 else 2 if max(height, width) > 8 else 1
            size = max(3, stride + 1)
            layers += [nn.Conv2d(channels, 16, size, stride, size // 2), nn.ReLU()]
            height, width, channels = -(-height // stride), -(-width // stride), 16
        self.layers = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(height * width * channels, features), nn.ReLU()
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """Map [R, pixels + K], with pixels from 0 to 255, to [R, features + K]."""
        image = inputs[:, : self.pixels].reshape(-1, *self.image).permute(0, 3, 1, 2)
        return torch.cat([self.layers(image / 255), inputs[:, self.pixels :]], dim=1)


class Background(Standardiser):
    """Takes the first rollout's mean picture away, so that small moving things stand out."""

    def __init__(self, pixels: int) -> None:
        super().__init__("obs", pixels)

    def fit_once(self, episodes: Episodes) -> None:
        if self.fitted:
            return
        games = zip(on_host(episodes.obs), episodes.lengths, strict=True)
        means = [obs[: length + 1].mean(axis=(0, 1)) for obs, length in games]
        self.mean.copy_(torch.from_numpy(np.mean(means, axis=0).round()))  # exact in bfloat16
        self.fitted.fill_(1)

    def forward(self, features: Tensor) -> Tensor:
        return features + (-self.mean).to(features.dtype)  # in bfloat16, adding is far faster


class NatureEncoder(nn.Module):
    """DQN's three convolutions (Mnih et al., 2015), computed in the precision of their inputs."""

    def __init__(self, image: tuple[int, int, int], centred: bool) -> None:
        super().__init__()
        self.image, (height, width, channels) = image, image
        self.pixels = height * width * channels
        self.background = Background(self.pixels) if centred else None
        self.layers = nn.ModuleList()
        for outputs, size, stride in NATURE_LAYERS:
            self.layers.append(layer := nn.Conv2d(channels, outputs, size, stride))
            if centred:  # an empty patch then gives zeros, and the rest keep their size
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
            height, width = ((side - size) // stride + 1 for side in (height, width))
            channels = outputs
        self.features = height * width * channels

    def forward(self, inputs: Tensor) -> Tensor:
        """Map [R, pixels + K], with pixels from 0 to 255, to [R, features + K]."""
        x, gain = inputs[:, : self.pixels], 1 / 255
        if self.background is not None:
            x, gain = self.background(x), 1 / CONTRAST
        x = x.reshape(-1, *self.image).permute(0, 3, 1, 2)  # channels stay last in memory
        layer: Any
        for layer in self.layers:
            weight = (layer.weight * gain).to(x.dtype)  # the weights are fewer than the pixels
            x = nn.functional.conv2d(x, weight, layer.bias.to(x.dtype), layer.stride).relu_()
            gain = 1
        return torch.cat([x.permute(0, 2, 3, 1).flatten(1), inputs[:, self.pixels :]], dim=1)


def image_encoder(config: NetworkConfig, spec: EnvSpec) -> ImageEncoder | NatureEncoder | None:
    """The one that the settings ask for, if the agents see pictures."""
    if config.image_encoder == "small":
        if config.bfloat16:
            raise UserError("bfloat16 needs image_encoder=nature. Set bfloat16=false.")
        return ImageEncoder(spec.image, config.hidden) if spec.image else None
    if spec.image is None or min(spec.image[:2]) < NATURE_MIN_SIDE:
        raise UserError(
            f"image_encoder=nature needs pictures of at least {NATURE_MIN_SIDE} pixels a side."
        )
    return NatureEncoder(spec.image, config.standardise)


def has_fast_bfloat16() -> bool:
    """Whether this CPU multiplies them itself. Emulated, they are slower than 32 bits."""
    return torch.cpu._is_avx512_bf16_supported()
