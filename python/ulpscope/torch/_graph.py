"""Turns the export of a harness into that of the model inside it."""

import ast
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

try:
    from onnxscript import ir, optimizer
except ImportError as error:
    raise ImportError('exporting a PyTorch model needs onnxscript: pip install "ulpscope[torch]"') from error

# The harness's name for the model, which starts every path.
_PREFIX = "model."
_SCOPES = "pkg.torch.onnx.name_scopes"
_TRACEBACK = "pkg.torch.onnx.stack_trace"
# The call in PyTorch that a node came from, as text.
_SOURCE = "pkg.torch.onnx.fx_node"
# See src/import/onnx/fields.h.
_RESULT_OF = "ulpscope.result_of:"
_F64 = "ulpscope.f64:"


def _may_fold(node: Any) -> bool | None:
    """Shapes and literals are folded. Arithmetic on constants is left to the reference, which does it in f64."""
    is_float = [value.dtype is None or value.dtype.is_floating_point() for value in node.outputs]
    is_literal = node.op_type in ("Cast", "CastLike", "Identity") and node.inputs[0].const_value.size == 1
    return None if is_literal or not any(is_float) else False


def _unrounded(number: float, node: Any) -> float:
    """The argument of the node's call in PyTorch that rounds to this f32, or else a default such as 1e-5 that does."""
    arguments = re.findall(r"(?<![\w.])-?\d[\d.]*(?:e[-+]\d+)?", node.metadata_props.get(_SOURCE, ""))
    candidates = [*map(float, arguments), float(f"{number:.3g}")]
    with np.errstate(over="ignore"):
        return next((value for value in candidates if np.float32(value) == np.float32(number)), number)


def _restore_f64_numbers(graph: Any) -> None:
    """The exporter takes Python's numbers through f32, even those that meet f64 tensors."""
    # Not every value has its type yet, so this goes by the graph and not by the node.
    if all(value.dtype != ir.DataType.DOUBLE for node in graph for value in node.outputs):
        return
    for node in list(graph):
        is_cast = node.op_type == "Cast" and node.attributes["to"].value == ir.DataType.DOUBLE
        for name, attribute in node.attributes.items():
            if attribute.type == ir.AttributeType.FLOAT:
                node.metadata_props[_F64 + name] = repr(_unrounded(attribute.value, node))
        # A weight has no producer, and really is f32.
        if (is_cast or node.op_type == "CastLike") and node.inputs[0].producer() is not None:
            literal = ir.convenience.get_const_tensor(node.inputs[0])
            if literal is not None and literal.dtype == ir.DataType.FLOAT and literal.size == 1:
                wide = np.full(literal.shape.numpy(), _unrounded(literal.numpy().item(), node))
                constant = ir.node("Constant", [], {"value": ir.tensor(wide)})
                graph.insert_before(node, constant)
                node.replace_input_with(0, constant.outputs[0])


def sources_of(model: Any, operators: list[str]) -> list[str]:
    """PyTorch's names for the calls that became these ONNX operators."""
    calls = (node.metadata_props.get(_SOURCE, "") for node in model.graph.all_nodes() if node.op_type in operators)
    return sorted({name for call in calls for name in re.findall(r"target=torch\.ops\.(\w+\.\w+)", call)})


def _original(value: Any) -> Any:
    """The value that this is a copy of, as far back as an output of the graph."""
    while (node := value.producer()) is not None and node.op_type == "Identity":
        value = node.inputs[0]
    return value


def _apart_from_inputs(graph: Any, output: Any) -> Any:
    """A model may return its input, which has to keep its name."""
    if not output.is_graph_input():
        return output
    node = ir.node("Identity", [output])
    node.outputs[0].type, node.outputs[0].shape = output.type, output.shape
    graph.append(node)
    return node.outputs[0]


def _rename(graph: Any, names: dict[Any, str]) -> None:
    """Other values give way."""
    values = [*graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)]
    taken = {value.name for value in values} | set(names.values())
    for value in values:
        if value not in names and value.name in names.values():
            name = value.name
            while name in taken:
                name += "_"
            taken.add(name)
            value.name = name
    for value, name in names.items():
        value.name = name


def _result_names(modules: dict[Any, list[str]]) -> dict[Any, str]:
    """Each takes the path of its outermost module, with the number of the call if there are several."""
    calls = Counter(path for paths in modules.values() for path in set(paths))
    seen: Counter[str] = Counter()
    names = {}
    for value, paths in modules.items():
        seen.update(set(paths))
        if value.producer() is not None:
            names[value] = paths[0] if calls[paths[0]] == 1 else f"{paths[0]}#{seen[paths[0]]}"
    return names


def _hide_harness(properties: dict[str, str]) -> None:
    """Of a node: the modules around it, and the frames of Python that led to it."""
    if _SCOPES in properties:
        *paths, operation = ast.literal_eval(properties[_SCOPES])
        inner = [path.removeprefix(_PREFIX) for path in paths if path.startswith(_PREFIX)]
        properties[_SCOPES] = repr(["", *inner, operation])
    if _TRACEBACK in properties:
        frames = re.split(r'(?=File ")', properties[_TRACEBACK])
        properties[_TRACEBACK] = "".join(frame for frame in frames if str(Path(__file__).parent) not in frame)


def finish(model: Any, inputs: list[str], outputs: list[str], stages: list[str]) -> None:
    """The graph's outputs are the model's, and then one for each of `stages`, which become labels."""
    graph = model.graph
    ir.passes.common.InlinePass()(model)
    _restore_f64_numbers(graph)
    # The exporter's own optimiser would also merge modules, and drop small constants as if they were zero.
    optimizer.fold_constants(model, onnx_shape_inference=True, should_fold=_may_fold)

    results = [_original(value) for value in graph.outputs[len(outputs) :]]
    kept = [_apart_from_inputs(graph, value) for value in graph.outputs[: len(outputs)]]
    # An output that is a mere copy stands for the modules that returned its original.
    stands_for = {_original(value): value for value in reversed(kept)}
    results = [value if value in kept else stands_for.get(value, value) for value in results]
    graph.outputs.clear()
    graph.outputs.extend(dict.fromkeys([*kept, *results]))
    ir.passes.common.RemoveUnusedNodesPass()(model)
    graph.outputs.clear()
    graph.outputs.extend(kept)

    modules: dict[Any, list[str]] = {}
    for value, stage in zip(results, stages, strict=True):
        modules.setdefault(value, []).insert(0, stage)
    names = {
        value: value.name.removeprefix(_PREFIX)
        for value in graph.initializers.values()
        if value.name.startswith(_PREFIX)
    }
    names |= dict(zip(graph.inputs, inputs, strict=True)) | dict(zip(kept, outputs, strict=True))
    taken = set(names.values())
    _rename(graph, {value: name for value, name in _result_names(modules).items() if name not in taken} | names)
    graph.metadata_props.update({_RESULT_OF + value.name: "\n".join(paths) for value, paths in modules.items()})
    for node in graph:
        _hide_harness(node.metadata_props)
