"""Damaged files give a sound result or a message. The taxonomy formats are fuzzed in hierarchy/test_read.py."""

import contextlib
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from hcn_jax.attributes.groups import group_attributes
from hcn_jax.attributes.own_files import read_attribute_labels
from hcn_jax.data.images import read_image
from hcn_jax.data.label_table import read_label_table
from hcn_jax.errors import InputError
from hcn_jax.explain.feedback.edits import read_edits
from hcn_jax.explain.feedback.plan import Plan
from hcn_jax.explain.naming.vocabulary import read_words
from hcn_jax.training import run

STORED = Path(__file__).parent / "stored/format1/criteria"
PIECES = [*(bytes([byte]) for byte in b" \t\r\n,;|:[]{}\"'&*#/\\.-=\x000a1\xff"), "é猫".encode(), b"9" * 300, b"null"]
DAMAGE = st.lists(
    st.tuples(st.integers(0, 9999), st.integers(0, 12), st.lists(st.sampled_from(PIECES), max_size=3).map(b"".join)),
    max_size=4,
)


def damaged(content, damage):
    for start, length, insertion in damage:
        start %= len(content) + 1
        content = content[:start] + insertion + content[start + length :]
    return content


def labels(path):
    dataset = read_label_table(path, None, 4, seed=0)
    assert set(dataset.train.paths).isdisjoint(dataset.test.paths) and len(dataset.test)


def attribute_labels(path):
    files, values, names = read_attribute_labels(path)
    assert values.shape == (len(files), len(names))


def groups(path):
    assert len(group_attributes(["red", "blue", "round"], path).groups) == 3


def words(path):
    assert all(phrase and phrase == phrase.strip() for phrase in read_words(path))


def edits(path):
    plan = Plan.of(run.load(STORED), read_edits(path))
    assert plan.mask(plan.removed).sum() == len(plan.removed)


def stored_run(path):
    hierarchy = run.load(path.parent).hierarchy
    assert all(ancestors[0] == 0 for ancestors in hierarchy.ancestors)


def picture(path):
    assert read_image(path).mode == "RGB"


def encoded(kind):
    Image.linear_gradient("L").resize((6, 6)).save(file := io.BytesIO(), kind)
    return file.getvalue()


EDITS = b"action,attribute,class,value\nrename,2,,fur\nremove subtree,fur,hopper,\nremove everywhere,4,,\nadd,3,hopper,"
SAMPLES = {
    "labels.csv": (labels, b"path,label,site\n0.png,fox,a\n1.png,owl,a\n2.png,fox,b\n3.png,owl,b\n4,fox,c\n5,owl,c"),
    "attributes.csv": (attribute_labels, b"file,class,red,round\n0.png,fox,1,0\n1.png,owl,no,yes\n2.png,fox,,1"),
    "groups.csv": (groups, b"attribute,group\nred,colour\nblue,colour\nround,shape"),
    "groups.yaml": (groups, b"colour:\n  - red\n  - blue\nshape: [round]"),
    "words.txt": (words, b"# mine\n- red beak\nspots, stripes"),
    "words.csv": (words, b"word,note\nred beak,a\nspots,b"),
    "edits.csv": (edits, EDITS),
    "run.json": (stored_run, b"".join((STORED / "run.json").read_bytes().split())),
    **{f"picture.{kind}": (picture, encoded(kind)) for kind in ("png", "jpeg", "tiff")},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    shutil.copy(STORED / "model.safetensors", folder)
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(6, 8, 8, 3), dtype=np.uint8)):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return folder


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=3 * settings().max_examples)
@given(damage=DAMAGE)
def test_a_damaged_file_gives_a_sound_result_or_a_message(folder, name, damage):
    read, content = SAMPLES[name]
    (folder / name).write_bytes(damaged(content, damage))
    with contextlib.suppress(InputError) if damage else contextlib.nullcontext():
        read(folder / name)
