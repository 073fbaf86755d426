"""Unmodified CUDA programs under `ulpscope exec`."""

import functools
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import ulpscope as library
from support.harness import REPOSITORY

PROGRAMS = Path(__file__).with_name("programs")
SMALL = (
    "__global__ void set(int* x) { *x = 3; }\n"
    "int main() { int* x; cudaMallocManaged(&x, 4); set<<<1, 1>>>(x); return *x; }"
)


@pytest.fixture(scope="module")
def program(nvcc, tmp_path_factory):
    @functools.cache
    def compile_once(name, target):
        path = tmp_path_factory.mktemp("with a space") / name
        flags = ["-gencode", f"arch=compute_{target},code=compute_{target}", "-cudart", "shared", "-lineinfo"]
        flags += [f"-I{REPOSITORY / 'include'}", "-lcublas", "-lcuda"]
        subprocess.run(["nvcc", *flags, PROGRAMS / f"{name}.cu", "-o", path], check=True)
        return path

    return compile_once


@pytest.fixture
def scene(ulpscope, program):
    return lambda name, *options, status=0: ulpscope(
        "exec", *options, "--", program("runtime_calls", "90"), name, status=status
    )


def exec_json(ulpscope, *arguments, status):
    return json.loads(ulpscope("exec", "--json", *arguments, status=status).stdout)


def line_of(name, words):
    (number,) = [i + 1 for i, line in enumerate((PROGRAMS / name).read_text().splitlines()) if words in line]
    return f"{name}:{number}"


@pytest.mark.parametrize(("name", "printed"), [("memory", "flag 7\nflag 8\n"), ("launches", ""), ("blas", "")])
def test_calls_that_succeed(scene, name, printed):
    assert scene(name).stdout == printed


def test_errors_are_the_programs_to_handle_and_its_status_is_its_own(scene):
    result = scene("errors", status=42)
    assert result.stdout == "cudaErrorInvalidConfiguration\n"
    for words in ("at most 1024 threads", "cudaFuncSetAttribute", "do not fit", "freed twice", "launched no kernel"):
        assert words in result.stderr
    assert "of its calls returned an error; the program failed with status 42" in result.stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "9.0 132 232448 2048 1"),
        (["--unit", "ada"], "8.9 142 101376 1536 0"),
        (["--unit", "turing"], "7.5 40 65536 1024 0"),
    ],
)
def test_the_unit_sets_the_properties(ulpscope, program, options, expected):
    assert ulpscope("exec", *options, "--", program("properties", "90")).stdout == expected + "\n"


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("overrun", "out_of_bounds", "at byte 8 of allocation 1 of cudaMalloc, which has 8 bytes"),
        ("host_pointer", "out_of_bounds", "a pointer to the host's memory"),
        ("freed", "out_of_bounds", "allocation 1 of cudaMalloc, which has been freed"),
        ("unwritten", "unwritten_read", "The host then reads such a value"),
        ("plain_grid_sync", "trap", "rotate_blocks"),
        ("spin", "step_limit", "raise the step limit"),
    ],
)
def test_faults(ulpscope, program, name, kind, words):
    fault = exec_json(ulpscope, "--", program("runtime_calls", "90"), name, status=1)["fault"]
    assert fault["kind"] == kind
    assert words in fault["detail"]


def test_a_fault_counts_even_if_a_script_ignores_it(ulpscope, program):
    result = ulpscope("exec", "--", "sh", "-c", '"$0" overrun --json; true', program("runtime_calls", "90"), status=1)
    assert line_of("runtime_calls.cu", "x[i] *=") in result.stderr
    assert result.stdout == ""


def test_a_waiver_is_for_one_kind_and_one_line(scene):
    line = line_of("runtime_calls.cu", "x[i] *=")
    assert f"waiving out_of_bounds@{line}" in scene("overrun", "--waive", f"out_of_bounds@{line}").stderr
    scene("overrun", "--waive", f"race@{line}", "--waive", "out_of_bounds@runtime_calls.cu:1", status=1)
    assert "cannot be waived" in scene("overrun", "--waive", f"barrier@{line}", status=2).stderr


def test_a_call_that_is_not_provided(scene):
    message = scene("graph", status=2).stderr
    assert "cudaStreamBeginCapture" in message
    assert "docs/exec.md" in message


