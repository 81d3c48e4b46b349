"""Ball games with our own physics: `sport:tennis`, `sport:soccer` and `sport:half_field`."""

from collections.abc import Mapping
from typing import Any

from marl.common.errors import unknown
from marl.common.settings import validate
from marl.envs.base import BatchedEnv


def names() -> list[str]:
    return ["tennis", "soccer", "half_field"]


def make(task: str, options: Mapping[str, Any]) -> BatchedEnv:
    if task not in names():
        raise unknown("sport", task, names())
    # Imported late, so that listing the names does not load numba.
    from marl.envs.sports import half_field, soccer, tennis

    if task == "tennis":
        return tennis.Tennis(validate(tennis.TennisConfig, options, "env."))
    if task == "soccer":
        return soccer.Soccer(validate(soccer.SoccerConfig, options, "env."))
    return half_field.HalfField(validate(half_field.HalfFieldConfig, options, "env."))
