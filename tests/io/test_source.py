import os
import resource

import numpy as np
import pytest
from support.tensor_files import assert_same, listing, names, notes, read_one

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_headerless_bytes_take_a_description(ulpscope, tmp_path):
    VALUES.tofile(tmp_path / "x.bin")
    assert ulpscope.json("inspect", "x.bin")["tensors"][0]["headerless"]
    assert_same(read_one(ulpscope, "x.bin:f32:2x3"), VALUES)
    assert_same(read_one(ulpscope, "x.bin:float32"), VALUES.ravel())


def test_an_extension_states_a_format_and_a_description_overrides_it(ulpscope, tmp_path):
    VALUES.tofile(tmp_path / "x.f32")
    assert listing(ulpscope, "x.f32") == [("x", "f32", [6])]
    assert listing(ulpscope, "x.f32:bf16") == [("x", "bf16", [12])]


def test_paths_and_names_may_hold_colons(ulpscope, tmp_path):
    np.savez(tmp_path / "12:30.npz", **{"dense:0": VALUES, "dense": 1, "f32": 2.0})
    assert_same(read_one(ulpscope, "12:30.npz:dense:0"), VALUES)
    assert listing(ulpscope, "12:30.npz:f32") == [("f32", "f64", [])]
    assert listing(ulpscope, "12:30.npz:dense:0:f32:3x2") == [("dense:0", "f32", [3, 2])]


def test_integers_can_be_described_as_the_codes_that_they_hold(ulpscope, tmp_path):
    np.save(tmp_path / "x.npy", np.uint16([0x3FC0, 0xC000]))
    assert_same(read_one(ulpscope, "x.npy:bf16", "--dtype", "f64"), [1.5, -2])


def test_a_pipe_is_a_file(ulpscope):
    result = ulpscope("inspect", "/dev/stdin", input="1.5 2.5 3.5 4.5 5.5\n")
    assert "values: 1.5 2.5 3.5 4.5 5.5" in result.stdout


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("absent.npy:x", '"absent.npy" does not exist'),
        ("x.npz:b", '"b" is neither one of its tensors ("a")'),
        ("x.npz:a:f16", "holds f32, not f16"),
        ("x.bin:f32:2x4", "takes 32 bytes, but there are 24"),
        ("x.bin:f32:2by3", '"2by3" is not a shape'),
        ("x.bin:f32:", "is not a shape"),
        ("x.bin:f32:99999999999x99999999999", "past the limit"),
        ("odd.f32", "5 bytes are not a whole number of f32"),
        ("empty", "holds no tensors"),
    ],
)
def test_a_source_that_does_not_fit_is_refused(ulpscope, tmp_path, source, words):
    np.savez(tmp_path / "x.npz", a=VALUES)
    VALUES.tofile(tmp_path / "x.bin")
    (tmp_path / "odd.f32").write_bytes(bytes(5))
    (tmp_path / "empty").mkdir()
    assert words in ulpscope.error("inspect", source)


@pytest.fixture
def dump(tmp_path):
    (tmp_path / "dump").mkdir()
    return tmp_path / "dump"


def test_a_folder_names_tensors_by_their_paths_in_natural_order(ulpscope, dump):
    (dump / "sub").mkdir()
    for name in ("layer10.out", "layer2.out", "sub/x"):
        np.save(dump / f"{name}.npy", VALUES)
    np.savez(dump / "layer3.npz", q=VALUES, k=VALUES)
    np.savez(dump / "layer4.npz", VALUES)
    VALUES.tofile(dump / "raw.bin")
    assert names(ulpscope, "dump/") == ["layer2.out", "layer3.q", "layer3.k", "layer4", "layer10.out", "raw", "sub/x"]
    assert_same(read_one(ulpscope, "dump:raw:f32:2x3"), VALUES)
    assert listing(ulpscope, "dump:f16")[4:6] == [("layer10.out", "f32", [2, 3]), ("raw", "f16", [12])]


def test_names_inside_files_stand_alone_until_they_repeat(ulpscope, dump):
    np.savez(dump / "a.npz", x=1, y=2)
    np.savez(dump / "b.npz", z=3)
    assert names(ulpscope, "dump") == ["x", "y", "z"]
    np.savez(dump / "c.npz", x=1, y=2)
    assert names(ulpscope, "dump") == ["a.x", "a.y", "b", "c.x", "c.y"]


def test_numbered_files_give_an_order(ulpscope, dump):
    np.save(dump / "10_a.npy", 1)
    np.save(dump / "9_b.npy", 1)
    assert ulpscope.json("inspect", "dump")["ordered"]
    np.save(dump / "c.npy", 1)
    assert not ulpscope.json("inspect", "dump")["ordered"]


def test_other_files_are_skipped_with_a_note_but_a_broken_tensor_file_is_not(ulpscope, dump):
    np.save(dump / "x.npy", VALUES)
    for name in ("README.md", "log.txt", ".hidden.npy"):
        (dump / name).write_text("The step is done.\n")
    assert names(ulpscope, "dump") == ["x"]
    assert '"README.md", "log.txt"' in notes(ulpscope, "dump")
    (dump / "y.npy").touch()
    assert "dump/y.npy: the file is empty" in ulpscope.error("inspect", "dump")


def test_a_link_back_to_the_folder_is_refused(ulpscope, dump):
    (dump / "again").symlink_to(dump)
    assert "link" in ulpscope.error("inspect", "dump")


def test_many_files_need_few_descriptors(ulpscope, dump):
    np.save(dump / "0.npy", np.ones(4000))
    for index in range(1, 10_000):
        os.link(dump / "0.npy", dump / f"{index}.npy")
    result = ulpscope(
        "inspect",
        "dump",
        "--no-values",
        "--threads",
        2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20)),
    )
    assert result.stdout.startswith("10000 tensors")


@pytest.mark.parametrize("form", ["plain", "transposed", "deflated"])
def test_a_large_tensor_is_converted_in_little_private_memory(ulpscope, tmp_path, form):
    array = np.zeros((4096, 4096), np.float32, order="F" if form == "transposed" else "C")
    array[::97, ::89] = np.arange(47)
    (np.savez_compressed if form == "deflated" else np.savez)(tmp_path / "x.npz", array)
    limit = (array.nbytes // 2,) * 2  # RLIMIT_DATA counts writable private memory, and no mapped file.
    ulpscope(
        "convert",
        "x.npz",
        "y.npy",
        "--dtype",
        "f16",
        "--threads",
        1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, limit),
    )
    assert np.array_equal(np.load(tmp_path / "y.npy"), array)
