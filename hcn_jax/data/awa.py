"""Animals with Attributes (Lampert, Nickisch and Harmeling 2009) in its official layout."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hcn_jax.data.listings import dataset_root, positions, read_listing
from hcn_jax.errors import InputError

# The published histograms: each channel's number of windows and of bins in a window.
CHANNELS = {
    "cq": (21, 128),
    "lss": (1, 2000),
    "phog": (21, 12),
    "rgsift": (1, 2000),
    "sift": (1, 2000),
    "surf": (1, 2000),
}


@dataclass(frozen=True)
class Awa:
    """The classes and their attributes. AwA labels classes, not images.

    Attributes:
        matrix: [K, M] whether each class has each attribute, 0 or 1.
        unseen: [K] whether a class is one of the official test classes.
    """

    root: Path
    class_names: list[str]
    attribute_names: list[str]
    matrix: np.ndarray
    unseen: np.ndarray


def read_awa(folder: Path) -> Awa:
    """Reads the folder of AwA or AwA2, given it or its parent."""
    root = dataset_root(folder, "predicates.txt", "Animals_with_Attributes", "Animals_with_Attributes2")
    classes, attributes = (read_listing(root / name, str, [1])[:, 0] for name in ("classes.txt", "predicates.txt"))
    matrix_file, test_file = root / "predicate-matrix-binary.txt", root / "testclasses.txt"
    matrix = read_listing(matrix_file, np.float32)
    if matrix.shape != (len(classes), len(attributes)):
        raise InputError(f"{matrix_file} should have {len(classes)} lines of {len(attributes)} values.")
    unseen = np.isin(np.arange(len(classes)), positions(read_listing(test_file)[:, 0], classes, test_file))
    return Awa(root, classes.tolist(), attributes.tolist(), matrix, unseen)


def read_awa_histograms(awa: Awa) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Reads whichever channels are unpacked, from `Features/CHANNEL-hist/CLASS/IMAGE.txt`.

    Returns:
        For each channel the square roots of the frequencies in each window, float16 [Q, windows, bins],
        and each image's class, [Q].
    """
    folders = {name: folder for name in CHANNELS if (folder := awa.root / f"Features/{name}-hist").is_dir()}
    first = next(iter(folders.values()), awa.root / "Features")
    files = [
        (label, path.relative_to(first))
        for label, name in enumerate(awa.class_names)
        for path in sorted((first / name).glob("[!.]*.txt"))
    ]
    if not files:
        raise InputError(
            f"{awa.root} has neither Features/sift-hist and its kin nor JPEGImages. Unpack them, or give --features."
        )
    histograms = {name: np.empty((len(files), *CHANNELS[name]), np.float16) for name in folders}
    for name, folder in folders.items():
        for row, (_, file) in enumerate(files):
            counts = read_listing(folder / file, np.float32)
            if counts.size != histograms[name][row].size:
                raise InputError(f"{folder / file} has {counts.size} values, not {histograms[name][row].size}.")
            counts = counts.reshape(CHANNELS[name])
            histograms[name][row] = np.sqrt(counts / counts.sum(1, keepdims=True).clip(1e-12))
    return histograms, np.array([label for label, _ in files])
