"""Finding published weights, and turning PyTorch's tensors into Linen parameters."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from hcn_jax.errors import InputError

Params = dict[str, Any]
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def find_file(source: str, filename: str, flag: str) -> Path:
    """A file of a model, in the folder `source` or, where there is none, in the hub repository of that name.

    A file that was downloaded once is found without the network. `flag` is how the user supplies a folder.
    """
    folder = Path(source).expanduser()
    if folder.is_dir():
        if not (folder / filename).is_file():
            raise InputError(f"The folder {source} has no {filename}. Copy that file of the model into it.")
        return folder / filename
    if not HUB_NAME.fullmatch(source):
        raise InputError(f"{flag}={source} is neither a folder nor a Hugging Face name such as owner/model.")

    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(source, filename)
        return Path(cached if isinstance(cached, str) else hub.hf_hub_download(source, filename))
    except hub.errors.LocalEntryNotFoundError as error:
        raise InputError(
            f"The weights of {source} are not on this machine, and the Hugging Face hub cannot be reached. Download "
            f"https://huggingface.co/{source}/resolve/main/{filename} into a folder and pass {flag}=THAT_FOLDER."
        ) from error
    except (hub.errors.HfHubHTTPError, hub.errors.HFValidationError) as error:
        raise InputError(
            f"{source} is not a folder, and the Hugging Face hub gave no {filename} under that name. "
            "Check the spelling; for a private model, run `hf auth login`."
        ) from error


class Tensors(dict[str, np.ndarray]):
    """The arrays of a safetensors file by name, in float32."""

    def __init__(self, path: Path):
        import ml_dtypes  # noqa: F401 (gives NumPy bfloat16)

        try:
            super().__init__({name: array.astype(np.float32, copy=False) for name, array in load_file(path).items()})
        except SafetensorError as error:
            raise InputError(f"{path} is damaged or incomplete ({error}). Delete it and download it again.") from error
        self.path = path

    def __missing__(self, name: str) -> np.ndarray:
        raise InputError(f"{self.path} has no tensor {name}, so it is not a model that can be used here.")

    def dense(self, *names: str) -> Params:
        """One Dense layer from Linear layers side by side."""
        return {
            "kernel": np.concatenate([self[f"{name}.weight"] for name in names]).T.copy(),
            "bias": np.concatenate([self[f"{name}.bias"] for name in names]),
        }

    def kernel(self, name: str) -> np.ndarray:
        """A convolution's kernel, [height, width, in, out]."""
        return self[f"{name}.weight"].transpose(2, 3, 1, 0).copy()

    def norm(self, name: str) -> Params:
        return {"scale": self[f"{name}.weight"], "bias": self[f"{name}.bias"]}
