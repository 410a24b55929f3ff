"""Finding published weights, and turning PyTorch's tensors into Linen parameters."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (gives NumPy the bfloat16 of some checkpoints)
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from hcn_jax.errors import InputError

Params = dict[str, Any]
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def find_files(source: str, names: Sequence[str], flag: str) -> list[Path]:
    """A model's files, in the folder `source` or, where there is none, in the hub repository of that name.

    Files that were downloaded once are found without the network. `flag` is how the user supplies a folder.
    """
    folder, listed = Path(source).expanduser(), ", ".join(names)
    if folder.is_dir():
        if absent := [name for name in names if not (folder / name).is_file()]:
            raise InputError(f"The folder {source} has no {', '.join(absent)}. Copy the model's {listed} into it.")
        return [folder / name for name in names]
    if not _HUB_NAME.fullmatch(source):
        raise InputError(f"{flag}={source} is neither a folder nor a Hugging Face name such as owner/model.")

    import huggingface_hub as hub
    from huggingface_hub import errors

    def fetch(name: str) -> Path:
        cached = hub.try_to_load_from_cache(source, name)
        return Path(cached if isinstance(cached, str) else hub.hf_hub_download(source, name))

    try:
        return [fetch(name) for name in names]
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"{source} is not a folder, and the Hugging Face hub has no {listed} under that name. "
            "Check the spelling; for a private model, run `hf auth login`."
        ) from error
    except Exception as error:  # The hub client passes on the errors of whichever HTTP library it uses.
        raise InputError(
            f"{source} is not on this machine and could not be downloaded ({type(error).__name__}). Copy {listed} "
            f"from https://huggingface.co/{source}/tree/main into a folder and pass {flag}=THAT_FOLDER."
        ) from error


class Tensors(dict[str, np.ndarray]):
    """The arrays of a safetensors file by name, in float32."""

    def __init__(self, path: Path):
        try:
            super().__init__({name: array.astype(np.float32, copy=False) for name, array in load_file(path).items()})
        except SafetensorError as error:
            raise InputError(f"{path} is damaged or incomplete ({error}). Delete it and download it again.") from error
        self.path, self._unread = path, set(self)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise InputError(f"{self.path} has no tensor {name}, so it is not a model that can be used here.")
        self._unread.discard(name)
        return super().__getitem__(name)

    def refuse_unread(self, unneeded: str) -> None:
        """Refuses a variant with more layers, which would load and give wrong features. `unneeded` is a pattern."""
        if extra := sorted(name for name in self._unread if not re.search(unneeded, name)):
            raise InputError(f"{self.path} is a variant that is not supported: it has the extra tensor {extra[0]!r}.")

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
