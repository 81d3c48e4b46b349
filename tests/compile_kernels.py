"""Compile kernels and bytecode while `make test` installs, or each of pytest's workers would."""

from importlib import import_module

import numpy as np

from marl.envs import make_env

TASKS = ("battle:3m", "sport:soccer", "sport:tennis", "sport:half_field", "game:predator_prey")
MODULES = ("marl.runs.train", "marl.analysis.figure", "marl.cli.main", "pandas")

if __name__ == "__main__":
    for name in TASKS:
        env = make_env(name)
        first, kind = env.reset(np.arange(1)), env.spec.actions
        shape = (1, env.spec.n_agents, *kind.shape)
        actions = np.zeros(shape, kind.dtype) if kind.n_continuous else first.avail.argmax(axis=-1)
        env.step(actions, np.ones(1, bool))
    for name in MODULES:
        import_module(name)
