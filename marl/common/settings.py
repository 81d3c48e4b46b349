"""The base of every component's settings, and validation with readable errors."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from marl.common.errors import UserError, unknown


class Dotted(float):
    """A number that was written like 50.000. As a count, that is 50,000 to many people."""

    PATTERN = re.compile(r"[1-9]\d{0,2}\.000")

    @property
    def text(self) -> str:
        return f"{self:.3f}"


class Config(BaseModel):
    """Frozen settings that reject unknown keys and non-finite numbers."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[info.field_name or ""].annotation
        kinds = {annotation, *get_args(annotation)}
        # YAML reads `on` and `yes` as true, which pydantic would take for the number 1.
        if isinstance(value, bool) and bool not in kinds and kinds & {int, float}:
            raise ValueError("expected a number")
        if type(None) in kinds and isinstance(value, str) and value.lower() == "none":
            return value if any(value in get_args(kind) for kind in kinds) else None
        return _count(value) if int in kinds and not kinds & {float, str} else value


def _count(value: Any) -> Any:
    """Read `2e6`, `2M` and `500k` as whole numbers, and leave anything else to pydantic."""
    text = value.text if isinstance(value, Dotted) else value
    if not isinstance(text, str):
        return value
    if Dotted.PATTERN.fullmatch(text):
        whole = text.partition(".")[0]
        raise ValueError(f"{text} may mean {whole} or {whole},000. Write {whole} or {whole}000")
    if re.fullmatch(r"\d{1,3}([.,' ]\d{3})+", text):
        raise ValueError(f"write it without separators, as in {re.sub(r'[^0-9]', '', text)}")
    if match := re.fullmatch(r"(\d{1,18}(?:\.\d{1,18})?) ?(?:e\+?(\d\d?)|([km]))", text, re.I):
        power = int(match[2]) if match[2] else {"k": 3, "m": 6}[match[3].lower()]
        return Decimal(match[1]).scaleb(power)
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
        _refuse_repeats(result, {first: value})
        result = merged(result, {first: value})
    return result


def _refuse_repeats(one: Mapping[str, Any], other: Mapping[str, Any], prefix: str = "") -> None:
    for key in one.keys() & other.keys():
        sections = [isinstance(value, Mapping) for value in (one[key], other[key])]
        if all(sections):
            _refuse_repeats(one[key], other[key], f"{prefix}{key}.")
        elif not (sections[1] and one[key] is None) and repr(one[key]) != repr(other[key]):
            raise given_twice(f"{prefix}{key}")


def given_twice(key: str) -> UserError:
    return UserError(f"The setting {key} is given twice, with different values. Keep one of them.")


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The inverse of `nested`."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        is_section, dotted = isinstance(value, Mapping), f"{prefix}{key}"
        entries = flattened(value, f"{dotted}.") if is_section else {dotted: value}
        _refuse_repeats(result, entries)
        result |= entries
    return result
