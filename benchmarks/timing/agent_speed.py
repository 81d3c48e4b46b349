"""Training with a user's copy of the built-in agent, beside the built-in one itself."""

import time

import torch
from torch import nn

import marl
from benchmarks.common import hardware, print_table
from benchmarks.timing.learner_speed import build_runner
from marl import rl
from marl.training.process import isolated_torch, keep_freed_memory


class CopyConfig(marl.Config):
    hidden: int = 64


class Copy(marl.Agent):
    """PyMARL's agent with layer norm, on public names alone."""

    def __init__(self, config: CopyConfig, spec: marl.EnvSpec, n_outputs: int) -> None:
        super().__init__()
        self.memory_dim = width = config.hidden
        self.register_buffer("ids", torch.eye(spec.n_agents))
        self.embed = nn.Linear(spec.obs_dim + spec.n_actions + spec.n_agents, width)
        self.norm, self.gru = nn.LayerNorm(width), rl.GRU(width, width)
        self.head = nn.Linear(width, n_outputs)

    def encode(self, inputs: marl.AgentInputs, memory: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ids = self.ids.expand(*inputs.alive.shape, -1)
        x = torch.cat([inputs.obs, inputs.previous_action, ids], dim=-1)
        return self.gru(self.norm(self.embed(x)).relu(), memory)

    def decode(self, features: torch.Tensor, inputs: marl.AgentInputs) -> torch.Tensor:
        return self.head(features)


def steps_per_second(alg: str, env: str = "battle:2s3z", steps: int = 40_000) -> list[float]:
    """Of the copy and of the built-in agent, in CPU time, taking rollouts in turns."""
    same = {"hidden": 64, "agent_id": True, "sort_units": False, "score_targets": False}
    runners = [
        build_runner(env=env, alg=alg, agent=Copy),
        build_runner(env=env, alg=alg, layer_norm=True, **same),
    ]
    speeds, seconds = [], [0.0, 0.0]
    for runner in runners:  # compiles
        runner.train_on_rollout()
    before = [runner.steps for runner in runners]
    while min(runner.steps for runner in runners) < steps:
        for i, runner in enumerate(runners):
            start = time.process_time()
            runner.train_on_rollout()
            seconds[i] += time.process_time() - start
    for runner, earlier, spent in zip(runners, before, seconds, strict=True):
        speeds.append((runner.steps - earlier) / spent)
    return speeds


def main() -> None:
    keep_freed_memory()
    with isolated_torch(1):
        speeds = {alg: steps_per_second(alg) for alg in ("qmix", "mappo")}
    rows = [[alg, f"{a:,.0f}", f"{b:,.0f}", f"{a / b:.2f}x"] for alg, (a, b) in speeds.items()]
    print(hardware())
    print_table(["Training steps/s on 2s3z", "A user's copy", "Built in", "Ratio"], rows)


if __name__ == "__main__":
    main()
