"""Each planted fault is named, in f32 and under the noise of bf16."""

import ml_dtypes
import numpy as np
import pytest
from support.diffing import diff, diff_stage, gaussian, kinds, rounded

IMAGE = (2, 6, 20, 24)
TOKENS = (48, 256)


def changed(where, change=lambda part: part + gaussian(*part.shape, seed=9)):
    def fault(x):
        x = x.copy()
        x[where] = change(x[where])
        return x

    return fault


def flat(fault):
    return lambda x: fault(x.ravel()).reshape(x.shape)


def border(x):
    wrong = changed(...)(x)
    wrong[:, :, 1:-1, 1:-1] = x[:, :, 1:-1, 1:-1]
    return wrong


def padded_rows(x):
    return np.pad(x, [(0, 0), (0, 28)]).ravel()[: x.size].reshape(x.shape)


def strided_read(x):
    return np.resize(x, (x.shape[0], x.shape[1] + 4))[:, : x.shape[1]]


def swap_parts(*parts):
    return lambda x: x.reshape(len(x), -1, *parts).swapaxes(2, 3).reshape(x.shape)


def scattered(x):
    return flat(changed(np.random.default_rng(3).choice(x.size, 40, replace=False), lambda part: part + 5))(x)


# name: (shape, fault, kind, words of the detail)
FAULTS = {
    "transposed": ((40, 40), np.transpose, "axes_permuted", "[1, 0]"),
    "nhwc": (IMAGE, lambda x: x.transpose(0, 2, 3, 1).reshape(IMAGE), "axes_permuted", "NHWC for NCHW"),
    "read as nhwc": (IMAGE, lambda x: x.reshape(2, 20, 24, 6).transpose(0, 3, 1, 2), "axes_permuted", "has read"),
    "bgr": (IMAGE, lambda x: x[:, ::-1], "flipped", "axis 1"),
    "rotated kernel": (IMAGE, lambda x: x[..., ::-1, ::-1], "flipped", "[2, 3]"),
    "shifted": (TOKENS, lambda x: np.roll(x, 1, 0), "shifted", "by 1 along axis 0"),
    "shifted diagonally": (IMAGE, lambda x: np.roll(x, (1, -1), (2, 3)), "shifted", "by -1 along axis 3"),
    "header read as data": (TOKENS, lambda x: np.roll(x, 32), "shifted", "by 32 along the flat index"),
    "interleaved": (TOKENS, swap_parts(2, 32, 1), "interleaved", "groups of 64, the port has interleaved"),
    "split halves": (TOKENS, swap_parts(32, 2, 1), "interleaved", "groups of 64, the port has split"),
    "shifted by a head": (TOKENS, lambda x: np.roll(x, -64, 1), "shifted", "by -64 along axis 1"),
    "gate for up": (TOKENS, lambda x: np.roll(x, 128, 1), "halves_swapped", "group of 256"),
    "odd for even": (TOKENS, lambda x: x[:, np.arange(256) ^ 1], "halves_swapped", "group of 2 "),
    "saturated": (TOKENS, lambda x: np.clip(x, -2, 2), "clamped", "to [-2, 2]"),
    "extra relu": (TOKENS, lambda x: np.maximum(x, 0), "clamped", "The port is the reference clamped from below at 0"),
    "tiled heads": (TOKENS, swap_parts(2, 4, 32), "regrouped", "[2, 4, 32]"),
    "padded rows": ((30, 100), padded_rows, "row_stride", "stride of 128"),
    "strided read": ((30, 100), strided_read, "row_stride", "stride of 104"),
    "gain": (TOKENS, lambda x: x * 1.25, "gain", "gain of 1.25"),
    "small gain": (TOKENS, lambda x: x * 1.007, "gain", "gain of 1.007"),
    "sign": (TOKENS, np.negative, "gain", "gain of -1"),
    "offset": (TOKENS, lambda x: x + 0.5, "offset", "offset of 0.5"),
    "unnormalised": (IMAGE, lambda x: x * 127.5 + 127.5, "gain_and_offset", "gain of 127.5"),
    "row gain": (IMAGE, lambda x: x * (1 + gaussian(2, 6, 20, 1, seed=1) / 20), "gain", "each row"),
    "channel gain": (IMAGE, lambda x: x * (1 + gaussian(6, 1, 1, seed=1) / 10), "gain", "along axis 1"),
    "lost bias": (TOKENS, lambda x: x - gaussian(256, seed=1) / 5, "offset", "along axis 1"),
    "border": (IMAGE, border, "border", "width 1 along the axes 2 and 3"),
    "side edges": (IMAGE, changed(np.s_[..., [0, 1, 22, 23]]), "border", "0-1, 22-23"),
    "last columns": ((40, 100), changed(np.s_[:, 96:]), "tail", "96-99 of axis 1"),
    "late positions": ((4, 64, 32), changed(np.s_[:, 17:]), "tail", "17-63 of axis 1"),
    "flat tail": ((30, 100), flat(changed(np.s_[2816:])), "tail", "flat index 2816"),
    "long tail": ((100_000,), changed(np.s_[65536:]), "tail", "flat index 65536"),
    "some rows": (TOKENS, changed(np.s_[8:16]), "range", "8-15 of axis 0"),
    "one tile": (TOKENS, changed(np.s_[16:32, 64:128]), "range", "16-31 of axis 0 and indices 64-127 of axis 1"),
    "heads": ((2, 12, 16, 32), changed(np.s_[:, [2, 3, 7]]), "slices", "2-3, 7 of axis 1"),
    "merged heads": (TOKENS, changed(np.s_[:, np.r_[32:64, 192:256]]), "slices", "1, 6-7 of width 32"),
    "half of each tile": (TOKENS, changed(np.s_[:, np.arange(256) % 64 >= 32]), "period", "i % 64 in 32-63"),
    "flat period": ((33, 101), flat(changed(np.arange(3333) % 32 == 31)), "period", "i % 32 in 31"),
    "long period": ((100_000,), changed(np.arange(100_000) % 4 == 1), "period", "i % 4 in 1"),
    "one element": (TOKENS, changed(np.s_[7, 9], lambda x: x + 1), "isolated", "at [7, 9]"),
    "scattered": (TOKENS, scattered, "isolated", "40 isolated"),
    "unwritten": ((40, 100), changed(np.s_[:, 96:], np.zeros_like), "unwritten", "zeros in 1"),
    "all zeros": (TOKENS, np.zeros_like, "unwritten", "of 12288"),
    "nan": (TOKENS, changed(np.s_[5:, 3], lambda x: x * np.nan), "non_finite", "of 43, is at [5, 3]"),
}


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_named(ulpscope, name, precision):
    shape, fault, kind, words = FAULTS[name]
    reference = gaussian(*shape)
    stage = diff_stage(ulpscope, reference, rounded(fault(reference), precision))
    assert stage["verdict"] == "differs"
    assert kinds(stage)[:1] == [kind], stage["causes"]
    assert words in stage["causes"][0]["detail"]


