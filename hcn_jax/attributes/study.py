"""What `hcn attributes` does: compare the methods, save a model, and later apply it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from hcn_jax.attributes import figures, results
from hcn_jax.attributes.dataset import AttributeData
from hcn_jax.attributes.descriptors import fit_reduction
from hcn_jax.attributes.feature_files import FEATURE_SUFFIXES, read_features
from hcn_jax.attributes.methods import METHODS, varies
from hcn_jax.attributes.model import AttributeModel
from hcn_jax.attributes.own_files import load_own, read_parts
from hcn_jax.attributes.photos import HISTOGRAMS, Photos, describe
from hcn_jax.attributes.protocol import as_model, fit_methods, partition, run_trial
from hcn_jax.attributes.published import load_apy, load_awa, load_cub
from hcn_jax.data.images import find_images
from hcn_jax.errors import InputError
from hcn_jax.hierarchy import read_hierarchy
from hcn_jax.hierarchy.matching import place_classes
from hcn_jax.tables import TABLE_SUFFIXES

MODEL_FILE = "attributes.npz"
_FEWEST_EXAMPLES = 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    """What to learn from and how. `hcn attributes --help` describes each field."""

    dataset: str
    data_dir: Path | None = None
    groups: Path | None = None
    features: Path | None = None
    parts: Path | None = None
    hierarchy: Path | None = None
    descriptor: str = HISTOGRAMS
    pyramid: bool = False
    common_pose: bool = False
    method: str = "proposed"
    splits: int = 1
    all_methods: bool = True
    seed: int = 0


def run_study(study: Study, workdir: Path) -> str:
    """Writes the comparison's results and figures and a model fitted on every example, and returns the table."""
    data = load_data(study)
    workdir.mkdir(parents=True, exist_ok=True)
    descriptors = describe(data.inputs, study.descriptor) if isinstance(data.inputs, Photos) else data.inputs

    rows = np.arange(len(data.labels))
    reduction = fit_reduction(descriptors, rows)
    if not (fits := fit_methods([study.method], data, reduction(descriptors.values), rows, study.seed)):
        raise InputError("--method=classwise needs classes within which attributes vary. Choose another method.")
    model = as_model(data, descriptors, reduction, fits[study.method])
    if isinstance(data.inputs, Photos):
        source = Path(study.descriptor).expanduser()
        descriptor = str(source.resolve()) if source.exists() and study.descriptor != HISTOGRAMS else study.descriptor
        model = replace(model, descriptor=descriptor, uses_parts=data.inputs.parts is not None)
    model.save(workdir / MODEL_FILE)
    for name in results.FILES + figures.FILES:  # They describe the model that was just replaced.
        (workdir / name).unlink(missing_ok=True)
    if not study.splits:
        return ""

    seeds = tqdm(range(study.seed, study.seed + study.splits), "Comparing", unit="split", leave=False, disable=None)
    methods = METHODS if study.all_methods else ("standard", "proposed")
    trials = [run_trial(data, descriptors, partition(data, seed), seed, methods) for seed in seeds]
    results.write_results(workdir, trials, data.vocabulary)
    figures.draw_figures(workdir, data, descriptors, trials)
    return results.markdown_table(results.collect(trials))


def load_data(study: Study) -> AttributeData:
    """The examples that a study names, checked for being enough to learn from."""
    data = _read(study)
    if isinstance(data.inputs, Photos):
        data = replace(data, inputs=replace(data.inputs, parts=None)) if study.pyramid else data
    elif study.descriptor != HISTOGRAMS or study.parts or study.pyramid:
        raise InputError(
            "--descriptor, --parts and --pyramid describe photos, and these examples are features already."
        )
    if len(data.labels) < _FEWEST_EXAMPLES:
        raise InputError(f"There are {len(data.labels)} labelled examples. Give at least {_FEWEST_EXAMPLES}.")
    if not varies(data.labels).any():
        raise InputError("No attribute has both a positive and a negative example. Label some of each.")
    if constant := np.array(data.vocabulary.names)[~varies(data.labels)].tolist():
        logger.warning(
            f"{len(constant)} attributes, such as {constant[0]!r}, never vary and are predicted as constants."
        )
    if study.hierarchy and len(data.class_names) < 2:
        raise InputError("--hierarchy groups classes, and these labels have none. Add a class column, or leave it out.")
    return replace(data, families=_families(study.hierarchy, data.class_names)) if study.hierarchy else data


def apply_model(
    workdir: Path, inputs: Sequence[Path], parts: Path | None = None
) -> tuple[list[str], list[str], np.ndarray]:
    """Applies a saved model to images and folders of them, or to one file of features.

    Returns:
        The examples' names, the attributes' names, and the probabilities [Q, M].
    """
    model = AttributeModel.load(workdir / MODEL_FILE)
    if inputs[0].suffix.lower() in FEATURE_SUFFIXES + TABLE_SUFFIXES:
        if inputs[1:]:
            raise InputError("Apply the model to one file of features at a time.")
        file = read_features(inputs[0])
        probabilities = model.probabilities(file.descriptors)
        return file.ids or list(map(str, range(len(probabilities)))), model.names, probabilities
    paths = [path for given in inputs for path in (find_images(given) if given.is_dir() else [given])]
    if not paths:
        raise InputError(f"There are no images in {inputs[0]}.")
    return list(map(str, paths)), model.names, model.probabilities(read_parts(parts, paths) if parts else Photos(paths))


def _read(study: Study) -> AttributeData:
    name = study.dataset.lower()
    takes = {"cub": ["common_pose"], "awa": ["features"], "apy": []}.get(name, ["features", "parts"])
    for option in ("features", "parts", "common_pose"):
        if getattr(study, option) and option not in takes:
            raise InputError(f"--{option} does not apply to --dataset={study.dataset}. Leave it out.")
    if name not in ("cub", "awa", "apy"):
        if not Path(study.dataset).expanduser().is_file():
            raise InputError(f"--dataset takes cub, awa, apy or a table of labels, and {study.dataset} is no file.")
        labels = Path(study.dataset).expanduser()
        return load_own(labels, study.groups, features=study.features, images=study.data_dir, parts=study.parts)
    if study.data_dir is None:
        raise InputError(f"--dataset={name} needs --data_dir, the folder into which it was unpacked.")
    if name == "cub":
        return load_cub(study.data_dir, study.groups, common_pose=study.common_pose)
    if name == "awa":
        return load_awa(study.data_dir, study.groups, study.features)
    return load_apy(study.data_dir, study.groups)


def _families(path: Path, class_names: list[str]) -> np.ndarray:
    """Each class's parent in a taxonomy."""
    taxonomy, placed = place_classes(read_hierarchy(path, class_names), [(name,) for name in class_names])
    return np.array([taxonomy.path(taxonomy.index(placed[name,]))[-2:][0] for name in class_names])
