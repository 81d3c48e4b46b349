"""Q-learning with value decomposition."""
