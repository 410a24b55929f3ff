"""Processor time, summed over threads, to check a folder of photos and to decode a camera's JPEG.

python -m benchmarks.inputs --dataset=FOLDER [--hierarchy=FILE]
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from absl import flags
from PIL import Image

from experiments._command import run
from hcn_jax.data.folders import read_folder
from hcn_jax.data.images import find_images, read_image, resize

DATASET = flags.DEFINE_string("dataset", None, "A folder of class folders.", required=True)
HIERARCHY = flags.DEFINE_string("hierarchy", None, "Its taxonomy.")


def report(what: str, work: Callable[[], object], repeats: int = 1) -> None:
    start = time.process_time()
    for _ in range(repeats):
        work()
    print(f"{what}: {(time.process_time() - start) / repeats:.3f} s")


def main(_: list[str]) -> None:
    paths = find_images(DATASET.value)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HCN_CACHE"] = scratch
        for when in ("the first time", "again"):
            report(f"{len(paths)} images, {when}", lambda: read_folder(DATASET.value, HIERARCHY.value, 224, seed=0))

        # A mosaic of the dataset's photos has at least the detail of one large photo.
        mosaic, photo = Image.new("RGB", (4032, 3024)), Path(scratch) / "photo.jpg"
        for tile in range(28 * 21):
            mosaic.paste(read_image(paths[tile % len(paths)]).resize((144, 144)), (tile % 28 * 144, tile // 28 * 144))
        mosaic.save(photo, quality=90)
        report("12-megapixel JPEG to 224 px", lambda: resize(read_image(photo, at_least=224), 224), repeats=10)
        report("the same, decoded at full size", lambda: resize(read_image(photo), 224), repeats=10)


if __name__ == "__main__":
    run(main)
