"""One QMIX update beside the plain padded loop, replay's memory, and the cost of bookkeeping."""

import copy
import statistics
import tempfile
import time
from collections.abc import Callable
from unittest.mock import patch

import numpy as np
import torch

import marl
from benchmarks.peers.plain_q_learning import plain_loss
from marl.algorithms.base import Progress
from marl.data.replay import Replay
from marl.networks.actors import RandomActor
from marl.runs.planning import plan_run
from marl.training.collect import Collector
from marl.training.runner import Runner
from marl.training.sources import Playing

BATCH = 32


def cpu_seconds(*rivals: Callable[[], object], repeats: int = 15) -> list[float]:
    """Median times, taken in turns so that all rivals meet the same machine."""
    times: list[list[float]] = [[] for _ in rivals]
    for _ in range(repeats + 1):
        for work, series in zip(rivals, times, strict=True):
            start = time.process_time()
            work()
            series.append(time.process_time() - start)
    return [statistics.median(series[1:]) for series in times]


def build_runner(**settings: object) -> Runner:
    plan = plan_run({"alg": "qmix", **settings}, root=tempfile.gettempdir() + "/unused")
    env = plan.make_env()
    algorithm = plan.make_algorithm(env.task, torch.device("cpu"))
    source = Playing(plan.run, algorithm, Collector(env))
    return Runner(plan.run, source, Collector(plan.make_env()))


def compare_update(player: Runner, skip_dead: bool) -> dict[str, float]:
    """Time PyMARL's network on 32 episodes of the player's: sampling, loss, step and all."""
    progress, rng = Progress(player.steps), np.random.default_rng(0)
    episodes = player.collector.play(player.algorithm.explorer(progress, rng), np.arange(BATCH))
    ours = build_runner(env="battle:2s3z", preset="pymarl", skip_dead=skip_dead).algorithm
    ours.replay.add(episodes)
    plain = copy.copy(ours)
    plain.online = copy.deepcopy(ours.online)
    optimiser = torch.optim.RMSprop(plain.online.parameters(), lr=5e-4, eps=1e-5)

    @patch("marl.networks.layers.COMPILED_FROM_ROWS", 10**9)  # nothing but torch's own layers
    def plain_update() -> None:
        optimiser.zero_grad()
        plain_loss(plain, episodes.select(rng.permutation(BATCH))).backward()
        torch.nn.utils.clip_grad_norm_(plain.online.parameters(), 10)
        optimiser.step()

    def our_update() -> None:
        ours.update(ours.replay.sample_episodes(rng, BATCH))

    left, right = torch.randn(2, 1024, 1024)
    # Torch and NumPy bring different matrix libraries, and the peak is the faster one's.
    seconds, plain_seconds, *products = cpu_seconds(
        our_update, plain_update, lambda: left @ right, lambda: left.numpy() @ right.numpy()
    )
    frames = episodes.valid_frames
    rows = (episodes.alive & frames[..., None]).sum() if skip_dead else frames.sum() * 5
    weights = {
        name: sum(p.numel() for p in network.parameters() if p.ndim == 2)
        for name, network in ours.online.items()
    }
    # Two operations per weight and row, in the target pass, the online pass, and twice backward.
    operations = 2 * 4 * (rows * weights["agents"] + frames.sum() * weights["mixer"])
    return {
        "ours": seconds,
        "plain": plain_seconds,
        "padding": 1 - episodes.valid.mean(),
        "share_of_peak": (operations / seconds) / (2 * 1024**3 / min(products)),
    }


def replay_bytes(episodes: int = 5000) -> tuple[int, int]:
    """Memory held for random episodes of 27m_vs_30m, and the bound if all ran to the limit."""
    collector = build_runner(env="battle:27m_vs_30m").collector
    replay = Replay(collector.env.task, episodes)
    actor = RandomActor(collector.env.spec.actions, np.random.default_rng(0))
    for start in range(0, episodes, 25):
        replay.add(collector.play(actor, np.arange(start, start + 25)))
    return replay.nbytes, replay.most_bytes(10**9)


def bookkeeping_share(env: str) -> tuple[float, float]:
    """The share of a default run spent on anything but playing and learning, and its seconds."""
    training, rollout = 0.0, Runner.train_on_rollout

    def timed_rollout(runner: Runner) -> None:
        nonlocal training
        start = time.perf_counter()
        rollout(runner)
        training += time.perf_counter() - start

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(Runner, "train_on_rollout", timed_rollout),
    ):
        start = time.perf_counter()
        marl.train(env, "qmix", out=folder, quiet=True)
        total = time.perf_counter() - start
    return 1 - training / total, total
