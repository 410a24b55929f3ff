import numpy as np
import pytest
from PIL import Image

from hcn_jax.errors import InputError
from hcn_jax.explain import criteria
from hcn_jax.explain.evidence import Evidence
from hcn_jax.explain.patches import strongest_patches
from hcn_jax.explain.prediction import Prediction
from hcn_jax.report import figures
from hcn_jax.report.picture import draw_evidence

AMBER = (255, 176, 0)


def test_the_box_is_drawn_where_the_evidence_says_even_on_a_reduced_image():
    image = Image.new("RGB", (320, 160), "navy")
    image.info["full_size"] = (1280, 640)
    term = Evidence("cat", 0, "very long " * 50, 2.0, (200, 100, 600, 500))
    picture = np.asarray(draw_evidence(image, Prediction(None, "cat", "猫\n", ["cat"], 0.9, 3.0, 1.0, [term], {})))
    top, left = np.argwhere((picture == (0, 0, 128)).all(-1)).min(0)
    box = np.argwhere((picture[top : top + 320, left : left + 640] == AMBER).all(-1))
    assert [*box.min(0), *box.max(0)] == [50, 100, 250, 300]


def test_none_of_these_has_no_box():
    prediction = Prediction(None, "none of these", "none of these", [], None, 0.0, 0.0, [], {})
    assert not (np.asarray(draw_evidence(Image.new("L", (1, 900)), prediction)) == AMBER).all(-1).any()


def test_a_definition_figure_shows_parents_then_each_terms_patches(surveys):
    survey = surveys["criteria"]
    figure = figures.definition_figure(survey, "猫")
    assert [panel.get_ylabel() for panel in figure.axes] == ["", "=", "&", "+", "+", "+"]
    first = criteria.own_terms(survey.model, survey.model.hierarchy.index("猫"))[0].attribute
    expected = strongest_patches(survey.split.images, *survey.activations)[first]
    np.testing.assert_array_equal(figure.axes[3].images[0].get_array()[:64, 66:130], expected[1])


def test_the_other_figures_show_the_models_maps_and_differences(surveys):
    survey = surveys["paper"]
    maps = survey.model.attribute_maps(survey.split.images)[..., 1]
    heat = figures.attribute_figure(survey, 1).axes[5].images[1].get_array()
    np.testing.assert_allclose(heat, maps[maps.max((1, 2)).argmax()], atol=1e-5)
    figure = figures.comparison_figure(survey, "=1+1", "no images")
    sides = criteria.compare(survey.model, *map(survey.model.hierarchy.index, ["=1+1", "no images"]))
    assert sum(len(panel.images) for panel in figure.axes) == 2 + sum(map(len, sides))
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="numbered 0 to 11"):
        figures.attribute_figure(survey, 12)
