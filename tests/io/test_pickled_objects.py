"""What people put into torch.save besides plain tensors. The expected values are those of PyTorch and NumPy."""

import argparse
import collections
import dataclasses
import types

import numpy as np
import pytest
from support.harness import optional_module
from support.tensor_files import assert_all_same, assert_same, listing, names, notes, read_all, read_one

torch = optional_module("torch")
ml_dtypes = optional_module("ml_dtypes")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = torch.randn(4, 6, generator=torch.Generator().manual_seed(0))
Pair = collections.namedtuple("Pair", "logits loss")


@dataclasses.dataclass
class Result:
    logits: object
    loss: float


@dataclasses.dataclass(slots=True)
class ResultWithSlots:
    logits: object


class DictWithAttributes(dict):
    pass


@pytest.fixture(params=[2, 4, 5, "legacy"])
def saved(request, ulpscope, tmp_path):
    """Saves an object, and returns what is read of it."""
    options = (
        {"_use_new_zipfile_serialization": False} if request.param == "legacy" else {"pickle_protocol": request.param}
    )

    def save_and_read(value):
        torch.save(value, tmp_path / "x.pt", **options)
        return read_all(ulpscope, "x.pt")

    return save_and_read


def test_numpy_arrays_and_scalars(saved):
    cube = np.random.default_rng(0).standard_normal((2, 3, 4))
    arrays = {code: (100 * cube).astype(code) for code in ["f8", "f4", ">f4", "f2", "i8", "i1", "b1"]}
    arrays |= {"fortran": cube.T, "permuted": cube.transpose(1, 0, 2), "sliced": cube[:, ::2], "empty": cube[:0]}
    arrays |= {"again": arrays["f4"], "scalar": np.float32(1.5), "double": np.float64(0.1), "no axes": np.array(7)}
    assert_all_same(saved(arrays), arrays)


def test_an_array_of_ml_dtypes_keeps_its_format(ulpscope, saved):
    saved(np.array([1.5, -3], ml_dtypes.float8_e4m3fn))
    assert listing(ulpscope, "x.pt") == [("x", "e4m3", [2])]
    assert_same(read_one(ulpscope, "x.pt", "--dtype", "f64"), [1.5, -3])


def test_numbers_and_lists_are_what_numpy_makes_of_them(saved):
    values = {
        "loss": 0.1,
        "step": -(2**62) - 1,
        "done": True,
        "rows": X.tolist(),
        "ids": (1, 2**60 + 1),
        "mixed": [1, 2.5],
    }
    values |= {
        "flags": [[True], [False]],
        "shape": X.shape,
        "queue": collections.deque([0.5]),
        "same": [[0.5] * 500] * 500,
    }
    assert_all_same(saved(values), values)


def test_ragged_lists_are_read_in_parts(saved):
    ragged = np.array([np.ones(1), np.zeros(2)], object)
    expected = {"a.0": [1, 2], "a.1": [3], "b.0": 0.5, "b.2": X, "c.0": np.ones(1), "c.1": np.zeros(2)}
    assert_all_same(saved({"a": [[1, 2], [3]], "b": [0.5, "cat", X], "c": ragged}), expected)


def test_the_fields_of_objects(saved):
    tagged = DictWithAttributes(logits=X)
    tagged.loss = 0.5
    for value in (
        Result(X, 0.5),
        types.SimpleNamespace(logits=X, loss=0.5),
        argparse.Namespace(logits=X, loss=0.5),
        tagged,
    ):
        assert_all_same(saved({"out": value}), {"out.logits": X, "out.loss": 0.5})
    for tensor in X.clone(), torch.nn.Parameter(X, requires_grad=False):
        tensor.scale, tensor._is_initialised = 0.5, True
        assert_all_same(saved({"w": tensor}), {"w": X, "w.scale": 0.5})
    assert_all_same(saved(ResultWithSlots(X)), {"logits": X})
    assert_all_same(saved(Pair(X, 0.5)), {"0": X, "1": 0.5})
    assert_all_same(saved(X.max(0)), {"0": X.max(0).values, "1": X.max(0).indices})
    assert_all_same(saved(collections.Counter(a=2)), {"a": 2})


