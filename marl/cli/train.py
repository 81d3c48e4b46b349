"""`marl train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from marl.cli.common import SetOption, parse_settings
from marl.common.errors import UserError


def command(
    env: Annotated[str | None, Option(help="Such as battle:3m; see `marl list`.")] = None,
    alg: Annotated[str | None, Option(help="Such as qmix, or py:FILE:CLASS for your own.")] = None,
    seed: Annotated[int | None, Option(help="Determines the run. [default: 0]")] = None,
    steps: Annotated[
        str | None, Option(metavar="N", help="Environment steps, such as 2M. More extends a run.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="The run folder. [default: results/ENV/ALG/seed-SEED]")
    ] = None,
    preset: Annotated[str | None, Option(help="Such as fast, pymarl or pymarl2.")] = None,
    config: Annotated[Path | None, Option(help="A YAML file of settings.")] = None,
    assignments: SetOption = None,
    her: Annotated[int | None, Option(help="Hindsight copies of each episode.")] = None,
    stop_at_win_rate: Annotated[float | None, Option(help="From 0 to 1.")] = None,
    stop_at_return: Annotated[float | None, Option(help="A mean evaluation return.")] = None,
    threads: Annotated[int | None, Option(help="CPU threads. [default: 1]")] = None,
    device: Annotated[str | None, Option(help="cpu, cuda or auto. [default: cpu]")] = None,
    init_from: Annotated[str | None, Option(help="A policy to start from.")] = None,
    dataset: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="Learn from these recorded episodes. Steps are updates."),
    ] = None,
    more_files: Annotated[list[Path] | None, Argument(hidden=True, metavar="DATASET")] = None,
) -> None:
    """Train a team. Repeating a command continues its run."""
    settings = parse_settings(assignments)
    if more_files and not dataset:  # an option takes one value, so the others arrive here
        raise UserError(f"Got an unexpected extra argument ({more_files[0]}). Only options count.")

    from marl.training.process import load_libraries

    load_libraries()
    from marl.runs.train import train

    train(
        env,
        alg,
        seed=seed,
        steps=steps,
        out=out,
        preset=preset,
        config=config,
        settings=settings,
        her=her,
        stop_at_win_rate=stop_at_win_rate,
        stop_at_return=stop_at_return,
        threads=threads,
        device=device,
        init_from=init_from,
        dataset=dataset and [*dataset, *(more_files or [])],
    )
