"""The settings of the agents' network."""

from typing import Any, Literal

from pydantic import Field

from marl.common.settings import Config


class NetworkConfig(Config):
    agent: dict[str, Any] | None = Field(
        None, description="Another agent network than the built-in one: its `name` and settings."
    )
    hidden: int = Field(64, gt=0, le=4096, description="Width of the agent network.")
    layers: int = Field(1, gt=0, le=16, description="Feed-forward layers before the GRU or head.")
    recurrent: bool = Field(True, description="Give agents a GRU.")
    layer_norm: bool = Field(False, description="Normalise each feed-forward layer.")
    standardise: bool = Field(
        False,
        description="Centre and shrink observations and mixers' states, by the first rollout.",
    )
    image_encoder: Literal["small", "nature"] = Field(
        default="small", description="The convolutions for pictures: a few cheap ones, or DQN's."
    )
    bfloat16: bool = Field(
        default=False,
        description="Train DQN's large layers in 16 bits, on a CPU that is faster at them.",
    )
    dueling: bool = Field(
        default=False,
        description="Learn what the actions' values share apart from how they differ.",
    )
    sharing: Literal["all", "role", "none"] = Field(
        "all", description="Which agents share weights: all, those of one role, or none."
    )
    previous_action: bool = Field(True, description="Show each agent its previous action.")
    teammate_actions: bool = Field(
        False, description="In battles, also show it those of the teammates that it can see."
    )
    agent_id: bool = Field(True, description="Show each agent its own number, as a one-hot.")
    score_targets: bool = Field(
        False, description="Score each enemy from its own features, with weights shared by all."
    )
    sort_units: bool = Field(
        False, description="Show enemies and teammates from nearest to farthest, not by slot."
    )

    def network_settings(self) -> "NetworkConfig":
        """Return these settings alone, without a subclass's."""
        return NetworkConfig(**{name: getattr(self, name) for name in NetworkConfig.model_fields})


STANDARD_AGENT_SETTINGS = frozenset(NetworkConfig.model_fields) - {"agent", "standardise"}
"""Those that no other agent reads."""