def test_what_transformers_returns(ulpscope, saved):
    transformers, tokenizers = optional_module("transformers"), optional_module("tokenizers")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, "a"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words)
    for kind in "pt", "np", None:
        batch = tokenizer(["a b b", "b a b"], return_tensors=kind)
        assert_all_same(saved(batch), dict(batch))
        ulpscope("diff", "x.pt", "x.pt")
    assert_all_same(saved(transformers.BatchFeature({"pixel_values": X})), {"pixel_values": X})
    output = transformers.modeling_outputs.BaseModelOutput(last_hidden_state=X, hidden_states=(X, -X))
    assert_all_same(saved(output), {"last_hidden_state": X, "hidden_states.0": X, "hidden_states.1": -X})
    ulpscope("diff", "x.pt", "x.pt")


def test_complex_numbers_gain_an_axis(ulpscope, saved):
    z = torch.fft.fft(X)
    tensors = {"z": z, "wide": z.cdouble(), "half": z.chalf(), "view": z.T[1:, ::2], "conjugate": z.conj()}
    expected = {name: torch.view_as_real(tensor.resolve_conj()) for name, tensor in tensors.items()}
    others = {"negated": z.clone().conj().imag, "array": z.numpy().T, "number": 1 - 2j}
    expected |= {"negated": -z.imag, "array": torch.view_as_real(z.T), "number": [1.0, -2.0]}
    assert_all_same(saved(tensors | others), expected)
    assert "real and imaginary" in notes(ulpscope, "x.pt")


def test_sparse_tensors_read_as_dense_ones(saved):
    thin = X * (X > 0.3)
    cube = torch.stack([thin, 2 * thin])
    tensors = {"coo": thin.to_sparse(), "csr": thin.to_sparse_csr(), "csc": thin.to_sparse_csc()}
    tensors |= {"bsr": thin.to_sparse_bsr((2, 3)), "bsc": thin.to_sparse_bsc((2, 3)), "hybrid": cube.to_sparse(2)}
    tensors |= {"batched": cube.to_sparse_csr(), "hybrid csr": cube.to_sparse_csr(1), "zeros": (0 * thin).to_sparse()}
    tensors |= {"repeats": torch.sparse_coo_tensor([[2, 0, 2]], [1, 2, 4], [5], check_invariants=True)}
    tensors |= {"parameter": torch.nn.Parameter(thin.to_sparse())}
    complex_values = torch.complex(thin, -thin)
    expected = {name: tensor.detach().to_dense() for name, tensor in tensors.items()}
    expected["complex"] = torch.view_as_real(complex_values)
    assert_all_same(saved(tensors | {"complex": complex_values.to_sparse()}), expected)


def test_a_large_sparse_tensor_is_read_across_pieces(ulpscope, tmp_path):
    dense = torch.randn(1500, 7, 101) * (torch.rand(1500, 7, 1) < 0.5)
    torch.save(dense.to_sparse(2), tmp_path / "x.pt")
    assert_same(read_one(ulpscope, "x.pt"), dense)


def test_a_sparse_index_outside_the_shape_is_refused(ulpscope, tmp_path):
    torch.save(torch.sparse_coo_tensor([[9]], [1.0], [5], check_invariants=False), tmp_path / "x.pt")
    assert "do not fit its shape" in ulpscope.error("inspect", "x.pt")


def test_quantised_tensors_read_as_pytorch_dequantises_them(saved):
    scales, zeros = torch.linspace(0.011, 0.037, 6, dtype=torch.float64), torch.arange(6)
    tensors = {
        str(dtype): torch.quantize_per_tensor(X, 0.013, 3, dtype) for dtype in (torch.qint8, torch.quint8, torch.qint32)
    }
    tensors["transposed"] = tensors["torch.qint8"].T
    tensors["columns"] = torch.quantize_per_channel(X, scales, zeros, 1, torch.qint8)
    tensors["rows"] = torch.quantize_per_channel(X, scales[:4], zeros[:4], 0, torch.quint8)
    tensors["float zeros"] = torch.quantize_per_channel(X, scales.float(), zeros + 100.25, 1, torch.quint8)
    assert_all_same(saved(tensors), {name: tensor.dequantize() for name, tensor in tensors.items()})


def test_the_constants_of_a_torchscript_archive(ulpscope, tmp_path):
    torch.jit.save(torch.jit.trace(lambda x: x + X, -X), str(tmp_path / "x.pt"))
    assert names(ulpscope, "x.pt") == ["constants.0"]
    assert_same(read_one(ulpscope, "x.pt"), X)


def test_a_dict_that_numpy_saved_as_an_object(ulpscope, tmp_path):
    np.save(tmp_path / "x.npy", {"logits": X.numpy(), "loss": 0.5})
    assert_all_same(read_all(ulpscope, "x.npy"), {"logits": X, "loss": 0.5})
