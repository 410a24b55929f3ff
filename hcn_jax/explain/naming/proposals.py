"""Proposing names for the attributes in use, as {attribute: name}, and giving them to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hcn_jax.data.dataset import Images
from hcn_jax.explain.criteria import attributes_in_use
from hcn_jax.explain.naming.clip import Clip, load_clip
from hcn_jax.explain.naming.matching import match_labels, match_phrases
from hcn_jax.explain.naming.mosaics import VIEWS, mosaics
from hcn_jax.explain.naming.vocabulary import VOCABULARY
from hcn_jax.training.model import Model

SOURCES = ("model", "labels", "person")  # Where a name comes from, the least trusted first.
_AT_ONCE = 256  # Attributes whose pictures are in memory together.


def phrase_names(
    model: Model, images: Images, phrases: Sequence[str] = VOCABULARY, clip: Clip | None = None
) -> dict[int, str]:
    """The phrases that CLIP finds in each attribute's strongest patches of `images`. Weak matches are left out."""
    clip, attributes = clip or load_clip(), attributes_in_use(model)
    activations, vectors = model.activations(images), []
    for start in range(0, len(attributes), _AT_ONCE):
        pictures = mosaics(images, activations, attributes[start : start + _AT_ONCE], clip.image_size)
        vectors += list(clip.embed_images(np.concatenate(pictures)).reshape(len(pictures), len(VIEWS), -1).mean(1))
    if not vectors:
        return {}
    similarity, reference = (np.array(vectors) @ clip.embed_texts(texts).T for texts in (phrases, VOCABULARY))
    return _matched(attributes, match_phrases(similarity, phrases, reference), phrases)


def label_names(model: Model, images: Images, labels: np.ndarray, names: Sequence[str]) -> dict[int, str]:
    """The `names` of the labels [Q, M] of `images` that each attribute follows. Weak matches are left out."""
    attributes = attributes_in_use(model)
    return _matched(attributes, match_labels(model.activations(images).values[:, attributes], labels), names)


def _matched(attributes: np.ndarray, matches: np.ndarray, names: Sequence[str]) -> dict[int, str]:
    return {attribute: names[match] for attribute, match in zip(attributes.tolist(), matches) if match >= 0}


def with_names(model: Model, names: Mapping[int, str], source: str = "model") -> Model:
    """The model with these names in place of all earlier ones from `source`. Names from a more trusted one stay."""
    earlier = {key: entry for key, entry in model.extras.get("names", {}).items() if entry["source"] != source}
    trusted = {key: entry for key, entry in earlier.items() if SOURCES.index(entry["source"]) > SOURCES.index(source)}
    proposed = {str(attribute): {"name": name, "source": source} for attribute, name in names.items()}
    return replace(model, extras=model.extras | {"names": earlier | proposed | trusted})
