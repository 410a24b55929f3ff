import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import hcn_jax
from hcn_jax.editing import edit, summary
from hcn_jax.errors import InputError
from hcn_jax.explain.feedback.addition import learn_filters
from hcn_jax.explain.feedback.apply import apply_plan
from hcn_jax.explain.feedback.edits import ACTIONS, Edit, read_edits
from hcn_jax.explain.feedback.plan import Plan
from hcn_jax.explain.feedback.removal import choose_attributes, finetune, remove_weights
from hcn_jax.training.criteria.mining import Whitening
from hcn_jax.training.inputs import reload_dataset
from tests.explain import blobs
from tests.explain.blobs import BLUE, GREEN, HIERARCHY, RED

HEADER = "action,attribute,class,value\n"
CRITERIA, PAPER = blobs.make_model("criteria"), blobs.make_model("paper")
APPLE, PLUM, FRUIT = map(HIERARCHY.index, ("apple", "=plum", "fruit"))


def plan_of(text, folder, model=CRITERIA):
    (folder / "edits.csv").write_text(text, newline="")
    return Plan.of(model, read_edits(folder / "edits.csv"))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "rename,1,,Grün\nremove,Grün,apple,\nremove,2,=plum,\n",
        "\ufeffMy edits\r\n\r\nClass;Action;Attribute;Value;Why\r\n;Rename;#1;Grün\r\n"
        " APPLE ;remove;grün;;wrong\r\n'=plum;Remove;2.0\r\n",
    ],
)
def test_an_edits_file_means_the_same_however_it_was_saved(text, tmp_path):
    plan = plan_of(text, tmp_path)
    assert plan.removed == {(APPLE, GREEN), (PLUM, BLUE)}
    assert plan.names == {"1": {"name": "Grün", "source": "person"}}


def test_a_workbook_with_numbers_in_it(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["action", "attribute", "class"])
    book.active.append(["Remove_subtree", 2, "fruit"])
    book.save(tmp_path / "edits.xlsx")
    assert Plan.of(CRITERIA, read_edits(tmp_path / "edits.xlsx")).removed == {(n, BLUE) for n in (FRUIT, APPLE, PLUM)}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("remove,0,apple,", "line 2: 'apple' inherits #0 from 'fruit'"),
        ("remove subtree,0,apple,", "inherits #0 from 'fruit'"),
        ("remove,2,apple,", "does not use #2. Its own are: #1"),
        ("remove,1,aple,", "Did you mean 'apple'"),
        ("remove,3,apple,", "from 0 to 2"),
        ("remove,1,,", "remove everywhere"),
        ("remove everywhere,1,apple,", "takes no class"),
        ("delete all,1,apple,", "no action 'delete all'"),
        ("remove top,,apple,1", "paper head"),
        ("rename,1,,2", "must be words"),
        ("rename,1,,dark, glossy", "quotation marks"),
        ("rename,1,,x\nrename,2,,X\nremove everywhere,x,,", r"line 4: Several .* \[1, 2\]"),
        ("rename,1,,x\nadd,x,pond,examples.csv", "#1 is called 'x' already"),
        ("add,1,thing,", "root"),
    ],
)
def test_an_edit_that_cannot_be_done_says_why(rows, message, tmp_path):
    with pytest.raises(InputError, match=message):
        plan_of(HEADER + rows, tmp_path)


cells = st.sampled_from(["", "0", "2", "#1", "7", "-1", "²", "x", "apple", "fruit", "thing"]) | st.text(max_size=3)


@given(st.lists(st.tuples(st.sampled_from(list(ACTIONS)), cells, cells, cells), max_size=3), st.booleans())
def test_any_edits_give_a_consistent_plan_or_a_message(rows, paper):
    def filled(action, *values):
        allowed = sum(ACTIONS[action], ())
        return Edit(
            action, *(value * (name in allowed) for name, value in zip(("attribute", "class", "value"), values))
        )

    try:
        plan = Plan.of(PAPER if paper else CRITERIA, [filled(*row) for row in rows])
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert not (plan.mask(plan.removed) & plan.mask(plan.granted)).any()


def test_removing_from_an_inner_node_reaches_the_weights_that_decide():
    edits = [Edit("remove", "0", "fruit")]
    assert Plan.of(CRITERIA, edits).removed == {(FRUIT, RED)}
    assert Plan.of(PAPER, edits).removed == {(FRUIT, RED), (APPLE, RED), (PLUM, RED)}


def test_the_papers_schemes_rank_by_prototype_times_weight():
    # For the apple, P = (6, 6, 0) and W = (5, 4, -0.5).
    assert choose_attributes(PAPER, APPLE, "top", 2).tolist() == [RED, GREEN]
    assert choose_attributes(PAPER, APPLE, "bottom", 2).tolist() == [BLUE, GREEN]
    assert {choose_attributes(PAPER, APPLE, "random", 1, seed)[0] for seed in range(20)} == {RED, GREEN, BLUE}


def test_finetuning_makes_up_for_a_removed_weight_that_stays_zero():
    rng = np.random.default_rng(0)
    labels = rng.integers(HIERARCHY.num_inner, HIERARCHY.num_nodes, 500)
    values = np.float32((HIERARCHY.matrix.T @ PAPER.criteria)[labels] / 6 + rng.normal(0, 0.05, (500, 3)))
    removed = np.zeros((HIERARCHY.num_nodes, 3), bool)
    removed[APPLE, RED] = True

    def recall(model):
        scores = values[labels == APPLE] @ model.weights + model.bias
        return (scores[:, HIERARCHY.num_inner :].argmax(1) == APPLE - HIERARCHY.num_inner).mean()

    tuned = finetune(PAPER, values, labels, removed)
    assert (recall(PAPER), recall(remove_weights(PAPER, removed)), recall(tuned)) == (1, 0, 1)
    assert tuned.weights[RED, APPLE] == 0
    np.testing.assert_array_equal(tuned.criteria, PAPER.criteria)
    loose = finetune(PAPER, values, labels, removed, granted=True)
    held, free = (np.linalg.norm(np.delete(one.weights - PAPER.weights, APPLE, 1)) for one in (tuned, loose))
    assert held < free / 2


