"""Users' code as revisions, so that an edit starts another run.

A role is what the code is to the run, such as "env", "opponents" or "mixer".

A run of format 1 has no hash of its environment. If it has finished and the files are newer, its
last evaluation is played again, and other returns refuse the command. Otherwise it continues with a
notice.
"""

import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from marl.common.formats import UNRECORDED
from marl.common.revisions import Revisions, latest
from marl.common.user_code.files import files_digest, forget_stale_modules
from marl.common.user_code.names import Name
from marl.common.user_code.objects import is_users_module, object_digest

Plugins = Mapping[str, Any]
"""By role: a name, or the class or function itself. Names without code are ignored."""


def refresh(plugins: Plugins) -> None:
    """Call this before loading them, and `code_revisions` after."""
    for name in map(Name.of, plugins.values()):
        if name.is_code and name.source != "__main__":
            forget_stale_modules(name)


def code_revisions(plugins: Plugins) -> dict[str, str]:
    """`ROLE_code` hashes the user's files. `ROLE_values` hashes an object that was given live."""
    revisions: dict[str, str | None] = {}
    for role, plugin in plugins.items():
        name = Name.of(plugin)
        if name.source == "__main__":
            plugin = getattr(sys.modules["__main__"], name.member, None)
        if callable(plugin):
            home = getattr(plugin.func if isinstance(plugin, partial) else plugin, "__module__", "")
            is_plain = getattr(plugin, "__qualname__", "").isidentifier()
            if is_users_module(home) or not is_plain:
                files = None if home == "__main__" else files_digest([Name("py", str(home))])
                revisions[f"{role}_code"] = files
                revisions[f"{role}_values" if files else f"{role}_code"] = object_digest(plugin)
        elif name.is_code or name.family == "gym":
            revisions[f"{role}_code"] = files_digest([name, *_registered(name)])
    return {key: value for key, value in revisions.items() if value}


def edited(stored: Revisions, code: Revisions) -> list[str]:
    """The roles whose `code_revisions` are known not to be those of a stored run."""
    keys = [k for k, now in code.items() if latest(stored.get(k, now)) not in (now, UNRECORDED)]
    return list(dict.fromkeys(key.rpartition("_")[0] for key in keys))


def _registered(name: Name) -> list[Name]:
    """The module that builds a Gymnasium ID, which need not be the one that registers it."""
    registry = getattr(sys.modules.get("gymnasium"), "registry", {})
    if name.family != "gym" or name.member not in registry:
        return []
    entry = registry[name.member].entry_point
    module = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
    return [Name("py", module)] if module != "__main__" else []
