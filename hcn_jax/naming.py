"""Naming a run's attributes: from a run folder and a word list or label table to its new model and report."""

from pathlib import Path

import numpy as np

from hcn_jax.attributes.own_files import read_attribute_labels
from hcn_jax.data.images import ImageFiles
from hcn_jax.errors import InputError
from hcn_jax.explain.naming import label_names, phrase_names, with_names
from hcn_jax.explain.naming.clip import DEFAULT_CLIP, load_clip
from hcn_jax.explain.naming.vocabulary import VOCABULARY, read_words
from hcn_jax.report import write_report
from hcn_jax.training import run
from hcn_jax.training.inputs import reload_dataset
from hcn_jax.training.model import Model

MAX_IMAGES = 20_000  # Patches come from a sample of a larger training set.


def name(
    workdir: str | Path,
    *,
    words: str | Path | None = None,
    labels: str | Path | None = None,
    data_dir: str | Path | None = None,
    clip: str | Path | None = None,
) -> Model:
    """Does what `hcn name` does, with its flags as keywords, and returns the named model."""
    if labels and (words or clip):
        raise InputError("--labels names attributes without --words or --clip. Run the command once with each.")
    if data_dir and not labels:
        raise InputError("--data_dir is the folder of the images in --labels. Give both or neither.")
    phrases = read_words(Path(words)) if words else VOCABULARY
    workdir = Path(workdir)
    run.read_description(workdir)  # Locking would create a folder that was mistyped.
    with run.locked(workdir):
        model = run.load(workdir)
        if model.architecture == "features":
            raise InputError(f"{workdir} was trained on features and has no images. Set its names with `hcn edit`.")
        dataset = reload_dataset(workdir, model.hierarchy)
        if labels:
            paths, values, names = read_attribute_labels(Path(labels), Path(data_dir) if data_dir else None)
            proposed = label_names(model, ImageFiles(paths, model.config.image_size), values, names)
            model = with_names(model, proposed, "labels")
        else:
            rows = np.sort(np.random.default_rng(model.config.seed).permutation(len(dataset.train))[:MAX_IMAGES])
            images = dataset.train.take(rows).images
            model = with_names(model, phrase_names(model, images, phrases, load_clip(clip or DEFAULT_CLIP)))
        run.save_model(workdir, model)
        write_report(workdir, model, dataset.test)
    return model
