"""What an NVIDIA H200 returned for the kept PTX with `--device cuda`. Each file of h200/ holds the inputs too."""

from pathlib import Path

import numpy as np
from support.cuda_cases import MMA_ENTRIES, dot_products, example
from support.tensor_files import assert_same

CAPTURES = Path(__file__).with_name("h200")


def test_each_mma_gives_its_bits_over_a_wide_range(run_case, tmp_path):
    captured = np.load(CAPTURES / "mma_rows.npz")
    sets = {entry: [captured[f"{entry}_{name}"] for name in "abc"] for entry in MMA_ENTRIES}
    _, results = run_case(dot_products(tmp_path, sets, "hopper"))
    for entry in MMA_ENTRIES:
        assert_same(results[entry], captured[f"{entry}_d"])


def test_the_swin_kernel_and_the_swin_model_give_its_bits(ulpscope, run_case, tmp_path):
    captured = np.load(CAPTURES / "swin.npz")
    case = example("swin", tmp_path, {name: captured[name] for name in ("config", "weights", "input")}, "hopper")
    _, kernel = run_case(case, "--set", "sx=0", "--set", "sy=0")
    ulpscope("run", f"swin-fp8:{case.inputs}", "--inputs", case.inputs, "--set", "unit=hopper", "-o", "model.npz")
    for results in (kernel, np.load(tmp_path / "model.npz")):
        for name in ("output", "merged"):
            assert_same(results[name].view(np.uint8), captured[name])
