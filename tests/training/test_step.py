"""The pure step on several devices against one. It uses SGD, because Adam and Muon would hide a wrong scale."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from hcn_jax.errors import InputError
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model import HCN, PaperHead
from hcn_jax.model.backbones import build_backbone
from hcn_jax.training.batched import Batched
from hcn_jax.training.devices import AXIS, fast_precision, replicate, training_devices, training_network, unreplicate
from hcn_jax.training.recipes import FastRecipe, fast_optimizer
from hcn_jax.training.step import TrainState, train_step

CLASSES = Hierarchy.from_edges((f"leaf {i}", f"group {i // 2}") for i in range(4))
SGD = optax.sgd(0.1, momentum=0.9)
RNG = np.random.default_rng(0)
BATCH = RNG.random((8, 8, 8, 3), "f"), RNG.integers(3, 7, 8), RNG.uniform(0, 2, 8).astype("f")


@pytest.fixture(autouse=True)
def exact_products():
    with jax.default_matmul_precision("highest"):
        yield


def network(architecture="table1", **fields):
    return HCN(build_backbone(architecture, **fields), PaperHead(CLASSES, 8, axis_name=fields.get("axis_name")))


@pytest.fixture(scope="module")
def state():
    return jax.device_get(jax.jit(lambda: TrainState.create(network().init(jax.random.key(0), BATCH[0]), SGD))())


@pytest.fixture(scope="module")
def on_one_device(state):
    step = jax.jit(functools.partial(train_step, network=network(), optimizer=SGD))
    return step(*jax.device_put((state, *BATCH), jax.devices("cpu")[0]))


def assert_close(found, expected):
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=2e-5), found, expected)


def test_four_devices_equal_one_under_pmap(state, on_one_device):
    devices = jax.devices("cpu")[:4]
    step = functools.partial(train_step, network=network(axis_name=AXIS, fast=True), optimizer=SGD, axis_name=AXIS)
    shards = (x.reshape(4, 2, *x.shape[1:]) for x in BATCH)
    assert_close(unreplicate(jax.pmap(step, AXIS, devices=devices)(replicate(state, devices), *shards)), on_one_device)


@pytest.mark.parametrize("fast", [False, True])
def test_four_devices_equal_one_under_shard_map(state, on_one_device, fast):
    step = functools.partial(train_step, network=network(axis_name=AXIS, fast=fast), optimizer=SGD, axis_name=AXIS)
    mesh = jax.sharding.Mesh(np.array(jax.devices("cpu")[:4]), (AXIS,))
    sharded = jax.shard_map(step, mesh=mesh, in_specs=(jax.P(), *[jax.P(AXIS)] * 3), out_specs=jax.P())
    assert_close(jax.jit(sharded)(state, *BATCH), on_one_device)


def test_mixed_precision_steps_the_same_way_and_keeps_float32(monkeypatch):
    def movement(precision):
        monkeypatch.setenv("HCN_PRECISION", precision)
        mixed = training_network("table1", PaperHead(CLASSES, 8))
        optimizer = fast_optimizer(FastRecipe(), 10, dtype=fast_precision())
        start = jax.jit(lambda: TrainState.create(mixed.init(jax.random.key(0), BATCH[0]), optimizer))()
        step = functools.partial(train_step, network=mixed, optimizer=optimizer, axis_name=AXIS)
        state, terms = jax.jit(jax.vmap(step, (None, 0, 0), axis_name=AXIS))(start, BATCH[0][None], BATCH[1][None])
        assert jax.tree.map(jnp.result_type, state) == jax.tree.map(jnp.result_type, start)
        moved = jax.tree.map(lambda after, before: np.ravel(after[0] - before), state.params, start.params)
        return float(terms["loss"][0]), np.concatenate(jax.tree.leaves(moved))

    (loss, direction), (exact_loss, exact_direction) = movement("bfloat16"), movement("float32")
    assert 0 < abs(loss - exact_loss) < 0.02 * exact_loss
    assert np.corrcoef(direction, exact_direction)[0, 1] > 0.9


def test_an_unknown_precision_is_named(monkeypatch):
    monkeypatch.setenv("HCN_PRECISION", "half")
    with pytest.raises(InputError, match="float32 or bfloat16"):
        fast_precision()


def test_accumulating_equals_one_batch_where_there_is_no_batch_norm():
    head_only = network("features")
    state = jax.jit(lambda: TrainState.create(head_only.init(jax.random.key(0), BATCH[0]), SGD))()
    step = functools.partial(train_step, state, *BATCH, network=head_only, optimizer=SGD)
    assert_close(*jax.jit(lambda: (step(accumulate=4), step()))())


@pytest.mark.parametrize("architecture", ["table1", "nin", "resnet18", "speedy"])
def test_the_step_lowers_for_cuda_and_tpu(architecture):
    mixed, optimizer = network(architecture, dtype=jnp.bfloat16), fast_optimizer(FastRecipe(), 10)
    images, labels = jax.ShapeDtypeStruct((2, 96, 96, 3), "float32"), jax.ShapeDtypeStruct((2,), "int32")
    state = jax.eval_shape(lambda x: TrainState.create(mixed.init(jax.random.key(0), x), optimizer), images)
    step = jax.jit(functools.partial(train_step, network=mixed, optimizer=optimizer))
    exported = jax.export.export(step, platforms=["cuda", "tpu"])(state, images, labels)
    assert "xbf16>" in exported.mlir_module()
    assert all(result.dtype != jnp.bfloat16 for result in exported.out_avals)


@pytest.mark.parametrize("count", [1, 2, 11, 12, 13, 25])
def test_batched_gives_each_image_exactly_one_row(count):
    images = np.arange(count, dtype=np.float32).reshape(-1, 1)
    np.testing.assert_array_equal(Batched(jnp.add, np.float32(0.5), device_batch=3)(images), images + 0.5)


@pytest.mark.cpu
def test_a_large_head_is_copied_to_few_cpu_devices():
    assert [len(training_devices(8, head_size)) for head_size in (10**5, 10**8)] == [4, 2]
