"""Packages that are of another kind, damaged, or too large: each is refused by name. Unusual copies still run."""

import json
import shutil
import struct

import numpy as np
import pytest
from support.coreml_packages import MODEL, WEIGHTS, ct, edit_spec, mb, operations_of, run_package, write_program

X = {"x": np.ones((1, 4), np.float32)}
WEIGHT = np.arange(16, dtype=np.float32).reshape(4, 4)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    def build(x):
        return mb.relu(x=mb.linear(x=x, weight=mb.const(val=WEIGHT, name="weight"), name="layer"), name="y")

    path = tmp_path_factory.mktemp("coreml") / "original.mlpackage"
    write_program(path, build, X)
    return path


@pytest.fixture
def package(ulpscope, original):
    return shutil.copytree(original, ulpscope.folder / "model.mlpackage")


def operation(spec, name):
    return next(each for each in operations_of(spec) if each.outputs[0].name == name)


def blob(spec):
    return operation(spec, "weight").attributes["val"].blobFileValue


def weight_extent(spec):
    return operation(spec, "weight").attributes["val"].type.tensorType.dimensions[0].constant


def test_an_older_neural_network_is_refused(ulpscope):
    features = [("x", ct.models.datatypes.Array(4))], [("y", ct.models.datatypes.Array(4))]
    builder = ct.models.neural_network.NeuralNetworkBuilder(*features)
    builder.add_activation("relu", "RELU", "x", "y")
    for name in ("old.mlmodel", "old.mlpackage"):
        ct.models.MLModel(builder.spec, skip_model_load=True).save(str(ulpscope.folder / name))
        assert "NeuralNetwork model" in ulpscope.error("inspect", name)


def test_a_compiled_model_is_refused(ulpscope):
    (ulpscope.folder / "model.mlmodelc").mkdir()
    (ulpscope.folder / "model.mlmodelc/model.mil").write_text("program(1.0)")
    for command in (["inspect"], ["run", "-o", "y.npy"]):
        assert "compiled model (.mlmodelc)" in ulpscope.error(*command, "model.mlmodelc/")


def test_every_unknown_operation_is_named_at_once(ulpscope):
    def build(x):
        return mb.add(x=mb.random_normal(shape=[1, 4]), y=mb.add(x=x, y=mb.random_uniform(shape=[1, 4])))

    write_program(ulpscope.folder / "noise.mlpackage", build, X)
    assert 'operations "random_normal", "random_uniform"' in ulpscope.error("inspect", "noise.mlpackage")


def nest_branches(spec):
    inner = operation(spec, "y")
    for _ in range(40):
        inner.type = "cond"
        inner = inner.blocks.add().operations.add()


def chain_compressions(spec):
    operations, source = operations_of(spec), "weight"
    for index in range(40):
        link = operations.add(type="constexpr_blockwise_shift_scale")
        link.outputs.add(name=f"link{index}", type=operation(spec, "weight").outputs[0].type)
        for key in ("data", "scale", "offset"):
            link.inputs[key].arguments.add(name=source)
        source = f"link{index}"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda spec: setattr(blob(spec), "offset", 4096), "blob offset 4096 is beyond the end"),
        (lambda spec: setattr(blob(spec), "offset", 2**64 - 8), "is beyond the end"),
        (lambda spec: setattr(blob(spec), "offset", 8), "no blob of f32 at offset 8"),
        (lambda spec: setattr(weight_extent(spec), "size", 5), "takes 80 bytes, but there are 64"),
        (lambda spec: setattr(weight_extent(spec), "size", 2**62), "cannot have extent"),
        (lambda spec: setattr(spec.mlProgram.functions["main"], "opset", "CoreML99"), 'opset "CoreML99"'),
        (lambda spec: operation(spec, "y").inputs["leak"].arguments.add(name="x"), 'parameter "leak" is not supported'),
        (lambda spec: operation(spec, "layer").inputs.pop("weight"), 'parameter "weight" is missing'),
        (lambda spec: setattr(operation(spec, "y").inputs["x"].arguments[0], "name", "y"), '"y" is not an input or'),
        (lambda spec: setattr(operation(spec, "y").outputs[0], "name", "layer"), 'two values are named "layer"'),
        (lambda spec: spec.pipeline.SetInParent(), "a Pipeline"),
        (nest_branches, "nest more than 32 deep"),
        (chain_compressions, "compressed more than"),
    ],
)
def test_a_damaged_program_is_refused(ulpscope, package, edit, message):
    edit_spec(package, edit)
    assert message in ulpscope.error("inspect", package)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (WEIGHTS, lambda data: data[:-8], "beyond the end"),
        (WEIGHTS, lambda data: data[:72] + struct.pack("<QQ", 2**64 - 64, 128) + data[88:], "beyond the end"),
        (WEIGHTS, lambda _: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (WEIGHTS, None, 'weight.bin" cannot be found'),
        (MODEL, lambda data: data[:-9], "cut short"),
        ("Manifest.json", lambda _: b"{}", "Manifest.json"),
        ("Manifest.json", None, "no Manifest.json"),
    ],
)
def test_a_damaged_file_is_refused(ulpscope, package, name, damage, message):
    file = package / name
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    assert message in ulpscope.error("inspect", package)


@pytest.mark.parametrize("way", ["relative", "absolute", "link", "manifest"])
def test_a_path_that_leaves_the_package_is_refused(ulpscope, package, way):
    outside = shutil.copytree(package, ulpscope.folder / "outside")
    if way == "link":
        (package / WEIGHTS).unlink()
        (package / WEIGHTS).symlink_to(outside / WEIGHTS)
    elif way == "manifest":
        manifest = json.loads((package / "Manifest.json").read_text())
        manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"] = f"../../outside/{MODEL}"
        (package / "Manifest.json").write_text(json.dumps(manifest))
    else:
        name = f"@model_path/../../../outside/{WEIGHTS}" if way == "relative" else str(outside / WEIGHTS)
        edit_spec(package, lambda spec: setattr(blob(spec), "fileName", name))
    assert "leads outside the package" in ulpscope.error("inspect", package)


def test_a_package_runs_however_it_is_named_or_cached(ulpscope, package):
    renamed = shutil.copytree(package, ulpscope.folder / "my model")
    # As in a Hugging Face cache.
    (ulpscope.folder / "blobs").mkdir()
    for index, name in enumerate((MODEL, WEIGHTS, "Manifest.json")):
        (package / name).symlink_to((package / name).rename(ulpscope.folder / f"blobs/{index}"))
    for path in (f"{package}/", renamed, renamed / MODEL):
        np.testing.assert_array_equal(run_package(ulpscope, path, X)["y"], X["x"] @ WEIGHT.T)
