"""Scores `check` on real llama.cpp: SmolLM2-135M in several types, as it is and with planted faults."""

import argparse
import copy
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
import ulpscope

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROGRAMS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "ulpscope/llama-cpp/bin")
REPOSITORY = Path(__file__).resolve().parents[2]
PROMPT = "The harbour was quiet that morning, and the old ferry had not yet left for the"
STEPS = 6
# The IQ types are made with an importance matrix, so their weights are not at the nearest levels.
TYPES = "f16", "q8_0", "q4_0", "q4_K_M", "iq3_xs"


def _example(name: str) -> Any:
    spec = importlib.util.spec_from_file_location(name, REPOSITORY / f"examples/llama-cpp/{name}.py")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _swap_gate_and_up(model: Any) -> None:
    mlp = model.model.layers[1].mlp
    mlp.gate_proj, mlp.up_proj = mlp.up_proj, mlp.gate_proj


@dataclass(frozen=True)
class Fault:
    # The module of the first stage that must differ, after the weights.
    module: str
    types: tuple[str, ...] = ("f16", "q4_K_M")
    change: Callable[[Any], object] = lambda _: None
    interleaves: bool = True
    options: tuple[str, ...] = ()


FAULTS = {
    "no_permutation": Fault("layers.0.self_attn", interleaves=False),
    "rotary_base": Fault(
        "layers.0.self_attn", change=lambda model: model.config.rope_parameters.update(rope_theta=1e4)
    ),
    "gate_and_up_swapped": Fault("layers.1.mlp", change=_swap_gate_and_up),
    "cache_entry_dropped": Fault("layers.0.self_attn", options=("--drop", "5")),
    "epsilon": Fault("layers.0.input_layernorm", ("f16",), lambda model: setattr(model.config, "rms_norm_eps", 1e-6)),
}


@dataclass(frozen=True)
class Case:
    type: str
    flash: str
    fault: str = ""
    cache: str = "f16"


def all_cases() -> Iterator[Case]:
    yield from (Case(type, flash) for type in TYPES for flash in ("off", "on"))
    yield Case("q4_K_M", "on", cache="q8_0")
    yield from (Case(type, "on", name) for name, fault in FAULTS.items() for type in fault.types)


class Bench:
    """Makes each GGUF file once, in a folder."""

    def __init__(self, folder: Path, layers: int) -> None:
        self.folder = folder
        self.model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        del self.model.model.layers[layers:]
        self.model.config.num_hidden_layers = len(self.model.model.layers)

    def _run(self, program: str, *arguments: object, **variables: str) -> None:
        command = [str(PROGRAMS / program), *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)

    def gguf(self, type: str, name: str = "") -> Path:
        fault = FAULTS.get(name, Fault(""))
        path = self.folder / f"{'' if fault.options else name}-{type}.gguf"
        if path.exists():
            return path
        if type == "f16":
            model = copy.deepcopy(self.model)
            fault.change(model)
            tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
            _example("write_gguf").write_gguf(model, tokenizer, str(path), fault.interleaves)
            return path
        source, matrix = self.gguf("f16", name), self.folder / "imatrix.gguf"
        if type.startswith("iq") and not matrix.exists():
            self._run("llama-imatrix", "-m", source, "-f", REPOSITORY / "LICENSE", "-o", matrix, "-c", 64)
        self._run("llama-quantize", *(["--imatrix", matrix] if type.startswith("iq") else []), source, path, type)
        return path

    def check(self, case: Case) -> ulpscope.Report:
        gguf, dump = self.gguf(case.type, case.fault), self.folder / "port.ulpdump"
        options = "--steps", STEPS, "--flash", case.flash, "--cache", case.cache
        planted = FAULTS[case.fault].options if case.fault else ()
        self._run("generate", gguf, PROMPT, *options, *planted, ULPSCOPE_DUMP=str(dump))
        report: ulpscope.Report = _example("check").check_dump(
            self.model, str(gguf), str(dump), f"ggml,cache={case.cache}"
        )
        return report


def first_activation(report: ulpscope.Report) -> ulpscope.Stage | None:
    return next((stage for stage in report.stages if stage.verdict == "differs" and stage["noise"]), None)


def is_right(case: Case, report: ulpscope.Report) -> bool:
    stage = first_activation(report)
    return stage is not None and stage.name == f"model.{FAULTS[case.fault].module}" if case.fault else report.passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark scoreboard.llama_cpp", description=__doc__)
    parser.add_argument("--layers", type=int, default=30, help="keep only so many of the model's layers")
    parser.add_argument("--verbose", action="store_true", help="print the report of each miss")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    misses = 0
    print(
        "| type | flash | cache | fault | verdict | first | causes | KL | expected KL | seconds |\n" + "|---" * 10 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.layers)
        for case in all_cases():
            bench.gguf(case.type, case.fault)
            start = time.perf_counter()
            report = bench.check(case)
            stage, logits = first_activation(report), report.stages[-1]
            cells = [case.type, case.flash, case.cache, case.fault, report.verdict]
            cells += [f"{stage.name}, token {stage['first_token']}" if stage else ""]
            cells += [
                ", ".join(dict.fromkeys(c.kind for s in report.stages for c in s.causes if c.evidence == "model"))
            ]
            cells += [f"{logits[key]:.2g}" for key in ("kl_divergence", "expected_kl_divergence")]
            print(f"| {' | '.join(cells)} | {time.perf_counter() - start:.0f} |", flush=True)
            misses += not is_right(case, report)
            if not is_right(case, report):
                print(report if options.verbose else "MISSED", flush=True)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
