"""Core ML packages that coremltools itself writes, and ways to run or damage them."""

import logging
import warnings

import numpy as np
from support.harness import optional_module

# It warns of each framework and of the runtime that it does not find.
logging.getLogger("coremltools").setLevel(logging.ERROR)
ct = optional_module("coremltools")
mil = ct.converters.mil.mil
mb = mil.Builder

MODEL = "Data/com.apple.CoreML/model.mlmodel"
WEIGHTS = "Data/com.apple.CoreML/weights/weight.bin"


def spec_of(array):
    return mb.TensorSpec(array.shape, mil.types.numpy_type_to_builtin_type(array.dtype))


def program_of(build, specs, target):
    """`build` takes the inputs that `specs` names, as keywords."""
    with mil.Function(specs, opset_version=target) as function:
        outputs = build(**function.inputs)
        function.set_outputs(list(outputs) if isinstance(outputs, list | tuple) else [outputs])
    program = mil.Program()
    program.add_function("main", function)
    return program


def convert(source, path, target=ct.target.iOS18, **options):
    with warnings.catch_warnings(action="ignore"):
        model = ct.convert(source, minimum_deployment_target=target, skip_model_load=True, **options)
    model.save(str(path))
    return model


def write_program(path, build, specs, target=ct.target.iOS18, **options):
    """Writes the operations as they are, with no pass that folds, fuses or narrows them."""
    specs = {name: spec_of(spec) if isinstance(spec, np.ndarray) else spec for name, spec in specs.items()}
    options = {"pass_pipeline": ct.PassPipeline.EMPTY, "compute_precision": ct.precision.FLOAT32} | options
    return convert(program_of(build, specs, target), path, target, **options)


def run_package(ulpscope, package, inputs, *options):
    np.savez(ulpscope.folder / "inputs.npz", **inputs)
    ulpscope("run", package, "--inputs", "inputs.npz", "-o", "results.npz", *options)
    with np.load(ulpscope.folder / "results.npz") as results:
        return dict(results)


def read_spec(package):
    return ct.proto.Model_pb2.Model.FromString((package / MODEL).read_bytes())


def operations_of(spec):
    function = spec.mlProgram.functions["main"]
    return function.block_specializations[function.opset].operations


def edit_spec(package, edit):
    spec = read_spec(package)
    edit(spec)
    (package / MODEL).write_bytes(spec.SerializeToString())
