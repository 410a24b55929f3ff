"""Broden (Bau et al., 2017): images whose pixels are labelled with concepts of several categories."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from hcn_jax.errors import InputError
from hcn_jax.files import replacing
from hcn_jax.tables import Table, read_table, write_csv

_NOT_CATEGORIES = ("image", "split", "ih", "iw", "sh", "sw")


@dataclass(frozen=True)
class Broden:
    """A folder such as broden1_224.

    Attributes:
        folder: It holds index.csv, label.csv and images/.
        index: A row for each image, with a column for each category.
        concepts: Each concept's number, with its name and the category in which it is most frequent.
    """

    folder: Path
    index: Table
    concepts: dict[int, tuple[str, str]]

    @property
    def paths(self) -> list[str]:
        return [str(self.folder / "images" / name) for name in self.index.column("image")]

    def labels(self, row: int) -> dict[str, np.ndarray]:
        """For each category that the image is labelled in, layers [?, H, W] of concept numbers; 0 is no concept."""
        cells = dict(zip(self.index.header, self.index.rows[row]))

        def layer(entry: str) -> np.ndarray:
            if entry.isdigit():  # A label of the whole image.
                return np.full((int(cells["sh"]), int(cells["sw"])), int(entry))
            with Image.open(self.folder / "images" / entry) as image:
                return np.asarray(image.convert("RGB")) @ np.array([1, 256, 0])

        entries = {name: cell.split(";") for name, cell in cells.items() if cell and name not in _NOT_CATEGORIES}
        return {name: np.stack([layer(entry) for entry in found if entry]) for name, found in entries.items()}


def read_broden(folder: Path) -> Broden:
    """Reads the tables. Opens no image."""
    index, labels = read_table(folder / "index.csv", _NOT_CATEGORIES), read_table(folder / "label.csv")
    concepts = {}
    for number, name, categories in zip(*map(labels.column, ("number", "name", "category"))):
        counts = {category: int(count) for category, count in re.findall(r"([^;(]+)\((\d+)\)", categories)}
        if not counts or not number.isdigit():
            raise InputError(f"{folder / 'label.csv'}: {name!r} needs a number, and a category such as object(12).")
        concepts[int(number)] = name, max(counts, key=counts.__getitem__)
    return Broden(folder, index, concepts)


def write_broden(folder: Path, images: np.ndarray, masks: np.ndarray, names: Sequence[str]) -> None:
    """Writes images [Q, S, S, 3] with one category, "part": masks [Q, S, S] that index `names`, 0 being no concept."""
    size = masks.shape[1]
    for row, (image, mask) in enumerate(zip(images, masks.astype(int))):
        coded = np.stack([mask % 256, mask // 256, 0 * mask], -1).astype(np.uint8)
        for name, pixels in ((f"{row}.png", image), (f"{row}_part.png", coded)):
            with replacing(folder / "images" / name) as scratch:
                Image.fromarray(pixels).save(scratch)
    counts = {number: int((masks == number).any((1, 2)).sum()) for number in range(1, len(names))}
    concepts = ((number, names[number], f"part({count})") for number, count in counts.items() if count)
    write_csv(folder / "label.csv", ("number", "name", "category"), concepts)
    rows = ((f"{row}.png", "val", size, size, size, size, f"{row}_part.png") for row in range(len(images)))
    write_csv(folder / "index.csv", (*_NOT_CATEGORIES, "part"), rows)
