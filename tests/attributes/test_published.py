"""The readers, on miniatures of the official layouts."""

import numpy as np
import pytest
from PIL import Image

from hcn_jax.attributes.photos import describe
from hcn_jax.attributes.published import load_apy, load_awa, load_cub
from hcn_jax.errors import InputError


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def cub(tmp_path):
    write(tmp_path, {"attributes.txt": "1 has_wing_color::blue\n2 has_size::small_(5_-_9_in)\n"})
    files = {
        "images.txt": "7 002.Tern/a.jpg\n3 009.Wren/b.jpg\n12 009.Wren/c.jpg\n",
        "classes.txt": "1 001.Auk\n2 002.Tern\n9 009.Wren\n",
        "image_class_labels.txt": "3 9\n7 2\n12 9\n",
        "bounding_boxes.txt": "7 10.0 20.0 40.0 80.0\n3 0 0 10 10\n12 0 0 10 10\n",
        "parts/parts.txt": "1 left wing\n2 right wing\n",
        "parts/part_locs.txt": "7 1 20 60 1\n7 2 0 0 0\n3 1 0 0 0\n3 2 5 5 1\n12 1 0 0 0\n12 2 1 2 1\n",
        "attributes/image_attribute_labels.txt": "3 1 0 3 1.5\n3 2 1 1 0  1.509\n7 1 1 4 2\n7 2 0 4 2\n12 1 0 2 1\n"
        "12 2 0 2 1\n",
    }
    return write(tmp_path / "CUB_200_2011", files)


def test_cub_is_joined_by_id_from_its_folder_or_the_parent(cub):
    for data in map(load_cub, [cub, cub.parent]):
        assert data.labels.tolist() == [[1, 0], [0, 1], [0, 0]]
        assert [data.class_names[label] for label in data.classes] == ["002.Tern", "009.Wren", "009.Wren"]
        assert data.vocabulary.group_names == ["has_wing_color", "has_size"]
        assert data.inputs.part_names == ["wing", "wing"]
        np.testing.assert_array_equal(data.inputs.parts[0], [[0.25, 0.5], [np.nan, np.nan]])


def test_cub_common_pose(cub):
    assert [path.name for path in load_cub(cub, common_pose=True).inputs.paths] == ["b.jpg", "c.jpg"]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("attributes/image_attribute_labels.txt", "7 1 1 4 2\n", "no line starts with '7 2'"),
        ("image_class_labels.txt", "3 9\n7 5\n12 9\n", "image_class_labels.txt mentions 5"),
        ("bounding_boxes.txt", "7 10 20\n", "bounding_boxes.txt is damaged"),
        ("classes.txt", "", "classes.txt is empty"),
    ],
)
def test_cub_damage_is_named(cub, file, text, message):
    with pytest.raises(InputError, match=message):
        load_cub(write(cub, {file: text}))


@pytest.fixture
def awa(tmp_path):
    files = {
        "classes.txt": "     1\tzebra\n     2\tblue+whale\n",
        "predicates.txt": "     1\tblue\n     2\tstripes\n     3\tswims\n",
        "predicate-matrix-binary.txt": "0 1 0\n1 0 1\n",
        "testclasses.txt": "blue+whale\n",
        "groups.json": '{"look": ["stripes", "blue"]}',
    }
    return write(tmp_path / "Animals_with_Attributes", files)


def test_awa_histograms_are_normalised_by_window(awa):
    for name in ("zebra/zebra_0001", "zebra/zebra_0002", "blue+whale/blue+whale_0001"):
        write(awa / "Features", {f"phog-hist/{name}.txt": "9 16 " + "0 " * 250, f"sift-hist/{name}.txt": "2 " * 2000})
    data = load_awa(awa.parent, awa / "groups.json")
    assert data.labels.tolist() == [[0, 1], [0, 1], [1, 0]] and data.unseen.tolist() == [False, True]
    assert sum(block.components for block in data.inputs.blocks) == 21 * 5 + 20
    np.testing.assert_allclose(data.inputs.values[0, [0, 1, 12, 252]], [0.6, 0.8, 0, 2000**-0.5], rtol=1e-3)


def test_awa_takes_photos_or_features(awa):
    with pytest.raises(InputError, match="--features"):
        load_awa(awa, awa / "groups.json")
    write(awa / "JPEGImages", {"zebra/a.jpg": "", "blue+whale/b.jpg": "", "blue+whale/c.jpg": ""})
    assert load_awa(awa, awa / "groups.json").classes.tolist() == [0, 1, 1]
    np.savez(awa / "f.npz", features=np.eye(2), class_index=[1, 0])
    assert load_awa(awa, awa / "groups.json", awa / "f.npz").labels.tolist() == [[1, 0], [0, 1]]


def test_apy_keeps_grouped_attributes_and_boxes_with_an_area(tmp_path):
    files = {
        "attribute_names.txt": "2D Boxy\nOccluded\nFurry\n",
        "apascal_train.txt": "1.jpg train 1 1 20 10 1 0 0\n",
        "apascal_test.txt": "1.jpg cat 5 3 12 9 0 1 1\n",
        "ayahoo_test.txt": "m.jpg mug 31 22 31 22 1 0 0\nw.jpg wolf 2 2 9 9 0 0 1\n",
    }
    write(tmp_path / "attribute_data", files)
    for name in ("VOCdevkit/VOC2008/JPEGImages/1.jpg", "ayahoo_test_images/w.jpg"):
        Image.new("RGB", (20, 10)).save(write(tmp_path, {name: ""}) / name)
    data = load_apy(tmp_path, write(tmp_path, {"groups.yaml": "shape: [2d boxy]\nmaterial: [furry]"}) / "groups.yaml")
    assert data.labels.tolist() == [[1, 0], [0, 1], [0, 1]]
    assert np.array(data.class_names)[data.unseen].tolist() == ["wolf"]
    assert data.inputs.boxes[0].tolist() == [0, 0, 20, 10]
    assert len(describe(data.inputs).blocks) == 7 * 4
