import numpy as np
import pytest
from support.layouts import describe, run_on, ternary


def audit(ulpscope, name, plain, packed, status=1):
    np.save(ulpscope.folder / "plain.npy", plain)
    packed.tofile(ulpscope.folder / "packed.bin")
    return ulpscope.json("layout", "verify", name, "--plain", "plain.npy", "--packed", "packed.bin", status=status)


def test_every_built_in_is_a_bijection(ulpscope):
    for layout in ulpscope.json("layout", "list")["layouts"]:
        proof = ulpscope.json("layout", "verify", layout["name"])
        assert proof["bijection"]
        assert proof["round_trips"] == [{"data": "zero", "changed": 0}, {"data": "random", "changed": 0}]
    assert ulpscope.json("layout", "verify", "bitnet-w2a8")["coordinates"] == 512
    assert "16 values would be lost" in ulpscope.error("layout", "verify", "bitnet-w2a8", "--shape", "16x33")


def test_a_collision_and_a_gap_are_shown(ulpscope):
    name = describe(ulpscope, 'axes = ["r:*", "c:4"]\nstrides = { r = 3, c = 1 }')
    proof = ulpscope.json("layout", "verify", name, "--shape", "3x4", status=1)
    assert (proof["collisions"], proof["first_collision"], proof["gaps"]) == (2, [[0, 3], [1, 0]], 0)
    describe(ulpscope, 'axes = ["r:*", "c:4"]\nstrides = { r = 6, c = 1 }')
    assert "nothing goes to slot 4; 2 in all" in ulpscope("layout", "verify", name, status=1).stdout


@pytest.mark.parametrize(
    ("case", "count", "where"), [("drop16x33", 16, "column 32"), ("drop16x35", 48, "columns 32-34")]
)
def test_finds_the_columns_that_upstream_drops(ulpscope, shared_data, case, count, where):
    file = shared_data / "bitnet" / "w2a8_pack.npz"
    command = ["layout", "verify", "bitnet-w2a8", "--plain", f"{file}:w_{case}", "--packed", f"{file}:packed_{case}"]
    assert f"{count} values dropped, all of {where}\n" in ulpscope(*command, status=1).stdout
    report = ulpscope.json(*command, status=1)
    weights = np.load(file)[f"w_{case}"]
    expected = [([n, k], value) for (n, k), value in np.ndenumerate(weights) if k >= 32]
    assert [(fault["at"], fault["value"]) for fault in report["dropped"]["first"]] == expected
    assert report["misplaced"]["count"] == 0


@pytest.mark.parametrize("name", ["bitnet-w2a8", "bitnet-hf", "bitnet-i2s", "tq1_0", "tq2_0", "swin-pair"])
def test_a_right_packer_passes_and_one_wrong_value_does_not(ulpscope, name):
    weights = -ternary(16, 256).astype(np.float32)  # With negative zeros, as rounding leaves them.
    weights[5, 77] = 1
    packed = run_on(ulpscope, "pack", name, weights)
    assert audit(ulpscope, name, weights, packed, status=0)["verdict"] == "identical"
    assert audit(ulpscope, name, weights, packed.ravel()[:-4])["verdict"] == "differs"
    assert audit(ulpscope, name, weights, np.tile(packed.ravel(), 2))["verdict"] == "differs"
    weights[5, 77] = -1
    (fault,) = audit(ulpscope, name, weights, packed)["misplaced"]["first"]
    assert (fault["at"], fault["value"], fault["found"]) == ([5, 77], -1, 1)


def test_a_wrong_scale_is_found(ulpscope):
    weights = ternary(2, 256)
    packed = run_on(ulpscope, "pack", "tq2_0", weights, "--scale", "0.25")
    assert audit(ulpscope, "tq2_0", weights * np.float32(0.5), packed)["wrong_scales"] == 2


def test_a_value_that_spills_is_told_from_its_victim(ulpscope):
    weights = np.zeros((16, 32), np.int8)
    weights[0, 0] = 2
    packed = np.full(128, 0xAA, np.uint8)
    packed[:2] = [0xA8, 0xAB]  # The code 4 leaves 0 in its own slot, and sets a bit of the next weight.
    report = audit(ulpscope, "bitnet-w2a8", weights, packed)
    assert report["out_of_range"]["first"] == [{"at": [0, 0], "value": 2, "slot": 0, "found": -2}]
    assert report["misplaced"]["first"] == [{"at": [0, 1], "value": 0, "slot": 4, "found": 1}]


def test_names_the_layout_that_a_packer_used_instead(ulpscope):
    weights = ternary(16, 128)
    audit(ulpscope, "bitnet-i2s", weights, run_on(ulpscope, "pack", "bitnet-i2s-arm", weights))
    text = ulpscope("layout", "verify", "bitnet-i2s", "--plain", "plain.npy", "--packed", "packed.bin", status=1).stdout
    assert "misplaced among each other" in text
    assert "follows bitnet-i2s-arm instead" in text
