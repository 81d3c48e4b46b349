"""Games small enough to write down: a reward and a next state for every joint action."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from marl.common.errors import UserError
from marl.common.settings import Config, validate
from marl.common.spec import ActionSpec, EnvSpec, Step
from marl.envs.base import BatchedEnv
from marl.envs.games.drawing import HIGHLIGHT, Board

END = -1
MAX_AGENTS, MAX_ACTIONS, MAX_PAYOFFS, MAX_PAYOFF = 8, 64, 4096, 1e9

QTRAN_PAYOFF = [[8, -12, -12], [-12, 0, 0], [-12, 0, 0]]
QPLEX_PAYOFF = [[8, -12, -12], [-12, 6, 0], [-12, 0, 6]]


class TabularGame(BatchedEnv):
    """A deterministic game that starts in state 0. Every agent sees the state, one-hot.

    `rewards` and `successors` are [states, A_1, ..., A_N]. A successor is a later state, or END.
    """

    def __init__(
        self,
        rewards: np.ndarray,
        successors: np.ndarray,
        state_names: Sequence[str],
        horizon: int,
        options: Config,
    ) -> None:
        self.rewards, self.successors = rewards.astype(np.float32), successors
        self.state_names = tuple(state_names)
        self.options = options.model_dump()
        states, *choices = rewards.shape
        self.spec = EnvSpec(
            n_agents=len(choices),
            state_dim=states,
            obs_dim=states,
            actions=ActionSpec((max(choices),)),
            horizon=horizon,
        )
        self._avail = np.arange(max(choices)) < np.array(choices)[:, None]
        self._one_hot = np.eye(states + 1, states, dtype=np.float32)  # END is the row of zeros

    def reset(self, seeds: np.ndarray) -> Step:
        self._state = np.zeros(len(seeds), np.int64)
        self._last_move = np.full((len(seeds), 1 + self.spec.n_agents), END)
        return self._frame(np.zeros(len(seeds), np.float32))

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        self._last_move[active, 0] = self._state[active]
        self._last_move[active, 1:] = actions[active]
        move = tuple(self._last_move[active].T)
        reward = np.zeros(len(active), np.float32)
        reward[active] = self.rewards[move]
        self._state[active] = self.successors[move]
        return self._frame(reward)

    def optimal_values(self, gamma: float) -> np.ndarray:
        """Return each joint action's value under best play afterwards, shaped like `rewards`."""
        values = self.rewards.astype(np.float64)
        best = np.zeros(len(values) + 1)  # the last entry is END's
        for state in reversed(range(len(values))):
            values[state] += gamma * best[self.successors[state]]
            best[state] = values[state].max()
        return values

    def paths(self) -> list[np.ndarray]:
        """Return, for each state, joint actions [steps, N] that lead to it from the start."""
        paths = {0: np.zeros((0, self.spec.n_agents), np.int64)}
        for state, successors in enumerate(self.successors):
            for joint in np.ndindex(successors.shape):
                if successors[joint] not in paths:
                    paths[int(successors[joint])] = np.vstack([paths[state], joint])
        return [paths[state] for state in range(len(self.successors))]

    def render(self, index: int) -> np.ndarray:
        """Draw the rewards on offer: a row per action of agent 1, a column per choice of the rest.

        Once the game is over, the last joint action is highlighted.
        """
        over = self._state[index] == END
        state, *joint = self._last_move[index] if over else [self._state[index]]
        table = self.rewards[state].reshape(self.rewards.shape[1], -1)
        rows, columns = table.shape
        board = Board(rows, columns, f"{self.state_names[state]}{' (over)' if over else ''}")
        if over:
            chosen = int(np.ravel_multi_index(joint, self.rewards.shape[1:]))
            board.fill(chosen // columns, chosen % columns, HIGHLIGHT)
        for (row, column), reward in np.ndenumerate(table):
            board.write(row, column, f"{reward:.4g}")
        return board.pixels()

    def _frame(self, reward: np.ndarray) -> Step:
        batch, agents = len(reward), self.spec.n_agents
        state = self._one_hot[self._state]
        return Step(
            obs=state[:, None].repeat(agents, axis=1),
            state=state,
            avail=self._avail[None].repeat(batch, axis=0),
            alive=np.ones((batch, agents), bool),
            reward=reward,
            terminated=self._state == END,
            truncated=np.zeros(batch, bool),
        )


class MatrixOptions(Config):
    payoff: list[Any] = Field(QTRAN_PAYOFF, description="Nested lists, one level per agent.")

    @field_validator("payoff")
    @classmethod
    def _check_table(cls, payoff: list[Any]) -> list[Any]:
        shape: list[int] = []
        level: list[Any] = [payoff]
        while any(isinstance(entry, list | tuple | np.ndarray) for entry in level):
            sizes = {len(e) if isinstance(e, list | tuple | np.ndarray) else 0 for e in level}
            if len(sizes) > 1 or 0 in sizes:
                raise ValueError("rows must be equally long and not empty, as in [[1, 0], [0, 1]]")
            shape.append(sizes.pop())
            if len(shape) > MAX_AGENTS or shape[-1] > MAX_ACTIONS or np.prod(shape) > MAX_PAYOFFS:
                raise ValueError(
                    f"the limits are {MAX_AGENTS} agents, {MAX_ACTIONS} actions each "
                    f"and {MAX_PAYOFFS:,} payoffs"
                )
            level = [entry for row in level for entry in row]
        for entry in level:
            number = isinstance(entry, int | float | np.number) and not isinstance(entry, bool)
            if not (number and abs(entry) <= MAX_PAYOFF):
                raise ValueError(f"{entry!r:.40} is not a number within ±{MAX_PAYOFF:g}")
        return np.array(level, np.float64).reshape(shape).tolist()


class ChainOptions(Config):
    length: int = Field(10, ge=1, le=500, description="Steps in an episode.")
    actions: int = Field(1, ge=1, le=16, description="Actions per agent, all with one effect.")


def matrix(options: Mapping[str, Any]) -> TabularGame:
    config = validate(MatrixOptions, options, "env.")
    return _one_step(config.payoff, config)


def qtran(options: Mapping[str, Any]) -> TabularGame:
    return _one_step(QTRAN_PAYOFF, _no_options(options))


def qplex(options: Mapping[str, Any]) -> TabularGame:
    return _one_step(QPLEX_PAYOFF, _no_options(options))


def two_step(options: Mapping[str, Any]) -> TabularGame:
    """Agent 1 first chooses between a sure 7 and a game that pays 8 for coordination."""
    rewards = np.array([[[0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]])
    successors = np.full((3, 2, 2), END)
    successors[0] = [[1, 1], [2, 2]]
    names = ("State 1", "State 2A", "State 2B")
    return TabularGame(rewards, successors, names, 2, _no_options(options))


def chain(options: Mapping[str, Any]) -> TabularGame:
    """Nothing is ever paid, so any learned value is estimation error."""
    config = validate(ChainOptions, options, "env.")
    shape = (config.length, config.actions, config.actions)
    successors = np.broadcast_to(np.r_[1 : config.length, END][:, None, None], shape)
    names = [f"State {number + 1}" for number in range(config.length)]
    return TabularGame(np.zeros(shape), successors, names, config.length, config)


def _one_step(payoff: list[Any], options: Config) -> TabularGame:
    rewards = np.array([payoff])
    return TabularGame(rewards, np.full(rewards.shape, END), ["Payoffs"], 1, options)


def _no_options(options: Mapping[str, Any]) -> Config:
    if options:
        raise UserError(
            f"This game has no options, but env.{next(iter(options))} was set. "
            "For your own payoffs, use game:matrix with env.payoff."
        )
    return Config()
