"""Two against two on a walled pitch, until the first goal. Metres and seconds.

Players 0 and 1 are the agents, a goalie and a striker who attack towards +x. Players 2 and 3
are their opponents, with the same bodies and actions.

The pitch is 20 x 12 m with 5 m goals. Players move at 3 m/s, and the striker forward at 4.5; it
turns by 30 degrees. Going forward with the ball within 1.2 m and 60 degrees of the heading kicks it
along the heading at 11 m/s; otherwise bodies deflect it.

The scripted goalie shadows the ball and clears it, and the striker gets behind it and shoots at the
middle of the goal. One in ten of their actions is random.

Both move in four directions, the goalie inside its box, and the striker also turns. Running into
the ball kicks it. The goalie sees the ball and the other striker, and the striker everything. For a
goal, a goal against and each step, the goalie gets +0.1, -1 and +0.001, and the striker +1, -0.1
and -0.001. The team gets the sum.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from marl.common.compiled import jit
from marl.common.settings import Config
from marl.common.spec import ActionSpec, EnvSpec
from marl.envs.sports.base import COMMON_FIELDS, Sport
from marl.envs.sports.physics import (
    angle_of,
    clip,
    confine,
    direction,
    dot,
    length,
    put,
    put_polar,
    uniform,
    unit,
)

STEP_SECONDS, TICKS = 0.2, 4
TICK = STEP_SECONDS / TICKS
END, SIDE, POST = 10.0, 6.0, 2.5  # half the pitch's length, its width and a goal's width
BOX_DEPTH, BOX_SIDE = 3.0, 3.5  # a goalie stays in its box
PLAYER_RADIUS, BALL_RADIUS = 0.45, 0.25
RUN_SPEED, SHUFFLE_SPEED = 4.5, 3.0  # a striker going forward; every other move
TURN = np.pi / 6  # per step
KICK_REACH, KICK_SPEED = 1.2, 11.0
DRAG, BOUNCE = 0.9, 0.7  # the ball's speed decays as exp(-DRAG * seconds)
SLIP = 0.1  # the share of a scripted player's actions that are random; it breaks deadlocks

GOALIE, STRIKER = 0, 1
FORWARD, BACK, LEFT, RIGHT, TURN_LEFT, TURN_RIGHT = range(6)
CHOICES = (4, 6)
MOVES = (1 + 0j, -1 + 0j, 1j, -1j, 0j, 0j)
# Rewards by role.
PER_STEP, FOR_SCORING, FOR_CONCEDING = (0.001, -0.001), (0.1, 1.0), (-1.0, -0.1)

RECORD = np.dtype([*COMMON_FIELDS, ("position", "c16", 4), ("heading", "c16", 4)])


class SoccerConfig(Config):
    opponent: Literal["scripted", "random"] = Field("scripted", description="The other pair.")
    horizon: int = Field(200, ge=1, le=100_000, description="Steps before a game is drawn.")
    shaping: float = Field(
        0.0, ge=0, le=100, description="Weight of a reward for nearing and advancing the ball."
    )


class Soccer(Sport):
    record = RECORD
    stat_names = ("draws", "losses", "goals_for", "goals_against")

    def __init__(self, config: SoccerConfig) -> None:
        spec = EnvSpec(
            n_agents=2,
            state_dim=16,
            obs_dim=25,
            actions=ActionSpec(choices=(max(CHOICES),)),
            horizon=config.horizon,
            roles=(GOALIE, STRIKER),
            has_wins=True,
            has_agent_rewards=True,
            has_potential=True,
        )
        super().__init__(config, spec)
        self.config, self.potential = config, _potential
        self.legal[GOALIE, CHOICES[GOALIE] :] = False

    def render(self, index: int) -> np.ndarray:
        from marl.envs.sports.pictures import draw_soccer

        return draw_soccer(
            self.games[index], END, SIDE, BOX_DEPTH, BOX_SIDE, POST, PLAYER_RADIUS, BALL_RADIUS
        )

    def _start(self) -> None:
        _kick_off(self.games, self.now.obs, self.now.state)

    def _advance(self, actions: np.ndarray, active: np.ndarray) -> None:
        now, config = self.now, self.config
        rules = (config.horizon, self.scripted, config.opponent == "scripted", config.shaping)
        ends = (now.terminated, now.truncated, now.won)
        results = (now.agent_rewards, now.reward, *ends, self.stats)
        _step(self.games, actions, active, rules, now.obs, now.state, results)


@jit
def _attack(player: int) -> float:
    """The sign of x at the goal that `player` attacks. Multiplying by it swaps the ends."""
    return 1.0 if player < 2 else -1.0


@jit
def _kick_off(games: np.ndarray, obs: np.ndarray, state: np.ndarray) -> None:
    for row in range(len(games)):
        game = games[row]
        game["ball"] = complex(uniform(game, -1.0, 1.0), uniform(game, -3.0, 3.0))
        for goalie in (0, 2):
            sign = _attack(goalie)
            game["position"][goalie] = sign * complex(1 - END, uniform(game, -1.0, 1.0))
            game["heading"][goalie] = sign
            spot = complex(uniform(game, -6.0, -3.0), uniform(game, -3.0, 3.0))
            game["position"][goalie + 1] = sign * spot
            game["heading"][goalie + 1] = sign * direction(uniform(game, -1.0, 1.0))
        _observe(game, obs[row], state[row])


@jit
def _step(
    games: np.ndarray,
    actions: np.ndarray,
    active: np.ndarray,
    rules: tuple[int, bool, bool, float],
    obs: np.ndarray,
    state: np.ndarray,
    results: tuple[np.ndarray, ...],
) -> None:
    horizon, scripted_team, scripted_opponents, shaping = rules
    agent_rewards, reward, terminated, truncated, won, stats = results
    chosen, velocities = np.zeros(4, np.int64), np.zeros(4, np.complex128)
    for row in range(len(games)):
        if not active[row]:
            continue
        game = games[row]
        for player in range(4):
            if player < 2 and not scripted_team:
                chosen[player] = actions[row, player]
            elif (player < 2 or scripted_opponents) and uniform(game, 0.0, 1.0) >= SLIP:
                chosen[player] = _script(game, player)
            else:
                chosen[player] = int(uniform(game, 0.0, float(CHOICES[player % 2])))
        before, goal = _promise(game), 0
        for _ in range(TICKS):
            _move_players(game, chosen, velocities)
            _touch_ball(game, chosen, velocities)
            goal = _roll_ball(game)
            if goal:
                break
        game["steps"] += 1
        for role in range(2):
            outcome = FOR_SCORING[role] if goal > 0 else FOR_CONCEDING[role] if goal else 0.0
            agent_rewards[row, role] = PER_STEP[role] + outcome
        agent_rewards[row, STRIKER] += shaping * (_promise(game) - before)
        reward[row] = agent_rewards[row, GOALIE] + agent_rewards[row, STRIKER]
        terminated[row], won[row] = goal != 0, goal > 0
        truncated[row] = goal == 0 and game["steps"] >= horizon
        stats[0, row], stats[2, row] = truncated[row], goal > 0
        stats[1, row] = stats[3, row] = goal < 0
        _observe(game, obs[row], state[row])


@jit
def _promise(game: np.void) -> float:
    """What shaping pays for: a ball near their goal, and our striker near the ball."""
    ball = game["ball"]
    return -(length(END - ball) + length(game["position"][STRIKER] - ball)) / (2 * END)


def _potential(state: np.ndarray) -> np.ndarray:
    """`_promise`, read from states [..., S] as `_observe` writes them."""
    ball, striker = (6 * (state[..., at] + 1j * state[..., at + 1]) for at in (0, 6))
    return -(abs(END - ball) + abs(striker - ball)) / (2 * END)


@jit
def _move_players(game: np.void, chosen: np.ndarray, velocities: np.ndarray) -> None:
    position, heading = game["position"], game["heading"]
    for player in range(4):
        action = chosen[player]
        if action >= TURN_LEFT:
            heading[player] *= direction((TURN if action == TURN_LEFT else -TURN) / TICKS)
        speed = RUN_SPEED if player % 2 == STRIKER and action == FORWARD else SHUFFLE_SPEED
        velocities[player] = speed * MOVES[action] * heading[player]
        position[player] += velocities[player] * TICK
    for first in range(4):
        for second in range(first):
            gap = position[first] - position[second]
            overlap = 2 * PLAYER_RADIUS - length(gap)
            if overlap > 0:
                position[first] += unit(gap) * overlap / 2
                position[second] -= unit(gap) * overlap / 2
    corner = complex(END - PLAYER_RADIUS, SIDE - PLAYER_RADIUS)
    for player in range(4):
        low, high, sign = -corner, corner, _attack(player)
        if player % 2 == GOALIE:
            low, high = complex(low.real, -BOX_SIDE), complex(BOX_DEPTH - END, BOX_SIDE)
        position[player] = sign * confine(sign * position[player], low, high)


@jit
def _touch_ball(game: np.void, chosen: np.ndarray, velocities: np.ndarray) -> None:
    """The nearest player going forward with the ball just ahead kicks it. Bodies deflect it."""
    nearest = KICK_REACH
    for player in range(4):
        offset, heading = game["ball"] - game["position"][player], game["heading"][player]
        distance = length(offset)
        if chosen[player] == FORWARD and distance < nearest and dot(offset, heading) > distance / 2:
            game["ball_velocity"], nearest = KICK_SPEED * heading, distance
    for player in range(4):
        offset = game["ball"] - game["position"][player]
        if length(offset) < PLAYER_RADIUS + BALL_RADIUS:
            normal = unit(offset)
            game["ball"] = game["position"][player] + normal * (PLAYER_RADIUS + BALL_RADIUS)
            closing = min(dot(game["ball_velocity"] - velocities[player], normal), 0.0)
            game["ball_velocity"] -= (1 + BOUNCE) * closing * normal


@jit
def _roll_ball(game: np.void) -> int:
    """Move the ball for a tick. Return 1 if the agents scored, -1 if they conceded, else 0."""
    kept = np.exp(-DRAG * TICK)
    ball = game["ball"] + game["ball_velocity"] * ((1 - kept) / DRAG)
    velocity = game["ball_velocity"] * kept
    corner = complex(END - BALL_RADIUS, SIDE - BALL_RADIUS)
    if abs(ball.imag) < POST:
        corner += np.inf  # no wall across a goal mouth
    beyond = ball - confine(ball, -corner, corner)
    if beyond.real * velocity.real > 0:
        velocity = complex(-BOUNCE * velocity.real, velocity.imag)
    if beyond.imag * velocity.imag > 0:
        velocity = complex(velocity.real, -BOUNCE * velocity.imag)
    ball -= (1 + BOUNCE) * beyond
    game["ball"], game["ball_velocity"] = ball, velocity
    return int(ball.real > END) - int(ball.real < -END)


@jit
def _observe(game: np.void, obs: np.ndarray, state: np.ndarray) -> None:
    """The striker sees the whole game from its own heading; the goalie only the threat."""
    ball, velocity = game["ball"], game["ball_velocity"] / 6
    position, heading = game["position"], game["heading"]
    at = put(state, put(state, 0, ball / 6), velocity)
    for player in range(4):
        at = put(state, at, position[player] / 6)
    put(state, put(state, at, heading[1]), heading[3])

    row, own = obs[GOALIE], position[GOALIE]
    at = put(row, 0, (own + END - BOX_DEPTH / 2) / 2)
    at = put_polar(row, at, ball - own, 3.0)
    at = put(row, put(row, at, (ball - own) / 8), velocity)
    put(row, put_polar(row, at, position[3] - own, 3.0), heading[3])

    row, own, turn = obs[STRIKER], position[STRIKER], heading[STRIKER].conjugate()
    at = put(row, put(row, 0, own / 6), heading[STRIKER])
    at = put(row, put_polar(row, at, (ball - own) * turn, 3.0), velocity * turn)
    at = put_polar(row, at, (END - own) * turn, 6.0)
    for other in (0, 2, 3):
        at = put_polar(row, at, (position[other] - own) * turn, 3.0)
    at = put(row, at, heading[3] * turn)
    put(row, at, unit(END - ball) * unit(ball - own).conjugate())


@jit
def _script(game: np.void, player: int) -> int:
    """The goalie shadows the ball; the striker gets behind it and shoots at the goal."""
    sign = _attack(player)
    own, ball = sign * game["position"][player], sign * game["ball"]
    if player % 2 == GOALIE:
        if length(ball - own) < 1.5 * KICK_REACH and unit(ball - own).real > 0.7:
            return FORWARD
        gap = complex(1 - END, clip(ball.imag, 0.5 - POST, POST - 0.5)) - own
        if abs(gap.imag) > abs(gap.real):
            return LEFT if gap.imag > 0 else RIGHT
        return FORWARD if gap.real > 0 else BACK

    turn, aim = (sign * game["heading"][player]).conjugate(), unit(END - ball)
    if dot(unit(ball - own), aim) < 0.3:  # on the wrong side: run round the ball
        around = 1j if dot(own - ball, 1j * aim) > 0 else -1j
        corner = complex(END - PLAYER_RADIUS, SIDE - PLAYER_RADIUS)
        target = confine(ball + aim * (0.8 * around - 1.5), -corner, corner)
        bearing = angle_of((target - own) * turn)
    elif length(ball - own) > 2.5:
        bearing = angle_of((ball - aim - own) * turn)
    else:  # face the goal, then step sideways until the ball is ahead
        bearing, offset = angle_of(aim * turn), (ball - own) * turn
        if abs(bearing) <= 0.6 * TURN and abs(offset.imag) > 0.6:
            return LEFT if offset.imag > 0 else RIGHT
    if abs(bearing) > 0.6 * TURN:
        return TURN_LEFT if bearing > 0 else TURN_RIGHT
    return FORWARD
