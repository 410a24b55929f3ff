"""The page in headless Chromium, opened from disk."""

import base64
import io
from dataclasses import replace
from functools import cache
from urllib.parse import urlencode

import numpy as np
import pytest
from PIL import Image

from hcn_jax.data.dataset import Split
from hcn_jax.explain import criteria
from hcn_jax.explain.feedback.edits import read_edits
from hcn_jax.explain.patches import crop, peak_boxes
from hcn_jax.report.survey import Survey
from hcn_jax.report.writer import render

METRICS = {"top1": 0.125, "level_accuracy": [0.75, 0.125], "presence_leaves": 0.91, "part_purity": None}
HISTORY = [{"stage": "network", "step": step, "loss": 1 / step} for step in range(1, 1001)]
VIEWS = ["overview", "attributes", "attribute=0", "compare", "predictions", "accuracy", "edits"]


@pytest.fixture(scope="module")
def report_file(tmp_path_factory):
    @cache
    def write(survey):
        path = tmp_path_factory.mktemp("report") / "report.html"
        path.write_text(render(survey, METRICS, HISTORY), encoding="utf-8")
        return path

    return write


@pytest.fixture
def open_report(browser, report_file):
    """Opens a survey's report. The test fails if the page errs, shows an alert, or asks for any other resource."""
    context, faults = browser.new_context(offline=True, viewport={"width": 1280, "height": 800}), []
    context.set_default_timeout(20_000)

    def open_page(survey, view="overview"):
        page, url = context.new_page(), report_file(survey).as_uri()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith((url, "data:", "blob:")) or faults.append(request))
        page.goto(f"{url}#{view}")
        return settled(page)

    yield open_page
    context.close()
    assert faults == []


def settled(page):
    page.wait_for_selector(f'.view[data-address="{page.evaluate("location.hash")}"]')
    return page


def go(page, view):
    page.evaluate("view => { location.hash = view }", view if isinstance(view, str) else urlencode(view))
    return settled(page)


def pixels(canvas):
    canvas.evaluate("canvas => canvas.paint()")
    url = canvas.evaluate("canvas => canvas.toDataURL()")
    return Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("RGB")


def shown_attributes(container):
    links = container.locator(".card > a[href^='#attribute=']")
    return links.evaluate_all("links => links.map(link => +link.hash.split('=')[1])")


def test_every_class_has_a_link_and_its_name_stays_text(survey, open_report):
    page, hierarchy = open_report(survey), survey.model.hierarchy
    assert page.text_content("h1") == "<pets>"
    for node, name in enumerate(hierarchy.names):
        go(page, {"class": name})
        assert page.text_content("h1 > span") == name
        terms = criteria.own_terms(survey.model, node)
        assert shown_attributes(page.locator(".equation")) == [term.attribute for term in terms]
    assert go(page, "attribute=0").text_content("h1") == "<b>spots</b>*"
    assert go(page, "attribute=1").text_content("h1") == "$script"
    assert go(page, "class=unicorn").text_content("h1") == "Not found"


def test_every_view_fits_a_phone(survey, open_report):
    page = open_report(survey)
    page.set_viewport_size({"width": 360, "height": 700})
    for view in [*VIEWS, {"class": survey.model.hierarchy.names[2]}]:
        assert go(page, view).evaluate("document.documentElement.scrollWidth") <= 360, view
    page.click("#drawer")
    page.click("#tree a:text-is('=1+1')")
    assert settled(page).text_content("h1 > span") == "=1+1" and not page.is_visible("#tree")


