"""Sacred run folders, as PyMARL, PyMARL2 and EPyMARL write them."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from marl.analysis.readers.values import mapping, number, read_config, read_results, seed_of
from marl.analysis.runs import Run, metric_name
from marl.common.errors import UserError
from marl.common.settings import flattened

_INCIDENTAL = re.compile(
    r"name|env|seed|t_max|label|repeat_id|hypergroup|device|use_cuda|buffer_cpu_only|render"
    r"|(gpu|cuda).*|thread_num|unique_token|test_(interval|nepisode)|.*log_interval"
    r"|local_results_path|save_.*|use_(tensorboard|wandb)|wandb.*"
    r"|env\.(seed|map_name|key|debug|replay_dir|replay_prefix|game_version)"
)

Series = tuple[str, list[Any], list[Any], Any]  # key, steps, values, timestamps


def read_sacred(folder: Path) -> Run:
    config = read_config(folder / "config.json")
    options = mapping(config.pop("env_args", None))
    if not isinstance(config.get("name"), str):
        raise UserError("config.json names no algorithm.")
    settings = flattened(config) | flattened(options, "env.")
    # Before EPyMARL had this setting, it always summed.
    reward = config.get("reward_scalarisation", "sum" if config.get("env") == "gymma" else None)
    run = Run(
        path=str(folder),
        format="Sacred",
        env=_env_name(str(config.get("env", "unknown")), options),
        alg=config["name"],
        seed=seed_of(config.get("seed")),
        settings={key: value for key, value in settings.items() if not _INCIDENTAL.fullmatch(key)},
        team_reward=reward if reward in ("sum", "mean") else None,
    )
    if options.get("game_version"):
        run.settings["version.starcraft2"] = options["game_version"]
    try:
        record = read_config(folder / "run.json")
    except UserError:
        record = {}  # optional, and it holds nothing that a curve depends on
    run.status = str(record["status"]).lower() if "status" in record else None

    problems = []
    for name, series in ("info.json", _info_series), ("metrics.json", _metrics_series):
        try:
            if (folder / name).is_file():
                for entry in series(mapping(read_results(folder / name))):
                    _add(run, entry, record.get("start_time"))
        except UserError as error:
            problems.append(str(error))
    if "return" not in run.curves and "test_total_return_mean" in run.curves:
        run.curves["return"] = run.curves["test_total_return_mean"]  # individual rewards
        run.team_reward = "sum"
    if not {"win_rate", "return"} & set(run.curves):
        raise UserError(problems[0] if problems else "It has no test metric: it stopped early.")
    run.notes += problems
    return run


def _env_name(family: str, options: dict[str, Any]) -> str:
    """The name that this library gives the same task, so that both share a panel."""
    task = str(options.get("map_name") or options.get("key") or "")
    if family.startswith("sc2") and task.startswith("10gen_"):
        teams = mapping(options.get("capability_config"))
        if "n_units" in teams:
            enemies = teams.get("n_enemies", teams["n_units"])
            task = f"{task.removeprefix('10gen_')}_{teams['n_units']}_vs_{enemies}"
        return f"smacv2:{task}"
    family = {"sc2": "smac", "gymma": "gym"}.get(family, family)
    return f"{family}:{task}" if task else family


def _info_series(info: dict[str, Any]) -> Iterator[Series]:
    for key, values in info.items():
        if isinstance(values, list) and isinstance(info.get(f"{key}_T"), list):
            yield key, info[f"{key}_T"], values, None


def _metrics_series(metrics: dict[str, Any]) -> Iterator[Series]:
    for key, entry in metrics.items():
        steps, values = mapping(entry).get("steps"), mapping(entry).get("values")
        if isinstance(steps, list) and isinstance(values, list):
            yield key, steps, values, entry.get("timestamps")


def _add(run: Run, series: Series, started: Any) -> None:
    """Keep one metric, unless the other file gave more of it. Pickled tensors become gaps."""
    key, steps, values, timestamps = series
    metric = metric_name(key)
    if metric in run.curves and len(run.curves[metric].x) > len(steps):
        return
    if abs(len(steps) - len(values)) == 1:  # saved between appending a step and its value
        steps, values = steps[: len(values)], values[: len(steps)]
    try:
        times = [datetime.fromisoformat(stamp) for stamp in timestamps]
        start = datetime.fromisoformat(started) if started else times[0]
        seconds = [(time - start).total_seconds() for time in times]
    except (TypeError, ValueError, IndexError):
        seconds = []
    clock = seconds if len(seconds) == len(steps) else None
    try:
        run.add(metric, list(map(number, steps)), list(map(number, values)), clock)
    except UserError:
        if metric in ("win_rate", "return"):
            raise
