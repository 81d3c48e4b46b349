"""Reading the `agent.th` files that PyMARL and EPyMARL save."""

import re
import warnings
import zipfile
from pathlib import Path

import torch
from torch import Tensor

from marl.common.errors import UserError
from marl.common.settings import validate
from marl.common.spec import EnvSpec
from marl.networks.agent import AgentNetwork
from marl.networks.config import NetworkConfig
from marl.networks.policy import Policy

MAX_BYTES = 256 * 2**20

LAYERS = {
    "fc1.weight": "encoder.0.weight",
    "fc1.bias": "encoder.0.bias",
    "fc2.weight": "head.weight",
    "fc2.bias": "head.bias",
}
GRU = {f"rnn.{k}": f"gru.{k}_l0" for k in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")}
# With use_rnn=False, EPyMARL puts a linear layer in the GRU's place, under the same name.
LINEAR = {"rnn.weight": "encoder.2.weight", "rnn.bias": "encoder.2.bias"}


def read_pymarl_agent(path: Path, spec: EnvSpec) -> Policy:
    """Return the greedy policy for `spec`. The layers' sizes tell which inputs it takes."""
    agents = _split_agents(_read_tensors(path))
    names = next((LAYERS | n for n in (GRU, LINEAR) if set(agents[0]) == set(LAYERS | n)), None)
    if names is None or any(agent.keys() != names.keys() for agent in agents):
        raise UserError(
            f"{path} is not a PyMARL agent, whose layers are fc1, rnn and fc2. "
            f"It holds: {', '.join(list(agents[0])[:8]):.200}."
        )
    if spec.actions.kind != "discrete" or spec.image or agents[0]["fc1.weight"].ndim != 2:
        raise UserError(f"{path} can play only tasks with discrete actions and flat observations.")
    hidden, inputs = agents[0]["fc1.weight"].shape
    extras = [
        {"previous_action": previous, "agent_id": number}
        for previous in (True, False)
        for number in (True, False)
        if inputs == spec.obs_dim + previous * spec.n_actions + number * spec.n_agents
    ]
    outputs = agents[0]["fc2.bias"].numel()
    if not extras or outputs != spec.n_actions or len(agents) not in (1, spec.n_agents):
        raise UserError(
            f"{path} takes {inputs} inputs and has {outputs} actions, so it is from another map: "
            f"this one has {spec.obs_dim} observations, {spec.n_actions} actions and "
            f"{spec.n_agents} agents."
        )
    if len(extras) > 1:
        raise UserError(f"{path} takes either the previous action or the id: both would fit.")
    recurrent = "rnn.weight_ih" in names
    settings = {"hidden": hidden, "recurrent": recurrent, "layers": 1 if recurrent else 2}
    sharing = {"sharing": "all" if len(agents) == 1 else "none"}
    with torch.random.fork_rng(devices=[]):
        network = AgentNetwork(validate(NetworkConfig, settings | sharing | extras[0]), spec)
    try:
        towers = network.get_submodule("agent.towers").children()
        for tower, agent in zip(towers, agents, strict=True):
            tower.load_state_dict({names[key]: value for key, value in agent.items()})
    except RuntimeError:
        raise UserError(f"The layers in {path} do not fit one another.") from None
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise UserError(f"{path} has weights that are NaN or infinite.")
    return Policy(network).requires_grad_(False)


def _read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        size = path.stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if size > MAX_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except UserError:
        raise
    except Exception as error:  # torch reports a bad file through many kinds of exception
        raise UserError(
            f"{path} is damaged, or holds more than weights and so is not safe to load "
            f"({type(error).__name__})."
        ) from None
    if not isinstance(content, dict) or not all(isinstance(v, Tensor) for v in content.values()):
        raise UserError(f"{path} is not a table of weights. Give PyMARL's agent.th.")
    return {str(key): value for key, value in content.items()}


def _split_agents(tensors: dict[str, Tensor]) -> list[dict[str, Tensor]]:
    """EPyMARL's agents without parameter sharing are saved as `agents.<i>.<layer>`."""
    agents: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        match = re.fullmatch(r"agents\.(\d{1,6})\.(.+)", key)
        agents.setdefault(int(match[1]) if match else 0, {})[match[2] if match else key] = value
    return [agents[index] for index in sorted(agents)] or [{}]
