import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hcn_jax.attributes.groups import group_attributes
from hcn_jax.attributes.own_files import load_own, read_image_labels
from hcn_jax.errors import InputError

CLEAN = {
    "labels.csv": "id,class,red,round,no\na,apple,1,1,0\nb,Apple,0,,1\nc,brick,1,0,0\n",
    "groups.csv": "attribute,group\nred,colour\nround,shape\nno,shape\n",
    "features.csv": "id,f1,f2\nc,5,6\na,1,2\nb,3,4\nunlabelled,0,0\n",
}


@pytest.fixture
def load(tmp_path):
    def load(name="labels.csv", content=CLEAN["labels.csv"]):
        for file, text in (CLEAN | {name: content}).items():
            np.save(tmp_path / file, text) if file.endswith(".npy") else (tmp_path / file).write_text(text, "utf-8")
        labels, groups, features = ({file.split(".")[0]: tmp_path / file for file in [*CLEAN, name]}).values()
        return load_own(labels, groups, features=features)

    return load


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.csv", CLEAN["labels.csv"]),
        (
            "labels.csv",
            "\ufeffFruit\r\n\r\nID;Class;red;round;no\r\nA ;apple;Yes;TRUE;n\r\nb;apple;no;?;1\r\nc;brick;1;0;0",
        ),
        ("groups.csv", "Group\tAttribute\ncolour\tRED\nshape\tround\n\nShape\t no\n"),
        ("groups.json", '{\n\t"colour": ["red"],\n\t"shape": ["round", "no"]\n}'),
        ("groups.yaml", "note: mine\ngroups:\n  colour: red\n  shape:\n  - round\n  - no\n"),
        ("labels.csv", "id,class,red,round,no,remark\na,apple,1.0,1e0,0,\nb,apple.,0,,1,ok\nc,brick,1,0,0,\n"),
        ("labels.csv", "id,file,class,red,round,no\n1,a,apple,1,1,0\n2,b,apple,0,,1\n3,c,brick,1,0,0\n"),
        ("features.csv", "id,file,f1,f2\n1,a,1,2\n2,b,3,4\n3,c,5,6\n"),
        ("features.csv", "id;f1;f2\na;1,0;2,000\nb;3;4\nc;5;6\n"),
        ("features.npy", np.arange(1, 7).reshape(3, 2)),
    ],
)
def test_every_spelling_gives_the_same_data(load, name, content):
    data = load(name, content)
    np.testing.assert_array_equal(data.labels, [[1, 1, 0], [0, np.nan, 1], [1, 0, 0]])
    assert data.inputs.values.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert (data.classes.tolist(), data.class_names) == ([0, 0, 1], ["apple", "brick"])
    assert (data.vocabulary.groups.tolist(), data.vocabulary.group_names) == ([0, 1, 1], ["colour", "shape"])


def test_a_camera_column_is_a_site_unless_it_holds_labels(load, tmp_path):
    data = load("labels.csv", "id,Camera,red,round,no\na,1,1,1,0\nb,2,0,,1\nc,1,1,0,0\n")
    assert (data.together.tolist(), data.vocabulary.names) == ([0, 1, 0], ["red", "round", "no"])
    (tmp_path / "labels.csv").write_text("id,camera\na,1\nb,0\nc,1\n")
    (tmp_path / "groups.csv").write_text("attribute,group\ncamera,holds\n")
    data = load_own(tmp_path / "labels.csv", tmp_path / "groups.csv", features=tmp_path / "features.csv")
    assert (data.together, data.vocabulary.names) == (None, ["camera"])


