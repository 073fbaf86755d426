"""`plan` on T5-small's decoder, which overflows f16, and onnxruntime's conversion by that plan as a port."""

import tempfile
import time
from pathlib import Path
from typing import Any

import onnx
import torch
import transformers
import ulpscope
from onnxruntime.transformers.onnx_model import OnnxModel

MODEL = "google-t5/t5-small"
SOURCE = "translate English to German: The house by the river has been empty since the winter, and nobody knows why."
TARGET = "Das Haus am Fluss steht seit dem Winter leer, und niemand weiß, warum."


class Logits(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.t5 = transformers.T5ForConditionalGeneration.from_pretrained(MODEL).eval()

    def forward(self, source: Any, target: Any) -> Any:
        return self.t5(input_ids=source, decoder_input_ids=target, use_cache=False).logits


def converted(source: Path, in_f32: list[str], path: Path) -> Path:
    model = OnnxModel(onnx.load(source))
    for node in model.nodes():
        node.name = node.name or node.output[0]
    model.convert_float_to_float16(use_symbolic_shape_infer=False, op_block_list=[], node_block_list=in_f32)
    model.save_model_to_file(str(path))
    return path


def main() -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokens = tuple(tokenizer(text, return_tensors="pt").input_ids for text in (SOURCE, "<pad>" + TARGET))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, precision = folder / "t5.onnx", folder / "plan.toml"
        inputs = ulpscope.torch.export(Logits(), tokens, model)
        start = time.perf_counter()
        plan = ulpscope.plan(model, inputs, precision="f16", output=precision)
        print(f"{len(plan.nodes)} operations stay in f32, with {plan.work_in_f32:.2%} of the work")
        print(f"error {plan.error:.1e}, limit {plan.max_error:.1e}; planned in {time.perf_counter() - start:.1f} s")
        for title, in_f32 in ("all in f16", []), ("by the plan", list(plan.nodes)):
            port = converted(model, in_f32, folder / "port.onnx")
            report = ulpscope.check(model, port, inputs, precision=precision, no_causes=True)
            print(f"{title}: {str(report).splitlines()[-1] if report.passed else report.verdict}")


if __name__ == "__main__":
    main()
