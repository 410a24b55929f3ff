"""Classifying images, with the probability of every class and the evidence for the answer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hcn_jax.data.images import as_upright_rgb, in_threads, read_image, resize
from hcn_jax.errors import InputError
from hcn_jax.explain.calibration import is_foreign, leaf_probabilities, node_probabilities
from hcn_jax.explain.evidence import Evidence, evidence
from hcn_jax.explain.patches import Grid
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training import run
from hcn_jax.training.model import Model

NONE_OF_THESE = "none of these"

Picture = str | Path | Image.Image | np.ndarray

_CHUNK = 256  # Images in memory at once.


@dataclass(frozen=True)
class Prediction:
    """The answer for one image.

    Attributes:
        path: The image's file, if it came from one.
        label: The name of a leaf; with a `confidence`, perhaps that of an inner node, or "none of these".
        answer: The label for people: "cheetah", "some kind of big cat" or "none of these".
        lineage: The names from the root to the label. It is empty for "none of these", and only then.
        probability: The label's calibrated probability; None for "none of these".
        score: The label's logit before calibration: `bias` plus the contributions of `evidence`.
        bias: The part of the score that does not depend on the image.
        evidence: Every term of the score, largest first.
        probabilities: The calibrated probability of every node, given that the image shows a known class.
    """

    path: str | None
    label: str
    answer: str
    lineage: list[str]
    probability: float | None
    score: float
    bias: float
    evidence: list[Evidence] = field(repr=False)
    probabilities: dict[str, float] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"evidence": [term._asdict() for term in self.evidence]}


class Predictor(Model):
    """A `Model` that answers for photos."""

    def predict(self, images: Picture | Iterable[Picture], confidence: float | None = None) -> Any:
        """A `Prediction` for one image, or a list of them for several.

        Args:
            images: Files, PIL images or uint8 arrays [H, W, 3], of any sizes.
            confidence: Answer with the narrowest class that has at least this probability, and with "none of these"
                for an image unlike every class. Without it, the answer is always the most probable leaf.
        """
        if isinstance(images, str | Path | Image.Image) or (isinstance(images, np.ndarray) and images.ndim < 4):
            return next(self.predictions([images], confidence))
        return list(self.predictions(images, confidence))

    def predictions(
        self,
        images: Iterable[Picture],
        confidence: float | None = None,
        on_unreadable: Callable[[Picture, InputError], None] | None = None,
    ) -> Iterator[Prediction]:
        """As `predict`, one by one in bounded memory. An unreadable image is an error, or goes to `on_unreadable`."""
        if confidence is not None and not 0 <= confidence <= 1:
            raise InputError(f"The confidence must be between 0 and 1, such as 0.9, not {confidence}.")
        if self.architecture == "features":
            raise InputError("This model was trained on precomputed features, so it cannot read images.")
        remaining = iter(images)
        while chunk := list(islice(remaining, _CHUNK)):
            readable = []
            for image, result in zip(chunk, in_threads(self._read, chunk)):
                if not isinstance(result, InputError):
                    readable.append((str(image) if isinstance(image, str | Path) else None, *result))
                elif on_unreadable:
                    on_unreadable(image, result)
                else:
                    raise result
            if readable:
                paths, pixels, sizes = zip(*readable)
                values, peaks, grid = self.activations(np.stack(pixels), cache=False)
                for *found, path, size in zip(values, peaks, paths, sizes):
                    yield self._explain(*found, grid=grid, path=path, size=size, confidence=confidence)

    def _read(self, image: Picture) -> tuple[np.ndarray, tuple[int, int]] | InputError:
        """The pixels that the network sees, and the original's upright (width, height)."""
        if isinstance(image, np.ndarray):
            if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
                return InputError(f"An image must be uint8 [H, W, 3], not {image.dtype} {list(image.shape)}.")
            image = Image.fromarray(image)
        try:
            size = self.config.image_size
            upright = as_upright_rgb(image) if isinstance(image, Image.Image) else read_image(image, size)
        except InputError as error:
            return error
        return resize(upright, size), upright.info["full_size"]

    def _explain(
        self,
        values: np.ndarray,
        peaks: np.ndarray,
        *,
        grid: Grid,
        path: str | None,
        size: tuple[int, int],
        confidence: float | None,
    ) -> Prediction:
        hierarchy = self.hierarchy
        probabilities = node_probabilities(leaf_probabilities(self, values[None])[0], hierarchy)
        by_name = dict(zip(hierarchy.names, probabilities.tolist()))
        if confidence is not None and is_foreign(self, values[None])[0]:
            return Prediction(path, NONE_OF_THESE, NONE_OF_THESE, [], None, 0.0, 0.0, [], by_name)
        node = narrowest(probabilities, confidence or 0, hierarchy)
        terms, bias = evidence(self, values, peaks, grid, node, size), float(self.bias[node])
        return Prediction(
            path,
            label=hierarchy.names[node],
            answer="some kind of " * (node < hierarchy.num_inner) + hierarchy.titles[node],
            lineage=[hierarchy.names[step] for step in hierarchy.path(node)],
            probability=float(probabilities[node]),
            score=bias + sum(term.contribution for term in terms),
            bias=bias,
            evidence=terms,
            probabilities=by_name,
        )


def narrowest(probabilities: np.ndarray, confidence: float, hierarchy: Hierarchy) -> int:
    """Of the nodes whose probability [N] reaches `confidence`: the fewest leaves, then most probable, then deepest.

    >>> cats = Hierarchy.from_edges([("tabby", "cat"), ("manx", "cat"), ("cat", "feline"), ("tiger", "feline")])
    >>> [cats.names[narrowest(np.array([1, 0.9, 0.6, 0.3, 0.1]), confidence, cats)] for confidence in (0, 0.8, 0.95)]
    ['tabby', 'cat', 'feline']
    """
    ancestor, node = hierarchy.pairs
    leaves_under = np.bincount(ancestor, node >= hierarchy.num_inner)
    return int(np.lexsort((np.negative(hierarchy.depths), -probabilities, leaves_under, probabilities < confidence))[0])


def load(workdir: str | Path) -> Predictor:
    """The trained model of a run folder, ready to `predict`. It needs neither the training data nor a network."""
    model = run.load(workdir)
    return Predictor(**{item.name: getattr(model, item.name) for item in fields(model)})
