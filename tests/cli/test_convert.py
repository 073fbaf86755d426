import resource
import signal

import numpy as np
import pytest
from support.tensor_files import assert_all_same, assert_same, read_all, read_one


def test_integer_tensors_keep_their_format_beside_floats(ulpscope, tmp_path):
    np.savez(tmp_path / "x.npz", x=[0.1], ids=[50257])
    assert_all_same(read_all(ulpscope, "x.npz", "--dtype", "f16"), {"x": np.float16([0.1]), "ids": [50257]})
    assert_same(read_one(ulpscope, "x.npz:ids", "--dtype", "i32"), np.int32([50257]))


@pytest.mark.parametrize("output", ["y.safetensors", "y.npz", "y.npy", "y.bin"])
def test_progress_is_shown_within_one_tensor_and_on_a_terminal_alone(ulpscope, tmp_path, output):
    np.save(tmp_path / "x.npy", np.zeros(1 << 20, np.float16))
    command = ["convert", "x.npy", output, "--dtype", "f32"]
    assert ulpscope(*command).stderr == ""
    tasks = ulpscope.progress(*command)
    assert list(tasks) == ["reading", "checking the range", "writing"]
    assert {0, 50, 100} <= set(tasks["checking the range"]) & set(tasks["writing"])


def test_values_that_do_not_fit_are_counted(ulpscope, tmp_path):
    np.save(tmp_path / "x.npy", [1, 1e5, -1e5, np.inf, np.nan])
    assert ulpscope.json("convert", "x.npy", "y.bin", "--dtype", "f16") == {
        "schema": 1,
        "output": "y.bin",
        "tensors": [{"name": "x", "format": "f16", "shape": [5]}],
        "notes": ['2 values were outside the range of f16, in "x"'],
    }
    assert "4 values were outside" in ulpscope("convert", "x.npy", "y.bin", "--dtype", "i8").stdout


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        (np.int64(2**60 + 2**36 + 1), ["f32"], np.float32(2**60 + 2**37)),  # By way of f64 it would be a tie.
        (np.int64(-(2**53) - 1), ["f64", "--rounding", "nearest-away"], np.float64(-(2**53) - 2)),
        (np.uint64(2**64 - 1), ["f64", "--rounding", "toward-zero"], np.float64(2**64 - 2048)),
        (np.int64(2**63 - 2), ["u64"], np.uint64(2**63 - 2)),
        (np.uint64(2**64 - 1), ["i64"], np.int64(2**63 - 1)),
        (np.int64(-(2**40)), ["i16"], np.int16(-32768)),
    ],
)
def test_a_wide_integer_is_rounded_once(ulpscope, tmp_path, value, options, expected):
    np.save(tmp_path / "x.npy", value)
    assert_same(read_one(ulpscope, "x.npy", "--dtype", *options), expected)


def test_a_file_can_be_converted_onto_itself(ulpscope, tmp_path):
    values = np.linspace(0, 1, 100_000)
    np.save(tmp_path / "x.npy", values)
    ulpscope("convert", "x.npy", "x.npy", "--dtype", "f32")
    assert_same(np.load(tmp_path / "x.npy"), values.astype(np.float32))


@pytest.mark.parametrize("output", ["y.npy", "y.npz", "y.safetensors"])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(ulpscope, tmp_path, output):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    np.save(tmp_path / "x.npy", np.ones(100_000))
    (tmp_path / output).write_text("old")
    result = ulpscope("convert", "x.npy", output, status=2, preexec_fn=fill_the_disk)
    assert f"cannot write {output}" in result.stderr
    assert (tmp_path / output).read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"x.npy", output}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["x.npz", "y.npy"], 'can hold one tensor, but there are 2: "a", "b"'),
        (["x.npz", "y.bin"], "can hold one tensor"),
        (["x.npz:a", "y.pt"], "does not write it"),
        (["x.npz:a", "y.f16"], "the name says f16, but the values are f64"),
        (["x.npz", "absent/y.npz"], "its folder does not exist"),
        (["x.npz", "y.npz", "--dtype", "f12"], "not a number format"),
        (["x.npz", "y.npz", "--saturate"], "need --dtype"),
        (["x.npz", "y.npz", "--dtype", "f16", "--rounding", "up"], "toward_zero"),
        (["x.npz", "y.safetensors", "--compress"], "only a .npz"),
        (["x.bin", "y.npy"], "FILE:f32:2x33x1024"),
    ],
)
def test_what_cannot_be_done_is_refused_and_writes_nothing(ulpscope, tmp_path, arguments, words):
    np.savez(tmp_path / "x.npz", a=1.0, b=2.0)
    (tmp_path / "x.bin").write_bytes(bytes(8))
    assert words in ulpscope.error("convert", *arguments)
    assert {path.name for path in tmp_path.iterdir()} == {"x.npz", "x.bin"}
