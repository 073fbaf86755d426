"""`.pb` files, as the onnx package writes them."""

import numpy as np
import pytest
from support.harness import optional_module

onnx = optional_module("onnx")
TYPES = [name for name, _ in onnx.TensorProto.DataType.items() if not name.startswith(("UNDEF", "STRING", "COMPLEX"))]


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("name", TYPES)
def test_every_type_is_read_from_bytes_and_from_lists(ulpscope, tmp_path, name, raw):
    data_type = onnx.TensorProto.DataType.Value(name)
    values = np.array([[1, 2, 4, -2, 1]]).astype(onnx.helper.tensor_dtype_to_np_dtype(data_type))
    tensor = onnx.numpy_helper.from_array(values) if raw else onnx.helper.make_tensor("t", data_type, [1, 5], values)
    onnx.save_tensor(tensor, tmp_path / "t.pb")
    ulpscope("convert", "t.pb", "t.npy", "--dtype", "f64")
    np.testing.assert_array_equal(np.load(tmp_path / "t.npy"), onnx.numpy_helper.to_array(tensor).astype(np.float64))


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (onnx.numpy_helper.from_array(np.zeros(4)).SerializeToString()[:-3], "cut short"),
        (
            onnx.TensorProto(data_type=1, dims=[3], float_data=[1]).SerializeToString(),
            "takes 12 bytes, but there are 4",
        ),
        (onnx.numpy_helper.from_array(np.zeros(2, np.complex64)).SerializeToString(), "type complex64"),
        (onnx.ModelProto(ir_version=10).SerializeToString(), "not an ONNX TensorProto"),
    ],
    ids=["cut", "short", "complex", "model"],
)
def test_bad_files_are_refused(ulpscope, tmp_path, contents, words):
    (tmp_path / "t.pb").write_bytes(contents)
    assert words in ulpscope.error("inspect", "t.pb")
