"""Choosing a run's `Source` from its settings."""

from marl.algorithms.base import Algorithm
from marl.algorithms.off_policy import OffPolicy
from marl.runs.plan import Plan
from marl.training.collect import Collector
from marl.training.dyna import Dyna
from marl.training.recorded import Recorded
from marl.training.sources import Playing, Source


def make_source(plan: Plan, algorithm: Algorithm, collector: Collector) -> Source:
    """Call it just after `plan.make_algorithm`, so that any weights follow from the run's seed."""
    if plan.dataset:
        assert isinstance(algorithm, OffPolicy)
        return Recorded(plan.run, algorithm, collector, plan.dataset)
    if plan.run.model:
        assert isinstance(algorithm, OffPolicy)
        return Dyna(plan.run, algorithm, collector)
    return Playing(plan.run, algorithm, collector)
