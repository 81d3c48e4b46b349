"""Sacred run folders, as PyMARL, PyMARL2 and EPyMARL write them."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from marl.analysis.metrics import metric_name
from marl.analysis.readers.places import task_name
from marl.analysis.readers.values import mapping, number, read_config, read_results, seed_of
from marl.analysis.runs import Run
from marl.common.errors import UserError
from marl.common.settings import flattened

_INCIDENTAL = re.compile(
    r"name|env|seed|t_max|label|repeat_id|hypergroup|device|use_cuda|buffer_cpu_only|render"
    r"|(gpu|cuda).*|thread_num|unique_token|test_(interval|nepisode)|.*log_interval"
    r"|local_results_path|save_.*|use_(tensorboard|wandb)|wandb.*"
    r"|env\.(seed|map_name|key|debug|replay_dir|replay_prefix|game_version)"
)

_SMAC_RULES = {
    "difficulty": 7,
    "move_amount": 2,
    "step_mul": 8,
    "heuristic_ai": False,
    "reward_sparse": False,
    "reward_only_positive": True,
    "reward_death_value": 10,
    "reward_win": 200,
    "reward_defeat": 0,
    "reward_negative_scale": 0.5,
    "reward_scale": True,
    "reward_scale_rate": 20,
}
"""The benchmark's own values. With any other, it is another task."""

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
    if run.env.startswith(("smac:", "smacv2:")):
        rules = _SMAC_RULES.keys() & options.keys()
        run.team_reward = None  # the game pays the team as one
        run.changed = frozenset(f"env.{k}" for k in rules if number(options[k]) != _SMAC_RULES[k])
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
    # PyMARL leaves through os._exit, so a run that used its budget may still say "running".
    end = max(curve.x[-1] for curve in run.curves.values())
    slack = 2 * (number(config.get("test_interval")) or 0)
    budget = number(config.get("t_max"))
    if budget and 1 <= budget < 1e15:  # to two figures, as 2,005,000 and 2,050,000 both mean 2M
        run.settings["steps"] = int(budget) - int(budget) % 10 ** max(len(str(int(budget))) - 2, 0)
    if run.status == "completed" or (budget and end >= budget - min(slack, 0.1 * budget)):
        run.complete = True
    elif run.status is not None:
        run.complete = False
    return run


def _env_name(family: str, options: dict[str, Any]) -> str:
    """The name that this library gives the same task, so that both share a panel."""
    task = str(options.get("map_name") or options.get("key") or "")
    teams = mapping(options.get("capability_config"))
    if task.startswith("10gen_") or (family.startswith(("sc2", "smac")) and teams):
        family = "smacv2"
        if "n_units" in teams:
            enemies = teams.get("n_enemies", teams["n_units"])
            task = f"{task.removeprefix('10gen_')}_{teams['n_units']}_vs_{enemies}"
    return task_name("gym" if family == "gymma" else family, task)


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
