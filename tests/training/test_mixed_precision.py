"""What the commands run in bfloat16, with this machine's compiler options, against plain layers in float32."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model import HCN, PaperHead
from hcn_jax.model.backbones.resnet import ResNet
from hcn_jax.model.backbones.speedy import Speedy
from hcn_jax.model.backbones.table1 import Table1
from hcn_jax.training.devices import AXIS, mapped_step, replicate, unreplicate
from hcn_jax.training.features import cached_features
from hcn_jax.training.step import TrainState, train_step

CLASSES = Hierarchy.from_edges((f"leaf {i}", f"group {i // 2}") for i in range(4))
SHALLOW_RESNET = functools.partial(ResNet, depths=(1, 1), width=32)


def relative_error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("backbone", [Table1, SHALLOW_RESNET, functools.partial(Speedy, widths=(32, 64))])
def test_every_gradient_is_near_the_exact_one(backbone):
    """The layers are large enough for XLA to hand them to oneDNN."""
    rng, devices, sgd = np.random.default_rng(0), jax.devices("cpu")[:2], optax.sgd(1.0)
    images, labels = rng.random((2, 16, 24, 24, 3), "f"), rng.integers(3, 7, (2, 16))

    def gradients(**settings):
        network = HCN(backbone(axis_name=AXIS, **settings), PaperHead(CLASSES, 64, dtype=settings["dtype"]))
        start = jax.jit(lambda: TrainState.create(network.init(jax.random.key(0), images[0]), sgd))()
        step = functools.partial(train_step, network=network, optimizer=sgd, axis_name=AXIS)
        state, _ = mapped_step(step, network, devices)(replicate(start, devices), images, labels)
        return jax.tree.leaves(jax.tree.map(np.subtract, jax.device_get(start.params), unreplicate(state.params)))

    # Rounding moves some maxima and ReLUs, and their gradients with them.
    errors = list(map(relative_error, gradients(dtype=jnp.bfloat16, fast=True), gradients(dtype=jnp.float32)))
    assert 0 < max(errors) < 0.4


def test_cached_features_are_as_exact_with_either_layers():
    images = np.random.default_rng(0).integers(0, 256, (5, 64, 64, 3), np.uint8)
    variables = jax.jit(SHALLOW_RESNET().init)(jax.random.key(0), images / 255)
    exact = jax.jit(SHALLOW_RESNET(fast=True).apply)(variables, images / 255)
    cached = cached_features(SHALLOW_RESNET(fast=True, dtype=jnp.bfloat16), variables, images)
    assert 2**-10 < relative_error(np.float32(cached[:]), exact) < 2**-7
