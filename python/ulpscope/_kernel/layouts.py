"""Lays out a tensor's values at other strides and offsets."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .case import GIVEN


def storage_of(tensor: Tensor) -> Tensor:
    """Returns a flat view of the tensor's whole storage."""
    return tensor.detach().as_strided((tensor.untyped_storage().nbytes() // tensor.element_size(),), (1,), 0)


def like(tensor: Tensor, storage: Tensor) -> Tensor:
    """Returns a view of `storage` with the shape, strides and offset of `tensor`."""
    return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()


def copy_of(tensor: Tensor) -> Tensor:
    """Returns a copy that, unlike a clone, keeps the tensor's strides, its offset and the contents of its gaps."""
    return like(tensor, storage_of(tensor).clone()).requires_grad_(tensor.requires_grad)


def have_same_bits(a: Tensor, b: Tensor) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    return bool(torch.equal(*(x.detach().cpu().reshape(-1).contiguous().view(torch.uint8) for x in (a, b))))


def _inside(tensor: Tensor, shape: tuple[int, ...], view: Callable[[Tensor], Tensor]) -> Tensor:
    # A kernel that reads a gap gets a NaN, or an index that is valid.
    whole = torch.full(shape, torch.nan if tensor.is_floating_point() else 0, dtype=tensor.dtype, device=tensor.device)
    return view(whole).copy_(tensor)


def _padded(tensor: Tensor, place: int) -> Tensor:
    # The gap varies between arguments, to catch a kernel that uses one tensor's strides for another. The padding keeps
    # the alignment of the rows.
    shape = (*(extent + 1 for extent in tensor.shape[:-1]), tensor.shape[-1] + 16 * (1 + place % 4))
    return _inside(tensor, shape, lambda whole: whole[tuple(map(slice, tensor.shape))])


def _stepped(tensor: Tensor, place: int) -> Tensor:
    step = 2 + place % 2
    return _inside(tensor, (*tensor.shape[:-1], tensor.shape[-1] * step), lambda whole: whole[..., ::step])


def _transposed(tensor: Tensor, _place: int) -> Tensor:
    return tensor if tensor.ndim < 2 else tensor.mT.contiguous().mT


def _permuted(tensor: Tensor, _place: int) -> Tensor:
    return tensor if tensor.ndim < 3 else tensor.transpose(-2, -3).contiguous().transpose(-2, -3)


def _offset(tensor: Tensor, _place: int) -> Tensor:
    return _inside(tensor, (tensor.numel() + 2,), lambda whole: whole[1:-1].view(tensor.shape))


class Layout(NamedTuple):
    # The description, which completes the sentence "the tensors are ...".
    text: str
    least_rank: int
    # The function takes a tensor and its position among the arguments.
    apply: Callable[[Tensor, int], Tensor]


KINDS = {
    GIVEN: Layout("laid out as given", 0, lambda tensor, _place: tensor),
    "padded": Layout("sliced from larger ones", 1, _padded),
    "transposed": Layout("transposed in memory", 2, _transposed),
    "offset": Layout("one element off alignment", 1, _offset),
    "stepped": Layout("strided along the last axis", 1, _stepped),
    "permuted": Layout("permuted in memory before the last axis", 3, _permuted),
}


def laid_out(tensor: Tensor, kind: str, place: int) -> Tensor:
    return KINDS[kind].apply(tensor.detach(), place) if tensor.ndim > 0 else tensor
