"""What the package has promised. A release may add names and optional keywords here, and may change nothing."""

import dataclasses
import inspect
import pkgutil
import typing

import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
optional_module("ulpscope.torch")
optional_module("ulpscope.triton")

FUNCTIONS = {
    "assert_close": "actual, expected, *, allow_subclasses=True, rtol=None, atol=None, equal_nan=False, "
    "check_device=True, check_dtype=True, check_layout=True, check_stride=False, msg=None",
    "assert_kernel": "kernel, reference, inputs, *, precision=None, backward=False, **options",
    "assert_matches": "port_output, reference_fn, inputs, precision=None, **options",
    "check": "model, port, inputs=None, *, precision=None, **options",
    "check_cases": "model, cases, *, precision=None, **options",
    "check_kernel": "kernel, reference, inputs, *, precision=None, backward=False, **options",
    "decode": "codes, format",
    "diff": "reference, port, **options",
    "encode": "values, format, *, rounding='nearest_even', saturate=False",
    "fma": "a, b, c, format='f32', *, flush_to_zero=False",
    "get_include": "",
    "load": "source",
    "mma": "a, b, c=None, *, unit, format=None, result=None, scale_a=None, scale_b=None",
    "ordered_matmul": "a, b, c=None, *, format='f32', order='sequential', fused=True, flush_to_zero=False",
    "ordered_sum": "terms, format='f32', order='sequential', *, axis=-1, flush_to_zero=False",
    "pack": "values, layout, *, pad=False, scale=None, dtype=None",
    "plan": "model, inputs=None, *, precision, max_error=None, output=None, **options",
    "round_to": "values, format, *, rounding='nearest_even', saturate=False",
    "run": "model, inputs=None, *, precision=None, stages=None, **options",
    "save": "path, tensors, *, dtype=None, compress=False",
    "torch.export": "model, inputs, path",
    "torch.record": "model, path=None, *, baseline=None, gradients=False",
    "triton.on_cpu": "unit='hopper', *, config=0, waive=(), step_limit=None",
    "unpack": "packed, layout, shape=None",
}
CLASSES = {"Cause", "Error", "KernelFault", "Note", "Plan", "Report", "Stage", "torch.Recording"}

MODEL_OPTIONS = "threads set device capture_mma"
DIFF_OPTIONS = (
    "threads exact rtol atol ulp probabilities logits max_probability_error baseline limits only ignore allow_missing "
    "map save_map save_limits html junit hashes"
)
KERNEL_OPTIONS = "supports keep overwrites non_finite budget seed case shrink no_causes threads html junit"
CHECK_OPTIONS = f"{MODEL_OPTIONS} {DIFF_OPTIONS} weights reproducer no_causes port_inputs port_set"


def exported(name):
    return pkgutil.resolve_name(f"ulpscope:{name}")


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_nothing_else_is_exported():
    names = {*us.__all__, *(f"{part}.{name}" for part in ("torch", "triton") for name in getattr(us, part).__all__)}
    assert names == FUNCTIONS.keys() | CLASSES
    assert public(dir(us)) == set(us.__all__)
    assert public(module.name for module in pkgutil.iter_modules(us.__path__)) == {"torch", "triton"}
    assert all(exported(name).__doc__ for name in names)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_signature_is_kept(name):
    parameters = inspect.signature(exported(name)).parameters.values()
    bare = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
    assert str(bare) == f"({FUNCTIONS[name]})"


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("check_kernel", KERNEL_OPTIONS),
        ("assert_kernel", KERNEL_OPTIONS),
        ("run", MODEL_OPTIONS),
        ("diff", DIFF_OPTIONS),
        ("check", CHECK_OPTIONS),
        ("assert_matches", CHECK_OPTIONS),
    ],
)
def test_the_keywords_are_kept(name, keywords):
    (options,) = typing.get_args(exported(name).__annotations__["options"])
    assert options.__optional_keys__ >= set(keywords.split())


def test_the_attributes_of_results_are_kept():
    report = us.diff([1.0], [1.0])
    assert public(dir(report)) == {"verdict", "passed", "first_difference", "stages", "fault", "to_dict", "to_html"}
    stage = "name port_name verdict shape max_error mean_error relative_rms causes"
    assert public(dir(report.stages[0])) == set(stage.split())
    assert [field.name for field in dataclasses.fields(us.Cause)] == ["kind", "detail", "evidence"]
    assert public(dir(us.torch.record(optional_module("torch").nn.ReLU()))) == {"stages", "baseline", "close"}


def test_the_exceptions_keep_their_bases():
    bases = [kind.__base__ for kind in (us.Error, us.KernelFault, us.Note)]
    assert bases == [ValueError, RuntimeError, UserWarning]
