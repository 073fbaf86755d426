"""Converts the arguments of a compiled Triton kernel, and launches it on the interpreter."""

import math
import re
import struct
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from .. import _core
from .._errors import Error
from . import _storages

_FLOAT_CODES = {"fp16": "<e", "fp32": "<f", "f32": "<f", "fp64": "<d"}
# The code of tf32 among the element types of a tensor map.
_TF32 = 11


def _float_bytes(kind: str, value: float) -> bytes:
    # Triton's launcher truncates a bf16 argument instead of rounding it.
    code, start = ("<f", 2) if kind == "bf16" else (_FLOAT_CODES[kind], 0)
    try:
        return struct.pack(code, value)[start:]
    except OverflowError:
        return struct.pack(code, math.copysign(math.inf, value))[start:]


def _with_true_lines(ptx: str) -> str:
    """Keeps only the first `.loc` of each inline assembly, since LLVM attributes the rest to the next statements."""

    def with_first_line(assembly: re.Match[str]) -> str:
        start, first, rest = assembly[0].partition(".loc")
        return start + first + re.sub(r"(?m)^\s*\.loc\b.*$", "", rest)

    return re.sub(r"(?s)// begin inline asm.*?// end inline asm", with_first_line, ptx)


class _Arguments:
    """The bytes of a kernel's parameters, and the storages that they point into."""

    def __init__(self, descriptor_metadata: Sequence[dict[str, Any]]) -> None:
        self.values: list[tuple[bytes, int | None]] = []
        self.storages: list[tuple[str, int, int, int, Sequence[int], int]] = []
        self._indices: dict[int, int] = {}
        self._wide_numbers: list[Any] = []
        self._descriptor_metadata: Iterator[dict[str, Any]] = iter(descriptor_metadata)

    def add(self, name: str, kind: Any, value: Any) -> None:
        if isinstance(kind, tuple):
            for index, (item_kind, item) in enumerate(zip(kind, value, strict=True)):
                self.add(f"{name}[{index}]", item_kind, item)
        elif kind == "constexpr":
            pass
        elif kind.startswith("tensordesc"):
            self._add_descriptor(name, value)
        elif kind[0] == "*" and value is not None and not isinstance(value, int):
            index, offset = self._locate(name, value)
            self.values.append((offset.to_bytes(8, "little"), index))
        elif kind[0] in "*iu":
            size = 8 if kind[0] == "*" else max(int(kind[1:]) // 8, 1)
            self.values.append(((int(value or 0) % 256**size).to_bytes(size, "little"), None))
            if _storages.LOWEST_ADDRESS <= int(value or 0) < 1 << 48:
                self._wide_numbers.append(torch.tensor([value]))
        else:
            self.values.append((_float_bytes(kind, value), None))

    def add_indirect_storages(self) -> None:
        for storage in _storages.pointed_to(self._wide_numbers):
            self._index_of(storage, "a tensor that an argument holds the address of", 1, ())

    def _index_of(self, storage: Any, name: str, element_bytes: int, shape: Sequence[int]) -> int:
        start, size = storage.data_ptr(), storage.nbytes()
        index = self._indices.setdefault(start, len(self.storages))
        # Storages that were made from one NumPy array may start together.
        if index == len(self.storages) or self.storages[index][2] < size:
            self.storages[index : index + 1] = [
                (name, start, size, element_bytes, shape, _storages.poison_run(storage))
            ]
        return index

    def _locate(self, name: str, value: Any) -> tuple[int, int]:
        # triton.reinterpret wraps a tensor.
        tensor = value if isinstance(value, torch.Tensor) else value.base
        if not tensor.is_cpu:
            raise Error(f"the argument {name} is on {tensor.device}, and on_cpu takes CPU tensors.")
        storage, size = tensor.untyped_storage(), tensor.element_size()
        is_whole = tensor.is_contiguous() and tensor.numel() * size == storage.nbytes()
        if tensor.dtype in (torch.int64, torch.uint64):
            self._wide_numbers.append(tensor.view(torch.int64))
        label = f'tensor "{name}"' if is_whole else f'the storage of tensor "{name}"'
        return self._index_of(storage, label, size, tensor.shape if is_whole else ()), tensor.storage_offset() * size

    def _add_descriptor(self, name: str, descriptor: Any) -> None:
        shape, strides, fills_with_nan = list(descriptor.shape), list(descriptor.strides), descriptor.padding == "nan"
        rounds = getattr(descriptor, "round_f32_to_tf32", None)
        metadata = next(self._descriptor_metadata, None)
        if metadata is None:
            # Before Hopper, Triton computes the addresses itself.
            self.add(name, "*", descriptor.base)
            self.add(name, ("i64",) * 2 * len(shape), shape + strides)
            for switch in [fills_with_nan] if rounds is None else [fills_with_nan, rounds]:
                self.add(name, "i1", switch)
        elif metadata.get("is_im2col") or metadata["fp4_padded"]:
            raise Error(f"the tensor descriptor {name} is of a kind that the interpreter does not support.")
        else:
            index, offset = self._locate(name, descriptor.base)
            tensor_map = _core.encode_tensor_map(
                offset,
                _TF32 if rounds else metadata["elem_type"],
                shape[::-1],
                [stride * metadata["elem_size"] for stride in strides[-2::-1]],
                metadata["block_size"][::-1],
                metadata["swizzle"],
                fills_with_nan,
            )
            self.values.append((tensor_map, index))
        self.add(name, ("i32",) * len(shape) + ("i64",) * len(shape), shape + strides)


class Interpreter:
    def __init__(self, device: _core.Device) -> None:
        self.gpu = device.architecture
        self._device = device
        self._kernels: dict[str, int] = {}

    def launch(self, kernel: Any, grid: tuple[int, int, int], values: Sequence[Any]) -> None:
        if min(grid) <= 0:
            return
        metadata = kernel.metadata
        if kernel.hash not in self._kernels:
            self._kernels[kernel.hash] = self._device.load(_with_true_lines(kernel.asm["ptx"]), kernel.name)
        arguments = _Arguments(getattr(metadata, "tensordesc_meta", None) or ())
        for (name, kind), value in zip(kernel.src.signature.items(), values, strict=True):
            arguments.add(name, kind, value)
        sizes = [
            math.prod(grid) * metadata.num_ctas * size
            for size in (metadata.global_scratch_size, metadata.profile_scratch_size)
        ]
        scratches = [torch.empty(size, dtype=torch.uint8) if size > 0 else None for size in sizes]
        for scratch in scratches:
            arguments.add("scratch", "*", scratch)
        arguments.add_indirect_storages()
        self._device.launch(
            self._kernels[kernel.hash],
            grid,
            32 * metadata.num_warps,
            metadata.num_ctas,
            metadata.shared,
            arguments.storages,
            arguments.values,
            sys.stdout.write,
        )
