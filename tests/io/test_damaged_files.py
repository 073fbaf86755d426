"""What every format with a header has in common."""

import numpy as np
import pytest
from support.gguf_files import write_gguf
from support.harness import optional_module
from support.tensor_files import assert_same, read_one

torch = optional_module("torch")
Image = optional_module("PIL.Image")
safetensors_numpy = optional_module("safetensors.numpy")

ARRAY = np.arange(64, dtype=np.float32).reshape(8, 8)
WRITERS = {
    "x.npy": lambda path: np.save(path, ARRAY),
    "x.npz": lambda path: np.savez(path, x=ARRAY),
    "deflated.npz": lambda path: np.savez_compressed(path, x=ARRAY),
    "x.safetensors": lambda path: safetensors_numpy.save_file({"x": ARRAY}, path),
    "x.pt": lambda path: torch.save({"x": torch.from_numpy(ARRAY)}, path),
    "legacy.pt": lambda path: torch.save({"x": torch.from_numpy(ARRAY)}, path, _use_new_zipfile_serialization=False),
    "x.gguf": lambda path: write_gguf(path, {"x": ARRAY}),
    "x.png": lambda path: Image.fromarray(ARRAY.astype(np.uint8)).save(path),
}


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    WRITERS[request.param](tmp_path / request.param)
    return tmp_path / request.param


def test_a_file_cut_anywhere_is_refused(ulpscope, path):
    whole = path.read_bytes()
    for length in [0, 1, 5, 9, *np.linspace(16, len(whole) - 1, 16, dtype=int)]:
        path.write_bytes(whole[:length])
        message = ulpscope.error("inspect", path.name)
        assert message.startswith(f"ulpscope: {path.name}: ")
        assert length < 16 or "cut short" in message


def test_a_changed_byte_never_crashes_the_reader(ulpscope, path):
    whole = path.read_bytes()
    random = np.random.default_rng(7)
    for at in random.integers(0, min(len(whole), 400), 40):
        path.write_bytes(whole[:at] + random.bytes(1) + whole[at + 1 :])
        result = ulpscope("inspect", path.name, status=None, timeout=20)
        assert result.returncode == 0 or result.stderr.startswith(f"ulpscope: {path.name}"), (at, result)


def test_a_file_under_the_extension_of_another_format_is_refused(ulpscope, path):
    wrong = path.rename(path.with_suffix(".npz" if path.suffix != ".npz" else ".pt"))
    assert f"Rename the file to end in {path.suffix}" in ulpscope.error("inspect", wrong)


def test_a_header_is_recognised_under_an_extension_that_says_nothing(ulpscope, path):
    assert_same(read_one(ulpscope, path.rename(path.with_suffix(".bin")), "--dtype", "f32"), ARRAY)


def test_raw_values_under_the_extension_of_a_format_are_refused(ulpscope, path):
    ARRAY.tofile(path)
    assert "it starts with" in ulpscope.error("inspect", path)


def test_a_git_lfs_pointer_is_named(ulpscope, tmp_path):
    (tmp_path / "model.bin").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    assert "git lfs pull" in ulpscope.error("inspect", "model.bin")
