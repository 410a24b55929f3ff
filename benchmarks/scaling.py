"""How the time and peak memory of whole commands grow with the images, the classes and the taxonomy.

usage: python -m benchmarks.scaling images      train, report, name and edit, at ten times the images
       python -m benchmarks.scaling classes     the same at ten times the classes, each with its own images
       python -m benchmarks.scaling taxonomy    train and predict with each head, up to 20,000 nodes

The data is generated. Every node has a mark, and an image shows those of its class and its ancestors at random places.
`images` and `classes` write photos and use ResNet-18 and CLIP from the hub; `taxonomy` writes features. Each size
starts with empty caches.

Targets: ten times the data in at most 12 times the time; 20,000 nodes within 16 GB.
"""

import json
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from absl import flags
from PIL import Image

from benchmarks.processes import measure
from experiments._command import run
from experiments.cli import COMMANDS
from hcn_jax.errors import InputError
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.tables import write_csv

NODES = flags.DEFINE_list("nodes", "200,2000,20000", "The sizes of the taxonomy.")
PHOTOS = flags.DEFINE_integer("photos", 200, "The photos of each class that `images` starts from.")
HEADS = flags.DEFINE_list("heads", "criteria,paper", "The heads that are trained on each taxonomy.")

CHILDREN, MARKS = 6, 512
CLASSES, PHOTOS_PER_CLASS, SIDE = 20, 50, 64
FEATURES_PER_CLASS, CHANNELS = 10, 64
PAPER_FLAGS = "--epochs=1", "--batch_size=1024"  # Ten epochs in batches of 64 would take hours at 20,000 nodes.


def tree(nodes: int) -> Hierarchy:
    return Hierarchy.from_edges((f"c{node}", f"c{(node - 1) // CHILDREN}") for node in range(1, nodes))


def planted(hierarchy: Hierarchy, per_class: int, places: int, rng: np.random.Generator):
    """Each image's class [Q], and the mark at each of its places [Q, places], or -1. Siblings' marks differ."""
    marks = np.full((hierarchy.num_nodes, places), -1)
    for parent, children in enumerate(hierarchy.children[: hierarchy.num_inner]):
        marks[list(children)] = marks[parent]
        unused = np.setdiff1d(np.arange(MARKS), marks[parent])
        marks[list(children), hierarchy.depths[parent]] = rng.choice(unused, len(children), replace=False)
    labels = np.arange(hierarchy.num_inner, hierarchy.num_nodes).repeat(per_class)
    return np.array(hierarchy.names)[labels], rng.permuted(marks[labels], axis=1)


def write_features(folder: Path, nodes: int) -> None:
    """Maps of 3 by 3 places. A mark is a random vector, as long as the noise that is added to it."""
    rng, hierarchy = np.random.default_rng(0), tree(nodes)
    labels, marks = planted(hierarchy, FEATURES_PER_CLASS, 9, rng)
    vectors = np.vstack([rng.normal(size=(MARKS, CHANNELS)), np.zeros(CHANNELS)]).astype(np.float32)
    features = vectors[marks] + rng.standard_normal((*marks.shape, CHANNELS), np.float32)
    np.savez(folder / "features.npz", features=np.float16(features), labels=labels)
    write_csv(folder / "taxonomy.csv", ["child", "parent"], hierarchy.edges)


