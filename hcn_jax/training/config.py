"""Everything that decides what a run learns, and the defaults for each dataset. Nothing here imports JAX."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcn_jax.errors import InputError, suggest

FROM_SCRATCH = ("table1", "nin", "small", "speedy")
ARRAY_SUFFIXES = (".npz", ".npy")
_TFDS_NAME = re.compile(r"\w+(/[\w.-]+)?(:[\d.*]+)?")
_IMAGE_SIZES = {"table1": (8, 1), "nin": (67, 1), "speedy": (8, 8)}  # The smallest, and the step from it.
_LIMITS = {"image_size": 4096, "shift": 4096, "num_attributes": 100_000}
CHOICES = {
    "head": ("paper", "criteria"),
    "recipe": ("fast", "paper"),
    "activation": ("leaky_relu", "relu", "sigmoid"),
}


def ramp_sizes(image_size: int) -> tuple[int, int]:
    """The reduced resolutions that `Config.ramp` gives a share of the steps to."""
    return image_size // 2, image_size * 3 // 4


@dataclass(frozen=True)
class Config:
    """A run's settings. `configure` fills in what suits a dataset; `hcn train --help` describes each field."""

    dataset: str = "demo"
    data_dir: str | None = None
    hierarchy: str | None = None
    split_by: str | None = None
    spurious: str | None = None
    image_size: int = 224

    backbone: str = "dinov2-small"
    pretrained: bool = True
    head: str = "criteria"
    num_attributes: int | None = None
    k: int = 5
    activation: str = "leaky_relu"
    loss_weights: tuple[float, ...] = (0.69, 0.29, 0.01, 0.01, 0.0)
    smoothing: float = 0.0

    recipe: str = "fast"
    epochs: int = 10
    finetune_epochs: int = 0
    batch_size: int = 64
    accumulate: int = 1
    rate_scale: float = 1.0
    ramp: tuple[float, ...] = (0.0, 0.0)
    shift: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("loss_weights", "ramp"):
            try:
                object.__setattr__(self, name, tuple(map(float, getattr(self, name))))
            except ValueError as error:
                raise InputError(f"--{name} takes numbers separated by commas ({error}).") from None
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"--{name} must be one of {', '.join(choices)}.{suggest(value, choices)}")
        for name in ("image_size", "num_attributes", "k", "epochs", "batch_size", "accumulate", "rate_scale"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"--{name} must be above 0, not {value}.")
        for name in ("finetune_epochs", "shift", "seed"):
            if (value := getattr(self, name)) < 0:
                raise InputError(f"--{name} must be 0 or more, not {value}.")
        if len(self.loss_weights) != 5 or not all(weight >= 0 for weight in self.loss_weights):
            raise InputError("--loss_weights takes five numbers that are 0 or more: alpha,beta,gamma,delta,mu.")
        if not 0 <= self.smoothing < 1:
            raise InputError(f"--smoothing must be from 0 to below 1, not {self.smoothing}.")
        if len(self.ramp) != 2 or not (min(self.ramp) >= 0 and sum(self.ramp) < 1):
            raise InputError("--ramp takes two shares of the steps that add up to less than 1, such as 0.2,0.3.")
        smallest, multiple = _IMAGE_SIZES.get(self.backbone, (1, 1))
        for size, share in zip((self.image_size, *ramp_sizes(self.image_size)), (1, *self.ramp)):
            if share and (size < smallest or size % multiple):
                allowed = f"{smallest}, {smallest + multiple}, ... pixels"
                raise InputError(f"{self.backbone} takes {allowed}, not {size}. Change --image_size or --ramp.")
        if not self.pretrained and self.backbone not in (*FROM_SCRATCH, "resnet18", "resnet50"):
            raise InputError(f"The backbone {self.backbone} cannot be trained from scratch. Add --pretrained.")
        if self.spurious and self.dataset != "demo":
            raise InputError("--spurious plants a shortcut in the demo only. Leave it out.")
        if self.batch_size % self.accumulate:
            raise InputError(f"--accumulate={self.accumulate} must divide --batch_size={self.batch_size}.")

    @property
    def frozen(self) -> bool:
        """Whether the backbone keeps its pretrained weights, so that its features can be cached."""
        return self.pretrained and not self.finetune_epochs


_DEFAULTS: dict[str, dict[str, Any]] = {
    "demo": {"backbone": "small", "head": "criteria", "image_size": 64, "num_attributes": 32, "epochs": 4},
    "cifar100": {
        "backbone": "table1",
        "head": "paper",
        "image_size": 32,
        "num_attributes": 512,
        "epochs": 4,
        "batch_size": 128,
    },
    "imagenet2012": {
        "backbone": "nin",
        "pretrained": False,
        "head": "paper",
        "num_attributes": 6144,
        "loss_weights": (0.699, 0.299, 0.001, 0.001, 0.0),
        "epochs": 90,
        "batch_size": 256,
    },
}
# What suits a dataset with one backbone under the fast recipe, and then the criteria head.
_REFINEMENTS: dict[tuple[str, ...], dict[str, Any]] = {
    ("cifar100", "table1", "fast"): {"ramp": (0, 0.5)},
    ("cifar100", "table1", "fast", "criteria"): {"finetune_epochs": 12},
    ("cifar100", "table1", "paper"): {"epochs": 10},
    ("cifar100", "speedy", "fast"): {"epochs": 18, "batch_size": 512, "shift": 2, "ramp": (0, 0.55), "smoothing": 0.25},
    ("cifar100", "speedy", "fast", "criteria"): {"finetune_epochs": 8},
}


def configure(dataset: str = "demo", **chosen: Any) -> Config:
    """The defaults for a dataset, overridden by every chosen setting that is not None.

    >>> configure("cifar100", epochs=8).backbone
    'table1'
    """
    chosen = {name: value for name, value in chosen.items() if value is not None}
    for name, most in _LIMITS.items():
        if chosen.get(name, 0) > most:
            raise InputError(f"--{name} must be at most {most:,}, not {chosen[name]:,}.")
    settings = _DEFAULTS.get(dataset, {}) | chosen
    key = dataset, *(settings.get(name, getattr(Config, name)) for name in ("backbone", "recipe", "head"))
    settings |= _REFINEMENTS.get(key[:3], {}) | _REFINEMENTS.get(key, {}) | chosen
    if Path(dataset).suffix.lower() in ARRAY_SUFFIXES:
        if chosen.get("backbone", "features") != "features" or chosen.get("finetune_epochs"):
            raise InputError("Precomputed features need no backbone. Leave out --backbone and --finetune_epochs.")
        settings |= {"backbone": "features", "pretrained": True}
    elif settings.get("backbone") == "features":
        raise InputError("--backbone=features is for a --dataset of arrays (.npz or .npy). Leave it out.")
    if settings.get("backbone") in FROM_SCRATCH:
        if chosen.get("pretrained"):
            raise InputError(f"The {settings['backbone']} backbone has no pretrained weights. Leave out --pretrained.")
        settings["pretrained"] = False
    elif settings.get("pretrained", True):
        settings["image_size"] = chosen.get("image_size", Config.image_size)
    if settings.get("head") == "criteria":
        settings["num_attributes"] = chosen.get("num_attributes")

    # A run is opened later from other working directories.
    if dataset not in _DEFAULTS and (Path(dataset).expanduser().exists() or not _TFDS_NAME.fullmatch(dataset)):
        dataset = str(Path(dataset).expanduser().resolve())
    for name in ("data_dir", "hierarchy"):
        if name in settings:
            settings[name] = str(Path(settings[name]).expanduser().resolve())
    return Config(dataset, **settings)
