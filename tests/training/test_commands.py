"""`hcn train` as users run it, in processes of its own, on generated feature vectors."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import hcn_jax
from hcn_jax import editing
from hcn_jax.errors import InputError
from hcn_jax.training import run
from hcn_jax.training.inputs import reload_dataset

SETTINGS = {"head": "paper", "recipe": "paper", "rate_scale": 0.1, "num_attributes": 8, "batch_size": 8, "epochs": 150}
HCN = "from experiments import cli; cli.main()"
SAVING_ALWAYS = f"from hcn_jax.training import loop; loop.CHECKPOINT_SECONDS = 0.02; {HCN}"
STORED = Path(__file__).parents[1] / "stored/format1"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("data") / "features.npz", np.random.default_rng(0)
    classes = np.arange(120) % 4
    features = np.eye(4, 6)[classes] * 2 + rng.normal(size=(120, 6))
    np.savez(path, features=features.astype("f"), labels=np.array(["ant", "bee", "cat", "dog"])[classes])
    return path


@pytest.fixture(scope="module")
def finished(data, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished")
    return workdir, hcn_jax.train(workdir, data, **SETTINGS)


def launch(data, workdir, *flags, devices=4, **variables):
    settings = (f"--{name}={value}" for name, value in SETTINGS.items())
    return subprocess.Popen(
        [sys.executable, "-c", SAVING_ALWAYS, "train", f"--dataset={data}", f"--workdir={workdir}", *settings, *flags],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def launch_pair(data, workdir):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    job = {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address, "JAX_NUM_PROCESSES": "2"}
    return [launch(data, workdir, "--distributed", devices=1, JAX_PROCESS_ID=str(index), **job) for index in range(2)]


def kill_after_a_checkpoint(process, workdir):
    while not any(path.name.isdigit() for path in workdir.glob("checkpoints/train/*")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    process.kill()
    process.communicate()
    assert not run.is_finished(workdir)


def test_metrics_count_each_held_out_image_once(finished):
    workdir, model = finished
    test, metrics = reload_dataset(workdir, model.hierarchy).test, run.read_metrics(workdir)
    scores = model.attribute_maps(test.images).max((1, 2)) @ model.weights + model.bias
    predicted = model.hierarchy.num_inner + scores[:, model.hierarchy.num_inner :].argmax(1)
    assert (metrics["images"], metrics["top1"]) == (24, pytest.approx((predicted == test.labels).mean()))
    assert metrics["top1"] > 0.5
    assert metrics["images_per_second"] > 0


@pytest.mark.cpu
def test_a_killed_run_resumes_to_the_same_weights(data, finished, tmp_path):
    kill_after_a_checkpoint(launch(data, tmp_path), tmp_path)
    with pytest.raises(InputError, match="has not finished"):
        hcn_jax.load(tmp_path)
    np.testing.assert_array_equal(hcn_jax.train(tmp_path, data, **SETTINGS).weights, finished[1].weights)


@pytest.mark.cpu
def test_two_processes_end_together_resume_and_equal_one(data, finished, tmp_path, tmp_path_factory):
    first, second = launch_pair(data, tmp_path)
    kill_after_a_checkpoint(second, tmp_path)
    assert "ends the job" in first.communicate(timeout=200)[1]
    assert first.returncode == 1

    elsewhere = shutil.copytree(tmp_path, tmp_path_factory.mktemp("elsewhere"), dirs_exist_ok=True)

    pair = launch_pair(data, tmp_path)
    printed = [process.communicate(timeout=400) for process in pair]
    assert [process.returncode for process in pair] == [0, 0], printed
    assert ["top-1" in output for output, _ in printed] == [True, False]
    np.testing.assert_allclose(hcn_jax.load(tmp_path).weights, finished[1].weights, atol=2e-3)

    # What two processes with a device each saved, one process resumes on four devices.
    np.testing.assert_allclose(hcn_jax.train(elsewhere, data, **SETTINGS).weights, finished[1].weights, atol=2e-3)
    # The first record is the pair's own, to the last digit, so training did not start anew.
    assert run.read_history(elsewhere)[0] == run.read_history(tmp_path)[0]


def signalled(number, name, *arguments):
    """Runs `hcn` until it is about to publish a file or folder of this name. Returns its status and messages."""
    hook = f"lambda event, paths: event == 'os.rename' and str(paths[1]).endswith({name!r}) and os.kill(me, {number:d})"
    listen = "signal.signal(signal.SIGINT, signal.default_int_handler)"  # A job in the background ignores it.
    script = f"import os, signal, sys; me = os.getpid(); {listen}; sys.addaudithook({hook}); {HCN}"
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    return result.returncode, result.stderr


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


@pytest.mark.cpu
def test_a_killed_edit_leaves_no_run_and_can_be_repeated(finished, tmp_path):
    workdir, before = finished[0], visible(finished[0])
    (edits := tmp_path / "edits.csv").write_text("action,attribute,value\nrename,0,first")
    command = "edit", f"--workdir={workdir}", f"--output={tmp_path}/edited", edits
    assert signalled(signal.SIGKILL, "report.html", *command)[0] == -signal.SIGKILL
    assert (visible(workdir), (tmp_path / "edited").exists()) == (before, False)
    os.utime(next(tmp_path.glob(".partial-*")), (0, 0))
    editing.edit(workdir, edits, tmp_path / "edited")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["edited", "edits.csv"]


@pytest.mark.cpu
@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 130)])
def test_a_stopped_report_keeps_the_old_one(finished, tmp_path, number, status):
    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True)
    (tmp_path / "report.html").write_text("the old page")
    before = visible(tmp_path)
    ended, messages = signalled(number, "report.html", "report", f"--workdir={tmp_path}")
    assert (ended, visible(tmp_path)) == (status, before)
    if number == signal.SIGTERM:
        assert messages.startswith("Interrupted.") and not list(tmp_path.glob(".partial-*"))


@pytest.mark.parametrize("lost", [["model.safetensors", "metrics.json", "report.html"], ["metrics.json"]])
def test_a_run_stopped_after_its_last_step_finishes(data, finished, tmp_path, lost):
    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True)
    for name in lost:
        (tmp_path / name).unlink()
    np.testing.assert_array_equal(hcn_jax.train(tmp_path, data, **SETTINGS).weights, finished[1].weights)
    assert run.read_metrics(tmp_path) == run.read_metrics(finished[0])


@pytest.mark.cpu
def test_ctrl_c_after_the_criteria_are_fitted_keeps_them(data, tmp_path, monkeypatch):
    ended = signalled(signal.SIGINT, "history.json", "train", f"--dataset={data}", f"--workdir={tmp_path}")
    assert (ended[0], run.is_finished(tmp_path)) == (130, False)
    monkeypatch.setattr("hcn_jax.training.criteria.fit_criteria", lambda *_, **__: pytest.fail("fitted again"))
    hcn_jax.train(tmp_path, data)
    assert run.read_metrics(tmp_path)["top1"] > 0.5


CACHING = """
import itertools, os, sys, numpy as np
from hcn_jax.model.backbones import Backbone
from hcn_jax.training.features import cached_features

