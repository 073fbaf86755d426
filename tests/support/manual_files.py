"""The files that the commands of each page of the manual read. `FILES[page](folder)` writes them."""

import re
import shutil
import subprocess
from functools import partial

import numpy as np
from support import naf_port, swin_port
from support.gguf_files import gguf, write_gguf
from support.harness import BUILD, REPOSITORY, Ulpscope, hub_model, optional_module
from support.layouts import bit_stream, ternary
from support.onnx_models import model, node, onnx

torch = optional_module("torch")
onnxruntime = optional_module("onnxruntime")
image = optional_module("PIL.Image")
safetensors = optional_module("safetensors.numpy")

DEMO = REPOSITORY / "examples" / "demo"
FILES = {}
# Their ports or weights come from other libraries, whose last bits depend on the version and the processor.
PRINTS_WHAT_VARIES = {"docs/naf-guide.md", "docs/weights.md", "docs/cuda.md", "docs/wgsl.md", "docs/cnn-v2.md"}
PRINTS_WHAT_VARIES |= {"docs/coreml-port.md", "examples/decision-model/README.md", "docs/quantised-onnx.md"}


def files_for(*pages):
    return lambda write: FILES.update(dict.fromkeys(pages, write))


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def code_in(page, language):
    return re.search(f"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)[1]


def write_listings(page, folder):
    """Each block of Python that starts with a file's name in a comment is that file."""
    for listing, name in re.findall(r"```python\n(# (\S+)\n.*?)```", (REPOSITORY / page).read_text(), re.DOTALL):
        (folder / name).write_text(listing)


GUIDES = [f"docs/guide-{reader}.md" for reader in ("kernel", "conversion", "language-model")]
FILES |= {page: partial(write_listings, page) for page in GUIDES}
PRINTS_WHAT_VARIES |= set(GUIDES)


@files_for("docs/guide-language-model.md")
def language_model(folder):
    hub_model("HuggingFaceTB/SmolLM2-135M-Instruct", "*.json", "*.safetensors")
    write_listings("docs/guide-language-model.md", folder)


@files_for("README.md", "docs/check.md", "docs/reproducer.md")
def demo(folder):
    (folder / "build" / "demo").mkdir()
    dump = {"ULPSCOPE_DUMP": folder / "build" / "demo" / "with-bug"}
    subprocess.run([BUILD / "demo_port", DEMO, "--bug"], env=dump, check=True)


@files_for("docs/bitnet.md")
def bitnet(folder):
    np.save(folder / "qkv.npy", normal(3840, 2560))
    np.save(folder / "a.npy", normal(1, 2560))


@files_for("docs/cnn-v2.md")
def cnn_checkpoint(folder):
    weights = {f"layers.{index}.weight": torch.from_numpy(normal(4, 12, 3, 3, seed=index) / 10) for index in range(3)}
    torch.save({"model_state_dict": weights, "config": {"mip_level": 0}}, folder / "checkpoint.pth")
    image.fromarray(np.random.default_rng(0).integers(0, 256, (21, 30, 3), np.uint8)).save(folder / "photo.png")


@files_for("docs/diff.md")
def renamed_dump(folder):
    reference = {}
    (folder / "dump").mkdir()
    for layer in range(12):
        for index, (name, theirs) in enumerate({"self_attn": "kqv", "mlp": "ffn_out"}.items()):
            values = reference[f"layers.{layer}.{name}"] = normal(9, 64, seed=2 * layer + index)
            if (layer, name) == (7, "mlp"):
                values = values.reshape(9, 2, 32).swapaxes(1, 2)
            values.astype(np.float16).tofile(folder / "dump" / f"blk.{layer}.{theirs}.bin")
    np.savez(folder / "reference.npz", **reference)


@files_for("docs/files.md")
def checkpoint(folder):
    hidden, scores = torch.from_numpy(normal(2, 33, 64)), torch.from_numpy(normal(2, 4, 33, 33, seed=1)).half()
    scores[0, 0, 0, 0] = torch.nan
    layer = {"norm": hidden.bfloat16().float(), "scores": scores, "out": hidden.mT}
    ids = torch.tensor([[101, 7592, 102]])
    torch.save({"prompt": "hello", "ids": ids, "layers": [layer], "step": 3}, folder / "dump.pt")


@files_for("docs/formats.md")
def few_values(folder):
    np.save(folder / "x.npy", np.float32([0.1, 1.0625, 300, 470, -1e6, np.inf]))


@files_for("docs/layouts.md")
def layouts(folder):
    for name, array in {"w": ternary(48, 96), "w33": ternary(16, 33), "w35": ternary(16, 35) | 1}.items():
        np.save(folder / name, array)
    np.save(folder / "whole_tile.npy", np.load(folder / "w35.npy")[:, :32])
    Ulpscope(folder)("layout", "pack", "bitnet-w2a8", "whole_tile.npy", "-o", "theirs.npy")
    codes = np.random.default_rng(0).integers(0, 16, (48, 96), np.uint8)
    np.save(folder / "q.npy", codes)
    bit_stream(codes.reshape(48, 12, 2, 2, 2)[:, :, :, ::-1].transpose(1, 0, 4, 2, 3), 4).tofile(folder / "mystery.bin")
    x = normal(96, 48)
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", x.reshape(3, 2, 4, 4, 3, 2, 8).transpose(4, 0, 6, 2, 5, 1, 3).reshape(x.shape))


@files_for("docs/matrix-units.md")
def matrices(folder):
    np.save(folder / "a.npy", normal(64, 256, dtype=np.float16))
    np.save(folder / "b.npy", normal(256, 32, dtype=np.float16, seed=1))
    ulpscope = Ulpscope(folder)
    ulpscope("mma", "identify", "--write-probes", "rows.npz", "--format", "e4m3")
    ulpscope("mma", "dot", "rows.npz", "--unit", "hopper-wgmma", "--format", "e4m3", "-o", "results.npy")


@files_for("docs/naf-guide.md")
def naf_guide(folder):
    weights = naf_port.random_checkpoint(0)
    safetensors.save_file(weights, folder / "weights.safetensors")
    naf_port.Port(weights, operands=torch.float16).run(naf_port.synthetic_inputs()).tofile(folder / "out.f32")


@files_for("docs/onnx.md")
def onnx_files(folder):
    shutil.copytree(DEMO, folder, dirs_exist_ok=True)
    nodes = [node("Det", ["x"], ["a"]), node("FusedGelu", ["a"], ["b"], domain="com.example")]
    onnx.save(model([*nodes, node("Relu", ["b"], ["y"], leak=0.1)], ["y"], {"x": normal(2, 2)}), folder / "odd.onnx")


@files_for("docs/quantised-onnx.md")
def quantised_files(folder):
    quantization = optional_module("onnxruntime.quantization")
    shutil.copytree(DEMO, folder, dirs_exist_ok=True)

    class Faint(quantization.CalibrationDataReader):
        batches = iter([{"input": np.fromfile(DEMO / "input.f32", np.float32).reshape(24, 32) / 4}])

        def get_next(self):
            return next(self.batches, None)

    quantization.quantize_dynamic(folder / "model.onnx", folder / "dynamic.onnx")
    quantization.quantize_static(folder / "model.onnx", folder / "static.onnx", Faint())


@files_for("docs/precision.md")
def norm_with_outliers(folder):
    class Norm(torch.nn.Module):
        def forward(self, x):
            return x / (x.pow(2).mean(-1, keepdim=True) + 1e-6).sqrt()

    x, network = normal(16, 256), torch.nn.Sequential()
    x[::2, 7] = np.linspace(300, 700, 8)
    network.add_module("norm", Norm())
    network.add_module("project", torch.nn.Linear(256, 256))
    torch.nn.init.constant_(network.project.weight, 0.01)
    torch.nn.init.zeros_(network.project.bias)
    names = {"input_names": ["x"], "output_names": ["y"]}
    torch.onnx.export(network, (torch.from_numpy(x),), folder / "model.onnx", dynamo=False, **names)
    np.save(folder / "x.npy", x)
    (folder / "port.toml").write_text(code_in("precision.md", "toml"))


@files_for("docs/swin-fp8.md")
def swin(folder):
    layer = swin_port.random_layer("enc1")
    np.savez(folder / "enc1.npz", **layer)
    stages = swin_port.Port(layer, "no_bo").run([(0, 0), (1, 0), (0, 1), (1, 1)])
    dumped = ("blocks", "h1", "O", "x1", "x2", "output", "merged")
    np.savez(folder / "dump.npz", **{name: stages[name] for name in dumped})


@files_for("docs/weights.md")
def quantised_demo(folder):
    port, kind, weights = onnx.load(DEMO / "model.onnx"), gguf.GGMLQuantizationType.Q4_0, {}
    for tensor in port.graph.initializer:
        matrix = onnx.numpy_helper.to_array(tensor)
        if matrix.ndim == 2 and matrix.shape[0] % 32 == 0:
            blocks = gguf.quantize(matrix.T.copy(), kind)
            weights[tensor.name.replace("layers", "blk")] = blocks, kind
            tensor.CopyFrom(onnx.numpy_helper.from_array(gguf.dequantize(blocks, kind).T.copy(), tensor.name))
    write_gguf(folder / "q4_0.gguf", weights)
    next(iter(weights.values()))[0][5] = 0
    write_gguf(folder / "zeroed.gguf", weights)
    session = onnxruntime.InferenceSession(port.SerializeToString())
    (input_,) = session.get_inputs()
    x = np.fromfile(DEMO / "input.f32", np.float32).reshape(input_.shape)
    np.save(folder / "output.npy", session.run(None, {input_.name: x})[0])
