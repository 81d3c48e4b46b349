"""The base of every component's settings, and validation with readable errors."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from marl.common.errors import UserError, unknown


class Config(BaseModel):
    """Frozen settings that reject unknown keys and non-finite numbers."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans_as_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        # YAML reads `on` and `yes` as true, which pydantic would take for the number 1.
        annotation = cls.model_fields[info.field_name or ""].annotation
        kinds = {annotation, *get_args(annotation)}
        if isinstance(value, bool) and bool not in kinds and kinds & {int, float}:
            raise ValueError("expected a number")
        return value


C = TypeVar("C", bound=BaseModel)


def validate(model: type[C], values: Mapping[str, Any], prefix: str = "") -> C:
    """Build `model` from `values`, or raise a UserError about the first bad setting.

    `prefix` is how users spell the section, such as "env.".
    """
    refuse_unknown(values, [model], prefix)
    try:
        return model.model_validate(dict(values))
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        reason = first["msg"].removeprefix("Value error, ").rstrip(".")
        if not first["loc"]:
            raise UserError(f"Invalid settings: {reason}.") from None
        key = prefix + ".".join(str(part) for part in first["loc"])
        if first["type"] == "missing":
            raise UserError(f"The setting {key} is required.") from None
        raise UserError(f"Invalid {key}={first['input']!r:.80}: {reason}.") from None


def refuse_unknown(
    values: Mapping[str, Any], models: Sequence[type[BaseModel]], prefix: str = ""
) -> None:
    """Raise a UserError for the first key, at any depth, that none of `models` has."""
    if any(model.model_config.get("extra") != "forbid" for model in models):
        return
    kinds = {name: info.annotation for m in models for name, info in m.model_fields.items()}
    for key, value in values.items():
        if prefix and not kinds:
            raise UserError(f"Remove {prefix}{key}: this {prefix.rstrip('.')} has no settings.")
        if key not in kinds:
            raise unknown("setting", f"{prefix}{key}", [prefix + name for name in kinds])
        kind = kinds[key]
        if isinstance(value, Mapping) and isinstance(kind, type) and issubclass(kind, BaseModel):
            refuse_unknown(value, [kind], f"{prefix}{key}.")


def merged(base: Mapping[str, Any], *overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated by each override in turn; nested mappings merge key by key."""
    result = dict(base)
    for override in overrides:
        for key, value in override.items():
            both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = merged(result[key], value) if both else value
    return result


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Expand dotted keys: {"env.size": 4} becomes {"env": {"size": 4}}."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        first, *rest = str(key).split(".")
        for part in reversed(rest):
            value = {part: value}
        result = merged(result, {first: value})
    return result


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The inverse of `nested`."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            result |= flattened(value, f"{prefix}{key}.")
        else:
            result[f"{prefix}{key}"] = value
    return result