@pytest.mark.parametrize("groups", [[0], [0, 0, 1]])
def test_new_filters_find_their_place_from_image_labels_alone(groups):
    rng, M = np.random.default_rng(0), len(groups)
    features, labels = rng.normal(size=(300, 16, 24)).astype(np.float32), rng.integers(0, 2, (300, M)).astype(float)
    places = rng.permuted(np.tile(np.arange(16), (300, 1)), axis=1)[:, :M]
    patterns = np.zeros((3, 24))
    patterns[0, :2], patterns[1, :2], patterns[2, 5:7] = (5, 5), (5, -5), (5, 5)
    for m in range(M):
        features[np.arange(300), places[:, m]] += labels[:, m, None] * patterns[m]
    known = np.where(rng.random((200, M)) < 0.2, np.nan, labels[:200])
    whitening = Whitening(np.zeros(24, np.float32), np.eye(24, dtype=np.float32))
    kernel, bias = learn_filters(features[:200].reshape(200, 4, 4, 24), known, np.array(groups), whitening)

    logits = features[200:] @ kernel + bias
    for m, has in enumerate(labels[200:].T == 1):
        assert roc_auc_score(has, logits[..., m].max(1)) > 0.98
        assert ((logits[..., m].max(1) > 0) == has).mean() > 0.9
        assert (logits[..., m].argmax(1) == places[200:, m])[has].mean() > 0.95
    if M > 1:
        np.testing.assert_array_equal(kernel[:, 0] != 0, kernel[:, 1] != 0)
        assert (kernel == 0).mean() > 0.3


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    blobs.write_dataset(folder)
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("head", ["criteria", "paper"])
def test_editing_writes_a_new_run_with_the_old_attributes_unchanged(head, photos, tmp_path, caplog):
    workdir = blobs.save_with_data(head, photos, tmp_path / "run", k=1)
    original = contents(workdir)
    examples = [*photos.glob("train/*/[0-5].png"), photos / "val/cloud/0.png"]
    rows = "".join(f"{path},{int(path.parent.name == 'cloud')}\n" for path in examples)
    (tmp_path / "examples.csv").write_text("path,white\n" + rows)
    (tmp_path / "edits.csv").write_text(
        HEADER + "rename,0,,red\nremove,1,apple,\nadd,white,cloud,examples.csv\nadd,red,=plum,\n"
    )
    before, after = edit(workdir, tmp_path / "edits.csv", tmp_path / "edited")

    edited = hcn_jax.load(tmp_path / "edited")
    apple, plum = map(edited.hierarchy.index, ("apple", "=plum"))
    images = np.stack([blobs.picture({"white": (0, 3)}), blobs.picture({"red": (1, 1), "green": (3, 3)})])
    np.testing.assert_allclose(edited.attribute_maps(images)[..., :3], before.model.attribute_maps(images), atol=1e-6)
    cloud = edited.predict(images[0])
    assert (cloud.label, cloud.evidence[0].name, cloud.evidence[0].box) == ("cloud", "white", (32, 0, 64, 32))
    assert edited.weights[GREEN, apple] == 0
    assert after.metrics["top1"] == 1
    if head == "criteria":
        assert np.flatnonzero(edited.criteria[plum]).tolist() == [RED, BLUE]  # Past k.
    assert "1 of the examples are held-out" in caplog.text
    assert "100.0%  Recall of apple" in summary(before, after)
    assert (tmp_path / "edited/report.html").is_file()
    assert contents(workdir) == original

    assert (apple, GREEN) in Plan.of(edited, [Edit("remove everywhere", "white")]).removed
    with pytest.raises(InputError, match="never overwrites"):
        edit(workdir, tmp_path / "edits.csv", workdir)


def test_what_a_parent_lost_does_not_return_in_its_child(photos, tmp_path):
    workdir = blobs.save_with_data("criteria", photos, tmp_path / "run")
    model = hcn_jax.load(workdir)
    plan = Plan.of(model, [Edit("remove", "0", "fruit"), Edit("remove", "1", "apple")])
    assert not apply_plan(plan, reload_dataset(workdir, model.hierarchy)).weights[RED].any()


def test_renaming_changes_no_weight_and_a_failed_edit_leaves_nothing(photos, tmp_path):
    workdir = blobs.save_with_data("criteria", photos, tmp_path / "run")
    (tmp_path / "edits.csv").write_text(HEADER + "add,white,cloud,missing.csv\n")
    with pytest.raises(InputError, match=r"missing\.csv"):
        edit(workdir, tmp_path / "edits.csv", tmp_path / "edited")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["edits.csv", "run"]
    (tmp_path / "edits.csv").write_text(HEADER + "rename,2,,<blue>\n")
    before, after = edit(workdir, tmp_path / "edits.csv", tmp_path / "edited")
    np.testing.assert_array_equal(after.model.weights, before.model.weights)
    assert hcn_jax.load(tmp_path / "edited").predict(blobs.picture({"blue": (0, 0)})).evidence[0].name == "<blue>"
