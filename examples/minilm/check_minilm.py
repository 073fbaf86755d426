"""Checks three onnxruntime ports of the trained all-MiniLM-L6-v2: f32, f16, and f16 with a bias that was not loaded."""

import argparse
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import snapshot_download
from onnxruntime.transformers.float16 import convert_float_to_float16
from tokenizers import Tokenizer

SENTENCES = [
    "The ferry left the harbour an hour late because of the fog.",
    "Why does the port give different numbers?",
    "Heat the oil, add the onions, and stir until they turn golden at the edges.",
]
# The results of the linear layers, the softmaxes and the norms. Any other choice of values works too.
DUMPED = re.compile(r"((query|key|value|dense)/Add|Softmax|LayerNorm/Add_1)_output_0$")
LOST_BIAS = "encoder.layer.3.attention.output.dense.bias"


def find_model(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name).resolve()
    return Path(snapshot_download(name, allow_patterns=["onnx/model.onnx", "tokenizer.json"]))


def tokenize(path: Path) -> dict[str, Any]:
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.enable_padding()
    rows = tokenizer.encode_batch(SENTENCES)
    return {
        "input_ids": np.array([row.ids for row in rows]),
        "attention_mask": np.array([row.attention_mask for row in rows]),
        "token_type_ids": np.array([row.type_ids for row in rows]),
    }


def to_f16(model: onnx.ModelProto) -> onnx.ModelProto:
    # The converter raises tiny weights to 6e-8. That is not rounding, and `check` reports it, so round them first.
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT:
            weight.raw_data = onnx.numpy_helper.to_array(weight).astype(np.float16).astype(np.float32).tobytes()
    return convert_float_to_float16(model)


def run_port(path: Path, inputs: dict[str, Any], precision: str, lost_bias: str | None) -> dict[str, Any]:
    model = onnx.load(path)
    for weight in model.graph.initializer:
        if weight.name == lost_bias:
            weight.raw_data = bytes(len(weight.raw_data))
    if precision == "f16":
        model = to_f16(model)
    stages = [node.output[0] for node in model.graph.node if DUMPED.search(node.output[0])]
    model.graph.output.extend(onnx.ValueInfoProto(name=stage) for stage in stages)
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    return {output.name: result for output, result in zip(model.graph.output, results, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument(
        "--model",
        default="Xenova/all-MiniLM-L6-v2",
        help="a name on Hugging Face, or a folder with onnx/model.onnx and tokenizer.json",
    )
    parser.add_argument("--output-dir", type=Path, default="build/minilm", help="where the dumps go")
    parser.add_argument("--ulpscope", type=Path, default="build/ulpscope", help="the command")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)

    source, folder = find_model(arguments.model), arguments.output_dir
    model = source / "onnx" / "model.onnx"
    inputs = tokenize(source / "tokenizer.json")
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "inputs.npz", **inputs)

    for name, precision, lost_bias in [("f32", "f32", None), ("f16", "f16", None), ("lost_bias", "f16", LOST_BIAS)]:
        dump = folder / f"{name}.npz"
        np.savez(dump, **run_port(model, inputs, precision, lost_bias))
        command = [
            arguments.ulpscope,
            "check",
            model,
            dump,
            "--inputs",
            folder / "inputs.npz",
            "--precision",
            precision,
        ]
        print("$", shlex.join(map(str, command)), flush=True)
        print(f"exit status {subprocess.run(command, check=False).returncode}\n")


if __name__ == "__main__":
    main()