class Halving(Backbone):
    def __call__(self, images, train=False):
        return images / 2

renames, last = itertools.count(), int(sys.argv[1])
sys.addaudithook(lambda event, paths: event == "os.rename" and "features" in str(paths[1]) and next(renames) == last
                 and os.kill(os.getpid(), 9))
images = np.random.default_rng(0).integers(256, size=(9, 4, 4, 3), dtype=np.uint8)
np.testing.assert_allclose(cached_features(Halving(), {}, images)[:], images / 510, atol=1e-3)
"""


@pytest.mark.cpu
def test_a_killed_feature_cache_keeps_what_was_done(tmp_path, monkeypatch):
    def cache(killed_after):
        status = subprocess.run([sys.executable, "-B", "-c", CACHING, str(killed_after)]).returncode
        return status, {path: path.stat().st_ino for path in tmp_path.glob("features/*/[!.]*/*")}

    monkeypatch.setenv("HCN_CACHE", str(tmp_path))
    status, kept = cache(killed_after=4)
    assert (status, len(kept)) == (-signal.SIGKILL, 4)
    os.utime(next(tmp_path.rglob(".partial-*")), (0, 0))
    status, files = cache(killed_after=-1)
    assert (status, len(files), list(tmp_path.rglob(".partial-*"))) == (0, 9, [])
    assert kept.items() < files.items()


def test_a_run_folder_mixed_from_two_runs_is_named(tmp_path):
    shutil.copy(STORED / "paper/run.json", tmp_path)
    shutil.copy(STORED / "criteria/model.safetensors", tmp_path)
    with pytest.raises(InputError, match="different runs"):
        hcn_jax.load(tmp_path)


def test_a_different_run_is_never_overwritten(data, finished, tmp_path):
    workdir, _ = finished
    before = {path: path.read_bytes() for path in workdir.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="seed is 0, not 1"):
        hcn_jax.train(workdir, data, **SETTINGS, seed=1)
    with np.load(data) as arrays:
        np.savez(tmp_path / "other.npz", features=arrays["features"] + 1, labels=arrays["labels"])
    with pytest.raises(InputError, match="images, labels or hierarchy differ"):
        hcn_jax.train(workdir, tmp_path / "other.npz", **SETTINGS)
    hcn_jax.train(workdir, data, **SETTINGS)
    assert before == {path: path.read_bytes() for path in before}


def test_a_folder_of_other_files_or_in_use_is_refused(data, tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match="other files"):
        hcn_jax.train(tmp_path, data, **SETTINGS)
    with run.locked(tmp_path / "busy"), pytest.raises(InputError, match="Another process"):
        hcn_jax.train(tmp_path / "busy", data, **SETTINGS)


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": run.FORMAT + 1}))
    with pytest.raises(InputError, match=f"run format {run.FORMAT + 1}"):
        hcn_jax.load(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--epoch=3"], "epochs"),
        (["train", "--epochs=many"], "many"),
        (["train", "--batch_size=0"], "above 0"),
        (["train", "--head=critera"], "criteria"),
        (["train", "--dataset=no/such/photos"], "does not exist"),
        (["trian"], "'train'"),
        (["predict", "--workdir=run"], "at least one image"),
        (["report", "--workdir=run", "page.html"], "Unexpected argument"),
        (["report", "--workdir=run", "--export=run/run.json"], "own files"),
        (["train", "--dataset="], "has no value"),
        (["train", f"--seed={10**20}"], "must be below"),
        (["train", "--num_attributes=5000000"], "at most 100,000"),
        (["train", "--backbone=features"], "arrays"),
        (["edit", "edits.csv"], "--workdir"),
        (["hierarchy", "x" * 300], "too long"),
    ],
)
def test_a_wrong_command_gets_one_line(arguments, message, tmp_path):
    command = [sys.executable, "-c", HCN, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert message in result.stderr
    assert not list(tmp_path.iterdir())
