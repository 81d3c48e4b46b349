"""Time `marl compare`, from process start to the saved figure, on many synthetic runs.

    python -m benchmarks.timing.compare_speed [--runs 500 5000] [--points 300] [--rows 300000]

The runs are copies of one real run folder with made-up curves: 10 tasks x 5 algorithms, and as
many seeds as it takes. Every seed is evaluated at different steps, and no two config.yaml files
are alike, so that nothing can be shared between runs. The CSV file holds the same 50 lines, with
as many seeds of 1,000 rows as it takes.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import marl
from benchmarks.common import hardware, print_table

TASKS = "3m 8m 25m 2s3z 3s5z 5m_vs_6m 8m_vs_9m MMM MMM2 corridor".split()  # noqa: SIM905
ALGORITHMS = ("iql", "vdn", "qmix", "qatten", "dmaq")


def write_runs(root: Path, template: Path, count: int, points: int) -> None:
    rng = np.random.default_rng(0)
    config = (template / "config.yaml").read_text()
    record = json.loads((template / "run.json").read_text())
    for index in range(count):
        seed, cell = divmod(index, len(TASKS) * len(ALGORITHMS))
        task, alg = divmod(cell, len(ALGORITHMS))
        names = {"env": f"battle:{TASKS[task]}", "alg": ALGORITHMS[alg], "seed": seed}
        folder = root / TASKS[task] / ALGORITHMS[alg] / f"seed-{seed}"
        folder.mkdir(parents=True)
        (folder / "config.yaml").write_text(f"{config}# run {index}\n")
        (folder / "run.json").write_text(json.dumps(record | names))
        steps = np.arange(points) * 5000 + np.append(0, rng.integers(500, size=points - 1))
        midpoint = (0.2 + 0.05 * alg + 0.03 * task) * rng.lognormal(0, 0.2)
        skill = 1 / (1 + np.exp(15 * (midpoint - np.linspace(0, 1, points))))
        won = rng.random((points, 32)) < skill[:, None]
        np.save(folder / "evaluate_itr.npy", steps)
        np.save(folder / "win_rates.npy", won.mean(axis=1))
        np.save(folder / "episodes_rewards.npy", np.where(won, 20, 12 * rng.random(won.shape)))


def write_csv(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    with open(path, "w") as file:
        file.write("env,alg,seed,steps,win_rate,return\n")
        for index in range(rows // 1000):
            seed, cell = divmod(index, len(TASKS) * len(ALGORITHMS))
            task, alg = divmod(cell, len(ALGORITHMS))
            steps = np.arange(1000) * 5000 + rng.integers(500, size=1000)
            for x, won in zip(steps, rng.random(1000) * np.linspace(0, 1, 1000), strict=True):
                file.write(f"{TASKS[task]},{ALGORITHMS[alg]},{seed},{x},{won:.6f},{20 * won:.4f}\n")


def time_compare(*arguments: object) -> list[str]:
    """CPU seconds and peak MB. A small process starts it, since a child inherits the peak."""
    starter = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(f'{used.ru_utime + used.ru_stime:.1f} {used.ru_maxrss / 1000:.0f}')"
    )
    command = [sys.executable, "-m", "marl", "compare", *map(str, arguments)]
    return subprocess.check_output([sys.executable, "-c", starter, *command], text=True).split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="*", default=[500, 5000])
    parser.add_argument("--points", type=int, default=300)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--figures", type=Path, help="Keep the figures in this folder.")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        template = marl.train("battle:3m", "qmix", steps=1, out=scratch / "real", quiet=True).path
        for count in options.runs:
            write_runs(scratch / str(count), template, count, options.points)
            figure = (options.figures or scratch) / f"{count}.png"
            rows.append(
                [f"{count} runs, PNG", *time_compare(scratch / str(count), "--out", figure)]
            )
        write_csv(table := scratch / "curves.csv", options.rows)
        rows.append([f"{options.rows} rows, JSON", *time_compare(table, "--json")])
        figure = (options.figures or scratch) / "csv.png"
        rows.append([f"{options.rows} rows, PNG", *time_compare(table, "--out", figure)])
    print(f"{options.points} points a run; {hardware()}")
    print_table(["Input and output", "CPU seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
