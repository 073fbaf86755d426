import json
import struct

import numpy as np
import pytest
from support.harness import optional_module
from support.tensor_files import assert_all_same, assert_same, listing, names, read_all, read_one

torch = optional_module("torch")
safetensors = optional_module("safetensors")
safetensors_torch = optional_module("safetensors.torch")
safetensors_numpy = optional_module("safetensors.numpy")

DTYPES = "float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu"
DTYPES += " int64 int32 int16 int8 uint64 uint32 uint16 uint8 bool"


def write_by_hand(path, header, data):
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def test_every_dtype_is_read_and_written(ulpscope, tmp_path):
    values = torch.linspace(0.3, 100, 15).reshape(3, 5)
    tensors = {name: values.to(getattr(torch, name)) for name in DTYPES.split()}
    tensors |= {"scalar": torch.tensor(2.0), "empty": torch.zeros(0, 3)}
    safetensors_torch.save_file(tensors, tmp_path / "x.safetensors")
    ulpscope("convert", "x.safetensors", "y.safetensors")
    written = safetensors_torch.load_file(tmp_path / "y.safetensors")
    for name, tensor in tensors.items():
        assert_same(read_one(ulpscope, f"x.safetensors:{name}", "--dtype", "f64"), tensor.double().numpy())
        assert written[name].dtype == tensor.dtype
        assert torch.equal(written[name].double(), tensor.double())


def test_packed_e2m1_has_its_first_value_in_the_low_bits(ulpscope, tmp_path):
    packed = torch.tensor([[0x21, 0xF4]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    safetensors_torch.save_file({"x": packed}, tmp_path / "x.safetensors")
    assert_same(read_one(ulpscope, "x.safetensors", "--dtype", "f64"), [[0.5, 1, 2, -6]])


def test_a_foreign_file_is_in_natural_order(ulpscope, tmp_path):
    safetensors_numpy.save_file({f"layer{i}": np.ones(1) for i in (10, 2, 1)}, tmp_path / "x.safetensors")
    assert names(ulpscope, "x.safetensors") == ["layer1", "layer2", "layer10"]
    assert not ulpscope.json("inspect", "x.safetensors")["ordered"]


def test_our_file_keeps_order_and_repeated_names(ulpscope, tmp_path):
    torch.save({"z": torch.ones(1).half(), "a": {"b": torch.ones(2)}, "a.b": torch.ones(3).double()}, tmp_path / "x.pt")
    ulpscope("convert", "x.pt", "x.safetensors")
    assert listing(ulpscope, "x.safetensors") == [("z", "f16", [1]), ("a.b", "f32", [2]), ("a.b", "f64", [3])]
    assert ulpscope.json("inspect", "x.safetensors")["ordered"]
    assert set(safetensors_numpy.load_file(tmp_path / "x.safetensors")) == {"z", "a.b", "a.b#2"}
    assert listing(ulpscope, "x.safetensors:a.b#2") == [("a.b", "f64", [3])]


@pytest.mark.parametrize("name", ["tf32", "e2m1", "e2m3", "e3m2", "i4", "u2"])
def test_a_format_without_a_dtype_is_widened_for_others_and_restored_for_us(ulpscope, tmp_path, name):
    np.save(tmp_path / "x.npy", [0.0, 1.0, 3.0])
    ulpscope("convert", "x.npy", "x.safetensors", "--dtype", name)
    assert safetensors_numpy.load_file(tmp_path / "x.safetensors")["x"].tolist() == [0, 1, 3]
    assert listing(ulpscope, "x.safetensors") == [("x", name, [3])]


def test_metadata_that_another_program_left_stale_hides_no_tensor(ulpscope, tmp_path):
    np.savez(tmp_path / "x.npz", b=1.0, a=2.0)
    ulpscope("convert", "x.npz", "x.safetensors")
    with safetensors.safe_open(tmp_path / "x.safetensors", "numpy") as file:
        safetensors_numpy.save_file({name: np.ones(1) for name in "abc"}, tmp_path / "y.safetensors", file.metadata())
    assert names(ulpscope, "y.safetensors") == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ({"w": entry("F32", [2**40], 0, 2**42)}, 'tensor "w": it ends at byte 4398046511104'),
        ({"w": entry("F32", [3], 0, 8)}, "takes 12 bytes, but there are 8"),
        ({"w": entry("F32", [2.5], 0, 8)}, "whole number"),
        ({"w": entry("F3", [1], 0, 8)}, '"F3" is not supported'),
        ({"w": entry("F32", [1], 0, 4)}, "describes 4 bytes of data, but the file has 8"),
        ({"v": entry("F32", [2], 0, 8), "w": entry("F32", [1], 4, 8)}, '"w" starts at byte 4'),
        ({"w": {"dtype": "F32"}}, '"data_offsets" is missing'),
        ({"w": entry("F32", [2], 0, 8), "__metadata__": {"ulpscope": '{"version": 2}'}}, "newer ulpscope"),
    ],
)
def test_a_header_that_does_not_fit_is_refused(ulpscope, tmp_path, header, words):
    write_by_hand(tmp_path / "x.safetensors", header, bytes(8))
    assert words in ulpscope.error("inspect", "x.safetensors")


def write_index(folder, weight_map):
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))


@pytest.fixture
def shards(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    arrays = {f"layers.{i}.w": np.full(2, i, np.float32) for i in (1, 2, 10)}
    files = dict(zip(arrays, ["b.safetensors", "a.safetensors", "b.safetensors"], strict=True))
    for file in set(files.values()):
        safetensors_numpy.save_file({name: arrays[name] for name in arrays if files[name] == file}, folder / file)
    write_index(folder, files)
    (folder / "config.json").write_text('{"hidden_size": 2, "architectures": ["Model"], "eos_token_id": [1, 2]}')
    return arrays


@pytest.mark.parametrize("source", ["model", "model/model.safetensors.index.json"])
def test_shards_are_one_set_of_tensors(ulpscope, shards, source):
    assert_all_same(read_all(ulpscope, source), shards)


@pytest.mark.usefixtures("shards")
@pytest.mark.parametrize(
    ("weight_map", "words"),
    [
        ({"w": "c.safetensors"}, "cannot read model/c.safetensors"),
        ({"w": "a.safetensors"}, 'tensor "w" is not in "a.safetensors"'),
        ({"w": "../model/a.safetensors"}, "beside its index"),
        ({"w": "model.safetensors.index.json"}, "beside its index"),
    ],
)
def test_an_index_that_does_not_fit_its_shards_is_refused(ulpscope, tmp_path, weight_map, words):
    write_index(tmp_path / "model", weight_map)
    assert words in ulpscope.error("inspect", "model")


def test_a_complex_tensor_gains_an_axis(ulpscope, tmp_path):
    optional_module("safetensors.numpy").save_file({"z": np.complex64([1 + 2j, -3j])}, tmp_path / "x.safetensors")
    assert_same(read_one(ulpscope, "x.safetensors"), np.float32([[1, 2], [0, -3]]))
