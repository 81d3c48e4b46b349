"""Random play, with each episode's actions drawn from its own seed."""

from copy import deepcopy

import numpy as np

from marl.data.episodes import Episodes


def play(env, seeds):
    generators = [np.random.default_rng(seed) for seed in seeds]
    frames = [deepcopy(env.reset(np.array(seeds)))]
    active, actions, valid = np.ones(len(generators), bool), [], []
    while active.any():
        avail = frames[-1].avail
        scores = np.stack([generator.random(avail.shape[1:]) for generator in generators])
        actions.append((scores * avail).argmax(axis=-1))
        valid.append(active)
        frames.append(deepcopy(env.step(actions[-1], active)))
        active = active & ~(frames[-1].terminated | frames[-1].truncated)

    def stacked(name, first=0):
        values = [getattr(frame, name) for frame in frames[first:]]
        return None if values[0] is None else np.stack(values, axis=1)

    valid = np.stack(valid, axis=1)
    return Episodes(
        **{name: stacked(name) for name in ("obs", "state", "avail", "alive", "achieved")},
        **{name: stacked(name, 1) & valid for name in ("terminated", "truncated")},
        snapshot=stacked("snapshot"),
        actions=np.stack(actions, axis=1),
        reward=stacked("reward", 1) * valid,
        valid=valid,
        won=frames[-1].won,
        goal=frames[0].goal,
        stats=frames[-1].stats,
    )
