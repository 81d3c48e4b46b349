"""The commands that use a run or an environment without training."""
