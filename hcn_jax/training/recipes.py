"""Optimizers and their schedules."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import DTypeLike

from hcn_jax.training.config import Config
from hcn_jax.training.devices import AXIS, fast_precision
from hcn_jax.training.muon import muon


class FastRecipe(NamedTuple):
    """Muon for kernels and Adam for the rest, at rates that rise, hold, and fall linearly to zero."""

    kernel_rate: float = 0.075
    kernel_decay: float = 0.025
    attribute_rate: float = 0.04
    momentum: float = 0.88
    classifier_rate: float = 0.01
    classifier_decay: float = 0.3
    vector_rate: float = 0.018
    warmup: float = 0.03  # Fractions of the run.
    cooldown: float = 0.7


RECIPES: dict[str, FastRecipe] = {
    "small": FastRecipe(0.08, 0.05, 0.08, 0.85, 0.006, 0.1, 0.02),
    "speedy": FastRecipe(0.25, 0.03, 0.11, 0.73, 0.0055, 0.08, 0.015, warmup=0.015, cooldown=0.8),
    "nin": FastRecipe(0.02, 0.05, 0.01, classifier_rate=0.001, vector_rate=0.001),
    "resnet18": FastRecipe(0.04, 0.05, 0.02, classifier_rate=0.001, vector_rate=0.005),
    "features": FastRecipe(attribute_rate=0.03, classifier_rate=0.003, vector_rate=0.003),
}


def optimizer(config: Config, architecture: str, steps: int) -> optax.GradientTransformation:
    """The optimizer of the configured recipe, for parts that start at random. Its kernels' steps run over `AXIS`."""
    if config.recipe == "paper":
        return paper_optimizer(steps, config.rate_scale)
    recipe = RECIPES.get(architecture, FastRecipe())
    return fast_optimizer(recipe, steps, config.rate_scale, fast_precision(), AXIS)


def finetuning_optimizer(config: Config, architecture: str, steps: int) -> optax.GradientTransformation:
    """For a last stage on everything: gentle Adam for pretrained weights, and the fast recipe for our own."""
    if not config.pretrained:
        recipe = RECIPES.get(architecture, FastRecipe())._replace(classifier_rate=0.02, classifier_decay=0.0)
        return fast_optimizer(recipe, steps, config.rate_scale / 2, fast_precision(), AXIS)

    def adam(rate: float) -> optax.GradientTransformation:
        return optax.adam(trapezoid(config.rate_scale * rate, steps, 0.1, 0.9))

    parts = {"backbone": adam(1e-5 if architecture.startswith("dinov2") else 1e-4), "head": adam(1e-4)}
    return optax.multi_transform(parts, {name: name for name in parts})


def trapezoid(peak: float, steps: int, warmup: float, cooldown: float) -> optax.Schedule:
    """Rises to `peak` over the fraction `warmup` of `steps`, and falls to zero over the last fraction `cooldown`."""

    def rate(step: Any) -> jax.Array:
        done = (step + 0.5) / steps
        return peak * jnp.clip(jnp.minimum(done / warmup, (1 - done) / cooldown), 0, 1)

    return rate


def fast_optimizer(
    recipe: FastRecipe, steps: int, scale: float = 1.0, dtype: DTypeLike = jnp.float32, axis_name: str | None = None
) -> optax.GradientTransformation:
    """The optimizer of an `HCN`'s parameters, with every rate multiplied by `scale`.

    Muon computes in `dtype`, and the devices of the mapped axis `axis_name` share its work.
    """

    def descent(direction: optax.GradientTransformation, rate: float, decay: float) -> optax.GradientTransformation:
        schedule = trapezoid(scale * rate, steps, recipe.warmup, recipe.cooldown)
        return optax.chain(direction, optax.add_decayed_weights(decay), optax.scale_by_learning_rate(schedule))

    def kind(path: jax.tree_util.KeyPath, parameter: jax.Array) -> str:
        names = [entry.key for entry in path]
        if parameter.ndim < 2:
            return "vector"
        if names[-1] != "kernel":
            return "classifier"
        return "attribute" if names[0] == "head" else "kernel"

    orthogonal, adam = muon(recipe.momentum, dtype, axis_name), optax.scale_by_adam(b2=0.99)
    return optax.multi_transform(
        {
            "kernel": descent(orthogonal, recipe.kernel_rate, recipe.kernel_decay),
            "attribute": descent(orthogonal, recipe.attribute_rate, recipe.kernel_decay),
            "classifier": descent(adam, recipe.classifier_rate, recipe.classifier_decay),
            "vector": descent(adam, recipe.vector_rate, 0.0),
        },
        lambda params: jax.tree.map_with_path(kind, params),
    )


def paper_optimizer(steps: int, scale: float = 1.0) -> optax.GradientTransformation:
    """SGD with momentum 0.9. The paper gives no rate, schedule or weight decay; these suit Table 1's network."""
    return optax.chain(optax.add_decayed_weights(1e-3), optax.sgd(trapezoid(scale * 0.2, steps, 0.2, 0.8), 0.9))
