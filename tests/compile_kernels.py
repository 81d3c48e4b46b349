"""Fill the compile cache while `make test` installs, or each of pytest's workers would do so."""

import numpy as np

from marl.envs import make_env

TASKS = ("battle:3m", "sport:soccer", "sport:tennis", "sport:half_field", "game:predator_prey")

if __name__ == "__main__":
    for name in TASKS:
        env = make_env(name)
        first, kind = env.reset(np.arange(1)), env.spec.actions
        shape = (1, env.spec.n_agents, *kind.shape)
        actions = np.zeros(shape, kind.dtype) if kind.n_continuous else first.avail.argmax(axis=-1)
        env.step(actions, np.ones(1, bool))
