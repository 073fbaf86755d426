"""One edit of an example kernel, and where `check` or `run` then points."""

import shutil

import pytest
from support.cuda_cases import EXAMPLE_INPUTS, EXAMPLES, example

INPUTS = {"swin": (8, 8, (4, 4)), "naf": (9, 14), "w2a8": ((16, 16), 256)}
NAF_RULE = ["--precision", "storage=f32,operands=f16", "--allow-missing"]


@pytest.fixture
def planted(request, tmp_path):
    """The example, with one edit of its .cu or of its kept PTX."""

    def plant(file, old, new):
        name, extension = file.split(".")
        case = example(name, tmp_path, EXAMPLE_INPUTS[f"{name}_inputs"](*INPUTS[name]), unit="ada")
        if extension == "cu":
            request.getfixturevalue("nvcc")
            shutil.copy(EXAMPLES / file, tmp_path)
            shutil.copy(EXAMPLES / f"{name}.toml", case.launch)
        text = (tmp_path / file).read_text()
        assert old in text
        (tmp_path / file).write_text(text.replace(old, new))
        return case

    return plant


def first_difference(ulpscope, model, case, *options):
    report = ulpscope.json("check", f"{model}:{case.inputs}", case.launch, "--inputs", case.inputs, *options, status=1)
    return next(stage for stage in report["stages"] if stage["name"] == report["first_difference"])


@pytest.mark.parametrize(
    ("file", "old", "new", "product", "words"),
    [
        # The constant of the exponential, 0x7FF88000, one step too large.
        ("swin.ptx", "2146992128", "2146992129", "O", "of A is in no step"),
        ("swin.cu", "relative_bias[lane()][j][r]", "relative_bias[lane()][r][j]", "S", "to C["),
        ("swin.cu", "add(both(0.5F), mul(y, slope))", "__hfma2(y, slope, both(0.5F))", "x2", "of A is in no step"),
    ],
)
def test_a_fault_in_swin_is_located_by_its_mmas(ulpscope, planted, file, old, new, product, words):
    stage = first_difference(ulpscope, "swin-fp8", planted(file, old, new), "--set", "unit=ada", "--capture-mma")
    assert stage["name"] == f"mma.{product}.D"
    assert words in stage["causes"][0]["detail"]


def test_a_convolution_that_repeats_the_edge_is_named(ulpscope, planted):
    old = "reflect(top + i / kPatchSide - 1, height) * width + reflect(left + i % kPatchSide - 1, width)"
    new = "min(max(top + i / 10 - 1, 0), height - 1) * width + min(max(left + i % 10 - 1, 0), width - 1)"
    stage = first_difference(ulpscope, "naf-guide", planted("naf.cu", old, new), *NAF_RULE)
    assert (stage["name"], stage["causes"][0]["kind"]) == ("sem_encoder.1.conv1", "padding_mode")


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("naf.ptx", "cp.async.wait_all;", "", ["cp.async"]),
        ("naf.cu", "__syncthreads();  // This tap's", "//", ["race", "naf.cu:"]),
        ("w2a8.ptx", "bar.sync \t0;", "", ["partial_sums"]),
    ],
)
def test_a_missing_wait_is_a_fault_though_a_gpu_may_hide_it(ulpscope, planted, file, old, new, words):
    case = planted(file, old, new)
    result = ulpscope("run", case.launch, "--inputs", case.inputs, "-o", "results.npz", status=1)
    for word in words:
        assert word in result.stdout + result.stderr
