"""The phrases that names are chosen from: a built-in visual vocabulary, or a user's word list."""

import re
from pathlib import Path

from hcn_jax.errors import InputError
from hcn_jax.tables import TABLE_SUFFIXES, name_key, read_rows, read_text, tidy

MAX_WORDS, MAX_LENGTH, MAX_BYTES = 20_000, 100, 4 * 2**20


def _list(text: str) -> tuple[str, ...]:
    return tuple(map(tidy, text.split(",")))


COLOURS = _list("black, white, grey, brown, red, orange, yellow, green, blue, purple, pink")
# What comes in many colours, and is offered in each.
COLOURED = _list("head, throat, breast, wing, tail, beak, eye, legs, feathers, fur, petals, leaves, fabric, paint")
PATTERNS = _list("spots, stripes, streaks, dots, bands, checks, rings, zigzags, grid, spiral, heart, star, cross")
THINGS = _list(
    # Animals and people.
    """face, ears, nose, snout, mouth, teeth, tongue, whiskers, neck, belly, paws, claws, hooves, webbed feet, horns,
    antlers, tusks, trunk, mane, crest, long beak, hooked beak, fins, scales, shell, tentacles, antennae, spines,
    curly fur, shaggy fur, wool, wrinkled skin, hair, hands, arms,"""
    # Plants and food.
    """flower, bud, stem, thorns, needles, bark, roots, seeds, berries, fruit, mushroom cap, moss, mould, crust,"""
    # Vehicles, buildings and other made things.
    """wheel, tyre, headlight, windscreen, grille, bumper, engine, propeller, sail, rails, window, door, roof, tower,
    dome, arch, column, stairs, brick wall, fence, bridge, handle, knob, buttons, dial, screen, keyboard, speaker,
    blade, chain, cable, hose, pipe, rope, net, strap, lid, bottle, bowl, ball, box, seat, cushion, lamp, hat, helmet,
    scarf, collar, sleeve, shoes, glasses, text, logo, sign,"""
    # Materials and surroundings.
    """metal, brass, rust, wood, glass, plastic, leather, paper, concrete, cracks, sky, clouds, water, waves, snow,
    sand, mud, rock, gravel, grass, branch, trees, mountains, road, floor, fire, smoke, shadow, blurred background"""
)
VOCABULARY = (
    *COLOURS,
    *COLOURED,
    *PATTERNS,
    *THINGS,
    *(f"{colour} {thing}" for thing in COLOURED for colour in COLOURS),
)

_HEADERS = ("word", "words", "phrase", "phrases", "term", "terms", "name", "names", "vocabulary")
_BULLET = re.compile(r"^([-*•]|\d+[.)])\s+")


def _text_cells(path: Path) -> list[str]:
    lines = (line.strip() for line in read_text(path, MAX_BYTES).splitlines())
    listed = (_BULLET.sub("", line) for line in lines if line and not line.startswith("#"))
    cells = [cell.strip(' "') for line in listed for cell in re.split("[,;\t]", line)]
    return cells[1:] if cells and name_key(cells[0]) in _HEADERS else cells


def _table_cells(path: Path) -> list[str]:
    rows = [row.cells for row in read_rows(path, MAX_BYTES)]
    if len(rows) == 1 and not any(name_key(cell) in _HEADERS for cell in rows[0]):
        rows = [[cell] for cell in rows[0]]
    for at, row in enumerate(rows[:5]):  # Above a header there may be a title.
        for column, cell in enumerate(row):
            if name_key(cell) in _HEADERS:
                return [below[column] for below in rows[at + 1 :]]
    if len(rows[0]) > 1:
        raise InputError(f"{path} has several columns. Write 'word' above the one with the phrases.")
    return [row[0] for row in rows]


def read_words(path: Path) -> list[str]:
    """The distinct phrases of a word list: a text file, or a table's only column, only row or column `word`.

    In a text file, lines, commas, semicolons and tabs separate phrases, and a line that starts with # is a comment.
    """
    cells = _table_cells(path) if path.suffix.lower() in TABLE_SUFFIXES else _text_cells(path)
    phrases = list({name_key(cell): tidy(cell) for cell in reversed(cells) if any(map(str.isalnum, cell))}.values())
    if not phrases:
        raise InputError(f"{path} has no words. Write one word or short phrase on each line.")
    if len(phrases) > MAX_WORDS:
        raise InputError(f"{path} has {len(phrases):,} phrases, and the limit is {MAX_WORDS:,}.")
    if len(longest := max(phrases, key=len)) > MAX_LENGTH:
        raise InputError(f"{path}: {longest[:30]!r}... is over {MAX_LENGTH} characters. Write one phrase on each line.")
    return sorted(phrases, key=name_key)
