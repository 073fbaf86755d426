import numpy as np
from support.coreml_cases import torch
from support.coreml_packages import ct, mb, mil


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
