"""Converts the decision model to two fp16 Core ML packages, the encoder and the heads. It runs on Linux too."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from fixed_shape import Encoder, Heads
from options import Job, exit_with, job_from, parser_for
from prepare import Arrays, heads_inputs
from torch import Tensor, nn

# On Linux, coremltools warns at length on import that it cannot predict.
logging.getLogger("coremltools").setLevel(logging.ERROR)
import coremltools  # noqa: E402

MAX_WRAPPER_ERROR = 1e-3


def tensors(inputs: Arrays) -> tuple[Tensor, ...]:
    return tuple(map(torch.from_numpy, inputs.values()))


def wrappers_agree(job: Job, encoder: Encoder, heads: Heads) -> bool:
    """A fault of the rewriting shows here, in f32, and is not put down to Core ML later."""
    for question, inputs in job.cases:
        expected = job.model(question)
        logits, _ = heads(*tensors(heads_inputs(question, encoder(*tensors(inputs)).numpy())))
        actual = logits[0, : len(expected)]
        error = float((actual - expected).abs().max())
        print(f"{question.type}: fixed shapes against the original, max_logit_error={error:.2e}")
        if not error <= MAX_WRAPPER_ERROR or actual.argmax() != expected.argmax():
            return False
    return True


def write_package(module: nn.Module, inputs: Arrays, outputs: list[str], path: Path) -> None:
    package = coremltools.convert(
        torch.export.export(module.eval(), tensors(inputs)).run_decompositions({}),
        inputs=[coremltools.TensorType(name, array.shape, array.dtype.type) for name, array in inputs.items()],
        outputs=[coremltools.TensorType(name, dtype=np.float32) for name in outputs],
        convert_to="mlprogram",
        minimum_deployment_target=coremltools.target.iOS17,
        compute_precision=coremltools.precision.FLOAT16,
        skip_model_load=True,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    package.save(str(path))
    print(f"wrote {path}")


def write_reference(module: nn.Module, inputs: Arrays, outputs: list[str], path: Path) -> None:
    torch.onnx.export(
        module.eval(), tensors(inputs), path, input_names=list(inputs), output_names=outputs, verbose=False
    )
    np.savez(path.with_suffix(".npz"), allow_pickle=False, **inputs)
    print(f"wrote {path} and its inputs, {path.with_suffix('.npz')}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--onnx", action="store_true", help="also write f32 references for `ulpscope check`")
    arguments = parser.parse_args(argv)
    job = job_from(arguments)
    encoder = Encoder(job.model, arguments.length, arguments.candidates)
    heads = Heads(job.model, arguments.candidates)
    if not wrappers_agree(job, encoder, heads):
        print("The fixed-shape model differs from the original, so nothing was converted.")
        return 1

    question, inputs = job.cases[0]
    embeddings = encoder(*tensors(inputs)).numpy()
    for name, module, example, outputs, path in [
        ("encoder", encoder, inputs, ["embeddings"], job.encoder_package),
        ("heads", heads, heads_inputs(question, embeddings), ["logits", "probabilities"], job.heads_package),
    ]:
        write_package(module, example, outputs, path)
        if arguments.onnx:
            write_reference(module, example, outputs, path.with_name(f"nanojev_{name}.onnx"))
    return 0


if __name__ == "__main__":
    exit_with(main)
