"""One step of training, as a pure function."""

from typing import Any, NamedTuple

import jax
import optax
from jax import Array

from hcn_jax.model.losses import Terms
from hcn_jax.model.network import HCN


class TrainState(NamedTuple):
    params: Any
    batch_stats: Any
    optimizer_state: optax.OptState

    @classmethod
    def create(cls, variables: dict[str, Any], optimizer: optax.GradientTransformation) -> "TrainState":
        return cls(variables["params"], variables.get("batch_stats", {}), optimizer.init(variables["params"]))

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, "batch_stats": self.batch_stats}


def train_step(
    state: TrainState,
    images: Array,
    labels: Array,
    example_weights: Array | None = None,
    *,
    network: HCN,
    optimizer: optax.GradientTransformation,
    axis_name: str | None = None,
    accumulate: int = 1,
) -> tuple[TrainState, Terms]:
    """Updates the state with one batch. It works alone, and under `jax.pmap` or `jax.shard_map` over `axis_name`.

    Args:
        state: The parameters, BatchNorm's statistics and the optimizer's state, equal on all devices.
        images: [B, S, S, 3] in [0, 1], this device's share of the batch.
        labels: [B] their nodes.
        example_weights: [B] a factor on each image's loss.
        network: Give its backbone the same `axis_name`, to synchronise BatchNorm.
        optimizer: Any optax transformation.
        axis_name: The mapped axis, if there is one.
        accumulate: Differentiate the batch in this many parts, to save memory. BatchNorm sees one part at a time.

    Returns:
        The new state, and the whole batch's "loss" and terms.
    """

    def mean_over_devices(tree: Any) -> Any:
        return tree if axis_name is None else jax.lax.pmean(tree, axis_name)

    def loss(params: Any, batch_stats: Any, batch: Any) -> tuple[Array, Any]:
        variables = {"params": params, "batch_stats": batch_stats}
        (total, terms), changed = network.apply(variables, *batch, method=HCN.loss, mutable=["batch_stats"])
        # Averaging the gradients alone would be right under pmap, but too large by the device count under shard_map.
        terms = mean_over_devices({"loss": total, **terms})
        return terms["loss"], (changed["batch_stats"], terms)

    def differentiate(batch_stats: Any, batch: Any) -> tuple[Any, Any]:
        gradients, (batch_stats, terms) = jax.grad(loss, has_aux=True)(state.params, batch_stats, batch)
        return batch_stats, (gradients, terms)

    batch = images, labels, example_weights
    if accumulate == 1:
        batch_stats, (gradients, terms) = differentiate(state.batch_stats, batch)
    else:
        # Interleaved, so that a part holds the same examples on any number of devices.
        parts = jax.tree.map(lambda x: x.reshape(-1, accumulate, *x.shape[1:]).swapaxes(0, 1), batch)

        def add_part(carry: Any, part: Any) -> tuple[Any, Terms]:
            batch_stats, (gradients, terms) = differentiate(carry[0], part)
            return (batch_stats, optax.tree.add_scale(carry[1], 1 / accumulate, gradients)), terms

        start = state.batch_stats, optax.tree.zeros_like(state.params)
        unroll = jax.default_backend() == "cpu"  # Where a convolution inside a loop is many times slower.
        (batch_stats, gradients), terms = jax.lax.scan(add_part, start, parts, unroll=unroll)
        terms = {name: values.mean() for name, values in terms.items()}
    updates, optimizer_state = optimizer.update(mean_over_devices(gradients), state.optimizer_state, state.params)
    return TrainState(optax.apply_updates(state.params, updates), batch_stats, optimizer_state), terms
