import jax
import numpy as np
import pytest

from hcn_jax.model.ops import direct, tuned
from hcn_jax.model.ops.winograd import winograd_convolve


@pytest.mark.parametrize("height, width", [(1, 1), (7, 10), (8, 8), (6, 5), (12, 11)])
def test_values_and_gradients_equal_the_direct_convolution(height, width):
    rng = np.random.default_rng(0)
    shapes = (2, height, width, 3), (3, 3, 3, 5), (2, height, width, 5)
    x, kernel, cotangent = (rng.standard_normal(shape, np.float32) for shape in shapes)

    def results(convolve):
        y, backward = jax.vjp(convolve, x, kernel)
        return y, *backward(cotangent)

    found = jax.jit(lambda: results(lambda x, kernel: tuned.restore(winograd_convolve(tuned.arrange(x), kernel))))()
    for one, other in zip(found, jax.jit(lambda: results(direct.convolve))()):
        np.testing.assert_allclose(one, other, atol=2e-4)
