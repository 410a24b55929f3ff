"""Makes docs/images/report.webp: a screenshot of the default demo's report. It needs Chromium and Playwright.

usage: python scripts/readme_picture.py WORKDIR

The attributes are named from the generator's own labels. The model sees 64 px; the page shows the same creatures
drawn at 192 px, as it would show a user's larger photos.
"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import hcn_jax
from hcn_jax.data import demo
from hcn_jax.naming import name
from hcn_jax.report import write_report
from hcn_jax.tables import write_csv

TARGET = Path(__file__).parents[1] / "docs" / "images" / "report.webp"
LABELLED = 480
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def main(workdir: Path) -> None:
    hcn_jax.train(workdir)
    truth, parts = demo.generate(), sorted(set(demo.DEFINITIONS.values()))
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{row}.png") for row in range(LABELLED)]
        for path, image in zip(paths, truth.dataset.train.images):
            Image.fromarray(image).save(path)
        labels = (truth.train_masks(part).any((1, 2)).astype(int) for part in parts)
        write_csv(Path(folder, "labels.csv"), ["path", *parts], zip((path.name for path in paths), *labels))
        name(workdir, labels=Path(folder, "labels.csv"))
    model = hcn_jax.load(workdir)
    sharp = demo.generate(train_size=12, size=192).dataset.test
    report = write_report(workdir, model, sharp, model.activations(truth.dataset.test.images))

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1120, "height": 900}, device_scale_factor=1.6)
        page.goto(f"{report.resolve().as_uri()}#class=polkapod")
        page.wait_for_function("document.querySelector('canvas') && !document.querySelector('canvas.pending')")
        last = page.locator(".panel").first.bounding_box()
        shot = page.screenshot(clip={"x": 0, "y": 0, "width": 1120, "height": last["y"] + last["height"] + 24})
    TARGET.parent.mkdir(exist_ok=True)
    Image.open(io.BytesIO(shot)).save(TARGET, quality=90, method=6)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
