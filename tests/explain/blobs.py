"""A world of coloured squares, and models whose weights are set by hand, so that the right answers are known."""

from dataclasses import replace

import numpy as np
from PIL import Image

from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training import run
from hcn_jax.training.config import Config
from hcn_jax.training.inputs import fingerprint, load_dataset
from hcn_jax.training.model import Model

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "white": (255, 255, 255)}
RED, GREEN, BLUE = range(3)  # The models' attributes. They have none for white, though their features show it.
SQUARES = {"apple": ["red", "green"], "=plum": ["red", "blue"], "leaf": ["green"], "pond": ["blue"], "cloud": ["white"]}
HIERARCHY = Hierarchy.from_edges(
    [
        ("fruit", "thing"),
        ("apple", "fruit"),
        ("=plum", "fruit"),
        ("leaf", "thing"),
        ("pond", "thing"),
        ("cloud", "thing"),
    ]
)
CRITERIA = {"fruit": RED, "apple": GREEN, "=plum": BLUE, "leaf": GREEN, "pond": BLUE}


def picture(cells, size=(64, 64)):
    """Grey, with a square of each colour in its (row, column) of a 4 x 4 grid."""
    image = np.full((4, 4, 3), 128, np.uint8)
    for colour, cell in cells.items():
        image[cell] = COLOURS[colour]
    return Image.fromarray(image).resize(size, Image.Resampling.NEAREST)


def write_dataset(folder, per_class=(20, 6)):
    rng = np.random.default_rng(0)
    for split, count in zip(("train", "val"), per_class):
        for name, colours in SQUARES.items():
            (folder / split / name).mkdir(parents=True)
            for number in range(count):
                cells = [divmod(cell, 4) for cell in rng.choice([0, 3, 12, 15], 2, replace=False)]
                noise = rng.integers(-30, 30, (8, 8, 1)).repeat(4, 0).repeat(4, 1)
                pixels = (np.asarray(picture(dict(zip(colours, cells)), (32, 32))) + noise).clip(0, 255)
                Image.fromarray(pixels.astype(np.uint8)).save(folder / split / name / f"{number}.png")
    (folder / "taxonomy.csv").write_text("child,parent\n" + "".join(f"{a},{b}\n" for a, b in HIERARCHY.edges))


def colour_backbone():
    """`Small`, with channels 0 to 3 the redness, greenness, blueness and whiteness of each cell."""
    first, second = np.zeros((16, 3, 32), np.float32), np.zeros((4, 4, 32, 64), np.float32)
    first[..., :3], first[..., 3] = (1.5 * np.eye(3) - 0.5) / 64, 1 / 96
    second[[0, 1, 2, 3], [3, 2, 1, 0]] = np.eye(32, 64) / 4  # The corner of each block that lies in the cell.
    params, stats = {}, {}
    for layer, kernel in enumerate([first.reshape(-1, 32), second.reshape(-1, 64), np.eye(64, dtype=np.float32)]):
        zeros, ones = np.zeros(kernel.shape[-1], np.float32), np.ones(kernel.shape[-1], np.float32)
        params |= {f"Dense_{layer}": {"kernel": kernel}, f"BatchNorm_{layer}": {"scale": ones, "bias": zeros}}
        stats[f"BatchNorm_{layer}"] = {"mean": zeros, "var": ones}
    return params, stats


def make_model(head, hierarchy=HIERARCHY, **settings):
    M = np.zeros((hierarchy.num_nodes, 3), np.float32)
    for name, attribute in CRITERIA.items():
        M[hierarchy.index(name), attribute] = 6
    P = hierarchy.matrix.T @ M
    params = {"criteria": M, "bias": -np.maximum(P.sum(1), 6) / 2}
    if head == "criteria":
        params["attribute_layer"] = {"kernel": 12 * np.eye(64, 3, dtype=np.float32), "bias": np.full(3, -6, np.float32)}
    else:
        params["attribute_layer"] = {"kernel": np.eye(64, 3, dtype=np.float32), "bias": np.zeros(3, np.float32)}
        params["weights"] = P.T - np.float32([[1], [2], [0.5]])
    backbone, stats = colour_backbone()
    variables = {"params": {"backbone": backbone, "head": params}, "batch_stats": {"backbone": stats}}
    config = Config(backbone="small", pretrained=False, head=head, image_size=32, **settings)
    return Model(config, hierarchy, "small", variables)


def save(model, workdir, digest=""):
    workdir.mkdir()
    run.claim(workdir, model.config, model.hierarchy, digest)
    run.save_model(workdir, model)
    return workdir


def save_with_data(head, folder, workdir, **settings):
    """A run whose dataset is the one that `write_dataset` put in `folder`."""
    config = replace(make_model(head, **settings).config, dataset=str(folder), hierarchy=str(folder / "taxonomy.csv"))
    dataset = load_dataset(config)
    return save(replace(make_model(head, dataset.hierarchy), config=config), workdir, fingerprint(dataset, config))
