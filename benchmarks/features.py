"""Feature extraction for a folder of JPEGs, decoding included, beside transformers and timm with a DataLoader.

python -m benchmarks.features --torch_python=PYTHON --images=FOLDER

Both sides are timed after a warm-up, with glibc's allocator told to keep its memory. Only hcn_jax's time includes
hashing the files and writing the features to disk.
"""

import json
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from absl import flags

from benchmarks.processes import ALLOCATOR
from experiments._command import run

TORCH_PYTHON = flags.DEFINE_string("torch_python", None, "A Python with torch, transformers and timm.")
IMAGES = flags.DEFINE_string("images", None, "A folder of JPEGs.", required=True)
BACKBONES = flags.DEFINE_list("backbones", "dinov2-small:96,resnet18:320,resnet50:128", "Each as name:images.")


def peer_rates(hub_name: str, paths: list[Path], folder: str) -> dict[str, float]:
    listing = Path(folder, "paths.json")
    listing.write_text(json.dumps(list(map(str, paths))))
    command = [TORCH_PYTHON.value, Path(__file__).with_name("torch_backbones.py"), "throughput", hub_name, listing]
    return json.loads(subprocess.check_output(command, env=os.environ | ALLOCATOR))


def measure(name: str, count: int) -> dict[str, object]:
    from hcn_jax.data.images import ImageFiles, find_images
    from hcn_jax.model.backbones import build_backbone
    from hcn_jax.model.backbones.pretrained import HUB_NAMES, load_pretrained
    from hcn_jax.training.devices import tuned_settings
    from hcn_jax.training.features import cached_features

    architecture, variables = load_pretrained(name)
    backbone = build_backbone(architecture, **tuned_settings())
    paths = find_images(IMAGES.value)[:count]

    def rate(some: list[Path], cache: Path) -> float:
        os.environ["HCN_CACHE"] = str(cache)
        start = time.perf_counter()
        cached_features(backbone, variables, ImageFiles(some, 224))
        return len(some) / (time.perf_counter() - start)

    with tempfile.TemporaryDirectory() as folder:
        rate(paths[: len(paths) // 4], Path(folder, "warm-up"))
        ours, again = rate(paths, Path(folder)), rate(paths, Path(folder))
        result = {"backbone": name, "images": len(paths), "images_per_second": ours, "from_the_cache": again}
        result["peak_megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        if TORCH_PYTHON.value:
            peer = peer_rates(HUB_NAMES[name], paths, folder)
            result |= {"peer": peer, "ratio": ours / max(peer.values())}
    return result


def main(_: list[str]) -> None:
    for entry in BACKBONES.value:
        name, count = entry.split(":")
        print(json.dumps(measure(name, int(count))), flush=True)


if __name__ == "__main__":
    run(main)
