"""MiniLM on 128 tokens: a run in f64 beside PyTorch's, and `check` as a multiple of that run."""

import ctypes
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random

import onnx
import torch
import transformers
from check_minilm import to_f16
from harness import COMMAND, Usage, best_seconds, entry_point, measure_command
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from scoreboard.inputs import Tensors, running_text
from scoreboard.ports import run_onnxruntime
from scoreboard.subjects import MINILM

THREADS = len(os.sched_getaffinity(0))
BATCH = 15
LAYER_RESULT = re.compile(r"/(embeddings|encoder/layer\.\d/output)/LayerNorm/Add_1_output_0|last_hidden_state")
VERDICTS = {0: "pass", 1: "differs", 3: "undecided"}


@contextmanager
def plain_run(graph: str, folder: Path, output: torch.Tensor) -> Iterator[Callable[[int], None]]:
    """Loads the model, and gives a function that runs it in f64 on a number of threads."""
    loaded = ctypes.c_void_p()
    load = entry_point("benchmark_load_model", ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
    load(os.fsencode(graph), bytes(folder / "inputs.safetensors"), ctypes.byref(loaded))
    run = entry_point("benchmark_run_model", ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)
    yield partial(run, loaded, output.data_ptr())
    entry_point("benchmark_free_model", ctypes.c_void_p)(loaded)


def time_plain_run(run: Callable[[int], None], peer: Callable[[], object]) -> None:
    print("MiniLM, 128 tokens, f64\nthreads  ulpscope ms  PyTorch ms  time ratio")
    for threads in sorted({1, THREADS}):
        torch.set_num_threads(threads)
        own_time, peer_time = best_seconds(partial(run, threads), peer, rounds=15, pause=0.05)
        print(f"{threads:<7} {own_time * 1e3:12.1f} {peer_time * 1e3:11.1f} {own_time / peer_time:11.2f}")


def check_command(graph: str | Path, dump: Tensors, precision: str, folder: Path) -> list[str | Path]:
    port, inputs = folder / "port.safetensors", folder / "inputs.safetensors"
    save_file(dump, port)
    return [COMMAND, "check", graph, port, "--inputs", inputs, "--precision", precision]


def verdict_and_memory(usage: Usage) -> str:
    return f"{VERDICTS.get(usage.status, 'error'):>10} {usage.peak_bytes / 1e9:8.2f}"


def time_checks(graph: str, inputs: Tensors, folder: Path, run: Callable[[], object]) -> None:
    print(f"\ncheck of it on {THREADS} threads, with the result of each layer dumped, and with every value")
    print("port  stages  causes    verdict  peak GB  seconds  plain runs")
    values = [node.output[0] for node in onnx.load(graph).graph.node if node.op_type != "Constant"]
    layers = list(filter(LAYER_RESULT.fullmatch, values))
    for precision in ("f16", "f32"):
        for stages, causes in ((layers, False), (layers, True), (values, True)):
            port = to_f16(onnx.load(graph)) if precision == "f16" else onnx.load(graph)
            command = check_command(graph, run_onnxruntime(port, inputs, stages), precision, folder)
            command += [] if causes else ["--no-causes"]
            check = partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=False)
            # The best of a short run would catch quiet moments that are too brief for a check.
            seconds, batch = best_seconds(check, lambda: [run() for _ in range(BATCH)], rounds=5, pause=0.05)
            row = f"{precision:<4} {len(stages):7} {causes!s:>7} {verdict_and_memory(measure_command(*command))}"
            print(f"{row} {seconds:8.2f} {seconds / batch * BATCH:11.1f}", flush=True)


def minilm(folder: Path) -> None:
    graph = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    inputs = running_text(MINILM, 128, Random(0))
    inputs["token_type_ids"] = torch.zeros_like(inputs["input_ids"])
    save_file(inputs, folder / "inputs.safetensors")
    peer = transformers.AutoModel.from_pretrained(MINILM, add_pooling_layer=False).eval().double()
    theirs = peer(**inputs)[0]
    ours = torch.zeros_like(theirs)
    with plain_run(graph, folder, ours) as run:
        time_plain_run(run, partial(peer, **inputs))
        # The graph holds constants such as the root of 2 in f32, which is all that the two may differ by.
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5)
        time_checks(graph, inputs, folder, partial(run, THREADS))


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        minilm(Path(folder))


if __name__ == "__main__":
    main()
