"""Runs one CUDA kernel on PyTorch tensors, through a launch file that is written for the call."""

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import ulpscope

# No correct kernel comes near this, and a mutant that never ends is stopped soon.
STEP_LIMIT = 10_000_000
_FORMATS = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}


def launch(source: Path, grid: Sequence[int], block: Sequence[int], shape: Sequence[int], *arguments: Any) -> Any:
    """The kernel is named as its file is. It takes `arguments`, and then an output in the type of the first of them."""
    dtype = arguments[0].dtype
    if min(grid) == 0:
        # CUDA skips a launch with an empty grid, which leaves the output unwritten.
        return torch.full(tuple(shape), torch.nan, dtype=dtype)
    lines, fields, inputs = ["version = 1", f"step_limit = {STEP_LIMIT}", "[buffers]"], [], {}
    for index, value in enumerate(arguments):
        if isinstance(value, int):
            fields.append(f"{{ i32 = {value} }}")
            continue
        # The kernel gets the whole storage, as it would on a GPU, so that strides mean what they say.
        name, count = f"argument_{index}", value.untyped_storage().nbytes() // value.element_size()
        inputs[name] = value.detach().as_strided((count,), (1,), 0)
        lines.append(f'{name} = {{ format = "{_FORMATS[value.dtype]}", shape = [{count}], role = "input" }}')
        fields.append(f'{{ buffer = "{name}", offset = {value.storage_offset()} }}')
    lines += [
        f'output = {{ format = "{_FORMATS[dtype]}", shape = {list(shape)}, role = "output" }}',
        "[[pass]]",
        f'source = "{source}"',
        f'entry = "{source.stem}"',
        f"grid = {list(grid)}",
        f"block = {list(block)}",
        f'args = [{", ".join(fields)}, "output"]',
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "ran the kernels on", ulpscope.Note)
        print(*lines, sep="\n", file=file, flush=True)
        return torch.from_numpy(ulpscope.run(file.name, inputs)["output"]).to(dtype)
