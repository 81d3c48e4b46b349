"""Playing environments in tests, without the trainer."""

import copy
import time

import numpy as np
import psutil

from marl.envs.outside.actions import random_actions


def play(env, seeds, action=None):
    """Return a copy of every step. Agents play `action`, or else what the episode's seed draws."""
    steps = [copy.deepcopy(env.reset(np.array(seeds)))]
    rngs, active = [np.random.default_rng(seed) for seed in seeds], np.ones(len(seeds), bool)
    spec = env.spec.actions
    while active.any():
        pairs = zip(steps[-1].avail, rngs, strict=True)
        actions = np.array([random_actions(spec, avail, rng) for avail, rng in pairs])
        if action is not None:
            can_choose = spec.kind != "discrete" or steps[-1].avail.sum(axis=-1) > 1
            actions = np.where(can_choose, action, actions).astype(spec.dtype)
        steps.append(step := copy.deepcopy(env.step(actions, active)))
        active = active & ~(step.terminated | step.truncated)
        if step.failed is not None:
            active &= ~step.failed
    return steps


def assert_same(steps, others):
    for step, other in zip(steps, others, strict=True):
        np.testing.assert_equal(vars(step), vars(other))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def descendants():
    return {child.pid for child in psutil.Process().children(recursive=True)}
