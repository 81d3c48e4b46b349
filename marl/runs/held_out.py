"""Evaluating a run, as it trains, under options that it never learns from."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from marl.common import credentials
from marl.common.errors import UserError
from marl.common.settings import merged
from marl.envs import make_env
from marl.envs.base import BatchedEnv
from marl.envs.outside.layout import Layout
from marl.networks.actors import PolicyActor
from marl.networks.policy import Policy
from marl.runs.plan import Plan
from marl.store.loaded import LoadedPolicy, as_loaded
from marl.training.callbacks import Reporter, RunView
from marl.training.collect import Collector
from marl.training.history import summarise
from marl.training.streams import Stream, episode_seeds, start_stream


class HeldOut(Reporter):
    """Adds `held_out_LABEL_return` and so on to each row, from the seeds of that row's episodes.

    It has no state and is never interrupted, so a row is whole or absent and resume stays exact.
    """

    def __init__(self, plan: Plan, label: str, env: BatchedEnv, trained_in: BatchedEnv) -> None:
        self.run, self.label, self.collector = plan.run, label, Collector(env)
        self.layout = Layout(trained_in.interface) if trained_in.interface else None

    def fitted(self, policy: Policy) -> LoadedPolicy:
        loaded = as_loaded(policy.cpu())
        loaded.layout = self.layout
        with _named(self.label):
            return loaded.for_task(self.collector.env)

    def on_evaluation(self, run: RunView, row: Mapping[str, float]) -> None:
        rng = start_stream(self.run.seed, Stream.EVALUATE, run.steps)
        seeds = episode_seeds(rng, self.run.eval_episodes)
        played = self.collector.play(PolicyActor(self.fitted(run.policy)), seeds, frames=False)
        for name, value in summarise(played, self.collector.env.spec).items():
            run.log(f"held_out_{self.label}_{name}", value)


@contextmanager
def held_out(plan: Plan, label: str, trained_in: BatchedEnv) -> Iterator[HeldOut]:
    """Open the run's environment with the options under `label` on top of its own."""
    options: Mapping[str, Any] = plan.run.held_out[label]
    with _named(label):
        for key, value in credentials.leaves(credentials.masked(options)):
            if credentials.variables_in(value):
                raise UserError(f"{key} is a secret. Give it as env.{key}, which applies here too.")
        env = make_env(plan.env, merged(plan.env_options, options))
    with env:
        yield HeldOut(plan, label, env, trained_in)


def check_held_out(plan: Plan) -> None:
    """Raise a UserError unless every held-out task can be built, and played by the run's policy."""
    if plan.run.held_out:
        with plan.make_env() as own:
            policy = plan.make_algorithm(own.task, torch.device("cpu")).policy
            for label in plan.run.held_out:
                with held_out(plan, label, own) as evaluator:
                    evaluator.fitted(policy)


@contextmanager
def _named(label: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"In held_out.{label}: {error}") from error.__cause__
