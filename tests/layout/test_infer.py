"""A recovered layout must pack data that the search has not seen as the true packer does."""

import numpy as np
import pytest
from support.diffing import diff_stage, gaussian, kinds, rounded
from support.layouts import RandomLayout, bit_stream, run_on, ternary


def infer(ulpscope, plain, packed, status=0):
    np.save(ulpscope.folder / "plain.npy", plain)
    np.save(ulpscope.folder / "packed.npy", packed)
    return ulpscope.json("layout", "infer", "plain.npy", "packed.npy", "-o", "found.toml", status=status)


def infer_from_probes(ulpscope, shape, packer):
    ulpscope("layout", "infer", "--write-probes", "probes.npz", "--shape", "x".join(map(str, shape)))
    probes = np.load(ulpscope.folder / "probes.npz")
    np.savez(ulpscope.folder / "packed.npz", **{name: packer(probe) for name, probe in probes.items()})
    (ulpscope.folder / "found.toml").write_text(ulpscope("layout", "infer", "probes.npz", "packed.npz").stdout)


@pytest.mark.parametrize("seed", range(40))
def test_recovers_a_random_layout_from_one_example(ulpscope, seed):
    layout = RandomLayout(seed)
    random = np.random.default_rng(seed)
    bits = int(random.choice([1, 2, 2, 3, 4, 8]))
    offset = int(random.integers(1 << bits))
    example, fresh = random.integers(0, 3 if bits == 2 else 1 << bits, (2, *layout.shape)) - offset
    infer(ulpscope, example, bit_stream(layout.apply(example) + offset, bits))
    assert (
        run_on(ulpscope, "pack", "found.toml", fresh).tobytes()
        == bit_stream(layout.apply(fresh) + offset, bits).tobytes()
    )


@pytest.mark.parametrize("seed", range(100, 110))
def test_recovers_a_random_layout_from_probes(ulpscope, seed):
    layout = RandomLayout(seed)

    def packer(weights):
        return bit_stream(layout.apply(weights) + 1, 2)

    infer_from_probes(ulpscope, layout.shape, packer)
    fresh = ternary(*layout.shape)
    assert run_on(ulpscope, "pack", "found.toml", fresh).tobytes() == packer(fresh).tobytes()


def test_probes_find_gaps(ulpscope):
    infer_from_probes(ulpscope, (6, 10), lambda w: bit_stream(np.pad(w.T + 8, [(0, 0), (0, 2)]), 4))
    assert "strides = { a0 = 1, b0 = 8 }\nbits = 4\noffset = 8" in (ulpscope.folder / "found.toml").read_text()


def test_a_swizzle_is_written_as_a_person_would(ulpscope):
    x = gaussian(24, 8, 4)
    swizzled = np.stack([row[np.arange(8) ^ i % 8] for i, row in enumerate(x)])
    assert infer(ulpscope, x.reshape(24, 32), swizzled.reshape(24, 32))["description"].splitlines()[1:] == [
        'axes = ["a1:* a0:8", "b1:8 b0:4"]',
        'order = ["a1 a0 b1 b0"]',
        'xor = ["b1 ^= a0"]',
    ]


def test_signed_codes_and_trailing_bytes(ulpscope):
    q = np.random.default_rng(0).integers(-8, 8, (12, 20))
    result = infer(ulpscope, q, np.append(bit_stream(q.T, 4), np.uint8([1, 2, 3])))
    assert "bits = 4\nsigned = true" in result["description"]
    assert "3 more bytes follow the last slot." in result["notes"]


@pytest.mark.parametrize(
    ("name", "key"),
    [("bitnet-w2a8", "w2a8"), ("bitnet-hf", "hf"), ("bitnet-i2s", "i2_s"), ("tq1_0", "tq1_0"), ("tq2_0", "tq2_0")],
)
def test_names_the_layouts_of_other_peoples_packers(ulpscope, shared_data, name, key):
    golden = np.load(shared_data / "bitnet" / "other_layouts.npz")
    assert infer(ulpscope, golden["w"], golden[key])["builtins"] == [name]


@pytest.mark.parametrize(
    "weights", [np.zeros((48, 96), np.int8), np.tile(ternary(16, 96), (3, 1)), np.tile(ternary(48, 16), 6)]
)
def test_an_example_that_repeats_itself_settles_nothing(ulpscope, weights):
    assert infer(ulpscope, weights, run_on(ulpscope, "pack", "bitnet-w2a8", weights), status=3)["ambiguous"]


def test_a_symmetric_example_cannot_show_a_transpose(ulpscope):
    x = gaussian(24, 24)
    assert infer(ulpscope, x + x.T, x + x.T, status=3)["ambiguous"]


def test_finds_no_layout_where_there_is_none(ulpscope):
    weights = ternary(48, 96)
    shuffled = np.random.default_rng(1).permutation(weights.ravel())
    assert not infer(ulpscope, weights, bit_stream(shuffled + 1, 2), status=1)["found"]
    almost = weights.T.copy()
    almost[-1, -2:] = [1, -1]
    weights[-2:, -1] = [-1, 1]
    assert not infer(ulpscope, weights, bit_stream(almost + 1, 2), status=1)["found"]
    assert not (ulpscope.folder / "found.toml").exists()


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("seed", range(200, 210))
def test_diff_explains_a_random_scramble(ulpscope, seed, precision):
    layout = RandomLayout(seed)
    reference = gaussian(*layout.shape)
    port = rounded(layout.apply(reference), precision).reshape(layout.shape)
    (cause,) = diff_stage(ulpscope, reference, port, "--exact")["causes"]
    assert cause["detail"].endswith("leaves only rounding.")


@pytest.mark.parametrize(
    ("command", "words"), [("pack", "the order of swin-tiles."), ("unpack", "the inverse of swin-tiles.")]
)
def test_diff_names_a_built_in_layout(ulpscope, command, words):
    reference = gaussian(96, 48)
    port = rounded(run_on(ulpscope, command, "swin-tiles", reference), "f16")
    stage = diff_stage(ulpscope, reference, port, "--exact")
    assert kinds(stage) == ["layout"]
    assert words in stage["causes"][0]["detail"]


def test_diff_names_no_layout_for_a_shuffle(ulpscope):
    reference = gaussian(64, 48)
    port = np.random.default_rng(1).permutation(reference.ravel()).reshape(64, 48)
    assert "layout" not in kinds(diff_stage(ulpscope, reference, port, "--exact"))