@pytest.mark.parametrize(
    ("misread", "kind", "words"),
    [
        (lambda x: x.byteswap(), "byte_order", "byte order"),
        (lambda x: x.astype(ml_dtypes.bfloat16).view(np.float16), "element_type", "hold bf16"),
        (
            lambda x: x.astype(np.float16).view(ml_dtypes.bfloat16).astype(np.float32),
            "element_type",
            "f16 values as bf16",
        ),
        (lambda x: np.resize(x.astype(np.float16).view(np.float32), x.shape), "element_type", "hold f16"),
        (
            lambda x: x.astype(np.float64).view(np.float32).ravel()[: x.size].reshape(x.shape),
            "element_type",
            "hold f64",
        ),
    ],
)
def test_misread_bytes_are_named(ulpscope, misread, kind, words):
    reference = gaussian(*TOKENS)
    stage = diff_stage(ulpscope, reference, misread(reference))
    assert kinds(stage) == [kind]
    assert words in stage["causes"][0]["detail"]


@pytest.mark.parametrize("reference_precision", ["f32", "bf16"])
def test_truncation_differs_although_it_is_within_one_step(ulpscope, reference_precision):
    exact = gaussian(*TOKENS)
    truncated = (exact.view(np.uint32) & 0xFFFF0000).view(np.float32)
    stage = diff_stage(ulpscope, rounded(exact, reference_precision), truncated)
    assert (stage["verdict"], kinds(stage)) == ("differs", ["truncation"])


def test_a_lost_relu_is_named(ulpscope):
    port = gaussian(*TOKENS)
    (cause,) = diff_stage(ulpscope, np.maximum(port, 0), rounded(port, "bf16"))["causes"]
    assert "The reference is the port clamped from below at 0" in cause["detail"]


def test_scattered_errors_are_not_blamed_on_the_columns_that_they_hit(ulpscope):
    reference = gaussian(*TOKENS)
    port = reference + 5 * (gaussian(*TOKENS, seed=1) > 1.9)
    assert "slices" not in kinds(diff_stage(ulpscope, reference, port.astype(np.float32)))


def test_a_permuted_shape_differs_and_is_explained(ulpscope):
    reference = gaussian(*IMAGE)
    stage = diff_stage(ulpscope, reference, reference.transpose(0, 2, 3, 1).copy())
    assert kinds(stage) == ["shape", "axes_permuted"]


def test_a_padded_tensor_differs_and_is_explained(ulpscope):
    reference = gaussian(30, 100)
    assert kinds(diff_stage(ulpscope, reference, np.pad(reference, [(0, 0), (0, 28)]))) == ["shape", "padded"]
    assert kinds(diff_stage(ulpscope, reference, gaussian(30, 128, seed=1))) == ["shape"]


def test_what_a_pattern_leaves_is_reported(ulpscope):
    reference = gaussian(*TOKENS)
    only, also = reference[::-1], reference[::-1] + gaussian(*TOKENS, seed=1) / 100
    assert "only rounding" in diff_stage(ulpscope, reference, only)["causes"][0]["detail"]
    assert "cuts the error" in diff_stage(ulpscope, reference, also)["causes"][0]["detail"]


def test_patterns_are_found_in_a_tensor_larger_than_the_sample(ulpscope):
    reference = gaussian(3, 300, 2500)
    ports = {
        "axes_permuted": reference.transpose(1, 0, 2).reshape(reference.shape),
        "offset": reference + gaussian(2500, seed=1),
        "isolated": changed(np.s_[2, 123, 2001], lambda x: x + 0.01)(reference),
        "range": changed(np.s_[:, 77])(reference),
    }
    for stage in diff(ulpscope, dict.fromkeys(ports, reference), ports)["stages"]:
        assert kinds(stage) == [stage["name"]]


def test_errors_with_no_structure_show_no_pattern(ulpscope):
    shapes = [(5,), (3, 4), (64,), (8, 8), (5000,), TOKENS, IMAGE, (300, 3)]
    reference, port = {}, {}
    for seed in range(240):
        shape, size = shapes[seed % len(shapes)], [1e-5, 1e-3, 0.05, 1][seed // 60]
        reference[f"t{seed}"] = gaussian(*shape, seed=seed)
        port[f"t{seed}"] = reference[f"t{seed}"] + size * gaussian(*shape, seed=1000 + seed)
    stages = diff(ulpscope, reference, port)["stages"]
    assert {stage["name"]: stage["causes"] for stage in stages if stage["causes"]} == {}
