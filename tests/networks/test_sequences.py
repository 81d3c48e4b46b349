import pytest
import torch

from marl.networks import sequences
from marl.networks.agent import AgentNetwork
from marl.networks.agents.standard import StandardAgent
from marl.networks.config import NetworkConfig
from tests.samples import SPEC, batch_of, random_episodes


@pytest.mark.parametrize(("cost", "parts"), [(10**6, 1), (10, 3), (0, 4)])
def test_any_division_into_rectangles_gives_the_packed_unroll(cost, parts, monkeypatch):
    monkeypatch.setattr(sequences, "ROWS_PER_PART", cost)
    network, episodes = AgentNetwork(NetworkConfig(hidden=8), SPEC), random_episodes()
    packed = network.with_features(batch_of(episodes), skip_dead=True)

    network.agent.__class__ = type("Another", (StandardAgent,), {})

    assert len(sequences.Sequences(batch_of(episodes), (), None).parts) == parts
    torch.testing.assert_close(network.with_features(batch_of(episodes), skip_dead=True), packed)
