"""Two rackets keep a ball in play over a net, seen from the side. Metres and seconds.

The net stands at x = 0 and agent 0 plays on the left. A racket's position and velocity, and
everything that its agent observes, are in its own view: mirrored so that it plays on the left.

The court is 12 m long and the net 1 m high. Actions are the velocity wanted towards the net (up to
4 m/s) and upwards (2 m/s). A racket is 1.1 m long, tilted by 35 degrees, and returns 80% of the
speed across its strings, so a rally needs a swing. A serve lands 1.5 to 6 m to either side of the
net, and the rackets' starting places vary too.

A hitter gets +0.1 when the ball crosses, and -0.01 for netting it, hitting it out or letting it
drop, which ends the episode.
"""

import numpy as np
from pydantic import Field

from marl.common.compiled import jit
from marl.common.settings import Config
from marl.common.spec import ActionSpec, EnvSpec
from marl.envs.sports.base import COMMON_FIELDS, Sport
from marl.envs.sports.physics import clip, confine, dot, put, uniform

GRAVITY = 9.81
STEP_SECONDS, TICKS = 0.1, 5
TICK = STEP_SECONDS / TICKS
BASELINE, NET_HEIGHT, BALL_RADIUS = 6.0, 1.0, 0.1
RACKET_HOME, RACKET_LOW, RACKET_HIGH = -3.5 + 0.6j, -6.0 + 0.5j, -1.0 + 1.5j
RACKET_RADIUS = 0.55
RUN_SPEED, LIFT_SPEED = 4.0, 2.0
AGILITY = 0.4  # the share of the gap to the commanded velocity that a racket closes per tick
FACE = complex(np.sin(np.radians(35)), np.cos(np.radians(35)))  # the normal: up, and to the net
BOUNCE, SLIDE = 0.8, 0.3  # the shares of relative speed kept across and along the strings
OVER_REWARD, FAULT_REWARD = 0.1, -0.01
FRAME, FRAMES = 8, 3
NOBODY = -1

RECORD = np.dtype(
    [
        *COMMON_FIELDS,
        ("racket", "c16", 2),
        ("racket_velocity", "c16", 2),
        ("hitter", "i8"),
        ("rally", "i8"),
    ]
)


class TennisConfig(Config):
    horizon: int = Field(500, ge=1, le=100_000, description="Steps before a rally is cut off.")


class Tennis(Sport):
    record = RECORD
    stat_names = ("rally",)

    def __init__(self, config: TennisConfig) -> None:
        spec = EnvSpec(
            n_agents=2,
            state_dim=14,
            obs_dim=FRAME * FRAMES,
            actions=ActionSpec(n_continuous=2),
            horizon=config.horizon,
            has_agent_rewards=True,
            score="best_agent",
            milestones=(0.5, 1.0),
        )
        super().__init__(config, spec)

    def render(self, index: int) -> np.ndarray:
        from marl.envs.sports.pictures import draw_tennis

        return draw_tennis(
            self.games[index], BASELINE, NET_HEIGHT, FACE, RACKET_RADIUS, BALL_RADIUS
        )

    def _start(self) -> None:
        _serve(self.games, self.now.obs, self.now.state)

    def _advance(self, actions: np.ndarray, active: np.ndarray) -> None:
        now = self.now
        rules = (self.spec.horizon, self.scripted)
        results = (now.agent_rewards, now.reward, now.terminated, now.truncated, self.stats)
        _step(self.games, actions, active, rules, now.obs, now.state, results)


@jit
def view(vector: complex, agent: int) -> complex:
    """Convert between the court's axes and an agent's own, in either direction."""
    return complex(-vector.real, vector.imag) if agent else vector


@jit
def _serve(games: np.ndarray, obs: np.ndarray, state: np.ndarray) -> None:
    """Toss each ball from above the net, to land anywhere from 1.5 to 6 m into either half."""
    for row in range(len(games)):
        game = games[row]
        receiver = int(uniform(game, 0.0, 2.0))
        height, rise = uniform(game, 2.0, 3.5), uniform(game, 0.0, 3.0)
        flight = (rise + np.sqrt(rise**2 + 2 * GRAVITY * (height - BALL_RADIUS))) / GRAVITY
        velocity = complex(-uniform(game, 1.5, BASELINE) / flight, rise)
        game["ball"] = view(complex(-1e-6, height), receiver)
        game["ball_velocity"] = view(velocity, receiver)
        game["hitter"] = NOBODY
        for agent in range(2):
            game["racket"][agent] = RACKET_HOME + complex(uniform(game, -1.0, 1.0), 0)
        for _ in range(FRAMES):
            _observe(game, obs[row], state[row])


@jit
def _step(
    games: np.ndarray,
    actions: np.ndarray,
    active: np.ndarray,
    rules: tuple[int, bool],
    obs: np.ndarray,
    state: np.ndarray,
    results: tuple[np.ndarray, ...],
) -> None:
    horizon, scripted = rules
    agent_rewards, reward, terminated, truncated, stats = results
    commands = np.zeros(2, np.complex128)
    for row in range(len(games)):
        if not active[row]:
            continue
        game = games[row]
        for agent in range(2):
            wish = complex(actions[row, agent, 0], actions[row, agent, 1])
            wish = confine(_script(game, agent) if scripted else wish, -1 - 1j, 1 + 1j)
            commands[agent] = complex(RUN_SPEED * wish.real, LIFT_SPEED * wish.imag)
            agent_rewards[row, agent] = 0
        at_fault = NOBODY
        for _ in range(TICKS):
            at_fault = _tick(game, commands, agent_rewards[row])
            if at_fault != NOBODY:
                agent_rewards[row, at_fault] += FAULT_REWARD
                break
        game["steps"] += 1
        reward[row] = agent_rewards[row, 0] + agent_rewards[row, 1]
        terminated[row] = at_fault != NOBODY
        truncated[row] = at_fault == NOBODY and game["steps"] >= horizon
        stats[0, row] = game["rally"]
        _observe(game, obs[row], state[row])


