"""Pools and resampling, forward and backward."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._graph import Graph, Value
from .layers import per_axis
from .table import LOWERINGS, lowers

aten = torch.ops.aten

# Such a function applies an operator along one spatial axis. It takes images whose other spatial axes have one pixel,
# and the index of that axis.
AlongAxis = Callable[[Tensor, int], Tensor]


def _only(values: Sequence[Any], axis: int, neutral: Any) -> list[Any]:
    return [value if index == axis else neutral for index, value in enumerate(values)]


def _matrices(run: AlongAxis, extents: Sequence[int]) -> list[Tensor]:
    """Returns the matrix of a linear, separable operator along each axis, by running it on an identity matrix."""
    identities = (torch.eye(n, dtype=torch.float64, device="cpu") for n in extents)
    return [
        run(eye.reshape(len(eye), 1, *_only(extents, axis, 1)), axis).flatten(1) for axis, eye in enumerate(identities)
    ]


def _times(g: Graph, x: Value, matrices: Sequence[Tensor]) -> Value:
    rank, dtype = x.rank, torch.promote_types(x.dtype, torch.float32)
    for axis, matrix in enumerate(matrices, rank - len(matrices)):
        order = [*range(axis), *range(axis + 1, rank), axis]
        factor = g.cast(g.literal(matrix.to(dtype).contiguous()), dtype if not x.dtype.is_floating_point else x.dtype)
        product = g.op("MatMul", g.transpose(g.cast(x, factor.dtype), order), factor, _resamples=1)
        x = g.transpose(product, [order.index(each) for each in range(rank)])
    return x


def _forward(g: Graph, x: Value, count: int, run: AlongAxis) -> Value:
    return _times(g, x, _matrices(run, x.dims[-count:]))


def _backward(g: Graph, out: Tensor, gradient: Value, count: int, run: AlongAxis) -> Value:
    return _times(g, gradient, [matrix.T for matrix in _matrices(run, out.shape[-count:])])


def _batched(g: Graph, x: Value, count: int) -> Value:
    return x if x.rank == count + 2 else g.reshape(x, [1, *x.dims])


def _unbatched(g: Graph, y: Value, out: Tensor, count: int) -> Value:
    return y if out.dim() == count + 2 else g.reshape(y, out.shape)


def _window(count: int, kernel: Any, stride: Any, padding: Any) -> list[list[int]]:
    return [per_axis(each if isinstance(each, list) else [each], count) for each in (kernel, stride or kernel, padding)]


def _add_average_pool(count: int) -> None:
    name = f"avg_pool{count}d"

    def along_axis(kernel: Any, stride: Any, padding: Any, ceil: bool, counts_pads: bool, divisor: Any) -> AlongAxis:
        kernel, stride, padding = _window(count, kernel, stride, padding)
        return lambda x, axis: getattr(aten, name)(
            x,
            *(_only(each, axis, neutral) for each, neutral in [(kernel, 1), (stride, 1), (padding, 0)]),
            ceil,
            counts_pads,
            divisor and (divisor if axis == 0 else 1),
        )

    def forward(g: Graph, out: Tensor, x: Value, *given: Any) -> Value:
        defaults: tuple[Any, ...] = None, [], 0, False, True, None
        settings = given + defaults[len(given) :]
        kernel, stride, padding = _window(count, *settings[:3])
        if settings[5] is not None or not x.dtype.is_floating_point:
            return _forward(g, x, count, along_axis(*settings))
        flags = {"ceil_mode": int(settings[3]), "count_include_pad": int(settings[4])}
        y = g.op("AveragePool", _batched(g, x, count), kernel_shape=kernel, strides=stride, pads=padding * 2, **flags)
        return _unbatched(g, y, out, count)

    LOWERINGS[name] = forward
    LOWERINGS[f"{name}_backward"] = lambda g, out, dy, _, *settings: _backward(g, out, dy, count, along_axis(*settings))


def _add_adaptive_pool(count: int) -> None:
    name = f"_adaptive_avg_pool{count}d"

    def along_axis(sizes: Sequence[int]) -> AlongAxis:
        return lambda x, axis: getattr(aten, name)(x, _only(sizes[-count:], axis, 1))

    def forward(g: Graph, out: Tensor, x: Value, sizes: list[int]) -> Value:
        if any(extent % size for extent, size in zip(x.dims[-count:], sizes, strict=True)):
            return _forward(g, x, count, along_axis(sizes))
        kernel = [extent // size for extent, size in zip(x.dims[-count:], sizes, strict=True)]
        return _unbatched(
            g, g.op("AveragePool", _batched(g, x, count), kernel_shape=kernel, strides=kernel), out, count
        )

    LOWERINGS[name] = forward
    LOWERINGS[f"{name}_backward"] = lambda g, out, dy, _: _backward(g, out, dy, count, along_axis(dy.dims))


def _windows(g: Graph, x: Value, taps: Sequence[Sequence[Sequence[int]]]) -> tuple[Value, Value]:
    """Returns the values in each window, along a last axis, and their positions in the image.

    `taps` lists, for each axis, the pixels of each window.
    """
    places = torch.zeros(1, 1, dtype=torch.int64, device="cpu")
    for extent, windows in zip(x.dims[-len(taps) :], taps, strict=True):
        # A short window repeats its last pixel.
        longest = max(map(len, windows))
        own = torch.tensor([[*each, *[each[-1]] * (longest - len(each))] for each in windows], device="cpu")
        places = (places[:, None, :, None] * extent + own[None, :, None, :]).flatten(2).flatten(0, 1)
    table = g.reshape(g.literal(places.flatten()), places.shape)
    planes = g.reshape(x, [math.prod(x.dims[: -len(taps)]), math.prod(x.dims[-len(taps) :])])
    return g.op("Gather", planes, table, axis=1), table


def _winners(g: Graph, windows: Value, table: Value, shape: Sequence[int]) -> Value:
    """Returns the position of each window's maximum. An ArgMax makes the pixel that gets the gradient a choice."""
    (taps,) = g.ops("ArgMax", [torch.int64], windows, axis=2, keepdims=0)
    starts = g.literal(torch.arange(table.dims[0], device="cpu") * table.dims[1])
    return g.reshape(g.op("Gather", g.reshape(table, [-1]), g.op("Add", taps, starts)), shape)


