"""Input past a stated limit is refused by name, under a cap on memory and processor time."""

import resource
import struct
import zipfile
import zlib

import numpy as np
import pytest
from support.harness import optional_module

onnx = optional_module("onnx")


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def refusal(ulpscope, *arguments):
    result = ulpscope(*arguments, "--threads", 2, status=2, preexec_fn=capped)
    assert len(result.stderr) < 600
    return result.stderr


def npy(header):
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode()


def npy_of_shape(shape):
    return npy(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n")


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


def gguf(tensors, values, rest):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, values) + rest


def png(width, height):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(bytes(9))) + chunk(b"IEND")


DUMP_RECORD = b"u8".ljust(12, b"\0") + struct.pack("<HH", 0, 1) + b"x".ljust(16, b"\0")
SOURCES = {
    "header.npy": (lambda: npy(" " * 2**21), "header"),
    "rank.npy": (lambda: npy_of_shape((1,) * 33) + bytes(4), "32"),
    "elements.npy": (lambda: npy_of_shape((2**40, 2**40)), "2^48"),
    "header.safetensors": (lambda: safetensors(b'{"' + bytes(10**8)), "the limit is 100000000"),
    "values.safetensors": (lambda: safetensors(b'{"x":[' + b"0," * 10**7 + b"0]}"), "8000000 values"),
    "nesting.safetensors": (lambda: safetensors(b'{"x":' + b"[" * 10**6), "100 deep"),
    "nesting.json": (lambda: b'{"x":' * 10**6, "100 deep"),
    "nesting.txt": (lambda: b"[" * 10**6 + b"1" + b"]" * 10**6, "32"),
    "count.json": (lambda: b"{" + b",".join(b'"%d":[1]' % i for i in range(10**6 + 1)) + b"}", "1000000 tensors"),
    "count.gguf": (lambda: gguf(10**7, 0, bytes(10**7)), "1000000 tensors"),
    "nesting.gguf": (lambda: gguf(0, 1, struct.pack("<QI", 0, 9) + struct.pack("<IQ", 9, 1) * 10**6), "16 deep"),
    "count.ulpdump": (lambda: b"\x89ULPDMP\1" + DUMP_RECORD * (10**6 + 1), "1000000 tensors"),
    "pixels.png": (lambda: png(10**5, 10**5), "pixels"),
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_source(ulpscope, tmp_path, name):
    contents, words = SOURCES[name]
    (tmp_path / name).write_bytes(contents())
    assert words in refusal(ulpscope, "inspect", name)
    (tmp_path / name).unlink()


@pytest.mark.parametrize(
    ("pickle", "words"),
    [(b"]" * 10**6 + b"a" * (10**6 - 1), "100 deep"), (b"(" + b"]" * (10**7 + 1) + b"t", "10000000 values")],
    ids=["nesting", "values"],
)
def test_a_pickle(ulpscope, tmp_path, pickle, words):
    with zipfile.ZipFile(tmp_path / "x.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x/data.pkl", b"\x80\2" + pickle + b".")
    assert words in refusal(ulpscope, "inspect", "x.pt")


def test_a_deflated_tensor_is_never_whole_in_memory(ulpscope, tmp_path):
    archive = zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("x.npy", "w") as member:
        member.write(npy_of_shape((2**27,)))
        for _ in range(2**7):
            member.write(bytes(2**22))
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**28, 2**28))}
    assert "all zero" in ulpscope("inspect", "x.npz", "--threads", 2, **limited).stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [("a." * 10**6 + "a = 1", "1000 dots"), ("a = " + "[" * 10**6, "nested"), ("#" * (2**26 + 1), "64 MiB")],
    ids=["keys", "brackets", "size"],
)
def test_a_toml_file(ulpscope, tmp_path, text, words):
    (tmp_path / "x.toml").write_text(text)
    assert words in refusal(ulpscope, "inspect", "x.toml")


@pytest.mark.parametrize(("elements", "words"), [(2**40, "the limit is 16 GiB"), (2**29, "memory")])
def test_a_value_that_a_model_asks_for(ulpscope, tmp_path, elements, words):
    text = f"""<ir_version: 9, opset_import: ["" : 18]> large (float[1] x) => (float[n] y) {{
        shape = Constant<value_ints = [{elements}]>()
        wide = Expand(x, shape)
        y = Exp(wide) }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "x.onnx")
    np.save(tmp_path / "x.npy", np.float32([1]))
    assert words in refusal(ulpscope, "run", "x.onnx", "--inputs", "x.npy", "-o", "y.npy")
    assert not (tmp_path / "y.npy").exists()
