"""The mma commands against hardware captures, a published model, and examples worked by hand."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support.harness import optional_module

NVIDIA_CAPTURES = {"v100": "volta", "a100": "ampere", "ada": "ada", "h100": "hopper", "b200": "blackwell"}
AMD_CAPTURES = {"mi300x": "cdna3", "w7900": "rdna3", "r9700": "rdna4"}
# The other units that follow the rule of a file's own.
ALSO = {
    "ampere_f16": ["turing", "ada"],
    "ampere_bf16": ["ada"],
    "ampere_tf32": ["ada"],
    **{
        f"hopper_{name}": ["hopper", "blackwell", "blackwell-tcgen05", "blackwell-rtx"]
        for name in ("f16", "bf16", "tf32")
    },
    **{f"blackwell_{name}": ["blackwell-rtx"] for name in ("e4m3", "e5m2", "mxfp8_e4m3", "mxfp4", "nvfp4")},
}


def dot(ulpscope, vectors, unit, operands, *options):
    ulpscope("mma", "dot", vectors, "--unit", unit, "--format", operands, "-o", "d.npz", *options)
    return np.load(ulpscope.folder / "d.npz")["d"]


def gemm(ulpscope, unit, *matrices, options=()):
    names = [f"{name}.npy" for name in "abc"[: len(matrices)]]
    for name, matrix in zip(names, matrices, strict=True):
        np.save(ulpscope.folder / name, matrix)
    ulpscope("mma", "gemm", *names, "--unit", unit, "-o", "d.npy", *options)
    return np.load(ulpscope.folder / "d.npy")


def test_reproduces_every_nvidia_capture(ulpscope, shared_data):
    compared = 0
    for path in (shared_data / "mma-captures").glob("*.npz"):
        card, operands = path.stem.split("_")
        capture = np.load(path)
        for result in {"f32", "f16"} & {name[2:] for name in capture}:
            wgmma = card == "h100" and operands.startswith("e") and result == "f32"
            d = dot(ulpscope, path, "hopper-wgmma" if wgmma else NVIDIA_CAPTURES[card], operands, "--result", result)
            np.testing.assert_array_equal(d, capture[f"d_{result}"], f"{path.name} {result}", strict=True)
            compared += d.size
    assert compared == 75_000


def test_reproduces_every_amd_capture(ulpscope, shared_data):
    compared = 0
    for path in (shared_data / "mma-captures" / "amd").glob("*.npz"):
        card, *words = path.stem.split("_")
        operands = ",".join(word for word in words if word not in ("dot2", "wmma"))
        capture = np.load(path)
        for name, unit in (("d_f32", AMD_CAPTURES[card]), ("d_f32_wave64", "rdna4-wave64")):
            if name in capture:
                np.testing.assert_array_equal(dot(ulpscope, path, unit, operands), capture[name], path.name)
                compared += capture[name].size
    assert compared == 296


def test_reproduces_every_model_vector(ulpscope, shared_data):
    compared = 0
    for path in (shared_data / "mma-model-vectors").glob("*.npz"):
        family, operands = path.stem.removesuffix("_1k").split("_", 1)
        unit = {"hopper": "hopper-wgmma", "blackwell": "blackwell-tcgen05"}.get(family, family)
        unit += "-1k" if path.stem.endswith("_1k") else ""
        vectors = np.load(path)
        for result in {"f32", "f16"} & {name[2:] for name in vectors}:
            expected, dtype = vectors[f"d_{result}"], f"float{result[1:]}"
            loose = vectors[f"loose_{result}"] == 1
            for name in [unit, *ALSO.get(path.stem, [])]:
                d = dot(ulpscope, path, name, operands, "--result", result)
                np.testing.assert_array_equal(d[~loose], expected[~loose], f"{path.name} {result} on {name}")
                np.testing.assert_array_equal(d[loose].view(dtype), expected[loose].view(dtype))
            compared += expected.size
    assert compared == 20_160


@pytest.mark.parametrize(("name", "element"), [("mxfp8_e4m3", "e4m3"), ("mxfp4", "e2m1"), ("nvfp4", "e2m1")])
def test_scales_are_inferred_and_serve_a_gemm_too(ulpscope, shared_data, name, element):
    path = shared_data / "mma-model-vectors" / f"blackwell_{name}.npz"
    expected = dot(ulpscope, path, "blackwell-rtx", name)
    np.testing.assert_array_equal(dot(ulpscope, path, "blackwell-rtx", element), expected)
    vectors = np.load(path)
    np.savez(ulpscope.folder / "s.npz", a=vectors["scale_a"], b=vectors["scale_b"].T)
    options = ["--format", name, "--scale-a", "s.npz:a", "--scale-b", "s.npz:b"]
    d = gemm(ulpscope, "blackwell-rtx", vectors["a"], vectors["b"].T, np.diag(vectors["c"]), options=options)
    np.testing.assert_array_equal(np.diag(d).view(np.uint32), expected)


WORKED_INPUTS = [
    ([(2**-12, 2**-12)] * 16, 1),
    ([(2**-12, 2**-13)] * 16, 1),
    ([(3, 8), (8, 4)], -1),
    ([(2**-12, 2**-12)] * 3, 1),
    ([(2**-24, 1)], 0),
]
WORKED_RESULTS = {
    "volta": [0x3F800000, 0x3F800000, 0x425C0000, 0x3F800000, 0x33800000],
    "ampere": [0x3F800008, 0x3F800000, 0x425C0000, 0x3F800001, 0x33800000],
    "hopper": [0x3F800008, 0x3F800004, 0x425C0000, 0x3F800001, 0x33800000],
    "cdna1": [0x3F800008, 0x3F800004, 0x425C0000, 0x3F800002, 0x33800000],
    "cdna2": [0x3F800008, 0x3F800004, 0x425C0000, 0x3F800002, 0x00000000],
    "cdna3": [0x3F800008, 0x3F800004, 0x425C0000, 0x3F800002, 0x33800000],
    "rdna3": [0x3F800008, 0x3F800000, 0x425C0001, 0x3F800002, 0x33800000],
    "rdna4": [0x3F800008, 0x3F800004, 0x425C0000, 0x3F800002, 0x33800000],
}


@pytest.mark.parametrize("unit", WORKED_RESULTS)
def test_worked_examples(ulpscope, unit):
    factors = np.array([products + [(0, 0)] * (16 - len(products)) for products, _ in WORKED_INPUTS], np.float16)
    a, b, c = factors[..., 0], factors[..., 1], np.array([c for _, c in WORKED_INPUTS], np.float32)
    np.savez(ulpscope.folder / "v.npz", a=a.view(np.uint16), b=b.view(np.uint16), c=c.view(np.uint32))
    assert dot(ulpscope, "v.npz", unit, "f16").tolist() == WORKED_RESULTS[unit]
    assert np.diag(gemm(ulpscope, unit, a, b.T, np.diag(c))).view(np.uint32).tolist() == WORKED_RESULTS[unit]


@pytest.mark.parametrize(
    ("unit", "operands", "simulator", "architecture", "instruction"),
    [
        ("volta", "f16", "MMA", "Volta", "m8n8k4.f16.f16.f16.f16"),
        ("turing", "f16", "MMA", "Turing", "m16n8k8.f32.f16.f16.f32"),
        ("ampere", "tf32", "MMA", "Ampere", "m16n8k8.f32.tf32.tf32.f32"),
        ("ampere", "f64", "MMA", "Ampere", "m8n8k4.f64.f64.f64.f64"),
        ("ada", "e5m2,e4m3", "MMA", "Ada Lovelace", "m16n8k32.f32.e5m2.e4m3.f32"),
        ("hopper", "bf16", "MMA", "Hopper", "m16n8k16.f32.bf16.bf16.f32"),
        ("hopper-wgmma", "e4m3", "WGMMA", "Hopper", "m64n8k32.f16.e4m3.e4m3"),
        ("blackwell-rtx", "e3m2,e2m3", "MMA", "RTX Blackwell", "m16n8k32.kind::f8f6f4.f32.e3m2.e2m3.f32"),
        ("cdna1", "bf16", "MFMA", "CDNA1", "f32_16x16x8bf16"),
        ("cdna2", "f32", "MFMA", "CDNA2", "f32_16x16x4f32"),
        ("cdna2-1k", "bf16", "MFMA", "CDNA2", "f32_16x16x16bf16_1k"),
    ],
)
def test_gemm_agrees_with_mmasim(ulpscope, unit, operands, simulator, architecture, instruction):
    torch = optional_module("torch")
    module = optional_module("mmasim.amd.sim" if simulator == "MFMA" else "mmasim.nv_ptx.sim")
    model = getattr(module, simulator)(architecture, instruction)
    torch.manual_seed(0)

    def sample(dtype, *shape):
        if dtype == torch.uint8:
            return torch.randint(64, shape, dtype=dtype)
        return (torch.randn(shape, dtype=torch.float64) * 2.0 ** torch.randint(-5, 3, shape)).to(dtype)

    def bits(tensor):
        return tensor.view(getattr(torch, f"uint{8 * tensor.element_size()}")).numpy()

    a, b, c = sample(model.a_type, 5, 160), sample(model.b_type, 160, 7), sample(model.c_type, 5, 7)
    expected = model.dpa(a[:, None].expand(-1, 7, -1), b.T[None].expand(5, -1, -1), c)
    d = gemm(ulpscope, unit, bits(a), bits(b), c.numpy(), options=["--format", operands])
    np.testing.assert_array_equal(d, expected.numpy(), strict=True)


def nearest_f32(exact):
    guess = np.float32(exact)
    candidates = [guess, np.nextafter(guess, np.float32("inf")), np.nextafter(guess, np.float32("-inf"))]
    return min(candidates, key=lambda value: (abs(Fraction(float(value)) - exact), value.view(np.uint32) & 1))


@pytest.mark.parametrize(
    ("operands", "dtype", "block", "spread"),
    [("bf16", ml_dtypes.bfloat16, 16, 40), ("e5m2", ml_dtypes.float8_e5m2, 32, 13), ("f32", np.float32, 16, 9)],
)
def test_the_exact_unit_rounds_once_for_each_block(ulpscope, operands, dtype, block, spread):
    random = np.random.default_rng(0)
    a, b = (random.normal(size=(2, 8, 70)) * 2.0 ** random.integers(-spread, spread, (2, 8, 70))).astype(dtype)
    expected = np.zeros((8, 8), np.float32)
    for i, j in np.ndindex(8, 8):
        products = [Fraction(float(x) * float(y)) for x, y in zip(a[i], b[j], strict=True)]
        for k in range(0, 70, block):
            expected[i, j] = nearest_f32(sum(products[k : k + block]) + Fraction(float(expected[i, j])))
    d = gemm(ulpscope, "exact", a.astype(np.float32), b.T.astype(np.float32), options=["--format", operands])
    np.testing.assert_array_equal(d, expected)


def test_list_gives_the_evidence(ulpscope):
    units = {unit["name"]: unit["datapaths"] for unit in ulpscope.json("mma", "list")["units"]}
    assert len(units) == 17
    evidence = [units[name][0]["evidence"] for name in ("volta", "turing", "exact")]
    assert evidence == ["hardware", "model", "ideal"]
    text = ulpscope("mma", "list").stdout
    assert all(f"\n{name} (" in text for name in units)
    assert "published model only" in text


@pytest.mark.parametrize(
    ("options", "together"),
    [
        (["--format", "f16"], ["turing ampere ada", "hopper hopper-wgmma blackwell blackwell-tcgen05 blackwell-rtx"]),
        (["--format", "bf16"], ["ampere ada", "hopper hopper-wgmma blackwell blackwell-tcgen05 blackwell-rtx"]),
        (["--format", "tf32"], ["ampere ada", "hopper hopper-wgmma blackwell blackwell-tcgen05 blackwell-rtx"]),
        (["--format", "e4m3"], ["hopper blackwell", "blackwell-tcgen05 blackwell-rtx"]),
        (["--format", "e5m2", "--result", "f16"], ["hopper blackwell", "blackwell-tcgen05 blackwell-rtx"]),
        (
            ["--format", "f16", "--result", "f16"],
            ["turing ampere ada", "hopper hopper-wgmma blackwell blackwell-tcgen05 blackwell-rtx"],
        ),
    ],
)
def test_probes_tell_apart_all_units_whose_rules_differ(ulpscope, options, together):
    groups = ulpscope.json("mma", "identify", "--write-probes", "p.npz", *options)["groups"]
    assert [" ".join(group) for group in groups if len(group) > 1] == together
    for group in groups:
        ulpscope("mma", "dot", "p.npz", "--unit", group[-1], "-o", "d.npy", *options)
        assert ulpscope.json("mma", "identify", "p.npz", "d.npy", *options[:2])["identified"] == group


def test_a_format_is_suggested_for_units_that_agree_on_this_one(ulpscope):
    lines = ulpscope("mma", "identify", "--write-probes", "p.npz").stdout.splitlines()
    assert [line.split(",")[0] for line in lines if "(probes in e4m3 tell" in line] == ["  hopper"]
    assert "  turing, ampere, ada" in lines


def test_a_result_comes_with_the_limits_of_its_evidence(ulpscope):
    np.savez(ulpscope.folder / "v.npz", a=np.uint8([[0x38]]), b=np.uint8([[0x38]]))
    command = ["mma", "dot", "v.npz", "--unit", "Hopper-wgmma", "--format", "e4m3", "-o", "d.npy"]
    assert "(hardware captures: f32 results from c = 0 only)" in ulpscope(*command).stdout
    assert ulpscope.json(*command)["caveat"] == "f32 results from c = 0 only"


def test_each_wave_size_is_compared_with_its_own_captures(ulpscope, shared_data):
    path = shared_data / "mma-captures" / "amd" / "r9700_f16_wmma.npz"
    for unit in ("rdna4", "rdna4-wave64"):
        assert ulpscope.json("mma", "dot", path, "--unit", unit, "--format", "f16", "-o", "d.npy")["matches"] == 5


def test_identify_ranks_real_captures(ulpscope, shared_data):
    path = shared_data / "mma-captures" / "h100_e4m3.npz"
    answer = ulpscope.json("mma", "identify", path, "--format", "e4m3")
    assert answer["ranking"][0] == {"unit": "hopper-wgmma", "matches": 2500}
    assert answer["identified"] == ["hopper-wgmma"]
    text = ulpscope("mma", "identify", path, "--format", "e4m3", "--result", "f16").stdout
    assert text.endswith("Every result is reproduced by hopper, blackwell.\n")


def test_identify_names_no_unit_for_foreign_results(ulpscope):
    ones = np.ones((4, 16), np.float16)
    np.savez(ulpscope.folder / "v.npz", a=ones, b=ones, d=np.float32([16, 16, 16, 17]))
    assert ulpscope.json("mma", "identify", "v.npz")["identified"] == []
    assert "No unit reproduces every result" in ulpscope("mma", "identify", "v.npz").stdout
    np.savez(ulpscope.folder / "v.npz", a=ones.view(np.uint16), b=ones.view(np.uint16), d=np.float32([16] * 4))
    assert "Are the operands really bf16?" in ulpscope("mma", "identify", "v.npz", "--format", "bf16").stdout


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("dot v.npz --unit volta --format bf16", "volta does not multiply bf16. It has f16."),
        ("dot v.npz --unit ampere --format e4m3", "It has f16; bf16; tf32; f64."),
        ("dot v.npz --unit hopper --format f16,bf16", "does not multiply f16 x bf16"),
        ("dot v.npz --unit cdna3 --format f16 --result f16", "accumulates f16 in f32, not in f16"),
        ("dot v.npz --unit pascal --format f16", "volta, turing"),
        ("dot v.npz --unit H100 --format f16", "Use hopper (H100, H200 with mma.sync) or hopper-wgmma ("),
        ("dot v.npz --unit hopper", "Name their format with --format"),
        ("dot v.npz --unit hopper --format e4m3", 'array "a": u16 holds no e4m3'),
        ("dot v.npz --unit blackwell-rtx --format nvfp4", 'no array "scale_a"'),
        ("dot m.npz --unit hopper --format f16", 'no array "a"'),
        ("dot short.npz --unit hopper --format f16", 'array "c": it is [2], but 3 rows need 3 values'),
        ("gemm m.npz m.npz --unit hopper", "Pick one, as in m.npz:"),
        ("gemm m.npz:wide m.npz:wide --unit hopper", "Is B transposed?"),
        ("gemm m.npz:half m.npz:half m.npz:wide --unit hopper", "the product needs [2, 2]"),
        ("gemm m.npz:single m.npz:single --unit hopper", "Add --format tf32"),
        ("gemm m.npz:single m.npz:single --unit hopper --format f16", "not every value is one of f16"),
        ("gemm m.npz:packed m.npz:packed --unit exact --format e2m1", "a byte of its own"),
        ("gemm m.npz:packed m.npz:packed --unit blackwell-rtx --format mxfp8", "both --scale-a and --scale-b"),
        ("identify v.npz --format f16", "there are no results"),
        ("identify v.npz --format i8", "no unit multiplies i8"),
        ("identify", "name a file of VECTORS"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(ulpscope, command, words):
    codes = np.zeros((3, 4), np.uint16)
    np.savez(ulpscope.folder / "v.npz", a=codes, b=codes)
    np.savez(ulpscope.folder / "short.npz", a=codes, b=codes, c=np.zeros(2, np.uint32))
    half, wide = np.ones((2, 2), np.float16), np.ones((2, 3), np.float16)
    single, packed = np.full((2, 2), 0.1, np.float32), np.full((2, 2), 0x21, np.uint8)
    np.savez(ulpscope.folder / "m.npz", half=half, wide=wide, single=single, packed=packed)
    output = [] if command.startswith("identify") else ["-o", "d.npz"]
    assert words in ulpscope.error("mma", *command.split(), *output)
    assert not (ulpscope.folder / "d.npz").exists()
