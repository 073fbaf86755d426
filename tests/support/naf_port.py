"""NAF's guide check in PyTorch, as a port would have it, and the mistakes that it might make.

Unlike the model under test, it forms the dense map, with one softmax over all cells, and samples that with grid_sample.
"""

import math

import numpy as np
from support.harness import optional_module

torch = optional_module("torch")
functional = torch.nn.functional

PREFIX = "naf.image_encoder."
HEADS = 4


def random_checkpoint(seed):
    """Stored as f16, but for the periods."""
    rng = np.random.default_rng(seed)
    weights = {}

    def add_convolution(name, inputs, kernel):
        weights[f"{name}.weight"] = rng.normal(0, math.sqrt(2 / inputs) / kernel, (128, inputs, kernel, kernel))
        weights[f"{name}.bias"] = rng.normal(0, 0.1, 128)

    for stack, kernel in (("encoder", 1), ("sem_encoder", 3)):
        add_convolution(f"{stack}.0", 3, kernel)
        for block, half in ((1, 1), (1, 2), (2, 1), (2, 2)):
            weights[f"{stack}.{block}.norm{half}.weight"] = rng.normal(1, 0.2, 128)
            weights[f"{stack}.{block}.norm{half}.bias"] = rng.normal(0, 0.2, 128)
            add_convolution(f"{stack}.{block}.conv{half}", 128, kernel)
    checkpoint = {PREFIX + name: values.astype(np.float16) for name, values in weights.items()}
    return checkpoint | {PREFIX + "rope.periods": (100 ** (np.arange(16) / 16)).astype(np.float32)}


def synthetic_inputs():
    n = np.arange(29)
    inputs = {
        "image": (13 * np.arange(3 * 32 * 32) % 257 / 256).reshape(1, 3, 32, 32),
        "values": (17 * np.arange(16 * 1024) % 101 / 50 - 1).reshape(16, 1024),
        "uv": np.concatenate([[(0, 0), (1, 1), (0.5, 0.5), (-1, 2)], np.stack([n / 28, 7 * n % 29 / 28], 1)]),
    }
    return {name: values.astype(np.float32) for name, values in inputs.items()}


def random_inputs(height, width, grid, channels, points, seed=0):
    rng = np.random.default_rng(seed)
    inputs = {
        "image": rng.random((1, 3, height, width)),
        "values": rng.standard_normal((grid * grid, channels)),
        "uv": rng.uniform(-0.2, 1.2, (points, 2)),
    }
    return {name: values.astype(np.float32) for name, values in inputs.items()}


class Port:
    """`operands` is the type that convolutions round theirs to. `stages` fills as the port runs."""

    def __init__(self, checkpoint, *, operands=torch.float32, window=9, border="zero", mistake=None):
        self.weights = {k.removeprefix(PREFIX): torch.tensor(v).float() for k, v in checkpoint.items()}
        self.operands, self.window, self.border, self.mistake = operands, window, border, mistake
        self.stages = {}

    def run(self, inputs, targets=(16, 32)):
        image, values, uv = (torch.tensor(inputs[name]) for name in ("image", "values", "uv"))
        stacks = [self.encode(image, "encoder"), self.encode(image, "sem_encoder")]
        encoded = self.record("encoded", torch.cat(stacks[:: -1 if self.mistake == "stacks_reversed" else 1], 1)[0])
        features = [self.sample(self.upsample(encoded, values, target), uv) for target in targets]
        return self.record("output", torch.stack(features)).numpy()

    def record(self, name, tensor):
        self.stages[name] = tensor.contiguous().numpy()
        return tensor

    def convolve(self, x, name):
        weight = self.weights[f"{name}.weight"]
        mode = {"zero_padding": "constant", "replicate_padding": "replicate"}.get(self.mistake, "reflect")
        x = functional.pad(x, [weight.shape[-1] // 2] * 4, mode)
        x, weight = (operand.to(self.operands).float() for operand in (x, weight))
        return self.record(name, functional.conv2d(x, weight, self.weights[f"{name}.bias"]))

    def normalise(self, x, name):
        groups = 4 if self.mistake == "four_groups" else 8
        epsilon = 1e-6 if self.mistake == "epsilon" else 1e-5
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.record(name, functional.group_norm(x, groups, gain, bias, epsilon))

    def encode(self, image, stack):
        x = self.convolve(image, f"{stack}.0")
        for block in (f"{stack}.1", f"{stack}.2"):
            skip = x
            for half in (1, 2):
                x = self.convolve(functional.silu(self.normalise(x, f"{block}.norm{half}")), f"{block}.conv{half}")
            if self.mistake == "skip_connection":
                x = self.record(f"{block}.conv2", x + skip)
        return x

    def rotate(self, x):
        size = x.shape[-1]
        positions = 2 * (torch.arange(size) + (0 if self.mistake == "rope_without_half" else 0.5)) / size - 1
        angles = 2 * math.pi * positions / self.weights["rope.periods"][:, None]
        axes = [angles[:, :, None].expand(16, size, size), angles[:, None, :].expand(16, size, size)]
        angles = torch.cat(axes[:: -1 if self.mistake == "rope_axes_swapped" else 1])
        a, b = x.reshape(HEADS, 2, 32, size, size).unbind(1)
        cos, sin = angles.cos(), angles.sin()
        return torch.stack([a * cos - b * sin, b * cos + a * sin], 1).reshape(x.shape)

    def reads(self, size, grid):
        """Along one axis: how many of each pixel's dilated taps land in each cell."""
        dilation, reach = size // grid, self.window // 2
        centres = torch.arange(size)
        if self.border == "slide":
            centres = centres.clamp(reach * dilation, size - 1 - reach * dilation)
        taps = centres[:, None] + dilation * (torch.arange(-reach, reach + 1) + (self.mistake == "window_off_centre"))
        if self.border == "clamp":
            taps = taps.clamp(0, size - 1)
        return (taps[..., None] // dilation == torch.arange(grid)).sum(1).float()

    def upsample(self, encoded, values, size):
        grid = math.isqrt(len(values))
        pooled = functional.adaptive_avg_pool2d(encoded, size)
        q = self.record(f"t{size}.q", self.rotate(pooled))
        k = functional.adaptive_avg_pool2d(pooled if self.mistake == "keys_before_rope" else q, grid)
        k = self.record(f"t{size}.k", k).reshape(HEADS, 64, -1)
        q = q.reshape(HEADS, 64, -1) / (16 if self.mistake == "scale" else 8)
        scores = self.record(f"t{size}.scores", torch.einsum("hcp,hck->hpk", q, k))

        # How often each pixel's window reads each cell. The other taps are outside.
        reads = self.reads(size, grid)
        reads = (reads[:, None, :, None] * reads[None, :, None, :]).reshape(size * size, grid * grid)
        outside = (self.window**2 - reads.sum(1, keepdim=True)) * (self.border != "mask")
        logits = torch.cat([scores + reads.log(), outside.log().expand(HEADS, -1, 1)], 2)
        dense = torch.einsum("hpk,khc->hcp", logits.softmax(2)[..., :-1], values.reshape(grid * grid, HEADS, -1))
        return dense.reshape(-1, size, size)

    def sample(self, dense, uv):
        grid = 2 * (uv.flip(1) if self.mistake == "uv_swapped" else uv) - 1
        padding = "zeros" if self.mistake == "zero_sampling" else "border"
        aligned = self.mistake == "align_corners"
        return functional.grid_sample(dense[None], grid[None, None], "bilinear", padding, aligned)[0, :, 0].T
