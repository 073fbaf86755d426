"""No output replaces an input: every option that writes is aimed at every file that its command reads."""

import os
import re
import shutil

import numpy as np
import pytest
from support import onnx_models
from support.cnn_port import random_weights, save_checkpoint
from support.gguf_files import write_gguf
from support.harness import REPOSITORY, Ulpscope, commands_under, optional_module

onnx = optional_module("onnx")

REPORTS = ["--junit", "--html", "--save-map", "--save-limits"]
# These two update the file that they were given, which is plainly meant.
UPDATES = {("--save-map", "names.map"), ("--save-limits", "limits.toml")}
MODEL = "model.onnx model.data"
LAUNCH = "launch.toml scale.ptx"
# A command line, the options that write, and the files that it reads.
CASES = [
    (
        "diff x.npy dump --map names.map --limits limits.toml --allow-missing",
        REPORTS,
        "x.npy dump/x.npy dump/logits.out dump/config.json names.map limits.toml",
    ),
    ("diff y.npz:y y.npy --baseline x.npy", REPORTS, "y.npz y.npy x.npy"),
    ("diff split-00001-of-00002.gguf w.npy --allow-missing", REPORTS, "split-00002-of-00002.gguf"),
    (
        "check model.onnx y.npy --inputs x.npy --precision precision.toml --weights weights.npz",
        REPORTS,
        f"{MODEL} y.npy x.npy precision.toml weights.npz",
    ),
    ("check launch.toml launch.toml --input x=x.npy --port-inputs copy.npy", REPORTS, f"{LAUNCH} x.npy copy.npy"),
    ("run model.onnx --inputs x.npy --precision precision.toml", ["--output"], f"{MODEL} x.npy precision.toml"),
    ("plan model.onnx --inputs x.npy --precision precision.toml", ["--output"], "precision.toml"),
    ("run launch.toml --input x=x.bin:f32:4x48", ["--output"], f"{LAUNCH} x.bin"),
    ("run cnn-v2:net.pth --input input=picture.npy", ["--output"], "net.pth picture.npy"),
    ("convert dump:x", ["OUT"], "dump/x.npy dump/logits.out"),
    ("convert vectors.npz:a", ["OUT"], "vectors.npz"),
    ("convert split-00001-of-00002.gguf:w", ["OUT"], "split-00001-of-00002.gguf split-00002-of-00002.gguf"),
    ("layout pack layout.toml codes.npy", ["--output"], "layout.toml codes.npy"),
    ("layout unpack bitnet-w2a8 packed.npy", ["--output"], "packed.npy"),
    ("layout infer codes.npy packed.npy", ["--output"], "codes.npy packed.npy"),
    ("bitnet quantize weights.npz", ["--output"], "weights.npz"),
    ("bitnet multiply packed.npy wide.npy --weight-scale scale.npy", ["--output"], "packed.npy wide.npy scale.npy"),
    ("mma dot vectors.npz --unit hopper", ["--output"], "vectors.npz"),
    ("mma gemm a.npy b.npy c.npy --unit hopper", ["--output"], "a.npy b.npy c.npy"),
]
# The first two write several files into a folder, and have tests of their own. The last reads nothing.
OTHER_WRITERS = {"--reproducer", "--output-dir", "--write-probes"}


def spelled(path, link):
    """Other names of one file. They end alike, since the extension chooses what is written."""
    symbolic, hard = path.with_name(f".symbolic{path.suffix}"), path.with_name(f".hard{path.suffix}")
    symbolic.symlink_to(path)
    os.link(path, hard)
    link.symlink_to(path.parent)
    yield from (path, f"{path.parent}/../{path.parent.name}/./{path.name}", symbolic, hard, link / path.name)
    for name in symbolic, hard, link:
        name.unlink()


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    random = np.random.default_rng(0)
    x, w = random.standard_normal((2, 4, 48), np.float32)
    half = random.standard_normal((16, 16)).astype(np.float16)
    arrays = {"x": x, "copy": x, "w": w, "y": x * w, "a": half, "b": half, "c": half.astype("f4")}
    arrays |= {"codes": random.integers(-1, 2, (16, 32), "i1"), "wide": x[:, :32], "scale": np.float32([0.5])}
    for name, array in (arrays | {"picture": random.random((8, 8, 4), np.float32)}).items():
        np.save(folder / name, array)
    np.savez(folder / "y.npz", y=x * w)
    np.savez(folder / "weights.npz", w=w)
    np.savez(folder / "vectors.npz", a=half, b=half)
    x.tofile(folder / "x.bin")
    (folder / "dump").mkdir()
    np.save(folder / "dump" / "x.npy", x)
    x.tofile(folder / "dump" / "logits.out")
    (folder / "dump" / "config.json").write_text("{}")
    write_gguf(folder / "split.gguf", {"v": x, "w": w}, split_max_tensors=1)
    save_checkpoint(folder / "net.pth", random_weights(3))
    model = onnx_models.model([onnx_models.node("Mul", ["x", "w"], ["y"])], ["y"], {"x": x}, {"w": w})
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.data", size_threshold=0)
    for name in "launch.toml", "scale.ptx", "layout.toml":
        shutil.copy(REPOSITORY / "tests" / "compatibility" / "version-1" / name, folder)
    (folder / "precision.toml").write_text('version = 1\nprecision = "f32"\n')
    ulpscope = Ulpscope(folder)
    ulpscope("diff", "x.npy", "x.npy", "--save-map", "names.map", "--save-limits", "limits.toml")
    ulpscope("layout", "pack", "bitnet-w2a8", "codes.npy", "-o", "packed.npy")
    return folder


