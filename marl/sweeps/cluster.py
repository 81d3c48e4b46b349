"""Running a sweep on a Ray cluster whose nodes share the output folder.

Each run is a Ray task. If its node is lost, Ray starts it again elsewhere, and it continues
from its checkpoint in the shared folder.

A run asks for `threads` CPUs and its estimated memory. A request that no present node could meet is
refused. With `--device cuda`, it asks for a share of a GPU that spreads the runs over all cards,
and covers its memory on the smallest.
"""

import logging
import math
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

import marl
from marl.common.errors import UserError, require, write_failure
from marl.sweeps.cards import MAX_SHARERS, gpu_share
from marl.sweeps.job import LOG, Failure, Job
from marl.sweeps.shipping import Shipment, deposited, pack
from marl.sweeps.worker import request
from marl.training.watchdog import SAVE_SECONDS

POLL_SECONDS = 0.25
MAX_LOST_NODES = 10  # for one run
SHARED_DISK_SECONDS = 5  # network file systems show new files late


@dataclass(frozen=True)
class _Context:
    """What a node needs besides the requests."""

    token: Path
    """The archive of the user's code. Only nodes that share the output folder can see it."""
    version: str
    shipment: Shipment


def _node_problem(context: _Context) -> str | None:
    deadline = time.monotonic() + SHARED_DISK_SECONDS
    folder, node = context.token.parent, socket.gethostname()
    while not context.token.exists():
        if time.monotonic() > deadline:
            return f"Node {node} does not see {folder}. Put --out on a disk that all nodes share."
        time.sleep(0.2)
    if not os.access(folder, os.W_OK):
        return f"Node {node} may not write to {folder}."
    if marl.__version__ != context.version:
        return f"Node {node} has marl {marl.__version__}, and this machine {context.version}."
    return None


def _serve(context: _Context, requests: list[bytes]) -> list[Any]:
    """The Ray task. A child process does the work, so a run's crash is not a lost node."""
    if problem := _node_problem(context):  # it may have joined since the start
        return [Failure(problem)]
    answers: list[Any] = []
    with ExitStack() as stack:
        worker = context.shipment.start_worker()
        stack.callback(worker.join)
        stack.callback(worker.stop)
        for packed in requests:
            answer = worker.ask(packed)
            while not answer.done():
                wait([answer], POLL_SECONDS)  # cancellation arrives between waits
            answers.append(answer.result())
            if isinstance(answers[-1], Failure):
                if answers[-1].stopped:  # the node is shutting down
                    raise _Preempted
                break
    return answers


class _Preempted(Exception):
    """The run was told to stop by its node, so it should go on at another."""


@contextmanager
def ray_backend(
    address: str, root: Path, runs: Sequence[dict[str, Any]], gpus: float | None
) -> Iterator["RayCluster"]:
    ray = require("ray", "ray")
    shipment, archive = pack(runs)
    with ExitStack() as stack:
        if not ray.is_initialized():
            _connect(ray, address)
            stack.callback(ray.shutdown)
        try:
            token = stack.enter_context(deposited(archive, root))
        except OSError as error:
            raise write_failure(error, root) from None
        cluster = RayCluster(ray, _Context(token, marl.__version__, shipment), gpus)
        stack.callback(cluster.cancel)
        yield cluster


def _connect(ray: Any, address: str) -> None:
    advice = "Start one with `ray start --head`, or leave out --ray to use this machine."
    if address != "auto":
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise UserError(f"--ray takes HOST:PORT or auto, not {address!r}.")
        try:  # Ray itself would retry for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except OSError as error:
            raise UserError(f"No Ray cluster answers at {address} ({error}). {advice}") from None
        if not address.startswith("ray://") and not _is_a_node():  # Ray would wait, then not say
            raise UserError(
                f"A cluster answers at {address}, but this machine is not one of its nodes. Run "
                f"the sweep on a node, or join with `ray start --address {address} --num-cpus 0`."
            )
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise UserError(f"Cannot join a Ray cluster at {address}: {error} {advice}") from None


def _is_a_node() -> bool:
    names = (process.info["name"] or "" for process in psutil.process_iter(["name"]))
    return any(name.startswith("raylet") for name in names)


