"""Feature extraction for a folder of JPEGs, decoding included, beside transformers and timm with a DataLoader.

  python -m benchmarks.features --torch_python=PYTHON --images=FOLDER

`cold_seconds` runs from the start of the process to the end of a first pass, with nothing compiled. The rate is that of
a later pass. Only hcn_jax's times include hashing the files and writing the features to disk.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from absl import flags

from benchmarks.processes import measure_json
from experiments._command import run

TORCH_PYTHON = flags.DEFINE_string("torch_python", sys.executable, "A Python with torch, transformers and timm.")
IMAGES = flags.DEFINE_string("images", None, "A folder of JPEGs.")
CASES = flags.DEFINE_list(
    "cases",
    "dinov2-small:8,dinov2-small:128,resnet18:8,resnet18:256,resnet50:8,resnet50:96",
    "Each as backbone:images.",
)


def throughput(name: str, listing: str, started: float) -> dict[str, float]:
    from hcn_jax.data.images import ImageFiles
    from hcn_jax.model.backbones import build_backbone
    from hcn_jax.model.backbones.pretrained import load_pretrained
    from hcn_jax.training.devices import tuned_settings
    from hcn_jax.training.features import cached_features

    architecture, variables = load_pretrained(name)
    backbone, paths = build_backbone(architecture, **tuned_settings()), json.loads(Path(listing).read_text())

    def rate(cache: str) -> float:
        os.environ["HCN_CACHE"], began = str(Path(listing).with_name(cache)), time.perf_counter()
        cached_features(backbone, variables, ImageFiles(paths, 224))
        return len(paths) / (time.perf_counter() - began)

    rate("first")
    return {"cold_seconds": time.time() - started, "images_per_second": rate("second"), "cached": rate("second")}


def compare(name: str, paths: list[Path]) -> None:
    title = f"{name}, {len(paths)} images"
    with tempfile.TemporaryDirectory() as scratch:
        listing = Path(scratch, "paths.json")
        listing.write_text(json.dumps(list(map(str, paths))))
        command = sys.executable, "-m", "benchmarks.features", name, listing, time.time()
        ours = measure_json(title, *command, JAX_COMPILATION_CACHE_DIR=f"{scratch}/compiled")
        peer = TORCH_PYTHON.value, Path(__file__).with_name("torch_backbones.py"), "throughput"
        theirs = measure_json(f"{title}, PyTorch", *peer, name, listing, time.time())
    warm, cold = ours["images_per_second"] / theirs["images_per_second"], theirs["cold_seconds"] / ours["cold_seconds"]
    print(f"{title}: {warm:.2f} times PyTorch warm and {cold:.2f} cold; the target is 1.5", flush=True)


def main(argv: list[str]) -> None:
    if argv[1:]:
        print(json.dumps(throughput(argv[1], argv[2], float(argv[3]))))
        return
    from hcn_jax.data.images import find_images
    from hcn_jax.model.backbones.pretrained import HUB_NAMES

    for name, count in (case.split(":") for case in CASES.value):
        compare(HUB_NAMES[name], find_images(IMAGES.value or sys.exit(__doc__))[: int(count)])


if __name__ == "__main__":
    run(main)
