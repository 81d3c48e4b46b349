"""A rollout's decisions, as the current policy sees them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from marl.data.batch import Batch, Rows
from marl.rl.distributions import Distribution


@dataclass
class Decisions:
    """The R steps of living agents in a batch. A static one keeps further rows, so use `mean`."""

    batch: Batch
    rows: Rows
    distribution: Distribution
    policy: Tensor  # [R, P], as `Distribution.describe` gives
    avail: Tensor  # bool [R, A]
    log_prob: Tensor  # [R], of the action taken
    entropy: Tensor  # [R]

    @classmethod
    def of(
        cls, batch: Batch, distribution: Distribution, outputs: Tensor, agent: int | None
    ) -> "Decisions":
        """Those of one `agent`, or of all, given outputs [F, N, A]."""
        rows = batch.decisions() if agent is None else _rows_of(batch, agent)
        columns = (distribution.describe(outputs), batch.avail, batch.actions)
        policy, avail, actions = (rows.pick(column.flatten(0, 1)) for column in columns)
        log_prob, entropy = distribution.assess(policy, avail, actions)
        return cls(batch, rows, distribution, policy, avail, rows.finite(log_prob), entropy)

    @property
    def log_ratio(self) -> Tensor:
        """[R]: log pi - log pi_old of the action taken, where pi_old played the rollout."""
        return self.log_prob - self._stored("log_prob")

    @property
    def advantage(self) -> Tensor:
        """[R]."""
        return self._stored("advantage")

    def kl_from(self, old: "Decisions") -> Tensor:
        """[R]: KL(old || this), for the same decisions under other weights."""
        return self.distribution.kl(old.policy.detach(), self.policy, self.avail)

    def mean(self, values: Tensor) -> Tensor:
        """Average values [R]."""
        return self.rows.mean(values)

    def spread(self, values: Tensor) -> Tensor:
        """Lay values [R] out as [F, N], with zeros elsewhere."""
        return self.rows.place(values, self.batch.alive.numel()).view(self.batch.alive.shape)

    def _stored(self, name: str) -> Tensor:
        return self.rows.finite(self.rows.pick(self.batch.extra[name].flatten()))


def _rows_of(batch: Batch, agent: int) -> Rows:
    team, n_agents = batch.decisions(), batch.alive.shape[1]
    if team.mask is not None:
        places = torch.arange(len(team.mask), device=team.mask.device)
        return Rows(mask=team.mask & (places % n_agents == agent))
    assert team.index is not None
    return Rows(index=team.index[team.index % n_agents == agent])
