"""The launch file, through small CUDA kernels whose results NumPy can give."""

import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from support.tensor_files import assert_same

# y[i] = x[i] * factor + y[i] for i < count, where the last two come in a struct { u16 count; f32 factor; }.
KERNEL = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry _ZN7kernels4axpyIfEEvPKT_PS1_5Sizes(.param .u64 x, .param .u64 y, .param .align 4 .b8 sizes[8]) {
  .reg .b64 %from, %to, %offset;
  .reg .b32 %i, %block, %width, %count;
  .reg .f32 %x, %y, %factor;
  .reg .pred %beyond;
  mov.u32 %i, %tid.x;
  mov.u32 %block, %ctaid.x;
  mov.u32 %width, %ntid.x;
  mad.lo.u32 %i, %block, %width, %i;
  ld.param.u16 %count, [sizes];
  setp.ge.u32 %beyond, %i, %count;
  @%beyond ret;
  ld.param.f32 %factor, [sizes+4];
  ld.param.u64 %from, [x];
  ld.param.u64 %to, [y];
  mul.wide.u32 %offset, %i, 4;
  add.u64 %from, %from, %offset;
  add.u64 %to, %to, %offset;
  ld.global.f32 %x, [%from];
  ld.global.f32 %y, [%to];
  fma.rn.f32 %y, %x, %factor, %y;
  st.global.f32 [%to], %y;
  ret;
}
"""
LAUNCH = """version = 1
[sizes]
factor = 2
[buffers]
x = { format = "f32", shape = ["n"], role = "input" }
y = { format = "f32", shape = ["n"], role = "output", fill = 1 }
[[pass]]
source = "axpy.ptx"
entry = "axpy"
grid = ["ceil(n / 32)"]
block = [32]
args = ["x", "y", [{ u16 = "n" }, { f32 = "factor" }]]
"""
PASS = LAUNCH[LAUNCH.index("[[pass]]") :]
X = np.arange(70, dtype=np.float32)
INPUT = ["--input", "x=x.npy"]


@pytest.fixture
def launch(tmp_path):
    """Writes the launch file with each pair of texts replaced, and returns its name."""
    (tmp_path / "axpy.ptx").write_text(KERNEL)
    np.save(tmp_path / "x.npy", X)

    def write(*pairs, name="axpy.toml"):
        text = LAUNCH
        for old, new in zip(pairs[::2], pairs[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        (tmp_path / name).write_text(text)
        return name

    return write


@pytest.fixture
def run(ulpscope):
    def results(*arguments):
        ulpscope("run", *arguments, "-o", "out.npz")
        return dict(np.load(ulpscope.folder / "out.npz"))

    return results


def test_sizes_follow_the_inputs_and_the_settings(launch, run):
    assert_same(run(launch(), *INPUT)["y"], 2 * X + 1)
    assert_same(run(launch(), *INPUT, "--set", "factor=1/sqrt(16)")["y"], X / 4 + 1)


@pytest.mark.parametrize("entry", ["kernels::axpy", "axpy<float>", "_ZN7kernels4axpyIfEEvPKT_PS1_5Sizes"])
def test_an_entry_is_named_as_in_its_source_or_by_its_symbol(launch, run, entry):
    assert_same(run(launch('"axpy"', f'"{entry}"'), *INPUT)["y"], 2 * X + 1)


def test_a_buffer_starts_as_a_file_or_as_a_copy(launch, run, tmp_path):
    (-X).tofile(tmp_path / "start.bin")
    assert_same(run(launch("fill = 1", 'file = "start.bin"'), *INPUT)["y"], X)
    assert_same(run(launch("fill = 1", 'copy_of = "x"'), *INPUT)["y"], 3 * X)


def test_an_input_with_a_file_may_be_left_out_or_replaced(launch, run, tmp_path):
    np.save(tmp_path / "other.npy", X[:5] + 1)
    name = launch('role = "input"', 'role = "input", file = "other.npy"')
    assert_same(run(name)["y"], 2 * X[:5] + 3)
    assert_same(run(name, *INPUT)["y"], 2 * X + 1)


def test_a_pointer_can_start_inside_its_buffer(launch, run):
    name = launch('["x", "y", [{ u16 = "n" }', '[{ buffer = "x", offset = 6 }, "y", [{ u16 = "n - 6" }')
    assert_same(run(name, *INPUT)["y"], np.r_[2 * X[6:] + 1, np.ones(6, np.float32)])


def test_a_stage_is_what_a_buffer_held_after_its_pass(launch, run):
    results = run(launch(PASS, PASS + 'stages = { half_way = "y" }\n' + PASS), *INPUT, "--stages", "all")
    assert_same(results["half_way"], 2 * X + 1)
    assert_same(results["y"], 4 * X + 1)


def test_paths_are_relative_to_the_launch_file(launch, run, tmp_path):
    (tmp_path / "sub").mkdir()
    assert_same(run(launch("axpy.ptx", "../axpy.ptx", name="sub/axpy.toml"), *INPUT)["y"], 2 * X + 1)


def test_an_input_is_rounded_to_its_buffer_aloud_and_never_overflows(launch, ulpscope, tmp_path):
    np.save(tmp_path / "x.npy", np.float64([0.1]))
    result = ulpscope("run", launch(), *INPUT, "-o", "y.npy")
    assert 'rounded "x" from f64' in result.stdout + result.stderr
    np.save(tmp_path / "x.npy", np.float64([1e300]))
    assert "which f32 cannot hold" in ulpscope.error("run", launch(), *INPUT, "-o", "y.npy")


def test_as_the_model_it_holds_a_port_to_its_bits(launch, ulpscope, tmp_path):
    np.save(tmp_path / "y.npy", 2 * X + 1)
    assert ulpscope.json("check", launch(), "y.npy", *INPUT)["verdict"] == "identical"
    np.save(tmp_path / "y.npy", np.nextafter(2 * X + 1, np.float32(0)))
    assert ulpscope.json("check", launch(), "y.npy", *INPUT, status=1)["first_difference"] == "y"
    assert ulpscope.json("check", launch(), "y.npy", *INPUT, "--ulp", 1)["verdict"] == "within_tolerance"
    assert "is a launch file" in ulpscope.error("check", launch(), "y.npy", *INPUT, "--precision", "f32")


def test_a_fault_is_a_difference_in_every_kind_of_report(launch, ulpscope, tmp_path):
    faulty = launch('{ u16 = "n" }', '{ u16 = "n + 1" }', name="faulty.toml")
    assert ulpscope.json("run", faulty, *INPUT, "-o", "y.npy", status=1)["fault"]["kind"] == "out_of_bounds"
    assert not (tmp_path / "y.npy").exists()

    (tmp_path / "limits.toml").write_text("kept")
    files = ["--html", "r.html", "--junit", "r.xml", "--save-limits", "limits.toml"]
    report = ulpscope.json("check", launch(), faulty, *INPUT, *files, status=1)
    assert (report["verdict"], report["first_difference"], report["stages"]) == ("differs", None, [])
    assert report["fault"]["kind"] == "out_of_bounds"
    assert ElementTree.parse(tmp_path / "r.xml").find(".//failure").get("message") == "out_of_bounds"
    assert "a kernel has a fault (out_of_bounds)" in (tmp_path / "r.html").read_text()
    assert (tmp_path / "limits.toml").read_text() == "kept"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "version"),
        ("[[pass]]", "[pass]", "start each pass with [[pass]]"),
        ("block = [32]", "blocks = [32]", '"blocks"'),
        ("block = [32]", "block = [32, 33]", "at most 1024 threads, not 1056"),
        ('"ceil(n / 32)"', '"n / 32"', "2.1875"),
        ('"ceil(n / 32)"', '"ceil(m / 32)"', '"m"'),
        ('"ceil(n / 32)"', "0", "line 10"),
        ('"output"', '"out"', '"out" is not a role'),
        ('"output"', '"stage"', 'no buffer has the role "output"'),
        ('["n"], role = "output"', '[1e6, 1e6], role = "output"', "line 6"),
        ('y = { format = "f32"', 'y = { format = "i4"', "Give the packed bytes as u8"),
        ("fill = 1", 'fill = 1, copy_of = "x"', "only one of file, fill and copy_of"),
        ("fill = 1", "fill = 1e39", "beyond the range of f32"),
        ("fill = 1", 'file = "absent.npy"', "absent.npy"),
        ('"x", "y", [', '"x", "z", [', '"z" is not under [buffers]'),
        ('"x", "y", [', '"x", "x", [', 'no pass has "y"'),
        ('"x", "y", [', '"y", [', "takes 3 arguments, not 2"),
        ('{ f32 = "factor" }', '{ f64 = "factor" }', "8 bytes, not 16"),
        ('{ u16 = "n" }', "70", "as in { i32 = 100 }"),
        ('{ u16 = "n" }', "{ u16 = 65536 }", "65535"),
        ('"axpy"', '"saxpy"', 'It has "kernels::axpy<float>"'),
        ("axpy.ptx", "absent.ptx", "absent.ptx"),
        ("axpy.ptx", "axpy.cubin", "is not a .ptx, .cu or .wgsl file"),
        ("block = [32]", 'block = [32]\nnvcc_flags = ["-O3"]', "is compiled already"),
        ("block = [32]", 'block = [32]\nstages = { x = "y" }', "has the name of a buffer"),
    ],
)
def test_a_mistake_is_named(launch, ulpscope, old, new, message):
    assert message in ulpscope.error("run", launch(old, new), *INPUT, "-o", "y.npy")


@pytest.mark.parametrize("flag", ["-ccbin=/bin/false", "--compiler-options=-v", "-DX=$(true)"])
def test_flags_that_would_let_nvcc_run_a_program_are_refused(launch, ulpscope, tmp_path, flag):
    (tmp_path / "axpy.cu").write_text("")
    name = launch("axpy.ptx", "axpy.cu", "block = [32]", f'block = [32]\nnvcc_flags = ["{flag}"]')
    assert flag in ulpscope.error("run", name, *INPUT, "-o", "y.npy")


def test_a_cu_without_nvcc_says_what_to_do(launch, ulpscope, tmp_path):
    (tmp_path / "axpy.cu").write_text("")
    result = ulpscope("run", launch("axpy.ptx", "axpy.cu"), *INPUT, "-o", "y.npy", env={"PATH": ""}, status=2)
    assert "nvcc -ptx" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "factr=1"], "unit, step_limit"),
        (["--device", "tpu"], "Use cpu or cuda"),
        (["--precision", "f16"], "take no --precision"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(launch, ulpscope, options, message):
    assert message in ulpscope.error("run", launch(), *INPUT, *options, "-o", "y.npy")
