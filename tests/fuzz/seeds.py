"""Writes small valid inputs for each fuzz target: seeds.py FOLDER [TARGET...] fills FOLDER/TARGET/seeds."""

import json
import os
import re
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np

REPOSITORY = Path(__file__).resolve().parents[2]
MATRIX = np.arange(12, dtype=np.float32).reshape(3, 4) / 3
ARRAYS = {
    "matrix": MATRIX,
    "fortran": np.asfortranarray(MATRIX, ">f8"),
    "half": np.float16(1.5)[...],
    "flags": MATRIX > 1,
    "empty": np.zeros((0, 2), np.int64),
}
PTX_LAUNCH = """version = 1
step_limit = 2000
[buffers]
a = { format = "u32", shape = [256], role = "input" }
b = { format = "u32", shape = [256], role = "output" }
[[pass]]
source = "input.ptx"
entry = "kernel"
grid = [2]
block = [128]
shared_memory = 64
args = ["a", "b"]
"""
PTX_OUTSIDE = """.file 1 "k.cu"
.shared .align 16 .b8 tile[1024]; .extern .shared .align 8 .b64 sized[]; .const .f32 table[2] = {0f3F800000, 2.5};
.global .b8 words[8] = {37, 100, 37, 115, 10, 0}; .global .u64 pointers[1] = {generic(words)};
.extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 values);
.func (.param .b32 y) down(.param .b32 x) { .reg .b32 v; .reg .pred p; ld.param.b32 v, [x]; setp.eq.u32 p, v, 0;
@p bra end; sub.u32 v, v, 1; { .param .b32 in; .param .b32 out; st.param.b32 [in], v; call (out), down, (in); }
end: st.param.b32 [y], v; ret; }"""
PTX_BODIES = [
    ".loc 1 3 1\nld.global.v2.u32 {%r0, %r1}, [%a+8]; ld.const.f32 %f0, [table+4]; mov.b64 %d0, {%r0, %r1};",
    "mov.u32 %r0, 0; loop: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, %lane; @%p0 bra loop; bar.sync 0;",
    "{ .param .b32 in; .param .b32 out; st.param.b32 [in], 3; call (out), down, (in); ld.param.b32 %r0, [out]; }",
    "list: .branchtargets one, two, two, one; brx.idx %warp, list; one: mov.u32 %r0, 1; "
    "two: vote.sync.ballot.b32 %r0, 1, -1;",
    "mov.u32 %r1, tile; mad.lo.u32 %r1, %t, 4, %r1; cp.async.ca.shared.global [%r1], [%a_own], 4, 2;"
    "cp.async.commit_group; cp.async.wait_group 0; barrier.sync 1, 128; ld.shared.u32 %r0, [tile];",
    "setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [sized], 128; bar.sync 0;"
    "mbarrier.arrive.shared.b64 %d0, [sized]; wait: mbarrier.test_wait.shared.b64 %p1, [sized], %d0; @!%p1 bra wait;",
    ".local .align 8 .b8 own[16]; cvta.global.u64 %d0, words; st.local.u64 [own], 7; st.local.u64 [own+8], %d0;"
    "cvta.local.u64 %d1, own; { .param .b64 f; .param .b64 v; .param .b32 n; st.param.b64 [f], %d0;"
    "st.param.b64 [v], %d1; call (n), vprintf, (f, v); }",
    "wmma.load.c.sync.aligned.row.m16n16k16.global.f16 {%r0, %r1, %r2, %r3}, [%a], 16;"
    "wmma.store.d.sync.aligned.col.m16n16k16.shared.f16 [tile], {%r0, %r1, %r2, %r3}, 16;",
    "setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [sized], 1; barrier.cluster.arrive; barrier.cluster.wait;"
    "@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [sized], 1024; mov.u32 %r1, tile; "
    "mapa.shared::cluster.u32 %r1, %r1, 0;"
    "@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%r1], [%a], 1024, [sized];"
    "wait: mbarrier.try_wait.parity.shared.b64 %p1, [sized], 0; @!%p1 bra wait; bfe.u32 %r1, %r1, 4, 14;"
    "cvt.u64.u32 %d0, %r1; wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
    "{%r0, %r1, %r2, %r3}, %d0, %d0, 0, 1, -1, 0, 1; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
    ".shared .align 128 .b8 map[128]; mov.u32 %r0, map; mad.lo.u32 %r1, %lane, 4, %r0; "
    "st.shared.u32 [%r1], 0; bar.sync 0;"
    "setp.ne.u32 %p0, %warp, 0; @%p0 bra end; tensormap.replace.tile.global_address.shared::cta.b1024.b64 [map], %a;"
    "tensormap.replace.tile.box_dim.shared::cta.b1024.b32 [map], 0, 16;"
    "tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [map], 0, 9; fence.proxy.async;"
    "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%a+512], [map], 128;"
    "cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%a+512, {0}], [map];"
    "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; end:",
    "match.any.sync.b32 %r0, %warp, -1; redux.sync.add.u32 %r0, %r0, -1; membar.gl; red.global.add.u32 [%a], 1;",
]


