"""The whole job on generated photos: the top half is red or blue, and the bottom half striped or plain."""

import json

import numpy as np
import pytest
from PIL import Image

from hcn_jax.attributes import figures
from hcn_jax.attributes.protocol import partition
from hcn_jax.attributes.study import Study, apply_model, load_data, run_study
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


def test_the_study_scores_draws_and_saves_a_model_that_applies_to_new_photos(study, tmp_path):
    table = run_study(study, tmp_path)
    measures = json.loads((tmp_path / "results.json").read_text())["measures"]
    assert "proposed - standard" in table
    assert list(measures) == ["lasso", "all-sharing", "classwise", "standard", "proposed", "chance", "ground truth"]
    assert measures["proposed"]["unseen"][0] > 0.99 > 0.7 > measures["chance"]["unseen"][0]
    assert measures["proposed"]["zero-shot"][0] > 2 * measures["chance"]["zero-shot"][0]
    assert measures["proposed"]["families"] == pytest.approx(measures["ground truth"]["families"])
    assert all(np.ptp(Image.open(tmp_path / name).convert("L")) > 100 for name in figures.FILES)

    (tmp_path / "new").mkdir()
    for name, red, striped in [("a", 1, 0), ("b", 0, 1)]:
        draw(tmp_path / f"new/{name}.png", red, striped, np.random.default_rng(1))
    assert apply_model(tmp_path, [tmp_path / "new"])[2].round().tolist() == [[1, 0, 0], [0, 1, 1]]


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
        load_data(Study(**vars(study) | options))
