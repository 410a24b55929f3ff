"""The short commands, as whole processes: the first call, with empty caches, and the median of the next ones.

python -m benchmarks.commands --workdir=RUN --images=FOLDER
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from absl import app, flags

from benchmarks.processes import measure
from hcn_jax.data.images import find_images
from hcn_jax.tables import write_csv

WORKDIR = flags.DEFINE_string("workdir", None, "A finished run.", required=True)
IMAGES = flags.DEFINE_string("images", None, "A folder of photos.", required=True)


def time_command(title: str, *arguments: object, repeats: int = 3) -> None:
    with tempfile.TemporaryDirectory() as cache:
        command = Path(sys.executable).with_name("hcn"), *arguments
        first, *rest = (measure(*command, HCN_CACHE=cache)[1] for _ in range(1 + repeats))
    warm, peak = statistics.median(cost["seconds"] for cost in rest), max(cost["peak_gb"] for cost in (first, *rest))
    print(f"{title}: first {first['seconds']:.2f} s, then {warm:.2f} s, {peak:.2f} GB", flush=True)


def main(_: list[str]) -> None:
    time_command("hcn --help; the target is 0.5 s", "--help")
    with tempfile.TemporaryDirectory() as scratch:
        for nodes in (150, 2000, 20000):
            table = Path(scratch, "taxonomy.csv")
            write_csv(table, ["child", "parent"], [(f"c{node}", f"c{(node - 1) // 6}") for node in range(1, nodes)])
            time_command(f"hcn hierarchy, {nodes:,} generated nodes; the target is 0.5 s", "hierarchy", table)
        photos, predict = find_images(IMAGES.value)[:128], ("predict", f"--workdir={WORKDIR.value}")
        time_command("hcn predict, one image; the target is 3 s", *predict, photos[0])
        for number, photo in enumerate(photos):
            shutil.copy(photo, Path(scratch, f"{number}{photo.suffix}"))
        time_command(f"hcn predict, a folder of {len(photos)}", *predict, scratch, repeats=1)


if __name__ == "__main__":
    app.run(main)
