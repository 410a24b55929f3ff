"""How well the two streams agree: the directions of images' attributes and of prototypes (section 4.5)."""

import numpy as np


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def cosine_distances(attributes: np.ndarray, classes: np.ndarray, prototypes: np.ndarray) -> dict[str, float]:
    """Table 6's mean distances from images [Q, D], whose `classes` [Q] index the leaves' prototypes [L, D].

    >>> found = cosine_distances(np.array([[1.0, 0], [0, 2]]), np.array([0, 0]), np.array([[3.0, 0], [-1, 0]]))
    >>> found
    {'Image-SC': 1.0, 'Proto-SC': 0.5, 'Proto-1NN': 0.5, 'Proto-2NN': 1.5, 'Proto-all': 1.0}
    """
    a = _unit(attributes)
    distances = 1 - a @ _unit(prototypes).T
    totals, sizes = np.zeros(prototypes.shape), np.bincount(classes)
    np.add.at(totals, classes, a)  # A total's square is the sum of its images' products, each with itself too.
    nearest = np.sort(distances, 1)[:, :5].mean(0)
    return {
        "Image-SC": float(1 - ((totals**2).sum() - (a**2).sum(dtype=float)) / (sizes * (sizes - 1)).sum()),
        "Proto-SC": float(distances[np.arange(len(a)), classes].mean()),
        **{f"Proto-{rank}NN": float(distance) for rank, distance in enumerate(nearest, 1)},
        "Proto-all": float(distances.mean()),
    }


def plane_angles(vectors: np.ndarray) -> np.ndarray:
    """Figure 11: the angle [Q] of each vector [Q, D] in the plane of the unit vectors' two principal components."""
    centred = _unit(vectors) - _unit(vectors).mean(0)
    x, y = np.linalg.svd(centred, full_matrices=False)[2][:2] @ centred.T
    return np.arctan2(y, x)
