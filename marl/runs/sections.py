"""The settings that name a part: `agent`, `mixer`, `model` and each of `callbacks`."""

from collections.abc import Iterator, Mapping
from typing import Any

from marl.common.credentials import leaves
from marl.common.errors import UserError
from marl.common.settings import given_twice
from marl.common.user_code import trust
from marl.common.user_code.classes import load_subclass, name_of_class, plugin_arguments
from marl.common.user_code.names import Name, same_name
from marl.training.callbacks import Callback

Settings = Mapping[str, Any]
_NAMED = ("env", "agent", "mixer", "model")


def names_spelt_out(settings: Settings) -> dict[str, Any]:
    """Read `X: NAME` as `X.name: NAME`, which `X.KEY` then cannot replace."""
    result = {key: value for key, value in settings.items() if key != "callbacks"}
    callbacks = settings.get("callbacks") or {}
    if not isinstance(callbacks, Mapping):
        raise UserError("Give each callback a label, as in --set callbacks.LABEL=py:FILE:CLASS.")
    result |= {f"callbacks.{label}": value for label, value in callbacks.items()}
    for key, value in list(result.items()):
        is_callback = str(key).startswith("callbacks.") and key.count(".") == 1
        if isinstance(value, Mapping) or not (key in _NAMED or is_callback):
            continue
        if not same_name(result.setdefault(f"{key}.name", result.pop(key)), value) and value:
            raise given_twice(key)
    return result | ({"callbacks": {}} if "callbacks" in settings else {})


def without_replaced(stored: Settings, typed: Settings) -> dict[str, Any]:
    """Drop the settings that a config file has for a plug-in which the command replaces."""
    kept = dict(stored)
    for key in typed.keys() & stored.keys():
        old, new = stored[key], typed[key]
        if key == "callbacks" and isinstance(old, Mapping):
            kept[key] = {k: v for k, v in old.items() if not _replaces(new.get(k), v)}
        elif key in ("agent", "mixer", "model") and _replaces(new, old):
            del kept[key]
    return kept


def _replaces(new: Any, old: Any) -> bool:
    if not (
        isinstance(new, Mapping) and isinstance(old, Mapping) and "name" in new and old.get("name")
    ):
        return False
    return not same_name(name_of_class(new["name"]), old["name"])


def take_plugins(values: dict[str, Any]) -> dict[str, Any]:
    """Put names in place of classes, and drop the sections whose name is null, all in place.

    Returns what was given for each section, by its dotted key.
    """
    given = {}
    callbacks = values["callbacks"] = dict(values.get("callbacks") or {})
    places = [(values, "agent", ""), (values, "mixer", "")]
    for parent, key, prefix in places + [(callbacks, label, "callbacks.") for label in callbacks]:
        section = dict(parent.pop(key, None) or {})
        plugin = section.pop("name", None)
        if plugin is not None:
            if not isinstance(plugin, str | type):
                raise UserError(f"{prefix}{key} must be a name such as py:FILE:CLASS, or a class.")
            given[prefix + key], section = plugin, {"name": name_of_class(plugin), **section}
        elif section and key != "mixer":
            raise UserError(
                f"{prefix}{key}.{next(iter(section))} is a plug-in's setting, but none is named. "
                f"Add --set {prefix}{key}=py:FILE:CLASS."
            )
        if section:
            parent[key] = section
    return given


def completed(plugin: type, section: Settings, prefix: str) -> dict[str, Any]:
    """The section as config.yaml holds it: validated, and with the plug-in's defaults."""
    configs = plugin_arguments(plugin, section, prefix)
    return {"name": section["name"], **(configs[0].model_dump(mode="json") if configs else {})}


def named_code(values: Settings) -> Iterator[tuple[str, Any, trust.Kind]]:
    """The dotted key, the name and the kind of each plug-in in flattened settings."""
    kinds = {"alg": trust.ALGORITHM, "agent.name": trust.AGENT, "mixer.name": trust.MIXER}
    for key, name in values.items():
        is_callback = key.startswith("callbacks.") and key.split(".")[2:] == ["name"]
        if kind := trust.CALLBACK if is_callback else kinds.get(key):
            yield key, name, kind
        elif key.startswith("held_out."):
            named = leaves({key: name})
            yield from ((k, v, trust.OPPONENTS) for k, v in named if Name.of(v).family == "py")


def callback_class(name: str) -> type[Callback]:
    if not name.startswith("py:"):
        raise UserError(f"A callback is named py:FILE:CLASS, not {name!r:.80}.")
    found = load_subclass(name, Callback)
    if hasattr(found, "state_dict") != hasattr(found, "load_state_dict"):
        raise UserError(f"{found.__name__} needs both state_dict and load_state_dict, or neither.")
    return found


def build_callbacks(sections: Mapping[str, Settings]) -> dict[str, Callback]:
    built = {}
    for label, section in sections.items():
        kind = callback_class(section["name"])
        built[label] = kind(*plugin_arguments(kind, section, f"callbacks.{label}."))
    return built
