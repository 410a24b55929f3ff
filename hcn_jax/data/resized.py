"""Arrays of images at the size that a model takes."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from hcn_jax.data.dataset import Images
from hcn_jax.data.images import resize
from hcn_jax.errors import InputError


@dataclass(frozen=True)
class Resized:
    """Another source's images, squashed to `size` x `size` as they are read."""

    source: Images
    size: int

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        batch = np.asarray(self.source[rows])
        if batch.dtype != np.uint8 or batch.ndim != 4 or batch.shape[-1] != 3:
            raise InputError(f"Images must be uint8 [B, H, W, 3], not {batch.dtype} {list(batch.shape)}.")
        if batch.shape[1:3] == (self.size, self.size):
            return batch
        return np.stack([resize(Image.fromarray(image), self.size) for image in batch])
