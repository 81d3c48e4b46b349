"""The tasks on which authors published, for which their scripts change some settings."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from marl.common.spec import EnvSpec

_SMAC_V2 = re.compile(r"(protoss|terran|zerg)_\d+_vs_\d+")
_MPE = re.compile(
    r"(?:^|[.:/]|mpe_)(simple(?:_(?:adversary|crypto|push|reference|speaker_listener|spread|tag"
    r"|world_comm))?)_v\d+(?::\w+)?$"
)


@dataclass(frozen=True)
class Benchmark:
    suite: Literal["smac", "smacv2", "mpe", "mamujoco", "other"]
    """A built-in battle belongs to the suite that it simulates."""
    task: str


def benchmark_of(env: str) -> Benchmark:
    """Tell the suite and task from an environment's name."""
    family, _, task = env.partition(":")
    if family in ("battle", "smac", "smacv2"):
        return Benchmark("smacv2" if family == "smacv2" or _SMAC_V2.match(task) else "smac", task)
    if family in ("pettingzoo", "gym", "py") and (found := _MPE.search(task.replace("-", "_"))):
        return Benchmark("mpe", found[1])
    return Benchmark("mamujoco" if family == "mamujoco" else "other", task)


PerBenchmark = Callable[[Benchmark, EnvSpec, Mapping[str, Any]], Mapping[str, Any]]
"""What a preset changes on a benchmark, given the values that are already decided.

It raises a UserError where the authors' set-up cannot be had, unless those values depart from it.
"""
