"""Photos as cameras save them, read as upright 8-bit RGB."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from hcn_jax.errors import InputError

MAX_PIXELS = 170_000_000
MAX_IMAGE_BYTES = 2**30
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".heic", ".heif", ".avif", ".ppm", ".pgm"),
)

_SYSTEM_FOLDERS = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
# Not ImageOps.exif_transpose, which also writes the EXIF data again, and fails where a camera wrote it wrongly.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Item = TypeVar("Item")
Result = TypeVar("Result")


def read_image(path: Path | str, at_least: int | None = None) -> Image.Image:
    """The picture in a file, upright and in RGB.

    Its `.info` has "full_size", the upright (width, height) in the file, and "taken", the camera's time stamp or "".

    Args:
        path: The file.
        at_least: Lets a JPEG be decoded, much faster, at a fraction of its size with no side shorter than this.
    """
    if not Path(path).is_file():
        raise InputError(f"The image {path} does not exist.")
    if Path(path).stat().st_size > MAX_IMAGE_BYTES:
        raise InputError(f"The image {path} is larger than {MAX_IMAGE_BYTES >> 30} GB, the limit. Scale it down.")
    with Path(path).open("rb") as file:
        return decode_image(file, str(path), at_least)


def decode_image(file: BinaryIO, name: str, at_least: int | None = None) -> Image.Image:
    """As `read_image`, from an open file that messages call `name`."""
    try:
        image = Image.open(file, formats=_formats(file.read(8)))
        full_size = image.size
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if at_least:
            image.draft(None, (at_least, at_least))
        return as_upright_rgb(image, full_size)
    except Image.DecompressionBombError:
        raise InputError(f"The image {name} has over {MAX_PIXELS:,} pixels, the limit. Scale it down.") from None
    except Exception as error:  # Pillow's decoders fail on damaged files with errors of any type.
        cause = "it is empty, or not an image" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"The image {name} cannot be read ({cause}). Replace or remove it.") from error


def as_upright_rgb(image: Image.Image, full_size: tuple[int, int] | None = None) -> Image.Image:
    """A new image with the `.info` that `read_image` describes. `full_size` is the size before any draft decoding."""
    image.load()
    width, height = full_size or image.size
    exif = image.getexif()
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    upright = _to_rgb(image)
    if orientation in _UPRIGHT:
        upright = upright.transpose(_UPRIGHT[orientation])
    upright.info = {
        "full_size": (height, width) if orientation in (5, 6, 7, 8) else (width, height),
        "taken": str(exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, "")),
    }
    return upright


def resize(image: Image.Image, size: int) -> np.ndarray:
    """The whole of an RGB image squashed to uint8 [S, S, 3]."""
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, reducing_gap=3))


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """Image files as `Images`: decoded on demand, on all cores, and squashed to `size` x `size`."""

    paths: Sequence[Path | str] | np.ndarray
    size: int

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return read_batch(lambda row: resize(read_image(self.paths[row], self.size), self.size), rows, self.size)


def read_batch(read: Callable[[int], np.ndarray], rows: np.ndarray, size: int) -> np.ndarray:
    """`read(row)` for each row, on all cores, as uint8 [B, S, S, 3]."""
    batch = np.empty((len(rows), size, size, 3), np.uint8)
    for at, pixels in enumerate(in_threads(read, map(int, rows))):
        batch[at] = pixels
    return batch


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on all cores, for work that releases the interpreter lock, as decoding does."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        yield from pool.map(function, items)


def is_stray(name: str) -> bool:
    """Whether a file or folder is hidden, or left by an operating system."""
    return name.startswith(".") or name.lower() in _SYSTEM_FOLDERS


def find_images(folder: Path | str) -> list[Path]:
    """The image files in and below a folder, sorted, without hidden and system files. Links are followed."""

    def walk(here: Path, above: frozenset[Path]) -> Iterator[Path]:
        real = here.resolve()
        if real in above:
            return
        with os.scandir(here) as listing:
            entries = sorted((entry for entry in listing if not is_stray(entry.name)), key=lambda entry: entry.name)
        for entry in entries:
            if entry.is_dir():
                yield from walk(here / entry.name, above | {real})
            elif entry.name.lower().endswith(IMAGE_SUFFIXES):
                yield here / entry.name

    return list(walk(Path(folder), frozenset()))


def _formats(start: bytes) -> list[str]:
    """The decoders that may see a file that starts so. Others, such as EPS, would run outside programs."""
    if start[4:] != b"ftyp":
        return ["JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF"]
    import pi_heif

    pi_heif.register_heif_opener()
    return ["AVIF", "HEIF"]


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255 and not scale them.
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = 65535 if image.mode != "F" else next((top for top in (1, 255) if values.max() <= top), 65535)
        image = Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
