"""Fitted attribute classifiers, with all that is needed to apply them to new photos or features."""

import json
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import expit

from hcn_jax.attributes.descriptors import Block, Descriptors, centred, column_spans
from hcn_jax.attributes.photos import Photos, describe
from hcn_jax.errors import InputError, suggest
from hcn_jax.files import replacing
from hcn_jax.tables import name_key

FORMAT = 1
_ARRAYS = ("mean", "weights", "intercept")


@dataclass(frozen=True)
class AttributeModel:
    """M logistic classifiers on F descriptor values: `(values - mean) @ weights + intercept`, with PCA folded in.

    Attributes:
        names: The attributes.
        blocks: The descriptor's layout.
        columns: The names of its values, where they came from a table.
        descriptor: What describes photos, as in `describe`; None for a model of features computed elsewhere.
        uses_parts: Whether photos are described at their parts.
    """

    names: list[str]
    mean: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray
    blocks: list[Block]
    columns: list[str] | None = None
    descriptor: str | None = None
    uses_parts: bool = False

    @property
    def windows(self) -> list[str]:
        return list(dict.fromkeys(block.window for block in self.blocks))

    def probabilities(self, inputs: Photos | Descriptors) -> np.ndarray:
        """The probability that each of Q examples has each attribute, [Q, M]."""
        return expit(self.logits(self._values(inputs)))

    def logits(self, values: np.ndarray) -> np.ndarray:
        """The log odds [Q, M] for descriptor values [Q, F]."""
        return centred(values, self.mean) @ self.weights + self.intercept

    def contributions(self, values: np.ndarray, attribute: int) -> np.ndarray:
        """What each of `windows` adds to an attribute's log odds, [Q, W]. The intercept is the rest."""
        terms = centred(values, self.mean) * self.weights[:, attribute]
        by_block = np.stack([terms[:, span].sum(1) for span in column_spans([b.width for b in self.blocks])], axis=1)
        return by_block @ np.array([[block.window == window for window in self.windows] for block in self.blocks])

    def save(self, path: Path) -> None:
        """Writes one npz file, of arrays and JSON."""
        description = {name: value for name, value in vars(self).items() if name not in _ARRAYS} | {"format": FORMAT}
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, description=json.dumps(description), **{name: getattr(self, name) for name in _ARRAYS})

    @classmethod
    def load(cls, path: Path) -> "AttributeModel":
        if not path.is_file():
            raise InputError(f"There is no attribute model at {path}. Train one first, with the same --workdir.")
        try:
            with path.open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))
            description = json.loads(arrays.pop("description").item())
            if (version := description.pop("format")) == FORMAT:
                return cls(**arrays, **description | {"blocks": [Block(*block) for block in description["blocks"]]})
        except (ValueError, EOFError, KeyError, TypeError, zipfile.BadZipFile):
            raise InputError(f"{path} is damaged, or not an attribute model. Train it again.") from None
        raise InputError(f"{path} has format {version}, and this hcn_jax reads format {FORMAT}. Upgrade hcn_jax.")

    def _values(self, inputs: Photos | Descriptors) -> np.ndarray:
        """The inputs as descriptor values in the order of training, [Q, F]."""
        if isinstance(inputs, Photos):
            if self.descriptor is None:
                raise InputError("This model was trained on features, not photos. Apply it to a file of such features.")
            inputs = describe(self._with_own_windows(inputs), self.descriptor)
        if self.columns and inputs.columns:
            position = {name_key(name): at for at, name in enumerate(inputs.columns)}
            if missing := [name for name in self.columns if name_key(name) not in position]:
                raise InputError(f"The model needs the feature {missing[0]!r}.{suggest(missing[0], inputs.columns)}")
            return inputs.values[:, [position[name_key(name)] for name in self.columns]]
        if inputs.values.shape[1] != len(self.mean):
            raise InputError(f"The model takes {len(self.mean)} features an example, not {inputs.values.shape[1]}.")
        return inputs.values

    def _with_own_windows(self, photos: Photos) -> Photos:
        """The photos with this model's parts, spelled and ordered as in training."""
        if not self.uses_parts:
            return replace(photos, parts=None)
        if photos.parts is None:
            raise InputError(f"This model looks at parts ({', '.join(self.windows)}). Locate them with --parts.")
        spelled = {name_key(window): window for window in self.windows}
        if unknown := [name for name in photos.part_names if name_key(name) not in spelled]:
            raise InputError(f"The model knows no part {unknown[0]!r}.{suggest(unknown[0], self.windows)}")
        hidden = np.full((len(photos.paths), len(spelled), 2), np.nan)
        names = self.windows + [spelled[name_key(name)] for name in photos.part_names]
        return replace(photos, parts=np.hstack([hidden, photos.parts]), part_names=names)