@jit
def _tick(game: np.void, commands: np.ndarray, rewards: np.ndarray) -> int:
    """Move everything for one tick, pay for a crossing, and return who lost the ball."""
    before = game["ball"]
    game["ball"] += game["ball_velocity"] * TICK - 0.5j * GRAVITY * TICK**2
    game["ball_velocity"] -= 1j * GRAVITY * TICK
    for agent in range(2):
        racket, velocity = game["racket"][agent], game["racket_velocity"][agent]
        velocity += AGILITY * (commands[agent] - velocity)
        moved = confine(racket + velocity * TICK, RACKET_LOW, RACKET_HIGH)
        game["racket"][agent], game["racket_velocity"][agent] = moved, (moved - racket) / TICK
        if game["hitter"] != agent:  # one touch each: a second passes through the strings
            _hit(game, agent, view(before, agent) - racket)

    ball, hitter = game["ball"], game["hitter"]
    side = int(ball.real > 0)
    if hitter != NOBODY and side != int(before.real > 0):
        if ball.imag < NET_HEIGHT + BALL_RADIUS:
            return hitter
        rewards[hitter] += OVER_REWARD
        game["rally"] += 1
    if ball.imag <= BALL_RADIUS:
        return hitter if hitter != NOBODY and abs(ball.real) > BASELINE else side
    return NOBODY


@jit
def _hit(game: np.void, agent: int, offset_before: complex) -> None:
    """Return the ball if its path, relative to the racket, met the face during this tick."""
    offset = view(game["ball"], agent) - game["racket"][agent]
    was, now = dot(offset_before, FACE) - BALL_RADIUS, dot(offset, FACE) - BALL_RADIUS
    if not was > 0 >= now:
        return
    contact = offset_before + (offset - offset_before) * (was / (was - now))
    if abs(dot(contact, 1j * FACE)) > RACKET_RADIUS:
        return
    swing = game["racket_velocity"][agent]
    game["ball"] = view(game["racket"][agent] + contact, agent)
    game["ball_velocity"] = view(rebound(view(game["ball_velocity"], agent), swing), agent)
    game["hitter"] = agent


@jit
def rebound(incoming: complex, swing: complex) -> complex:
    """The ball's velocity after it meets a racket that moves at `swing`."""
    relative = incoming - swing
    across = dot(relative, FACE) * FACE
    return swing - BOUNCE * across + SLIDE * (relative - across)


@jit
def _observe(game: np.void, obs: np.ndarray, state: np.ndarray) -> None:
    """Append a frame to each agent's last three, oldest first, and write the state."""
    at = put(state, 0, (game["ball"] - 2j) / 3)
    at = put(state, at, game["ball_velocity"] / 5)
    for agent in range(2):
        row, racket = obs[agent], game["racket"][agent]
        for index in range(FRAME * (FRAMES - 1)):
            row[index] = row[index + FRAME]
        place = complex((racket.real - RACKET_HOME.real) / 2, (racket.imag - 1) * 2)
        velocity = game["racket_velocity"][agent] / 3
        offset = view(game["ball"], agent) - racket
        newest = put(row, FRAME * (FRAMES - 1), place)
        newest = put(row, newest, velocity)
        newest = put(row, newest, complex(offset.real / 3, offset.imag / 1.5))
        put(row, newest, view(game["ball_velocity"], agent) / 5)
        at = put(state, put(state, at, place), velocity)
        state[at] = game["hitter"] == agent
        at += 1


@jit
def _script(game: np.void, agent: int) -> complex:
    """Wait under the ball's path, then swing just hard enough to reach the other racket."""
    racket = game["racket"][agent]
    ball, velocity = view(game["ball"], agent), view(game["ball_velocity"], agent)
    if game["hitter"] == agent or velocity.real > 0:
        return (RACKET_HOME - racket) * 2
    drop = max(ball.imag - RACKET_HOME.imag - 2 * BALL_RADIUS, 0.0)
    wait = (velocity.imag + np.sqrt(velocity.imag**2 + 2 * GRAVITY * drop)) / GRAVITY
    meeting = complex(ball.real + velocity.real * wait, RACKET_HOME.imag)
    if wait > 1.5 * STEP_SECONDS:
        gap = meeting - racket
        return complex(gap.real / RUN_SPEED, gap.imag / LIFT_SPEED) * (0.7 / STEP_SECONDS)
    best, least = 0j, np.inf
    for effort in range(-10, 11):
        wish = complex(clip(effort / 25, -1.0, 1.0), effort / 10)
        swing = complex(RUN_SPEED * wish.real, LIFT_SPEED * wish.imag)
        out = rebound(velocity - 1j * GRAVITY * wait, swing)
        miss = abs(meeting.real + out.real * 2 * out.imag / GRAVITY + RACKET_HOME.real)
        if miss < least:
            best, least = wish, miss
    return best
