"""`layout pack` and `unpack` against other people's packers, and against formulas from each layout's documentation."""

import itertools

import numpy as np
import pytest
from support.harness import optional_module
from support.layouts import decode_w2a8, run_on, ternary

W2A8 = "bitnet-w2a8"


@pytest.mark.parametrize(
    "case", ["r16x32", "r16x128", "r32x64", "r48x96", "r64x256", "zero", "plus", "minus", "full_range"]
)
def test_w2a8_matches_upstreams_packer(ulpscope, shared_data, case):
    golden = np.load(shared_data / "bitnet" / "w2a8_pack.npz")
    weights, packed = golden[f"w_{case}"], golden[f"packed_{case}"]
    np.testing.assert_array_equal(run_on(ulpscope, "pack", W2A8, weights), packed, strict=True)
    np.testing.assert_array_equal(run_on(ulpscope, "unpack", W2A8, packed), weights, strict=True)


def test_w2a8_passes_through_upstreams_intermediate_steps(ulpscope, shared_data):
    golden = np.load(shared_data / "bitnet" / "w2a8_pack.npz")
    tiles = 'version = 1\naxes = ["n:* h:2 r:8", "k:* c:2 e:16"]\norder = "n k h c r e"\n'
    (ulpscope.folder / "tiles.toml").write_text(tiles)
    (ulpscope.folder / "compressed.toml").write_text(tiles + "bits = 2\noffset = 2\n")
    sources = run_on(ulpscope, "pack", "tiles.toml", np.arange(512).reshape(16, 32))
    np.testing.assert_array_equal(np.stack(np.divmod(sources, 32), axis=-1), golden["tile_map"])
    weights = golden["w_r32x64"]
    assert run_on(ulpscope, "pack", "tiles.toml", weights + 2).tobytes() == golden["permuted_r32x64"].tobytes()
    assert run_on(ulpscope, "pack", "compressed.toml", weights).tobytes() == golden["compressed_r32x64"].tobytes()


@pytest.mark.parametrize(
    ("rows", "columns", "data"), list(itertools.product((16, 32, 48, 64), (32, 64, 96, 128), ("zero", "random")))
)
def test_w2a8_round_trips_through_the_kernels_decoder(ulpscope, rows, columns, data):
    weights = ternary(rows, columns) * np.int8(data == "random")
    packed = run_on(ulpscope, "pack", W2A8, weights)
    assert 4 * packed.nbytes == weights.nbytes
    np.testing.assert_array_equal(decode_w2a8(packed, rows, columns), weights)
    np.testing.assert_array_equal(
        run_on(ulpscope, "unpack", W2A8, packed.ravel(), "--shape", f"{rows}x{columns}"), weights
    )


@pytest.mark.parametrize(
    ("name", "key"),
    [(W2A8, "w2a8"), ("bitnet-hf", "hf"), ("bitnet-i2s", "i2_s"), ("tq1_0", "tq1_0"), ("tq2_0", "tq2_0")],
)
def test_ternary_layouts_match_their_own_packers(ulpscope, shared_data, name, key):
    golden = np.load(shared_data / "bitnet" / "other_layouts.npz")
    weights = golden["w"]
    if key not in ("w2a8", "hf"):
        np.testing.assert_array_equal(
            run_on(ulpscope, "pack", name, weights, "--scale", "0.75"), golden[key], strict=True
        )
        weights = weights * np.float32(0.75)
    np.testing.assert_array_equal(run_on(ulpscope, "pack", name, weights), golden[key], strict=True)
    np.testing.assert_array_equal(
        run_on(ulpscope, "unpack", name, golden[key], "--shape", "16x512"), weights, strict=True
    )


