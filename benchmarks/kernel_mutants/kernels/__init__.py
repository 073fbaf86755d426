"""The correct kernels. Each is right for any size from 1 up, for any strides and for finite values."""

from ..kernel import Kernel
from . import cuda, elementwise, matmul, norms, reductions, softmax, windows

KERNELS: list[Kernel] = [
    kernel for module in (elementwise, softmax, norms, reductions, windows, matmul, cuda) for kernel in module.KERNELS
]
HALVES = ("tuning", "held-out")
HALF_OF = {kernel.name: HALVES[index % 2] for index, kernel in enumerate(KERNELS)}
