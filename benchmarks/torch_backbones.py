"""The PyTorch side of features.py and originals.py. It needs torch, transformers and timm, and not hcn_jax."""

import json
import os
import sys
import time
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import torch
import transformers
from PIL import Image

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


def import_timm():
    """timm imports torchvision for transforms and datasets, which its models do not need."""
    try:
        import torchvision  # noqa: F401
    except (ImportError, RuntimeError):
        for part in ("", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".datasets"):
            sys.modules["torchvision" + part] = MagicMock()
        sys.modules["torchvision.ops.misc"].FrozenBatchNorm2d = type("Unused", (torch.nn.Module,), {})
    import timm

    return timm


def load(name):
    """A function from standardised images [B, 3, S, S] to feature maps [B, cells, C]."""
    if "dinov2" in name:
        model = transformers.Dinov2Model.from_pretrained(name).eval()
        return lambda x: model(x).last_hidden_state[:, 1:]
    model = import_timm().create_model(f"hf-hub:{name}", pretrained=True).eval().to(memory_format=torch.channels_last)
    return lambda x: model.forward_features(x.contiguous(memory_format=torch.channels_last)).flatten(2).mT


def standardize(pixels, statistics=IMAGENET):
    mean, deviation = torch.tensor(statistics)[..., None, None]
    return (torch.tensor(pixels).movedim(-1, -3) / 255 - mean) / deviation


class Files(torch.utils.data.Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        return standardize(np.array(Image.open(self.paths[row]).convert("RGB").resize((224, 224), Image.BICUBIC)))


def throughput(name, listing, started):
    """The seconds to the end of a first pass, and the best rate over DataLoader settings and the CPU's precisions."""
    model, paths = load(name), json.loads(Path(listing).read_text())

    def rate(bfloat16, batch, workers):
        start = time.perf_counter()
        with torch.autocast("cpu", enabled=bfloat16):
            for images in torch.utils.data.DataLoader(Files(paths), batch, num_workers=workers):
                model(images).half().numpy()
        return len(paths) / (time.perf_counter() - start)

    has_bfloat16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    rate(has_bfloat16, 8, 0)
    cold, loaders = time.time() - float(started), ((8, 0), (8, 1), (32, os.cpu_count()))
    model(torch.zeros(min(32, len(paths)), 3, 224, 224))
    best = max(rate(bfloat16, *loader) for bfloat16 in {False, has_bfloat16} for loader in loaders)
    print(json.dumps({"cold_seconds": cold, "images_per_second": best}))


def clip_outputs(name, pixels, texts):
    """timm's image encoder, and transformers' text encoder given the same checkpoint."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    tensors = load_file(file := hf_hub_download(name, "open_clip_model.safetensors"))
    state = {
        "text_projection.weight": tensors["text_projection"].T,
        "text_model.embeddings.token_embedding.weight": tensors["token_embedding.weight"],
        "text_model.embeddings.position_embedding.weight": tensors["positional_embedding"],
    }
    renamed = {"ln_1": "layer_norm1", "ln_2": "layer_norm2", "mlp.c_fc": "mlp.fc1", "mlp.c_proj": "mlp.fc2"}
    for kind in ("weight", "bias"):
        state[f"text_model.final_layer_norm.{kind}"] = tensors[f"ln_final.{kind}"]
        for index in range(12):
            old, new = f"transformer.resblocks.{index}", f"text_model.encoder.layers.{index}"
            for before, after in (renamed | {"attn.out_proj": "self_attn.out_proj"}).items():
                state[f"{new}.{after}.{kind}"] = tensors[f"{old}.{before}.{kind}"]
            for part, tensor in zip("qkv", tensors[f"{old}.attn.in_proj_{kind}"].chunk(3)):
                state[f"{new}.self_attn.{part}_proj.{kind}"] = tensor
    text_model = transformers.CLIPTextModelWithProjection(transformers.CLIPTextConfig()).eval()
    text_model.load_state_dict(state)
    tokens = transformers.CLIPTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    image_model = (
        import_timm()
        .create_model(
            "vit_base_patch32_clip_quickgelu_224.openai", pretrained=True, pretrained_cfg_overlay={"file": file}
        )
        .eval()
    )
    vectors = image_model(standardize(pixels, CLIP)), text_model(**tokens).text_embeds
    return torch.nn.functional.normalize(torch.cat(vectors))


def outputs(name, inputs, target):
    given = np.load(inputs)
    if "clip" in name:
        np.save(target, clip_outputs(name, given["images"], given["texts"].tolist()).numpy())
    else:
        np.save(target, load(name)(standardize(given["images"])).numpy())


if __name__ == "__main__":
    with torch.inference_mode():
        {"throughput": throughput, "outputs": outputs}[sys.argv[1]](*sys.argv[2:])
