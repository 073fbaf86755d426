"""`check` of language models from their modules, with each layer and the logits recorded: its time and its memory.

Private memory is the anonymous memory of the process, above what it had with the model and the port loaded. Mapped
files do not count, since the system can drop their pages. The Llamas have random bf16 weights, in a temporary file.
"""

import argparse
import json
import multiprocessing
import re
import struct
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import torch
import transformers
import ulpscope
from harness import best_seconds
from safetensors.torch import load_file, save_file
from scoreboard.inputs import running_text
from scoreboard.subjects import GPT2
from torch import Tensor, nn

STAGE = re.compile(r".*\.(h|layers)\.\d+|logits")
LLAMA = {"vocab_size": 128256, "num_attention_heads": 32, "num_key_value_heads": 8, "use_cache": False}


@dataclass(frozen=True)
class Job:
    tokens: int
    dtype: torch.dtype
    # The sizes of a Llama, or None for GPT-2.
    sizes: dict[str, int] | None = None


JOBS = {
    "gpt2-f16": Job(256, torch.float16),
    "gpt2-f32": Job(256, torch.float32),
    "llama-1b": Job(
        512,
        torch.bfloat16,
        {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "tie_word_embeddings": True},
    ),
    "llama-8b": Job(32, torch.bfloat16, {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}),
}


def private_bytes() -> int:
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measured(work: Callable[[], Any]) -> tuple[Any, float, int]:
    """Returns the result, the seconds, and the most that the private memory grew by."""
    start = peak = private_bytes()
    done = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.005):
            peak = max(peak, private_bytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    began = time.perf_counter()
    try:
        return work(), time.perf_counter() - began, peak - start
    finally:
        done.set()
        watcher.join()


def write_random_weights(model: nn.Module, path: Path) -> None:
    """Writes one tensor at a time. Each matrix is cut from one long run of random numbers, from a place of its own."""
    header, size = {}, 0
    for name, x in model.named_parameters():
        header[name] = {"dtype": "BF16", "shape": list(x.shape), "data_offsets": [size, size := size + 2 * x.numel()]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 64 + 56)
    numbers = (0.02 * torch.randn(20_000_003, generator=torch.Generator().manual_seed(0))).bfloat16()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for index, x in enumerate(model.parameters()):
            run = numbers.roll(index * 104_729) if x.dim() > 1 else torch.ones(x.numel(), dtype=torch.bfloat16)
            for first in range(0, x.numel(), run.numel()):
                file.write(run[: x.numel() - first].view(torch.int16).numpy().data)


def load(job: Job, folder: Path) -> tuple[nn.Module, dict[str, Tensor]]:
    if job.sizes is None:
        model = transformers.AutoModelForCausalLM.from_pretrained(GPT2, use_cache=False)
        return model.eval(), {"input_ids": running_text(GPT2, job.tokens, Random(0))["input_ids"]}
    config = transformers.LlamaConfig(**LLAMA | job.sizes)
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config)
    if not (weights := folder / "weights.safetensors").exists():
        write_random_weights(model, weights)
    model.load_state_dict(load_file(weights), strict=False, assign=True)
    model.tie_weights()
    model.model.rotary_emb = type(model.model.rotary_emb)(config)
    ids = torch.randint(config.vocab_size, (1, job.tokens), generator=torch.Generator().manual_seed(0))
    return model.eval(), {"input_ids": ids}


def record_port(job: Job, folder: Path) -> None:
    model, inputs = load(job, folder)
    with ulpscope.torch.record(model if job.sizes else model.to(job.dtype)) as recording:
        model(**inputs)
    stages = {name: x.contiguous() for name, x in recording.stages.items() if STAGE.fullmatch(name)}
    save_file(stages, folder / "port.safetensors")


def check_port(name: str, job: Job, folder: Path) -> None:
    model, inputs = load(job, folder)
    port = folder / "port.safetensors"
    report, seconds, grown = measured(lambda: ulpscope.check(model, port, inputs, precision=job.dtype))
    row = f"{name:<9} {job.tokens:6} {report.verdict:>10} {grown / 1e9:11.2f} {seconds:8.1f}"
    if job.sizes is None:
        model.double()
        row += f" {seconds / best_seconds(lambda: model(**inputs), rounds=3)[0]:19.1f}"
    print(row, flush=True)


def in_own_process(function: Callable[..., None], *arguments: Any) -> None:
    """Memory that one step has freed would otherwise hide what the next takes."""
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode != 0:
        raise SystemExit(f"{function.__name__} ended with status {process.exitcode}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark real_size", description=__doc__)
    parser.add_argument(
        "--only", action="append", choices=JOBS, help="llama-8b, which needs 16 GB of disk, runs only if named"
    )
    print("model     tokens    verdict  private GB  seconds  PyTorch's f64 runs")
    for name in parser.parse_args().only or list(JOBS)[:-1]:
        with tempfile.TemporaryDirectory() as folder:
            in_own_process(record_port, JOBS[name], Path(folder))
            in_own_process(check_port, name, JOBS[name], Path(folder))


# These settings apply in each process, since each imports this file.
torch.set_grad_enabled(False)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
if __name__ == "__main__":
    main()
