"""What every source of attribute labels is read into."""

from dataclasses import dataclass

import numpy as np

from hcn_jax.attributes.descriptors import Descriptors
from hcn_jax.attributes.groups import Vocabulary
from hcn_jax.attributes.photos import Photos


@dataclass(frozen=True)
class AttributeData:
    """Q examples labelled with M attributes.

    Attributes:
        inputs: The photos, or features in their place.
        labels: float32 [Q, M] of 1, 0, or NaN where not known.
        classes: [Q] each example's position in `class_names`; all 0 if there are no classes.
        unseen: [K] the classes that are never trained on, where the dataset fixes them.
        families: [K] a coarser class for each class, where there is a taxonomy.
        together: [Q] equal for examples that no split may separate: near-identical photos, or those of one site.
    """

    inputs: Photos | Descriptors
    labels: np.ndarray
    vocabulary: Vocabulary
    classes: np.ndarray
    class_names: list[str]
    unseen: np.ndarray | None = None
    families: np.ndarray | None = None
    together: np.ndarray | None = None