def examples_in(page, language):
    return re.findall(f"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)


def write_texts(folder, texts):
    for index, text in enumerate(texts):
        (folder / str(index)).write_bytes(text if isinstance(text, bytes) else text.encode())


def npy(folder):
    for name, array in ARRAYS.items():
        np.save(folder / name, array)


def npz(folder):
    np.savez(folder / "stored", **ARRAYS)
    np.savez_compressed(folder / "deflated", **ARRAYS)


def safetensors(folder):
    import safetensors.numpy

    arrays = {name: np.array(array, array.dtype.newbyteorder("="), order="C") for name, array in ARRAYS.items()}
    safetensors.numpy.save_file(arrays, folder / "all", metadata={"order": '["matrix"]'})


def pickle(folder):
    import torch

    matrix = torch.from_numpy(MATRIX)
    views = {"views": [matrix.T, matrix[1:, ::2], matrix[0].expand(2, 4)], "narrow": matrix.to(torch.float8_e4m3fn)}
    checkpoint = {"state": torch.nn.Linear(2, 2).bfloat16().state_dict(), "config": (1, 2.5, "x", None), "a": MATRIX}
    odd = [matrix.to_sparse(), matrix.to_sparse_bsr(1), torch.fft.fft(matrix).conj(), MATRIX.tolist(), matrix.max(0)]
    odd.append(torch.quantize_per_channel(matrix.float(), matrix[0].abs() + 1, matrix[0].long() * 0, 1, torch.qint8))
    for name, saved in {"views": views, "checkpoint": checkpoint, "odd": odd, "module": torch.nn.Linear(1, 1)}.items():
        torch.save(saved, folder / name)
        torch.save(saved, folder / f"{name}_4", pickle_protocol=4)
        torch.save(saved, folder / f"{name}_legacy", _use_new_zipfile_serialization=False)


def gguf(folder):
    from support.gguf_files import gguf, write_gguf

    write_gguf(folder / "plain", {"matrix": MATRIX, "half": np.float16(MATRIX)}, alignment=8)
    for kind, (_, size) in gguf.GGML_QUANT_SIZES.items():
        write_gguf(folder / kind.name, {"blocks": (np.arange(size, dtype=np.uint8)[None], kind)})


def png(folder):
    from PIL import Image

    for mode in ("1", "L", "P", "RGB", "RGBA", "I;16"):
        Image.fromarray(np.uint8(MATRIX * 60)).convert(mode).save(folder / mode, "png")


def text(folder):
    printed = [repr(MATRIX), str(np.stack([MATRIX, -MATRIX])), "tensor([[1., nan],\n [-inf, 2e-3]], device='cuda:0')"]
    tables = [
        'a,"b c"\r\n1,2\r\n3,4\r\n',
        "1,5;2,5\n",
        "# note\n1\t0x1p-3\n",
        "x = {1.0f, 2.0f};\n",
        "[1, 2]\n[3, 4]\n",
        "q: tensor([[1.5],\n [2.]])\nloss: tensor(0.5)\nstep = 3\nk:\n1 2\n",
    ]
    write_texts(folder, [*printed, *tables, "1 2\n".encode("utf-16")])


def json_numbers(folder):
    write_texts(folder, map(json.dumps, [MATRIX.tolist(), {"a": {"b": [[1, float("nan")]]}, "c": [{"d": True}, "e"]}]))


def onnx(folder):
    """The standard's own case for each operator, with its inputs as constants, so that those change too."""
    import onnx
    from onnx.backend.test.loader import load_node_model_tests

    with warnings.catch_warnings(action="ignore"):
        cases = load_node_model_tests()
    for case in cases:
        model = case.model
        if "expanded" in case.name or not all(value.type.HasField("tensor_type") for value in model.graph.input):
            continue
        for value, given in zip(model.graph.input, case.data_sets[0][0], strict=False):
            constant = given if isinstance(given, onnx.TensorProto) else onnx.numpy_helper.from_array(np.asarray(given))
            model.graph.initializer.append(constant)
            model.graph.initializer[-1].name = value.name
        model.graph.ClearField("input")
        if model.ByteSize() < 2000:
            onnx.save(model, folder / f"{case.name}.onnx")


def coreml(folder):
    """Programs that between them use each operation. They share one package, with a weight file for each."""
    from support.coreml_batch import Batch
    from support.coreml_cases import CASES
    from support.coreml_compression import forms_of_ios16, forms_of_ios18
    from support.coreml_packages import MODEL, WEIGHTS, ct, mb, write_program

    def weights(forms):
        return lambda x: [mb.identity(x=value) for value in (x, *(weight for weight, _ in forms()))]

    # There is no loop: to unroll an endless one up to the limit would count as a hang under the sanitizers.
    def control(x):
        return mb.cond(pred=mb.less(x=mb.reduce_sum(x=x), y=0.0), _true_fn=lambda: mb.exp(x=x), _false_fn=lambda: x)

    cases, x = [*{case.op: case for case in CASES}.values()], {"x": MATRIX}
    batches = [Batch(cases[first : first + 4], np.float32, flexible=False) for first in range(0, len(cases), 4)]
    programs = [(batch.build, batch.specs) for batch in batches]
    programs += [(weights(forms_of_ios16), x, ct.target.iOS16), (weights(forms_of_ios18), x), (control, x)]
    own, shared = folder.parent / "own.mlpackage", folder.parent / "model.mlpackage"
    for index, program in enumerate(programs):
        write_program(own, *program)
        shutil.copytree(own, shared, dirs_exist_ok=True)
        # As long as the name that it replaces, so that the lengths in the file hold.
        name = f"{index:06}.bin"
        (folder / str(index)).write_bytes((own / MODEL).read_bytes().replace(b"weight.bin", name.encode()))
        if (own / WEIGHTS).exists():
            (shared / WEIGHTS).replace((shared / WEIGHTS).with_name(name))


def ptx(folder):
    from support.ptx_forms import FAMILIES
    from support.ptx_kernels import module_text
    from support.ptx_probes import register_type

    def with_registers(form):
        kinds = {f"x{i}": kind for i, kind in enumerate(form.operands)}
        kinds |= {f"y{i}": kind for i, kind in enumerate(form.results)}
        cells = ".reg .b64 global_cell; mov.u64 global_cell, %b; .reg .b32 shared_cell; mov.u32 shared_cell, tile;"
        return "".join(f".reg .{register_type(kind)} {name};" for name, kind in kinds.items()) + cells + form.text + ";"

    forms = {form.text.split()[0].split(".")[0] + family: form for family in FAMILIES for form in FAMILIES[family]}
    bodies = [*map(with_registers, [*forms.values(), *FAMILIES["matrix"]]), *PTX_BODIES]
    write_texts(folder, [module_text(f"{body}\nst.global.u32 [%b_own], %r0;", "ab", PTX_OUTSIDE) for body in bodies])
    (folder.parent / "launch.toml").write_text(PTX_LAUNCH)


def dump(folder):
    shutil.copy(REPOSITORY / "tests" / "compatibility" / "version-1" / "trace.ulpdump", folder)


def launch(folder):
    write_texts(folder, examples_in("launch.md", "toml"))
    for index, path in enumerate(REPOSITORY.glob("examples/*/*.toml")):
        shutil.copy(path, folder / f"example_{index}")


def layout(folder):
    import subprocess

    from support.harness import BUILD

    def command(*arguments):
        return json.loads(subprocess.check_output([BUILD / "ulpscope", "layout", *arguments, "--json"]))

    names = [entry["name"] for entry in command("list")["layouts"]]
    write_texts(folder, [command("show", name)["description"] for name in names])


def fatbin(folder):
    import subprocess

    source = folder.parent / "k.cu"
    source.write_text("__global__ void k(int* x) { *x = 1; }")
    for mode, target in (("none", "sm_75"), ("speed", "sm_90a"), ("size", "sm_100f")):
        flags = ["-fatbin", f"--compress-mode={mode}", f"-arch={target}"]
        if shutil.which("nvcc") or os.environ.get("CI"):
            subprocess.run(["nvcc", *flags, source, "-o", folder / mode], check=True)


WRITERS = {function.__name__: function for function in (npy, npz, safetensors, pickle, gguf, png, text, dump, fatbin)}
WRITERS |= {"onnx": onnx, "coreml": coreml, "ptx": ptx, "json": json_numbers, "launch": launch, "layout": layout}
WRITERS["precision"] = lambda folder: write_texts(folder, examples_in("precision.md", "toml"))
WRITERS["limits"] = lambda folder: write_texts(folder, examples_in("diff.md", "toml"))
WRITERS["map"] = lambda folder: write_texts(folder, ['# note\nblk.*.attn.* -> layers.*.*\n"a b" -> c\n'])

if __name__ == "__main__":
    for target in sys.argv[2:] or WRITERS:
        seeds = Path(sys.argv[1]) / target / "seeds"
        shutil.rmtree(seeds, ignore_errors=True)
        seeds.mkdir(parents=True)
        WRITERS[target](seeds)
        print(target)
