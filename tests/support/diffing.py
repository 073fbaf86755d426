"""Compares arrays through `ulpscope diff`."""

import json

import ml_dtypes
import numpy as np

STATUS = {"identical": 0, "rounding": 0, "within_tolerance": 0, "differs": 1, "undecided": 3}


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def rounded(values, precision):
    """On the grid of a format, and widened to f32 as dumps usually are."""
    dtype = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "e4m3": ml_dtypes.float8_e4m3fn}
    return np.asarray(values).astype(dtype[precision]).astype(np.float32)


def save(ulpscope, name, tensors):
    """Writes a dict as an npz, which keeps its order, or one array as an npy."""
    if isinstance(tensors, dict):
        np.savez(ulpscope.folder / name, **tensors)
        return f"{name}.npz"
    np.save(ulpscope.folder / name, tensors)
    return f"{name}.npy"


def diff(ulpscope, reference, port, *options):
    """The JSON report, once the exit status is seen to agree with its verdict. A string names a file."""
    files = [
        side if isinstance(side, str) else save(ulpscope, name, side)
        for name, side in (("reference", reference), ("port", port))
    ]
    result = ulpscope("diff", *files, *options, "--json", status=None)
    assert result.returncode != 2, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == STATUS[report["verdict"]]
    return report


def diff_stage(ulpscope, reference, port, *options):
    (stage,) = diff(ulpscope, reference, port, *options)["stages"]
    return stage


def kinds(stage):
    return [cause["kind"] for cause in stage["causes"]]
