"""A class's score for one image, taken apart into the terms that it is the sum of."""

from typing import NamedTuple

import numpy as np

from hcn_jax.explain.criteria import attribute_title
from hcn_jax.explain.patches import Grid, peak_boxes
from hcn_jax.training.model import Model


class Evidence(NamedTuple):
    """One term of a score.

    Attributes:
        node: The class whose criteria hold the attribute: the scored class or, for the criteria head, an ancestor.
        attribute: Its column in M.
        name: "#12" without a name, "spots" with one, and "spots*" where the name is model-labelled.
        contribution: Its strength in this image times its weight.
        box: (left, top, right, bottom) around its peak, in the pixels of the upright original.
    """

    node: str
    attribute: int
    name: str
    contribution: float
    box: tuple[int, int, int, int]


def score_terms(model: Model, values: np.ndarray, node: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes, attributes and contributions, largest first, that with the bias make up a node's score.

    For the criteria head these are a[d] * M[j, d] for the node and each ancestor j; for the paper head,
    a[d] * W[d, node]. `values` is one image's a, [D].
    """
    if model.config.head == "criteria":
        holders = np.array(model.hierarchy.ancestors[node])
        weights = model.criteria[holders]
    else:
        holders, weights = np.array([node]), model.weights.T[[node]]
    rows, attributes = np.nonzero(weights)
    contributions = values[attributes].astype(float) * weights[rows, attributes]
    order = np.argsort(-contributions, kind="stable")
    return holders[rows[order]], attributes[order], contributions[order]


def evidence(
    model: Model, values: np.ndarray, peaks: np.ndarray, grid: Grid, node: int, size: tuple[int, int]
) -> list[Evidence]:
    """`score_terms` with names and boxes, for an image of `size` (width, height) with its `peaks` [D]."""
    holders, attributes, contributions = score_terms(model, values, node)
    boxes = peak_boxes(peaks[attributes], grid, *size)
    return [
        Evidence(model.hierarchy.names[holder], attribute, attribute_title(model, attribute), contribution, tuple(box))
        for holder, attribute, contribution, box in zip(
            *(x.tolist() for x in (holders, attributes, contributions, boxes))
        )
    ]