@pytest.fixture
def files(originals, tmp_path):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(("line", "options", "inputs"), CASES, ids=[case[0] for case in CASES])
def test_an_input_is_refused_as_an_output(ulpscope, tmp_path, line, options, inputs):
    before = contents(tmp_path)
    for option in options:
        for name in inputs.split():
            if (option, name) in UPDATES:
                continue
            for target in spelled(tmp_path / name, tmp_path / ".folder"):
                message = ulpscope.error(*line.split(), *([] if option == "OUT" else [option]), target)
                assert "would overwrite the input" in message, (option, target)
    assert contents(tmp_path) == before


def test_every_option_that_writes_is_tried(ulpscope):
    for words, text in commands_under(ulpscope):
        # An option's help may start on the next line.
        entries = re.findall(r"^  (?:-o,)?(--[\w-]+|OUT)\b((?:.|\n {4,})*)", text, re.MULTILINE)
        writers = {name for name, rest in entries if name in ("--output", "OUT") or re.search("[Ww]rite", rest)}
        tried = {option for line, options, _ in CASES if line.split()[: len(words)] == words for option in options}
        assert writers - {"--stages", "--activations", "--storage-buffer"} <= tried | OTHER_WRITERS, words


@pytest.mark.usefixtures("files")
def test_an_export_replaces_neither_its_model_nor_what_it_verifies_on(ulpscope, tmp_path):
    export = ("export", "wgsl", "--output-dir", "out", "--storage-buffer")
    (weights,) = (name for name in ulpscope.json(*export, "net.pth")["files"] if name.endswith(".bin"))
    before = contents(tmp_path)
    assert "would overwrite" in ulpscope.error(*export, f"cnn-v2:{weights}", "--set", "mip_level=1")
    assert "would overwrite" in ulpscope.error(*export, "net.pth", "--verify", "--input", f"input={weights}:f16")
    assert contents(tmp_path) == before


@pytest.mark.usefixtures("files")
def test_a_reproducer_replaces_no_input_behind_a_link(ulpscope, tmp_path):
    check = ("check", "model.onnx", "y.npy", "--inputs", "w.npy", "--reproducer", "case")
    ulpscope(*check, status=1)
    (tmp_path / "case" / "inputs.npz").unlink()
    os.link(tmp_path / "precision.toml", tmp_path / "case" / "inputs.npz")
    assert "would overwrite the input precision.toml" in ulpscope.error(*check, "--precision", "precision.toml")


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("line", ["diff absent.npy x.npy", "check absent.onnx x.npy", "diff x.npy", "diff --bad"])
def test_an_error_is_not_written_over_an_input_that_was_not_reached(ulpscope, tmp_path, line):
    (tmp_path / "symbolic.xml").symlink_to("x.npy")
    os.link(tmp_path / "y.npy", tmp_path / "hard.html")
    before = contents(tmp_path)
    ulpscope.error(*line.split(), "--junit", "x.npy", "--html", "limits.toml")
    ulpscope.error(*line.split(), "--junit", "symbolic.xml", "--html", "hard.html")
    assert contents(tmp_path) == before


@pytest.mark.usefixtures("files")
def test_what_is_plainly_an_update_works(ulpscope, tmp_path):
    expected = np.load(tmp_path / "y.npy")
    ulpscope("convert", "y.npz", "./y.npz", "--dtype", "f16")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y"], expected.astype("f2"), strict=True)
    updates = (
        "--map",
        "names.map",
        "--save-map",
        "names.map",
        "--limits",
        "limits.toml",
        "--save-limits",
        "limits.toml",
    )
    ulpscope("diff", "y.npy", "y.npy", *updates)
    assert "y -> y" in (tmp_path / "names.map").read_text()
    assert '"y"' in (tmp_path / "limits.toml").read_text()


def test_a_conversion_in_place_loses_nothing(ulpscope, tmp_path):
    np.savez(tmp_path / "x.npz", x=np.ones(2), prompt="not a tensor")
    assert "would overwrite" in ulpscope.error("convert", "x.npz", "x.npz", "--compress")


@pytest.mark.usefixtures("files")
def test_two_outputs_do_not_share_a_file(ulpscope, tmp_path):
    assert "would both write" in ulpscope.error("diff", "x.npy", "x.npy", "--save-map", "new", "--save-limits", "./new")
    assert not (tmp_path / "new").exists()
    ulpscope("diff", "x.npy", "x.npy", "--junit", "/dev/null", "--html", "/dev/null")
