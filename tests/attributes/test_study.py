"""The whole job on generated photos: the top half is red or blue, and the bottom half striped or plain."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from hcn_jax.attributes import figures, photos
from hcn_jax.attributes.model import AttributeModel
from hcn_jax.attributes.protocol import partition
from hcn_jax.attributes.study import MODEL_FILE, Study, apply_model, load_data, run_study
from hcn_jax.errors import InputError


def draw(path, red, striped, rng):
    image = rng.integers(90, 130, (32, 32, 3), np.uint8)
    image[:16, :, 0 if red else 2] += 120
    image[16:, ::4] *= not striped
    Image.fromarray(image).save(path)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    lines = ["file,class,colour::$red^$,colour::blue,pattern::striped"]
    for row in range(120):
        label, is_exception = row % 12, row // 12 == row % 10
        red, striped = label % 2 ^ is_exception, label // 2 % 2
        draw(folder / f"{row}.png", red, striped, rng)
        lines.append(f"{row}.png,c{label},{red},{1 - red},{striped}")
    (folder / "labels.csv").write_text("\n".join(lines))
    (folder / "taxonomy.csv").write_text("child,parent\n" + "".join(f"c{at},f{at % 4}\n" for at in range(12)))
    return Study(str(folder / "labels.csv"), hierarchy=folder / "taxonomy.csv")


def test_partitions_are_disjoint_and_unseen_classes_are_never_trained_on(study):
    data = load_data(study)
    rows = partition(data, seed=3)
    assert sorted(np.concatenate(rows)) == list(range(120))
    assert [len(part) for part in rows] == [36, 24, 60]
    assert (
        set(data.classes[rows.train]) == set(data.classes[rows.seen]) == set(range(12)) - set(data.classes[rows.unseen])
    )


def test_a_site_stays_on_one_side_of_every_split(study, tmp_path):
    header, *lines = Path(study.dataset).read_text().splitlines()
    sites = np.arange(120) // 12
    (tmp_path / "labels.csv").write_text(f"{header},site\n" + "".join(map("{},{}\n".format, lines, sites)))
    rows = partition(load_data(Study(str(tmp_path / "labels.csv"), Path(study.dataset).parent)), seed=0)
    assert all(map(len, rows)) and set(sites[rows.train]).isdisjoint(sites[np.append(rows.seen, rows.unseen)])


def test_the_study_scores_draws_and_saves_a_model_that_applies_to_new_photos(study, tmp_path):
    table = run_study(study, tmp_path)
    measures = json.loads((tmp_path / "results.json").read_text())["measures"]
    assert "proposed - standard" in table
    assert list(measures) == ["lasso", "all-sharing", "classwise", "standard", "proposed", "chance", "ground truth"]
    assert measures["proposed"]["unseen"][0] > 0.99 > 0.7 > measures["chance"]["unseen"][0]
    assert measures["proposed"]["zero-shot"][0] > 2 * measures["chance"]["zero-shot"][0]
    assert measures["proposed"]["families"] == pytest.approx(measures["ground truth"]["families"])
    assert all(np.ptp(Image.open(tmp_path / name).convert("L")) > 100 for name in figures.FILES)

    assert_recognises_new_photos(tmp_path)


def assert_recognises_new_photos(workdir):
    (workdir / "new").mkdir()
    for name, red, striped in [("a", 1, 0), ("b", 0, 1)]:
        draw(workdir / f"new/{name}.png", red, striped, np.random.default_rng(1))
    assert apply_model(workdir, [workdir / "new"])[2].round().tolist() == [[1, 0, 0], [0, 1, 1]]


def random_resnet18():
    """Tensors as timm names them."""
    layers = [("conv1", "bn1", 64, 3, 7)]
    for stage, width in enumerate([64, 128, 256, 512], 1):
        before = max(width // 2, 64)
        for block, position in [(0, 1), (0, 2), (1, 1), (1, 2)]:
            name, inputs = f"layer{stage}.{block}", before if (block, position) == (0, 1) else width
            layers.append((f"{name}.conv{position}", f"{name}.bn{position}", width, inputs, 3))
        if stage > 1:
            layers.append((f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", width, before, 1))
    rng, tensors = np.random.default_rng(0), {}
    for conv, norm, width, inputs, side in layers:
        tensors[f"{conv}.weight"] = rng.standard_normal((width, inputs, side, side), np.float32) / (inputs**0.5 * side)
        for name, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            tensors[f"{norm}.{name}"] = np.full(width, value, np.float32)
    return tensors


def test_a_model_on_a_backbones_features_finds_that_backbone_again_from_another_folder(study, tmp_path, monkeypatch):
    (tmp_path / "backbone").mkdir()
    save_file(random_resnet18(), tmp_path / "backbone/model.safetensors")
    monkeypatch.setattr(photos, "PRETRAINED_SIZE", 64)
    monkeypatch.chdir(tmp_path)
    run_study(replace(study, descriptor="backbone", splits=0), tmp_path / "run")
    monkeypatch.chdir(tmp_path / "run")
    assert {block.channel for block in AttributeModel.load(Path(MODEL_FILE)).blocks} == {"resnet18"}
    assert_recognises_new_photos(tmp_path / "run")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": "cub"}, "needs --data_dir"),
        ({"dataset": "cubs"}, "is no file"),
        ({"common_pose": True}, "not apply"),
    ],
)
def test_flags_that_do_not_fit_are_refused(study, options, message):
    with pytest.raises(InputError, match=message):
        load_data(replace(study, **options))
