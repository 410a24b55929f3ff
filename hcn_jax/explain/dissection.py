"""Network Dissection (Bau et al., 2017): which attributes detect a concept that people have labelled."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from hcn_jax.data.broden import Broden

TOP_SHARE = 0.005  # An attribute is on where it exceeds all but this share of its values.
LEAST_IOU = 0.04
_BATCH, _THRESHOLD_IMAGES = 64, 2048


class Detector(NamedTuple):
    attribute: int
    concept: str
    category: str
    iou: float


def dissect(attribute_maps: Callable[[np.ndarray], np.ndarray], broden: Broden) -> list[Detector]:
    """The attributes whose on-pixels overlap a concept's by more than `LEAST_IOU`, each with its best concept.

    Args:
        attribute_maps: Gives the maps [B, h, w, D] of the images at some rows of `broden`.
        broden: The labels. An image counts for a concept only if it is labelled in that concept's category.
    """
    everything = np.arange(len(broden.index.rows))
    sample = attribute_maps(np.sort(np.random.default_rng(0).permutation(everything)[:_THRESHOLD_IMAGES]))
    thresholds = np.quantile(sample, 1 - TOP_SHARE, axis=(0, 1, 2))
    count = max(broden.concepts) + 1
    categories = np.array([broden.concepts.get(number, ("", ""))[1] for number in range(count)])
    both, on, labelled = np.zeros((len(thresholds), count)), np.zeros((len(thresholds), count)), np.zeros(count)

    for rows in np.array_split(everything, -(-len(everything) // _BATCH)):
        for row, maps in zip(rows, attribute_maps(rows)):
            if not (labels := broden.labels(int(row))):
                continue
            layers = np.concatenate(list(labels.values()))
            present = np.setdiff1d(layers, 0)
            masks = (layers[:, None] == present[None, :, None, None]).any(0)
            labelled[present] += masks.sum((1, 2))
            counted = np.isin(categories, [*labels, *categories[present]])
            for attribute in np.flatnonzero(maps.max((0, 1)) > thresholds):
                enlarged = Image.fromarray(maps[..., attribute]).resize(layers.shape[:0:-1], Image.Resampling.BILINEAR)
                active = np.asarray(enlarged) > thresholds[attribute]
                both[attribute, present] += masks[:, active].sum(1)
                on[attribute, counted] += active.sum()

    iou = both / np.maximum(on + labelled - both, 1)
    best = zip(iou.argmax(1).tolist(), iou.max(1).tolist())
    return [Detector(d, *broden.concepts[number], score) for d, (number, score) in enumerate(best) if score > LEAST_IOU]
