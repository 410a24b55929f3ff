from pathlib import Path

import matplotlib
from PIL import Image

from hcn_jax.explain.evidence import Evidence
from hcn_jax.explain.prediction import Prediction
from hcn_jax.report import picture
from hcn_jax.report.picture import draw_evidence


def drawn(answer, node="cat", titles=None):
    prediction = Prediction(None, "cat", answer, ["cat"], 0.9, 3, 1, [Evidence(node, 0, "#0", 2, (0, 0, 4, 4))], {})
    return draw_evidence(Image.new("RGB", (8, 8)), prediction, titles).tobytes()


def test_a_class_is_drawn_by_its_title():
    assert drawn("cat", "n02121620", {"n02121620": "cat"}) == drawn("cat") != drawn("cat", "n02121620")


def test_a_character_comes_from_a_font_that_has_it_or_is_spelled_out(monkeypatch, caplog):
    stix = Path(matplotlib.get_data_path(), "fonts/ttf/STIXGeneral.ttf")  # It has the hiragana "no"; DejaVu has not.
    monkeypatch.setattr(picture, "_installed_fonts", lambda: [str(stix)])
    assert drawn("の") not in (drawn("\\u306e"), drawn("犬"))
    assert drawn("犬") == drawn("\\u72ac")
    assert "No installed font has '犬'" in caplog.text
