"""Writes seeded random inputs for the three example kernels: w2a8.npz, swin.npz and naf.npz. It needs only NumPy."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def w2a8_inputs(rows: tuple[int, ...] = (160, 40, 40), columns: int = 2560) -> dict[str, Array]:
    """`rows` are those of the scale groups. Any bytes are packed weights, if none of their codes is 0."""
    random = np.random.default_rng(0)
    codes = random.integers(1, 4, (sum(rows), columns // 4, 4))
    return {
        "packed": (codes << [0, 2, 4, 6]).sum(-1).astype(np.uint8),
        "a": random.integers(-128, 128, (1, columns), np.int8),
        # Eight bits of precision, so that bf16 holds them.
        "a_scale": random.integers(128, 256, 1).astype(np.float32) / 4,
        "w_scales": random.integers(128, 256, len(rows)).astype(np.float32) / 128,
        "group_rows": np.array(rows, np.int32),
    }


def e4m3_codes(values: Array) -> Array:
    exponent, fraction = np.divmod(np.arange(127), 8)
    grid = np.where(exponent == 0, fraction, 8 + fraction) * 2.0 ** (np.maximum(exponent, 1) - 10)
    magnitudes = np.searchsorted((grid[:-1] + grid[1:]) / 2, np.abs(values))
    return np.asarray(magnitudes + 128 * (values < 0), np.uint8)


def swin_inputs(width: int = 20, height: int = 12, shift: tuple[int, int] = (4, 4)) -> dict[str, Array]:
    """A FILE of swin-fp8 for the layer enc1. Random weights need no layout, only the right order of their items."""
    random = np.random.default_rng(0)

    def matrix(size: int, deviation: float) -> Array:
        return e4m3_codes(random.normal(0, deviation, size))

    def vector(size: int, mean: float = 0, deviation: float = 0.25) -> Array:
        return random.normal(mean, deviation, size).astype(np.float16).view(np.uint8)

    def gain() -> Array:
        return vector(64, mean=8, deviation=1)

    def head() -> list[Array]:
        return [matrix(64 * 32, 0.09), matrix(64 * 32, 0.09), vector(16 * 16), matrix(32 * 64, 0.09)]

    def chunk() -> list[Array]:
        return [matrix(64 * 32, 0.09), vector(32), matrix(32 * 64, 0.045)]

    items = [gain(), *head(), *head(), vector(64), gain(), *chunk(), vector(64)]
    for _ in range(7):
        items += chunk()
    items += [matrix(256 * 96, 0.125), vector(96)]
    return {
        "config": np.array([64, 2, 96, 0, width, height, *shift], np.int32),
        "weights": np.concatenate(items),
        "input": e4m3_codes(random.standard_normal((2, height, width, 32))),
    }


def naf_inputs(height: int = 20, width: int = 28) -> dict[str, Array]:
    """An image, and a whole checkpoint of naf-guide."""
    random = np.random.default_rng(0)
    weights = {"rope.periods": 100 ** (np.arange(16) / 16)}

    def add_convolution(name: str, inputs: int, side: int) -> None:
        weights[f"{name}.weight"] = random.normal(0, (2 / inputs) ** 0.5 / side, (128, inputs, side, side))
        weights[f"{name}.bias"] = random.normal(0, 0.1, 128)

    for stack, side in (("encoder", 1), ("sem_encoder", 3)):
        add_convolution(f"{stack}.0", 3, side)
        for block, half in ((1, 1), (1, 2), (2, 1), (2, 2)):
            weights[f"{stack}.{block}.norm{half}.weight"] = random.normal(1, 0.2, 128)
            weights[f"{stack}.{block}.norm{half}.bias"] = random.normal(0, 0.2, 128)
            add_convolution(f"{stack}.{block}.conv{half}", 128, side)
    checkpoint = {f"image_encoder.{name}": values.astype(np.float16) for name, values in weights.items()}
    return {"image": random.random((1, 3, height, width), np.float32), **checkpoint}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(), help="where to write them (default: here)")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, tensors in {"w2a8": w2a8_inputs(), "swin": swin_inputs(), "naf": naf_inputs()}.items():
        np.savez(folder / name, allow_pickle=False, **tensors)
        print(f"wrote {folder / name}.npz")


if __name__ == "__main__":
    main()
