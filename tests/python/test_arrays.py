"""Arrays of every kind, on their way into the library and out of it."""

import gc
import os
import tracemalloc
import weakref

import ml_dtypes
import numpy as np
import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
safetensors_torch = optional_module("safetensors.torch")

BLOCK = np.random.default_rng(0).standard_normal((6, 10, 14), np.float32)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field_of_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


ODD_ARRAYS = {
    "sliced": BLOCK[1::2, 3:, ::3],
    "transposed": BLOCK.transpose(2, 0, 1),
    "backwards": BLOCK[::-1, :, ::-2],
    "broadcast": np.broadcast_to(BLOCK[0, :, :1], (3, 10, 5)),
    "overlapping": np.lib.stride_tricks.sliding_window_view(BLOCK[0, 0], 4),
    "big-endian": BLOCK.astype(">f8")[:, ::2],
    "read-only and unaligned": unaligned(BLOCK),
    "field of records": field_of_records(BLOCK),
    "0-d": np.array(2.5, np.float16),
    "scalar": np.float32(2.5),
    "empty": BLOCK[:, :0],
    "bool": BLOCK > 0,
    "largest u64": np.array([2**64 - 1], np.uint64),
    "list": [[1.5, 2], [3, 4]],
}


@pytest.mark.parametrize("name", ODD_ARRAYS)
def test_an_odd_array_keeps_its_values(name, tmp_path):
    expected = np.asarray(ODD_ARRAYS[name])
    us.save(tmp_path / "x.npy", ODD_ARRAYS[name])
    for array in np.load(tmp_path / "x.npy"), us.load(tmp_path / "x.npy")["x"]:
        np.testing.assert_array_equal(array, expected.astype(expected.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize("name", [name for name in ODD_ARRAYS if name not in ("list", "scalar", "empty")])
def test_an_odd_array_is_compared_by_its_values(name):
    odd = ODD_ARRAYS[name]
    plain = odd.astype(odd.dtype.newbyteorder("="), order="C")
    us.assert_close(odd, plain, rtol=0, atol=0)
    assert us.diff(plain, odd).verdict == "identical"
    plain.flat[-1] = not plain.flat[-1]
    with pytest.raises(AssertionError):
        us.assert_close(odd, plain)
    assert us.diff(plain, odd, exact=True).stages[0]["worst"]["index"] == [extent - 1 for extent in odd.shape]


def test_what_cannot_be_held_is_refused():
    with pytest.raises(TypeError, match="a mask would be ignored"):
        us.diff(BLOCK, np.ma.masked_less(BLOCK, 0))
    with pytest.raises(TypeError, match="The widest format is float64"):
        us.diff(BLOCK, BLOCK.astype(np.longdouble))


NARROW = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]


@pytest.mark.parametrize("name", [*NARROW, "float4_e2m1fn", "float6_e2m3fn", "int4", "uint2"])
def test_the_types_of_ml_dtypes_come_back_widened(name, tmp_path):
    array = (np.abs(BLOCK) if name == "uint2" else BLOCK * 2).astype(getattr(ml_dtypes, name)).T
    us.save(tmp_path / "x.safetensors", {"x": array})
    loaded = us.load(tmp_path / "x.safetensors")["x"]
    assert loaded.dtype == {"int4": "int8", "uint2": "uint8"}.get(name, "float32")
    np.testing.assert_array_equal(loaded, array.astype(np.float32))


@pytest.mark.parametrize("name", [*NARROW[:3], "float16", "float64", "int64", "uint8", "bool"])
def test_a_tensor_is_saved_in_its_own_type(name, tmp_path):
    tensor = torch.from_numpy(np.abs(BLOCK)).to(getattr(torch, name)).permute(2, 0, 1)[1:]
    us.save(tmp_path / "x.safetensors", {"x": tensor, "scalar": tensor[0, 0, 0], "empty": tensor[:0]})
    loaded = safetensors_torch.load_file(tmp_path / "x.safetensors")
    for key, expected in [("x", tensor), ("scalar", tensor[0, 0, 0]), ("empty", tensor[:0])]:
        torch.testing.assert_close(loaded[key], expected, rtol=0, atol=0)


def test_tensors_that_are_more_than_their_memory():
    x = torch.from_numpy(BLOCK[0])
    negated = torch.complex(x, x).conj().imag
    assert negated.is_neg()
    tensors = {"grad": x.clone().requires_grad_() * 1, "lazy": negated, "sparse": x.to_sparse()}
    report = us.diff({"grad": BLOCK[0], "lazy": -BLOCK[0], "sparse": BLOCK[0]}, tensors, exact=True)
    assert report.verdict == "identical"


@pytest.mark.parametrize(
    "value",
    [
        np.array(["a"]),
        np.ones(2, "i2,i2"),
        np.ones(2, "M8[s]"),
        object(),
        torch.ones(2, device="meta"),
    ],
    ids=lambda value: str(getattr(value, "dtype", "object")),
)
def test_what_is_no_array_of_reals_is_a_type_error(value):
    with pytest.raises(TypeError, match=r'^port: "y": .* of real numbers is needed, not'):
        us.diff({"y": np.ones(2)}, {"y": value})


def test_complex_numbers_are_their_two_parts():
    z = BLOCK[0] + 1j * BLOCK[1]
    parts = np.stack([BLOCK[0], -BLOCK[1]], -1)
    assert us.diff((parts, parts), (z.conj(), torch.from_numpy(z).conj()), exact=True).verdict == "identical"


def test_arrays_are_neither_copied_nor_kept():
    array = np.ones((1024, 1024), np.float32)
    alive = weakref.ref(array)
    tracemalloc.start()
    report = us.diff({"x": array.T}, {"x": array})
    us.assert_close(array[::2], array[1::2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 20
    del array
    gc.collect()
    assert alive() is None
    assert report.verdict == "identical"


def test_a_mapping_may_make_its_arrays_on_demand(tmp_path):
    arrays = {name: np.full(100_000, index, np.float32) for index, name in enumerate("abcd")}
    np.savez(tmp_path / "x.npz", **arrays)
    assert us.diff(arrays, np.load(tmp_path / "x.npz"), exact=True).verdict == "identical"


def test_results_outlive_and_are_independent_of_their_sources(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(100_000.0))
    loaded = us.load(tmp_path / "x.npy")["x"]
    (tmp_path / "x.npy").write_bytes(b"")
    same = us.round_to(loaded, "f64")
    loaded += 1
    np.testing.assert_array_equal(same, np.arange(100_000.0))


def test_order_and_repeated_names_survive_a_round_trip(ulpscope, tmp_path):
    tensors = {"z": BLOCK[0], "a": BLOCK[1], "z#2": BLOCK[2], "b#2": BLOCK[3]}
    us.save(tmp_path / "x.safetensors", tensors, dtype="bf16")
    listed = ulpscope.json("inspect", "x.safetensors")["tensors"]
    assert [(entry["name"], entry["format"]) for entry in listed] == [(n, "bf16") for n in ("z", "a", "z", "b#2")]
    assert list(us.load(tmp_path / "x.safetensors")) == list(tensors)


def test_a_path_need_not_be_utf8(tmp_path):
    path = os.fsencode(tmp_path) + b"/\xff.npy"
    us.save(path, BLOCK)
    assert list(us.load(path)) == ["\udcff"]
    assert us.diff(path, BLOCK).verdict == "identical"
    with pytest.raises(us.Error, match="null character"):
        us.load(path + b"\0.txt")


def test_a_loss_is_a_warning_at_the_users_line(tmp_path):
    with pytest.warns(us.Note, match="1 value was outside the range of f16") as caught:
        us.save(tmp_path / "x.npy", [1.0, 1e6], dtype=np.float16)
    assert caught[0].filename == __file__
