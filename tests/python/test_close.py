"""`assert_close`, with PyTorch's as the oracle."""

import inspect
import itertools
import math
import re
from collections import OrderedDict
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")

# PyTorch warns that some of its kinds of tensor are in beta or deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64, torch.int32, torch.int8, torch.uint8, torch.bool]


def outcome(assert_close, *values, **options):
    """None, or the type of the exception and the count of mismatches that it gives."""
    try:
        return assert_close(*values, **options)
    except (AssertionError, TypeError, ValueError) as error:
        return type(error), re.findall(r"Mismatched elements: .*|occurred for item .*", str(error))


def assert_agreement(*values, **options):
    expected = outcome(torch.testing.assert_close, *values, **options)
    assert outcome(us.assert_close, *values, **options) == expected, (values, options)
    return expected


def test_the_signature_is_pytorchs():
    ours, theirs = (inspect.signature(f).parameters.values() for f in (us.assert_close, torch.testing.assert_close))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@pytest.mark.parametrize("types", [*itertools.product(FLOATS, FLOATS), (torch.complex128,) * 2], ids=str)
def test_verdicts_agree_at_the_very_limit(types):
    generator = torch.Generator().manual_seed(1)
    defaults = {torch.float32: (1.3e-6, 1e-5), torch.float16: (1e-3, 1e-5), torch.bfloat16: (1.6e-2, 1e-5)}
    usual = max(defaults.get(dtype, (1e-7, 1e-7)) for dtype in types)
    for given in [None, (1e-2, 1e-3), (0.3, 0), (0, 3e-7), (1e-4, 1e5), (2.5, 0.1)]:
        rtol, atol = given or usual
        noise = torch.randn(4, 5000, dtype=torch.float64, generator=generator)
        expected = (noise[0] * (4 * noise[1]).exp()).to(types[1])
        exact = expected.to(torch.promote_types(types[1], torch.float64))
        nearness = 1 + noise[2] * (-20 * torch.rand(5000, generator=generator)).exp()
        actual = (exact + noise[3].sign() * (atol + rtol * exact.abs()) * nearness).to(types[0])
        options = {"rtol": rtol, "atol": atol} if given else {}
        assert assert_agreement(actual, expected, check_dtype=False, **options) is not None


@pytest.mark.parametrize("dtype", [*FLOATS, torch.complex64], ids=str)
def test_special_values_agree(dtype):
    limits = torch.finfo(dtype)
    specials = [0.0, -0.0, 1.0, limits.max, limits.min, limits.tiny * limits.eps, math.inf, -math.inf, math.nan]
    tolerances = [
        {},
        {"equal_nan": True},
        {"rtol": 0, "atol": 0},
        {"rtol": 3, "atol": 0},
        {"rtol": 0, "atol": math.inf},
    ]
    for a, e, options in itertools.product(specials, specials, tolerances):
        assert_agreement(torch.tensor([a] * 3, dtype=dtype), torch.tensor([e] * 3, dtype=dtype), **options)


@pytest.mark.parametrize("first", INTEGERS, ids=str)
def test_integers_agree(first):
    generator = torch.Generator().manual_seed(2)
    for second, scale in itertools.product(INTEGERS + FLOATS, [3, 300, 2**30, 2**60]):
        expected = torch.randint(-scale, scale, (500,), generator=generator)
        actual = expected + torch.randint(-2, 3, (500,), generator=generator)
        for options in [{}, {"rtol": 0, "atol": 1}, {"rtol": 0.01, "atol": 0}]:
            assert_agreement(actual.to(first), expected.to(second), check_dtype=False, **options)
            assert_agreement(actual.to(second), expected.to(first), check_dtype=False, **options)


@dataclass
class Result:
    value: object
    count: int = 1


X = torch.arange(1.0, 13).reshape(3, 4)
FP8 = X.to(torch.float8_e4m3fn)