class RayCluster:
    def __init__(self, ray: Any, context: _Context, gpus: float | None) -> None:
        self.ray, self.gpus, self.root = ray, gpus, context.token.parent
        self.context = ray.put(context)
        self.serve = ray.remote(max_retries=MAX_LOST_NODES, retry_exceptions=[_Preempted])(_serve)
        self.pending: set[Any] = set()
        # A task's py_modules replace those of a Ray that the user has started, so repeat them.
        theirs = ray.get_runtime_context().runtime_env.get("py_modules", [])
        self.runtime_env: dict[str, Any] = {
            "py_modules": [*theirs, context.token.as_uri()],
            # When the sweep is killed, Ray would kill the runs before they can save.
            "env_vars": {"RAY_kill_child_processes_on_worker_exit": "0"},
        }

    def check(self, runs: Sequence[dict[str, Any]], tick: Callable[[], None]) -> list[Any]:
        """Validate on the cluster, since its GPUs, memory and packages are what count."""
        probe = self.ray.remote(num_cpus=0)(_node_problem)
        nodes = self._nodes("CPU")
        probes = [
            probe.options(scheduling_strategy=_on(node)).remote(self.context) for node in nodes
        ]
        for problem in self._results(probes, tick):
            if problem:
                raise UserError(problem.message if isinstance(problem, Failure) else problem)

        gpus = self.gpus
        if gpus is None:
            gpus = any(run.get("device") == "cuda" for run in runs) / MAX_SHARERS
        size = max(16, math.ceil(len(runs) / max(len(nodes), 1)))
        parts = [runs[start : start + size] for start in range(0, len(runs), size)]
        tasks = [self._submit("check", part, {"CPU": 1, "GPU": gpus}) for part in parts]
        answers: list[Any] = []
        for result in self._results(tasks, tick):
            answers += [result] if isinstance(result, Failure) else result
            if isinstance(answers[-1], Failure):
                break
        return answers

    def train(self, jobs: Sequence[Job], tick: Callable[[], None]) -> None:
        needs = [
            {"CPU": job.plan.cores, "GPU": share, "memory": job.plan.memory}
            for job, share in zip(jobs, self._shares(jobs, tick), strict=True)
        ]
        for need in {tuple(need.items()) for need in needs}:
            self._refuse_unplaceable(dict(need))
        logged = [_log_size(job) for job in jobs]
        tasks = {
            self._submit("train", [job.settings], need): job
            for job, need in zip(jobs, needs, strict=True)
        }
        while self.pending:
            for task in self._collect(tick):
                result = self._result(task)
                tasks[task].end(result if isinstance(result, Failure) else result[0])
            for job, size in zip(jobs, logged, strict=True):
                if job.state == "waiting" and _log_size(job) > size:
                    job.state = "running"

    def cancel(self) -> None:
        """Stop the unfinished tasks, giving their runs time to save."""
        with suppress(self.ray.exceptions.RayError):
            for task in self.pending:
                self.ray.cancel(task)
            if self.pending:
                tasks = list(self.pending)
                self.ray.wait(tasks, num_returns=len(tasks), timeout=SAVE_SECONDS)

    def _shares(self, jobs: Sequence[Job], tick: Callable[[], None]) -> list[float]:
        """The part of a GPU that each job asks for."""
        plans = [job.plan for job in jobs if job.plan.device_memory]
        if self.gpus is not None or not plans:
            return [self.gpus or 0] * len(jobs)
        offers = [node["Resources"] for node in self._nodes("GPU")]
        gpus = int(sum(offer["GPU"] for offer in offers))
        cores = min(plan.cores for plan in plans)
        at_once = min(len(plans), int(sum(offer.get("CPU", 0) // cores for offer in offers)))
        smallest = self._smallest_card(tick)
        needs = [job.plan.device_memory for job in jobs]
        return [need and gpu_share(need, smallest, at_once, gpus) for need in needs]

    def _smallest_card(self, tick: Callable[[], None]) -> int:
        """Its memory, since Ray may put a run on any card."""
        see_all = self.runtime_env["env_vars"] | {
            "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"
        }
        options = {"num_cpus": 0, "runtime_env": self.runtime_env | {"env_vars": see_all}}
        probes = [
            self.serve.options(scheduling_strategy=_on(node), **options).remote(
                self.context, [request("cards", False)]
            )
            for node in self._nodes("GPU")
        ]
        sizes = []
        for result in self._results(probes, tick):
            cards = result if isinstance(result, Failure) else result[0]
            if isinstance(cards, Failure) or not cards:
                cause = cards.message if cards else "Ray offers one that torch does not find."
                raise UserError(f"Cannot size the cluster's GPUs: {cause} Give --gpus.")
            sizes += [card.memory for card in cards]
        return min(sizes)

    def _nodes(self, resource: str) -> list[dict[str, Any]]:
        return [n for n in self.ray.nodes() if n["Alive"] and n["Resources"].get(resource)]

    def _refuse_unplaceable(self, need: dict[str, float]) -> None:
        """Ray would wait for ever for a node that is large enough."""
        offers = [node["Resources"] for node in self._nodes("CPU")]
        if need["GPU"] and not self._nodes("GPU") and self.gpus is None:
            raise UserError("No node of the cluster has a GPU. Add one, or use --device cpu.")
        if not any(all(offer.get(key, 0) >= need[key] for key in need) for offer in offers):
            memory = f" and {need['memory'] / 1e9:.1f} GB of memory" if "memory" in need else ""
            raise UserError(
                f"A run needs {need['CPU']} CPUs, {need['GPU']:g} GPUs{memory}, and no node of "
                "the cluster has that. Add one, or lower threads, --gpus or buffer_episodes."
            )

    def _submit(self, verb: str, runs: Sequence[dict[str, Any]], need: dict[str, float]) -> Any:
        if verb == "check":
            self._refuse_unplaceable(need)
        options = {"num_cpus": need["CPU"], "num_gpus": need["GPU"], "memory": need.get("memory")}
        requests = [request(verb, run, self.root) for run in runs]
        task = self.serve.options(**options, runtime_env=self.runtime_env).remote(
            self.context, requests
        )
        self.pending.add(task)
        return task

    def _collect(self, tick: Callable[[], None]) -> list[Any]:
        tasks = list(self.pending)
        done, _ = self.ray.wait(tasks, num_returns=len(tasks), timeout=POLL_SECONDS)
        self.pending -= set(done)
        tick()
        return done

    def _results(self, tasks: list[Any], tick: Callable[[], None]) -> list[Any]:
        self.pending |= set(tasks)
        while self.pending:
            self._collect(tick)
        return [self._result(task) for task in tasks]

    def _result(self, task: Any) -> Any:
        try:
            return self.ray.get(task)
        except self.ray.exceptions.RayError as error:
            if "No module named 'marl" in str(error):
                return Failure("marl is not installed on every node of the cluster.")
            return Failure(f"Ray gave up on it: {str(error).strip()[-400:]}")


def _on(node: dict[str, Any]) -> Any:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)


def _log_size(job: Job) -> int:
    try:
        return (job.plan.out / LOG).stat().st_size
    except OSError:
        return 0
