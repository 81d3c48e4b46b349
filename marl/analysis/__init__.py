"""Reading curves, statistics and figures. Nothing here imports torch."""
