import csv
import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from absl import flags
from PIL import Image

import hcn_jax
from hcn_jax.data.dataset import Split
from hcn_jax.errors import InputError
from hcn_jax.explain.calibration import calibrate
from tests.explain import blobs
from tests.explain.blobs import GREEN, HIERARCHY, RED, picture

APPLE = {"red": (0, 3), "green": (2, 0)}


def saved(head, folder):
    model = blobs.make_model(head)
    return blobs.save(replace(model, extras={"names": {"0": {"name": "red", "source": "person"}}}), folder / head)


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    return saved("criteria", tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def model(workdir):
    return hcn_jax.load(workdir)


def test_the_evidence_is_the_definition_and_adds_up_to_the_score(model):
    found = model.predict(picture(APPLE))
    assert (found.label, found.lineage) == ("apple", ["thing", "fruit", "apple"])
    assert {(term.node, term.attribute, term.name) for term in found.evidence} == {
        ("fruit", RED, "red"),
        ("apple", GREEN, "#1"),
    }
    assert [term.contribution for term in found.evidence] == pytest.approx([6, 6], abs=0.1)
    assert found.bias == -6


@pytest.mark.parametrize("head", ["criteria", "paper"])
def test_the_score_is_the_networks_own(head, tmp_path):
    model, image = hcn_jax.load(saved(head, tmp_path)), np.asarray(picture(APPLE, (32, 32)))
    found, scores = model.predict(image), np.asarray(model.network.apply(model.variables, image[None] / 255))[0]
    assert found.score == pytest.approx(scores[HIERARCHY.index(found.label)], abs=1e-4)
    assert found.score == pytest.approx(scores[HIERARCHY.num_inner :].max(), abs=1e-4)
    assert found.score == pytest.approx(found.bias + sum(term.contribution for term in found.evidence))
    assert len(found.evidence) == {"criteria": 2, "paper": 3}[head]


def test_boxes_are_in_the_upright_originals_pixels(model, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Stored on its side, and large enough to be decoded at an eighth.
    picture(APPLE, (1200, 800)).rotate(90, expand=True).save(tmp_path / "photo.jpg", exif=exif)
    for source in (tmp_path / "photo.jpg", Image.open(tmp_path / "photo.jpg")):
        boxes = {term.attribute: term.box for term in model.predict(source).evidence}
        assert boxes == {RED: (600, 0, 1200, 400), GREEN: (0, 300, 600, 700)}


def test_an_image_gets_the_same_answer_in_any_company(model):
    others = np.random.default_rng(0).integers(0, 256, (300, 16, 16, 3), np.uint8)
    alone, together = model.predict(picture(APPLE)), model.predict([*others, picture(APPLE)])
    assert len(together) == 301
    assert together[-1].probabilities == pytest.approx(alone.probabilities, abs=1e-6)
    assert model.predict([]) == []


def test_in_doubt_it_answers_with_an_ancestor(model):
    both = picture(APPLE | {"blue": (3, 3)})
    assert model.predict(both).probability < 0.5
    found = model.predict(both, confidence=0.9)
    assert (found.label, found.answer) == ("fruit", "some kind of fruit")
    assert found.probability == pytest.approx(found.probabilities["apple"] + found.probabilities["=plum"])
    assert [term.node for term in found.evidence] == ["fruit"]


def test_an_empty_frame_is_none_of_these(model, tmp_path):
    names = ["apple", "=plum", "leaf", "pond"]
    images = np.stack([picture(dict(zip(blobs.SQUARES[name], [(0, 0), (3, 3)])), (32, 32)) for name in names])
    validation = Split(images, np.array([HIERARCHY.index(name) for name in names]))
    calibrated = hcn_jax.load(blobs.save(calibrate(model, validation), tmp_path / "run"))
    apple, empty = calibrated.predict([images[0], picture({})], confidence=0.5)
    assert (apple.label, empty.label, empty.lineage, empty.evidence) == ("apple", "none of these", [], [])
    assert calibrated.predict(picture({})).label in HIERARCHY.names
    assert apple.score == pytest.approx(model.predict(images[0]).score)
    assert apple.probability != pytest.approx(model.predict(images[0]).probability, abs=0.01)


@pytest.mark.parametrize(
    ("image", "confidence", "message"),
    [
        (np.zeros((8, 8, 3)), None, "uint8"),
        (np.zeros((8, 8), np.uint8), None, "uint8"),
        ("missing.jpg", None, "does not exist"),
        (picture({}), 90, "between 0 and 1"),
        (picture({}), float("nan"), "between 0 and 1"),
    ],
)
def test_wrong_input_is_named(model, image, confidence, message):
    with pytest.raises(InputError, match=message):
        model.predict(image, confidence)


@pytest.fixture
def command(workdir, monkeypatch):
    """Runs `hcn predict` in this process, with flags of its own."""
    own = flags.FlagValues()
    for kind in ("string", "bool", "float"):
        define = getattr(flags, f"DEFINE_{kind}")
        monkeypatch.setattr(flags, f"DEFINE_{kind}", lambda *a, define=define, **k: define(*a, flag_values=own, **k))
    monkeypatch.delitem(sys.modules, "experiments.predict", raising=False)
    import experiments.predict as script

    return lambda *arguments: script.main(own(["predict", f"--workdir={workdir}", *map(str, arguments)]))


@pytest.fixture
def photos(tmp_path):
    for folder, cells in [("a", APPLE), ("b", {"red": (0, 0), "blue": (3, 3)})]:
        (tmp_path / "photos" / folder).mkdir(parents=True)
        picture(cells).save(tmp_path / "photos" / folder / "1.png")
    return tmp_path / "photos"


def test_json_has_a_line_for_each_image(command, photos, capsys):
    command("--json", photos / "b/1.png", photos / "a/1.png")
    plum, apple = map(json.loads, capsys.readouterr().out.splitlines())
    assert (plum["path"], plum["label"], apple["label"]) == (str(photos / "b/1.png"), "=plum", "apple")
    assert 0.5 < apple["probability"] < 1
    assert apple["score"] == pytest.approx(apple["bias"] + sum(term["contribution"] for term in apple["evidence"]))
    assert list(apple["evidence"][0]) == ["node", "attribute", "name", "contribution", "box"]


def test_a_folder_goes_to_a_csv_past_an_unreadable_file(command, photos, tmp_path, capsys):
    (photos / "a/broken.jpg").write_text("not a photo")
    with pytest.raises(SystemExit, match="1"):
        command(f"--csv={tmp_path}/out.csv", f"--pictures={tmp_path}/drawn", photos)
    assert "broken.jpg" in capsys.readouterr().err
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [row["label"] for row in rows] == ["apple", "'=plum"]
    assert sorted(path.name for path in (tmp_path / "drawn").iterdir()) == ["1.evidence.png", "1.evidence2.png"]


def test_a_forgotten_csv_name_does_not_overwrite_a_photo(command, photos):
    with pytest.raises(InputError, match=r"\.csv"):
        command("--csv", photos / "a/1.png", photos / "b/1.png")
