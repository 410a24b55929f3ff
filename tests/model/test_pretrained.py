"""Random checkpoints in PyTorch's format, read by the library and by plain NumPy in PyTorch's own layout."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from huggingface_hub import constants
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file
from scipy.special import ndtr, softmax

from hcn_jax.errors import InputError
from hcn_jax.model.backbones import build_backbone
from hcn_jax.model.backbones.checkpoints import Tensors
from hcn_jax.model.backbones.pretrained import dinov2_variables, load_pretrained, resnet_variables
from hcn_jax.model.backbones.resnet import ResNet
from hcn_jax.model.backbones.vit import DinoV2, _bicubic


class Drawn(dict):
    """Draws each tensor when a NumPy reading first asks for it, so that reading also writes the checkpoint."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, name, *shape):
        if name not in self:
            values = self.rng.standard_normal(shape, np.float32) / np.sqrt(np.prod(shape[1:]), dtype=np.float32)
            self[name] = np.abs(values) + 0.5 if name.endswith("running_var") else values
        return self[name]

    def saved(self, folder):
        save_file(dict(self), folder / "model.safetensors")
        return Tensors(folder / "model.safetensors")


def photos(count, side):
    return np.random.default_rng(1).random((count, side, side, 3), np.float32)


def standardized(image):
    return ((image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)


def windows(x, size, stride, padding, fill=0):
    x = np.pad(x, [(0, 0), (padding, padding), (padding, padding)], constant_values=fill)
    return sliding_window_view(x, (size, size), (1, 2))[:, ::stride, ::stride]


def numpy_resnet(t, image, depths, bottleneck, width):
    def layer(x, conv, norm, out, size, stride=1):
        kernel = t(f"{conv}.weight", out, len(x), size, size)
        y = np.tensordot(kernel, windows(x, size, stride, size // 2), ([1, 2, 3], [0, 3, 4]))
        names = "running_mean", "running_var", "weight", "bias"
        mean, var, scale, bias = (t(f"{norm}.{name}", out)[:, None, None] for name in names)
        return (y - mean) / np.sqrt(var + 1e-5) * scale + bias

    x = windows(layer(standardized(image), "conv1", "bn1", width, 7, 2).clip(0), 3, 2, 1, -np.inf).max((3, 4))
    for stage, depth in enumerate(depths):
        for index in range(depth):
            name, out, stride = f"layer{stage + 1}.{index}", width << stage, 1 + (stage > 0 and index == 0)
            if bottleneck:
                y = layer(x, f"{name}.conv1", f"{name}.bn1", out, 1).clip(0)
                y = layer(y, f"{name}.conv2", f"{name}.bn2", out, 3, stride).clip(0)
                y = layer(y, f"{name}.conv3", f"{name}.bn3", 4 * out, 1)
            else:
                y = layer(x, f"{name}.conv1", f"{name}.bn1", out, 3, stride).clip(0)
                y = layer(y, f"{name}.conv2", f"{name}.bn2", out, 3)
            if stride == 2 or len(x) != len(y):
                x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", len(y), 1, stride)
            x = (x + y).clip(0)
    return x.transpose(1, 2, 0)


def numpy_dinov2(t, image, width, heads, depth):
    def linear(x, name, out):
        return x @ t(f"{name}.weight", out, x.shape[1]).T + t(f"{name}.bias", out)

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return x * t(f"{name}.weight", width) + t(f"{name}.bias", width)

    embed = "embeddings.patch_embeddings.projection"
    patches = windows(standardized(image), 14, 14, 0)
    x = np.einsum("chwij,ocij->hwo", patches, t(f"{embed}.weight", width, 3, 14, 14)) + t(f"{embed}.bias", width)
    shape, x = x.shape, np.vstack([t("embeddings.cls_token", 1, 1, width)[0], x.reshape(-1, width)])
    x = x + t("embeddings.position_embeddings", 1, len(x), width)[0]
    for name in (f"encoder.layer.{index}" for index in range(depth)):
        y = norm(x, f"{name}.norm1")
        parts = (linear(y, f"{name}.attention.attention.{part}", width) for part in ("query", "key", "value"))
        each_head = zip(*(np.hsplit(part, heads) for part in parts))
        y = np.hstack([softmax(q @ k.T / np.sqrt(width / heads), 1) @ v for q, k, v in each_head])
        x = x + linear(y, f"{name}.attention.output.dense", width) * t(f"{name}.layer_scale1.lambda1", width)
        y = linear(norm(x, f"{name}.norm2"), f"{name}.mlp.fc1", 4 * width)
        x = x + linear(y * ndtr(y), f"{name}.mlp.fc2", width) * t(f"{name}.layer_scale2.lambda1", width)
    return norm(x, "layernorm")[1:].reshape(shape)


def test_dinov2_equals_a_numpy_reading_of_its_checkpoint(tmp_path):
    drawn, images = Drawn(), photos(2, 42)
    expected = [numpy_dinov2(drawn, image, width=12, heads=3, depth=2) for image in images]
    apply = jax.jit(DinoV2(width=12, heads=3, depth=2, position_grid=3).apply)
    variables = dinov2_variables(drawn.saved(tmp_path))
    np.testing.assert_allclose(apply(variables, images), expected, atol=1e-4)
    assert apply.eval_shape(variables, photos(1, 64)).shape == (1, 5, 5, 12)


def test_positions_are_resized_as_pytorch_does():
    # torch.nn.functional.interpolate(..., size=(1, 3), mode="bicubic") of these five values.
    np.testing.assert_allclose(_bicubic(5, 3) @ [1, 4, 2, 8, 5], [2.0556, 2.0, 6.2778], atol=1e-4)


@pytest.mark.parametrize("bottleneck, fast, side", [(False, False, 27), (False, True, 27), (True, True, 32)])
def test_resnet_equals_a_numpy_reading_of_its_checkpoint(tmp_path, bottleneck, fast, side):
    drawn, images, sizes = Drawn(), photos(2, side), {"depths": (1, 2), "bottleneck": bottleneck, "width": 4}
    expected = [numpy_resnet(drawn, image, **sizes) for image in images]
    found = jax.jit(ResNet(fast=fast, **sizes).apply)(resnet_variables(drawn.saved(tmp_path)), images)
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.max(expected))


def test_fast_resnet_on_two_devices_trains_as_the_plain_one_does_on_one(tmp_path):
    drawn, images, sizes = Drawn(), photos(4, 20), {"depths": (1, 1), "bottleneck": False, "width": 4}
    numpy_resnet(drawn, images[0], **sizes)
    variables = resnet_variables(drawn.saved(tmp_path))

    def gradient(images, **fields):
        def loss(params):
            state = variables | {"params": params}
            maps, state = ResNet(**sizes, **fields).apply(state, images, True, mutable="batch_stats")
            return jnp.sin(maps).mean(), state

        return jax.grad(loss, has_aux=True)(variables["params"])

    alone = jax.jit(gradient)(images)
    spread = jax.pmap(lambda x: gradient(x, fast=True, axis_name="batch"), "batch")(images.reshape(2, 2, 20, 20, 3))
    jax.tree.map(lambda one, two: np.testing.assert_allclose(np.array(two).mean(0), one, atol=1e-4), alone, spread)


def test_a_folder_or_file_is_recognised_by_its_tensors(tmp_path):
    drawn = Drawn()
    numpy_resnet(drawn, photos(1, 8)[0], depths=(2, 2, 2, 2), bottleneck=False, width=64)
    save_file({name: array.astype(ml_dtypes.bfloat16) for name, array in drawn.items()}, tmp_path / "model.safetensors")
    for source in tmp_path, tmp_path / "model.safetensors":
        architecture, variables = load_pretrained(source)
        assert architecture == "resnet18"
        np.testing.assert_allclose(variables["params"]["stem"]["norm"]["bias"], drawn["bn1.bias"], rtol=0.01)


def test_unusable_weights_are_explained(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'resnet18'"):
        load_pretrained("resnet-18")
    with pytest.raises(InputError, match="neither a folder"):
        load_pretrained(tmp_path / "absent")
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        load_pretrained(tmp_path)
    drawn = Drawn()
    numpy_resnet(drawn, photos(1, 8)[0], depths=(1,), bottleneck=False, width=4)
    path = drawn.saved(tmp_path).path
    with pytest.raises(InputError, match="none of the supported"):
        load_pretrained(tmp_path)
    drawn("layer1.0.se.fc1.bias", 4)
    drawn.saved(tmp_path)
    with pytest.raises(InputError, match=r"extra tensor 'layer1\.0\.se"):
        load_pretrained(tmp_path)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="damaged or incomplete"):
        load_pretrained(tmp_path)


def test_without_network_or_cache_the_message_says_how_to_supply_the_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"model\.safetensors from .*facebook/dinov2-small.* --backbone=THAT_FOLDER"):
        load_pretrained("dinov2-small")


@pytest.mark.hub
@pytest.mark.parametrize(
    "name, expected",
    [
        ("dinov2-small", [45.7707, 46.4141, 48.2352]),
        ("resnet18", [5.4007, 16.7682, 15.9605]),
        ("resnet50", [3.1735, 7.5512, 25.9322]),
    ],
)
def test_published_weights_give_the_original_outputs(name, expected):
    """`expected` is the norm of the first, middle and last cell, from transformers or timm on the same image."""
    image = np.fromfunction(lambda _, y, x, c: (x * y // 16 + 40 * c) % 256, (1, 224, 224, 3), dtype=int) / 255
    architecture, variables = load_pretrained(name)
    maps = jax.jit(build_backbone(architecture).apply)(variables, image)
    cells = np.asarray(maps).reshape(-1, maps.shape[-1])
    np.testing.assert_allclose(np.linalg.norm(cells[[0, len(cells) // 2, -1]], axis=1), expected, rtol=1e-3)
