"""Products, convolutions, norms and attention. Each stays one node, since the noise model and causes work on nodes."""

import math
from typing import Any

import torch
from torch import Tensor

from .._graph import Graph, Value
from .reductions import moments
from .table import FUNCTIONAL_FORMS, decomposes, lowers


def _untransposed(x: Value) -> tuple[Value, int]:
    """Returns the operand of a transpose and 1, or else `x` and 0, so that a weight is read in its stored layout."""
    source = x.operand_of("Transpose")
    return (x, 0) if source is None else (source, 1)


@lowers("mm _int_mm")
def _mm(g: Graph, out: Tensor, a: Value, b: Value, *_: Any) -> Value:
    (right, is_transposed), dtype = _untransposed(b), out.dtype
    if not is_transposed or not dtype.is_floating_point:
        return g.op("MatMul", g.cast(a, dtype), g.cast(b, dtype))
    return g.op("Gemm", g.cast(a, dtype), g.cast(right, dtype), transB=1)


@lowers("addmm")
def _addmm(g: Graph, out: Tensor, bias: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value | None:
    if not out.dtype.is_floating_point:
        return None
    right, is_transposed = _untransposed(b)
    factors = {name: float(value) for name, value in [("alpha", alpha), ("beta", beta)] if value != 1}
    return g.op("Gemm", a, right, bias if beta != 0 else None, transB=is_transposed, **factors)


@lowers("bmm")
def _bmm(g: Graph, out: Tensor, a: Value, b: Value, *_: Any) -> Value:
    """Restores the batch axes that `matmul` flattened for this operator, which keeps an attention recognisable."""
    left, right = (x.operand_of("Reshape") or x for x in (a, b))
    batch = (left.shape or ())[:-2]
    if (left.shape, right.shape) != ((*batch, *a.dims[1:]), (*batch, *b.dims[1:])):
        return g.op("MatMul", a, b)
    product = g.op("MatMul", left, right)
    product.shape = (*batch, *out.shape[1:])
    return g.reshape(product, out.shape)


@lowers("mv dot vdot")
def _product_with_vector(g: Graph, _: Tensor, a: Value, b: Value) -> Value:
    return g.op("MatMul", a, b)


@decomposes("addbmm")
def _addbmm(_: Tensor, bias: Tensor, a: Tensor, b: Tensor, **factors: float) -> Tensor:
    return torch.addmm(bias, a.transpose(0, 1).flatten(1), b.flatten(0, 1), **factors)


@decomposes("_trilinear")
def _trilinear(_: Tensor, *arguments: Any) -> Tensor:
    factors = list(arguments[:3])
    for index, axes in enumerate(arguments[3:6]):
        for axis in sorted(axes):
            factors[index] = factors[index].unsqueeze(axis)
    return (factors[0] * factors[1] * factors[2]).sum(arguments[6])


@lowers("_grouped_mm")
def _grouped_rows(g: Graph, _: Tensor, x: Value, weights: Value, ends: Any = None, bias: Any = None, *__: Any) -> Any:
    if (x.rank, weights.rank) != (2, 3) or bias is not None:
        return None
    rows = g.reshape(g.literal(torch.arange(x.dims[0], device="cpu")), [x.dims[0], 1])
    groups = g.reduce("ReduceSum", g.cast(g.test("GreaterOrEqual", rows, g.cast(ends, torch.int64)), torch.int64), [1])
    source = weights.operand_of("Transpose")
    is_transposed = source is not None and weights.node is not None and weights.node.attributes["perm"] == [0, 2, 1]
    last = weights.dims[0] - 1
    stored = source if is_transposed else weights
    product = g.op("GroupedMatMul", x, stored, g.apply("Min", groups, last), transB=int(is_transposed))
    # PyTorch leaves the rows past the last group unwritten.
    return g.where(g.test("LessOrEqual", groups, g.integers(last)), g.op("Squeeze", product, g.integers([1])), 0)


@decomposes("_grouped_mm")
def _grouped_mm(_: Tensor, a: Tensor, b: Tensor, ends: Any = None, bias: Any = None, *__: Any) -> Tensor:
    if bias is not None:
        raise NotImplementedError
    if ends is None:
        return torch.bmm(a, b)
    # The groups divide the columns of b if a is a stack, and otherwise the summed axis.
    places = torch.arange(b.shape[1] if a.dim() == 3 else b.shape[0], device=a.device)
    is_member = torch.searchsorted(ends, places, right=True) == torch.arange(len(ends), device=a.device)[:, None]
    if a.dim() == 3:
        return torch.where(is_member[:, None], a @ b, 0).sum(0)
    return torch.where(is_member[:, None], a, 0) @ b


def _dequantised(x: Tensor, scale: Tensor) -> Tensor:
    """A scale is for the tensor, for each row or column, or for each block."""
    scale = scale.float().reshape(1, 1) if scale.numel() == 1 else scale.float()
    for axis in range(2):
        if scale.shape[axis] not in (1, x.shape[axis]):
            block = 2 ** math.ceil(math.log2(x.shape[axis] / scale.shape[axis]))
            scale = scale.index_select(axis, torch.arange(x.shape[axis], device=x.device) // block)
    return x.float() * scale


@decomposes("_scaled_mm")
def _scaled_mm(
    out: Tensor, a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, bias: Any = None, scale: Any = None, *_: Any
) -> Tensor:
    if scale_a.numel() in (1, len(a)) and scale_b.numel() in (1, b.shape[1]):
        # The matrix unit sees the codes, and the scales come after it.
        product = (a.float() @ b.float()) * (scale_a.reshape(-1, 1) * scale_b.reshape(1, -1))
    else:
        product = _dequantised(a, scale_a) @ _dequantised(b, scale_b)
    product = product if bias is None else product + bias
    return product / scale if scale is not None and out.element_size() == 1 else product


@decomposes("_scaled_mm_v2")
def _scaled_mm_v2(out: Tensor, a: Tensor, b: Tensor, *arguments: Any) -> Tensor:
    scales_a, _, swizzles_a, scales_b, _, swizzles_b, bias = arguments[:7]
    if len(scales_a) > 1 or len(scales_b) > 1 or any(swizzles_a + swizzles_b):
        raise NotImplementedError
    return _scaled_mm(out, a, b, scales_a[0], scales_b[0], bias)


def per_axis(values: list[int], count: int) -> list[int]:
    return list(values) * count if len(values) == 1 else list(values)


@lowers("convolution _convolution")
def _convolution(g: Graph, _: Tensor, x: Value, weight: Value, bias: Value | None, *settings: Any) -> Value:
    strides, pads, dilations, is_transposed, extra, groups = settings[:6]
    axes = weight.rank - 2
    attributes = {
        "strides": per_axis(strides, axes),
        "pads": per_axis(pads, axes) * 2,
        "dilations": per_axis(dilations, axes),
        "group": groups,
    }
    if is_transposed:
        return g.op("ConvTranspose", x, weight, bias, output_padding=per_axis(extra, axes), **attributes)
    return g.op("Conv", x, weight, bias, **attributes)


def _gain(g: Graph, given: Value | None, shape: list[int], default: float, dtype: Any) -> Value:
    return g.literal(torch.full(shape, default, dtype=dtype, device="cpu")) if given is None else g.cast(given, dtype)


def _statistics(g: Graph, x: Value, axes: list[int], epsilon: float, like: Tensor) -> list[Value]:
    """Returns the mean and the inverse standard deviation. They are dropped unless a backward pass reads them."""
    mean, variance = moments(g, g.cast(x, like.dtype), axes)
    return [
        g.reshape(each, like.shape)
        for each in (mean, g.op("Reciprocal", g.op("Sqrt", g.apply("Add", variance, epsilon))))
    ]


@lowers("native_layer_norm")
def _layer_norm(g: Graph, out: Any, x: Value, shape: list[int], gain: Any, bias: Any, epsilon: float) -> list[Value]:
    bias = None if bias is None else g.cast(bias, x.dtype)
    y = g.op("LayerNormalization", x, _gain(g, gain, shape, 1, x.dtype), bias, axis=-len(shape), epsilon=float(epsilon))
    return [y, *_statistics(g, x, list(range(x.rank - len(shape), x.rank)), epsilon, out[1])]


@lowers("_fused_rms_norm")
def _rms_norm(g: Graph, out: Any, x: Value, shape: list[int], gain: Any, epsilon: float | None) -> list[Value]:
    epsilon = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps if epsilon is None else float(epsilon)
    y = g.op("RMSNormalization", x, _gain(g, gain, shape, 1, x.dtype), axis=-len(shape), epsilon=epsilon)
    squares = g.reduce("ReduceMean", g.apply("Pow", g.cast(x, out[1].dtype), 2), range(x.rank - len(shape), x.rank))
    return [y, g.reshape(g.op("Reciprocal", g.op("Sqrt", g.apply("Add", squares, epsilon))), out[1].shape)]


@lowers("native_group_norm")
def _group_norm(g: Graph, out: Any, x: Value, gain: Any, bias: Any, *sizes: Any) -> list[Value]:
    batch, channels, pixels, groups, epsilon = sizes
    parameters = _gain(g, gain, [channels], 1, x.dtype), _gain(g, bias, [channels], 0, x.dtype)
    images = x if x.rank > 2 else g.reshape(x, [batch, channels, pixels])
    y = g.op("GroupNormalization", images, *parameters, num_groups=groups, epsilon=float(epsilon))
    y.shape = images.shape
    rows = g.reshape(x, [batch, groups, channels // groups * pixels])
    return [g.reshape(y, x.dims), *_statistics(g, rows, [2], epsilon, out[1])]


@lowers("native_batch_norm")
def _batch_norm(g: Graph, out: Any, x: Value, gain: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Any:
    is_training, _, epsilon = settings
    channels = x.dims[1]
    parameters = _gain(g, gain, [channels], 1, x.dtype), _gain(g, bias, [channels], 0, x.dtype)
    if not is_training:
        statistics = g.cast(mean, x.dtype), g.cast(variance, x.dtype)
        y = g.op("BatchNormalization", x, *parameters, *statistics, epsilon=float(epsilon))
        return [y, *(g.full(unused.shape, 0, unused.dtype) for unused in out[1:])]
    # With the batch's own statistics, a batch norm is an instance norm of one image that holds the whole batch.
    order = [1, 0, *range(2, x.rank)]
    by_channel = g.transpose(x, order)
    y = g.op(
        "InstanceNormalization",
        g.reshape(by_channel, [1, channels, math.prod(x.dims) // channels]),
        *parameters,
        epsilon=float(epsilon),
    )
    return [
        g.transpose(g.reshape(y, by_channel.dims), order),
        *_statistics(g, x, [0, *range(2, x.rank)], epsilon, out[1]),
    ]


def _updating_batch_norm(
    x: Tensor, gain: Any, bias: Any, mean: Tensor, variance: Tensor, *settings: Any
) -> list[Tensor]:
    is_training, momentum, epsilon = settings
    if not is_training:
        return [mean, variance, *torch.native_batch_norm(x, gain, bias, mean, variance, False, momentum, epsilon)]
    own_variance, own_mean = torch.var_mean(x.to(mean.dtype), [0, *range(2, x.dim())])
    running = [old + momentum * (new - old) for old, new in [(mean, own_mean), (variance, own_variance)]]
    return [*running, *torch.native_batch_norm(x, gain, bias, None, None, True, momentum, epsilon)]


FUNCTIONAL_FORMS.update(dict.fromkeys(["native_batch_norm", "_native_batch_norm_legit.default"], _updating_batch_norm))
FUNCTIONAL_FORMS["_batch_norm_with_update"] = lambda *given: _updating_batch_norm(*given[:5], True, *given[5:])


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    g: Graph, out: Any, q: Value, k: Value, v: Value, _: float = 0, is_causal: bool = False, **options: Any
) -> Any:
    mask, scale = options.get("attn_mask"), options.get("scale")
    attributes = {} if scale is None else {"scale": float(scale)}
    if mask is not None:
        # onnxruntime broadcasts neither the queries nor the keys of a mask.
        mask = g.expand(mask, (*mask.dims[:-2], q.dims[-2], k.dims[-2]))
    y = g.op(
        "Attention", q, k, v, None if mask is None else g.cast(mask, q.dtype), is_causal=int(is_causal), **attributes
    )
    return y, _log_sum_exp(g, q, k, mask, is_causal, q.dims[-1] ** -0.5 if scale is None else scale)


def _log_sum_exp(g: Graph, q: Value, k: Value, mask: Value | None, is_causal: bool, scale: float) -> Value:
    """Returns what a fused attention saves for its backward pass. It is dropped unless the model returns it."""
    heads = torch.arange(q.dims[1], device="cpu") // (q.dims[1] // k.dims[1])
    keys = g.transpose(g.op("Gather", k, g.literal(heads), axis=1), [0, 1, 3, 2])
    scores = g.apply("Mul", g.op("MatMul", q, keys), scale)
    if mask is not None:
        scores = g.apply("Add", scores, mask)
    if is_causal:
        scores = g.where(g.op("Trilu", g.full([q.dims[2], k.dims[2]], 1, torch.bool), upper=0), scores, -math.inf)
    return g.reduce("ReduceLogSumExp", scores, [3], False)
