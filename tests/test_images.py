import io
import struct
import zlib

import numpy as np
import pytest
import skimage.data
import tifffile
from PIL import Image

from visiontool.core.avif import EarlyAvif
from visiontool.core.errors import ImageError
from visiontool.core.images import read_picture, read_size

PHOTO = Image.fromarray(skimage.data.chelsea()).resize((96, 64))
GREY = np.asarray(PHOTO.convert("L"))

# How a camera would have stored the upright photo, by EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def difference(path, expected):
    return np.abs(read_picture(path).pixels - np.atleast_3d(expected).astype(float)).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
def test_every_orientation_comes_out_upright(tmp_path, suffix):
    for orientation, store in STORED.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        path = tmp_path / f"{orientation}.{suffix}"
        Image.fromarray(store(np.asarray(PHOTO))).save(path, exif=exif.tobytes(), speed=10)
        picture = read_picture(path)
        assert (picture.width, picture.height) == read_size(path) == PHOTO.size
        assert difference(path, PHOTO) < 6


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_damaged_exif_is_ignored(tmp_path):
    PHOTO.save(tmp_path / "a.jpg", exif=b"Exif\0\0MM\0*\xff\xff\xff\xffjunk")
    assert difference(tmp_path / "a.jpg", PHOTO) < 6


@pytest.mark.parametrize(
    ("mode", "format"),
    [("L", "JPEG"), ("P", "PNG"), ("P", "GIF"), ("1", "PNG"), ("CMYK", "JPEG"), ("RGB", "BMP")],
)
def test_modes_and_formats_under_any_name(tmp_path, mode, format):
    image = PHOTO.convert(mode)
    image.save(tmp_path / "a.txt", format, progressive=True, quality=95)
    assert difference(tmp_path / "a.txt", image.convert("RGB")) < 3


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_grey_is_scaled(tmp_path, suffix):
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / f"a.{suffix}")
    assert difference(tmp_path / f"a.{suffix}", GREY) == 0


@pytest.mark.parametrize(
    ("kind", "white"), [("<u2", 65535), (">u2", 65535), ("f4", 1), ("f4", 255), ("f2", 1)]
)
def test_deep_tiffs_are_scaled(tmp_path, kind, white):
    for pixels in GREY, np.asarray(PHOTO):
        samples = (pixels / 255 * white).astype(kind)
        tifffile.imwrite(tmp_path / "a.tif", samples, photometric=pixels.ndim - 1)
        assert difference(tmp_path / "a.tif", pixels) < 0.5


def test_transparency_is_laid_on_white(tmp_path):
    Image.fromarray(np.uint8([[[9, 9, 9, 0], [0, 0, 0, 128], [1, 2, 3, 255]]])).save(
        tmp_path / "alpha.png"
    )
    assert difference(tmp_path / "alpha.png", [[[255] * 3, [127] * 3, [1, 2, 3]]]) == 0
    for mode in "P", "L", "I;16":
        Image.new(mode, (2, 2), 0).save(tmp_path / "keyed.png", transparency=0)
        assert difference(tmp_path / "keyed.png", 255) == 0


def test_a_large_jpeg_is_decoded_small_and_keeps_its_size(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    PHOTO.resize((2001, 1000)).save(tmp_path / "a.jpg", exif=exif)
    picture = read_picture(tmp_path / "a.jpg", side=400)
    assert (picture.width, picture.height, picture.pixels.shape) == (1000, 2001, (501, 250, 3))


def test_a_panorama_is_not_decoded_too_low_for_its_centre_to_be_classified(tmp_path):
    PHOTO.resize((3600, 900)).save(tmp_path / "a.jpg")
    assert read_picture(tmp_path / "a.jpg", side=448).pixels.shape == (225, 900, 3)


@pytest.mark.parametrize("size", [(1, 1), (5000, 3), (3, 5000)])
def test_odd_sizes(tmp_path, size):
    Image.new("RGB", size).save(tmp_path / "a.jpg")
    picture = read_picture(tmp_path / "a.jpg", side=640)
    assert (picture.width, picture.height) == size
    assert picture.pixels.size


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF"])
def test_no_result_from_part_of_a_picture(tmp_path, format):
    PHOTO.save(whole := io.BytesIO(), format, speed=10)
    for share in 0.01, 0.3, 0.6, 0.9:
        (tmp_path / "a").write_bytes(whole.getvalue()[: int(whole.tell() * share)])
        with pytest.raises(ImageError):
            read_picture(tmp_path / "a")


def test_an_avif_is_cropped_as_it_asks(tmp_path):
    # Pillow writes no crop, so a colour profile of the same length is turned into one.
    PHOTO.save(file := io.BytesIO(), "AVIF", icc_profile=bytes(28), quality=95, speed=10)
    data = bytearray(file.getvalue())
    start, links = data.index(b"colrprof"), data.index(b"ipma") + 15
    data[start : start + 36] = b"clap" + struct.pack(">8i", 40, 1, 20, 1, -18, 1, 10, 1)
    data[links + 3] |= 0x80  # the fourth property, which must be marked essential
    (tmp_path / "a.avif").write_bytes(data)
    assert read_size(tmp_path / "a.avif") == (40, 20)
    assert difference(tmp_path / "a.avif", np.asarray(PHOTO)[32:52, 10:50]) < 4


def test_ffmpeg_gives_an_avif_its_transparency():
    layers = PHOTO.convert("RGBA")
    layers.putalpha(PHOTO.convert("L"))
    layers.save(file := io.BytesIO(), "AVIF", quality=95, speed=10)
    read = EarlyAvif(io.BytesIO(file.getvalue())).convert("RGBA")
    assert np.abs(np.asarray(read, float) - np.asarray(layers)).mean() < 4


def test_each_failure_names_its_cause(tmp_path):
    PHOTO.save(whole := io.BytesIO(), "JPEG")
    (tmp_path / "short").write_bytes(whole.getvalue()[:-400])
    (tmp_path / "empty").touch()
    (tmp_path / "script").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 5 5\n")
    (tmp_path / "link").symlink_to("nowhere")
    causes = {
        "short": "the JPEG ends early",
        "empty": "empty",
        "script": "not an image",
        "link": "the link points",
        "absent": "no such file",
    }
    for name, cause in causes.items():
        with pytest.raises(ImageError, match=cause):
            read_picture(tmp_path / name)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    PHOTO.save(png := io.BytesIO(), "PNG")
    data = bytearray(png.getvalue())
    data[16:24] = struct.pack(">II", 20_000, 20_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(ImageError, match=r"20000x20000 .* --max-pixels"):
        read_picture(tmp_path / "a.png")