def pairs_of_every_kind():
    numbers = [1, 1.0, 1 + 1e-8, 1 + 1e-6, 1j, np.float32(1), np.int8(1), math.nan, math.inf, None]
    yield from itertools.product(numbers, repeat=2)
    yield from [(True, True), (True, np.False_), (10**30, 10**30 + 1), ("a", "a"), (X, 1.0), (X, X.tolist()), (X, None)]
    for other in X.T, X[None], X.double(), X.T.contiguous().T, torch.nn.Parameter(X), X.to("meta"):
        yield X, other
    for other in X.numpy(), X.numpy() + 1e-4, X.double().numpy(), np.asfortranarray(X):
        yield X.numpy(), other
    for tensor in X[:0], X.to("meta"), X.to(torch.uint16), FP8:
        yield tensor, tensor
    yield from [(X[0, 0], X[0, 1]), (X.clone().requires_grad_() * 2, X), (FP8, (X + 1).to(FP8.dtype))]

    yield from [([X, X], (X, X)), ([X, X], [X]), ([X, [1, X]], [X, [1, X + 1]]), ([], []), (b"ab", b"ab")]
    yield from [({"a": X, "b": 1}, OrderedDict(b=1, a=X)), ({"a": X}, {"b": X}), ({"a": {1: X}}, {"a": {1: -X}})]
    yield from [(Result(X), other) for other in (Result(X + 1e-6), Result(X + 1), Result(X.clone(), 2))]
    yield from [(Result(1.0), Result(1.0)), (Result(1.0), Result(1 + 1e-9))]

    quantised = [torch.quantize_per_tensor(X + shift, 0.1, 0, torch.qint32) for shift in (0, 1)]
    yield from [(quantised[0], other) for other in (*quantised, X)]
    for sparse in torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, torch.Tensor.to_sparse_csc:
        yield from [(sparse(X), other) for other in (X, X.to_sparse(), sparse(X), sparse(X + 1), sparse(X - 1))]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rtol": 0.5, "atol": 0.5},
        {"equal_nan": True},
        {"allow_subclasses": False},
        {"check_dtype": False},
        {"check_device": False},
        {"check_layout": False},
        {"check_stride": True},
    ],
    ids=str,
)
def test_values_of_every_kind_agree(options):
    for actual, expected in pairs_of_every_kind():
        assert_agreement(actual, expected, **options)


def test_bad_tolerances_are_value_errors():
    assert assert_agreement(X, X, rtol=1e-3) == (ValueError, [])
    with pytest.raises(ValueError, match="cannot be negative"):
        us.assert_close(X, X, rtol=-1, atol=0)


def test_it_also_takes_what_pytorch_cannot_convert():
    bf16 = X.numpy().astype(ml_dtypes.bfloat16)
    us.assert_close(bf16[::-1], (X * 1.01).bfloat16().flip(0))
    us.assert_close(X.numpy().astype(">f4"), X)
    with pytest.raises(AssertionError, match="12 / 12"):
        us.assert_close(bf16, (X * 1.05).bfloat16())


def message(assert_close, *values, **options):
    with pytest.raises(AssertionError) as raised:
        assert_close(*values, **options)
    return str(raised.value)


def test_a_failure_opens_as_pytorchs_and_then_says_how():
    expected = torch.randn(64, 64, dtype=torch.float64, generator=torch.Generator().manual_seed(3))
    unwritten = expected.clone()
    unwritten[:, 60:] = 0
    for actual, words in [(expected.T, "axes"), (unwritten, "zero"), (expected * 1.25, "1.25")]:
        ours, theirs = (message(f, actual, expected) for f in (us.assert_close, torch.testing.assert_close))
        assert ours.startswith(theirs)
        assert re.search(f"^Pattern: .*{words}", ours, re.MULTILINE), ours


def test_channels_last_tensors_get_pytorchs_indices():
    expected = torch.ones(2, 3, 4, 5, dtype=torch.float64).to(memory_format=torch.channels_last)
    actual = expected.clone()
    us.assert_close(actual, expected)
    # A tie, of which the second comes first in memory.
    actual[1, 0, 3, 4] = actual[1, 2, 0, 0] = 2
    ours, theirs = (message(f, actual, expected) for f in (us.assert_close, torch.testing.assert_close))
    assert ours.startswith(theirs)


def test_nans_on_both_sides_are_explained():
    assert "equal_nan=True" in message(us.assert_close, X * math.nan, X * math.nan)


def test_msg_replaces_or_extends_the_message():
    assert message(us.assert_close, 1, 2, msg="mine") == "mine"
    assert message(us.assert_close, 1, 2, msg=lambda text: f"mine\n{text}").startswith("mine\nScalars are not equal!")
