"""Stop a stalled run: marl train ... --set callbacks.stall=py:examples/early_stopping.py:Stall"""

import marl


class StallConfig(marl.Config):
    patience: int = 10
    """Evaluations in a row without a better return."""


class Stall(marl.Callback):
    def __init__(self, config: StallConfig):
        self.patience, self.best, self.waited = config.patience, None, 0

    def on_evaluation(self, run, row):
        if self.best is None or row["eval_return"] > self.best:
            self.best, self.waited = row["eval_return"], 0
        else:
            self.waited += 1
        if self.waited >= self.patience:
            run.stop()

    def state_dict(self):
        return {"best": self.best, "waited": self.waited}

    def load_state_dict(self, state):
        self.best, self.waited = state["best"], state["waited"]
