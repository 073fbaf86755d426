"""What the specifications allow a shader that this adapter does not need, and forbid that it allows."""

import numpy as np
import pytest
from support.onnx_models import model, node
from support.shaders import CHECK, NEGATE, RUN, STORAGE, VECTORS, write

pytestmark = pytest.mark.usefixtures("webgpu")

DOMAINS = dict.fromkeys(["asin", "acos", "atanh"], (-0.99, 0.99)) | {"acosh": (1, 9), "log": (0.01, 9), "tan": (-1, 1)}
FUNCTIONS = [*DOMAINS, "atan", "sinh", "cosh", "asinh", "tanh", "sin", "cos", "exp"]


def write_function(ulpscope, name, expression, declarations=STORAGE):
    x = np.random.default_rng(0).uniform(*DOMAINS.get(name, (-3, 3)), 4096).astype(np.float32)
    write(ulpscope, f"y[i] = {expression};", declarations, grid="[64]", size="64", x=x)
    graph = model([node(name.title(), ["x"], ["y"])], ["y"], {"x": x})
    (ulpscope.folder / "model.onnx").write_bytes(graph.SerializeToString())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_built_in_function_passes_and_a_small_gain_on_it_does_not(ulpscope, name):
    write_function(ulpscope, name, f"{name}(x[i])")
    assert ulpscope.json(*CHECK)["verdict"] == "rounding"
    write_function(ulpscope, name, f"1.004 * {name}(x[i])")
    assert ulpscope.json(*CHECK, status=1)["verdict"] == "differs"


def test_a_function_of_the_shaders_own_gets_no_allowance(ulpscope):
    own = f"{STORAGE} fn sinh(v: f32) -> f32 {{ return (exp(v) - exp(-v)) * 0.5 + 3e-6 * cos(90 * v); }}"
    write_function(ulpscope, "sinh", "sinh(x[i])", own)
    assert ulpscope.json(*CHECK, status=1)["verdict"] == "differs"


def test_a_dump_gets_the_allowance_only_if_its_precision_says_so(ulpscope):
    write_function(ulpscope, "atan", "atan(x[i])")
    ulpscope(*RUN)
    check = ("check", "model.onnx", "y.npy", "--input", "x=x.npy", "--precision")
    assert ulpscope.json(*check, "f32", status=1)["verdict"] == "differs"
    assert ulpscope.json(*check, "f32,functions=wgsl")["verdict"] == "rounding"


EXTRA = [f"e{k}" for k in range(7)]
BEYOND = {
    "maxComputeInvocationsPerWorkgroup = 512": {"body": NEGATE, "size": "32, 16", "grid": "[1]"},
    "maxComputeWorkgroupSizeZ = 128": {"body": NEGATE, "size": "1, 1, 128", "grid": "[10]"},
    "maxComputeWorkgroupStorageSize = 20000": {
        "body": "if i < 10 { tile[i] = x[i]; y[i] = -tile[i]; }",
        "declarations": f"{STORAGE} var<workgroup> tile: array<f32, 5000>;",
    },
    "maxBindGroups = 5": {"body": NEGATE, "declarations": STORAGE.replace("(0) @binding(1)", "(4) @binding(1)")},
    "maxStorageBuffersPerShaderStage = 9": {
        "body": f"if i < 10 {{ y[i] = -x[i] * {' * '.join(EXTRA)}; }}",
        "declarations": STORAGE + "".join(f"@group(1) @binding({k}) var<storage> e{k}: f32;" for k in range(7)),
        "keys": f'args = ["x", "y"{", [{ f32 = 1 }]" * 7}]',
    },
    "minStorageBufferOffsetAlignment = 64": {
        "body": "if i < 10 { y[i] = -x[i] + z[0]; }",
        "declarations": f"{STORAGE} @group(0) @binding(2) var<storage> z: array<f32>;",
        "buffers": f'{VECTORS}\nz = {{ format = "f32", shape = [32], role = "scratch", fill = 0 }}',
        "keys": 'args = ["x", "y", { buffer = "z", offset = 16 }]',
    },
}


@pytest.mark.parametrize("limit", BEYOND)
def test_a_pass_beyond_a_default_limit_is_undecided_until_the_host_asks_for_it(ulpscope, limit):
    write(ulpscope, **BEYOND[limit])
    assert limit in " ".join(ulpscope.json(*CHECK, status=3)["notes"])
    with (ulpscope.folder / "launch.toml").open("a") as launch:
        launch.write(f"[required_limits]\n{limit}\n")
    assert ulpscope.json(*CHECK)["verdict"] == "identical"


def test_an_unknown_limit_is_refused(ulpscope):
    write(ulpscope, NEGATE, keys='args = ["x", "y"]\n[required_limits]\nmaxThreads = 4')
    assert '"maxThreads" is not a limit' in ulpscope.error(*CHECK)


@pytest.mark.parametrize(
    "members", ["n: f32, {} inner: Inner", "n: f32, {} inner: array<Inner, 1>", "{} inner: Inner, n: f32"]
)
def test_a_nested_align_is_not_passed_over(ulpscope, members):
    def write_with(attribute, argument):
        declarations = f"""{STORAGE} struct Inner {{ @align(16) a: f32 }} struct Outer {{ {members.format(attribute)} }}
        @group(0) @binding(2) var<storage> p: array<Outer, 2>;"""
        buffers = f'{VECTORS}\nones = {{ format = "f32", shape = [16], role = "scratch", fill = 1 }}'
        write(ulpscope, "if i < 10 { y[i] = -x[i] * p[1].n; }", declarations, buffers, f'args = ["x", "y", {argument}]')

    remedy = "Write @align(16) on Outer.inner"
    numbers = f"[{'{ f32 = 1 }, ' * 4}]"
    write_with("", '"ones"')
    assert remedy in ulpscope.error(*CHECK)
    write_with("", numbers)
    assert remedy in " ".join(ulpscope.json(*CHECK, status=3)["notes"])
    for argument in ('"ones"', numbers):
        write_with("@align(16)", argument)
        assert ulpscope.json(*CHECK)["verdict"] == "identical"
