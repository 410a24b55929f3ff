import json
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import hcn_jax
from hcn_jax.data import demo
from hcn_jax.errors import InputError
from hcn_jax.explain.criteria import attribute_name, attributes_in_use
from hcn_jax.explain.naming import phrase_names, with_names
from hcn_jax.explain.naming.clip import load_clip
from hcn_jax.explain.naming.matching import match_labels, match_phrases
from hcn_jax.explain.naming.vocabulary import VOCABULARY, read_words
from hcn_jax.naming import name
from hcn_jax.tables import write_csv
from hcn_jax.training import run
from hcn_jax.training.model import Activations


def test_a_doubtful_phrase_backs_off_to_its_certain_word_or_to_nothing():
    phrases = ["blue", "blue head", "blue wing", "spots", "stripes", "snow"]
    similarity = 0.2 * np.array([[0, 1, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1], [0, 0, 1, 0, 0, 0]])
    reference = np.tile([0.01, -0.01], (4, 1))
    assert match_phrases(similarity, phrases, reference).tolist() == [1, 0, -1, 2]
    # The only phrase of a list has all of the probability, but is a name only where it fits.
    assert match_phrases(similarity[:, 3:4], ["spots"], reference).tolist() == [-1, -1, 0, -1]


@given(st.integers(0, 1000))
def test_labels_are_matched_as_corrcoef_ranks_them_over_the_known_ones(seed):
    rng = np.random.default_rng(seed)
    labels = 1.0 * (rng.random((400, 4)) < 0.4)
    values = labels @ rng.uniform(-0.5, 1, (4, 3)) + rng.normal(9, 0.5, (400, 3))
    labels[rng.random(labels.shape) < 0.3] = np.nan
    table = np.array([[np.corrcoef(a[y >= 0], y[y >= 0])[0, 1] for y in labels.T] for a in values.T])
    assert match_labels(values, labels).tolist() == np.where(table.max(1) >= 0.3, table.argmax(1), -1).tolist()


def test_chance_among_many_labels_of_few_images_gives_few_names():
    rng = np.random.default_rng(0)
    labels = 1.0 * (rng.random((30, 300)) < rng.random(300))
    labels[:, :3] = 0, 1, np.nan
    assert (match_labels(rng.normal(size=(30, 200)), labels) >= 0).mean() < 0.02


def painted_model():
    """Attribute 0 peaks on a red corner and 2 on a blue one, in images that are green elsewhere. 1 is not in use."""
    images = np.full((5, 64, 64, 3), (0, 255, 0), np.uint8)
    images[:, :40, 40:], images[:, 40:, :40] = (255, 0, 0), (0, 0, 255)
    activations = Activations(np.ones((5, 3)), np.tile([7, 0, 56], (5, 1)), (8, 8))
    return SimpleNamespace(weights=np.array([[1], [0], [1]]), activations=lambda _: activations), images


def test_names_describe_where_an_attribute_peaks():
    colours = SimpleNamespace(
        image_size=24,
        embed_images=lambda pictures: pictures.mean((1, 2)) / 255,
        embed_texts=lambda texts: np.array([[text == word for word in ("red", "green", "blue")] for text in texts]),
    )
    assert phrase_names(*painted_model(), ["blue", "green", "red"], colours) == {0: "red", 2: "blue"}


@pytest.mark.hub
def test_clip_sees_the_colours():
    assert phrase_names(*painted_model(), ["blue", "giraffe", "red"]) == {0: "red", 2: "blue"}


def test_a_source_replaces_its_own_names_and_never_a_more_trusted_one():
    @dataclass
    class Named:
        extras: dict

    model = Named({"calibration": 2, "names": {"0": {"name": "mine", "source": "person"}}})
    kept = ("mine", False), ("label", True)
    model = with_names(model, dict.fromkeys(range(4), "first"))
    model = with_names(model, dict.fromkeys(range(2), "label"), "labels")
    assert [attribute_name(model, d) for d in range(4)] == [*kept, ("first", True), ("first", True)]
    model = with_names(model, dict.fromkeys(range(3), "second"))
    assert [attribute_name(model, d) for d in range(4)] == [*kept, ("second", True), None]
    assert model.extras["calibration"] == 2


