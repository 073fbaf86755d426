"""Every operation, in packages that coremltools writes, against PyTorch or NumPy."""

import re

import numpy as np
import pytest
from support.coreml_cases import CASES, torch
from support.coreml_packages import ct, mb, mil, operations_of, read_spec, run_package, write_program
from support.harness import REPOSITORY

# Before iOS 17 these exist only in f32.
F32_ONLY = {"gru", "lstm", "rnn"}


class Batch:
    """Many cases as one program. A program's inputs are floats or int32, so other types are cast inside it."""

    def __init__(self, cases, float_type, flexible):
        self.cases, self.float_type = cases, float_type
        self.inputs, self.specs, self.names = {}, {}, {}
        for case in cases:
            for key, value in case.parameters.items():
                for tensor in value if isinstance(value, tuple) else [value]:
                    if torch.is_tensor(tensor):
                        self.declare(tensor, flexible and key in ("x", "input", "query", "key", "value"))

    def declare(self, tensor, flexible):
        if id(tensor) in self.names:
            return
        name = self.names[id(tensor)] = f"input{len(self.names)}"
        array = self.inputs[name] = tensor.numpy().astype(self.float_type if tensor.is_floating_point() else np.int32)
        shape = list(array.shape)
        if flexible:
            shape[0] = mil.get_new_symbol()
        if flexible and array.ndim == 4:
            shape[2] = mil.get_new_symbol()
        self.specs[name] = mb.TensorSpec(shape, mil.types.numpy_type_to_builtin_type(array.dtype))

    def ranges(self):
        def extents(spec):
            return [ct.RangeDim(1, 64) if mil.types.symbolic.is_symbolic(n) else n for n in spec.sym_shape]

        return [ct.TensorType(name, extents(spec), self.inputs[name].dtype.type) for name, spec in self.specs.items()]

    def operand(self, value, inputs):
        if isinstance(value, tuple):
            return tuple(self.operand(item, inputs) for item in value)
        if torch.is_tensor(value):
            own = inputs[self.names[id(value)]]
            narrow = value.dtype in (torch.bool, torch.int8, torch.int16)
            return mb.cast(x=own, dtype=str(value.dtype).removeprefix("torch.")) if narrow else own
        is_float = isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype == np.float64)
        return self.float_type(value) if is_float else value

    def build(self, **inputs):
        outputs = []
        for index, case in enumerate(self.cases):
            operands = {key: self.operand(value, inputs) for key, value in case.parameters.items()}
            results = getattr(mb, case.op)(**operands)
            for part, result in enumerate(results if isinstance(results, list | tuple) else [results]):
                result.set_name(f"case{index}_{part}")
                outputs.append(mb.cast(x=result, dtype="fp32"))
        return outputs


def fault_in(actual, expected):
    """Each result must be the exact one, rounded once."""
    if actual.shape != expected.shape or (actual.dtype.kind == "f") != (expected.dtype.kind == "f"):
        return f"{actual.dtype} {actual.shape} for {expected.dtype} {expected.shape}"
    bound = 0
    if actual.dtype.kind == "f":
        sizes = np.where(np.isfinite(actual), np.abs(actual), 0)
        # The slack is for a default epsilon, which the package holds in its own format, and for cancellation in f64.
        slack = 1e-6 * sizes.astype(np.float64) + 1e-12 if actual.dtype == np.float16 else 1e-12
        bound = 0.501 * np.spacing(sizes).astype(np.float64) + slack
    with np.errstate(invalid="ignore"):
        close = (actual == expected) | (np.abs(actual.astype(np.float64) - expected) <= bound)
    return None if close.all() else f"{actual[~close][:4]} for {expected[~close][:4]}"


@pytest.mark.filterwarnings("ignore::RuntimeWarning:coremltools")
@pytest.mark.parametrize(
    ("ios", "float_type", "flexible"),
    [(15, np.float32, False), (16, np.float16, False), (17, np.float32, True), (18, np.float16, False)],
)
def test_each_result_is_the_exact_one_rounded_once(ulpscope, ios, float_type, flexible):
    lacking = F32_ONLY if ios < 17 and float_type == np.float16 else ()
    cases = [case for case in CASES if case.since <= ios and case.op not in lacking and (case.flexible or not flexible)]
    batch = Batch(cases, float_type, flexible)
    package = ulpscope.folder / "all.mlpackage"
    write_program(package, batch.build, batch.specs, getattr(ct.target, f"iOS{ios}"), inputs=batch.ranges())
    assert {case.op for case in cases} <= {operation.type for operation in operations_of(read_spec(package))}

    results = run_package(ulpscope, package, batch.inputs, "--stages", "case*")
    faults = [
        f"{case.op} ({', '.join(case.parameters)}), result {part}: {fault}"
        for index, case in enumerate(cases)
        for part, expected in enumerate(case.expected)
        if (fault := fault_in(results[f"case{index}_{part}"], expected))
    ]
    assert not faults, "\n".join(faults)


def test_every_operation_has_a_case_and_is_documented():
    tables = "".join(
        path.read_text().partition("constexpr Operation")[2] for path in REPOSITORY.glob("src/coreml/ops/*.cpp")
    )
    supported = set(re.findall(r'\{"(\w+)", ', tables))
    assert supported == {case.op for case in CASES}
    section = (REPOSITORY / "docs/coreml.md").read_text().partition("## Operations")[2]
    assert supported <= set(re.findall(r"\w+", section))
