"""Building again the environment that a policy or a trajectory names."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from marl.common.credentials import errors_redacted
from marl.common.errors import UserError
from marl.common.formats import UNRECORDED
from marl.common.revisions import describe_changes
from marl.common.settings import flattened, merged
from marl.common.user_code import trust
from marl.common.user_code.identity import code_revisions, refresh
from marl.common.user_code.names import Name, same_name
from marl.common.user_code.objects import side_effects_ignored
from marl.envs import EnvName, make_env
from marl.envs.base import BatchedEnv
from marl.runs.factories import can_be_rebuilt, name_of
from marl.store.loaded import LoadedPolicy, Origin, Task
from marl.store.policies import load_policy, stored_agent

_log = logging.getLogger(__name__)


@contextmanager
def reopened(
    file: str | os.PathLike[str],
    origin: Origin | None,
    env: EnvName | None,
    options: Mapping[str, Any],
) -> Iterator[tuple[str, BatchedEnv]]:
    """Yield the name of `env`, or else of the `origin` stored in `file`, and that environment.

    `env` and `options` are the user's own. The stored options apply wherever the name is the same.
    """
    if env is None:
        if origin is None:
            raise UserError(f"Say where {os.fspath(file)} should play, such as --env battle:3m.")
        if not can_be_rebuilt(origin.env):
            raise UserError(
                f"{os.fspath(file)} was trained in {origin.env}, which cannot be built from its "
                "name. Give the environment too: marl.evaluate(policy, factory), or --env."
            )
        trust.check_stored(origin.env, trust.ENVIRONMENT, file)
    chosen = origin.env if env is None and origin else env
    assert chosen is not None
    name, given = name_of(chosen), flattened(options)
    is_same = origin is not None and same_name(name, origin.env)
    stored = origin.options if origin and is_same else {}
    trust.check_stored_options({k: v for k, v in flattened(stored).items() if k not in given}, file)
    all_options = merged(stored, options)
    plugins = {"env": chosen, "opponents": all_options.get("opponents")}

    refresh(plugins)
    code = code_revisions(plugins) if callable(chosen) else None  # before it has run
    with errors_redacted(), side_effects_ignored(chosen), make_env(chosen, all_options) as made:
        trust.vouch(env, trust.ENVIRONMENT)
        trust.vouch_for_options(options)
        before = {k: v for k, v in origin.revisions.items() if v != UNRECORDED} if origin else {}
        now = {**made.revisions, **((code or code_revisions(plugins)) if is_same else {})}
        if changes := describe_changes(before, now):
            _log.warning("Since this policy was trained, %s.", ", ".join(changes))
        yield name, made


def reopened_policy(
    file: str | os.PathLike[str],
    env: Task | None,
    agent: str | type | None,
    settings: Mapping[str, Any] | None = None,
) -> LoadedPolicy:
    """Load a policy with `agent`, or else with the agent that it names, if that may be run."""
    if not (stored := stored_agent(file)):
        return load_policy(file, env, settings=settings, agent=agent)
    if agent is None:
        trust.check_stored(stored["name"], trust.AGENT, file)
        if (source := Name.of(stored["name"]).path) and not source.is_file():
            raise UserError(
                f"{os.fspath(file)} has the agent {stored['name']}, but there is no file {source}. "
                "Say where it is now, with --agent py:FILE:CLASS."
            )
    plugins = {"agent": agent or stored["name"]}
    refresh(plugins)
    policy = load_policy(file, env, settings=settings, agent=plugins["agent"])
    origin = policy.origin
    trust.vouch(agent, trust.AGENT)
    if origin and (changes := describe_changes(origin.revisions, code_revisions(plugins))):
        # The same weights in other code are another policy, and nothing else would tell.
        if agent is None:
            raise UserError(
                f"The code of {stored['name']} has changed since {os.fspath(file)} was trained. "
                f"Restore it, or play it as it is now with --agent {stored['name']}"
            )
        _log.warning("Since this policy was trained, %s.", ", ".join(changes))
    return policy
