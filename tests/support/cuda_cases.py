"""The CUDA kernels of the tests, as launch files with seeded inputs."""

import runpy
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

REPOSITORY = Path(__file__).resolve().parents[2]
EXAMPLES = REPOSITORY / "examples" / "cuda"
KERNELS = REPOSITORY / "tests" / "cuda" / "kernels"
KEPT_PTX = REPOSITORY / "tests" / "cuda" / "ptx"
EXAMPLE_INPUTS = runpy.run_path(str(EXAMPLES / "make_inputs.py"))

FORMATS = {"float32": "f32", "float64": "f64", "float16": "f16", "int8": "i8", "int32": "i32", "int64": "i64"}
FORMATS |= {"uint8": "u8", "uint16": "u16", "uint32": "u32", "uint64": "u64"}


@dataclass
class Case:
    launch: Path
    inputs: Path


def write_case(folder, name, launch_text, inputs):
    case = Case(folder / f"{name}.toml", folder / f"{name}.npz")
    case.launch.write_text(launch_text)
    np.savez(case.inputs, **inputs)
    return case


def kernel_pass(entry, grid, block, *arguments, **keys):
    """An argument is the name of a buffer, or an int or a float for an i32 or an f32."""
    spelled = [
        repr(a) if isinstance(a, str) else f"{{ {'i32' if isinstance(a, int) else 'f32'} = {a} }}" for a in arguments
    ]
    lines = [f"{key} = {value!r}" for key, value in {"entry": entry, "grid": grid, "block": block, **keys}.items()]
    return "\n".join([*lines, f"args = [{', '.join(spelled)}]"])


def custom_case(folder, source, inputs, outputs, passes, *, unit="hopper", flags=(), zeroed=()):
    """`outputs` are arrays of the right type and shape. They start unwritten, but for the `zeroed` ones."""
    shutil.copy(source, folder)
    lines = ["version = 1", f"unit = {unit!r}", "[buffers]"]
    for role, buffers in {"input": inputs, "output": outputs}.items():
        for name, array in buffers.items():
            keys = f"format = {FORMATS[array.dtype.name]!r}, shape = {[*array.shape]}, role = {role!r}"
            lines.append(f"{name} = {{ {keys}{', fill = 0' if name in zeroed else ''} }}")
    for one in passes:
        lines += ["[[pass]]", f"source = {source.name!r}", one, *([f"nvcc_flags = {[*flags]}"] if flags else [])]
    text = "\n".join(lines) + "\n"
    return write_case(folder, source.stem, text, inputs)


def example(name, folder, inputs=None, unit="hopper"):
    """The launch file of examples/cuda, with the kept PTX for its source."""
    shutil.copy(KEPT_PTX / f"{name}.ptx", folder)
    lines = (EXAMPLES / f"{name}.toml").read_text().replace(f'"{name}.cu"', f'"{name}.ptx"').splitlines(keepends=True)
    text = "".join(f"unit = {unit!r}\n" if line.startswith("unit =") else line for line in lines)
    return write_case(folder, name, text, inputs or EXAMPLE_INPUTS[f"{name}_inputs"]())


