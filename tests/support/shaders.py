"""Small WGSL launches."""

import numpy as np
from support.onnx_models import model, node

X = np.arange(1, 11, dtype=np.float32)
VECTORS = """x = { format = "f32", shape = ["n"], role = "input" }
y = { format = "f32", shape = ["n"], role = "output" }"""
STORAGE = """@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;"""
RUN = ("run", "launch.toml", "--input", "x=x.npy", "-o", "y.npy")
CHECK = ("check", "model.onnx", "launch.toml", "--input", "x=x.npy", "--precision", "f32")
NEGATE = "if i < 10 { y[i] = -x[i]; }"


def write(ulpscope, body, declarations=STORAGE, buffers=VECTORS, keys='args = ["x", "y"]', grid="[3]", size="4", x=X):
    """A launch of one pass, and a model that negates. The body is on the line after the declarations."""
    head = f"@compute @workgroup_size({size}) fn main(@builtin(global_invocation_id) id: vec3u) {{ let i = id.x;"
    (ulpscope.folder / "shader.wgsl").write_text(f"{declarations} {head}\n{body}\n}}\n")
    table = f'[[pass]]\nsource = "shader.wgsl"\nentry = "main"\ngrid = {grid}\n{keys}\n'
    (ulpscope.folder / "launch.toml").write_text(f"version = 1\n[buffers]\n{buffers}\n{table}")
    (ulpscope.folder / "model.onnx").write_bytes(
        model([node("Neg", ["x"], ["y"])], ["y"], {"x": x}).SerializeToString()
    )
    np.save(ulpscope.folder / "x.npy", x)
