"""Users' own layouts, their combinations, and `layout show`."""

import numpy as np
import pytest
from support.layouts import bit_stream, describe, run_on, ternary

SWIZZLE = 'axes = ["row:*", "chunk:8 element:4"]\norder = "row chunk element"\nxor = "chunk ^= row"\n'


def test_each_built_in_prints_a_description_that_packs_alike(ulpscope):
    for layout in ulpscope.json("layout", "list")["layouts"]:
        shown = ulpscope.json("layout", "show", layout["name"])
        (ulpscope.folder / "copy.toml").write_text(shown["description"])
        values = np.abs(ternary(2, *layout["tile"])) + (layout["name"] == "gptq-zeros")
        expected = run_on(ulpscope, "pack", layout["name"], values)
        np.testing.assert_array_equal(run_on(ulpscope, "pack", "copy.toml", values), expected, strict=True)
        assert sorted(shown["slots"]) == list(range(values[0].size))


def test_show_draws_the_tile(ulpscope):
    lines = ulpscope("layout", "show", "mma-m16n8-c").stdout.splitlines()
    assert lines[-8].split() == ["8", "|", "2", "3", "6", "7", "10", "11", "14", "15"]


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
def test_a_swizzle_moves_elements_of_any_format(ulpscope, dtype):
    x = np.arange(12 * 32).reshape(12, 8, 4).astype(dtype)
    expected = np.stack([row[np.arange(8) ^ i % 8] for i, row in enumerate(x)]).reshape(12, 32)
    name = describe(ulpscope, SWIZZLE)
    np.testing.assert_array_equal(run_on(ulpscope, "pack", name, x.reshape(12, 32)), expected, strict=True)
    np.testing.assert_array_equal(run_on(ulpscope, "unpack", name, expected), x.reshape(12, 32), strict=True)


@pytest.mark.parametrize("bits", range(1, 9))
def test_signed_codes_of_each_width(ulpscope, bits):
    values = np.random.default_rng(bits).integers(-(1 << bits - 1), 1 << bits - 1, 37, np.int8)
    name = describe(ulpscope, f'axes = "i:*"\norder = "-i"\nbits = {bits}\nsigned = true')
    packed = run_on(ulpscope, "pack", name, values)
    np.testing.assert_array_equal(packed, bit_stream(values[::-1], bits))
    np.testing.assert_array_equal(run_on(ulpscope, "pack", name, values.astype(np.float32)), packed)
    np.testing.assert_array_equal(run_on(ulpscope, "unpack", name, packed, "--shape", "37"), values, strict=True)


def test_strides_may_leave_gaps_but_not_collide(ulpscope):
    x = np.arange(1, 7).reshape(2, 3)
    name = describe(ulpscope, 'axes = ["r:*", "c:*"]\nstrides = { r = 4, c = 1 }')
    assert run_on(ulpscope, "pack", name, x).tolist() == [1, 2, 3, 0, 4, 5, 6]
    describe(ulpscope, 'axes = ["r:*", "c:*"]\nstrides = { r = 2, c = 1 }')
    assert "1 value would be lost" in ulpscope.error("layout", "pack", name, "in.npy", "-o", "x.npy")


@pytest.mark.parametrize(
    ("first", "second"), [("swin-pair", "swin-tiles"), ("mine.toml", "bitnet-w2a8"), ("swin-tiles", "mine.toml")]
)
def test_a_composition_packs_as_its_parts_do_in_turn(ulpscope, first, second):
    describe(ulpscope, SWIZZLE)
    x = ternary(96, 32)
    expected = run_on(ulpscope, "pack", second, run_on(ulpscope, "pack", first, x))
    np.testing.assert_array_equal(run_on(ulpscope, "pack", f"{first}+{second}", x), expected, strict=True)
    np.testing.assert_array_equal(run_on(ulpscope, "unpack", f"{first}+{second}", expected, "--shape", "96x32"), x)


def test_an_inverse_packs_as_its_layout_unpacks(ulpscope):
    fragments = np.arange(512).reshape(32, 16)
    expected = run_on(ulpscope, "unpack", "mma-m16n8k32-a", fragments)
    np.testing.assert_array_equal(run_on(ulpscope, "pack", "inverse:mma-m16n8k32-a", fragments), expected, strict=True)
    assert ulpscope.json("layout", "show", "swin-pair+inverse:swin-pair")["slots"] == list(range(32))
    assert "can only come last" in ulpscope.error("layout", "show", "awq+swin-pair")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('order = "a"', '"axes" is missing'),
        ('axes = "a"\norder = "a"', "Write a name and a size"),
        ('axes = "a:0"\norder = "a"', "from 1 up"),
        ('axes = "a:* b:*"\norder = "a b"', "more than one size *"),
        ('axes = "a:* a:2"\norder = "a"', "two digits named"),
        ('axes = "a:* b:2"\norder = "a"', '"b" is missing'),
        ('axes = "a:* b:2"\norder = "a b a"', "there twice"),
        ('axes = "a:*"\norder = "a c"', 'no digit named "c"'),
        ('axes = "a:*"', "either order or strides"),
        ('axes = "a:3 b:2"\norder = "a b"\nxor = "a ^= b"', "power of two"),
        ('axes = "a:2"\norder = "a"\nxor = "a ^= a"', "two different digits"),
        ('axes = "a:*"\norder = "a"\nbits = 9', "line 4: bits takes a number from 1 to 8"),
        ('axes = "a:*"\norder = "a"\noffset = 1', "offset needs bits"),
        ('axes = "a:*"\norder = "a"\nbits = 4\nscale = "tail"', "is ternary"),
        ('axes = "a:*"\norder = "a"\nbit = 2', '"bit" is not a key'),
        ('axes = "a:99999999999 b:99999999999"\norder = "a b"', "elements"),
    ],
)
def test_a_faulty_description_is_refused(ulpscope, text, message):
    assert message in ulpscope.error("layout", "show", describe(ulpscope, text))
