"""How large a task's returns are, by a measure that no single episode can move.

`normalise_rewards` divides rewards by it. The divisor is renewed when the measure rises by a
quarter or falls to a quarter, and the networks' last layers are rescaled with it, so that learned
values keep their meaning.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

RECENT = 1000
RANK = 3
RISE, FALL = 1.25, 4.0
"""How far the measure must move before rewards are scaled anew."""
FAR = 100.0
"""Past this factor they are, even under values that cannot follow and must be learnt again."""


class ReturnSize:
    """The third largest return-to-go among the latest 1,000 episodes that earned anything.

    `copies` says how many episodes, with its hindsight copies, one played episode can become.
    """

    def __init__(self, copies: int = 1) -> None:
        self.rank = RANK * copies
        self.peaks = np.zeros(0)
        self.in_use = 0.0
        """What rewards are divided by, or zero before any was seen."""

    @property
    def settled(self) -> bool:
        return len(self.peaks) >= 2 * self.rank

    def add(self, returns: np.ndarray) -> None:
        """Note the returns-to-go [B, T, ...] of some episodes."""
        peaks = np.abs(returns).reshape(len(returns), -1).max(axis=1)
        self.peaks = np.concatenate([self.peaks, peaks[peaks > 0]])[-RECENT:]

    def measured(self) -> float:
        """Among few episodes it is the median, or the smaller of two."""
        rank = min(self.rank, len(self.peaks) // 2 + 1)
        return float(np.sort(self.peaks)[-rank]) if len(self.peaks) else 0.0

    def has_moved(self) -> bool:
        return not self.in_use / FALL <= self.measured() <= self.in_use * RISE

    def is_far_off(self) -> bool:
        return not self.in_use / FAR <= self.measured() <= self.in_use * FAR

    def state_dict(self) -> dict[str, Any]:
        return {"peaks": self.peaks, "in_use": self.in_use}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.peaks, self.in_use = np.array(state["peaks"], np.float64), state["in_use"]
