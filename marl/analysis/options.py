"""How runs are to be compared and shown. `marl.compare` describes each option."""

import re
from typing import Any, Literal, NamedTuple

from pydantic import Field, ValidationError, field_validator

from marl.common.settings import Config

Plot = Literal["curves", "aggregate", "profile"]


class Final(NamedTuple):
    """What a seed's final score is: its `last` evaluations, or so many `fresh` episodes."""

    kind: str
    size: int

    @property
    def title(self) -> str:
        if self.kind == "fresh":
            return f"of each seed's final policy on {self.size:,} fresh episodes"
        if self.size == 1:
            return "at each seed's last evaluation"
        return f"averaged over each seed's last {self.size:,} evaluations"


class _Size(Config):
    size: int = Field(gt=0, le=1_000_000)


class Options(Config):
    metric: str | None = None
    x: Literal["steps", "seconds"] = "steps"
    statistic: Literal["median", "mean", "iqm"] = "median"
    final: Final = Final("last", 1)
    aggregate: Literal["all-methods", "all-tasks"] = "all-methods"
    threshold: float | None = None
    until: float | None = Field(default=None, gt=0)
    reference: bool = False
    reference_algs: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    table: Literal["paper", "details"] = "paper"
    plot: tuple[Plot, ...] = Field(default=("curves",), min_length=1)
    columns: Literal[1, 2] | None = None
    highlight: tuple[str, ...] = ()
    colour: dict[str, str] = Field(default_factory=dict)
    smooth: int = Field(default=1, ge=1)
    smooth_span: int | None = Field(default=None, gt=0, lt=2**63)
    show_seeds: bool = True

    x_unit: Literal["steps", "iterations", "episodes"] | None = None
    interval: float | None = Field(default=None, gt=0)
    x_column: str | None = None
    group_by: tuple[str, ...] = ()

    @field_validator("ignore", "highlight", "group_by", "plot", "reference_algs", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @field_validator("final", mode="before")
    @classmethod
    def _read_final(cls, value: Any) -> Any:
        if isinstance(value, Final):
            return value
        if not (found := re.fullmatch(r"(last|fresh) *: *(.+)|last", str(value).strip().lower())):
            raise ValueError("give last:K for K evaluations, or fresh:N for N new episodes")
        try:
            return Final(found[1] or "last", _Size.model_validate({"size": found[2] or 1}).size)
        except ValidationError:
            raise ValueError("the number must be a whole one, from 1 to 1000000") from None
