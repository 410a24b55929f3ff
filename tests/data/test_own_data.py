"""Class folders, label tables and feature arrays, from files to a `Dataset`."""

import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from hcn_jax.data.arrays import read_arrays
from hcn_jax.data.folders import read_folder
from hcn_jax.data.label_table import read_label_table
from hcn_jax.data.labelled import with_hierarchy, with_induced_hierarchy
from hcn_jax.errors import InputError


def scene(seed):
    rng = np.random.default_rng(zlib.crc32(str(seed).encode()))
    return Image.fromarray(rng.integers(256, size=(6, 6, 3), dtype=np.uint8)).resize((64, 64))


def fill(root, *folders, count=5):
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            scene((folder, number)).save(root / folder / f"{number}.png")
    return root


def taxonomy(root, text):
    (root / "taxonomy.csv").write_text(text, encoding="utf-8")
    return root / "taxonomy.csv"


def classes_by_folder(dataset, root):
    splits = dataset.train, dataset.test
    pairs = [pair for split in splits for pair in zip(split.paths, split.labels)]
    return {Path(path).parent.relative_to(root).as_posix(): dataset.hierarchy.names[label] for path, label in pairs}


def leaves(dataset):
    return dataset.hierarchy.names[dataset.hierarchy.num_inner :]


def test_plain_class_folders_are_split_by_class_and_keep_their_spelling(tmp_path):
    names = ["train", "a", "A", "<script>", "=1+1", "猫", "all"]
    dataset = read_folder(fill(tmp_path, *names), None, 64, seed=0)
    assert classes_by_folder(dataset, tmp_path) == {name: name for name in names}
    assert dataset.hierarchy.num_inner == 1
    assert sorted(dataset.test.labels) == list(range(1, 8))
    np.testing.assert_array_equal(dataset.test.images[np.array([3])][0], Image.open(dataset.test.paths[3]))


@pytest.mark.parametrize(
    ("folders", "reported"),
    [
        (["Train/cat", "Train/red fox", "valid/Cat", "valid/Red_Fox"], "valid"),
        (["train/cat", "train/red fox", "val/cat", "test/cat", "test/red fox"], "test"),
        (["train/cat", "train/red fox", "val/cat", "val/red fox", "test"], "val"),
        (["data/train/cat", "data/train/red fox", "data/val/cat", "data/val/red fox"], "val"),
        (["cat/train", "red fox/train", "cat/test", "red fox/test"], "test"),
        (["train/cat/images", "train/red fox/images", "val/cat/images", "val/red fox/images"], "val"),
    ],
)
def test_given_splits_are_kept(tmp_path, folders, reported):
    dataset = read_folder(fill(tmp_path, *folders, count=2), None, 8, seed=0)
    assert leaves(dataset) == ("cat", "red fox")
    assert len(dataset.test) == 4
    assert all(reported in Path(path).relative_to(tmp_path).parts for path in dataset.test.paths)


def test_nested_folders_are_the_taxonomy(tmp_path):
    fill(tmp_path, "bird/crane", "bird/owl/barn owl", "bird", "machine/crane", "rock")
    dataset = read_folder(tmp_path, None, 8, seed=0)
    assert set(dataset.hierarchy.edges) == {
        *[("bird", "all"), ("machine", "all"), ("rock", "all"), ("owl", "bird"), ("barn owl", "owl")],
        *[("bird/crane", "bird"), ("machine/crane", "machine")],
    }
    found = classes_by_folder(dataset, tmp_path)
    assert (found["bird"], found["machine/crane"]) == ("bird", "machine/crane")


def test_trains_are_a_class_when_nothing_suggests_a_split(tmp_path):
    dataset = read_folder(fill(tmp_path, "train/steam", "train/diesel", "car", count=2), None, 8, seed=0)
    assert ("steam", "train") in dataset.hierarchy.edges
    assert "car" in leaves(dataset)


def test_a_taxonomy_is_cut_down_to_the_classes_with_images(tmp_path, caplog):
    fill(tmp_path, "train/Red_Fox", "train/cat", "train/canid", "train/owl/day 1", "val/cat", "val/wolf")
    links = "child,parent\n red fox ,Canid\nwolf,Canid\nCAT,pet\ncat,felid\ntabby,cat\nowl,bird\nperch,fish"
    dataset = read_folder(tmp_path, taxonomy(tmp_path, links), 8, seed=0)
    assert set(leaves(dataset)) == {"Red_Fox", "cat", "owl"}
    assert set(dataset.hierarchy.names) - set(leaves(dataset)) == {"all", "canid", "pet", "felid", "bird"}
    assert classes_by_folder(dataset, tmp_path)["train/canid"] == "canid"
    assert len(dataset.test) == 5
    assert "'wolf' has no training images" in caplog.text


