"""Environments x algorithms x seeds x settings, on this machine or a Ray cluster.

The sweep's own process never imports torch: runs are validated and trained by `child` processes.
"""

from marl.sweeps.conduct import sweep

__all__ = ["sweep"]
