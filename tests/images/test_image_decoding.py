"""Pixels against Pillow's, and images that are not what they should be."""

import json
import random
import re
import struct
import zlib

import numpy as np
import pytest
from pictures import by_pillow, encoded, picture, small_images, write_folder

DECODERS = [
    pytest.param({}, id="cpu"),
    pytest.param({"gpu": True}, id="nvjpeg", marks=pytest.mark.gpu),
    pytest.param({"gpu": True, "decoder": "libjpeg-turbo"}, id="cpu-to-gpu", marks=pytest.mark.gpu),
]
ENGINES = pytest.param({"gpu": True, "decoder": "nvjpeg-hardware"}, id="engines", marks=pytest.mark.gpu)


def differences(read, folder, contents, side, **options):
    write_folder(folder, {f"a/{index:03}.jpg": content for index, content in enumerate(contents)})
    got = read("images", folder, len(contents), side=side, **options)
    return [np.abs(ours - by_pillow(content, side)) for ours, content in zip(got.images, contents)], got.loading


def every_kind():
    image = picture(0, 75, 50)
    jpegs = [encoded(image, progressive=True), encoded(image.convert("L")), encoded(image.convert("CMYK"))]
    jpegs += [encoded(image, keep_rgb=True), encoded(image) + b"\0padding"]
    translucent = image.copy()
    translucent.putalpha(image.convert("L"))
    pngs = [encoded(image.convert(mode), "PNG") for mode in ["RGB", "L", "1", "P"]]
    pngs += [encoded(translucent, "PNG"), encoded(translucent.convert("LA"), "PNG")]
    return jpegs + pngs + [encoded(image.convert("P"), "PNG", transparency=3)]


@pytest.mark.parametrize("options", DECODERS)
@pytest.mark.parametrize("side", [50, 32])
def test_unusual_kinds_decode_exactly_as_in_pillow(read, tmp_path, options, side):
    errors, loading = differences(read, tmp_path / "images", every_kind(), side, **options)
    assert [error.max() for error in errors] == [0] * len(errors)
    assert loading["gpu_decoded"] == 0


@pytest.mark.parametrize("options", [*DECODERS, ENGINES])
def test_any_size_is_resized_and_cropped_as_in_pillow(read, tmp_path, options):
    draw = random.Random(0)
    sizes = [
        (1, 1),
        (1, 90),
        (37, 37),
        (1900, 1300),
        *((draw.randint(2, 300), draw.randint(2, 300)) for _ in range(70)),
    ]
    contents = [encoded(picture(seed, *size), subsampling=seed % 3) for seed, size in enumerate(sizes)]
    if "no JPEG engines" in read.failure("images", write_folder(tmp_path / "empty", {"1.jpg": b""}), **options):
        pytest.skip("this card has no JPEG engines")
    errors, loading = differences(read, tmp_path / "images", contents, 37, **options)
    # Pillow may round between its two passes in either order, and nvJPEG rounds its own way.
    by_nvjpeg = loading["decoder"].startswith("nvjpeg")
    assert max(error.max() for error in errors) <= (4 if by_nvjpeg else 1)
    assert np.mean(errors) < (0.1 if by_nvjpeg else 0.05)
    assert loading["gpu_decoded"] >= 70 * by_nvjpeg


@pytest.mark.parametrize("options", DECODERS)
def test_real_images(read, inputs, tmp_path, options):
    files = json.loads((inputs / "images" / "expected.json").read_text())["files"]
    contents = [(inputs / "images" / name).read_bytes() for name in files]
    errors, _ = differences(read, tmp_path / "images", contents, 224, **options)
    for name, error in zip(files, errors):
        assert error.max() <= (4 if options == {"gpu": True} and name.startswith("baseline") else 0), name


def png_of_size(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


JPEG, PNG = encoded(picture(1, 128, 128)), encoded(picture(1, 128, 128), "PNG")
HEADER = JPEG.index(b"\xff\xc0")
PROGRESSIVE = encoded(picture(1), progressive=True)
SECOND_SCAN = re.findall(rb"\xff\xda.*?(?=\xff\xc4)", PROGRESSIVE, re.DOTALL)[1]
CORRUPT = {
    "empty": (b"", "the image is empty"),
    "text": (b"<html>Not found</html>", "neither a JPEG nor a PNG"),
    "cut": (JPEG[:-300], "corrupt JPEG: Premature end"),
    "hole": (JPEG[:1000] + JPEG[-200:], "corrupt JPEG: Corrupt JPEG data"),
    "header": (JPEG[:100] + JPEG[-2:], "corrupt JPEG"),
    "huge": (JPEG[: HEADER + 5] + b"\xfd\xe8" * 2 + JPEG[HEADER + 9 :], "65000×65000 is more than the limit"),
    "scans": (PROGRESSIVE.replace(SECOND_SCAN, SECOND_SCAN * 500), "corrupt JPEG: it has over 500 scans"),
    "huge png": (png_of_size(20_000, 9000), "20000×9000 is more than the limit"),
    "cut png": (PNG[:-300], "corrupt PNG: the file ends early"),
    "spoilt png": (PNG[:200] + bytes(20) + PNG[220:], "corrupt PNG"),
}


ON_A_CARD = [pytest.param(name, True, marks=pytest.mark.gpu) for name in ["cut", "header"]]


@pytest.mark.parametrize(("name", "gpu"), [*((name, False) for name in CORRUPT), *ON_A_CARD])
def test_a_corrupt_image_is_named(read, tmp_path, name, gpu):
    content, cause = CORRUPT[name]
    folder = write_folder(tmp_path / "images", {"a/1.jpg": JPEG, "a/2.jpg": content, "a/3.jpg": JPEG})
    assert read.failure("images", folder, gpu=gpu).startswith(f"{folder}/a/2.jpg: {cause}")


def test_exif_orientation_is_not_applied(read, tmp_path):
    (error,), _ = differences(read, tmp_path / "images", [small_images()["baseline"]], 11)
    assert error.max() == 0


def test_nvjpeg_is_not_replaced_in_silence(read, tmp_path):
    assert "needs a GPU" in read.failure("images", write_folder(tmp_path, {"a/1.jpg": JPEG}), decoder="nvjpeg")
