"""Refusing, before a run starts, a learned model that could not serve it."""

from marl.algorithms.off_policy import OffPolicy
from marl.common.errors import UserError
from marl.networks.models.dynamics import stage_sizes
from marl.networks.models.steps import Layout
from marl.runs.plan import Plan

MAX_WEIGHTS = 50_000_000


def check_model(plan: Plan) -> None:
    if (model := plan.run.model) is None:
        return
    asked, learner = f"model={model.name}", plan.recipe.build
    if not (isinstance(learner, type) and issubclass(learner, OffPolicy)):
        raise UserError(
            f"{asked} learns from replay, and {plan.alg} keeps none. Use an off-policy algorithm, "
            "such as qmix or maddpg."
        )
    if plan.dataset:
        raise UserError(
            f"{asked} cannot be used with a dataset: a policy that never plays would exploit the "
            "model's errors unchecked. Fine-tune with the model afterwards, with --init-from."
        )
    if plan.spec.image:
        raise UserError(f"{asked} predicts vectors, and this task's observations are images.")
    widths = sum(inputs + 2 * outputs for inputs, outputs in stage_sizes(Layout(plan.spec)))
    networks = getattr(model, "members", 3)  # a GAN has three
    weights = networks * model.hidden * (widths + 3 * model.hidden * (model.layers - 1))
    if weights > MAX_WEIGHTS:
        raise UserError(
            f"{asked} would have about {weights / 1e6:,.0f} million weights, and the limit is "
            f"{MAX_WEIGHTS // 10**6}. Set a smaller model.hidden."
        )
