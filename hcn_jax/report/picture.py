"""A prediction's evidence drawn on its image. It needs only Pillow, so `hcn predict` stays quick."""

from functools import cache
from importlib.metadata import distribution

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from hcn_jax.explain.criteria import SHOWN
from hcn_jax.explain.prediction import Prediction
from hcn_jax.tables import printable

COLOURS = ("#ffb000", "#3fc1ff", "#ff6fb1", "#5ee08a", "#c0a0ff")  # As on the page.
PAPER, INK, MUTED, RULE = "#faf8f3", "#1f1d1a", "#6b655a", "#ddd7c9"
_BADGE_PLACES = ((0, 0), (1, 0), (0, 1), (1, 1), (0.5, 1))  # Each number has its own, as boxes often coincide.
_PHOTO, _PANEL, _MARGIN, _ROW, _BADGE = 640, 460, 28, 76, 26


def draw_evidence(image: Image.Image, prediction: Prediction) -> Image.Image:
    """The image with a numbered box for each of the five largest terms, beside the sum that they are part of.

    Args:
        image: The upright image that was classified, such as `hcn_jax.data.images.read_image` returns.
        prediction: The model's answer for it.
    """
    full_size = image.info.get("full_size", image.size)
    scale = _PHOTO / max(full_size)
    photo = image.convert("RGB").resize([max(1, round(side * scale)) for side in full_size], Image.Resampling.LANCZOS)
    terms = [term for term in prediction.evidence[:SHOWN] if term.contribution > 0]
    boxes = [np.rint(np.multiply(term.box, scale)).astype(int) for term in terms]

    left, right = photo.width + 2 * _MARGIN, photo.width + 2 * _MARGIN + _PANEL
    height = max(photo.height, 220 + _ROW * len(terms)) + 2 * _MARGIN
    picture = Image.new("RGB", (right + _MARGIN, height), PAPER)
    picture.paste(photo, (_MARGIN, _MARGIN))
    draw = ImageDraw.Draw(picture)

    def write(x: int, y: int, text: str, size: int, colour: str = INK, width: int = _PANEL, anchor: str = "lm") -> None:
        font, text = _font(size), printable(text)[:200]
        while font.getlength(text) > width:
            text = text[:-2] + "…"
        draw.text((x, y), text, colour, font, anchor)

    def badge(x: int, y: int, rank: int) -> None:
        draw.rectangle((x, y, x + _BADGE - 1, y + _BADGE - 1), COLOURS[rank])
        write(x + _BADGE // 2, y + _BADGE // 2, str(rank + 1), 17, anchor="mm")

    for rank, box in reversed(list(enumerate(boxes))):
        draw.rectangle((box + _MARGIN).tolist(), outline=COLOURS[rank], width=4)
    for rank, (box, place) in reversed(list(enumerate(zip(boxes, _BADGE_PLACES)))):
        x, y = (box[:2] + _MARGIN + np.multiply(place, box[2:] - box[:2] - _BADGE + 1)).astype(int).tolist()
        badge(x, y, rank)

    write(left, _MARGIN + 18, prediction.answer, 30)
    if prediction.probability is None:
        write(left, _MARGIN + 58, "The image is unlike every class that the model knows.", 15, MUTED)
        return picture
    write(left, _MARGIN + 58, f"probability {prediction.probability:.1%}", 17, MUTED)

    y = _MARGIN + 92
    for rank, (term, box) in enumerate(zip(terms, boxes)):
        patch = photo.crop((box[0], box[1], max(box[2], box[0] + 1), max(box[3], box[1] + 1)))
        picture.paste(ImageOps.fit(patch, (64, 64)), (left, y))
        badge(left + 76, y + 2, rank)
        write(left + 112, y + 15, term.name, 19, width=_PANEL - 200)
        write(right, y + 15, f"{term.contribution:+.2f}", 19, anchor="rm")
        write(left + 76, y + 42, f"from {term.node}", 14, MUTED, _PANEL - 76)
        length = (_PANEL - 76) * term.contribution / terms[0].contribution
        draw.rectangle((left + 76, y + 58, left + 76 + length, y + 63), COLOURS[rank])
        y += _ROW

    others = prediction.evidence[len(terms) :]
    sums = [(f"{len(others):,} more", sum(term.contribution for term in others))] if others else []
    draw.line((left, y, right, y), RULE)
    for name, value in [*sums, ("bias", prediction.bias), ("score", prediction.score)]:
        y += 26
        write(left, y, name, 17, INK if name == "score" else MUTED)
        write(right, y, f"{value:+.2f}", 17, INK if name == "score" else MUTED, anchor="rm")
    if any("*" in term.name for term in terms):
        write(left, y + 36, "* a model-labelled name", 14, MUTED)
    return picture


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu Sans, which has far more alphabets than Pillow's own font."""
    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(path), size)
