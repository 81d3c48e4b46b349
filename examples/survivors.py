"""Log a statistic: marl train ... --set callbacks.alive=py:examples/survivors.py:Survivors"""

import marl


class Survivors(marl.Callback):
    """Adds the column `alive_share`: how much of the team is alive in an average training step."""

    def on_rollout(self, run, episodes, metrics):
        run.log("alive_share", episodes.alive[:, :-1][episodes.valid].mean())
