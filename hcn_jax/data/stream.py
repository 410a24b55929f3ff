"""Training batches from images that do not fit in memory, read ahead by grain."""

from collections.abc import Iterator

import numpy as np

from hcn_jax.data.dataset import Images


def stream(images: Images, rows: np.ndarray, ahead: int = 4) -> Iterator[np.ndarray]:
    """Yields `images[rows[step]]` for each step, in order, while the next batches are being decoded.

    The stream has no state of its own. Each process passes its own columns of `rows`, and a resumed run the steps
    that are left, so it continues with the same example.

    Args:
        images: Where to read from.
        rows: [steps, B] the examples of each batch.
        ahead: The most batches that wait in memory.
    """
    import grain

    batches = grain.MapDataset.range(len(rows)).map(lambda step: images[rows[step]])
    # A batch is decoded on all cores already; a second thread only fills the gap between two batches.
    iterator = iter(batches.to_iter_dataset(grain.ReadOptions(num_threads=2, prefetch_buffer_size=ahead)))
    try:
        yield from iterator
    finally:
        iterator.close()
