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


ARCHIVES = {
    "x.npz": lambda path, x: np.savez(path, x=x, other=ARRAY),
    "deflated.npz": lambda path, x: np.savez_compressed(path, x=x, other=ARRAY),
    "x.pt": lambda path, x: torch.save({"x": torch.from_numpy(x), "other": torch.from_numpy(ARRAY)}, path),
    "view.pt": lambda path, x: torch.save({"x": torch.from_numpy(x)[:2], "other": torch.from_numpy(ARRAY)}, path),
}


def flip(path, at, bit=1):
    contents = bytearray(path.read_bytes())
    contents[at] ^= bit
    path.write_bytes(contents)


@pytest.mark.parametrize("name", ARCHIVES)
def test_damaged_values_are_an_error_and_are_not_passed_on(ulpscope, tmp_path, name):
    # The checksum of 10 MB is put together from several pieces.
    x = np.random.default_rng(3).random((2500, 1000), np.float32)
    ARCHIVES[name](tmp_path / name, x)
    ulpscope("convert", name, "good.safetensors")
    flip(tmp_path / name, (tmp_path / name).stat().st_size // 2)
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump" / name).symlink_to(tmp_path / name)
    for command in (
        ["diff", "good.safetensors", name, "--rtol", 1],
        ["convert", name, "copy.npz"],
        ["inspect", "dump"],
    ):
        message = ulpscope.error(*command)
        assert "damaged" in message
        assert name in message
    assert not (tmp_path / "copy.npz").exists()
    assert_same(read_one(ulpscope, f"{name}:other"), ARRAY)


@pytest.mark.parametrize("name", ["x.npz", "deflated.npz", "x.pt"])
def test_no_flipped_bit_of_an_archive_is_blamed_on_the_port(ulpscope, tmp_path, name):
    path = tmp_path / name
    ARCHIVES[name](path, ARRAY[0])
    ulpscope("convert", name, "good.safetensors")
    for at in range(0, path.stat().st_size, 3):
        flip(path, at, 1 << at % 8)
        result = ulpscope("diff", "good.safetensors", name, "--exact", status=None)
        assert result.returncode in (0, 2), (at, result.stdout)
        flip(path, at, 1 << at % 8)


def test_a_pytorch_file_may_be_saved_without_checksums(ulpscope, tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        WRITERS["x.pt"](tmp_path / "x.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same(read_one(ulpscope, "x.pt"), ARRAY)
