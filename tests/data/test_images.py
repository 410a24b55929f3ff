import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from hcn_jax.data import images
from hcn_jax.data.images import ImageFiles, as_upright_rgb, decode_image, find_images, read_image
from hcn_jax.errors import InputError

PICTURE = Image.fromarray(np.random.default_rng(0).integers(256, size=(2, 3, 3), dtype=np.uint8)).resize((96, 64))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_agrees_with_pillows_own_reading(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    PICTURE.save(path := tmp_path / f"photo.{suffix}", exif=exif)
    with path.open("rb") as file:
        expected = ImageOps.exif_transpose(Image.open(file))
    np.testing.assert_array_equal(read_image(path), expected)
    assert read_image(path, at_least=16).info["full_size"] == expected.size
    np.testing.assert_array_equal(as_upright_rgb(read_image(path)), expected)


@pytest.mark.parametrize(
    ("image", "name", "colour"),
    [
        (Image.new("L", (8, 8), 90), "grey.JPG", (90, 90, 90)),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "print.jpeg", (255, 0, 0)),
        (Image.new("RGBA", (8, 8), (0, 0, 200, 0)), "clear.png", (255, 255, 255)),
        (Image.new("LA", (8, 8), (0, 128)), "half.png", (127, 127, 127)),
        (Image.new("I;16", (8, 8), 100 * 257), "deep.png", (100, 100, 100)),
        (Image.new("I;16B", (8, 8), 100 * 257), "deep.TIFF", (100, 100, 100)),
        (Image.new("F", (8, 8), 0.2), "float.tif", (51, 51, 51)),
        (Image.new("RGB", (8, 8), (10, 200, 30)).quantize(), "palette.gif", (10, 200, 30)),
        (Image.new("RGB", (8, 8), (10, 200, 30)), "web.webp", (10, 200, 30)),
        (Image.new("RGB", (8, 8), (10, 200, 30)), "phone.avif", (10, 200, 30)),
    ],
)
def test_every_colour_mode_becomes_the_rgb_that_a_viewer_shows(tmp_path, image, name, colour):
    if name.endswith(".avif"):
        pytest.importorskip("pi_heif")
    image.save(tmp_path / name)
    batch = ImageFiles(find_images(tmp_path), 4)[np.array([0, 0])]
    np.testing.assert_allclose(batch, np.broadcast_to(colour, (2, 4, 4, 3)), atol=2)


def test_a_large_jpeg_is_decoded_small(tmp_path):
    PICTURE.resize((960, 640)).save(tmp_path / "large.jpg")
    assert read_image(tmp_path / "large.jpg", at_least=100).size == (240, 160)


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 96 * 64 - 1)
    PICTURE.save(tmp_path / "large.png")
    with pytest.raises(InputError, match="pixels, the limit"):
        read_image(tmp_path / "large.png")


def test_system_files_and_link_loops_are_skipped(tmp_path):
    for name in ("b/2.PNG", "a/1.jpg", "a/._1.jpg", "a/Thumbs.db", "__MACOSX/a/1.jpg", "a/@eaDir/1.jpg", ".git/x.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / "a/1.jpg", tmp_path / "b/2.PNG"]


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "GIF", "WEBP"]), st.integers(0, 400), st.binary(max_size=4), st.booleans()
)
def test_a_damaged_file_is_read_or_named(file_format, at, damage, cut):
    PICTURE.save(file := io.BytesIO(), file_format)
    content = file.getvalue()
    content = content[:at] + damage + (b"" if cut else content[at + len(damage) :])
    try:
        assert decode_image(io.BytesIO(content), "photo").mode == "RGB"
    except InputError as error:
        assert "The image photo" in str(error)
