"""The size of a report, and the time that it takes to write and to open in headless Chromium.

usage: python -m benchmarks.report --workdir=RUN      a trained run, as training ends: with its activations at hand
       python -m benchmarks.report --head=paper       a generated model of ILSVRC's size, on generated images

Targets: with 1,860 nodes under 30 MB and open in 2 s; for the birds written in under 15 s.
"""

import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from absl import flags

from experiments._command import run

WORKDIR = flags.DEFINE_string("workdir", None, "A trained run. Without one, a model is generated.")
HEAD = flags.DEFINE_enum("head", "paper", ["paper", "criteria"], "The generated model's head.")
OUTPUT = flags.DEFINE_string("output", None, "Keep the page as this file.")
D, IMAGES, SIZE = 6144, 5_000, 224
BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DRAWN = """() => document.querySelector(`.view[data-address="${location.hash}"]`)
    && [...document.querySelectorAll("canvas.pending")].every(one => one.getBoundingClientRect().top > innerHeight)"""


@dataclass(frozen=True)
class Textures:
    """Windows on one generated texture whose spectrum falls as 1/f, as that of photographs does."""

    texture: np.ndarray
    corners: np.ndarray

    @classmethod
    def generate(cls, rng: np.random.Generator, side: int = 2048) -> "Textures":
        frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)).clip(2 / SIZE)
        grey, *tints = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(4, side, side))) / frequency)
        pixels = 128 + 50 * (grey[..., None] + 0.3 * np.stack(tints, -1)) / grey.std()
        return cls(pixels.clip(0, 255).astype(np.uint8), rng.integers(side - SIZE, size=(IMAGES, 2)))

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return np.stack([self.texture[y : y + SIZE, x : x + SIZE] for y, x in self.corners[rows]])


def generated_run():
    """Random weights on the ILSVRC hierarchy, with every attribute in use and a 7 by 7 grid like ResNet's."""
    import jax

    from hcn_jax.data.dataset import Split
    from hcn_jax.hierarchy import ilsvrc
    from hcn_jax.model.backbones import build_backbone
    from hcn_jax.model.network import HCN
    from hcn_jax.training.config import Config
    from hcn_jax.training.model import Model, build_head

    rng, hierarchy = np.random.default_rng(0), ilsvrc()
    config = Config("generated", image_size=56, backbone="small", pretrained=False, head=HEAD.value)
    network = HCN(build_backbone("small"), build_head(config, hierarchy, D))
    variables = jax.device_get(jax.jit(network.init)(jax.random.key(0), np.zeros((1, 56, 56, 3))))
    if HEAD.value == "criteria":
        cited = np.resize(rng.permutation(D), (hierarchy.num_nodes, 5))
        M = variables["params"]["head"]["criteria"] = np.zeros((hierarchy.num_nodes, D), np.float32)
        np.put_along_axis(M, cited, rng.random(cited.shape), 1)
    labels = hierarchy.num_inner + np.arange(IMAGES) % hierarchy.num_leaves
    return Model(config, hierarchy, "small", variables), Split(Textures.generate(rng), labels)


def seconds_to_open(path: Path, views: list[str]) -> list[float]:
    """For each view, from a new tab's navigation until everything in the window is drawn."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)
        times = []
        for view in views:
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            start = time.perf_counter()
            page.goto(f"{path.as_uri()}#{view}")
            page.wait_for_function(DRAWN)
            times.append(time.perf_counter() - start)
            page.close()
        return times


def main(argv: list[str]) -> None:
    from hcn_jax.report import write_report
    from hcn_jax.report.survey import Survey

    survey = Survey.load(WORKDIR.value) if WORKDIR.value else Survey.of(*generated_run())
    model, split, activations = survey.model, survey.split, survey.activations
    with tempfile.TemporaryDirectory() as folder:
        start, cpu = time.perf_counter(), time.process_time()
        path = write_report(folder, model, split, activations)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        print(f"{model.hierarchy.num_nodes:,} nodes, {model.num_attributes:,} attributes, {len(split):,} images")
        print(f"{path.stat().st_size / 1e6:.1f} MB, written in {seconds:.1f} s ({cpu:.1f} s of CPU)")
        if OUTPUT.value:
            shutil.copy(path, OUTPUT.value)
        views = ["overview", urlencode({"class": model.hierarchy.names[-1]}), "compare"]
        for view, seconds in zip(views, seconds_to_open(path, views)):
            print(f"#{view} opens in {seconds:.2f} s")


if __name__ == "__main__":
    run(main)