def test_hugging_face_pads_its_rows_by_itself(ulpscope, shared_data):
    golden = np.load(shared_data / "bitnet" / "other_layouts.npz")
    np.testing.assert_array_equal(run_on(ulpscope, "pack", "bitnet-hf", golden["w_hf_odd"]), golden["hf_odd"])
    unpacked = run_on(ulpscope, "unpack", "bitnet-hf", golden["hf_odd"], "--shape", "10x8")
    np.testing.assert_array_equal(unpacked, golden["w_hf_odd"])


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("bitnet-i2s", lambda f: (32 * (f // 128) + f % 32, 6 - 2 * (f % 128 // 32))),
        ("bitnet-i2s-arm", lambda f: (16 * (f // 64) + f % 16, 6 - 2 * (f % 64 // 16))),
        ("bitnet-i2s-rows", lambda f: (f // 48 // 4 * 48 + f % 48, 6 - 2 * (f // 48 % 4))),
    ],
)
def test_the_three_forms_of_i2s(ulpscope, name, place):
    weights = ternary(8, 48)
    packed = run_on(ulpscope, "pack", name, weights, "--scale", "0.5")
    byte, bit = place(np.arange(weights.size))
    np.testing.assert_array_equal((packed[byte] >> bit & 3) - 1, weights.ravel())
    assert packed[96:].tobytes() == np.float32(0.5).tobytes() + bytes(28)


@pytest.mark.parametrize("name", ["tq1_0", "tq2_0"])
def test_block_formats_quantise_as_the_gguf_package_does(ulpscope, name):
    gguf = optional_module("gguf")
    kind = gguf.GGMLQuantizationType[name.upper()]
    weights = np.random.default_rng(0).standard_normal((3, 512)).astype(np.float32)
    weights[1, :256] = 0
    weights[2, :3] = [8, 4, -4]
    packed = run_on(ulpscope, "pack", name, weights)
    np.testing.assert_array_equal(packed, gguf.quants.quantize(weights, kind))
    assert "values were rounded" in ulpscope("layout", "pack", name, "in.npy", "-o", "x.bin").stdout
    np.testing.assert_array_equal(run_on(ulpscope, "unpack", name, packed), gguf.quants.dequantize(packed, kind))


def words(nibbles):
    return sum(nibble.astype(np.uint32) << 4 * j for j, nibble in enumerate(nibbles)).view(np.int32)


@pytest.mark.parametrize(
    ("name", "packer"),
    [
        ("gptq", lambda q: words(q.T[j::8] for j in range(8))),
        ("gptq-zeros", lambda q: words(q[:, j::8] - 1 for j in range(8))),
        ("awq", lambda q: words(q.T[:, j::8] for j in (0, 2, 4, 6, 1, 3, 5, 7))),
        ("awq-zeros", lambda q: words(q[:, j::8] for j in (0, 2, 4, 6, 1, 3, 5, 7))),
    ],
)
def test_four_bit_layouts(ulpscope, name, packer):
    q = np.random.default_rng(0).integers(0, 16, (24, 40), np.uint8) + np.uint8(name == "gptq-zeros")
    np.testing.assert_array_equal(run_on(ulpscope, "pack", name, q), packer(q), strict=True)
    np.testing.assert_array_equal(run_on(ulpscope, "unpack", name, packer(q)), q, strict=True)


@pytest.mark.parametrize(("shape", "lost"), [((16, 33), 16), ((17, 32), 32), ((16, 31), 496), ((16, 3), 48)])
def test_part_of_a_tile_is_refused_or_padded(ulpscope, shape, lost):
    weights = ternary(*shape)
    np.save(ulpscope.folder / "w.npy", weights)
    assert f": {lost} values would be lost" in ulpscope.error("layout", "pack", W2A8, "w.npy", "-o", "packed.npy")
    assert not (ulpscope.folder / "packed.npy").exists()

    packed = run_on(ulpscope, "pack", W2A8, weights, "--pad")
    padded = np.pad(weights, [(0, -shape[0] % 16), (0, -shape[1] % 32)])
    np.testing.assert_array_equal(decode_w2a8(packed, *padded.shape), padded)
    np.testing.assert_array_equal(
        run_on(ulpscope, "unpack", W2A8, packed, "--shape", f"{shape[0]}x{shape[1]}"), weights
    )


@pytest.mark.parametrize("name", ["bitnet-i2s", "tq1_0", "awq", "swin-tiles", "mma-m16n8-c"])
def test_padding_loses_nothing(ulpscope, name):
    values = np.abs(ternary(2, 5, 7))
    packed = run_on(ulpscope, "pack", name, values, "--pad")
    np.testing.assert_array_equal(run_on(ulpscope, "unpack", name, packed, "--shape", "2x5x7"), values)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (W2A8, np.int8(2)),
        (W2A8, np.int8(-3)),
        (W2A8, np.int64(256)),
        (W2A8, 0.5),
        (W2A8, np.nan),
        ("bitnet-hf", 2),
        ("tq1_0", 2),
        ("gptq", 16),
    ],
)
def test_values_without_a_code_are_refused(ulpscope, name, value):
    weights = np.zeros((16, 256), np.asarray(value).dtype)
    weights[3, 5:8] = value
    np.save(ulpscope.folder / "w.npy", weights)
    message = ulpscope.error("layout", "pack", name, "w.npy", "-o", "x.bin", "--pad")
    assert ": 3 values would be lost" in message
    assert "[3, 5]" in message


def test_a_checkpoint_is_packed_and_unpacked_in_part(ulpscope):
    tensors = {"a.weight": ternary(16, 64), "a.bias": np.float32([1.5]), "b.weight": ternary(32, 32)}
    np.savez(ulpscope.folder / "model.npz", **tensors)
    assert '"a.bias" (--only' in ulpscope.error("layout", "pack", W2A8, "model.npz", "-o", "p.npz")
    assert "matches no tensor" in ulpscope.error("layout", "pack", W2A8, "model.npz", "-o", "p.npz", "--only", "c*")
    result = ulpscope.json(
        "layout", "pack", W2A8, "model.npz", "--only", "*.weight", "--dtype", "i8", "-o", "p.safetensors"
    )
    assert [(t["format"], t["shape"]) for t in result["tensors"]] == [("i8", [16, 16]), ("f32", [1]), ("i8", [32, 8])]
    ulpscope("layout", "unpack", W2A8, "p.safetensors", "--only", "*.weight", "-o", "back.npz")
    np.testing.assert_equal(dict(np.load(ulpscope.folder / "back.npz")), tensors)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["unpack", W2A8, "p.bin"], "--shape 48x96"),
        (["unpack", W2A8, "p.bin", "--shape", "16x33"], "in 256 bytes, but u8 [128] has 128"),
        (["unpack", W2A8, "p.bin", "--shape", "16x0"], "no elements"),
        (["unpack", W2A8, "p.bin:f32", "--shape", "16x32"], "not f32"),
        (["unpack", "swin-pair", "p.bin", "--shape", "128"], "Add a format"),
        (["pack", W2A8, "p.bin"], "FILE:i8:48x96"),
        (["pack", W2A8, "p.bin:i8:128"], "tensors of 2 axes"),
        (["pack", W2A8, "p.bin:i8:4x32", "--scale", "2"], "stores no scale"),
        (["pack", "tq2_0", "p.bin:i8:128", "--pad", "--dtype", "f16"], "must be integers"),
        (["pack", "w2a8", "p.bin"], "bitnet-w2a8, bitnet-hf"),
    ],
)
def test_mistakes_are_named(ulpscope, arguments, message):
    (ulpscope.folder / "p.bin").write_bytes(b"\xaa" * 128)
    assert message in ulpscope.error("layout", *arguments, "-o", "out.npy")
