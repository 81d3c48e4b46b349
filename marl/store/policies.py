"""Policy files: saving, finding and loading them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from marl.common.errors import UserError
from marl.common.formats import check_fields, upgrade_policy
from marl.common.spec import EnvSpec
from marl.common.user_code.classes import name_of_class, users_errors
from marl.envs.outside.interface import read_layout
from marl.envs.outside.layout import Layout
from marl.networks.agent import AgentNetwork
from marl.networks.agents import AGENTS, find_agent
from marl.networks.agents.base import Agent
from marl.networks.config import NetworkConfig
from marl.networks.policy import Policy
from marl.store.folder import RunFolder
from marl.store.loaded import LoadedPolicy, Origin, Task, as_loaded, measured
from marl.store.pymarl_agents import read_pymarl_agent
from marl.store.storage import read_state, write_state

PYMARL_SUFFIXES = (".th", ".pt", ".pth")
MAX_BYTES = 2 * 2**30


def save_policy(
    path: Path,
    policy: Policy,
    weights: Mapping[str, Any],
    origin: Origin,
    steps: int,
    durable: bool = False,
    interface: Mapping[str, Any] | None = None,
) -> None:
    """Save `weights`, a state of `policy`, with all that is needed to rebuild it."""
    content = {
        "kind": "policy",
        "env": {"name": origin.env, **origin.options},
        "revisions": dict(origin.revisions),
        "changed": origin.changed,
        "interface": interface,
        "steps": steps,
        "spec": policy.spec.to_dict(),
        "network": policy.network.config.model_dump(),
        "n_outputs": policy.network.n_outputs,
        "squash": policy.squash,
        "weights": weights,
    }
    write_state(path, content, durable)


def load_policy(
    path: str | os.PathLike[str],
    env: Task | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    agent: str | type | None = None,
) -> LoadedPolicy:
    """Load a run folder's best policy, a policy file, or a PyMARL or EPyMARL `agent.th`.

    With `env`, a name or a factory, it is fitted to that task and takes its agents and spaces, or
    is refused. `settings` holds that task's options. An `agent.th` does not record its task, and
    so needs `env`. No code that the file names is run, so a policy with a user's agent needs
    `agent`: its class, or `py:FILE:CLASS`.
    """
    file = _policy_file(path)
    if settings and env is None:
        raise UserError("Options need their environment, which is not run unless named: give env.")
    if file.suffix in PYMARL_SUFFIXES:
        if env is None:
            raise UserError(f"{file} does not say which task it plays. Name it: --env battle:MAP.")
        spec, interface = measured(env, settings, None, file)
        theirs = as_loaded(read_pymarl_agent(file, spec))
        theirs.file, theirs.layout = Path(path), Layout(interface) if interface else None
        return theirs
    content = _read(file)
    try:
        spec, config = EnvSpec.from_dict(content["spec"]), NetworkConfig(**content["network"])
    except (TypeError, ValueError):
        raise UserError(f"{file} is from a newer marl. Upgrade to read it.") from None
    check_fields(content["spec"], spec.to_dict(), file, "spec.")
    check_fields(content["network"], config.model_dump(), file)
    kind = _agent_class(file, config.agent, agent)
    with torch.random.fork_rng(devices=[]), users_errors("The agent"):
        network = AgentNetwork(config, spec, content["n_outputs"], kind)
    policy = LoadedPolicy(network, content["squash"])
    try:
        policy.load_state_dict(content["weights"])
    except RuntimeError as error:
        detail = " ".join(str(error).split()[6:])
        raise UserError(
            f"The weights in {file} do not fit the agent's layers: {detail:.300}"
        ) from None
    policy.file, policy.origin, policy.steps = Path(path), _origin(content, file), content["steps"]
    if content.get("interface") is not None:
        policy.layout = read_layout(content["interface"], spec, file)
    return policy.requires_grad_(False).eval() if env is None else policy.for_task(env, settings)


def stored_agent(path: str | os.PathLike[str]) -> dict[str, Any] | None:
    """The name and settings of the policy's agent, unless that is the built-in one."""
    file = _policy_file(path)
    section = None if file.suffix in PYMARL_SUFFIXES else _read(file)["network"].get("agent")
    if section is not None and not (
        isinstance(section, dict) and isinstance(section.get("name"), str)
    ):
        raise UserError(f"{file} is damaged: it does not name its agent.")
    return section


def _agent_class(file: Path, stored: Mapping[str, Any] | None, given: Any) -> type[Agent] | None:
    if stored is None:
        if given is not None:
            raise UserError(f"{file} has the built-in agent. Leave out the agent that you named.")
        return None
    if given is None and str(stored.get("name")) not in AGENTS:
        raise UserError(
            f"{file} was trained with the agent {stored.get('name')!r:.200}, which is not run "
            "unless you name it: marl.load_policy(path, agent=CLASS), or agent='py:FILE:CLASS'."
        )
    return find_agent(name_of_class(given or stored["name"]))


def policy_origin(path: str | os.PathLike[str]) -> Origin | None:
    """Return where the policy was trained, if its file says."""
    file = _policy_file(path)
    return None if file.suffix in PYMARL_SUFFIXES else _origin(_read(file), file)


def _origin(content: Mapping[str, Any], file: Path) -> Origin:
    if not isinstance(content["env"], dict) or not isinstance(content["env"].get("name"), str):
        raise UserError(f"{file} is damaged: it does not name its environment.")
    options, changed = dict(content["env"]), content.get("changed")
    if not isinstance(changed, dict | None) or type(content["steps"]) is not int:
        raise UserError(f"{file} is damaged: it does not say how it was trained.")
    return Origin(options.pop("name"), options, content["revisions"], changed)


def _policy_file(path: str | os.PathLike[str]) -> Path:
    path = Path(path).expanduser()
    if path.is_dir():
        folder = RunFolder(path)
        for file in (folder.best_policy, path / "agent.th"):
            if file.is_file():
                return file
        if folder.config.is_file() and folder.has_results and not folder.has_checkpoint:
            raise UserError(f"{path} holds results but no policy. {folder.how_to_repeat}")
        raise UserError(f"{path} holds no policy. A run folder has best.safetensors in it.")
    if not path.is_file():
        raise UserError(
            f"There is no policy {str(path)!r}. Give a run folder, a .safetensors policy or a "
            "PyMARL agent.th. 'random' and 'heuristic' can only be evaluated or watched."
        )
    return path


def _read(file: Path) -> dict[str, Any]:
    if file.stat().st_size > MAX_BYTES:
        raise UserError(
            f"{file} is larger than the limit of {MAX_BYTES // 2**30} GiB for a policy."
        )
    content = read_state(file)
    if content.get("kind") != "policy":
        raise UserError(f"{file} is not a policy. Use its run's folder, or best.safetensors.")
    return upgrade_policy(content, file)
