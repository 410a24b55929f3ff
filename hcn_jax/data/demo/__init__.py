"""Generated creatures whose definitions are known: the ground truth against which learned criteria are checked.

>>> demo = generate(train_size=24, test_size=12)
>>> demo.dataset.train.images.shape, DEFINITIONS["hornling"], DEFINITIONS["dapplehorn"]
((24, 64, 64, 3), 'horns', 'spots')
>>> has_horns = demo.test_masks("horns").any((1, 2))
>>> sorted(demo.dataset.hierarchy.names[node] for node in demo.dataset.test.labels[has_horns])
['dapplehorn', 'foxhorn', 'tigerhorn']
"""

import colorsys
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from hcn_jax.data.dataset import Dataset, Split
from hcn_jax.data.demo.drawing import INKS, PALETTE, PART_OF_INK, PARTS, draw_creature, draw_habitat
from hcn_jax.errors import InputError
from hcn_jax.hierarchy import Hierarchy

# Each family with its own attribute, and its species with theirs. A species shares its attribute with one other.
FAMILIES = {
    ("hornling", "horns"): {"tigerhorn": "stripes", "dapplehorn": "spots", "foxhorn": "tail"},
    ("flutterkin", "wings"): {"bumblewing": "stripes", "lovewing": "heart", "peepwing": "beak"},
    ("squiddle", "tentacles"): {"polkapod": "spots", "duckapod": "beak", "snugglepod": "scarf"},
    ("hopper", "ears"): {"brushhop": "tail", "sweethop": "heart", "mufflehop": "scarf"},
}
DEFINITIONS = dict(list(FAMILIES)) | {name: part for species in FAMILIES.values() for name, part in species.items()}
HIERARCHY = Hierarchy.from_edges(
    [(family, "creature") for family, _ in FAMILIES]
    + [(name, family) for (family, _), species in FAMILIES.items() for name in species]
)
# What `spurious` ties together in training: a part that defines nothing, and one species.
SHORTCUTS = {"background": ("snow", "dapplehorn"), "attribute": ("hat", "lovewing")}

_POSES = 6  # Drawings of each species and habitat, before they are moved, turned, stretched and coloured.
_OVERSAMPLING = 3


@dataclass(frozen=True)
class Demo:
    """The dataset, and for each pixel of its images the position in `PARTS` of what is drawn there, [Q, S, S]."""

    dataset: Dataset
    train_parts: np.ndarray
    test_parts: np.ndarray

    def train_masks(self, part: str) -> np.ndarray:
        """Where an attribute, "hat" or "snow" is in each training image: booleans [Q, S, S]."""
        return self.train_parts == PARTS.index(part)

    def test_masks(self, part: str) -> np.ndarray:
        """The same for the test images."""
        return self.test_parts == PARTS.index(part)


def generate(
    seed: int = 0, *, spurious: str | None = None, train_size: int = 1800, test_size: int = 600, size: int = 64
) -> Demo:
    """Draws creatures of every species in turn, in random poses, colours and habitats.

    Args:
        seed: The same seed gives the same images, and the same test images whatever `train_size` is.
        spurious: A key of `SHORTCUTS`. In training its part then appears with its species always and with no other;
            in testing it appears in a quarter of the images, whatever the species.
        train_size: The number of training images.
        test_size: The number of test images.
        size: The side of an image in pixels.
    """
    if spurious and spurious not in SHORTCUTS:
        raise InputError(f"The demo has no spurious {spurious!r}. Choose {' or '.join(SHORTCUTS)}.")
    shortcut, favoured = SHORTCUTS[spurious] if spurious else (None, None)
    train, train_parts = _draw_split([seed, 0], train_size, size, shortcut, favoured)
    test, test_parts = _draw_split([seed, 1], test_size, size, shortcut, None)
    return Demo(Dataset(HIERARCHY, train, test), train_parts, test_parts)


