"""The input statistics that published weights expect."""

import jax
import numpy as np

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def standardize(images: jax.Array, statistics: tuple[tuple[float, ...], ...] = IMAGENET) -> jax.Array:
    """Images [B, S, S, 3] in [0, 1], less the channels' means and over their deviations."""
    mean, deviation = np.float32(statistics).reshape(2, 1, 1, 1, 3)
    return (images - mean) / deviation
