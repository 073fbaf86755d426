"""CNN v2 in NumPy and PyTorch, and checkpoints as its training script saves them."""

import numpy as np
from support.harness import optional_module

torch = optional_module("torch")
functional = torch.nn.functional


def random_weights(*kernels, seed=0):
    """Scaled so that a good part of each layer's results escapes its clamp or its ReLU."""
    random = np.random.default_rng(seed)
    return [random.normal(0.04 / k**2, 0.25 / k, (4, 12, k, k)).astype(np.float32) for k in kernels]


def state_dict(weights):
    return {f"layers.{i}.weight": torch.as_tensor(layer) for i, layer in enumerate(weights)}


def save_checkpoint(path, weights, **config):
    state = weights if isinstance(weights, dict) else state_dict(weights)
    torch.save({"epoch": 7, "model_state_dict": state, "config": config}, path)


def random_image(height, width, channels=4):
    return np.random.default_rng([height, width, channels]).random((height, width, channels)).astype(np.float16)


def planes(pixels):
    return torch.from_numpy(np.asarray(pixels, np.float64)).permute(2, 0, 1)[None]


def pixels(planes):
    return planes[0].permute(1, 2, 0).numpy()


def mip_colours(image, level, mip_filter):
    height, width, _ = image.shape
    mip = planes(image)
    for _ in range(level):
        mip = functional.avg_pool2d(mip, [min(2, extent) for extent in mip.shape[2:]])
    if mip_filter == "bilinear":
        return pixels(functional.interpolate(mip, (height, width), mode="bilinear"))
    rows = np.minimum(np.arange(height) >> level, mip.shape[2] - 1)
    columns = np.minimum(np.arange(width) >> level, mip.shape[3] - 1)
    return pixels(mip)[np.ix_(rows, columns)]


def static_features(image, mip_level=0, mip_filter="box", coordinates="asymmetric", flip_v="false", sine="20v"):
    def axis(extent):
        if coordinates == "align_corners":
            return np.linspace(0, 1, extent)
        return (np.arange(extent) + (0.5 if coordinates == "half_pixel" else 0)) / extent

    u, v = np.meshgrid(axis(image.shape[1]), axis(image.shape[0]))
    v = 1 - v if flip_v == "true" else v
    wave = np.sin(20 * v if sine == "20v" else 10 * u)
    return np.dstack([mip_colours(image, mip_level, mip_filter), u, v, wave, np.ones_like(u)])


def stages(weights, image, static=None, activation="clamp", padding="replicate", **features):
    """In f64, with the weights rounded to f16."""
    static = static_features(image, **features) if static is None else static
    results = {"static": static}
    x = planes(image)
    for i, layer in enumerate(weights):
        x = torch.cat([x, planes(static)], 1)
        x = functional.pad(x, [layer.shape[2] // 2] * 4, "replicate" if padding == "replicate" else "constant")
        x = functional.conv2d(x, torch.from_numpy(layer.astype(np.float16)).double())
        x = x.relu() if 0 < i < len(weights) - 1 else x.clamp(0, 1) if activation == "clamp" else x.sigmoid()
        results[f"layer_{i}"] = pixels(x)
    return results


def settings(parameters):
    return [word for key, value in parameters.items() for word in ("--set", f"{key}={value}")]


# Between them they change every parameter that needs no further input.
PARAMETERS = [
    {"mip_level": 1, "coordinates": "half_pixel", "activation": "sigmoid"},
    {"mip_level": 2, "mip_filter": "bilinear", "flip_v": "true", "padding": "zero"},
    {"mip_level": 3, "coordinates": "align_corners", "sine": "10u"},
]
