"""Takes the place of PyTorch's exporter for operators that it refuses or gets wrong."""

import math
from typing import Any

import numpy as np
import torch
from onnxscript import ir
from onnxscript import opset23 as op

aten = torch.ops.aten

# The first with Attention, RMSNormalization and RotaryEmbedding.
_OPSET = 23

# These are replaced by PyTorch's own definitions in simpler operators. The exporter drops label smoothing, and lets
# logaddexp overflow.
_LOSSES = [aten.cross_entropy_loss, aten.nll_loss_nd, aten.nll_loss, aten.nll_loss2d]
_DECOMPOSED = [
    packet.default
    for packet in (*_LOSSES, aten.nll_loss_forward, aten.nll_loss2d_forward, aten.logaddexp, aten.logaddexp2)
]
_RESIZES = [getattr(aten, f"upsample_{mode}").vec for mode in ("linear1d", "bilinear2d", "bicubic2d", "trilinear3d")]


def _constant(value: Any, dtype: Any = ir.DataType.INT64) -> Any:
    return op.Constant(value=ir.tensor(np.array(value, dtype.numpy())))


def _with_four_axes(x: Any, shape: list[int], batch: list[int]) -> Any:
    """From `shape` to one axis for all of `batch`, and the last three."""
    last = [1, 1, 1, *shape][-3:]
    return op.Reshape(op.Expand(x, _constant([*batch, *last])), _constant([math.prod(batch), *last]))


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """ONNX's operator takes four axes that do not broadcast."""
    if dropout_p != 0:
        raise ValueError("attention with a dropout is random, which no port can match")
    shapes = [list(x.shape) for x in (query, key, value)]
    operands, mask = [query, key, value], attn_mask
    is_plain = all(len(shape) == 4 and shape[0] == shapes[0][0] for shape in shapes) and (
        enable_gqa or shapes[0][1] == shapes[1][1] == shapes[2][1]
    )
    if not is_plain:
        # Shared heads stay as they are.
        own = 3 if enable_gqa else 2
        common = np.broadcast_shapes(*(shape[:-own] for shape in shapes))
        shapes = [[*common, *shape[-own:]] for shape in shapes]
        batch = shapes[0][:-3]
        operands = [_with_four_axes(x, shape, batch) for x, shape in zip(operands, shapes, strict=True)]
        if mask is not None and len(batch) > 1:
            mask = _with_four_axes(mask, list(mask.shape), batch)
    result = op.Attention(*operands, attn_mask=mask, scale=scale, is_causal=is_causal)[0]
    return result if is_plain else op.Reshape(result, _constant([*shapes[0][:-1], shapes[2][-1]]))


def _shift(direction: str) -> Any:
    """The exporter goes through unsigned types, and gives the result of a u8 a sign."""

    def shift(self: Any, other: Any) -> Any:
        tensors = [x for x in (self, other) if isinstance(x, ir.Value)]
        dtype = max(tensors, key=lambda x: (len(x.shape) > 0, x.dtype.bitwidth)).dtype
        operands = [op.Cast(x, to=dtype) if isinstance(x, ir.Value) else _constant(x, dtype) for x in (self, other)]
        return op.BitShift(*operands, direction=direction)

    return shift


_TRANSLATIONS = {aten.scaled_dot_product_attention.default: _attention} | {
    getattr(packet, overload): _shift(direction)
    for direction, packets in [
        ("LEFT", (aten.__lshift__, aten.bitwise_left_shift)),
        ("RIGHT", (aten.__rshift__, aten.bitwise_right_shift)),
    ]
    for packet in packets
    for overload in packet.overloads()
    if not overload.endswith("out")
}


def _resize_by_size(node: Any) -> None:
    """ONNX's scales are f32, which can give another extent. With aligned corners, the extents alone say the same."""
    x, _, aligns_corners, _ = node.args
    size = list(node.meta["val"].shape[2:])
    if aligns_corners and all(isinstance(extent, int) for extent in size):
        node.args = (x, size, True, None)


def to_onnx(captured: Any) -> Any:
    """From an ExportedProgram to an ONNXProgram."""
    for node in captured.graph.nodes:
        if node.target in _RESIZES:
            _resize_by_size(node)
    captured.graph_module.recompile()
    # This traces the whole model again.
    if any(node.target in _DECOMPOSED for node in captured.graph.nodes):
        known = {**torch._decomp.decomposition_table, **torch.export.default_decompositions().materialize()}
        captured = captured.run_decompositions(
            {operator: known[operator] for operator in _DECOMPOSED if operator in known}
        )
    return torch.onnx.export(
        captured, opset_version=_OPSET, custom_translation_table=_TRANSLATIONS, optimize=False, verbose=False
    )
