import struct
import zlib

import numpy as np
import pytest
from support.harness import optional_module
from support.tensor_files import assert_same, read_one

Image = optional_module("PIL.Image")

SHAPES = [(5, 7), (5, 7, 2), (5, 7, 3), (5, 7, 4)]


def pixels(shape, dtype=np.uint8):
    return np.random.default_rng(3).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def png_by_hand(width, height, rows, depth=8, colour=0, interlace=0, gamma=None):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace)]
    chunks += [b"gAMA" + struct.pack(">I", gamma)] if gamma else []
    chunks += [b"IDAT" + zlib.compress(b"".join(b"\0" + bytes(row) for row in rows)), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


@pytest.mark.parametrize("array", [*map(pixels, SHAPES), pixels((5, 7), np.uint16)])
def test_samples_read_as_pillow_wrote_them(ulpscope, tmp_path, array):
    Image.fromarray(array).save(tmp_path / "x.png")
    assert_same(read_one(ulpscope, "x.png"), array)


def test_a_palette_becomes_its_colours(ulpscope, tmp_path):
    image = Image.fromarray(pixels((5, 7, 3))).quantize(4)
    image.save(tmp_path / "x.png")
    assert_same(read_one(ulpscope, "x.png"), image.convert("RGB"))


def test_gamma_is_not_applied_and_interlacing_is_undone(ulpscope, tmp_path):
    (tmp_path / "x.png").write_bytes(png_by_hand(2, 2, [[10], [20], [30, 40]], interlace=1, gamma=100_000))
    assert_same(read_one(ulpscope, "x.png"), np.uint8([[10, 20], [30, 40]]))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_written_image_opens_in_pillow(ulpscope, tmp_path, shape):
    np.save(tmp_path / "x.npy", pixels(shape))
    ulpscope("convert", "x.npy", "x.png")
    assert_same(np.asarray(Image.open(tmp_path / "x.png")), pixels(shape))


def test_only_an_image_is_written_as_one(ulpscope, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((3, 5, 7), np.float32))
    assert "not f32 [3, 5, 7]" in ulpscope.error("convert", "x.npy", "x.png")


def test_a_size_that_the_file_cannot_hold_is_refused(ulpscope, tmp_path):
    (tmp_path / "x.png").write_bytes(png_by_hand(900_000, 900_000, [[0]]))
    assert "claims 900000 by 900000 pixels" in ulpscope.error("inspect", "x.png")
