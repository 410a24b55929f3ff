"""A prediction's evidence drawn on its image. Latin text needs only Pillow, so `hcn predict` stays quick."""

import contextlib
import itertools
import logging
from collections.abc import Mapping
from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from hcn_jax.explain.criteria import SHOWN
from hcn_jax.explain.prediction import Prediction
from hcn_jax.tables import printable

COLOURS = ("#ffb000", "#3fc1ff", "#ff6fb1", "#5ee08a", "#c0a0ff")  # As on the page.
PAPER, INK, MUTED, RULE = "#faf8f3", "#1f1d1a", "#6b655a", "#ddd7c9"
_BADGE_PLACES = ((0, 0), (1, 0), (0, 1), (1, 1), (0.5, 1))  # Each number has its own, as boxes often coincide.
_PHOTO, _PANEL, _MARGIN, _ROW, _BADGE = 640, 460, 28, 76, 26


def draw_evidence(image: Image.Image, prediction: Prediction, titles: Mapping[str, str] | None = None) -> Image.Image:
    """The image with a numbered box for each of the five largest terms, beside the sum that they are part of.

    Args:
        image: The upright image that was classified, such as `hcn_jax.data.images.read_image` returns.
        prediction: The model's answer for it.
        titles: What to call classes whose names are codes: the model's `hierarchy.title_of`.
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

    def write(x: float, y: int, text: str, size: int, colour: str = INK, width: int = _PANEL, align: float = 0) -> None:
        """Centred on `y`, with the share `align` of the text to the left of `x`."""
        text = _legible(printable(text)[:200])
        while _length(text, size) > width:
            text = text[:-2] + "…"
        x -= align * _length(text, size)
        for font, part in _runs(text, size):
            draw.text((x, y + round(0.36 * size)), part, colour, font, "ls")
            x += font.getlength(part)

    def badge(x: int, y: int, rank: int) -> None:
        draw.rectangle((x, y, x + _BADGE - 1, y + _BADGE - 1), COLOURS[rank])
        write(x + _BADGE // 2, y + _BADGE // 2, str(rank + 1), 17, align=0.5)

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
        write(right, y + 15, f"{term.contribution:+.2f}", 19, align=1)
        write(left + 76, y + 42, f"from {(titles or {}).get(term.node, term.node)}", 14, MUTED, _PANEL - 76)
        length = (_PANEL - 76) * term.contribution / terms[0].contribution
        draw.rectangle((left + 76, y + 58, left + 76 + length, y + 63), COLOURS[rank])
        y += _ROW

    others = prediction.evidence[len(terms) :]
    sums = [(f"{len(others):,} more", sum(term.contribution for term in others))] if others else []
    draw.line((left, y, right, y), RULE)
    for name, value in [*sums, ("bias", prediction.bias), ("score", prediction.score)]:
        y += 26
        write(left, y, name, 17, INK if name == "score" else MUTED)
        write(right, y, f"{value:+.2f}", 17, INK if name == "score" else MUTED, align=1)
    if any("*" in term.name for term in terms):
        write(left, y + 36, "* a model-labelled name", 14, MUTED)
    return picture


def _legible(text: str) -> str:
    """The text, with the code of each character that no font has."""
    return "".join(character if _font_file(character) else ascii(character)[1:-1] for character in text)


def _runs(text: str, size: int) -> list[tuple[ImageFont.FreeTypeFont, str]]:
    return [(_font(file, size), "".join(part)) for file, part in itertools.groupby(text, _font_file)]


def _length(text: str, size: int) -> float:
    return sum(font.getlength(part) for font, part in _runs(text, size))


_font = cache(ImageFont.truetype)


@cache
def _font_file(character: str) -> Any:
    """Matplotlib's DejaVu Sans, else an installed font that has the character, else None."""
    usual = str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"))
    if character.isascii():
        return usual
    from matplotlib import ft2font

    for file in itertools.chain([usual], _installed_fonts()):
        with contextlib.suppress(OSError, RuntimeError):
            if (font := ft2font.FT2Font(file)).get_char_index(ord(character)) and font.scalable:
                return file
    logging.warning(
        f"No installed font has {character!r}, so pictures show its code. Install Noto Sans for its script."
    )
    return None


@cache
def _installed_fonts() -> list[str]:
    """Plain ones first."""
    from matplotlib import font_manager

    return sorted(font_manager.findSystemFonts(), key=lambda file: ("Sans" not in file, "Regular" not in file, file))
