"""Checks onnxruntime as a port of a Piper voice, whose file draws random numbers at two places and is not edited."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from harness import COMMAND
from huggingface_hub import hf_hub_download

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# "Hello, world", as eSpeak spells it.
PHONEMES = "həlˈoʊ, wˈɜːld"  # noqa: RUF001

Arrays = dict[str, Any]


def inputs_for(settings: Any, noisy: bool) -> Arrays:
    """Piper pads each phoneme, and marks the start and the end."""
    table, inference = settings["phoneme_id_map"], settings["inference"]
    ids = [number for symbol in f"^{'_'.join(['', *PHONEMES, ''])}$" for number in table[symbol]]
    scales = [inference["noise_scale"] * noisy, inference["length_scale"], inference["noise_w"] * noisy]
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.array(scales, np.float32)}


def dump_of(model: Any, inputs: Arrays, inner: list[str]) -> Arrays:
    """onnxruntime shows an inner value only if its own copy of the model lists that as an output."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    copy.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, inner))
    values = onnxruntime.InferenceSession(copy.SerializeToString()).run(None, inputs)
    return dict(zip((value.name for value in copy.graph.output), values, strict=True))


def check(title: str, path: str, inputs: Arrays, dump: Arrays, expected: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "inputs.npz"), **inputs)
        np.savez(Path(folder, "port.npz"), **dump)
        command = [str(COMMAND), "check", path, "port.npz", "--inputs=inputs.npz", "--precision=f32", "--json"]
        start = time.perf_counter()
        report = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False).stdout)
    verdict = report.get("verdict", "refused")
    print(f"{title:<48} {dump['output'].size:8} {verdict:<10} {time.perf_counter() - start:7.1f}", flush=True)
    assert verdict == expected, report


def main() -> None:
    path, settings_path = (hf_hub_download("rhasspy/piper-voices", VOICE + suffix) for suffix in ("", ".json"))
    settings, model = json.loads(Path(settings_path).read_text()), onnx.load(path)
    draws = [node.output[0] for node in model.graph.node if node.op_type.startswith("Random")]
    onnxruntime.set_seed(0)
    print(f"{'port':<48} {'samples':>8} {'verdict':<10} {'seconds':>7}")

    inputs = inputs_for(settings, noisy=True)
    dump = dump_of(model, inputs, draws)
    check("the audio and both draws", path, inputs, dump, "rounding")
    check("the audio alone", path, inputs, {"output": dump["output"]}, "refused")
    louder = inputs | {"scales": inputs["scales"] * np.array([1.01, 1, 1], np.float32)}
    check("1% too much noise", path, inputs, dump_of(model, louder, draws), "differs")
    quiet = inputs_for(settings, noisy=False)
    zeros = dict.fromkeys(draws, np.float32(0))
    check(
        "the audio alone, with noise scales and draws of 0", path, quiet | zeros, dump_of(model, quiet, []), "rounding"
    )


if __name__ == "__main__":
    main()