def test_wnid_folders_find_their_ancestors(tmp_path):
    hierarchy = read_folder(fill(tmp_path, "n02129604", "n02130308-cheetah", count=2), None, 8, seed=0).hierarchy
    assert hierarchy.titles[-3:] == ("big cat", "tiger", "cheetah")
    assert hierarchy.names[-1] == "n02130308-cheetah"


def test_mistakes_are_named(tmp_path):
    with pytest.raises(InputError, match="no class folders"):
        read_folder(fill(tmp_path, "tigre") / "tigre", None, 8, seed=0)
    with pytest.raises(InputError, match="two classes or more"):
        read_folder(tmp_path, None, 8, seed=0)
    fill(tmp_path, "lion")
    with pytest.raises(InputError, match=r"'tigre' is not in the hierarchy\. Did you mean 'tiger'"):
        read_folder(tmp_path, taxonomy(tmp_path, "child,parent\ntiger,cat\nlion,cat"), 8, seed=0)
    read_folder(tmp_path, None, 8, seed=0)
    for name in ("lion/1.png", "tigre/3.png"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    with pytest.raises(InputError, match=r"lion/1\.png cannot be read.*1 more.*tigre/3\.png"):
        read_folder(tmp_path, None, 8, seed=0)


def test_copies_and_bursts_stay_on_one_side(tmp_path):
    for folder in ("cat", "dog"):
        (tmp_path / folder).mkdir()
        for number in range(5):
            image, stem = scene((folder, number)), tmp_path / folder / str(number)
            image.save(f"{stem}-original.png")
            image.resize((150, 150)).save(f"{stem}-mailed.jpg", quality=60)
            image.crop((2, 1, 64, 64)).point(lambda value: value * 0.9).save(f"{stem}-next.jpg")
            ImageOps.mirror(image).save(f"{stem}-mirrored.png")
    for seed in range(3):
        dataset = read_folder(tmp_path, None, 8, seed)
        train, test = ([path.rpartition("-")[0] for path in split.paths] for split in (dataset.train, dataset.test))
        assert (len(test), set(train) & set(test)) == (8, set())
        assert len(set(zip(train, dataset.train.groups))) == len(set(dataset.train.groups)) == 8


def test_the_cameras_clock_joins_frames_that_differ_more(tmp_path):
    fill(tmp_path, "cat", "dog", count=8)
    for name, time in (("a", "10:00:00"), ("b", "10:00:02"), ("c", "17:30:00")):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2024:05:01 {time}"
        Image.blend(scene("meadow"), scene(name), 0.4).save(tmp_path / f"cat/{name}.jpg", exif=exif)
    dataset = read_folder(tmp_path, None, 8, seed=0)
    pairs = [pair for split in (dataset.train, dataset.test) for pair in zip(split.paths, split.groups)]
    group = {Path(path).stem: group for path, group in pairs}
    assert group["a"] == group["b"] != group["c"]


def test_classes_whose_images_all_look_alike_can_still_be_split(tmp_path, caplog):
    for folder in ("bolt", "nut"):
        (tmp_path / folder).mkdir()
        for number in range(5):
            Image.blend(scene(folder), scene((folder, number)), 0.13).save(tmp_path / folder / f"{number}.png")
    assert len(read_folder(tmp_path, None, 8, seed=0).test) == 2
    assert "look nearly the same" in caplog.text


def test_a_test_photo_is_never_trained_on(tmp_path):
    fill(tmp_path, "train/cat", "train/dog", "val/cat", "val/dog")
    Image.open(tmp_path / "val/cat/0.png").resize((100, 80)).save(tmp_path / "train/cat/copy.jpg")
    shutil.copy(tmp_path / "val/cat/1.png", tmp_path / "train/dog/copy.png")
    dataset = read_folder(tmp_path, None, 8, seed=0)
    assert (len(dataset.train), len(dataset.test)) == (10, 10)
    assert not any("copy." in path for path in dataset.train.paths)

    shutil.rmtree(tmp_path / "val")
    shutil.copytree(tmp_path / "train", tmp_path / "val")
    dataset = read_folder(tmp_path, None, 8, seed=0)
    train, test = ({Path(path).parts[-2:] for path in split.paths} for split in (dataset.train, dataset.test))
    assert (len(train), len(test), train & test) == (10, 2, set())


def test_another_hierarchy_keeps_each_images_class(tmp_path):
    flat = read_folder(fill(tmp_path, "ant", "bee", "cat", "dog"), None, 8, seed=0)
    induced = with_induced_hierarchy(flat, np.array([[1, 0.1], [1, 0], [-1, 0.1], [-1, 0]]))
    given = with_hierarchy(flat, taxonomy(tmp_path, "group,class\npet,Dog\npet,Cat\ninsect,Ant\ninsect,Bee"))
    for dataset in (induced, given):
        assert dataset.hierarchy.num_inner == 3
        assert classes_by_folder(dataset, tmp_path) == classes_by_folder(flat, tmp_path)


def label_table(root, header, row, extra=()):
    fill(root, "photos/cat", "photos/dog", count=10)
    rows = [row(label, number) for label in ("cat", "dog") for number in range(10)]
    (root / "labels.csv").write_text("\n".join([header, *rows, *extra]))
    return root / "labels.csv"


@pytest.mark.parametrize(("column", "split_by"), [("Camera", None), ("Farm", "farm")])
def test_a_table_is_split_by_site(tmp_path, column, split_by):
    def row(label, number):
        return f"{label.upper()}\\{number}.PNG;{label if number else label.title()};site {number // 2}"

    table = label_table(tmp_path, f"Survey 2024\n\nFile Name;Species;{column}", row, ["photos/cat/0.png;cat;site 0"])
    dataset = read_label_table(table, None, 8, seed=0, split_by=split_by)
    train, test = ({int(Path(path).stem) // 2 for path in split.paths} for split in (dataset.train, dataset.test))
    assert (len(dataset.train), len(train), len(test), train & test) == (16, 4, 1, set())
    assert len(set(dataset.train.groups)) == 4
    assert classes_by_folder(dataset, tmp_path) == {"photos/cat": "cat", "photos/dog": "dog"}


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("photos/cat/77.png,cat,train", "line 22: the image 'photos/cat/77.png' was not found"),
        ("photos/cat/0.png,dog,train", "is 'dog', but 'cat' on line 2"),
        ("0.png,dog,train", "could be"),
    ],
)
def test_a_wrong_row_is_named(tmp_path, extra, message):
    def row(label, number):
        return f"photos/{label}/{number}.png,{label},{'Test' if number > 6 else 'train'}"

    assert len(read_label_table(label_table(tmp_path, "path,label,split", row), None, 8, seed=0).test) == 6
    with pytest.raises(InputError, match=message):
        read_label_table(label_table(tmp_path, "path,label,split", row, [extra]), None, 8, seed=0)


@pytest.mark.parametrize(("shape", "expected"), [((5,), (1, 1, 5)), ((4, 5), (2, 2, 5)), ((2, 3, 5), (2, 3, 5))])
def test_features_come_with_their_labels(tmp_path, shape, expected):
    labels = np.arange(20) % 2
    features = (np.random.default_rng(0).random((*shape, 20)) + labels).astype(np.float16)
    features = np.moveaxis(features, -1, 0)
    np.savez(tmp_path / "a.npz", features=features, labels=labels, class_names=["owl", "cat"])
    np.save(tmp_path / "b.npy", features)
    (tmp_path / "b.csv").write_text("\n".join(["label", *np.array(["owl", "cat"])[labels]]))
    for name in ("a.npz", "b.npy"):
        dataset = read_arrays(tmp_path / name, None, seed=0)
        maps = dataset.test.images[np.arange(4)]
        assert (maps.shape[1:], maps.dtype) == (expected, np.float32)
        assert (maps.mean(axis=(1, 2, 3)) > 1).tolist() == (
            dataset.test.labels == dataset.hierarchy.index("cat")
        ).tolist()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"labels": np.array(["a", "b"] * 2, object)}, "pickles are never loaded"),
        ({"features": np.full((4, 3), np.nan)}, "NaN"),
        ({"features": np.ones((4, 8, 2, 2))}, "channels first"),
        ({"labels": np.arange(3)}, "each of its 4 examples"),
        ({"features": np.ones((4, 3))}, "Nothing can be held out"),
    ],
)
def test_wrong_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **{"features": np.eye(4), "labels": np.arange(4) % 2, **arrays})
    with pytest.raises(InputError, match=message):
        read_arrays(tmp_path / "a.npz", None, seed=0)