def test_in_a_table_of_ticks_an_empty_cell_is_no(load):
    labels = load("labels.csv", "id,red,round,no\na,x,x,\nb,,?,x\nc,x,,\n").labels
    np.testing.assert_array_equal(labels, [[1, 1, 0], [0, np.nan, 1], [1, 0, 0]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels.csv", "id,red,round,no\na,1,0,0\nb,1,2,0\n", r"line 3, column 'round': '2' is not a label"),
        ("labels.csv", "id,red,round,no\na,1,0,0\nA,1,1,0\n", "line 3 repeats 'A'"),
        ("labels.csv", "id,red,round,Red\na,1,0,0\n", "column 4 repeats 'Red'"),
        ("labels.csv", "id,red,round,no\nunlabeled,1,0,0\n", "line 2: .* no row for 'unlabeled'. Did you mean"),
        ("labels.csv", "id,class,red,round,no\na,x,1,0,0\nb,,1,0,0\n", "line 3 has no class"),
        ("labels.csv", "id,site,red,round,no\na,hill,1,0,0\nb,,1,0,0\n", "line 3 has no site"),
        ("groups.csv", CLEAN["groups.csv"] + "rond,shape\n", "line 5: 'rond' is not .* Did you mean 'round'"),
        ("groups.csv", CLEAN["groups.csv"] + "red,shape\n", "line 5: 'red' is in both 'colour' and 'shape'"),
        ("groups.csv", "attribute,group\nred,colour\nno,colour\n", "no group for 'round'"),
        ("groups.json", '{"colour": [["red"]]}', "line 1: a group should be"),
        ("features.csv", "id,f1,f2\na,1,2\nb,3,nan\nc,5,6\n", "line 3, column 'f2': 'nan' is not a finite number"),
        ("features.npy", np.array([[1, 2], [3, np.nan], [5, 6]]), r"features\[1, 1\] is nan"),
        ("features.npy", np.full((3, 2), 1e200), r"features\[0, 0\] is 1e\+200"),
        ("features.npy", np.ones((4, 2)), "has 4 rows and .* has 3"),
        ("features.npy", np.ones(3), r"\[examples, features\]"),
        ("features.npy", np.array([{}, {}, {}]), "Python objects"),
    ],
)
def test_mistakes_are_named_by_place(load, name, content, message):
    with pytest.raises(InputError, match=message):
        load(name, content)


@given(st.text('ab:,[]{}"- \n&*', max_size=30), st.sampled_from(["csv", "yaml"]))
def test_any_groups_file_is_read_or_refused(tmp_path_factory, text, suffix):
    path = tmp_path_factory.mktemp("fuzz") / f"groups.{suffix}"
    path.write_text(text)
    with contextlib.suppress(InputError):
        assert group_attributes(["a", "b"], path).names == ["a", "b"]


@pytest.fixture
def photos(tmp_path):
    for name in ("left/a.png", "right/a.png", "right/B.PNG"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (40, 20)).save(tmp_path / name)

    def photos(files, parts=""):
        (tmp_path / "labels.csv").write_text("file,look::red\n" + "".join(f"{file},1\n" for file in files))
        (tmp_path / "parts.csv").write_text(f"file,part,x,y\n{parts}")
        return load_own(tmp_path / "labels.csv", None, parts=tmp_path / "parts.csv" if parts else None).inputs

    return photos


def test_images_are_found_by_any_unique_ending(photos, tmp_path):
    assert photos(["right\\a.png", "b"]).paths == [tmp_path / "right/a.png", tmp_path / "right/B.PNG"]
    for files, message in [(["a.png"], "could mean"), (["c.png"], "no image"), (["b", "B.png"], "repeats")]:
        with pytest.raises(InputError, match=message):
            photos(files)


def test_only_the_columns_that_are_asked_for_are_read(photos, tmp_path):
    (tmp_path / "some.csv").write_text("path,size,Red Cross\nb,12,yes\nleft/a.png,7,no\n")
    paths, labels = read_image_labels(tmp_path / "some.csv", ["red cross"])
    assert ([path.name for path in paths], labels.tolist()) == (["B.PNG", "a.png"], [[1], [0]])


def test_parts_may_be_hidden_or_visible_twice(photos):
    found = photos(["left/a.png", "b"], "left/a.png,eye,10,5\nleft/a.png,Eye,30,5\nb,eye,,NA\nb,tail,40,10\n")
    assert found.part_names == ["eye", "eye", "tail"]
    hidden = [np.nan, np.nan]
    np.testing.assert_array_equal(found.parts, [[[0.25, 0.25], [0.75, 0.25], hidden], [hidden, hidden, [1, 0.5]]])
    for parts, message in [
        ("b,eye,10,30\n", "line 2 needs"),
        ("b,eye,0.5,0.5\n", "fractions"),
        ("c,eye,3,3\n", "no part"),
    ]:
        with pytest.raises(InputError, match=message):
            photos(["b"], parts)
