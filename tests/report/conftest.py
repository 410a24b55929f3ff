"""Small random models of a DAG with awkward names, and a browser to open their reports in."""

import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest
from PIL import Image

from hcn_jax.data.dataset import Split
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model.backbones import build_backbone
from hcn_jax.report.survey import Survey
from hcn_jax.training.config import Config
from hcn_jax.training.model import Model

SCRIPT = "</script><img src=x onerror=alert(1)><!--"
EDGES = [
    *[(name, "root") for name in ("félins", SCRIPT)],
    *[(name, "félins") for name in ("=1+1", "../x #&", "猫")],
    *[(name, SCRIPT) for name in ("猫", 'a, "b"', "no images")],
]
NAMES = {"0": {"name": "<b>spots</b>", "source": "model"}, "1": {"name": "$script", "source": "person"}}
D = 12


@pytest.fixture(scope="session")
def surveys():
    """For each head, a random model on 48 smooth random images."""
    rng, hierarchy = np.random.default_rng(0), Hierarchy.from_edges(EDGES)
    N = hierarchy.num_nodes
    corners = rng.integers(256, size=(48, 3, 3, 3), dtype=np.uint8)
    images = np.stack([Image.fromarray(one).resize((32, 32), Image.Resampling.BICUBIC) for one in corners])
    labels = np.resize(np.arange(hierarchy.num_inner - 1, N - 1), 48)  # One inner node, and all leaves but the last.
    split = Split(images, labels, paths=np.array([f"/home/someone/{row}.jpg" for row in range(48)]))

    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    shapes = jax.eval_shape(lambda: build_backbone("small").init(jax.random.key(0), images / 255, False))
    backbone = jax.tree.map(
        lambda leaf: normal(*leaf.shape) / 6 if leaf.ndim > 1 else np.full(leaf.shape, 0.25), shapes
    )
    head = {"attribute_layer": {"kernel": normal(64, D) / 16, "bias": normal(D) / 4}, "bias": normal(N) / 4}
    sparse = (0.5 + rng.random((N, D), np.float32)) * rng.permuted(np.tile(np.arange(D) < 3, (N, 1)), axis=1)
    sparse[0], sparse[1, :2] = 0, 1
    heads = {
        "criteria": head | {"criteria": sparse},
        "paper": head | {"criteria": normal(N, D), "weights": normal(D, N)},
    }
    config = Config("/home/someone/<pets>", image_size=32, backbone="small", pretrained=False)
    found = {}
    for name, params in heads.items():
        variables = {kind: {"backbone": tree} for kind, tree in backbone.items()}
        variables["params"]["head"] = params
        found[name] = Survey.of(
            Model(replace(config, head=name), hierarchy, "small", variables, {"names": NAMES}), split
        )
    return found


@pytest.fixture(params=["criteria", "paper"])
def survey(request, surveys):
    return surveys[request.param]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("Chromium is not installed")
    offline = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*offline, "--no-first-run", "--disable-sync"])
