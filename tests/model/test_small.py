import jax
import numpy as np

from hcn_jax.model.backbones.small import Small


def test_a_cell_sees_only_the_sixteen_pixels_around_its_centre():
    images = np.random.default_rng(0).random((1, 64, 64, 3), np.float32)

    @jax.jit
    def influence(images):
        variables = Small().init(jax.random.key(0), images, False)
        return jax.grad(lambda images: Small().apply(variables, images, False)[0, 2, 5].sum())(images)

    rows, columns = np.nonzero(np.abs(influence(images)).sum((0, 3)))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (12, 27, 36, 51)
