"""Image classifiers that define each class as an encyclopedia does, and decide by those definitions.

Importing the package loads neither JAX nor any dataset library.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcn_jax.errors import InputError

if TYPE_CHECKING:
    from hcn_jax.explain.prediction import Predictor

__all__ = ["InputError", "load", "train"]


def load(workdir: str | Path) -> "Predictor":
    """The finished model in a run folder."""
    from hcn_jax.explain import prediction

    return prediction.load(workdir)


def train(workdir: str | Path, dataset: str | Path = "demo", **settings: Any) -> "Predictor":
    """Does what `hcn train` does, with its flags as keywords, and returns the model.

    >>> import tempfile
    >>> from hcn_jax.data import demo
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model = train(folder, "demo", epochs=1)
    >>> answer = model.predict(demo.generate(train_size=0).dataset.test.images[0])
    >>> abs(answer.bias + sum(term.contribution for term in answer.evidence) - answer.score) < 1e-3
    True
    """
    from hcn_jax import workflow
    from hcn_jax.training.config import configure

    workflow.train(configure(str(dataset), **settings), workdir)
    return load(workdir)