def convolution(folder, height=11, width=13, unit="hopper"):
    """The tensor-core kernel of the NAF example alone, which has no approximate instruction."""
    random = np.random.default_rng(0)
    inputs = {
        "x": random.standard_normal((height, width, 128)).astype(np.float16),
        "weights": random.normal(0, 0.03, (9, 128, 128)).astype(np.float16),
        "bias": random.standard_normal(128, np.float32),
    }
    grid = [(width + 7) // 8, (height + 7) // 8, 4]
    passes = [kernel_pass("convolve", grid, 128, "x", "weights", "bias", height, width, "y")]
    outputs = {"y": np.empty((128, height, width), np.float32)}
    return custom_case(folder, KEPT_PTX / "naf.ptx", inputs, outputs, passes, unit=unit)


def dot_products(folder, sets, unit="hopper"):
    """`sets` has the codes a, b and c for entries of mma_rows.cu. The codes of d come out under each entry's name."""
    inputs, outputs, passes = {}, {}, []
    for entry, (a, b, c) in sets.items():
        operands = {f"{entry}_a": a, f"{entry}_b": b, f"{entry}_c": c}
        inputs |= operands
        outputs[entry] = np.empty_like(c)
        passes.append(kernel_pass(entry, (len(c) + 15) // 16, 32, *operands, len(c), entry))
    return custom_case(folder, KEPT_PTX / "mma_rows.ptx", inputs, outputs, passes, unit=unit)


MMA_ENTRIES = ["tf32_k4_f32", "tf32_k8_f32", "bf16_k8_f32", "bf16_k16_f32"]
MMA_ENTRIES += [f"{shape}_{sums}" for shape in ("f16_k8", "f16_k16", "e4m3_k32", "e5m2_k32") for sums in ("f32", "f16")]


def random_dot_products(folder, rows=500, unit="hopper"):
    """Bell-shaped values, with a scale for each row that reaches the subnormals and the overflow of f16."""
    random = np.random.default_rng(0)

    def codes(name, *shape):
        x = np.float32(random.standard_normal(shape).T * 2.0 ** random.integers(-12, 9, rows)).T.copy()
        half = x.astype(np.float16).view(np.uint16)
        return {
            "bf16": (x.view(np.uint32) >> 16).astype(np.uint16),
            "f16": half,
            "e5m2": (half >> 8).astype(np.uint8),
            "e4m3": EXAMPLE_INPUTS["e4m3_codes"](x),
        }.get(name, x.view(np.uint32))

    sets = {}
    for entry in MMA_ENTRIES:
        operands, depth, sums = entry.split("_")
        sets[entry] = codes(operands, rows, int(depth[1:])), codes(operands, rows, int(depth[1:])), codes(sums, rows)
    return dot_products(folder, sets, unit)


CUB_THREADS, CUB_ITEMS, CUB_VALID = 160, 3, 101
CUB_REDUCTIONS = ["reduce_raking", "reduce_commutative", "reduce_warps"]
CUB_SCANS = ["scan_raking", "scan_memoize", "scan_warps"]


def cub_blocks(flags, folder, blocks=3):
    random = np.random.default_rng(0)
    shape = (blocks, CUB_THREADS * CUB_ITEMS)
    # The floats drift upward, so that their running maximum keeps changing.
    floats = np.float32(random.standard_normal(shape) + np.arange(shape[1]) / 20)
    inputs = {"integers": random.integers(-(2**21), 2**21, shape, np.int32), "floats": floats}
    outputs, passes = {}, []
    for entry in CUB_REDUCTIONS:
        types = {"sums": np.int32, "partial_sums": np.int32, "maxima": np.float32}
        own = {f"{entry}_{name}": np.empty(blocks, dtype) for name, dtype in types.items()}
        passes.append(kernel_pass(entry, blocks, CUB_THREADS, *inputs, CUB_VALID, *own))
        outputs |= own
    for entry in CUB_SCANS:
        own = {f"{entry}_sums": np.empty(shape, np.int64), f"{entry}_maxima": np.empty(shape, np.float32)}
        passes.append(kernel_pass(entry, blocks, CUB_THREADS, *inputs, *own))
        outputs |= own
    return custom_case(folder, KERNELS / "cub_block.cu", inputs, outputs, passes, flags=flags)


def habits(flags, folder):
    random = np.random.default_rng(0)

    def normal(*shape, dtype=np.float32):
        return random.standard_normal(shape).astype(dtype)

    def empty(*shape, dtype=np.float32):
        return np.empty(shape, dtype)

    inputs = {"x": 2 * normal(6, 200), "scores": normal(3, 128)}
    inputs |= {"q": normal(40, 8), "k": normal(40, 8), "v": normal(40, 8), "a": normal(20, 37), "b": normal(37, 33)}
    inputs |= {"a16": normal(32, 48, dtype=np.float16), "b16": normal(48, 32, dtype=np.float16)}
    outputs = {"gemm": empty(20, 33), "wmma": empty(32, 32), "order": empty(3, 128, dtype=np.int32)}
    outputs |= {"halves": empty(1500, dtype=np.float16), "brains": empty(1500), "bytes": empty(1500, dtype=np.uint8)}
    outputs |= {"groups": empty(12, 36, dtype=np.int8), "histogram": empty(16, dtype=np.int32), "largest": empty(1)}
    outputs |= {"of_block": empty(10, dtype=np.int32), "positives": empty(1, dtype=np.int32)}
    outputs |= {"softmax": empty(6, 200), "norm": empty(6, 200), "attention": empty(40, 8), "math": empty(11, 1200)}
    passes = [
        kernel_pass("tiled_gemm", [3, 2], [16, 16], "a", "b", 20, 33, 37, "gemm"),
        kernel_pass("wmma_gemm", [2, 2], 32, "a16", "b16", 32, 48, "wmma"),
        kernel_pass("argsort", 3, 128, "scores", "order", shared_memory=512),
        kernel_pass("narrow_arithmetic", 3, 256, "a16", "b16", 750, "halves", "brains", "bytes"),
        kernel_pass("quantise", 2, 48, "scores", "groups"),
        kernel_pass("statistics", 10, 128, "x", 1200, "histogram", "largest", "of_block", "positives"),
        kernel_pass("softmax", 6, 96, "x", 200, "softmax", shared_memory=800),
        kernel_pass("layer_norm", 2, 128, "x", 6, 200, 1e-5, "norm"),
        kernel_pass("flash_attention", 2, 24, "q", "k", "v", 40, "attention"),
        kernel_pass("math_library", 2, 100, "x", 1200, "math"),
    ]
    return custom_case(
        folder, KERNELS / "habits.cu", inputs, outputs, passes, flags=flags, zeroed=("histogram", "largest")
    )