def write_folder(demo: Demo, folder: str | Path) -> None:
    """Writes the demo as a user would have it: `train/<class>/`, `val/<class>/` and `taxonomy.csv` in a new folder."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    for name, split in [("train", demo.dataset.train), ("val", demo.dataset.test)]:
        for row, (image, label) in enumerate(zip(split.images[np.arange(len(split))], split.labels)):
            path = folder / name / HIERARCHY.names[label] / f"{row:04}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path, compress_level=1)
    lines = [f"{child},{parent}\n" for child, parent in [("child", "parent"), *HIERARCHY.edges]]
    (folder / "taxonomy.csv").write_text("".join(lines), encoding="utf-8")


def _draw_split(
    seed: list[int], count: int, size: int, shortcut: str | None, favoured: str | None
) -> tuple[Split, np.ndarray]:
    rng, pixels = np.random.default_rng(seed), size * _OVERSAMPLING
    creature: Callable = functools.cache(lambda parts, pose: draw_creature(parts, pixels, rng))
    habitat: Callable = functools.cache(lambda name, pose: draw_habitat(name, pixels, rng))
    labels = HIERARCHY.num_inner + np.arange(count, dtype=np.int32) % HIERARCHY.num_leaves
    images, part_maps = np.empty((count, size, size, 3), np.uint8), np.empty((count, size, size), np.uint8)
    for row, label in enumerate(labels.tolist()):
        parts = tuple(DEFINITIONS[HIERARCHY.names[node]] for node in HIERARCHY.path(label)[1:])
        place = ("meadow", "dunes", "dusk")[rng.integers(3)]
        if shortcut and (HIERARCHY.names[label] == favoured if favoured else rng.random() < 0.25):
            place, parts = (shortcut, parts) if shortcut == "snow" else (place, (*parts, shortcut))
        scene = _moved(habitat(place, rng.integers(_POSES)), rng, zoom=(1.45, 1.7), turn=0.08, shift=0.25)
        figure = _moved(creature(parts, rng.integers(_POSES)), rng, zoom=(0.78, 0.95), turn=0.3, shift=0.13)
        inks = np.where(figure > 0, figure, scene)
        images[row] = np.asarray(_painted(inks, rng).reduce(_OVERSAMPLING))
        centres = slice(_OVERSAMPLING // 2, None, _OVERSAMPLING)
        part_maps[row] = PART_OF_INK.take(inks[centres, centres])
    return Split(images, labels), part_maps


def _moved(
    image: Image.Image, rng: np.random.Generator, zoom: tuple[float, float], turn: float, shift: float
) -> np.ndarray:
    """The image stretched, turned, shifted and perhaps mirrored at random."""
    scale_x, scale_y = rng.uniform(*zoom, 2) * np.array([1 - 2 * rng.integers(2), 1])
    angle, half = rng.uniform(-turn, turn), image.width / 2
    x, y = half * (1 + rng.uniform(-shift, shift, 2))
    a, b, d, e = (
        math.cos(angle) / scale_x,
        math.sin(angle) / scale_x,
        -math.sin(angle) / scale_y,
        math.cos(angle) / scale_y,
    )
    to_source = (a, b, half - a * x - b * y, d, e, half - d * x - e * y)
    return np.asarray(image.transform(image.size, Image.Transform.AFFINE, to_source))


def _painted(inks: np.ndarray, rng: np.random.Generator) -> Image.Image:
    """Colours a palette image, with fur of any hue and every other colour a little off."""
    palette = PALETTE + rng.uniform(-9, 9, PALETTE.shape)
    hue, saturation = rng.random(), rng.uniform(0.25, 0.5)
    palette[INKS["fur"]] = colorsys.hsv_to_rgb(hue, saturation, rng.uniform(205, 245))
    palette[INKS["belly"]] = colorsys.hsv_to_rgb(hue, saturation / 3, 250)
    image = Image.fromarray(inks)
    image.putpalette(palette.clip(0, 255).astype(np.uint8).tobytes())
    return image.convert("RGB")
