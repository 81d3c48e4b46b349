"""Dense rewards for learning, from the potential that a task offers."""

from dataclasses import replace

import numpy as np

from marl.common.spec import Potential
from marl.data.episodes import Episodes, on_host

FINAL_SHARE = 0.25
"""What is left of the weight in the end. With none, a team begins to forget how to get going."""


def shaped(episodes: Episodes, potential: Potential, weight: float) -> Episodes:
    """Add weight * (potential(s') - potential(s)) to the team's reward and to each agent's.

    Ng et al. (1999) discount the first term, which keeps the best policy but is soon absorbed by
    the critics. Undiscounted, early progress pays for good, so the weight should fall.
    """
    gain = weight * np.diff(potential(on_host(episodes.state)), axis=1)
    gain = np.where(episodes.valid, gain, 0).astype(np.float32)
    own = None if episodes.agent_rewards is None else episodes.agent_rewards + gain[..., None]
    return replace(episodes, reward=episodes.reward + gain, agent_rewards=own)
