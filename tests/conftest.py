"""Fixtures for the tests that drive the built command."""

import os
import shutil
import sys

import pytest
from support.harness import BUILD, REPOSITORY, Ulpscope, optional_module, unavailable

# The built Python package, for the tests and for the scripts that they start.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(BUILD / "python"), os.environ.get("PYTHONPATH")]))


@pytest.fixture
def ulpscope(tmp_path):
    """The command, run in the test's own folder."""
    return Ulpscope(tmp_path)


@pytest.fixture
def like_a_checkout(tmp_path):
    """Lets the paths of the manual, which start at the root of a checkout, work in the test's folder."""
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "ulpscope").symlink_to(BUILD / "ulpscope")
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")


@pytest.fixture(scope="session")
def shared_data():
    """Other people's files and hardware captures, which are kept beside the checkout."""
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        unavailable("the shared test data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def webgpu(tmp_path_factory):
    """For a test that runs WGSL."""
    example = REPOSITORY / "examples" / "wgsl"
    run = Ulpscope(tmp_path_factory.mktemp("webgpu"))
    result = run("run", example / "f32.toml", "--inputs", example / "x.npy", "-o", "y.npy", status=None)
    if "needs wgpu-native" in result.stderr or "no Vulkan driver" in result.stderr:
        unavailable(result.stderr)


@pytest.fixture(scope="session")
def nvcc():
    if shutil.which("nvcc") is None:
        unavailable("nvcc is not on PATH")


@pytest.fixture
def text_model(tmp_path):
    """Saves a graph that is given in ONNX's text form, with any weights as its constants, and returns its path."""
    onnx, parser = optional_module("onnx"), optional_module("onnx.parser")

    def save(text, **weights):
        parsed = parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> graph {text}')
        parsed.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
        onnx.save(parsed, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save
