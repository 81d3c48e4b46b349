"""Choosing a run's `Source` from its settings."""

from marl.algorithms.base import Algorithm
from marl.runs.plan import Plan
from marl.training.collect import Collector
from marl.training.sources import Playing, Source


def make_source(plan: Plan, algorithm: Algorithm, collector: Collector) -> Source:
    """Call it just after `plan.make_algorithm`, so that any weights follow from the run's seed."""
    return Playing(plan.run, algorithm, collector)