@pytest.mark.parametrize(
    "file, content",
    [
        ("words.txt", "\ufeffrosé wing \r\n\r\nSpots\r\nspots\r\n"),
        ("words.txt", "Spots, rose\u0301  wing"),
        ("words.md", "# My words\n- Spots\n2. rosé wing\n"),
        ("words.csv", "Spots;rosé wing\n"),
        ("words.csv", "Field marks,\n\nid,Word\n1,Spots\n2,rosé wing\n3,\n"),
    ],
)
def test_word_lists_as_people_save_them(tmp_path, file, content):
    (tmp_path / file).write_bytes(content.encode())
    assert read_words(tmp_path / file) == ["rosé wing", "Spots"]


@pytest.mark.parametrize(
    "content, cause", [("word\n-\n", "no words"), ("a,b\nc,d", "columns"), ("x" * 101, "over 100")]
)
def test_unusable_word_lists_are_explained(tmp_path, content, cause):
    (tmp_path / "words.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_words(tmp_path / "words.csv")


def test_the_vocabulary_has_no_repeats_or_gaps():
    assert len(set(VOCABULARY)) == len(VOCABULARY)
    assert all(0 < len(phrase.split()) <= 2 for phrase in VOCABULARY)


@pytest.fixture(scope="module")
def tiny_clip(tmp_path_factory):
    """A folder with a random OpenCLIP model of one block, which knows the words "a" and "b"."""
    folder, rng = tmp_path_factory.mktemp("clip"), np.random.default_rng(0)
    shapes = {"visual.conv1.weight": (8, 3, 8, 8), "visual.class_embedding": (8,), "token_embedding.weight": (5, 8)}
    shapes |= {"visual.proj": (8, 4), "text_projection": (8, 4)}
    layers = {"visual.ln_pre.": (8,), "visual.ln_post.": (8,), "ln_final.": (8,)}
    block = {"ln_1.": (8,), "ln_2.": (8,), "attn.in_proj_": (24, 8), "attn.out_proj.": (8, 8)}
    block |= {"mlp.c_fc.": (32, 8), "mlp.c_proj.": (8, 32)}
    for tower in ("visual.", ""):
        shapes[f"{tower}positional_embedding"] = 5, 8
        layers |= {f"{tower}transformer.resblocks.0.{layer}": shape for layer, shape in block.items()}
    for layer, shape in layers.items():
        shapes |= {f"{layer}weight": shape, f"{layer}bias": shape[:1]}
    tensors = {key: rng.standard_normal(shape, np.float32) for key, shape in shapes.items()}
    save_file(tensors, folder / "open_clip_model.safetensors")
    config = {"model_cfg": {"vision_cfg": {"width": 8, "head_width": 4}, "text_cfg": {"heads": 2}}}
    (folder / "open_clip_config.json").write_text(json.dumps(config))
    tokenizer = {
        "version": "1.0",
        "model": {"type": "WordLevel", "vocab": {"?": 0, "a": 1, "b": 2, "<": 3, ">": 4}, "unk_token": "?"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["<", 3], "sep": [">", 4]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def test_a_phrase_does_not_depend_on_its_padding_and_a_long_one_is_cut(tiny_clip):
    clip = load_clip(tiny_clip)
    short, full, long = clip.embed_texts(["a", "a b a", "a b a b b"])
    np.testing.assert_allclose(clip.embed_texts(["a"]), [short], atol=1e-5)
    np.testing.assert_allclose(long, full, atol=1e-5)
    assert short @ full < 0.9999


def test_naming_a_run_stores_the_names_and_shows_them_as_text(tmp_path, tiny_clip):
    workdir, photos = tmp_path / "run", tmp_path / "photos"
    with pytest.raises(InputError, match="not a run folder"):
        name(workdir)
    assert not workdir.exists()

    creatures = demo.generate(train_size=60, test_size=12, size=32)
    demo.write_folder(creatures, photos)
    settings = {"backbone": "small", "head": "paper", "image_size": 32, "num_attributes": 4, "epochs": 1}
    model = hcn_jax.train(workdir, photos, **settings)
    attribute = attributes_in_use(model)[0]
    values = model.activations(creatures.dataset.train.images).values[:, attribute]
    rows = [(f"{row:04}.png", int(value > np.median(values))) for row, value in enumerate(values)]
    write_csv(tmp_path / "labels.csv", ["file", "<b>strong"], rows)

    name(workdir, labels=tmp_path / "labels.csv", data_dir=photos / "train")
    name(workdir, clip=tiny_clip)
    named = run.load(workdir)
    assert attribute_name(named, attribute) == ("<b>strong", True)
    np.testing.assert_array_equal(named.weights, model.weights)
    page = (workdir / "report.html").read_text(encoding="utf-8")
    assert "<b>strong" not in page
    assert "\\u003cb" in page
