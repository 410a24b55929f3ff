"""`hcn train` as users run it, in processes of its own, on generated feature vectors."""

import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import hcn_jax
from hcn_jax.errors import InputError
from hcn_jax.training import run
from hcn_jax.training.inputs import reload_dataset

SETTINGS = {"head": "paper", "recipe": "paper", "rate_scale": 0.1, "num_attributes": 8, "batch_size": 8, "epochs": 150}
SAVING_ALWAYS = (
    "from hcn_jax.training import loop; loop.CHECKPOINT_SECONDS = 0.02; from experiments import cli; cli.main()"
)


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
def test_two_processes_end_together_resume_and_equal_one(data, finished, tmp_path):
    first, second = launch_pair(data, tmp_path)
    kill_after_a_checkpoint(second, tmp_path)
    assert "ends the job" in first.communicate(timeout=200)[1]
    assert first.returncode == 1

    pair = launch_pair(data, tmp_path)
    printed = [process.communicate(timeout=400) for process in pair]
    assert [process.returncode for process in pair] == [0, 0], printed
    assert ["top-1" in output for output, _ in printed] == [True, False]
    np.testing.assert_allclose(hcn_jax.load(tmp_path).weights, finished[1].weights, atol=2e-3)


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
    ],
)
def test_a_wrong_command_gets_one_line(arguments, message, tmp_path):
    command = [sys.executable, "-c", "from experiments import cli; cli.main()", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert message in result.stderr
    assert not list(tmp_path.iterdir())
