import json
import subprocess
import sys

import pytest

from hcn_jax.errors import InputError
from hcn_jax.report import write_report
from hcn_jax.training import run


@pytest.fixture
def run_without_data(surveys, tmp_path):
    model = surveys["criteria"].model
    run.claim(tmp_path, model.config, model.hierarchy, "")
    run.save_model(tmp_path, model)
    return tmp_path


def test_the_criteria_export_without_the_images(run_without_data, surveys):
    target = run_without_data / "criteria.json"
    command = [sys.executable, "-m", "experiments.report", f"--workdir={run_without_data}", f"--export={target}"]
    subprocess.run(command, check=True)
    exported = [record["class"] for record in json.loads(target.read_bytes())["classes"]]
    assert exported == list(surveys["criteria"].model.hierarchy.names)


def test_a_report_is_kept_when_its_images_are_gone(run_without_data):
    (run_without_data / "report.html").write_text("the old page")
    with pytest.raises(InputError, match="needs the run's data"):
        write_report(run_without_data)
    assert (run_without_data / "report.html").read_text() == "the old page"
