"""Draws the demo's creatures and habitats as palette images, in which a pixel's value tells which part it belongs to.

Coordinates run from -1 to 1, with y downward. Everything is made of one primitive, the tapered `Canvas.stroke`.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np
from PIL import Image, ImageDraw

Point = tuple[float, float]

# The colours of each part. "fur" and "belly" are replaced in every image.
COLOURS = {
    "nothing": {"clear": "#000000"},
    "body": {"fur": "#000000", "belly": "#000000", "line": "#33293f", "eye": "#ffffff"},
    "horns": {"horn": "#ffd23f"},
    "wings": {"feather": "#57d6f2"},
    "tentacles": {"tentacle": "#9b5de5"},
    "ears": {"ear": "#ffd9e8", "inner ear": "#ff4f9e"},
    "stripes": {"stripe": "#40291c"},
    "spots": {"spot": "#1238e0"},
    "tail": {"tail": "#b5541c"},
    "heart": {"heart": "#e8173c"},
    "beak": {"beak": "#ff8500"},
    "scarf": {"scarf": "#0f9d4f"},
    "hat": {"hat": "#8ed900"},
    "meadow": {"meadow sky": "#d5ecf0", "meadow hill": "#c2deb0", "meadow ground": "#a9cf97", "meadow dot": "#e9f5dc"},
    "dunes": {"dunes sky": "#fbe9d3", "dunes hill": "#f0d5ac", "dunes ground": "#e3c294", "dunes dot": "#fff7e8"},
    "dusk": {"dusk sky": "#e3d5ec", "dusk hill": "#c9bedd", "dusk ground": "#b3accc", "dusk dot": "#f6e6ec"},
    "snow": {"snow sky": "#5f7d8c", "snow hill": "#8fa8b5", "snow ground": "#e9f1f5", "snow dot": "#ffffff"},
}
PARTS = tuple(COLOURS)
INKS = {ink: index for index, ink in enumerate(ink for colours in COLOURS.values() for ink in colours)}
PALETTE = np.array([list(bytes.fromhex(code[1:])) for colours in COLOURS.values() for code in colours.values()])
PART_OF_INK = np.repeat(np.arange(len(PARTS), dtype=np.uint8), [len(colours) for colours in COLOURS.values()])


class Canvas:
    def __init__(self, pixels: int, ink: str = "clear") -> None:
        self.image = Image.new("L", (pixels, pixels), INKS[ink])
        self.pen = ImageDraw.Draw(self.image)

    def stroke(self, ink: str, points: Sequence[Point], radii: Sequence[float], outline: float = 0.022) -> None:
        """Sweeps a disc along the Bézier curve of `points`, its radius running through `radii`."""
        t, degree = np.linspace(0, 1, 14 if len(points) > 1 else 1), len(points) - 1
        curve = sum(math.comb(degree, i) * t**i * (1 - t) ** (degree - i) * complex(*p) for i, p in enumerate(points))
        scale = self.image.width / 2
        centres = (np.asarray(curve) + 1 + 1j) * scale
        for colour, margin in [("line", outline), (ink, 0)] if outline else [(ink, 0)]:
            sizes = (np.interp(t, np.linspace(0, 1, len(radii)), radii) + margin) * scale
            for z, r in zip(centres.tolist(), sizes.tolist()):
                self.pen.ellipse((z.real - r, z.imag - r, z.real + r, z.imag + r), INKS[colour])
            if degree:
                normals = 1j * sizes * np.exp(1j * np.angle(np.gradient(centres)))
                edge = np.concatenate([centres + normals, (centres - normals)[::-1]])
                self.pen.polygon(edge.view(float).tolist(), INKS[colour])

    def pair(self, ink: str, points: Sequence[Point], radii: Sequence[float], outline: float = 0.022) -> None:
        """A stroke and its mirror image."""
        self.stroke(ink, points, radii, outline)
        self.stroke(ink, [(-x, y) for x, y in points], radii, outline)


def draw_creature(parts: Collection[str], pixels: int, rng: np.random.Generator) -> Image.Image:
    """A creature with these parts in a random pose, on a clear ground."""
    canvas = Canvas(pixels)
    sway, look = rng.uniform(-0.09, 0.09), rng.uniform(-0.025, 0.025)
    _draw_behind(canvas, parts, sway)
    canvas.stroke("fur", [(0, -0.17), (0, 0.17)], [0.37, 0.44, 0.46])
    canvas.stroke("belly", [(-0.06, 0.3), (0.06, 0.3)], [0.27], outline=0)
    for x in (-0.16, 0.16):
        canvas.stroke("eye", [(x, -0.25)], [0.095], outline=0.012)
        canvas.stroke("line", [(x + look, -0.24)], [0.055], outline=0)
        canvas.stroke("eye", [(x + look - 0.02, -0.26)], [0.016], outline=0)
    canvas.stroke("line", [(-0.08, -0.09), (0, 0.0 + sway / 3), (0.08, -0.09)], [0.016], outline=0)
    _draw_in_front(canvas, parts, sway, rng)
    return canvas.image


def _draw_behind(canvas: Canvas, parts: Collection[str], sway: float) -> None:
    if "tail" in parts:
        canvas.stroke("tail", [(0.35, 0.45), (0.95, 0.6), (0.55, 0.05), (0.8 + sway, -0.12)], [0.05, 0.11, 0.15, 0.04])
    if "wings" in parts:
        for x, y in [(0.76, 0.1), (0.86, -0.14), (0.84, -0.42)]:
            canvas.pair("feather", [(0.36, 0.05), (0.62, y / 2 + 0.06), (x, y + sway)], [0.06, 0.115, 0.07])
    if "horns" in parts:
        canvas.pair("horn", [(0.2, -0.45), (0.56, -0.56), (0.44 + sway, -0.9)], [0.13, 0.1, 0.015])
    if "ears" in parts:
        ear = [(0.19, -0.48), (0.24, -0.72), (0.34 + sway, -0.86)]
        canvas.pair("ear", ear, [0.09, 0.14, 0.1])
        canvas.pair("inner ear", ear, [0.04, 0.09, 0.055], outline=0)
    if "tentacles" in parts:
        for x in (0.3, 0.11):
            canvas.pair("tentacle", [(x, 0.5), (x * 1.1, 0.98), (x * 2.1 + sway, 0.88 - x / 3)], [0.11, 0.085, 0.04])
    else:
        canvas.pair("fur", [(0.19, 0.55), (0.18, 0.7), (0.27, 0.69)], [0.085])


def _draw_in_front(canvas: Canvas, parts: Collection[str], sway: float, rng: np.random.Generator) -> None:
    if "stripes" in parts:
        for y, x in [(0.1, 0.41), (0.27, 0.41), (0.43, 0.33)]:
            canvas.stroke("stripe", [(-x, y), (sway, y + 0.12), (x, y)], [0.025, 0.05, 0.025], outline=0)
    if "spots" in parts:
        spots = np.array([(-0.29, 0.17), (0, 0.14), (0.29, 0.17), (-0.17, 0.41), (0.15, 0.4)])
        for x, y in spots + rng.uniform(-0.035, 0.035, spots.shape):
            canvas.stroke("spot", [(x, y)], [rng.uniform(0.085, 0.11)], outline=0)
    if "heart" in parts:
        canvas.pair("heart", [(0.105, 0.22), (0, 0.48)], [0.125, 0.015], outline=0)
    if "scarf" in parts:
        canvas.stroke("scarf", [(0.18, 0.15), (0.24 + sway, 0.42)], [0.07, 0.09])
        canvas.stroke("scarf", [(-0.4, 0.03), (0, 0.22), (0.4, 0.03)], [0.075, 0.09, 0.075])
    if "beak" in parts:
        canvas.stroke("beak", [(0, -0.03), (sway / 2, 0.2)], [0.145, 0.025])
    if "hat" in parts:
        canvas.stroke("hat", [(0, -0.58), (sway, -0.93)], [0.17, 0.02])


def draw_habitat(name: str, pixels: int, rng: np.random.Generator) -> Image.Image:
    """Hills under a sky, sprinkled with petals, sand or snowflakes."""
    canvas = Canvas(pixels, f"{name} sky")
    for layer, level in [("hill", 0.75), ("ground", 1.15)]:
        ridge = [(x, level + rng.uniform(-0.4, 0.3)) for x in (-1.5, -0.5, 0.5, 1.5)]
        canvas.stroke(f"{name} {layer}", ridge, [0.75], outline=0)
    for x in np.linspace(-0.9, 0.9, 7):
        for y in np.linspace(-0.9, 0.9, 7):
            dx, dy = rng.uniform(-0.12, 0.12, 2)
            canvas.stroke(f"{name} dot", [(x + dx, y + dy)], [rng.uniform(0.015, 0.035)], outline=0)
    return canvas.image
