"""An interface that comes from a file: what it may hold, and whether another one agrees with it."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from marl.common.errors import UserError
from marl.common.spec import EnvSpec
from marl.envs.outside.actions import control_for
from marl.envs.outside.layout import Layout
from marl.envs.outside.spaces import Data

MAX_DEPTH = 16
MAX_VALUES = 2**23
"""Of its numbers and names, and of the whole team's action slots."""

_Key = int | Annotated[str, Field(max_length=1000)]
_Size = Annotated[int, Field(ge=0, le=2**24)]
_Count = Annotated[int, Field(gt=0, le=2**24)]
_Shape = Annotated[list[_Size], Field(max_length=32)]
_Dtype = Annotated[str, Field(pattern=r"^(bool|u?int(8|16|32|64)|float(16|32|64))$")]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class _Space(_Strict):
    key: _Key | None = None


class _Ranges(_Space):
    shape: _Shape
    sizes: list[_Count]
    starts: list[Annotated[int, Field(ge=-(2**63), lt=2**63)]]

    @model_validator(mode="after")
    def _one_for_each_entry(self) -> Self:
        if not len(self.sizes) == len(self.starts) == math.prod(self.shape):
            raise ValueError("sizes and starts must fit the shape")
        return self


class _OneHots(_Ranges):
    kind: Literal["one_hots"]


class _Choices(_Ranges):
    kind: Literal["discrete", "integers", "binary"]
    dtype: _Dtype
    one_hot: bool


class _Numbers(_Space):
    kind: Literal["numbers"]
    shape: _Shape
    dtype: _Dtype
    scale: float


class _Image(_Space):
    kind: Literal["image"]
    shape: list[_Count] = Field(min_length=2, max_length=3)
    scale: float
    channels_first: bool
    longest: _Count | None


class _Box(_Space):
    kind: Literal["box"]
    shape: _Shape
    dtype: _Dtype
    low: list[float]
    high: list[float]

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        fits = len(self.low) == len(self.high) == math.prod(self.shape)
        if not fits or np.greater(self.low, self.high).any():
            raise ValueError("low and high must fit the shape, with low at most high")
        return self


class _Holder(_Space):
    parts: list[Any]

    @model_validator(mode="after")
    def _keyed(self) -> Self:
        if len({part.key for part in self.parts} - {None}) != len(self.parts):
            raise ValueError("each part needs a key of its own")
        return self


class _Parts(_Holder):
    kind: Literal["parts"]
    parts: list["_Observation"]


class _Group(_Holder):
    kind: Literal["tuple", "dict"]
    parts: list["_Action"] = Field(min_length=1)


_Observation = Annotated[_Numbers | _OneHots | _Image | _Parts, Field(discriminator="kind")]
_Action = Annotated[_Choices | _Box | _Group, Field(discriminator="kind")]


class _Agent(_Strict):
    name: str = Field(max_length=1000)
    key: _Key
    place: _Size
    observation: _Observation
    action: _Action


class _Interface(_Strict):
    form: Literal["dict", "single", "tuple", "list", "array", "tensor", "tensors"]
    agents: list[_Agent] = Field(min_length=1)
    others: list[_Key]
    masks: Literal["never", "sometimes", "always"]
    stacked: bool
    blank_is_dead: bool

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        count, places = len(self.agents) + len(self.others), [one.place for one in self.agents]
        keys = {*(one.key for one in self.agents), *self.others}
        if len(keys) != count or places != sorted(set(places)) or places[-1] >= count:
            raise ValueError("each agent needs a key and a place of its own")
        return self


def read_layout(interface: Any, spec: EnvSpec, source: object) -> Layout:
    """Build the layout that `source` stores for a network of `spec`, or raise a UserError."""
    try:
        _check_size(interface)
        _Interface.model_validate(interface)
        controls = [control_for(agent["action"]) for agent in interface["agents"]]
        if len(controls) * max(sum(c.sizes) + c.n_numbers for c in controls) > MAX_VALUES:
            raise UserError(f"the team has more than {MAX_VALUES:,} actions")
        layout = Layout(interface)
        sizes = (len(layout.agents), layout.obs_dim, layout.image, layout.actions.spec)
        if sizes != (spec.n_agents, spec.obs_dim, spec.image, spec.actions):
            raise UserError("its sizes are not those of the network")
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        problem = f"{'.'.join(map(str, first['loc'])):.200}: {first['msg']:.200}"
    except UserError as error:
        problem = str(error).rstrip(".")
    else:
        return layout
    raise UserError(
        f"The task's interface in {source} is damaged, or from a newer marl: {problem}."
    )


def _check_size(interface: Any) -> None:
    level, total = [interface], 0
    for _ in range(2 * MAX_DEPTH + 5):  # each space is a mapping in a list
        holders = (node for node in level if isinstance(node, dict | list))
        level = [one for n in holders for one in (n.values() if isinstance(n, dict) else n)]
        if (total := total + len(level)) > MAX_VALUES:
            raise UserError(f"it holds more than {MAX_VALUES:,} values")
    if level:
        raise UserError(f"its spaces are nested more than {MAX_DEPTH} deep")


def reordered(trained: Data, task: Data, by_number: bool) -> str | None:
    """Say what `task` lists in another order, which a network would misread without any error.

    With `by_number`, the network tells its agents apart.
    """
    before = {agent["name"]: agent for agent in trained["agents"]}
    orders = [("the agents", list(before), [one["name"] for one in task["agents"]])] * by_number
    for agent in task["agents"]:
        old = before.get(agent["name"], trained["agents"][0])
        for kind in ("observation", "action"):
            what = f"the parts of {agent['name']}'s {kind}"
            orders.append((what, list(_paths(old[kind])), list(_paths(agent[kind]))))
    for what, was, now in orders:
        if was != now and sorted(was) == sorted(now):
            return f"{what} in the order {was!r:.200}, but this task has them as {now!r:.200}"
    return None


def _paths(space: Data, prefix: str = "") -> Iterator[str]:
    for part in space.get("parts", ()):
        path = f"{prefix}{part['key']}"
        yield from _paths(part, f"{path}.") if "parts" in part else [path]
