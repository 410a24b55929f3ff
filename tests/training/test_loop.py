"""The real loop on tiny generated data: resuming, stopping, streaming and failing."""

import os
import shutil
import signal
from dataclasses import replace

import jax
import numpy as np
import optax
import pytest

from hcn_jax.data.dataset import Split
from hcn_jax.errors import InputError
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model import HCN, PaperHead
from hcn_jax.model.backbones import build_backbone
from hcn_jax.training import feed, loop
from hcn_jax.training.checkpoints import Checkpoints
from hcn_jax.training.config import configure

CLASSES = Hierarchy.from_edges((f"leaf {i}", f"group {i // 2}") for i in range(4))
CONFIG = configure("demo", image_size=4, batch_size=8, shift=1)
NETWORK = HCN(build_backbone("features"), PaperHead(CLASSES, 8))  # The attribute layer on the pixels themselves.
STAGE = loop.Stage("train", NETWORK, optax.sgd(optax.linear_schedule(0.5, 0, 12), momentum=0.9), steps=12)
RNG = np.random.default_rng(0)
SPLIT = Split(RNG.integers(256, size=(35, 4, 4, 3), dtype=np.uint8), RNG.integers(3, 7, 35))


@pytest.fixture(scope="module")
def start():
    return jax.device_get(jax.jit(NETWORK.init)(jax.random.key(0), np.zeros((1, 4, 4, 3), "f")))


@pytest.fixture(scope="module")
def whole(start, tmp_path_factory):
    """An uninterrupted run that saved after each epoch of four steps, and its folder."""
    workdir = tmp_path_factory.mktemp("whole")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        return loop.descend(STAGE, start, SPLIT, CONFIG, workdir), workdir


def assert_same(outcome, expected, tolerance=0):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, 0, tolerance), outcome.variables, expected.variables)
    assert [r["loss"] for r in outcome.history] == pytest.approx([r["loss"] for r in expected.history], abs=tolerance)


def test_tensorboard_reads_the_curves(whole):
    outcome, workdir = whole
    accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    events = accumulator.EventAccumulator(str(workdir / "logs" / "train")).Reload().Scalars("loss")
    assert [event.step for event in events] == [4, 8, 12]
    assert [event.value for event in events] == pytest.approx([record["loss"] for record in outcome.history])
    assert outcome.history[-1]["loss"] < outcome.history[0]["loss"]


def test_sigterm_saves_and_the_resumed_run_equals_an_uninterrupted_one(start, whole, tmp_path, monkeypatch):
    loads = feed.Feed.loads

    def terminated_in_the_second_epoch(self, first, stop):
        if first == 4:
            os.kill(os.getpid(), signal.SIGTERM)
        return loads(self, first, stop)

    monkeypatch.setattr(feed.Feed, "loads", terminated_in_the_second_epoch)
    with pytest.raises(KeyboardInterrupt, match="step 8"):
        loop.descend(STAGE, start, SPLIT, CONFIG, tmp_path)
    assert_same(loop.descend(STAGE, jax.tree.map(np.zeros_like, start), SPLIT, CONFIG, tmp_path), whole[0])


def truncate(folder):
    for path in folder.rglob("d/*"):
        path.write_bytes(path.read_bytes()[:20])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_damaged_checkpoint_gives_way_to_the_one_before(start, whole, tmp_path, caplog):
    shutil.copytree(whole[1], tmp_path, dirs_exist_ok=True)
    truncate(tmp_path / "checkpoints/train/12")
    assert_same(loop.descend(STAGE, start, SPLIT, CONFIG, tmp_path), whole[0])
    assert "step 12" in caplog.text
    truncate(tmp_path / "checkpoints")
    with pytest.raises(InputError, match="No checkpoint"):
        loop.descend(STAGE, start, SPLIT, CONFIG, tmp_path)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_no_file_of_a_checkpoint_is_read_as_whole_when_it_is_cut_short(tmp_path):
    saved = {step: {"weights": RNG.normal(size=3000)} for step in (1, 2)}
    checkpoints = Checkpoints(tmp_path)
    for step, state in saved.items():
        checkpoints.save(step, state, {"step": step})
    resumed = set()
    for path in filter(os.path.isfile, (tmp_path / "2").rglob("*")):
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2])
        step, state, progress = checkpoints.restore({"weights": np.zeros(3000)})
        np.testing.assert_equal((state, progress), (saved[step], {"step": step}))
        resumed.add(step)
        path.write_bytes(content)
    assert 1 in resumed


def test_a_full_disk_keeps_the_checkpoints_that_there_are(tmp_path, monkeypatch):
    checkpoints, state = Checkpoints(tmp_path), {"weights": np.zeros(3000)}
    checkpoints.save(1, state, {"step": 1})
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=20_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    with pytest.raises(OSError, match="No space"):
        checkpoints.save(2, state, {"step": 2})
    assert checkpoints.steps() == [1]


def test_streaming_to_one_device_equals_resident_data_on_several(start, whole, tmp_path, monkeypatch):
    pytest.importorskip("grain")
    monkeypatch.setattr(feed, "_CPU_BYTES", 0)
    monkeypatch.setattr(loop, "training_devices", lambda *_: jax.devices()[:1])
    assert_same(loop.descend(STAGE, start, SPLIT, CONFIG, tmp_path), whole[0], tolerance=1e-5)


def test_several_steps_in_a_call_as_on_an_accelerator_equal_one_a_call(start, whole, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "Feed", lambda split, config, devices, _: feed.Feed(split, config, devices, 3))
    assert_same(loop.descend(STAGE, start, SPLIT, CONFIG, tmp_path), whole[0], tolerance=1e-5)


def test_a_loss_that_is_not_finite_stops_and_keeps_the_last_good_checkpoint(start, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    # Step 8 is the last of its span, so its loss is finite and only the weights that it leaves are not.
    exploding = replace(STAGE, optimizer=optax.sgd(lambda step: jax.numpy.where(step == 7, np.inf, 0.1)))
    with pytest.raises(FloatingPointError, match="step 4 is kept"):
        loop.descend(exploding, start, SPLIT, CONFIG, tmp_path)
    assert Checkpoints(tmp_path / "checkpoints/train").steps() == [4]


def test_the_ramp_splits_the_steps_by_size():
    spans = loop._spans(replace(STAGE, ramp=(0.25, 0.25)), done=1, epoch=4, span=3, full_size=32)
    assert list(spans) == [(1, 3, 16), (3, 4, 24), (4, 6, 24), (6, 8, 32), (8, 11, 32), (11, 12, 32)]
