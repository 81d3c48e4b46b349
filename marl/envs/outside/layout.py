"""Translating between an environment's own terms and the team's arrays.

Training and deployment use the same `Layout`, which is built from an interface alone. That is
plain data, so a policy can carry it:

    {"form": ..., "agents": [{"name", "key", "place", "observation", "action"}, ...]}

`key` finds the agent in what the environment returns, and `place` is its position among all
agents, opponents included. `form` is what holds the actions: see `joined`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from marl.common.errors import UserError
from marl.envs.outside.actions import TeamActions
from marl.envs.outside.masks import mask_in, own_mask
from marl.envs.outside.observations import MAX_FEATURES, encoder_for, without_mask
from marl.envs.outside.spaces import Data, Fault, entry, is_many


def joined(form: str, keys: Sequence[Any], actions: Sequence[Any]) -> Any:
    """One action per agent, as an environment's `step` takes them."""
    if form in ("tensor", "tensors"):
        import torch

        if form == "tensors":  # VMAS, with one world
            return [torch.as_tensor(action).reshape(1, -1) for action in actions]
        return torch.as_tensor(np.array(actions))
    if form == "dict":
        return dict(zip(keys, actions, strict=True))
    if form == "array":
        return np.array(actions)
    return actions[0] if form == "single" else tuple(actions) if form == "tuple" else list(actions)


class Layout:
    """Pads unequal agents with zeros and with actions that are never available."""

    def __init__(self, interface: Data) -> None:
        self.interface, agents = interface, interface["agents"]
        self.agents: list[str] = [agent["name"] for agent in agents]
        self.encoders: list[Any] = [encoder_for(agent["observation"]) for agent in agents]
        self.actions = TeamActions([agent["action"] for agent in agents])
        for name, encoder in zip(self.agents, self.encoders, strict=True):
            if not 0 < encoder.size <= MAX_FEATURES:
                raise UserError(
                    f"The observation of {name} has {encoder.size:,} features; from 1 to "
                    f"{MAX_FEATURES:,} are supported. A picture can be shrunk with env.image_size."
                )
        self.obs_dim = max(encoder.size for encoder in self.encoders)
        self.image = self.encoders[0].image
        if any(encoder.image != self.image for encoder in self.encoders):
            raise UserError(
                "If one agent observes an image, all must observe images of the same shape. "
                "Set env.images=never, or train only some of the agents with env.team."
            )

    def write(
        self,
        seen: Sequence[Any],
        masks: Sequence[Any] | None,
        out: tuple[np.ndarray, np.ndarray, np.ndarray],
        ended: bool = False,
    ) -> None:
        """Fill obs [N, O], avail [N, A] and alive [N]. An agent that sees None is not in play."""
        obs, avail, alive = out
        obs.fill(0)
        avail[:], alive[:] = self.actions.own, True
        try:
            for i, (one, encoder) in enumerate(zip(seen, self.encoders, strict=True)):
                if one is None:
                    avail[i], alive[i] = self.actions.resting[i], False
                    continue
                encoder.write(
                    one if type(one) is np.ndarray else without_mask(one, encoder), obs[i]
                )
                if masks is not None and masks[i] is not None:
                    self.actions.restrict(i, masks[i], avail[i], ended)
        except Fault as fault:
            raise Fault(str(fault), self.agents[i]) from None

    def encode(
        self, observations: Any, infos: Any = None, masks: Any = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return obs [N, O], avail [N, A] and alive [N] for what `reset` or `step` returned.

        `masks` is what a method such as `action_masks()` gave. Leave out an agent that has left.
        """
        shape = (len(self.agents), self.obs_dim)
        obs = np.zeros(shape, np.uint8 if self.image else np.float32)
        out = obs, self.actions.own.copy(), np.ones(len(obs), bool)
        try:
            seen, found = self._by_agent(observations, infos, masks)
            self.write(seen, found, out)
        except Fault as fault:
            who = f" of {fault.agent}" if fault.agent else ""
            raise UserError(f"Cannot read the observations{who}: {fault}.") from None
        if not np.isfinite(obs).all():
            raise UserError("The observations hold NaN or infinity.")
        return out

    def decode(self, actions: np.ndarray, avail: np.ndarray, alive: np.ndarray) -> Any:
        """Return what `step` takes, for actions [N, ...] and the arrays that `encode` gave."""
        form, keys = self.interface["form"], [agent["key"] for agent in self.interface["agents"]]
        joint = joined(form, keys, self.actions.decode(np.asarray(actions), avail))
        if form == "dict":
            return {key: joint[key] for key, plays in zip(keys, alive, strict=True) if plays}
        return joint

    def _by_agent(self, observations: Any, infos: Any, masks: Any) -> tuple[list[Any], list[Any]]:
        if self.interface["form"] == "single":
            seen, found = [observations], [mask_in(observations, infos)]
            found = [masks] if found[0] is None else found
        else:
            seen, found = [], []
            shared = masks if mask_in(infos) is None else mask_in(infos)
            for agent in self.interface["agents"]:
                seen.append(one := _own(observations, agent))
                mask = mask_in(one, _own(infos, agent))
                found.append(
                    own_mask(shared, agent["key"], agent["place"]) if mask is None else mask
                )
        if all(one is None for one in seen):
            raise Fault(f"there is none for any of {', '.join(self.agents):.200}")
        if self.interface.get("masked") and all(mask is None for mask in found):
            raise Fault("this task masks actions, so give its infos or its masks too")
        return seen, found


def _own(values: Any, agent: Data) -> Any:
    if not isinstance(values, Mapping):
        return entry(values, agent["place"]) if is_many(values) else None
    found = entry(values, agent["key"])
    return values.get(agent["name"]) if found is None else found