def _add_max_pools(count: int) -> None:
    def forward(g: Graph, out: Any, x: Value, *given: Any) -> tuple[Value, Value]:
        defaults: tuple[Any, ...] = None, [], 0, [1], False
        *window, dilation, ceil = given + defaults[len(given) :]
        (kernel, stride, padding), dilation = _window(count, *window), per_axis(dilation, count)
        settings = zip(x.dims[-count:], out[0].shape[-count:], kernel, stride, padding, dilation, strict=True)
        taps = [
            [[p for p in range(i * s - pad, i * s - pad + k * d, d) if 0 <= p < n] or [0] for i in range(size)]
            for n, size, k, s, pad, d in settings
        ]
        attributes = {"kernel_shape": kernel, "strides": stride, "pads": padding * 2, "dilations": dilation}
        y = g.op("MaxPool", _batched(g, x, count), ceil_mode=int(ceil), **attributes)
        return _unbatched(g, y, out[0], count), _winners(g, *_windows(g, x, taps), out[1].shape)

    def adaptive(g: Graph, out: Any, x: Value, sizes: list[int]) -> tuple[Value, Value]:
        pairs = zip(x.dims[-count:], sizes, strict=True)
        windows, table = _windows(g, x, [[range(i * n // m, -(-(i + 1) * n // m)) for i in range(m)] for n, m in pairs])
        return g.reshape(g.reduce("ReduceMax", windows, [2]), out[0].shape), _winners(g, windows, table, out[1].shape)

    def backward(g: Graph, out: Tensor, dy: Value, *arguments: Any) -> Value:
        planes = math.prod(out.shape[:-count])
        rows = [g.reshape(each, [planes, math.prod(dy.dims[-count:])]) for each in (arguments[-1], dy)]
        zeros = g.full([planes, math.prod(out.shape[-count:])], 0, out.dtype)
        return g.reshape(g.op("ScatterElements", zeros, *rows, axis=1, reduction="add"), out.shape)

    lowers(f"max_pool{count}d_with_indices")(forward)
    lowers(f"adaptive_max_pool{count}d")(adaptive)
    lowers(f"max_pool{count}d_with_indices_backward adaptive_max_pool{count}d_backward")(backward)


def _add_resize(name: str, count: int, mode: str = "") -> None:
    """Registers a resampling operator. `mode` is the mode of the equivalent ONNX Resize, if there is one."""
    flags = 0 if "nearest" in name else 1

    def along_axis(sizes: list[int], settings: Sequence[Any]) -> AlongAxis:
        scales = [*settings[flags:], *[None] * count][:count]
        operator = getattr(aten, name).default
        others = count - 1
        # All axes are treated alike. The last one is used, since the antialiased kernels fail on images one pixel wide.
        return lambda x, axis: operator(
            x.movedim(2 + axis, -1), [1] * others + [sizes[axis]], *settings[:flags], *[None] * others, scales[axis]
        )

    def forward(g: Graph, out: Tensor, x: Value, sizes: list[int], *settings: Any) -> Value:
        extents, run = x.dims[2:], along_axis(sizes, settings)
        if flags == 0:
            ramps = (
                torch.arange(n, device="cpu").float().reshape(1, 1, *_only(extents, axis, 1))
                for axis, n in enumerate(extents)
            )
            sources = [run(ramp, axis).flatten().long() for axis, ramp in enumerate(ramps)]
            pairs = zip(sources, extents, strict=True)
            if all(torch.equal(own, torch.arange(len(own), device="cpu") * n // len(own)) for own, n in pairs):
                how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                return g.op("Resize", x, None, None, g.integers(out.shape), mode="nearest", **how)
            for axis, own in enumerate(sources, 2):
                x = g.op("Gather", x, g.literal(own), axis=axis)
            return x
        is_aligned = settings[0]
        # A given scale spaces the samples, even where the extent was rounded down from it.
        is_whole = all(
            scale is None or n * scale == m for n, m, scale in zip(extents, sizes, settings[1:], strict=False)
        )
        if not mode or not (is_aligned or is_whole) or not x.dtype.is_floating_point:
            return _forward(g, x, count, run)
        grid = "align_corners" if is_aligned else "half_pixel"
        return g.op("Resize", x, None, None, g.integers(out.shape), mode=mode, coordinate_transformation_mode=grid)

    def backward(g: Graph, out: Tensor, dy: Value, sizes: list[int], _: Any, *settings: Any) -> Value:
        return _backward(g, out, dy, count, along_axis(sizes, settings))

    LOWERINGS[f"{name}.default"] = forward
    LOWERINGS[f"{name}_backward"] = backward


def _add_padding_gradient(name: str, count: int) -> None:
    def backward(g: Graph, out: Tensor, dy: Value, _: Value, pads: list[int]) -> Value:
        def run(x: Tensor, axis: int) -> Tensor:
            return getattr(aten, name)(x, [pad if count - 1 - i // 2 == axis else 0 for i, pad in enumerate(pads)])

        return _backward(g, out, dy, count, run)

    LOWERINGS[f"{name}_backward"] = backward


for _count, _linear in enumerate(["linear", "bilinear", "trilinear"], 1):
    _add_resize(f"upsample_nearest{_count}d", _count)
    _add_resize(f"_upsample_nearest_exact{_count}d", _count)
    _add_resize(f"upsample_{_linear}{_count}d", _count, "linear")
    _add_padding_gradient(f"reflection_pad{_count}d", _count)
    _add_padding_gradient(f"replication_pad{_count}d", _count)
    if _count > 1:
        _add_average_pool(_count)
        _add_adaptive_pool(_count)
        _add_max_pools(_count)
_add_resize("upsample_bicubic2d", 2, "cubic")
for _filter in "bilinear", "bicubic", "lanczos":
    _add_resize(f"_upsample_{_filter}2d_aa", 2)


@lowers("grid_sampler_2d grid_sampler_3d")
def _grid_sample(g: Graph, _: Tensor, x: Value, grid: Value, mode: int, padding: int, is_aligned: bool) -> Value:
    modes = {"mode": ("linear", "nearest", "cubic")[mode], "padding_mode": ("zeros", "border", "reflection")[padding]}
    return g.op("GridSample", x, grid, align_corners=int(is_aligned), **modes)
