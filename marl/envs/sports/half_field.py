"""One or two attackers try to score on half a pitch. Metres, with one step as the unit of time.

The goal is centred on the origin, and the pitch lies towards -x. An action is three scores,
for dash, turn and kick, then five parameters: dash power and angle, turn angle, and kick power
and angle. Powers map [-1, 1] to none..full, and angles to -180..180 degrees from the heading.

The half pitch is 30 x 40 m and the goal 10 m wide. A dash covers up to 1 m forward, 0.65 sideways
and 0.3 backwards. A kick, within 1.5 m of the ball, sends it up to 25 m. A keeper stays between
ball and goal at up to 0.4 m a step, and catches whatever passes within 1 m.

The reward is Hausknecht and Stone's, in pitch lengths: the gain in nearness to the ball, +1 on
first reaching it, 3 x the ball's progress towards the goal, and +5 for a goal. Two attackers share
the last two, and the team gets their mean.
"""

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
    length,
    put,
    put_polar,
    uniform,
    unit,
)

DEPTH, SIDE, POST = 30.0, 20.0, 5.0  # the pitch's length, and half its and the goal's width
DASH_PUSH, PLAYER_DECAY = 0.6, 0.4  # so the top speed is 1
KICK_REACH, KICK_SPEED, BALL_DECAY = 1.5, 2.5, 0.9  # so a full kick rolls 25 m
KEEPER_SPEED, KEEPER_REACH, KEEPER_RANGE = 0.4, 1.0, 3.0
REACH_REWARD, PROGRESS_REWARD, GOAL_REWARD = 1.0, 3.0, 5.0

DASH, TURN, KICK, DASH_POWER, DASH_ANGLE, TURN_ANGLE, KICK_POWER, KICK_ANGLE = range(8)
IN_PLAY, GOAL, OUT, CAUGHT = range(4)

RECORD = np.dtype(
    [
        *COMMON_FIELDS,
        ("position", "c16", 2),
        ("velocity", "c16", 2),
        ("heading", "c16", 2),
        ("keeper", "c16"),
        ("reached", "i8", 2),
    ]
)


class HalfFieldConfig(Config):
    attackers: int = Field(1, ge=1, le=2, description="The number of agents.")
    keeper: bool = Field(False, description="Whether a scripted keeper guards the goal.")
    horizon: int = Field(100, ge=1, le=100_000, description="Steps before a trial is cut off.")


class HalfField(Sport):
    record = RECORD
    stat_names = ("out_of_bounds", "caught")

    def __init__(self, config: HalfFieldConfig) -> None:
        others = config.attackers - 1 + config.keeper
        spec = EnvSpec(
            n_agents=config.attackers,
            state_dim=4 + 7 * config.attackers + 2 * config.keeper,
            obs_dim=19 + 3 * others,
            actions=ActionSpec(choices=(3,), n_continuous=5),
            horizon=config.horizon,
            has_wins=True,
            has_agent_rewards=True,
        )
        super().__init__(config, spec)
        self.config = config

    def render(self, index: int) -> np.ndarray:
        from marl.envs.sports.pictures import draw_half_field

        return draw_half_field(
            self.games[index],
            self.config.attackers,
            self.config.keeper,
            DEPTH,
            SIDE,
            POST,
            KEEPER_REACH,
        )

    def _start(self) -> None:
        _place(self.games, self.config.keeper, self.now.obs, self.now.state)

    def _advance(self, actions: np.ndarray, active: np.ndarray) -> None:
        now = self.now
        rules = (self.spec.horizon, self.scripted, self.config.keeper)
        ends = (now.terminated, now.truncated, now.won)
        results = (now.agent_rewards, now.reward, *ends, self.stats)
        _step(self.games, actions, active, rules, now.obs, now.state, results)


@jit
def _place(games: np.ndarray, keeper: bool, obs: np.ndarray, state: np.ndarray) -> None:
    """Scatter the ball and the attackers over the part of the pitch far from the goal."""
    for row in range(len(games)):
        game = games[row]
        game["ball"] = complex(uniform(game, -26.0, -18.0), uniform(game, -12.0, 12.0))
        game["keeper"] = KEEPER_RANGE * unit(game["ball"])
        for agent in range(obs.shape[1]):
            spot = complex(uniform(game, -29.0, -15.0), uniform(game, -15.0, 15.0))
            game["position"][agent] = spot
            game["heading"][agent] = direction(uniform(game, -np.pi, np.pi))
        _observe(game, keeper, obs[row], state[row])


@jit
def _step(
    games: np.ndarray,
    actions: np.ndarray,
    active: np.ndarray,
    rules: tuple[int, bool, bool],
    obs: np.ndarray,
    state: np.ndarray,
    results: tuple[np.ndarray, ...],
) -> None:
    horizon, scripted, keeper = rules
    agent_rewards, reward, terminated, truncated, won, stats = results
    attackers = actions.shape[1]
    wishes, gaps = np.zeros(actions.shape[1:]), np.zeros(attackers)
    for row in range(len(games)):
        if not active[row]:
            continue
        game = games[row]
        for agent in range(attackers):
            gaps[agent] = length(game["ball"] - game["position"][agent])
            for slot in range(actions.shape[2]):
                wishes[agent, slot] = clip(float(actions[row, agent, slot]), -1.0, 1.0)
            if scripted:
                _script(game, agent, keeper, wishes[agent])
        to_goal, nearest = length(game["ball"]), KICK_REACH
        for agent in range(attackers):
            if _act(game, agent, wishes[agent]) == KICK and gaps[agent] < nearest:
                aim = game["heading"][agent] * direction(np.pi * wishes[agent, KICK_ANGLE])
                game["ball_velocity"] = KICK_SPEED * (wishes[agent, KICK_POWER] + 1) / 2 * aim
                nearest = gaps[agent]
        outcome = _roll_ball(game, keeper)
        game["steps"] += 1

        shared = PROGRESS_REWARD * (to_goal - length(game["ball"])) / DEPTH
        shared += GOAL_REWARD * (outcome == GOAL)
        reward[row] = 0
        for agent in range(attackers):
            gap = length(game["ball"] - game["position"][agent])
            earned = shared + (gaps[agent] - gap) / DEPTH
            if min(gap, gaps[agent]) < KICK_REACH and not game["reached"][agent]:
                game["reached"][agent] = 1
                earned += REACH_REWARD
            agent_rewards[row, agent] = earned
            reward[row] += earned / attackers
        terminated[row], won[row] = outcome != IN_PLAY, outcome == GOAL
        truncated[row] = outcome == IN_PLAY and game["steps"] >= horizon
        stats[0, row], stats[1, row] = outcome == OUT, outcome == CAUGHT
        _observe(game, keeper, obs[row], state[row])


