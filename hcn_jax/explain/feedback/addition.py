"""Learning new attribute filters from images that are labelled only with whether they show the attribute.

An attribute is its filter's largest response, so its loss depends on one place in each image. With those places
fixed, the loss is the attributes paper's convex objective (4). So the two alternate: find the places, then solve.

Shapes: Q images, S places, C channels, M new attributes, R labels.
"""

from collections.abc import Iterator

import numpy as np

from hcn_jax.data.dataset import Images
from hcn_jax.sparsity import lambda_max, solve
from hcn_jax.training.criteria.mining import Whitening, read_patches

ROUNDS = 4
RIDGE = 0.1  # One attribute's lambda, for each channel.
SPARSITY = 0.05  # Several attributes' lambda, as a share of the one at which all weights vanish.
MARGIN = 3.0  # The mean logit of the images with an attribute, and minus that of those without.


def learn_filters(
    features: Images, labels: np.ndarray, groups: np.ndarray, whitening: Whitening
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel [C, M] and bias [M] of filters whose largest response is the logit that an attribute is present.

    One attribute gets a ridge penalty. Several get (4)'s, so that those of a group share whitened channels.

    Args:
        features: The examples' feature maps [Q, h, w, C].
        labels: [Q, M] 1, 0, or NaN where unknown. Each attribute needs both a 1 and a 0.
        groups: [M] each attribute's group.
        whitening: Of the feature maps at large.
    """
    image, attribute = np.nonzero(~np.isnan(labels))
    present = labels[image, attribute] == 1
    own = np.eye(labels.shape[1], dtype=bool)[attribute]  # [R, M]
    with_it, without = (side / side.sum(0) for side in (own & present[:, None], own & ~present[:, None]))
    balance = (with_it + without).sum(1) * own.sum(0)[attribute] / 2

    def batches() -> Iterator[np.ndarray]:
        for rows in np.array_split(np.arange(len(labels)), -(-len(labels) // 32)):
            yield read_patches(features, rows) - whitening.mean

    def peak_patches(filters: np.ndarray) -> np.ndarray:
        """[R, C] for each label, the whitened patch at which its attribute's filter peaks in its image."""
        kernel = whitening.matrix @ filters
        found = [np.take_along_axis(x, (x @ kernel).argmax(1)[..., None], 1) for x in batches()]
        return np.concatenate(found)[image, attribute] @ whitening.matrix

    pooled = np.concatenate([x.mean(1) for x in batches()]) @ whitening.matrix
    filters = pooled[image].T @ (with_it - without)
    # An image without the attribute lacks it everywhere, so its peaks of earlier rounds stay as further negatives.
    X = np.zeros((ROUNDS, len(image), len(filters)), np.float32)
    Y = np.tile(np.where(own, present[:, None], np.nan), (ROUNDS, 1))
    for done in range(ROUNDS):
        X[done] = peak_patches(filters)
        shares = np.zeros(X.shape[:2])
        shares[: done + 1, ~present], shares[done, present] = 1 / (done + 1), 1
        problem, weights = (X.reshape(len(Y), -1), Y, groups), (shares * balance).ravel()
        alone = len(groups) == 1
        lam = RIDGE * len(filters) if alone else SPARSITY * lambda_max(*problem, sample_weight=weights)
        filters = solve(*problem, lam, sample_weight=weights, ridge=alone, tol=1e-3).weights

    responses = (peak_patches(filters) * filters.T[attribute]).sum(1)
    high, low = responses @ with_it, responses @ without
    scale = 2 * MARGIN / np.where(high > low, high - low, np.inf)
    kernel = whitening.matrix @ (filters * scale)
    return kernel.astype(np.float32), (-scale * (high + low) / 2 - whitening.mean @ kernel).astype(np.float32)
