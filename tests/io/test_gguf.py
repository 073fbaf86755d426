import struct

import numpy as np
import pytest
from support.gguf_files import gguf, write_gguf
from support.tensor_files import assert_all_same, assert_same, read_all, read_one

Type = gguf.GGMLQuantizationType
QUANTISED = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS TQ1_0 TQ2_0 MXFP4 NVFP4"
QUANTISED += " IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S"


def random_blocks(kind, rows=200):
    return np.random.default_rng(kind).integers(0, 256, (rows, 3 * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)


@pytest.mark.parametrize("options", [{}, {"alignment": 256}, {"endianess": gguf.GGUFEndian.BIG}])
def test_plain_types_keep_their_order_and_row_major_shape(ulpscope, tmp_path, options):
    arrays = {
        code: np.arange(-15, 15).reshape(2, 3, 5).astype(code) for code in ["f4", "f2", "i8", "f8", "i4", "i2", "i1"]
    }
    write_gguf(tmp_path / "x.gguf", {name: array.copy() for name, array in arrays.items()}, **options)
    assert_all_same(read_all(ulpscope, "x.gguf"), arrays)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", [*QUANTISED.split(), "BF16"])
def test_random_blocks_dequantise_as_in_gguf(ulpscope, tmp_path, name):
    blocks = random_blocks(Type[name])
    write_gguf(tmp_path / "x.gguf", {"w": (blocks, Type[name])})
    assert_same(read_one(ulpscope, "x.gguf", "--dtype", "f32"), gguf.dequantize(blocks, Type[name]))


def test_every_type_that_gguf_dequantises_is_tried():
    assert {kind.name for kind in gguf.quants._type_traits} == {*QUANTISED.split(), "BF16"}


def test_q8_k_is_a_step_times_signed_bytes(ulpscope, tmp_path):
    # The gguf package cannot dequantise it.
    block = np.zeros((), [("d", "f4"), ("codes", "i1", 256), ("sums", "i2", 16)])
    block["d"], block["codes"] = 0.25, np.arange(-128, 128)
    write_gguf(tmp_path / "x.gguf", {"w": (np.frombuffer(block.tobytes(), np.uint8), Type.Q8_K)})
    assert_same(read_one(ulpscope, "x.gguf"), np.arange(-32, 32, 0.25, np.float32))


def test_an_unsupported_type_blocks_nothing_and_withholds_the_pass(ulpscope, tmp_path):
    write_gguf(tmp_path / "x.gguf", {"w": (random_blocks(Type.Q8_1), Type.Q8_1), "b": np.ones(2, "f4")})
    assert '"w" is not read: the type Q8_1 is not supported' in ulpscope.error("inspect", "x.gguf:w")
    assert "Q8_1" in ulpscope("inspect", "x.gguf", "--no-values").stdout
    assert_same(read_one(ulpscope, "x.gguf"), np.ones(2, "f4"))
    assert ulpscope.json("diff", "x.gguf", "x.gguf", status=3)["unpaired"] == {"reference": ["w"], "port": ["w"]}


def test_any_shard_or_their_folder_stands_for_all(ulpscope, tmp_path):
    tensors = {f"blk.{index}": np.full(4, index, "f4") for index in range(5)}
    (tmp_path / "model").mkdir()
    write_gguf(tmp_path / "model" / "x.gguf", tensors, split_max_tensors=2, small_first_shard=True)
    shards = sorted((tmp_path / "model").iterdir())
    for source in (*shards, "model"):
        assert_all_same(read_all(ulpscope, source), tensors)
        assert len(ulpscope.json("inspect", source)["files"]) == 4

    shards[2].rename(tmp_path / "alone.gguf")
    assert "00003-of-00004.gguf is missing" in ulpscope.error("inspect", shards[0])
    assert ulpscope.json("diff", "alone.gguf", "alone.gguf", status=3)["unpaired"]["port"] == ["other shards"]
    shards[2].write_bytes(shards[1].read_bytes())
    assert "says that it is shard 2 of 4" in ulpscope.error("inspect", shards[0])


def file_with_tensor(extent, kind, offset=0):
    return b"GGUF" + struct.pack("<IQQQ1sIQIQ", 3, 1, 0, 1, b"w", 1, extent, kind, offset) + bytes(100)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"GGUF" + struct.pack("<IQQ", 1, 0, 0), "version 1"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), "claims 1152921504606846976 tensors"),
        (b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 2**62), "4611686018427387904 bytes are needed"),
        (b"GGUF" + struct.pack("<IQQQ1sIIQ", 3, 0, 1, 1, b"k", 9, 10, 2**61), 'key "k": the header claims'),
        (file_with_tensor(2**40, Type.F32), "takes 4398046511104 bytes"),
        (file_with_tensor(2**40, Type.Q8_0), "cut short"),
        (file_with_tensor(33, Type.Q8_0), "not whole Q8_0 blocks"),
        (file_with_tensor(1, Type.F32, 2**63), "cut short"),
        (file_with_tensor(1, 999), "999 is no known ggml type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_that_does_not_fit_is_refused(ulpscope, tmp_path, contents, words):
    (tmp_path / "x.gguf").write_bytes(contents)
    assert words in ulpscope.error("inspect", "x.gguf")
