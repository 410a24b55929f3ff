"""A model together with how it responds to some images: what the page and the figures are drawn from.

Shapes: Q images, D attributes, A chosen attributes, K images for each, and the (h, w) grid.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hcn_jax.data.dataset import Split
from hcn_jax.explain.patches import strongest
from hcn_jax.report.sheets import TINY
from hcn_jax.training import run
from hcn_jax.training.model import Activations, Model

MAX_IMAGES = 5_000  # More would have to shrink too far to fit in the page. Of tiny ones, twice as many are taken.
_MAP_ENTRIES = 2**25  # How much of the attribute maps is in memory at once.


@dataclass(frozen=True, eq=False)
class Survey:
    """A model, Q labelled images, and its attributes on them."""

    model: Model
    split: Split
    activations: Activations

    @classmethod
    def of(cls, model: Model, split: Split, activations: Activations | None = None) -> "Survey":
        """Applies the model, unless its `activations` are given, to the split or, of a large one, a seeded sample."""
        limit = MAX_IMAGES * (2 if split.images[np.arange(1)].shape[1] <= TINY else 1)
        if len(split) > limit:
            rows = np.sort(np.random.default_rng(0).choice(len(split), limit, replace=False))
            split = split.take(rows)
            if activations is not None:
                activations = Activations(activations.values[rows], activations.peaks[rows], activations.grid)
        return cls(model, split, model.activations(split.images) if activations is None else activations)

    @classmethod
    def load(cls, workdir: str | Path) -> "Survey":
        """A finished run's model on its held-out images."""
        from hcn_jax.training.inputs import reload_dataset

        model = run.load(workdir)
        return cls.of(model, reload_dataset(workdir, model.hierarchy).test)

    @property
    def has_images(self) -> bool:
        """False for a model that was trained on precomputed features."""
        return self.model.architecture != "features"

    @cached_property
    def rows_under(self) -> list[np.ndarray]:
        """For each node, the images labelled with it or with a node below it."""
        found: list[list[int]] = [[] for _ in self.model.hierarchy.names]
        for row, label in enumerate(self.split.labels.tolist()):
            for node in self.model.hierarchy.ancestors[label]:
                found[node].append(row)
        return [np.array(rows, int) for rows in found]

    def strongest(self, attributes: np.ndarray, count: int, node: int = 0) -> np.ndarray:
        """[A, K] the images under `node` where each attribute is largest. K is `count` if there are that many."""
        rows = self.rows_under[node]
        if not len(rows):
            return np.zeros((len(attributes), 0), int)
        return rows[strongest(self.activations.values[np.ix_(rows, attributes)], count)]

    def heatmaps(self, attributes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[A, K, h, w] the maps of `attributes` [A], each on its own images `rows` [A, K]."""
        model, inputs, (h, w) = self.model, self.split.images, self.activations.grid
        if model.config.frozen:  # Then the features are on disk, and only the head has to run.
            inputs, head = model.feature_maps(inputs), model.variables["params"]["head"]
            model = replace(model, architecture="features", variables={"params": {"head": head}})
        distinct, position = np.unique(rows, return_inverse=True)
        found = np.zeros((*rows.shape, h, w), np.float32)
        step = min(max(_MAP_ENTRIES // (h * w * model.num_attributes), 8), 512)
        for start in range(0, len(distinct), step):
            maps = model.attribute_maps(inputs[distinct[start : start + step]])
            a, k = np.nonzero((position >= start) & (position < start + step))
            found[a, k] = maps[position[a, k] - start, :, :, attributes[a]]
        return found
