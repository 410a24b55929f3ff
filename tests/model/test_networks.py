"""The paper's networks against its tables and against plain Flax."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model import HCN, PaperHead
from hcn_jax.model.backbones import build_backbone
from hcn_jax.model.ops import direct

CLASSES = Hierarchy.from_edges((f"leaf {i}", f"group {i // 5}") for i in range(100))


def random_variables(module, *arguments):
    """Every value random, so that BatchNorm has negative scales too."""
    rng, shapes = np.random.default_rng(0), jax.eval_shape(module.init, jax.random.key(0), *arguments)

    def draw(path, leaf):
        values = rng.normal(size=leaf.shape).astype("f") / np.sqrt(np.prod(leaf.shape[:-1]), dtype="f")
        return np.abs(values) + 0.5 if path[-1].key == "var" else values

    return jax.tree.map_with_path(draw, shapes)


def layer_shapes(architecture, size, attributes, monkeypatch):
    """The (input, output) shapes of each pooling, then the attribute maps' and the scores'."""
    poolings = []

    def recorded(pool, x):
        poolings.append((pool.__name__, x.shape[1:], pool(x).shape[1:]))
        return pool(x)

    for pool in (direct.max_pool, direct.average_pool):
        monkeypatch.setattr(direct, pool.__name__, functools.partial(recorded, pool))
    network, images = HCN(build_backbone(architecture), PaperHead(CLASSES, attributes)), jnp.zeros((1, size, size, 3))
    scores, variables = jax.eval_shape(network.init_with_output, jax.random.key(0), images)
    maps = jax.eval_shape(lambda v: network.apply(v, images, method=HCN.attribute_maps), variables)
    kernels = [leaf.shape for leaf in jax.tree.leaves(variables["params"]["backbone"]) if leaf.ndim == 4]
    return poolings[:3], sorted(kernels), maps.shape[1:], scores.shape[1:]


def test_table_1(monkeypatch):
    poolings, kernels, maps, scores = layer_shapes("table1", 32, 512, monkeypatch)
    assert poolings == [
        ("max_pool", (32, 32, 64), (16, 16, 64)),
        ("average_pool", (16, 16, 64), (8, 8, 64)),
        ("average_pool", (8, 8, 64), (4, 4, 64)),
    ]
    assert kernels == [(5, 5, 3, 64), (5, 5, 64, 64), (5, 5, 64, 64)]
    assert (maps, scores) == ((4, 4, 512), (121,))


def test_table_2(monkeypatch):
    poolings, kernels, maps, _ = layer_shapes("nin", 224, 6144, monkeypatch)
    assert poolings == [
        ("max_pool", (54, 54, 96), (27, 27, 96)),
        ("max_pool", (27, 27, 256), (13, 13, 256)),
        ("max_pool", (13, 13, 384), (6, 6, 384)),
    ]
    wide = [(3, 3, 256, 384), (3, 3, 384, 1024), (5, 5, 96, 256), (11, 11, 3, 96)]
    assert kernels == [(1, 1, width, width) for width in (96, 96, 256, 256, 384, 384)] + wide
    assert maps == (6, 6, 6144)


def plain_table_1(variables, images, train):
    x, statistics = (images - 0.48) / 0.27, {}
    for name in ("Block_0", "Block_1", "Block_2"):
        params = variables["params"][name]
        x = nn.Conv(64, (5, 5), use_bias=False).apply({"params": {"kernel": params["kernel"]}}, x)
        norm = {"params": params["norm"], "batch_stats": variables["batch_stats"][name]["norm"]}
        x, changed = nn.BatchNorm(not train, momentum=0.9).apply(norm, x, mutable="batch_stats")
        statistics[name] = {"norm": changed["batch_stats"]}
        window = nn.relu(x), (3, 3), (2, 2), "SAME"
        x = nn.max_pool(*window) if name == "Block_0" else nn.avg_pool(*window, count_include_pad=False)
    return x, {"batch_stats": statistics}


def assert_same_values_and_gradients(found, expected, variables):
    def results(apply):
        def total(params):
            features, statistics = apply({**variables, "params": params})
            return jnp.sin(features).sum(), (features, statistics)

        with jax.default_matmul_precision("highest"):
            return jax.tree.leaves(jax.jit(jax.grad(total, has_aux=True))(variables["params"]))

    for one, other in zip(results(found), results(expected), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3 * np.abs(other).max())


@pytest.mark.parametrize(("fast", "train"), [(False, True), (True, True), (True, False)])
def test_table_1_equals_plain_flax(fast, train):
    images, backbone = np.random.default_rng(1).random((3, 16, 16, 3), "f"), build_backbone("table1", fast=fast)
    assert_same_values_and_gradients(
        lambda variables: backbone.apply(variables, images, train, mutable="batch_stats"),
        lambda variables: plain_table_1(variables, images, train),
        random_variables(backbone, images),
    )


@pytest.mark.parametrize(("architecture", "size"), [("nin", 75), ("speedy", 16)])
def test_fast_networks_equal_their_direct_forms(architecture, size):
    images = np.random.default_rng(1).random((2, size, size, 3), "f")

    def applied(fast):
        return lambda variables: build_backbone(architecture, fast=fast).apply(variables, images, mutable="batch_stats")

    variables = random_variables(build_backbone(architecture), images)
    assert_same_values_and_gradients(applied(True), applied(False), variables)


def test_the_default_network_has_forward_derivatives_that_equal_the_reverse_ones():
    network = HCN(build_backbone("table1"), PaperHead(CLASSES, 8))
    images, tangent = np.random.default_rng(1).random((2, 2, 8, 8, 3), "f")
    variables = random_variables(network, images)

    def loss(images):
        return network.apply(variables, images, jnp.array([30, 40]), method=HCN.loss, mutable="batch_stats")[0][0]

    with jax.default_matmul_precision("highest"):
        forward, gradient = jax.jit(lambda x: (jax.jvp(loss, (x,), (tangent,))[1], jax.grad(loss)(x)))(images)
    assert forward == pytest.approx(np.vdot(gradient, tangent), rel=1e-3)
