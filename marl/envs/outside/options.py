"""The options of outside environments, and passing the others on to their constructors."""

import inspect
import re
import traceback
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import cache
from importlib import metadata
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, field_validator

from marl.common.errors import UserError, unknown
from marl.common.settings import Config, validate

MAX_TIME_LIMIT = 1_000_000
MAX_WORKERS = 256

Summary = Literal["last", "sum", "mean", "max", "min", "none"]
ActionFormat = Literal["auto", "plain", "one_hot", "array", "tensor"]
StateSize = Annotated[int, Field(gt=0, le=512)] | Literal["small"] | None


class CommonOptions(Config):
    """What every family of outside environments takes."""

    team_reward: Literal["mean", "sum", "none"] = Field(
        "mean", description="Of the agents' rewards; with none, each learns from its own."
    )
    win_key: str | None = Field("auto", description="The info key that is positive on a win.")
    win_rule: Literal["all", "any"] = Field("all", description="Whose flags make the team's win.")
    figures: dict[str, Summary] = Field({}, description="How an info key is summarised.")
    time_limit: int | None = Field(None, gt=0, le=MAX_TIME_LIMIT, description="In steps.")
    team: tuple[str, ...] | None = Field(None, description="The groups or agents that learn.")
    opponents: str = Field("random", description="random, idle or py:FILE_OR_MODULE:FUNCTION.")
    kwargs: dict[str, Any] = Field({}, description="Keywords whose names options have taken.")

    @field_validator("team", mode="before")
    @classmethod
    def _split_names(cls, value: Any) -> Any:
        if isinstance(value, str | int):
            value = str(value).split(",")
        return [str(name).strip() for name in value] if isinstance(value, list | tuple) else value

    @field_validator("team_reward", mode="before")
    @classmethod
    def _null_is_none(cls, value: Any) -> Any:
        return "none" if value is None else value

    @field_validator("figures", mode="before")
    @classmethod
    def _nulls_are_none(cls, value: Any) -> Any:
        return {k: v or "none" for k, v in value.items()} if isinstance(value, Mapping) else value

    @field_validator("opponents")
    @classmethod
    def _known_opponents(cls, value: str) -> str:
        if value not in ("random", "idle") and not value.startswith("py:"):
            raise ValueError("expected random, idle or py:FILE_OR_MODULE:FUNCTION")
        return value


class WorkerOptions(Config):
    """How copies are spread over processes, which never changes an episode."""

    workers: Literal["auto"] | int = Field("auto", description="Worker processes.")
    worker_timeout: float = Field(60.0, gt=0, description="Seconds until a step counts as hung.")

    @field_validator("workers", mode="before")
    @classmethod
    def _count_or_auto(cls, value: Any) -> Any:
        if value != "auto" and not (type(value) is int and 0 <= value <= MAX_WORKERS):
            raise ValueError(f"expected auto or a whole number from 0 to {MAX_WORKERS}")
        return value


class Options(WorkerOptions, CommonOptions):
    """For environments that are stepped one copy at a time."""

    limit_is_timeout: bool | None = Field(None, description="Ending at the limit is timing out.")
    state: Literal["auto", "own", "observations"] = Field("auto", description="The mixer's input.")
    images: Literal["auto", "grids", "never"] = Field("auto", description="What is a picture.")
    image_size: int | None = Field(None, ge=8, description="Longer sides are shrunk to this.")
    state_size: StateSize = Field(None, description="Likewise, in the state.")
    ends_on_success: bool | Literal["unless_seen"] | None = Field(
        None, description="Whether reaching a goal terminates."
    )
    rebuild: bool | None = Field(None, description="Build a new copy for every episode.")
    action_format: ActionFormat = Field("auto", description="What `step` is handed.")


OptionsT = TypeVar("OptionsT", bound=Config)


def split_options(
    model: type[OptionsT], values: Mapping[str, Any]
) -> tuple[OptionsT, dict[str, Any]]:
    """Return the library's options, and the keywords for the environment's constructor."""
    options = validate(model, {k: v for k, v in values.items() if k in model.model_fields}, "env.")
    return options, {k: v for k, v in values.items() if k not in model.model_fields}


def recorded(options: Config, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `split_options`, as plain data."""
    values = options.model_dump(mode="json")
    return {**{key: value for key, value in values.items() if value != {}}, **keywords}


def unknown_option(name: str, keywords: Iterable[str], model: type[Config]) -> UserError:
    names = [*keywords, *model.model_fields]
    return unknown("setting", f"env.{name}", [f"env.{key}" for key in names])


def parameters(function: Any) -> dict[str, Any]:
    """The keywords that `function` names, with their defaults."""
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}
    return {p.name: p.default for p in listed if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


def with_enums(keywords: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Turn names into members wherever the default is an enum, which a string never equals."""
    result = dict(keywords)
    for key, value in keywords.items():
        kind = type(defaults.get(key))
        if issubclass(kind, Enum) and not isinstance(value, kind):
            members = {member.name.lower(): member for member in kind}
            by_value = {str(member.value).lower(): member for member in kind}
            if str(value).lower() not in members | by_value:
                raise unknown(f"env.{key}", str(value), members)
            result[key] = (by_value | members)[str(value).lower()]
    return result


def construct(
    name: str,
    factory: Callable[..., Any],
    keywords: Mapping[str, Any],
    model: type[Config] = Options,
) -> Any:
    """Return `factory(**keywords)`, or say which keyword or which line is at fault."""
    try:
        return factory(**with_enums(keywords, parameters(factory)))
    except UserError:
        raise
    except Exception as error:
        refusal = re.match(r"([\w.<>]+)\(\) got an unexpected keyword argument '(.+?)'", str(error))
        if refusal and refusal[2] in keywords:
            valid = [*parameters(factory), *parameters(_refuser(error, refusal[1]))]
            raise unknown_option(refusal[2], sorted(set(valid) - {"self"}), model) from None
        raise cannot_build(name, error) from error


def cannot_build(name: str, error: Exception) -> UserError:
    last = traceback.extract_tb(error.__traceback__)[-1]
    where = "" if last.filename == __file__ else f" ({last.filename}, line {last.lineno})"
    hint = " Give it with --set env.NAME=VALUE." if " required " in str(error) else ""
    return UserError(f"Cannot build {name}: {type(error).__name__}: {error}{where}.{hint}")


def _refuser(error: BaseException, qualified_name: str) -> Any:
    """Find the function that refused a keyword, behind any number of `**kwargs` wrappers."""
    while error.__cause__:
        error = error.__cause__
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        for value in [*frame.f_locals.values(), *frame.f_globals.values()]:
            function = value.__init__ if isinstance(value, type) else value  # type: ignore[misc]
            if inspect.isfunction(function) and function.__qualname__ == qualified_name:
                return function
    return None


def package_versions(*modules: str) -> dict[str, str]:
    """The versions of the installed distributions that hold `modules`."""
    found = {name: _version(name) for name in (module.partition(".")[0] for module in modules)}
    return {name: version for name, version in found.items() if version}


@cache
def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except (metadata.PackageNotFoundError, ValueError):
        return None
