"""Faults in convolutions, padding, pooling and resizing."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ..tracing import Call
from .fault import Fault


def _padded_after(call: Call) -> Tensor:
    """TensorFlow's SAME padding for a stride of 2, which starts one pixel later than PyTorch's."""
    before, after = call.padding[0] - 1, call.padding[0]
    return call(input=functional.pad(call.input, (before, after, before, after)), padding=0)


def _channels_last_bytes(call: Call) -> Tensor:
    return call(input=call.input.permute(0, 2, 3, 1).reshape(call.input.shape))


def _reads_the_image(call: Call) -> bool:
    return bool(call.input.shape[1] == 3)


def _antialiased(call: Call) -> Tensor:
    return call(input=call.input.float(), antialias=True).to(call.input.dtype)


_conv = partial(Fault, function=functional.conv2d, subjects=("resnet", "dinov2"))
_pad = partial(Fault, function=functional.pad, subjects=("unet",), cause="padding_mode", systemic=True)
_resize = partial(Fault, function=functional.interpolate, subjects=("unet",))

FAULTS = [
    _conv("kernel_flipped", instead=lambda call: call(weight=call.weight.flip(2, 3)), cause="kernel_flipped"),
    _conv(
        "padding_shifted",
        instead=_padded_after,
        subjects=("resnet",),
        cause="padding_shifted",
        where=lambda call: call.stride[0] == 2 and call.padding[0] > 0,
    ),
    _conv("channels_last_bytes", instead=_channels_last_bytes),
    _conv("bgr_for_rgb", instead=lambda call: call(input=call.input.flip(1)), where=_reads_the_image),
    _pad("zeros_for_reflection", instead=lambda call: call(mode="constant")),
    _pad("edge_for_reflection", instead=lambda call: call(mode="replicate")),
    Fault(
        "pool_padding_counted",
        functional.avg_pool2d,
        lambda call: call(count_include_pad=True),
        ("unet",),
        "pool_padding_counted",
    ),
    _resize("bilinear_for_bicubic", instead=lambda call: call(mode="bilinear"), cause="resize_mode"),
    _resize("nearest_resize", instead=lambda call: call(mode="nearest"), cause="resize_mode"),
    _resize("align_corners", instead=lambda call: call(align_corners=True), cause="align_corners"),
    _resize("antialiasing", instead=_antialiased, where=_reads_the_image),
    Fault(
        "skip_connection_swapped",
        torch.cat,
        lambda call: call(tensors=call.tensors[::-1]),
        ("unet",),
        "operands_swapped",
    ),
]
