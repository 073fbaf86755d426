"""What NVIDIA's cards returned from mma.sync, through a kernel that issues mma.sync."""

import numpy as np
import pytest
from support.cuda_cases import MMA_ENTRIES, dot_products, random_dot_products
from support.tensor_files import assert_same

# Volta's instructions are older than the interpreter's.
UNITS = {"a100": "ampere", "ada": "ada", "h100": "hopper", "b200": "blackwell"}
# Of 2,500 rows each.
SETS = {"a100": 4, "ada": 8, "h100": 6, "b200": 8}


def captured_sets(shared_data, card):
    """The codes of a, b, c and d, by the entry that has their instruction."""
    sets = {}
    for path in (shared_data / "mma-captures").glob(f"{card}_*.npz"):
        file, operands = np.load(path), path.stem.split("_")[1]
        instruction = f"{operands}_k{file['a'].shape[1]}"
        came_from_wgmma = card == "h100" and operands in ("e4m3", "e5m2")
        if not came_from_wgmma:
            sets[f"{instruction}_f32"] = file["a"], file["b"], file["c"], file["d_f32"]
        if "d_f16" in file:
            sets[f"{instruction}_f16"] = file["a"], file["b"], file["c_f16"], file["d_f16"]
    return sets


@pytest.mark.parametrize("card", UNITS)
def test_every_captured_bit_is_reproduced(run_case, tmp_path, shared_data, card):
    sets = captured_sets(shared_data, card)
    assert len(sets) == SETS[card]
    _, results = run_case(dot_products(tmp_path, {entry: codes[:3] for entry, codes in sets.items()}, UNITS[card]))
    for entry, codes in sets.items():
        assert_same(results[entry], codes[3])


def test_another_cards_unit_does_not_reproduce_them(run_case, tmp_path, shared_data):
    *operands, d = captured_sets(shared_data, "h100")["f16_k16_f32"]
    _, results = run_case(dot_products(tmp_path, {"f16_k16_f32": operands}, "ampere"))
    assert np.mean(results["f16_k16_f32"] != d) > 0.1


def test_each_instruction_agrees_with_mma_dot_over_a_wide_range(ulpscope, run_case, tmp_path):
    inputs, results = run_case(random_dot_products(tmp_path))
    for entry in MMA_ENTRIES:
        operands, _, sums = entry.split("_")
        np.savez(tmp_path / "rows.npz", **{name: inputs[f"{entry}_{name}"] for name in "abc"})
        ulpscope("mma", "dot", "rows.npz", "--unit", "hopper", "--format", operands, "--result", sums, "-o", "d.npy")
        assert_same(results[entry], np.load(tmp_path / "d.npy"))
