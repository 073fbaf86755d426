"""Flags and JSON keys are promised for good. Add a new one to flags.txt or keys.txt, and never remove any."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from support.harness import commands_under
from support.manual_files import FILES, normal

HERE = Path(__file__).parent
DEMO = "examples/demo/model.onnx --inputs examples/demo/input.f32"
LAUNCH = f"{HERE}/version-1/launch.toml --input x=x.npy"
# Each with the page of the manual whose files it reads. Between them they print every key that there is.
COMMANDS = {
    "docs/check.md": [
        f"check {DEMO} build/demo/with-bug --precision f16 --hashes",
        f"check {DEMO} build/demo/with-bug --rtol 0.01",
        f"run {DEMO} --precision storage=e4m3,scales=none -o y.npy",
        "inspect examples/demo/model.onnx",
        "inspect absent.npy",
    ],
    "docs/cnn-v2.md": ["export wgsl checkpoint.pth --output-dir shaders"],
    "docs/precision.md": [
        f"{command} model.onnx --inputs x.npy --precision f16 -o {file}"
        for command, file in (("run", "y.npy"), ("plan", "p.toml"))
    ],
    "docs/diff.md": [f"diff reference.npz dump {rule}" for rule in ("", "--exact", "--ulp 2", "--logits")],
    "docs/files.md": ["inspect dump.pt", "convert dump.pt y.npz --dtype e4m3"],
    "docs/swin-fp8.md": ["inspect swin-fp8:enc1.npz", "check swin-fp8:enc1.npz dump.npz"],
    "docs/matrix-units.md": [
        "mma list",
        "mma gemm a.npy b.npy --unit hopper -o d.npy",
        "mma dot rows.npz --unit ada --format e4m3 -o d.npy",
        "mma identify --write-probes probes.npz --format e4m3",
        "mma identify rows.npz results.npy --format e4m3",
    ],
    "docs/layouts.md": [
        "layout list",
        "layout show bitnet-w2a8",
        "layout pack bitnet-w2a8 w.npy -o packed.npy",
        "layout unpack bitnet-w2a8 packed.npy -o plain.npy",
        "layout verify bitnet-w2a8",
        "layout verify bitnet-w2a8 --plain w35.npy --packed theirs.npy",
        "layout verify bitnet-hf --plain w.npy --packed packed.npy",
        "layout verify overlapping.toml --shape 3x4",
        "inspect printed.txt",
        "layout infer q.npy mystery.bin",
        "bitnet quantize x.npy -o ternary.safetensors",
        "bitnet multiply packed.npy row.npy --weight-scale 1 -o y.safetensors",
        f"run {LAUNCH} --set step_limit=1 -o y.npy",
        f"run {LAUNCH} -o y.npy",
        f"check {LAUNCH} y.npy",
        f"check {LAUNCH} {HERE}/version-1/launch.toml --port-set step_limit=1",
    ],
}


def assert_promised(file, found):
    promised = set((HERE / file).read_text().splitlines())
    assert not promised - found, "These promises are broken."
    assert not found - promised, f"Add these to {file}."


def flags_of(ulpscope):
    for words, text in commands_under(ulpscope):
        positionals = re.search(r"^Positionals:\n((?:  .*\n)+)", text, re.MULTILINE)
        for place, line in enumerate(re.findall(r"^  \w.*", positionals[1] if positionals else "", re.MULTILINE)):
            yield " ".join([*words, f"<{place + 1}>", *(["required"] if "REQUIRED" in line else [])])
        for names, rest in re.findall(r"^  (-\S+)((?: \S+)*)", text, re.MULTILINE):
            traits = (["VALUE"] if rest else []) + (["required"] if "REQUIRED" in rest else [])
            yield from (" ".join([*words, name, *traits]) for name in names.split(",") if "--help" not in names)


def test_the_flags_are_the_promised_ones(ulpscope):
    assert_promised("flags.txt", set(flags_of(ulpscope)))


def key_paths(value, path):
    if isinstance(value, dict):
        for key, member in value.items():
            yield from key_paths(member, f"{path}.{key}")
    elif isinstance(value, list):
        yield f"{path} list"
        for item in value:
            yield from key_paths(item, f"{path}[]")
    elif value is not None:
        is_number = type(value) in (int, float) or value in ("nan", "inf", "-inf")
        yield f"{path} {'number' if is_number else type(value).__name__}"


def keys_of(ulpscope, page):
    FILES[page](ulpscope.folder)
    np.save(ulpscope.folder / "row.npy", normal(1, 96))
    (ulpscope.folder / "overlapping.toml").write_text('version = 1\naxes = ["r:*", "c:4"]\nstrides = { r = 2, c = 2 }')
    (ulpscope.folder / "printed.txt").write_text("0.125 0.333\n")
    for command in COMMANDS[page]:
        words = shlex.split(command)
        name = " ".join(words[: 2 if words[0] in ("mma", "layout", "bitnet", "export") else 1])
        yield from key_paths(json.loads(ulpscope(*words, "--json", status=None).stdout), f"{name} ")


@pytest.fixture
def printed_keys(ulpscope, like_a_checkout):
    return {key for page in COMMANDS for key in keys_of(ulpscope, page)}


def test_the_json_keys_and_their_types_are_the_promised_ones(printed_keys):
    assert_promised("keys.txt", printed_keys)