def test_patches_and_heatmaps_are_those_of_the_strongest_images(surveys, open_report):
    survey = surveys["criteria"]
    maps = survey.model.attribute_maps(survey.split.images)[..., 1]
    rows = np.argsort(-maps.max((1, 2)))[:9]
    page = open_report(survey, "attribute=1")
    mosaic = np.asarray(pixels(page.locator(".summary canvas")), float)
    for k, row in enumerate(rows):
        expected = crop(survey.split.images[row], peak_boxes(maps[row].argmax(), (4, 4), 32, 32), 112)
        assert np.abs(mosaic[k // 3 * 116 :, k % 3 * 116 :][:112, :112] - expected).mean() < 6
    photo, heat = (
        np.asarray(pixels(one).convert("L").resize((4, 4), Image.Resampling.BOX), float)
        for one in page.locator(".pair").first.locator("canvas").all()
    )
    overlay = heat - photo * (1 - 165 / 255)
    assert np.corrcoef(overlay.ravel(), maps[rows[0]].ravel())[0, 1] > 0.9


def test_the_page_compares_as_the_library_does(survey, open_report):
    hierarchy = survey.model.hierarchy
    page = open_report(survey, urlencode({"compare": "=1+1", "with": "../x #&"}))
    page.select_option("select[aria-label='Second class']", label="猫")
    page.wait_for_selector("h1:has-text('猫')")
    sides = criteria.compare(survey.model, hierarchy.index("=1+1"), hierarchy.index("猫"), 6)
    assert any(sides)
    for side, terms in zip(page.locator(".side").all(), sides, strict=True):
        assert shown_attributes(side) == [term.attribute for term in terms]
        weights = list(map(float, side.locator(".weight").all_text_contents()))
        np.testing.assert_allclose(weights, [term.weight for term in terms], atol=0.04)


def test_shown_evidence_adds_up_and_the_measures_appear(survey, open_report):
    page = open_report(survey, "predictions")
    columns = [one.locator(".value").all_text_contents() for one in page.locator(".evidence").all()]
    sums = [[float(text.replace("\N{MINUS SIGN}", "-")) for text in column] for column in columns]
    assert len(sums) > 8
    for *terms, score in sums:
        assert sum(terms) == pytest.approx(score, abs=0.06)
    text = go(page, "accuracy").inner_text("main")
    assert all(figure in text for figure in ("12.5%", "75.0%", "0.91", "step 1,000")) and "Part purity" not in text


def test_the_keyboard_alone_searches_and_walks_the_tree(surveys, open_report):
    page = open_report(surveys["criteria"])
    page.keyboard.type("/FELIN\n")
    assert settled(page).text_content("h1 > span") == "félins"
    for key in ["/", "Backspace", "ArrowDown", "ArrowLeft"]:
        page.keyboard.press(key)
    assert page.locator("#tree a").all_text_contents() == ["root"]
    for key in ["ArrowRight", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    assert settled(page).text_content("h1 > span").startswith("</script>")


def test_clicking_makes_an_edits_file_that_hcn_edit_reads(surveys, open_report):
    survey = surveys["paper"]
    page = open_report(survey, urlencode({"class": "=1+1"}))
    first, _, third, *_ = shown_attributes(page.locator(".equation"))
    for position, choice in enumerate(["Remove from =1+1", "Remove everywhere"]):
        page.locator(".equation .edit").nth(position).click()
        page.get_by_role("button", name=choice).click()
        page.locator(".equation .card.removed").nth(position).wait_for()
    page.locator(".equation .edit").nth(2).click()
    page.fill("dialog input", '@a, "b"; c')
    page.keyboard.press("Enter")
    go(page, "edits").reload()
    page.fill("[name=count]", "3")
    page.locator("[name=node]").last.select_option(label='a, "b"')
    page.click("button:text-is('Remove')")
    page.locator(".edits li").nth(3).wait_for()
    page.locator(".edits button").nth(1).click()
    with page.expect_download() as download:
        page.click("text=Download edits.csv")
    assert [(edit.action, edit.attribute, edit.node, edit.value) for edit in read_edits(download.value.path())] == [
        ("remove", str(first), "=1+1", ""),
        ("rename", str(third), "", '@a, "b"; c'),
        ("remove bottom", "", 'a, "b"', "3"),
    ]


def test_a_run_on_precomputed_features_gets_every_view(surveys, open_report):
    model, split = surveys["criteria"].model, surveys["criteria"].split
    headless = replace(
        model, architecture="features", variables={"params": {"head": model.variables["params"]["head"]}}
    )
    page = open_report(Survey.of(headless, Split(model.features(split.images), split.labels)))
    assert "no images to show" in page.inner_text("main")
    for view in [*VIEWS, {"class": "猫"}]:
        assert go(page, view).locator("canvas").count() == 0
    assert len(shown_attributes(page.locator(".equation"))) == 3


def test_a_model_with_every_attribute_removed_and_one_image_gets_every_view(surveys, open_report):
    model, split = surveys["criteria"].model, surveys["criteria"].split.take(np.array([1]))
    params = model.variables["params"]
    emptied = params | {"head": params["head"] | {"criteria": np.zeros_like(model.criteria)}}
    page = open_report(Survey.of(replace(model, variables=model.variables | {"params": emptied}), split))
    for view in [*VIEWS, {"class": "no images"}]:
        assert "NaN" not in go(page, view).inner_text("main"), view
    assert "No held-out images" in page.inner_text("main")
