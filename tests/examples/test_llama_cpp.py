"""Real llama.cpp on a few layers of SmolLM2, through the example's own programs."""

import os
import subprocess

import numpy as np
import pytest
from support.gguf_files import gguf, write_gguf
from support.harness import REPOSITORY, hub_model, optional_module, unavailable

us = optional_module("ulpscope")
optional_module("transformers")
board = optional_module("scoreboard.llama_cpp")
Case, PREFIX = board.Case, board.PROGRAMS.parent


@pytest.fixture(scope="module", autouse=True)
def installed():
    if not (board.PROGRAMS / "generate").exists():
        unavailable("llama.cpp is not installed; scripts/llama-cpp does that")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    hub_model(board.MODEL, "*.json", "*.safetensors")
    return board.Bench(tmp_path_factory.mktemp("llama"), layers=2)


@pytest.mark.parametrize(
    "case",
    [
        Case("f16", "off"),
        Case("q4_K_M", "on"),
        Case("iq3_xs", "on", cache="q8_0"),
        Case("f16", "on", "epsilon"),
        Case("f16", "on", "no_permutation"),
        Case("q4_K_M", "on", "cache_entry_dropped"),
    ],
    ids=str,
)
def test_a_correct_build_passes_and_a_fault_is_located(bench, case):
    report = bench.check(case)
    assert board.is_right(case, report), report


PROGRAM = """
#include <ggml-cpu.h>
#include <ulpscope/ggml.h>

int main(void) {
  struct ggml_init_params settings = {1 << 20, NULL, false};
  struct ggml_context* context = ggml_init(settings);
  struct ggml_tensor* x = ggml_set_name(ggml_new_tensor_2d(context, GGML_TYPE_F32, 3, 2), "x-12");
  struct ggml_tensor* view = ggml_transpose(context, x);
  int i;
  for (i = 0; i < 6; ++i) ((float*)x->data)[i] = (float)i;
  if (ulpscope_ggml_dump(view, true, NULL) || ulpscope_ggml_dump(x, true, (void*)"x-1,xx,")) return 1;
  ulpscope_ggml_dump(x, false, (void*)"y,x");
  ulpscope_ggml_dump(ggml_set_name(view, "turned"), false, NULL);
  for (i = 0; i < GGML_TYPE_COUNT; ++i) printf("%s\\n", ggml_type_name(ggml_get_type_traits_cpu(i)->vec_dot_type));
  return 0;
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """The dump of a small C program, and what ggml says that each type's products convert activations to."""
    folder = tmp_path_factory.mktemp("ggml")
    (folder / "main.c").write_text(PROGRAM)
    paths = f"-I{REPOSITORY}/include", f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib"
    subprocess.run(
        ["cc", "-std=c99", "-Wall", "-Werror", "main.c", *paths, "-lggml-base", "-lggml-cpu"], cwd=folder, check=True
    )
    types = subprocess.check_output(["./a.out"], cwd=folder, env=os.environ | {"ULPSCOPE_DUMP": "x.ulpdump"}, text=True)
    return us.load(folder / "x.ulpdump"), types.split()


def test_the_callback_writes_named_tensors_in_row_major_order(program):
    x = np.arange(6).reshape(2, 3)
    assert {name: values.tolist() for name, values in program[0].items()} == {
        "x-12": x.tolist(),
        "turned": x.T.tolist(),
    }


@pytest.mark.parametrize("kind", list(gguf.quants._type_traits), ids=lambda kind: kind.name)
def test_activations_are_converted_as_ggml_says(program, text_model, tmp_path, kind):
    rng = np.random.default_rng(0)
    # With no high bit set in any byte, no scale is infinite.
    blocks = rng.integers(
        16, 64, (32, 256 // gguf.GGML_QUANT_SIZES[kind][0] * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8
    )
    weight, x = gguf.dequantize(blocks, kind), rng.standard_normal((4, 256), np.float32)
    write_gguf(tmp_path / "w.gguf", {"w": (blocks, kind)})
    path = text_model("(float[4,256] x) => (float[4,32] y) { y = Gemm<transB=1>(x, w) }", w=weight)
    own = program[1][kind].replace("q8_1", "q8_0")
    reports = [
        us.check(path, x @ weight.T, x, precision=each, weights=tmp_path / "w.gguf")
        for each in ("ggml", f"f32,activations={own}")
    ]
    assert reports[0].stages[-1]["noise"] == reports[1].stages[-1]["noise"]
