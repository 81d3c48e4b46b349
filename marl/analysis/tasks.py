"""Which runs played the same task, what it is called, and in what terms its returns are."""

import re
from collections import defaultdict
from collections.abc import Mapping

from marl.analysis.runs import OWN_FORMAT, Run, differing, split
from marl.analysis.text import described, option_details, revision_detail
from marl.common.errors import UserError
from marl.common.revisions import THEN

TEAM_REWARD = "env.team_reward"
RETURNS = ("return", "train_return")
_OF_THE_METHOD = re.compile(r"learner|dataset|(mixer|agent|alg|algorithm)(_.*)?")
_NOT_RULES = re.compile(r"env\.(obs_.*|state_.*|threads|workers|team_reward)")
"""PyMARL's forks choose their agents' inputs among the environment's options."""


def family(env: str) -> str:
    return env.partition(":")[0] if ":" in env else ""


def is_of_the_method(revision: str) -> bool:
    """Every other revision is of the task."""
    return bool(_OF_THE_METHOD.fullmatch(revision))


def is_rule(key: str) -> bool:
    """Whether a setting is part of the task, even where the user left it alone."""
    return key.startswith("env.") and not _NOT_RULES.fullmatch(key)


def rename_envs(runs: list[Run], rename: Mapping[str, str]) -> None:
    """Runs whose environments get the same name share a panel."""
    for name, members in split(runs, lambda run: rename.get(run.env, run.env)).items():
        _refuse_mixing(name, {family(run.env) for run in members})
        for run in members:
            run.suite = family(run.env) or family(name)
            run.env = name


def sort_into_tasks(
    runs: list[Run], rename: Mapping[str, str]
) -> tuple[dict[str, list[Run]], set[str]]:
    """Return each title's runs, and the titles before renaming.

    Only runs that changed no option keep their environment's bare name.
    """
    tasks, titles = defaultdict(list), set()
    for env, members in split(runs, lambda run: run.env).items():
        summed = _sum_returns(members)
        for run, details in _details(members, summed).items():
            title = described(env, details)
            titles.add(title)
            tasks[rename.get(title, title) if details else title].append(run)
    for title, members in tasks.items():
        _refuse_mixing(title, {run.suite for run in members})
    return tasks, titles


def changed_options(run: Run) -> list[str]:
    return sorted(key for key in run.changed & run.settings.keys() if key.startswith("env."))


def _refuse_mixing(name: str, families: set[str]) -> None:
    families = families | {family(name)}
    if "battle" in families and families & {"smac", "smacv2"}:
        raise UserError(f"--rename to {name} would pool the simulator with StarCraft II.")


def _sum_returns(runs: list[Run]) -> bool:
    """Beside another program's sums over agents, turn means into sums where the count is known."""
    if not any(run.team_reward == "sum" and run.format != OWN_FORMAT for run in runs):
        return False
    for run in runs:
        if run.team_reward == "mean" and run.n_agents:
            for name in run.curves.keys() & RETURNS:
                run.curves[name] = run.curves[name]._replace(y=run.curves[name].y * run.n_agents)
            run.team_reward, run.scaled_by = "sum", run.n_agents
    return True


def _details(runs: list[Run], summed: bool) -> dict[Run, list[str]]:
    """What each title says: the options that were changed, and whatever else differs."""
    keys = {
        run: [key for key in changed_options(run) if not (summed and key == TEAM_REWARD)]
        for run in runs
    }
    # Other programs do not record what was changed, but may have the same values.
    variants = {(*keys[run],): None for run in runs if run.format == OWN_FORMAT}
    ours = {(some, run.values(some)) for run in runs for some in variants if keys[run] == [*some]}
    for run in (run for run in runs if run.format != OWN_FORMAT):
        fitting = [some for some, values in sorted(ours) if run.values(some) == values]
        keys[run] = sorted({*keys[run], *max(fitting, key=len, default=())})

    for alike in split(runs, lambda run: (run.format, *keys[run], run.values(keys[run]))).values():
        own = alike[0].format == OWN_FORMAT
        options = [set(run.settings) for run in alike]
        known = set.union(*options) if own else set.intersection(*options)
        others = differing(alike, filter(is_rule, known))
        for run in alike:
            keys[run] = sorted({*keys[run], *others})

    recorded = [run for run in runs if run.format == OWN_FORMAT]
    names = {name for run in recorded for name in run.revisions if not is_of_the_method(name)}
    varied = {name for name in names if len({r.revisions.get(name) for r in recorded}) > 1}
    return {
        run: option_details({key: run.settings.get(key) for key in keys[run]})
        + [
            revision_detail(name, run.revisions[name])
            for name in sorted(names & run.revisions.keys())
            if name in varied or THEN in run.revisions[name]
        ]
        for run in runs
    }