def write_photos(folder: Path, classes: int, per_class: int) -> None:
    """Noisy pictures of 2 by 2 places. A mark is a square of coloured stripes, and an empty place is grey."""
    from hcn_jax.report.sheets import mosaic

    rng, hierarchy = np.random.default_rng(0), tree(classes + -(-(classes - 1) // (CHILDREN - 1)))
    waves = np.sin(np.indices((SIDE // 2, SIDE // 2)).T @ rng.uniform(-1, 1, (2, MARKS))).T[..., None]
    base, swing = rng.uniform(40, 215, (MARKS, 1, 1, 3)), rng.uniform(-100, 100, (MARKS, 1, 1, 3))
    squares = np.pad(base + swing * waves, ((0, 1), (0, 0), (0, 0), (0, 0)), constant_values=128)
    for row, (label, marks) in enumerate(zip(*planted(hierarchy, per_class, 4, rng))):
        pixels = mosaic(squares[marks], 2) + rng.normal(0, 10, (SIDE, SIDE, 3))
        path = folder / "photos" / label / f"{row}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    write_csv(folder / "taxonomy.csv", ["child", "parent"], hierarchy.edges)


def write_predictor(trained: Path, folder: Path) -> None:
    """A run on features reads no images. This puts its head on an untrained small backbone, to time the head."""
    import jax

    from hcn_jax.model.backbones import build_backbone
    from hcn_jax.training import run as runs
    from hcn_jax.training.model import with_head_params

    model, image = runs.load(trained), np.zeros((SIDE, SIDE, 3), np.uint8)
    backbone = jax.jit(build_backbone("small").init)(jax.random.key(0), np.float32(image[None]))
    variables = {name: {"backbone": values} for name, values in backbone.items()}
    variables = with_head_params(variables, model.variables["params"]["head"])
    config = replace(model.config, backbone="small", pretrained=False, image_size=SIDE)
    runs.claim(folder, config, model.hierarchy, "")
    runs.save_model(folder, replace(model, config=config, architecture="small", variables=variables))
    Image.fromarray(image).save(folder / "image.png")


def apart(function, *arguments) -> None:
    """Calls a function in a process of its own, as a command's peak memory is never below that of its parent."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(function, *arguments).result()


def hcn(title: str, folder: Path, command: str, *arguments: object) -> dict[str, float]:
    """Runs a command with its caches in `folder`, and prints its cost."""
    caches = {"HCN_CACHE": str(folder / "cache"), "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}
    began = sum(os.times()[2:4])
    _, cost = measure(sys.executable, "-m", f"experiments.{COMMANDS[command][0]}", *arguments, **caches)
    cost["cpu"] = sum(os.times()[2:4]) - began
    print(f"{title}, {command}: {cost['seconds']:.1f} s, {cost['cpu']:.1f} CPU-s, {cost['peak_gb']:.2f} GB", flush=True)
    return cost


def train(title: str, folder: Path, workdir: Path, *options: str) -> dict[str, float]:
    cost = hcn(title, folder, "train", f"--workdir={workdir}", f"--hierarchy={folder}/taxonomy.csv", *options)
    metrics, size = json.loads((workdir / "metrics.json").read_text()), (workdir / "report.html").stat().st_size
    print(
        f"{title}: top-1 {metrics['top1']:.1%}, {metrics['attributes_in_use']:,} attributes in use, "
        f"{metrics['images_per_second']:,.0f} images/s, report {size / 1e6:.1f} MB",
        flush=True,
    )
    return cost


def on_photos(classes: int, per_class: int) -> dict[str, dict[str, float]]:
    title = f"{classes:,} classes, {classes * per_class:,} generated photos"
    with tempfile.TemporaryDirectory() as scratch:
        folder, workdir = Path(scratch), Path(scratch, "run")
        apart(write_photos, folder, classes, per_class)
        write_csv(folder / "edits.csv", ["action", "attribute"], [["remove everywhere", 0]])
        backbone = "--backbone=resnet18", f"--image_size={SIDE}"
        return {
            "train": train(title, folder, workdir, f"--dataset={folder}/photos", *backbone),
            "report": hcn(title, folder, "report", f"--workdir={workdir}"),
            "name": hcn(title, folder, "name", f"--workdir={workdir}"),
            "edit": hcn(title, folder, "edit", f"--workdir={workdir}", folder / "edits.csv"),
        }


def tenfold(part: str, small: dict[str, dict[str, float]], large: dict[str, dict[str, float]]) -> None:
    for command, before in small.items():
        time, cpu, memory = (large[command][name] / before[name] for name in ("seconds", "cpu", "peak_gb"))
        print(f"Ten times the {part}, {command}: {time:.1f}x the time, {cpu:.1f}x the CPU, {memory:.2f}x the memory")


def on_taxonomy(nodes: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        apart(write_features, folder, nodes)
        for head in HEADS.value:
            title, predictor = f"{nodes:,} nodes, generated features, {head} head", folder / f"{head}-predictor"
            options = f"--dataset={folder}/features.npz", f"--head={head}", *PAPER_FLAGS * (head == "paper")
            train(title, folder, folder / head, *options)
            apart(write_predictor, folder / head, predictor)
            hcn(title, folder, "predict", f"--workdir={predictor}", predictor / "image.png")


def main(argv: list[str]) -> None:
    match argv[1:]:
        case ["images"]:
            tenfold("images", on_photos(CLASSES, PHOTOS.value), on_photos(CLASSES, 10 * PHOTOS.value))
        case ["classes"]:
            tenfold("classes", on_photos(CLASSES, PHOTOS_PER_CLASS), on_photos(10 * CLASSES, PHOTOS_PER_CLASS))
        case ["taxonomy"]:
            for nodes in NODES.value:
                on_taxonomy(int(nodes))
        case _:
            raise InputError("Name one part: images, classes or taxonomy.")


if __name__ == "__main__":
    run(main)
