"""What every source of labelled images is read into."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from hcn_jax.hierarchy import Hierarchy


class Images(Protocol):
    """Q square RGB images of one size, read on demand. A uint8 array [Q, S, S, 3] is one."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        """The images at these integer positions, uint8 [B, S, S, 3]."""
        ...


@dataclass(frozen=True)
class Rows:
    """Some of the images of another source, still read on demand."""

    source: Images
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return self.source[self.rows[rows]]


@dataclass(frozen=True)
class Split:
    """Q labelled images.

    Attributes:
        images: The images, or in their place precomputed float feature maps [Q, h, w, C].
        labels: [Q] each image's node in the hierarchy; an inner node where the leaf is not known.
        paths: [Q] each image's file, where it has one.
        groups: [Q] equal for images that no split may separate: duplicates, bursts, one camera.
    """

    images: Images
    labels: np.ndarray
    paths: np.ndarray | None = None
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "Split":
        """The examples at these integer positions."""
        return replace(
            self,
            images=self.images[rows] if type(self.images) is np.ndarray else Rows(self.images, rows),
            labels=self.labels[rows],
            paths=None if self.paths is None else self.paths[rows],
            groups=None if self.groups is None else self.groups[rows],
        )


@dataclass(frozen=True)
class Dataset:
    """Images to learn from, images to report on, and the hierarchy that their labels index."""

    hierarchy: Hierarchy
    train: Split
    test: Split