def test_dumps_read_the_devices_memory(scene, tmp_path, monkeypatch):
    monkeypatch.setenv("ULPSCOPE_DUMP", "port.ulpdump")
    scene("dump")
    assert library.load(tmp_path / "port.ulpdump")["x"].tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("flags", "unit", "status", "words"),
    [
        ("-cudart shared", [], 3, "with the turing unit"),
        (
            "-cudart shared -arch=sm_80 --compress-mode=speed --default-stream per-thread",
            ["--unit", "hopper"],
            3,
            "no fault",
        ),
        ("-cudart shared -arch=sm_90 -rdc=true --compress-mode=none", [], 3, "with the hopper unit"),
        ("-arch=sm_90", [], 2, "-cudart shared"),
        ("-cudart shared -gencode arch=compute_90,code=sm_90", [], 2, "-arch=sm_90a"),
        ("-cudart shared -arch=sm_90", ["--unit", "ampere"], 2, "-arch=sm_80"),
    ],
)
def test_ways_to_build_a_program(ulpscope, nvcc, tmp_path, flags, unit, status, words):
    (tmp_path / "small.cu").write_text(SMALL)
    subprocess.run(["nvcc", *flags.split(), "small.cu", "-o", "small"], cwd=tmp_path, check=True)
    assert words in ulpscope("exec", *unit, "--", "./small", status=status).stderr


def test_a_reset_gives_variables_their_initial_values(ulpscope, nvcc, tmp_path):
    (tmp_path / "reset.cu").write_text("""__device__ int count = 10;
        __global__ void add() { ++count; }
        int main() {
          add<<<1, 1>>>();
          cudaDeviceReset();
          add<<<1, 1>>>();
          int result = 0;
          cudaMemcpyFromSymbol(&result, count, sizeof result);
          return result;
        }""")
    subprocess.run(
        ["nvcc", "-arch=compute_80", "-cudart", "shared", "reset.cu", "-o", "reset"], cwd=tmp_path, check=True
    )
    ulpscope("exec", "--", "./reset", status=11)


def test_programs_that_are_not_cuda(ulpscope):
    assert "No such file" in ulpscope.error("exec", "--", "./absent")
    assert "not one of NVIDIA's" in ulpscope.error("exec", "--unit", "cdna3", "--", "true")
    assert exec_json(ulpscope, "--", "sh", "-c", "echo text; exit 5", status=5) == {
        "schema": 1,
        "status": 5,
        "launches": 0,
        "refused_calls": 0,
    }
    assert "(Segmentation fault)" in ulpscope("exec", "--", "sh", "-c", "kill -SEGV $$", status=139).stderr


def test_a_copy_of_unwritten_bytes_to_the_host_is_mentioned(ulpscope, nvcc, tmp_path):
    (tmp_path / "short.cu").write_text(
        "__global__ void set(int* x) { *x = 3; }\n"
        "int main() { int *x, y[4]; cudaMalloc(&x, 16); set<<<1, 1>>>(x); cudaMemcpy(y, x, 16, cudaMemcpyDefault); }"
    )
    subprocess.run(["nvcc", "-arch=sm_90", "-cudart", "shared", "short.cu", "-o", "short"], cwd=tmp_path, check=True)
    assert "nothing has written 12 of the 16 bytes" in ulpscope("exec", "--", tmp_path / "short").stderr


def test_small_formats_have_the_bits_of_nvidias_host_code(ulpscope, program):
    assert "blackwell" in ulpscope("exec", "--", program("small_formats", "100a")).stderr


@pytest.fixture
def hopper_gemm(ulpscope, program, tmp_path):
    random = np.random.default_rng(0)
    a, b = (random.standard_normal((rows, 312)).astype(np.float16) for rows in (120, 64))
    a.tofile(tmp_path / "a.bin")
    b.tofile(tmp_path / "b.bin")
    return (
        a,
        b,
        lambda omitted, status: exec_json(ulpscope, "--", program("hopper_gemm", "90a"), omitted, status=status),
    )


def test_a_pipelined_gemm_has_the_bits_of_the_unit(hopper_gemm, tmp_path):
    a, b, run = hopper_gemm
    run("nothing", 0)
    d = np.fromfile(tmp_path / "d.bin", np.float32).reshape(120, 64)
    np.testing.assert_array_equal(d, library.mma(a, b.T, unit="hopper-wgmma"))


@pytest.mark.parametrize(
    ("omitted", "pattern"),
    [
        ("start_barrier", "may not have started"),
        ("load_wait", "reads .* in a race with the asynchronous copy|writes .* in a race with the wgmma"),
        ("slot_wait", "writes .* in a race with the asynchronous copy|arrivals at an mbarrier"),
        ("wgmma_fence", "no wgmma.fence before it"),
        ("group_wait", "writes .* in a race with the wgmma .* may still read it"),
        ("last_wait", "uses a result of the wgmma .* has not been waited for"),
        ("proxy_fence", "No fence.proxy.async lies between them"),
        ("store_barrier", "reads .* in a race with thread .* No barrier lies between them"),
        ("store_wait", "a copy that no thread waits for"),
        ("end_barrier", "may have exited"),
        ("half_the_bytes", "asynchronous copy|bytes"),
    ],
)
def test_each_step_that_is_left_out_is_named(hopper_gemm, omitted, pattern):
    detail = hopper_gemm[2](omitted, 1)["fault"]["detail"]
    assert re.search(pattern, detail), detail
    assert "hopper_gemm.cu:" in detail
