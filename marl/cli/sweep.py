"""`marl sweep`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from marl.cli.common import split_assignment
from marl.common.errors import UserError

SLURM_ARRAY = 1001


def command(
    file: Annotated[Path | None, Argument(help="A YAML sweep; options override it.")] = None,
    env: Annotated[list[str] | None, Option(metavar="A,B", help="Environments.")] = None,
    alg: Annotated[list[str] | None, Option(metavar="X,Y", help="Algorithms.")] = None,
    seeds: Annotated[int | None, Option(help="Runs seeds 0 to N-1. [default: 3]")] = None,
    steps: Annotated[str | None, Option(metavar="N", help="Each run's steps, such as 2M.")] = None,
    device: Annotated[
        str | None, Option(help="cpu, or cuda to share the visible GPUs. [default: cpu]")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=V1,V2", help="A setting's value or values. Repeatable."),
    ] = None,
    out: Annotated[Path | None, Option(help="Where the runs go. [default: results]")] = None,
    workers: Annotated[
        int | None, Option(help="Runs at once. [default: what cores and memory allow]")
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on a Ray cluster: HOST:PORT or auto.")
    ] = None,
    gpus: Annotated[
        float | None, Option(help="The share of a GPU that a run asks Ray for. [default: fitted]")
    ] = None,
    index: Annotated[
        int | None, Option(help="Train only this run and do not compare, for job arrays.")
    ] = None,
    list_only: Annotated[
        bool, Option("--list", help="Validate and list the runs, and start none.")
    ] = False,
) -> None:
    """Train every combination and compare them. Repeating a command continues its sweep."""
    from marl.cli.compare import show
    from marl.sweeps.conduct import Sweep

    named = {"env": env and ",".join(env), "alg": alg and ",".join(alg)}
    placement = {"ray": ray, "workers": workers, "gpus": gpus, "index": index}
    settings = parse_axes(assignments or [])
    sweep = Sweep(
        file, named | {"seeds": seeds, "steps": steps, "device": device}, settings, out, placement
    )
    if list_only and len(sweep.runs) > SLURM_ARRAY:
        print(
            f"This sweep has {len(sweep.runs):,} runs, and Slurm by default refuses an array of "
            f'more than {SLURM_ARRAY:,} jobs (MaxArraySize) as an "Invalid job array '
            'specification". Submit several arrays, each with --index '
            "$((OFFSET + SLURM_ARRAY_TASK_ID)).",
            file=sys.stderr,
        )
    sweep.run(train=not list_only)
    if list_only:
        for job in sweep.jobs:
            print(job.index, "finished" if job.plan.finished else "to-do", job.plan.out, sep="\t")
    elif index is None:
        comparison, written = sweep.compare_folder()
        if comparison is not None:
            show(comparison, written)
    sweep.report_failures()


def parse_axes(assignments: list[str]) -> dict[str, list[Any]]:
    """Read each `KEY=V1,V2` as a YAML list, so commas inside brackets or quotes stay put."""
    from marl.common.files import parse_yaml

    axes = {}
    for key, text in map(split_assignment, assignments):
        if key in axes:
            raise UserError(f"--set {key} is given twice. List its values once: {key}=V1,V2.")
        axes[key] = parse_yaml(f"[{text}]", f"--set {key}")
    return axes
