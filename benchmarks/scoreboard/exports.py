"""Reference graphs from PyTorch's two exporters, kept in the user's cache."""

import hashlib
import logging
import os
import re
import tempfile
import warnings
from pathlib import Path
from random import Random

import onnx
import torch
import transformers

from .subjects import Subject

# The first writes norms, activations and attention as many small nodes, and the second as one operator each.
EXPORTERS = ("torchscript", "dynamo")
OUTPUT = "output"


def _cache() -> Path:
    """A folder of its own for each version of whatever shapes an export."""
    recipe = hashlib.sha256(f"{torch.__version__} {transformers.__version__}".encode())
    for name in ("exports.py", "inputs.py", "small_models.py", "subjects.py"):
        recipe.update(Path(__file__).with_name(name).read_bytes())
    home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    return home / "ulpscope" / "scoreboard" / recipe.hexdigest()[:12]


def _export(subject: Subject, exporter: str, path: Path) -> None:
    model = subject.load(exporter == "dynamo").eval()
    example = subject.make_inputs(Random(0))
    # Left to themselves, both fold a batch norm into the convolution before it, whose result then is no longer that
    # of the module with its name.
    fold = not any(isinstance(module, torch.nn.BatchNorm2d) for module in model.modules())
    options = {
        "torchscript": {"dynamo": False, "opset_version": 14, "do_constant_folding": fold},
        "dynamo": {"dynamo": True, "opset_version": 23, "optimize": fold, "external_data": False, "verbose": False},
    }[exporter]
    # The exporters warn of shapes that become constants, and of packages that these models do not use.
    for package in ("torch.onnx", "onnxscript"):
        logging.getLogger(package).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model, (*example.values(),), path, input_names=list(example), output_names=[OUTPUT], **options
        )


def exported(subject: Subject, exporter: str) -> Path:
    path = _cache() / f"{subject.name}-{exporter}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            _export(subject, exporter, Path(folder, path.name))
            Path(folder, path.name).rename(path)
    return path


def _is_inside(node: onnx.NodeProto, module: str) -> bool:
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            return f"'{module}'" in entry.value
    # A numbered child repeats the name of its container, as in "/layer/layer.0/Conv".
    return re.sub(r"/(\w+)/\1\.", r"/\1.", node.name).replace("/", ".").startswith(f".{module}.")


def module_results(graph: onnx.GraphProto, modules: list[str]) -> dict[str, str]:
    """The ONNX value that each module ends with, for those of which the exporter left a trace."""
    nodes = [node for node in reversed(graph.node) if node.op_type != "Constant"]
    last = {module: next((node for node in nodes if _is_inside(node, module)), None) for module in modules}
    return {module: node.output[0] for module, node in last.items() if node is not None}
