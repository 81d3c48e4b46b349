"""The arrays of a `Step`: making, joining and checking them."""

from collections.abc import Sequence

import numpy as np

from marl.common.errors import UserError
from marl.common.spec import EnvSpec, Step
from marl.envs.outside.spaces import Fault


def empty_step(spec: EnvSpec, size: int) -> Step:
    """Zeros for `size` environments. A state that is the observations shares their memory."""
    team = (size, spec.n_agents)
    obs = np.zeros((*team, spec.obs_dim), np.uint8 if spec.image else np.float32)
    own_state = not spec.state_is_obs
    return Step(
        obs=obs,
        state=np.zeros((size, spec.state_dim), np.float32) if own_state else obs.reshape(size, -1),
        avail=np.ones((*team, spec.n_actions), bool),
        alive=np.zeros(team, bool),
        reward=np.zeros(size, np.float32),
        terminated=np.zeros(size, bool),
        truncated=np.zeros(size, bool),
        won=np.zeros(size, bool) if spec.has_wins else None,
        agent_rewards=np.zeros(team, np.float32) if spec.has_agent_rewards else None,
        achieved=np.zeros((size, spec.goal_dim), np.float32) if spec.goal_dim else None,
        goal=np.zeros((size, spec.goal_dim), np.float32) if spec.goal_dim else None,
    )


def join_steps(parts: Sequence[Step]) -> Step:
    """Stack the rows of several steps."""
    first = vars(parts[0])
    arrays = [name for name, value in first.items() if isinstance(value, np.ndarray)]
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays}
    stats = {name: np.concatenate([part.stats[name] for part in parts]) for name in first["stats"]}
    return Step(**joined, stats=stats)


def find_non_finite(step: Step, agents: Sequence[str]) -> tuple[int, Fault] | None:
    """Return the first row that holds NaN or infinity, with what is wrong there."""
    for name, array, by_agent in (
        ("observation", step.obs, True),
        ("reward", step.agent_rewards, True),
        ("reward", step.reward, False),
        ("state", step.state, False),
        ("achieved goal", step.achieved, False),
        ("goal", step.goal, False),
    ):
        if array is not None and array.dtype != np.uint8 and not np.isfinite(array).all():
            place = np.argwhere(~np.isfinite(array))[0]
            value = "NaN" if np.isnan(array[tuple(place)]) else "infinity"
            entry = f" at index {place[-1]}" if name != "reward" else ""
            agent = agents[place[1]] if by_agent else agents[0] if len(agents) == 1 else None
            return int(place[0]), Fault(f"the {name} holds {value}{entry}", agent)
    return None


def explain(fault: Fault, name: str, step: int, seed: int) -> UserError:
    """The error for a broken contract. Step 0 is the reset."""
    who = f"agent {fault.agent!r}, " if fault.agent else ""
    when = f"step {step}" if step else "step 0 (the reset)"
    return UserError(f"{name}, {who}{when} of the episode with seed {seed}: {fault}.")
