"""Carrying a network's weights over to a task with other numbers of agents and entities."""

import torch
from torch import Tensor

from marl.common.errors import UserError
from marl.common.spec import EnvSpec
from marl.networks.agent import AgentNetwork


def transferred(network: AgentNetwork, spec: EnvSpec) -> AgentNetwork:
    """Rebuild `network` for `spec`. A UserError gives a clause on what does not fit."""
    old = network.spec
    if _layout(old) != _layout(spec):
        raise UserError(f"it reads {_layout(old)}, and this task gives {_layout(spec)}")
    n_outputs = network.n_outputs // old.n_actions * spec.n_actions
    with torch.random.fork_rng(devices=[]):
        rebuilt = AgentNetwork(network.config, spec, n_outputs, type(network.agent))
    weights, wanted = network.state_dict(), rebuilt.state_dict()
    for name, figures in weights.items():
        if name.startswith("scaling.") and figures.ndim:
            weights[name] = _regrouped(figures, old, spec)
    for name in {**weights, **wanted}:
        has, needs = (
            tuple(each[name].shape) if name in each else None for each in (weights, wanted)
        )
        if has != needs:
            raise UserError(f"its weight {name} has the shape {has}, and would need {needs}")
    rebuilt.load_state_dict(weights)
    return rebuilt.to(network.anchor.device)


def _layout(spec: EnvSpec) -> str:
    """All that must stay as it is, in words."""
    groups = [f"{group.name} of width {group.width}" for group in spec.entities]
    others = spec.obs_dim - sum(group.count * group.width for group in spec.entities)
    aimed = min((g.first_action for g in spec.entities if g.first_action is not None), default=None)
    actions = (
        spec.actions if aimed is None else f"{aimed} {spec.actions.kind} actions, then targets"
    )
    return ", ".join([*groups, f"{spec.image or others} other features", str(actions)])


def _regrouped(figures: Tensor, old: EnvSpec, new: EnvSpec) -> Tensor:
    """Give each of a group's new rows the figures that its old rows shared."""
    pieces, position = [], 0
    for before, now in sorted(
        zip(old.entities, new.entities, strict=True), key=lambda g: g[0].start
    ):
        row = figures[before.start : before.start + before.width]
        pieces += [figures[position : before.start], row.repeat(now.count)]
        position = before.end
    return torch.cat([*pieces, figures[position:]])
