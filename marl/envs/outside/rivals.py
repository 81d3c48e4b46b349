"""Telling opponents from a team by what trial episodes paid them."""

from collections.abc import Sequence

import numpy as np

from marl.envs.outside.teams import team_needed

ENOUGH = 8
"""Payments of one size, shared out differently, that are no coincidence."""


class Payments:
    """The agents' rewards, step by step."""

    def __init__(self) -> None:
        self._steps: list[np.ndarray] = []
        self._is_last: list[bool] = []
        self._running: dict[int, np.ndarray] = {}
        self._returns: list[np.ndarray] = []

    def add(self, rewards: np.ndarray, is_last: bool, episode: int = 0) -> None:
        self._steps.append(rewards := rewards.astype(float))
        self._is_last.append(is_last)
        self._running[episode] = self._running.get(episode, 0) + rewards
        if is_last:
            self._returns.append(self._running.pop(episode))

    def cancel_out(self) -> bool:
        paid = np.array([step for step in self._steps if step.any()])
        return len(paid) > 0 and bool((abs(paid.sum(1)) <= 1e-6 * abs(paid).sum(1)).all())

    def fixed_pots(self) -> list[np.ndarray]:
        """Whichever of the steps, the prizes and the returns all add up alike, each [K, N].

        Rare rewards of one size do not count, since a team can earn more of those. Prizes that
        end an episode do: the agent that takes one denies it to the others.
        """
        steps = np.array(self._steps)
        paid = steps.any(axis=1)
        prizes = steps[paid] if np.array(self._is_last)[paid].all() else steps[:0]
        return [
            pots
            for pots in (steps, prizes, np.array(self._returns))
            if len(pots) and np.ptp(pots, axis=1).any()
            if np.ptp(pots.sum(axis=1)) <= 1e-5 * abs(pots).sum(axis=1).max()
        ]

    def winners(self) -> list[list[bool]]:
        """Who took each episode's prize, if most end with one and all else is small beside it."""
        last = np.array(self._steps)[self._is_last]
        if not len(last) or not np.ptp(last):
            return []
        shares = (last - last.min()) / np.ptp(last)
        won = shares > 0.9
        return won.tolist() if (won | (shares < 0.1)).all() and won.any(1).mean() >= 0.75 else []

    def suggest_a_contest(self) -> bool:
        """Whether more episodes could show one."""
        return not self.cancel_out() and (bool(self.fixed_pots()) or are_exclusive(self.winners()))

    def show_a_team(self) -> bool:
        return bool(np.any(self._steps)) and not (self.cancel_out() or self.suggest_a_contest())


def are_exclusive(outcomes: Sequence[Sequence[bool]]) -> bool:
    """Whether the winners of each episode are one of some sides, which share no agent."""
    sides = {tuple(flags) for flags in outcomes if any(flags)}
    if len({len(side) for side in sides}) != 1 or any(map(all, sides)):
        return False
    return bool(np.sum(list(sides), axis=0).max() == 1)


def refuse_rivals(
    agents: Sequence[str], payments: Payments, verdicts: Sequence[Sequence[bool]] = ()
) -> None:
    """Demand a choice of team if one agent's gain is another's loss.

    `verdicts` holds, for each episode, whether each agent said that it had won.
    """
    if len(agents) < 2:
        return
    if payments.cancel_out():
        raise team_needed(agents, "The agents' rewards cancel out, so they are opponents")
    for pots in payments.fixed_pots():
        if len(pots) >= ENOUGH and np.ptp(pots, axis=0).any():
            total = f"{pots[0].sum():.4g}"
            raise team_needed(agents, f"The agents compete for a fixed {total}, as opponents do")
    for outcomes in (verdicts, payments.winners()):
        decided = [tuple(flags) for flags in outcomes if any(flags)]
        if len(decided) >= ENOUGH and len(set(decided)) > 1 and are_exclusive(decided):
            raise team_needed(agents, "Only one side wins each episode, as among opponents")
