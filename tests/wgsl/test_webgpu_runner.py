"""Hand-written WGSL through launch files: bindings, textures, and all that WebGPU would let pass in silence."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support.onnx_models import model, node
from support.shaders import CHECK, NEGATE, RUN, STORAGE, VECTORS, X, write

pytestmark = pytest.mark.usefixtures("webgpu")


def run(ulpscope, *arguments, **keywords):
    write(ulpscope, *arguments, **keywords)
    result = ulpscope(*RUN)
    assert result.stderr == ""
    assert "out of bounds" not in result.stdout
    assert "could not check" not in result.stdout
    return np.load(ulpscope.folder / "y.npy")


def test_the_adapter_is_printed_and_can_be_chosen(ulpscope):
    write(ulpscope, NEGATE)
    assert "ran the kernels on llvmpipe" in ulpscope(*CHECK, "--device", "cpu").stdout
    assert "ran the kernels on llvmpipe" in ulpscope(*RUN, "--device", "LLVMpipe").stdout
    assert "llvmpipe" in ulpscope.error(*RUN, "--device", "abacus")


def test_numbers_are_laid_out_as_the_shader_declares_them(ulpscope):
    declarations = f"""enable f16; {STORAGE}
    const PAIRS = 1 << 1;
    alias Pair = vec2<i32>;
    struct Inner {{ a: f16, @align(16) b: array<Pair, PAIRS>, }}
    struct Outer {{ n: u32, v: vec3f, @size(8) w: f32, m: mat2x2f, inner: Inner }}
    @group(1) @binding(5) var<storage> p: Outer;"""
    values = "f32(p.n), p.v.x, p.v.z, p.w, p.m[0].y, p.m[1].x, f32(p.inner.a), f32(p.inner.b[0].y), f32(p.inner.b[1].y)"
    formats = ["u32", *["f32"] * 8, "f16", *["i32"] * 4]
    numbers = ", ".join(f"{{ {name} = {i} }}" for i, name in enumerate(formats, 1))
    body = f"var values = array({values}, x[0]); if i < 10 {{ y[i] = values[i]; }}"
    for keys in (f'args = ["x", "y", {numbers}]', f'bindings = {{ p = [{numbers}], y = "y", x = "x" }}'):
        assert run(ulpscope, body, declarations, keys=keys).tolist() == [1, 2, 4, 5, 7, 8, 10, 12, 14, 1]


def test_overrides(ulpscope):
    declarations = f"{STORAGE} override lanes = 1u; @id(7) override gain: f32; override negates = false;"
    keys = 'args = ["x", "y"]\noverrides = { lanes = "n / 2", gain = 0.5, negates = true }'
    body = "y[i] = gain * select(x[i], -x[i], negates);"
    assert run(ulpscope, body, declarations, keys=keys, grid="[2]", size="lanes").tolist() == (-X / 2).tolist()


def test_subgroups_and_atomics_on_memory_that_starts_as_zeros(ulpscope):
    declarations = "enable subgroups;" + STORAGE.replace("y: array<f32>", "y: array<atomic<u32>>")
    buffers = VECTORS.replace('y = { format = "f32"', 'y = { format = "u32"')
    body = "atomicAdd(&y[0], u32(subgroupBroadcast(x[i], 0u)));"
    assert run(ulpscope, body, declarations, buffers, grid="[2]").tolist() == [4 * 1 + 4 * 5, *[0] * 9]


def test_a_sum_onto_zeros_counts_as_written(ulpscope):
    assert run(ulpscope, "if i < 10 { y[i] += x[i] - 1.0; }").tolist() == (X - 1).tolist()


@pytest.mark.parametrize(
    ("texture", "name", "dtype", "channels", "sampled"),
    [
        ("rgba8unorm", "u8", np.uint8, 3, "f32"),
        ("rgba8snorm", "i8", np.int8, 4, "f32"),
        ("rgba16float", "f16", np.float16, 4, "f32"),
        ("r32float", "f32", np.float32, 1, "f32"),
        ("rg32sint", "i32", np.int32, 2, "i32"),
        ("rgba16uint", "u16", np.uint16, 4, "u32"),
    ],
)
def test_textures(ulpscope, texture, name, dtype, channels, sampled):
    x = np.arange(15 * channels, dtype=dtype).reshape(3, 5, channels)
    buffers = "\n".join(
        f'{key} = {{ format = "{name}", shape = [{shape}, {channels}], role = "{role}", texture = "{texture}" }}'
        for key, shape, role in (("x", '"H", "W"', "input"), ("y", '"W", "H"', "output"))
    )
    declarations = f"""@group(0) @binding(0) var x: texture_2d<{sampled}>;
    @group(0) @binding(1) var y: texture_storage_2d<{texture}, write>;"""
    body = "textureStore(y, id.yx, textureLoad(x, id.xy, 0));"
    y = run(ulpscope, body, declarations, buffers, grid='["W", "H"]', size="1", x=x)
    np.testing.assert_array_equal(y, x.transpose(1, 0, 2))


@pytest.mark.parametrize(("address", "before"), [("clamp-to-edge", 1), ("repeat", 8)])
def test_samplers(ulpscope, address, before):
    declarations = STORAGE.replace("var<storage> x: array<f32>", "var x: texture_2d<f32>")
    declarations += "@group(0) @binding(2) var s: sampler;"
    buffers = """x = { format = "f16", shape = [1, 8], role = "input", texture = "r16float" }
    y = { format = "f32", shape = [8], role = "output" }"""
    keys = f'args = ["x", "y", {{ sampler = "linear", address = "{address}" }}]'
    body = "y[i] = textureSampleLevel(x, s, vec2f(f32(i) / 8.0, 0.5), 0.0).r;"
    y = run(ulpscope, body, declarations, buffers, keys, grid="[2]", x=X[None, :8])
    assert y.tolist() == [(before + 1) / 2, *(X[:7] + 0.5)]


@pytest.mark.parametrize(("body", "grid", "words"), [(NEGATE, "[2]", "2 of the 10"), ("", "[3]", "10 of the 10")])
def test_an_unwritten_output_is_a_fault_even_where_zero_is_right(ulpscope, body, grid, words):
    write(ulpscope, body, grid=grid, x=np.zeros_like(X))
    fault = ulpscope.json(*CHECK, "--junit", "junit.xml", status=1)["fault"]
    assert fault["kind"] == "unwritten_output"
    assert words in fault["detail"]
    assert words in (ulpscope.folder / "junit.xml").read_text()
    ulpscope(*RUN, status=1)
    assert not (ulpscope.folder / "y.npy").exists()


@pytest.mark.parametrize(("groups", "status"), [(3, 0), (2, 1)])
def test_a_reused_buffer_that_is_left_stale_differs(ulpscope, groups, status):
    nodes = [node("Neg", [source], [result]) for source, result in ("xa", "ab", "by")]
    ping = '\nping = { format = "f32", shape = ["n"], role = "scratch" }'
    passes = f"""args = ["x", "ping"]\nstages = {{ a = "ping" }}
    [[pass]]\nsource = "shader.wgsl"\nentry = "main"\ngrid = [3]\nargs = ["ping", "y"]\nstages = {{ b = "y" }}
    [[pass]]\nsource = "shader.wgsl"\nentry = "main"\ngrid = [{groups}]\nargs = ["x", "y"]"""
    write(ulpscope, NEGATE, buffers=VECTORS + ping, keys=passes)
    (ulpscope.folder / "model.onnx").write_bytes(model(nodes, ["y"], {"x": X}).SerializeToString())
    report = ulpscope.json(*CHECK, status=status)
    assert [stage["name"] for stage in report["stages"]] == ["a", "b", "y"]
    assert report["first_difference"] == ("y" if status else None)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y[i] = -x[min(i, 9u)];", 'a write out of bounds, .*index 11 of "y" at shader.wgsl:3'),
        ("if i < 10 { y[i] = -x[select(i, 12u, i == 9)]; }", 'read out of bounds, .*index 12 of "x" at shader.wgsl:3'),
        ("tile[i] = 0.0;" + NEGATE, 'index 11 of "tile"'),
    ],
)
def test_values_that_are_up_to_the_driver_never_pass(ulpscope, body, words):
    # With a last element of 0, the values are right whether the driver clamps the index or gives 0.
    write(ulpscope, body, STORAGE + "var<workgroup> tile: array<f32, 4>;", x=10 - X)
    report = ulpscope.json(*CHECK, status=3)
    assert any(re.search(words, note) for note in report["notes"]), report["notes"]
    assert "another device may give other values" in ulpscope(*CHECK, status=3).stdout
    assert re.search(words, ulpscope(*RUN).stdout)


@pytest.mark.parametrize(("between", "status"), [("workgroupBarrier();", 0), ("", 3)])
def test_a_race_that_this_adapter_happens_to_win_never_passes(ulpscope, between, status):
    body = f"if i == 0 {{ factor = -1.0; }} {between} if i < 40 {{ y[i] = factor * x[i]; }}"
    x = np.arange(1, 41, dtype=np.float32)
    write(ulpscope, body, STORAGE + "var<workgroup> factor: f32;", grid="[1]", size="64", x=x)
    report = ulpscope.json(*CHECK, "--device", "cpu", status=status)
    assert any(note.startswith("a race: element") for note in report["notes"]) == bool(status)


@pytest.mark.parametrize("between", ["workgroupBarrier();", ""])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("let i = id.x;", "let i = id.x; let quadrant = i / 4; /* This needs no atomics or subgroups. */"),
        ("@compute", "fn quadratic(v: f32) -> f32 { return v * v; } @compute"),
        ("@builtin(global_invocation_id) id: vec3u) {", "at: Place) { let id = at.id;"),
    ],
)
def test_a_race_is_found_whatever_the_names_and_parameters(ulpscope, between, old, new):
    place = "struct Place { @builtin(workgroup_id) group: vec3u, @builtin(global_invocation_id) id: vec3u }"
    body = f"if i == 0 {{ factor = -1.0; }} {between} if i < 40 {{ y[i] = factor * x[i]; }}"
    x = np.arange(1, 41, dtype=np.float32)
    write(ulpscope, body, f"{STORAGE} {place} var<workgroup> factor: f32;", grid="[1]", size="64", x=x)
    shader = ulpscope.folder / "shader.wgsl"
    shader.write_text(shader.read_text().replace(old, new))
    report = ulpscope.json(*CHECK, "--device", "cpu", status=0 if between else 3)
    assert any(note.startswith("a race: element") for note in report["notes"]) == (not between)


@pytest.mark.parametrize(("index", "status"), [("i % 4", 0), ("i", 3)])
def test_an_array_whose_length_calls_a_function_is_zeroed_and_guarded(ulpscope, index, status):
    declarations = f"{STORAGE} const N = 4u; var<workgroup> tile: array<f32, max(N, 2u)>;"
    body = f"let N = 99u; if i < 400 {{ y[i] = tile[i % 4] - x[i]; }} workgroupBarrier(); tile[{index}] = 1.0;"
    write(ulpscope, body, declarations, grid="[100]", x=np.arange(1, 401, dtype=np.float32))
    report = ulpscope.json(*CHECK, status=status)
    assert any('index 399 of "tile"' in note for note in report["notes"]) == bool(status)


@pytest.mark.parametrize(
    ("parameters", "index"),
    [
        ("@builtin(global_invocation_id) id: vec3u", "id.x"),
        ("@builtin(local_invocation_index) t: u32, @builtin(workgroup_id) group: vec3u,", "4 * group.x + t"),
        ("at: Place", "4 * at.group.x + at.t"),
    ],
)
def test_each_workgroup_starts_with_its_memory_as_zeros(ulpscope, parameters, index):
    declarations = f"""{STORAGE}
        struct Place {{ @builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) t: u32 }}
        struct State {{ counts: array<atomic<u32>, 4>, seen: array<bool, 4> }}
        var<workgroup> sums: array<array<vec2f, 3>, 9>;
        var<workgroup> state: State;"""
    body = """sums[i % 4 + 5][2].y += x[i];
        y[i] = sums[i % 4 + 5][2].y + f32(atomicAdd(&state.counts[i % 4], 1u)) + f32(state.seen[i % 4]);
        state.seen[i % 4] = true;"""
    x = np.arange(1, 401, dtype=np.float32)
    write(ulpscope, body, declarations, grid="[100]", x=x)
    shader = ulpscope.folder / "shader.wgsl"
    usual = "@builtin(global_invocation_id) id: vec3u) { let i = id.x;"
    shader.write_text(shader.read_text().replace(usual, f"{parameters}) {{ let i = {index};"))
    assert "could not check" not in ulpscope(*RUN).stdout
    assert np.load(ulpscope.folder / "y.npy").tolist() == x.tolist()


def test_a_shader_that_cannot_be_audited_never_passes(ulpscope):
    """The audited copy declares a function of this name too, so it does not compile."""
    write(ulpscope, NEGATE, STORAGE + "fn ulpscope_leave() {}")
    report = ulpscope.json(*CHECK, status=3)
    assert [stage["verdict"] for stage in report["stages"]] == ["identical"]
    assert any("could not check the bounds" in note for note in report["notes"])


def test_a_stray_read_that_is_thrown_away_is_harmless(ulpscope):
    write(ulpscope, "let value = -x[i]; if i < 10 { y[i] = value; }")
    assert ulpscope.json(*CHECK)["verdict"] == "identical"


def test_a_local_name_hides_a_binding(ulpscope):
    body = "let own = x[min(i, 9u)]; { var x = array<f32, 12>(); x[i] = own; if i < 10 { y[i] = -x[i]; } }"
    assert run(ulpscope, body).tolist() == (-X).tolist()


@pytest.mark.parametrize("rounds", [60_000, 70_000])
def test_a_loop_that_the_driver_cuts_short_gives_no_result(ulpscope, rounds):
    write(
        ulpscope, f"var sum = 0.0; for (var k = 0.0; k < {rounds} * x[0]; k += 1) {{ sum += x[0]; }} y[i % 10] = sum;"
    )
    result = ulpscope(*RUN, status=None)
    if result.returncode == 0:
        assert np.load(ulpscope.folder / "y.npy").tolist() == [rounds] * 10
    else:
        assert rounds > 65_535
        assert "65,535 iterations" in result.stderr


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"body": "\n\ny[i] = x[i]\ny[0] = 1.0;"}, ["shader.wgsl:6", "expected"]),
        ({"body": "/* a\ncomment */ y[i] = z;"}, ["shader.wgsl:4", "z"]),
        ({"body": "\ny[i] = i;"}, ["shader.wgsl:4"]),
        ({"body": "\nx[i] = 1.0;"}, ["shader.wgsl:4"]),
        ({"body": "\ny[i] = f32(f16(x[i]));"}, ["shader.wgsl:4", "f16"]),
        ({"keys": 'args = ["x", "y", "x"]'}, ["line 5", "3 args", "x, y"]),
        ({"keys": 'bindings = { y = "y" }'}, ['"x" (shader.wgsl:1)', "missing"]),
        ({"keys": 'bindings = { x = "x", y = "y", z = "y" }'}, ['no binding "z"']),
        ({"keys": 'args = ["y", "y"]'}, ["line 5", "usage"]),
        ({"keys": 'args = ["y", { f32 = 1 }]'}, ["not numbers"]),
        ({"keys": 'args = [{ u32 = 1 }, "y"]'}, ["is f32, but is given u32"]),
        ({"keys": 'args = ["x", "y"]\noverrides = { lanes = 2 }'}, ['no override "lanes"']),
        ({"keys": 'args = ["x", "y"]\nblock = [8]'}, ["@workgroup_size, [4, 1, 1]"]),
        ({"declarations": STORAGE.replace("y: array<f32>", "y: array<f32, 11>")}, ["44 bytes"]),
        ({"buffers": VECTORS.replace('["n"]', '[1, 10], texture = "r32float"')}, ['"x" is a texture']),
        ({"buffers": VECTORS.replace('["n"]', '[1, 10], texture = "r16float"')}, ["stores f16, not f32"]),
        ({"grid": "[3, 1, 1]", "size": "64, 64"}, ["4096 invocations"]),
        ({"grid": "[70000]"}, ["70000 workgroups"]),
        ({"declarations": STORAGE + "var<workgroup> w: array<vec3f, 20000>;", "body": "y[i] = w[i].x;"}, ["320000"]),
        ({"buffers": VECTORS.replace('["n"], role = "output"', '[40_000_000], role = "output"')}, ["binds at most"]),
        (
            {"buffers": VECTORS + '\nt = { format = "u8", shape = [1, 70000], role = "scratch", texture = "r8unorm" }'},
            ["70000 texels"],
        ),
    ],
)
def test_mistakes_and_limits_are_named_before_the_run(ulpscope, changes, words):
    write(ulpscope, **{"body": NEGATE} | changes)
    message = ulpscope.error(*RUN, "--device", "cpu")
    assert all(word in message for word in words), message


def test_a_shader_as_windows_saves_it(ulpscope):
    write(ulpscope, NEGATE)
    path = ulpscope.folder / "shader.wgsl"
    path.write_bytes(b"\xef\xbb\xbf// 3\xd73\r\n" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert ulpscope.json(*CHECK)["verdict"] == "identical"


def test_a_missing_driver_is_named(ulpscope):
    write(ulpscope, NEGATE)
    assert "mesa-vulkan-drivers" in ulpscope(*RUN, env=os.environ | {"VK_ICD_FILENAMES": "none"}, status=2).stderr


def worker_of(process):
    """Waits until the process has started one."""
    while process.poll() is None:
        if children := Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            return int(children[0])
        time.sleep(0.01)
    return pytest.fail(process.stderr.read())


@pytest.mark.parametrize(("target", "printed"), [("worker", "WebGPU crashed"), ("python", "KeyboardInterrupt")])
def test_python_outlives_a_crash_and_can_interrupt_a_run(ulpscope, target, printed):
    body = "var s = 0.0; for (var k = 0; k < 60000; k++) { s = sin(s + x[0]); } y[i % 10] = s;"
    write(ulpscope, body, grid="[60000, 60000]")
    # A background job starts with SIGINT ignored, and Python then installs no handler.
    script = """import signal, ulpscope
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    ulpscope.run("launch.toml", "x.npy", device="cpu")
except BaseException as error:
    print(repr(error))"""
    options = {"cwd": ulpscope.folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **options) as process:
        try:
            worker = worker_of(process)
            os.kill(*((worker, signal.SIGABRT) if target == "worker" else (process.pid, signal.SIGINT)))
            assert printed in process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert process.returncode == 0
    assert not Path(f"/proc/{worker}").exists()
