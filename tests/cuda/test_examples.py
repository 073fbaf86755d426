"""The kernels of examples/cuda against their references, from the PTX that is kept with the tests."""

import numpy as np
import pytest
from support.cuda_cases import EXAMPLE_INPUTS, convolution, example
from support.swin_port import Port
from support.tensor_files import assert_same

NAF_RULE = ["--precision", "storage=f32,operands=f16", "--allow-missing"]
# For 3 x 2 blocks: four windows of two heads and eight chunks, and three warps that merge.
SWIN_MMAS = {"Q": 384, "V": 384, "S": 96, "O": 192, "x1": 384, "z": 1536, "x2": 1536, "merge_acc": 576}


def bf16_bits(tensor):
    return tensor.view(np.uint16).ravel()


@pytest.mark.parametrize(("rows", "columns"), [((160, 40, 40), 2560), ((16,), 32), ((5, 27), 160)])
def test_w2a8_has_the_bits_of_bitnet_multiply(ulpscope, tmp_path, rows, columns):
    case = example("w2a8", tmp_path, EXAMPLE_INPUTS["w2a8_inputs"](rows, columns))
    ulpscope("run", case.launch, "--inputs", case.inputs, "-o", "port.safetensors")
    packed, a, a_scale, w_scales = (f"{case.inputs}:{name}" for name in ("packed", "a", "a_scale", "w_scales"))
    options = ["--input-scale", a_scale, "--weight-scale", w_scales, "--groups", ",".join(map(str, rows))]
    ulpscope("bitnet", "multiply", packed, a, *options, "-o", "expected.safetensors")
    report = ulpscope.json("diff", "expected.safetensors", "port.safetensors", "--exact")
    assert {stage["name"]: stage["verdict"] for stage in report["stages"]} == {"out": "identical", "acc": "identical"}


def test_w2a8_gives_the_golden_product_from_upstreams_packing(run_case, tmp_path, shared_data):
    golden = np.load(shared_data / "bitnet" / "w2a8_gemv.npz")
    inputs = {"packed": golden["packed"], "a": golden["a"].reshape(1, -1), "group_rows": np.int32([16, 16, 16])}
    inputs |= {"a_scale": golden["s_bf16"].reshape(1), "w_scales": golden["ws_bf16"]}
    _, results = run_case(example("w2a8", tmp_path, inputs))
    assert_same(results["acc"].ravel(), golden["acc"].ravel())
    assert_same(bf16_bits(results["out"]), golden["out_bf16"].ravel())


def check_swin(ulpscope, case, unit, *options, status=0):
    model = [f"swin-fp8:{case.inputs}", "--set", f"unit={unit}"]
    return ulpscope.json("check", *model, case.launch, "--inputs", case.inputs, *options, status=status)


@pytest.mark.parametrize("unit", ["ada", "hopper"])
def test_swin_is_identical_in_every_mma_and_both_outputs(ulpscope, tmp_path, unit):
    report = check_swin(ulpscope, example("swin", tmp_path, unit=unit), unit, "--capture-mma")
    assert report["verdict"] == "identical"
    stages = {stage["name"]: stage for stage in report["stages"]}
    assert stages.keys() == {"output", "merged", *(f"mma.{product}.D" for product in SWIN_MMAS)}
    for product, count in SWIN_MMAS.items():
        assert stages[f"mma.{product}.D"]["mmas"] == stages[f"mma.{product}.D"]["mmas_in_model"] == count


def test_swin_on_one_unit_is_told_from_another(ulpscope, tmp_path):
    report = check_swin(ulpscope, example("swin", tmp_path, unit="hopper"), "ada", status=1)
    assert "With unit=hopper," in str(report["stages"][0]["causes"])


def assert_swin_gives(run_case, folder, file, expected):
    *_, sx, sy = file["config"]
    _, results = run_case(example("swin", folder, file, unit="exact"), "--set", f"sx={sx}", "--set", f"sy={sy}")
    for name in ("output", "merged"):
        assert_same(results[name].view(np.uint8), expected[name])


@pytest.mark.parametrize(("width", "height", "shift"), [(8, 8, (0, 0)), (14, 10, (6, 2))])
def test_swin_on_the_ideal_unit_has_the_bits_of_the_numpy_port(run_case, tmp_path, width, height, shift):
    file = EXAMPLE_INPUTS["swin_inputs"](width, height, shift)
    assert_swin_gives(run_case, tmp_path, file, Port(file).run())


def test_swin_gives_the_golden_layer_with_its_zero_subnormal_and_overflowing_tokens(run_case, tmp_path, shared_data):
    golden = dict(np.load(shared_data / "swin-fp8" / "enc1.npz"))
    assert_swin_gives(run_case, tmp_path, {name: golden[name] for name in ("config", "weights", "input")}, golden)


def test_the_naf_encoder_is_within_rounding_at_each_convolution(ulpscope, tmp_path):
    case = example("naf", tmp_path, EXAMPLE_INPUTS["naf_inputs"](9, 14), unit="ampere")
    report = ulpscope.json("check", f"naf-guide:{case.inputs}", case.launch, "--inputs", case.inputs, *NAF_RULE)
    assert [stage["verdict"] for stage in report["stages"]] == ["rounding"] * 3


@pytest.mark.parametrize(("height", "width", "unit"), [(11, 13, "ampere"), (2, 3, "hopper")])
def test_the_convolution_has_the_bits_of_one_chain_of_mmas(ulpscope, run_case, tmp_path, height, width, unit):
    inputs, results = run_case(convolution(tmp_path, height, width, unit))
    padded = np.pad(inputs["x"], [(1, 1), (1, 1), (0, 0)], "reflect")
    taps = [padded[y : y + height, x : x + width].reshape(-1, 128) for y, x in np.ndindex(3, 3)]
    np.save(tmp_path / "a.npy", np.hstack(taps))
    np.save(tmp_path / "b.npy", np.hstack(inputs["weights"]).T)
    ulpscope("mma", "gemm", "a.npy", "b.npy", "--unit", unit, "-o", "d.npy")
    assert_same(results["y"], (np.load(tmp_path / "d.npy") + inputs["bias"]).T.reshape(128, height, width))
