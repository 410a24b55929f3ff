"""Compares the pretrained networks' outputs with those of transformers and timm, and fails where they differ.

python -m benchmarks.originals --torch_python=PYTHON --images=FOLDER
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from absl import flags

from experiments._command import run

TORCH_PYTHON = flags.DEFINE_string("torch_python", None, "A Python with torch, transformers and timm.", required=True)
IMAGES = flags.DEFINE_string("images", None, "A folder of photos, of which two are used.", required=True)
MODELS = flags.DEFINE_list("models", "dinov2-small,dinov2-base,resnet18,resnet50,clip", "What to compare.")
SIZE = flags.DEFINE_integer("image_size", 224, "The backbones' input size.")
TEXTS = ["a close-up of a Yellow wing", "spots", "café, naïve & 猫"]
TOLERANCE = 1e-3


def original(name: str, images: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "inputs.npz"), Path(folder, "outputs.npy")
        np.savez(inputs, images=images, texts=TEXTS)
        script = Path(__file__).with_name("torch_backbones.py")
        subprocess.run([TORCH_PYTHON.value, script, "outputs", name, inputs, outputs], check=True)
        return np.load(outputs)


def main(_: list[str]) -> None:
    import jax

    from hcn_jax.data.images import ImageFiles, find_images
    from hcn_jax.explain.naming.clip import DEFAULT_CLIP, load_clip
    from hcn_jax.model.backbones import build_backbone
    from hcn_jax.model.backbones.pretrained import HUB_NAMES, load_pretrained

    paths, errors = find_images(IMAGES.value), []
    for name in MODELS.value:
        images = ImageFiles(paths, 224 if name == "clip" else SIZE.value)[np.array([0, -1])]
        if name == "clip":
            clip, expected = load_clip(), original(DEFAULT_CLIP, images)
            ours = {"cached": np.concatenate([clip.embed_images(images), clip.embed_texts(TEXTS)])}
        else:
            (architecture, variables), expected = load_pretrained(name), original(HUB_NAMES[name], images)
            ours = {
                layers: jax.jit(build_backbone(architecture, fast=layers == "fast").apply)(variables, images / 255)
                for layers in ("plain", "fast")
            }
        for layers, result in ours.items():
            errors.append(np.abs(np.reshape(result, expected.shape) - expected).max() / np.abs(expected).max())
            print(f"{name} ({layers}): the largest difference is {errors[-1]:.1e} of the largest value")
    sys.exit(not all(error < TOLERANCE for error in errors))


if __name__ == "__main__":
    run(main)
