"""Section 3.2: descriptors that are localised by window and by channel, and reduced without mixing those."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Block(NamedTuple):
    """Adjacent columns that describe one window in one channel. PCA keeps `components` of their `width`."""

    window: str
    channel: str
    width: int
    components: int


@dataclass(frozen=True)
class Descriptors:
    """`values` [Q, F], the blocks that its columns form, and their names if any. A hidden window's block is NaN."""

    values: np.ndarray
    blocks: list[Block]
    columns: list[str] | None = None

    @property
    def origins(self) -> list[Block]:
        """The block of each of the D features after reduction."""
        return [block for block in self.blocks for _ in range(min(block.width, block.components))]


@dataclass(frozen=True)
class Reduction:
    """The affine map from F descriptor values to D features.

    Attributes:
        mean: [F] which also stands in for hidden windows.
        bases: For each block a projection [width, components], or a scale [width] if it is kept whole.
    """

    mean: np.ndarray
    bases: list[np.ndarray]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The features of descriptors [Q, F], float32 [Q, D]."""
        spans = column_spans([len(basis) for basis in self.bases])
        blocks = (centred(values[:, span], self.mean[span]) for span in spans)
        return np.hstack([x @ basis if basis.ndim == 2 else x * basis for x, basis in zip(blocks, self.bases)])

    def expand(self, weights: np.ndarray) -> np.ndarray:
        """The weights [F, M] on centred descriptors that score as `weights` [D, M] do on features."""
        rows = (weights[span] for span in column_spans([basis.shape[-1] for basis in self.bases]))
        return np.vstack([basis @ w if basis.ndim == 2 else basis[:, None] * w for w, basis in zip(rows, self.bases)])


def fit_reduction(descriptors: Descriptors, rows: np.ndarray) -> Reduction:
    """Fits a PCA to each block on the examples in `rows` alone, and gives every feature unit variance there."""
    means, bases = [], []
    for block, span in zip(descriptors.blocks, column_spans([block.width for block in descriptors.blocks])):
        values = descriptors.values[rows, span].astype(np.float64)
        visible = values[~np.isnan(values[:, 0])]
        means.append(visible.mean(0) if len(visible) else np.zeros(block.width))
        x = (visible - means[-1]) / np.sqrt(max(len(visible), 1))
        # A variance at the level of rounding error is none: scaling it up would turn noise into a feature.
        if block.components < block.width:
            variances, directions = (part[..., ::-1][..., : block.components] for part in np.linalg.eigh(x.T @ x))
            bases.append(directions * _inverse_root(variances, floor=1e-12 * (variances[0] + means[-1] @ means[-1])))
        else:
            bases.append(_inverse_root((x**2).sum(0), floor=1e-24 * means[-1] ** 2))
    return Reduction(np.concatenate(means), [basis.astype(np.float32) for basis in bases])


def centred(values: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Descriptors less their mean, as float32. A hidden window is taken to be average."""
    return np.nan_to_num(values - mean, copy=False).astype(np.float32)


def column_spans(widths: list[int]) -> list[slice]:
    """The slices of adjacent blocks of these widths."""
    return [slice(end - width, end) for width, end in zip(widths, np.cumsum(widths).tolist())]


def _inverse_root(variances: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    return np.where(variances > floor, variances, np.inf) ** -0.5
