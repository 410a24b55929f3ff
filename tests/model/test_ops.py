"""Each tuned layer against the direct one, in values and gradients."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate2d

from hcn_jax.model.ops import direct, tuned
from hcn_jax.model.ops.spectral import transforms


def assert_agree(name, *arguments, **settings):
    def value_and_gradients(ops):
        def layer(x, *rest):
            return ops.restore(getattr(ops, name)(ops.arrange(x), *rest, **settings))

        def both(*arguments):
            y, pull = jax.vjp(layer, *arguments)
            return y, *pull(np.random.default_rng(1).normal(size=y.shape).astype("f"))

        with jax.default_matmul_precision("highest"):
            return jax.jit(both)(*arguments)

    for found, expected in zip(value_and_gradients(tuned), value_and_gradients(direct), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("f")


@pytest.mark.parametrize(
    ("height", "width", "channels", "k"), [(8, 8, 3, 5), (16, 16, 16, 5), (3, 2, 16, 3), (15, 18, 32, 3)]
)
@pytest.mark.parametrize("batch", [2, 4])
def test_convolve(batch, height, width, channels, k):
    assert_agree("convolve", normal(batch, height, width, channels), normal(k, k, channels, 5))


@pytest.mark.parametrize(
    ("channels", "k", "stride", "padded"), [(3, 7, 2, True), (3, 5, 4, False), (16, 3, 2, True), (16, 1, 2, True)]
)
def test_strided_convolve(channels, k, stride, padded):
    assert_agree("convolve", normal(2, 11, 12, channels), normal(k, k, channels, 5), stride=stride, padded=padded)


@pytest.mark.parametrize("name", ["max_pool", "average_pool"])
@pytest.mark.parametrize("size", [(8, 6), (7, 9)])
def test_pooling(name, size):
    assert_agree(name, normal(2, *size, 3))


@pytest.mark.parametrize(("batch", "side", "k"), [(32, 8, 3), (8, 36, 3), (2, 4, 3), (2, 8, 5), (4, 8, 5)])
def test_each_convolution_in_bfloat16_errs_by_a_few_roundings(batch, side, k):
    x, kernel = normal(batch, side, side, 16), normal(k, k, 16, 5)

    def value_and_gradients(ops, dtype):
        y, pull = jax.vjp(lambda x, w: ops.restore(ops.convolve(ops.arrange(x.astype(dtype)), w)), x, kernel)
        return y.astype("f"), *pull(y)

    found, expected = jax.jit(lambda: (value_and_gradients(tuned, "bfloat16"), value_and_gradients(direct, "f")))()
    for ours, exact in zip(found, expected, strict=True):
        assert 0 < np.linalg.norm(ours - exact) < (5 if k == 3 else 4) * 2**-8 * np.linalg.norm(exact)


def test_halve_gives_a_tie_to_one_place():
    gradient = jax.grad(lambda x: tuned.halve(x).sum())(np.float32([[1, 3], [3, 2]]).reshape(2, 2, 1, 1))
    assert gradient.ravel().tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("shape", [(2, 4, 6, 3), (3, 5, 1, 4), (1, 3, 2, 1)])
def test_moments_and_affine(shape):
    def normalised(ops, x, gain, bias):
        mean, square = ops.moments(x)
        return ops.affine(x, gain / square, bias + mean)

    arguments = normal(*shape), *normal(2, shape[-1])
    (y, pull), (exact, exact_pull) = (jax.vjp(functools.partial(normalised, o), *arguments) for o in (tuned, direct))
    for found, expected in zip((y, *pull(y)), (exact, *exact_pull(y)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_winograds_gradient_adds_up_over_the_devices_of_shard_map():
    def gradient(ops, x, kernel):
        return jax.grad(lambda kernel: (ops.convolve(ops.arrange(x), kernel) ** 2).sum())(kernel)

    mesh, arguments = jax.sharding.Mesh(jax.devices("cpu")[:2], ("i",)), (normal(8, 8, 8, 16), normal(3, 3, 16, 5))
    sharded = jax.shard_map(
        functools.partial(gradient, tuned), mesh=mesh, in_specs=(jax.P("i"), jax.P()), out_specs=jax.P()
    )
    with jax.default_matmul_precision("highest"):
        found, expected = jax.jit(sharded)(*arguments), gradient(direct, *arguments)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_halve():
    assert_agree("halve", normal(2, 4, 6, 3))


def test_max_pool_gives_a_tie_to_one_place():
    assert_agree("max_pool", np.round(normal(2, 8, 8, 3)))


def test_pooling_rounds_up_as_caffe_does():
    x = np.arange(16, dtype="f").reshape(1, 4, 4, 1)
    assert direct.max_pool(x).ravel().tolist() == [10, 11, 14, 15]
    assert direct.average_pool(x).ravel().tolist() == pytest.approx([5, 6.5, 11, 12.5])


@given(st.integers(1, 20), st.integers(1, 20), st.sampled_from([1, 3, 5, 7]))
def test_the_transforms_are_a_correlation_at_any_size(height, width, k):
    x, kernel, T = normal(height, width), normal(k, k), transforms(height, width, k)
    spectrum = (T.down @ x).reshape(-1, 2 * width) @ T.across.T
    product = spectrum * (T.kernel @ kernel.ravel()).reshape(spectrum.shape)
    y = T.back_down @ (product @ T.back_across.T).reshape(-1, width)
    np.testing.assert_allclose(y, correlate2d(np.pad(x, k // 2), kernel, "valid"), atol=1e-4)