@jit
def _act(game: np.void, agent: int, wish: np.ndarray) -> int:
    """Dash or turn as the best score says, move the attacker, and return its choice."""
    choice = DASH
    for other in (TURN, KICK):
        if wish[other] > wish[choice]:
            choice = other
    velocity = game["velocity"][agent]
    if choice == DASH:
        way = direction(np.pi * wish[DASH_ANGLE])
        efficiency = 0.65 + 0.35 * way.real  # running sideways or backwards is slow
        power = (wish[DASH_POWER] + 1) / 2
        velocity += DASH_PUSH * power * efficiency * way * game["heading"][agent]
    elif choice == TURN:
        game["heading"][agent] *= direction(np.pi * wish[TURN_ANGLE])
    moved = game["position"][agent] + velocity
    game["position"][agent] = confine(moved, complex(-DEPTH, -SIDE), complex(0, SIDE))
    game["velocity"][agent] = PLAYER_DECAY * velocity
    return choice


@jit
def _roll_ball(game: np.void, keeper: bool) -> int:
    """Move the keeper and the ball for a step, and say whether that ended the trial."""
    start, path = game["ball"], game["ball_velocity"]
    crosses = (start + path).real > 0
    if crosses:
        path *= -start.real / path.real  # stop on the goal line, where it is judged
    game["ball"] = ball = start + path
    game["ball_velocity"] *= BALL_DECAY
    if keeper:  # it stays between the ball and the middle of the goal
        gap = min(KEEPER_RANGE, length(start)) * unit(start) - game["keeper"]
        game["keeper"] += unit(gap) * min(length(gap), KEEPER_SPEED)
        along = ((game["keeper"] - start) * unit(path).conjugate()).real
        closest = start + unit(path) * clip(along, 0.0, length(path))
        if length(closest - game["keeper"]) < KEEPER_REACH:
            game["ball"] = closest
            return CAUGHT
    if crosses:
        return GOAL if abs(ball.imag) < POST else OUT
    return OUT if ball.real < -DEPTH or abs(ball.imag) > SIDE else IN_PLAY


@jit
def _observe(game: np.void, keeper: bool, obs: np.ndarray, state: np.ndarray) -> None:
    """Each attacker sees everything, as directions from its own heading and nearness."""
    ball, middle = game["ball"], -DEPTH / 2
    in_state = put(state, put(state, 0, (ball - middle) / 12), game["ball_velocity"])
    for agent in range(len(obs)):
        row, own, heading = obs[agent], game["position"][agent], game["heading"][agent]
        turn = heading.conjugate()
        at = put(row, put(row, 0, (own - middle) / 12), heading)
        at = put(row, at, 2 * game["velocity"][agent] * turn)
        at = put(row, put_polar(row, at, (ball - own) * turn, 5.0), game["ball_velocity"] * turn)
        at = put_polar(row, at, -own * turn, 15.0)
        at = put(row, at, (ball - middle) / 12)
        row[at] = length(ball) / 15 - 1
        row[at + 1] = 1 if length(ball - own) < KICK_REACH else -1
        row[at + 2] = game["reached"][agent]
        at += 3
        if len(obs) == 2:
            at = put_polar(row, at, (game["position"][1 - agent] - own) * turn, 10.0)
        if keeper:
            put_polar(row, at, (game["keeper"] - own) * turn, 10.0)

        in_state = put(state, put(state, in_state, (own - middle) / 12), heading)
        in_state = put(state, in_state, 2 * game["velocity"][agent])
        state[in_state] = game["reached"][agent]
        in_state += 1
    if keeper:
        put(state, in_state, game["keeper"] / KEEPER_RANGE)


@jit
def _script(game: np.void, agent: int, keeper: bool, wish: np.ndarray) -> None:
    """Run to the ball, dribble until near the goal, and shoot, wide of the keeper if any."""
    ball, turn = game["ball"], game["heading"][agent].conjugate()
    offset = (ball - game["position"][agent]) * turn
    wish[DASH] = wish[TURN] = wish[KICK] = 0
    if length(offset) < KICK_REACH:
        near = length(ball) < 13
        corner = (0.8j if game["keeper"].imag < 0 else -0.8j) * POST
        target = corner if keeper and near else 0j
        wish[KICK], wish[KICK_POWER] = 1, 1.0 if near else -0.3
        wish[KICK_ANGLE] = angle_of((target - ball) * turn) / np.pi
    else:
        wish[TURN if abs(angle_of(offset)) > 0.5 else DASH] = wish[DASH_POWER] = 1
        wish[DASH_ANGLE] = wish[TURN_ANGLE] = angle_of(offset) / np.pi
