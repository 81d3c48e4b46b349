"""`make bench-gpu`: a card's speed beside SMAX and the host's cores, within ten minutes.

    python -m benchmarks.timing.gpu_speed [training winning sweep battles smax]

Rows reach the file as they are measured. A measure that fails or runs out of time says so in its
row, and the others go on. `--device cpu` rehearses at tiny sizes, whose figures mean nothing.
"""

import argparse
import csv
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from benchmarks.common import hardware, with_median
from benchmarks.peers import peer_python

Rows = Iterator[list[str]]
MEASURES = ("training", "winning", "sweep", "battles", "smax")
TOTAL_SECONDS, PROCESS_SECONDS = 570, 150
BATCHES = {"2s3z": [256, 1024, 4096, 32_768, 131_072], "27m_vs_30m": [256, 1024, 8192, 32_768]}
HOST_BATCHES = {"2s3z": 3, "27m_vs_30m": 2}  # the host plays this many of them
SMAX_BATCHES = {"2s3z": [4096, 32_768, 131_072], "27m_vs_30m": [1024, 8192]}
TINY = {"n_envs": 4, "hidden": 8, "eval_episodes": 2, "steps": 100}


class Bench:
    def __init__(self, device: str, peers: Path) -> None:
        self.device, self.peers, self.tiny = device, peers, device == "cpu"
        self.threads = min(64, len(os.sched_getaffinity(0)))
        self.deadline = time.monotonic() + TOTAL_SECONDS
        self.best: dict[str, float] = {}

    def compile(self) -> None:
        """Fill the caches of both targets side by side."""
        targets = [{"device": "cpu", "static": False}, {}]
        with ThreadPoolExecutor() as pool:
            runs = [self._settings("2s3z", "qmix") | TINY | target for target in targets]
            list(pool.map(lambda settings: self._probe("training", settings, 0), runs))

    def training(self) -> Rows:
        ours = self._training("MMM2", "qmix")
        core = self._training("MMM2", "qmix", device="cpu", static=False)
        against = f"One core: {core:,.0f}"
        yield ["QMIX steps/s on MMM2", f"{ours:,.0f}", against, f"{ours / core:.1f}x", "10x, 50x"]
        ours = self._training("2s3z", "mappo")
        yield ["Recurrent MAPPO steps/s on 2s3z", f"{ours:,.0f}", "", "", "300,000, 2,000,000"]
        host = self._training("2s3z", "mappo", simulate_on="host", **{"env.threads": self.threads})
        against = f"`simulate_on=host`: {host:,.0f}"
        yield ["The same", f"{ours:,.0f}", against, f"{ours / host:.2f}x", ""]

    def winning(self) -> Rows:
        for alg in ("qmix", "mappo"):
            runs = self._probe("winning", self._settings("2s3z", alg), [10, 11, 12])
            seconds, calls = (with_median([r[k] for r in runs], "{:.1f}") for k in ("run", "call"))
            steps = statistics.median(run["steps"] for run in runs)
            reached = f"{sum(run['reached'] for run in runs)} of 3 reached it, in {steps:,} steps"
            whole = f"With planning, confirming and saving: {calls}"
            yield [f"Seconds to 90% on 2s3z, {alg}", f"{seconds}; {reached}", whole, "", "8, 3"]

    def sweep(self) -> Rows:
        seeds = 2 if self.tiny else 8
        (one, one_running), (many, many_running) = self._sweep(1), self._sweep(seeds)
        for clock, ours, alone in (
            ("whole command", many, one),
            ("slowest run's clock", many_running, one_running),
        ):
            figures = [f"{ours:,.0f}", f"One seed: {alone:,.0f}", f"{ours / alone:.1f}x"]
            yield [f"Total steps/s of {seeds} seeds, by the {clock}", *figures, "4x, 7x"]

    def battles(self) -> Rows:
        for name, batches in BATCHES.items():
            batches, seconds = ([2, 4], 0) if self.tiny else (batches, 0.3)
            ours = self._probe("battles", name, batches, self.device, 0, seconds)
            self.best[name] = max(ours)
            played = batches[: HOST_BATCHES[name]]
            host = self._probe("battles", name, played, "cpu", self.threads, seconds)
            for i, (batch, rate) in enumerate(zip(batches, ours, strict=True)):
                against = ["", ""]
                if i < len(host):
                    against = [f"{self.threads} threads: {host[i]:,.0f}", f"{rate / host[i]:.2f}x"]
                yield [
                    f"Simulator steps/s on {name}, batch {batch:,}",
                    f"{rate:,.0f}",
                    *against,
                    "",
                ]

    def smax(self) -> Rows:
        peer = "jaxmarl" if self.tiny else "jaxmarl-cuda"
        python = sys.executable if find_spec("jaxmarl") else peer_python(peer, self.peers)
        script = Path(__file__).parents[1] / "peers" / "smax_speed.py"
        for name, batches in SMAX_BATCHES.items():
            output = self._run(python, script, self.device, name, *[2] if self.tiny else batches)
            theirs, versions = json.loads(output.splitlines()[-1])
            ours, against = self.best.get(name), f"SMAX ({versions}): {theirs:,.0f}"
            row = [f"{ours:,.0f}", against, f"{ours / theirs:.2f}x"] if ours else ["", against, ""]
            yield [f"Simulator steps/s on {name}, best batch", *row, "1x, 3x"]

    def _settings(self, name: str, alg: str) -> dict[str, Any]:
        settings = {"env": f"battle:{name}", "alg": alg, "preset": "gpu", "device": self.device}
        return settings | (TINY if self.tiny else {})

    def _training(self, name: str, alg: str, **changes: Any) -> float:
        return self._probe("training", self._settings(name, alg) | changes, 0 if self.tiny else 4)

    def _sweep(self, seeds: int) -> tuple[float, float]:
        """Total steps/s with start-up and the comparison, and without."""
        settings = {"preset": "gpu"} | (TINY if self.tiny else {"steps": 1_000_000})
        options = [f"--set={key}={value}" for key, value in settings.items()]
        options += ["--env=battle:2s3z", "--alg=qmix", f"--seeds={seeds}", f"--workers={seeds}"]
        with tempfile.TemporaryDirectory() as out:
            start = time.monotonic()
            self._run(
                sys.executable,
                "-m",
                "marl",
                "sweep",
                *options,
                "--device",
                self.device,
                "--out",
                out,
            )
            wall = time.monotonic() - start
            tables = [file.read_text().splitlines() for file in Path(out).rglob("metrics.csv")]
        ends = [list(csv.DictReader(table))[-1] for table in tables]
        steps = sum(int(row["steps"]) for row in ends)
        return steps / wall, steps / max(float(row["seconds"]) for row in ends)

    def _probe(self, name: str, *arguments: Any) -> Any:
        module = "benchmarks.timing.gpu_probes"
        output = self._run(sys.executable, "-m", module, name, json.dumps(arguments))
        return json.loads(output.splitlines()[-1])

    def _run(self, *command: Any) -> str:
        limit = max(0, min(PROCESS_SECONDS, self.deadline - time.monotonic()))
        options: dict[str, Any] = {"stdout": subprocess.PIPE, "text": True, "timeout": limit}
        return subprocess.run([*map(str, command)], check=True, **options).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=MEASURES)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="where to install SMAX")
    parser.add_argument("--out", type=Path, default=Path("results/speed-gpu.md"))
    args = parser.parse_args()
    if not set(args.measures) <= set(MEASURES):
        parser.error(f"The measures are {', '.join(MEASURES)}.")
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("This torch finds no GPU. --device cpu rehearses the run at tiny sizes.")

    def say(line: str) -> None:
        print(line, flush=True)
        with open(args.out, "a") as file:
            print(line, file=file)

    card = "A rehearsal without a GPU"
    if args.device == "cuda":
        card = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
    libraries = ["torch", "numba", "numpy"] + ["numba-cuda"] * bool(find_spec("numba_cuda"))
    versions = ", ".join(f"{name} {version(name)}" for name in libraries)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.write_text("")
    say(f"{card}; {hardware()}; Python {platform.python_version()}, {versions}\n")
    say("| Measure | marl | Against | Ratio | Must, aim |\n|---|---|---|---|---|")
    bench, failed = Bench(args.device, args.peers), False
    for name in ("compile", *args.measures):
        try:
            for row in getattr(bench, name)() or ():
                say(f"| {' | '.join(row)} |")
        except subprocess.SubprocessError as error:
            late, failed = isinstance(error, subprocess.TimeoutExpired), True
            say(f"| `{name}` | {'Out of time' if late else 'Failed: see the terminal'} | | | |")
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
