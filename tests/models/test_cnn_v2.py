"""cnn-v2 against golden data and against PyTorch, and the checkpoints that it refuses."""

import struct

import numpy as np
import pytest
from support.cnn_port import (
    PARAMETERS,
    random_image,
    random_weights,
    save_checkpoint,
    settings,
    stages,
    state_dict,
    torch,
)
from support.harness import optional_module

Image = optional_module("PIL.Image")
safetensors = optional_module("safetensors.torch")


def run(ulpscope, inputs, *options, model="net.pth"):
    if inputs:
        np.savez(ulpscope.folder / "inputs.npz", **inputs)
        options = ("--inputs", "inputs.npz", *options)
    ulpscope("run", f"cnn-v2:{model}", "--stages", "all", *options, "-o", "results.npz")
    return dict(np.load(ulpscope.folder / "results.npz"))


def assert_is_model(results, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(results[name], values, rtol=0, atol=1e-12, err_msg=name)
        assert values.size < 100 or np.mean((values > 0) & (values != 1)) > 0.2, f"{name} is too flat to show a fault"


@pytest.mark.parametrize("precision", ["declared", "f64"])
@pytest.mark.parametrize(
    ("model", "case"),
    [("checkpoint.pth", ""), ("weights.bin", ""), ("checkpoint_k1.pth", "_k1"), ("checkpoint_k5.pth", "_k5")],
)
def test_golden_layers(ulpscope, shared_data, model, case, precision):
    golden = np.load(shared_data / "cnn-v2" / f"case{case}.npz")
    Image.fromarray(golden["image_u8"]).save(ulpscope.folder / "photo.png")
    options = ("--input", "input=photo.png", "--precision", precision)
    results = run(ulpscope, None, *options, model=shared_data / "cnn-v2" / model)
    for name in ["static", *(key for key in golden if key.startswith("layer_"))]:
        np.testing.assert_allclose(results[name].astype(np.float64), golden[name], rtol=0, atol=2e-3, err_msg=name)


@pytest.mark.parametrize(("key", "activation"), [("torch_zero_pad", "clamp"), ("torch_sigmoid_zero_pad", "sigmoid")])
def test_golden_training_models(ulpscope, shared_data, key, activation):
    golden = np.load(shared_data / "cnn-v2" / "case.npz")
    options = settings({"padding": "zero", "activation": activation, "weights": "unrounded"})
    inputs = {name: golden[name] for name in ("input", "static")}
    results = run(ulpscope, inputs, *options, "--precision", "f64", model=shared_data / "cnn-v2" / "checkpoint.pth")
    np.testing.assert_allclose(results["layer_2"], golden[key], rtol=0, atol=1e-5)


@pytest.mark.parametrize("size", [(1, 1), (3, 21), (19, 13)])
@pytest.mark.parametrize("parameters", [{}, *PARAMETERS])
def test_parameters_with_a_kernel_size_for_each_layer(ulpscope, size, parameters):
    weights, image = random_weights(3, 1, 5, 3), random_image(*size)
    save_checkpoint(ulpscope.folder / "net.pth", weights, kernel_sizes=[3, 1, 5, 3])
    results = run(ulpscope, {"input": image}, *settings(parameters), "--precision", "f64")
    assert_is_model(results, stages(weights, image, **parameters))


def test_mip_level_comes_from_the_config(ulpscope):
    weights, image = random_weights(3), random_image(9, 14)
    save_checkpoint(ulpscope.folder / "net.pth", weights, mip_level=2)
    assert_is_model(run(ulpscope, {"input": image}, "--precision", "f64"), stages(weights, image, mip_level=2))


def test_given_static_features_and_depth(ulpscope):
    weights, image, static, depth = random_weights(3, 3), *(random_image(6, 7, channels) for channels in (4, 8, 1))
    save_checkpoint(ulpscope.folder / "net.pth", weights)
    results = run(ulpscope, {"input": image, "static": static}, "--precision", "f64")
    assert_is_model(results, {"layer_1": stages(weights, image, static)["layer_1"]})
    results = run(ulpscope, {"input": image, "depth": depth[..., 0]}, "--set", "fourth=depth", "--precision", "f64")
    assert_is_model(results, stages(weights, np.dstack([image[..., :3], depth])))


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_pictures_are_read_as_rgba(ulpscope, mode):
    weights = random_weights(1)
    save_checkpoint(ulpscope.folder / "net.pth", weights)
    picture = Image.fromarray((random_image(5, 6) * 255).astype(np.uint8)).convert(mode)
    picture.save(ulpscope.folder / "photo.png")
    image = (np.asarray(picture.convert("RGBA")) / 255).astype(np.float16)
    assert_is_model(run(ulpscope, None, "--input", "input=photo.png", "--precision", "f64"), stages(weights, image))


@pytest.mark.parametrize("form", ["bf16", "module.", "_orig_mod.", "state dict", "safetensors"])
def test_other_ways_to_save_it(ulpscope, form):
    weights = [torch.from_numpy(layer).bfloat16().float().numpy() for layer in random_weights(3, 1)]
    state, path = state_dict(weights), ulpscope.folder / ("net.safetensors" if form == "safetensors" else "net.pth")
    if form == "bf16":
        save_checkpoint(path, {key: tensor.bfloat16() for key, tensor in state.items()})
    elif form.endswith("."):
        save_checkpoint(path, {form + key: tensor for key, tensor in state.items()})
    else:
        (torch.save if form == "state dict" else safetensors.save_file)(state, path)
    image = random_image(4, 5)
    assert_is_model(run(ulpscope, {"input": image}, "--precision", "f64", model=path), stages(weights, image))


def with_weight(value):
    layer = torch.zeros(4, 12, 3, 3)
    layer[1, 2, 0, 1] = value
    return {"layers.1.weight": layer}


@pytest.mark.parametrize(
    ("changes", "config", "words"),
    [
        ({"layers.1.weight": None}, {}, ['"layers.1.weight" is missing']),
        ({}, {"num_layers": 4}, ['"layers.3.weight" is missing', "num_layers = 4"]),
        ({}, {"num_layers": 2}, ["num_layers = 2", "layers.2.weight"]),
        ({}, {"kernel_size": 5}, ["kernel_size = 5", "layers.0.weight", "[4, 12, 3, 3]"]),
        ({}, {"kernel_sizes": [3, 3, 1]}, ["kernel_sizes", "layers.2.weight"]),
        ({}, {"mip_level": 4}, ["mip_level = 4"]),
        ({}, {"num_layers": "3"}, ["num_layers", "whole number"]),
        ({"layers.2.weight": torch.zeros(8, 8, 3, 3)}, {}, ["layers.2.weight", "[8, 8, 3, 3]"]),
        ({"layers.2.weight": torch.zeros(4, 12, 2, 2)}, {}, ["layers.2.weight", "odd"]),
        ({"layers.0.weight": torch.zeros(4, 12, 3, 3, dtype=torch.int8)}, {}, ["layers.0.weight", "i8"]),
        ({"layers.1.bias": torch.zeros(4)}, {}, ["bias", "layers.1.bias"]),
        (with_weight(65520), {}, ["layers.1.weight", "65520 at [1, 2, 0, 1]", "f16"]),
        (with_weight(np.nan), {}, ["layers.1.weight", "nan at [1, 2, 0, 1]"]),
    ],
)
def test_a_bad_checkpoint_is_named_and_nothing_is_written(ulpscope, changes, config, words):
    state = state_dict(random_weights(3, 3, 3)) | changes
    save_checkpoint(ulpscope.folder / "net.pth", {k: v for k, v in state.items() if v is not None}, **config)
    message = ulpscope.error("export", "wgsl", "net.pth", "--output-dir", "out")
    assert all(word in message for word in ["net.pth", *words]), message
    assert not (ulpscope.folder / "out").exists()


def weight_file(layer, magic=b"CNN2", version=2, first=0, count=None, mip_level=1):
    header = struct.pack("<4s3I", magic, version, 1, layer.size) + struct.pack("<I", mip_level) * (version != 1)
    return (
        header + struct.pack("<5I", layer.shape[2], 12, 4, first, count or layer.size) + layer.astype("<f2").tobytes()
    )


@pytest.mark.parametrize("version", [1, 2])
def test_binary_weight_files(ulpscope, version):
    weights, image = random_weights(3), random_image(6, 5)
    (ulpscope.folder / "net.bin").write_bytes(weight_file(weights[0], version=version))
    results = run(ulpscope, {"input": image}, "--precision", "f64", model="net.bin")
    assert_is_model(results, stages(weights, image, mip_level=version - 1))


@pytest.mark.parametrize(
    ("fields", "length", "words"),
    [
        ({"magic": b"CNN1"}, 904, 'starts with "CNN2"'),
        ({"version": 3}, 904, "version 3"),
        ({"mip_level": 4}, 904, "mip level 4"),
        ({"count": 431}, 904, "counts 431 weights"),
        ({"first": 2}, 904, "end at 434"),
        ({}, 900, "cut short"),
        ({}, 10, "cut short"),
        ({}, 908, "the file has 908"),
    ],
)
def test_damaged_weight_files(ulpscope, fields, length, words):
    (ulpscope.folder / "net.bin").write_bytes(weight_file(*random_weights(3), **fields).ljust(length)[:length])
    assert words in ulpscope.error("inspect", "cnn-v2:net.bin")


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ({"input": (4, 9, 7)}, "[height, width, 4]"),
        ({"input": (0, 7, 4)}, "at least one pixel"),
        ({"input": (9, 7, 4), "static": (7, 9, 8)}, "[9, 7, 8]"),
    ],
)
def test_inputs_of_a_wrong_shape(ulpscope, shapes, words):
    save_checkpoint(ulpscope.folder / "net.pth", random_weights(1))
    np.savez(ulpscope.folder / "inputs.npz", **{name: np.zeros(shape) for name, shape in shapes.items()})
    assert words in ulpscope.error("run", "cnn-v2:net.pth", "--inputs", "inputs.npz", "-o", "y.npy")


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({}, None),
        ({"mip_level": 1}, "--set mip_level=1 reproduces"),
        ({"padding": "zero"}, "Zero padding in place of edge padding"),
        ({"activation": "sigmoid"}, "A sigmoid in place of the clamp"),
    ],
)
def test_a_dump_of_the_last_layer_alone_is_explained(ulpscope, parameters, cause):
    weights, image = random_weights(3, 3, 3), random_image(19, 13)
    save_checkpoint(ulpscope.folder / "net.pth", weights)
    np.save(ulpscope.folder / "input.npy", image)
    np.save(ulpscope.folder / "layer_2.npy", stages(weights, image, **parameters)["layer_2"].astype(np.float16))
    options = ("--input", "input=input.npy", "--precision", "f16")
    report = ulpscope.json("check", "cnn-v2:net.pth", "layer_2.npy", *options, status=1 if cause else 0)
    assert cause is None or cause in report["stages"][0]["causes"][0]["detail"]
