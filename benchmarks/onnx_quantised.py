"""MiniLM from onnxruntime's quantisers and its optimiser, against the original: as it is, and with a wrong scale."""

import argparse
import json
import logging
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from harness import COMMAND
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model
from tokenizers import Tokenizer

TEXT = (
    "A port of a neural network differs from its reference by rounding or by a bug, and the sizes of the errors alone "
    "seldom tell which it is."
)
# The wrong scale goes into the weight of this product.
PLANTED_AT = "/encoder/layer.3/intermediate/dense/MatMul"
PLANTED_GAIN = 127 / 128

Arrays = dict[str, Any]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs: Arrays) -> None:
        self.batches = iter([inputs])

    def get_next(self) -> Arrays | None:
        return next(self.batches, None)


def dynamic(source: Path, target: Path, inputs: Arrays, **options: Any) -> None:
    quantization.quantize_dynamic(source, target, **options)


def static(source: Path, target: Path, inputs: Arrays, **options: Any) -> None:
    quantization.quantize_static(source, target, Calibration(inputs), **options)


def four_bits(source: Path, target: Path, inputs: Arrays, **options: Any) -> None:
    quantiser = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True, **options)
    quantiser.process()
    onnx.save(quantiser.model.model, target)


def optimised(source: Path, target: Path, inputs: Arrays, half: bool = False) -> None:
    model = optimize_model(str(source), "bert", num_heads=12, hidden_size=384)
    if half:
        model.convert_float_to_float16()
    model.save_model_to_file(str(target))


PRODUCTS: dict[str, Any] = {"op_types_to_quantize": ["MatMul"]}
PORTS: dict[str, Callable[[Path, Path, Arrays], None]] = {
    "dynamic": dynamic,
    "dynamic, by channel": partial(dynamic, per_channel=True),
    "static": static,
    "static, products": partial(static, **PRODUCTS),
    "static, products, 16 bits": partial(
        static, activation_type=quantization.QuantType.QUInt16, extra_options={"UseQDQContribOps": True}, **PRODUCTS
    ),
    "4 bits": four_bits,
    "4 bits, int8 activations": partial(four_bits, accuracy_level=4),
    "optimised": optimised,
    "optimised, f16": partial(optimised, half=True),
}


def plant(port: Path, weight: str) -> bool:
    """Changes the weight's scales. Returns whether the port has any."""
    model = onnx.load(port)
    scales = [tensor for tensor in model.graph.initializer if tensor.name in (f"{weight}_scale", f"{weight}_scales")]
    for tensor in scales:
        values = onnx.numpy_helper.to_array(tensor)
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(values * PLANTED_GAIN, values.dtype), tensor.name))
    onnx.save(model, port)
    return bool(scales)


def check(folder: Path) -> Any:
    command = [str(COMMAND), "check", "original.onnx", "port.onnx", "--inputs=inputs.npz", "--json"]
    return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False).stdout)


def run(model: Path, inputs: Arrays) -> Any:
    return onnxruntime.InferenceSession(model).run(None, inputs)[0]


def try_port(title: str, folder: Path, inputs: Arrays, weight: str) -> None:
    original, port = folder / "original.onnx", folder / "port.onnx"
    PORTS[title](original, port, inputs)
    expected = run(original, inputs)
    whole = np.linalg.norm(run(port, inputs) - expected) / np.linalg.norm(expected)
    start = time.perf_counter()
    report = check(folder)
    seconds = time.perf_counter() - start
    assert report.get("verdict") in ("rounding", "undecided"), report
    error = report["stages"][-1]["relative_rms"]
    located = "-"
    if plant(port, weight):
        stages = check(folder)["stages"]
        found = [(own["name"], [c["kind"] for c in own["causes"]]) for own in stages if own["verdict"] == "differs"]
        assert found == [(weight, ["quantiser_scale"])], found
        located = "located"
    print(f"{title:<26} {whole:11.2g} {error:14.2g} {report['verdict']:<10} {seconds:7.1f}  {located}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PORTS, action="append")
    titles = parser.parse_args().only or PORTS
    logging.disable(logging.WARNING)
    tokenizer = Tokenizer.from_file(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    ids = np.array([tokenizer.encode(TEXT).ids])
    inputs: Arrays = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    weight = next(node.input[1] for node in model.graph.node if node.name == PLANTED_AT)
    print(f"MiniLM, {ids.size} tokens. Errors are the output's relative RMS, against the original in onnxruntime, and")
    print("in the check against the original with the port's weights.")
    print(f"{'port':<26} {'onnxruntime':>11} {'in the check':>14} {'verdict':<10} {'seconds':>7}  wrong scale")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(model, folder / "original.onnx")
        np.savez(folder / "inputs.npz", **inputs)
        for title in titles:
            try_port(title, folder, inputs, weight)


if __name__ == "__main__":
    main()
