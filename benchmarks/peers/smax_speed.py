"""Print JaxMARL's SMAX speed as JSON: `smax_speed.py cpu|cuda MAP BATCH...`.

It runs in JaxMARL's own environment, on one core or on a GPU.
"""

import json
import os
import sys
import time
from importlib.metadata import version

DEVICE = os.environ["JAX_PLATFORMS"] = sys.argv[1]  # JAX would otherwise fall back to the CPU
clock = time.process_time if DEVICE == "cpu" else time.perf_counter
if DEVICE == "cpu":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
from jaxmarl.environments.smax import HeuristicEnemySMAX, map_name_to_scenario  # noqa: E402

STEPS = 50


def steps_per_second(name: str, batch: int) -> float:
    env = HeuristicEnemySMAX(scenario=map_name_to_scenario(name))

    def advance(carry, key):
        state, _ = carry
        keys = jax.random.split(key)
        masks = env.get_avail_actions(state)
        allowed = jnp.stack([masks[agent] for agent in env.agents])
        choices = (jax.random.uniform(keys[0], allowed.shape) * allowed).argmax(axis=-1)
        obs, state, *_ = env.step(keys[1], state, dict(zip(env.agents, choices, strict=True)))
        # The sum keeps the compiler from dropping observations and state as unused.
        return (state, obs), sum(values.sum() for values in obs.values())

    def play(key):
        obs, state = env.reset(key)
        return jax.lax.scan(advance, (state, obs), jax.random.split(key, STEPS))[1]

    keys = jax.random.split(jax.random.PRNGKey(0), batch)
    compiled = jax.jit(jax.vmap(play)).lower(keys).compile()
    compiled(keys).block_until_ready()
    start, calls = clock(), 0
    while clock() - start < 1:
        compiled(keys).block_until_ready()
        calls += 1
    return calls * batch * STEPS / (clock() - start)


if __name__ == "__main__":
    speed = max(steps_per_second(sys.argv[2], int(batch)) for batch in sys.argv[3:])
    print(json.dumps([speed, ", ".join(f"{name} {version(name)}" for name in ("jaxmarl", "jax"))]))
