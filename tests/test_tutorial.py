import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hcn_jax
from benchmarks.demo import shortcut_edits
from hcn_jax.data import demo
from hcn_jax.files import read_json
from hcn_jax.tables import write_csv

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")


def click_through_the_report(folder):
    """Attribute numbers differ between machines, so the masks stand in for the reader's eyes."""
    model, creatures = hcn_jax.load(folder / "run"), demo.generate(spurious="background", train_size=0)
    test = creatures.dataset.test
    labels = np.array([model.hierarchy.index(demo.HIERARCHY.names[node]) for node in test.labels])
    edits = shortcut_edits(model, replace(test, labels=labels), creatures.test_masks("snow"))
    write_csv(folder / "edits.csv", ["action", "attribute", "class"], edits)


def test_the_tutorials_commands_lead_to_a_better_model(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    if not shutil.which("hcn", path=environment["PATH"]):
        pytest.skip("the hcn command is not installed")
    for language, block in re.findall(r"^```(sh|csv)\n(.*?)^```", TUTORIAL, re.DOTALL | re.MULTILINE):
        if language == "csv":
            click_through_the_report(tmp_path)
        else:
            subprocess.run(["sh", "-ec", block], cwd=tmp_path, env=environment, check=True)

    before, after = (read_json(tmp_path / run / "metrics.json")["top1"] for run in ("run", "corrected"))
    assert after > max(before, 0.9)
    assert (tmp_path / "corrected/report.html").is_file()
    assert (tmp_path / "evidence/0081.evidence.png").is_file()
    assert len((tmp_path / "answers.csv").read_text(encoding="utf-8").splitlines()) == 601
