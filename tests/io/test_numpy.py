import io
import struct
import zipfile

import numpy as np
import pytest
from support.harness import optional_module
from support.tensor_files import assert_all_same, assert_same, listing, names, notes, read_all, read_one

ml_dtypes = optional_module("ml_dtypes")


def every_layout():
    values = np.random.default_rng(1).uniform(0, 100, (3, 37, 5))
    arrays = {"scalar": np.float32(1.5), "empty": np.zeros((2, 0, 3)), "widest": np.array([2**63 - 1, -(2**63)])}
    for code in ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "b1"]:
        for order in "CF":
            arrays |= {f"{end}{code}{order}": values.astype(end + code, order=order) for end in "<>"}
    return arrays


def npy_with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_every_type_order_and_byte_order_reads_back(ulpscope, tmp_path, save):
    save(tmp_path / "all.npz", **every_layout())
    assert_all_same(read_all(ulpscope, "all.npz"), every_layout())


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_version_of_npy(ulpscope, tmp_path, version):
    array = np.arange(6, dtype=np.float32).reshape(2, 3).T
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    assert_same(read_one(ulpscope, "x.npy"), array)


def test_a_header_as_other_writers_spell_it(ulpscope, tmp_path):
    header = '{"shape":(2L,1L),"fortran_order":False,"descr":"<i2"}\n'
    (tmp_path / "x.npy").write_bytes(npy_with_header(header, b"\1\0\2\0"))
    assert_same(read_one(ulpscope, "x.npy"), np.int16([[1], [2]]))


def test_a_written_npy_has_the_bytes_of_numpy(ulpscope, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(24, dtype=np.float32).reshape(2, 3, 4))
    ulpscope("convert", "x.npy", "y.npy")
    assert (tmp_path / "y.npy").read_bytes() == (tmp_path / "x.npy").read_bytes()


def test_bf16_of_ml_dtypes_is_read_and_the_guess_is_shown(ulpscope, tmp_path):
    np.save(tmp_path / "x.npy", np.array([1.5, -3e20], ml_dtypes.bfloat16))
    assert_same(read_one(ulpscope, "x.npy", "--dtype", "f32"), np.array([1.5, -3e20], ml_dtypes.bfloat16).astype("f4"))
    assert "read as bf16" in notes(ulpscope, "x.npy")


@pytest.mark.parametrize("shape", [(4,), (2, 2)])
def test_opaque_bytes_need_a_format_and_keep_their_shape(ulpscope, tmp_path, shape):
    values = np.float32([1, -448, 0.5, 3]).reshape(shape)
    np.save(tmp_path / "x.npy", values.astype(ml_dtypes.float8_e4m3fn))
    assert "FILE:e4m3" in notes(ulpscope, "x.npy")
    assert_same(read_one(ulpscope, "x.npy:e4m3", "--dtype", "f32"), values)


@pytest.mark.parametrize("name", ["tf32", "bf16", "e4m3", "e5m2", "e2m1", "i4"])
def test_our_npy_remembers_a_format_that_numpy_lacks(ulpscope, tmp_path, name):
    np.save(tmp_path / "x.npy", np.array([1.0, -2.0]))
    ulpscope("convert", "x.npy", "y.npy", "--dtype", name)
    assert np.load(tmp_path / "y.npy").shape == (2,)
    assert listing(ulpscope, "y.npy") == [("y", name, [2])]
    assert_same(read_one(ulpscope, "y.npy", "--dtype", "f64"), [1.0, -2.0])


def test_a_compressed_npz_is_written(ulpscope, tmp_path):
    arrays = {"zeros": np.zeros(100_000), "é/名": np.arange(3)}
    np.savez(tmp_path / "x.npz", **arrays)
    assert_all_same(read_all(ulpscope, "x.npz", "--compress"), arrays)
    assert (tmp_path / ".read.npz").stat().st_size < 10_000


def test_strings_in_an_archive_are_skipped_with_a_note(ulpscope, tmp_path):
    np.savez(tmp_path / "x.npz", prompt="hello", x=np.ones(2), config={"a": 1})
    assert names(ulpscope, "x.npz") == ["x", "config.a"]
    assert '"prompt"' in notes(ulpscope, "x.npz")


@pytest.mark.parametrize("code", ["<c8", ">c8", "<c16"])
@pytest.mark.parametrize("order", "CF")
def test_a_complex_array_gains_an_axis(ulpscope, tmp_path, code, order):
    array = np.fft.fft(np.random.default_rng(8).random((3, 5))).astype(code, order=order)
    np.save(tmp_path / "x.npy", array)
    assert_same(read_one(ulpscope, "x.npy"), np.stack([array.real, array.imag], -1))


@pytest.mark.parametrize(
    ("keys", "expected", "ordered"),
    [(["q", "k", "out"], ["q", "k", "out"], True), (["l1", "l10", "l2"], ["l1", "l2", "l10"], False)],
)
def test_the_written_order_is_kept_unless_it_is_sorted_text(ulpscope, tmp_path, keys, expected, ordered):
    np.savez(tmp_path / "x.npz", **dict.fromkeys(keys, 0))
    assert names(ulpscope, "x.npz") == expected
    assert ulpscope.json("inspect", "x.npz")["ordered"] == ordered


@pytest.mark.parametrize(
    ("descr", "shape", "words"),
    [
        ("'<f4'", "(1000000000000,)", "takes 4000000000000 bytes"),
        ("'<f4'", "(4294967296, 4294967296)", "past the limit"),
        ("'<f4'", "(-2,)", "negative"),
        ("'<f4'", "(1,)", "4 bytes follow"),
        ("'<f4'", "(two,)", "not whole numbers"),
        ("'<c8'", "(2,)", "takes 16 bytes"),
        ("[('a', '<f4')]", "(2,)", "structured"),
    ],
)
def test_a_header_that_does_not_fit_is_refused(ulpscope, tmp_path, descr, shape, words):
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"
    (tmp_path / "x.npy").write_bytes(npy_with_header(header, bytes(8)))
    assert words in ulpscope.error("inspect", "x.npy")


def compressed_archive():
    buffer = io.BytesIO()
    np.savez_compressed(buffer, x=np.random.default_rng(2).random(5000))
    return bytearray(buffer.getvalue())


def test_damage_in_compressed_data_is_found(ulpscope, tmp_path):
    archive = compressed_archive()
    archive[len(archive) // 2] ^= 1
    (tmp_path / "x.npz").write_bytes(archive)
    assert 'x.npz: member "x.npy": the compressed data is damaged' in ulpscope.error("inspect", "x.npz")


def test_a_size_that_deflate_cannot_reach_is_refused(ulpscope, tmp_path):
    archive = compressed_archive()
    struct.pack_into("<I", archive, archive.rindex(b"PK\1\2") + 24, 4_000_000_000)
    struct.pack_into("<I", archive, 22, 4_000_000_000)
    (tmp_path / "x.npz").write_bytes(archive)
    assert "cannot hold the 4000000000" in ulpscope.error("inspect", "x.npz")


def test_another_compression_method_is_named(ulpscope, tmp_path):
    with zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("x.npy", "data")
    assert "only deflate" in ulpscope.error("inspect", "x.npz")
