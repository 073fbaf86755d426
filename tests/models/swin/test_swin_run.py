"""`run` and `inspect` of swin-fp8."""

import numpy as np
import pytest
from support.swin_port import LAYERS, Port, random_layer, values, write_capture
from support.tensor_files import listing

GIVEN = {"config", "weights", "input", "skip"}


def run(ulpscope, file, *options):
    if isinstance(file, dict):
        np.savez(ulpscope.folder / "layer.npz", **file)
        file = "layer.npz"
    ulpscope("run", f"swin-fp8:{file}", *options, "-o", "result.npz")
    return dict(np.load(ulpscope.folder / "result.npz"))


def refusal(ulpscope, file, *options):
    if isinstance(file, dict):
        np.savez(ulpscope.folder / "layer.npz", **file)
        file = "layer.npz"
    return ulpscope.error("run", f"swin-fp8:{file}", *options, "-o", "result.npz")


def sets(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


def assert_same_bytes(actual, expected, names=None):
    for name in names or expected:
        assert actual[name].shape == expected[name].shape, name
        assert actual[name].tobytes() == expected[name].tobytes(), name


@pytest.mark.parametrize("layer", LAYERS)
def test_every_golden_array_has_the_same_bytes(ulpscope, shared_data, layer):
    path = shared_data / "swin-fp8" / f"{layer}.npz"
    golden = dict(np.load(path))
    assert_same_bytes(run(ulpscope, path, "--stages", "all"), golden, golden.keys() - GIVEN)
    outputs = run(ulpscope, path)
    assert outputs.keys() == golden.keys() & {"output", "merged"}
    assert_same_bytes(outputs, golden, outputs)
    if "merged" in golden:
        unclamped = run(ulpscope, path, *sets("merge_clamp=off"))["merged"]
        assert unclamped.tobytes() == golden["merged_noclamp"].tobytes() != golden["merged"].tobytes()


@pytest.mark.parametrize(
    ("sizes", "width", "height", "shift"),
    [
        ("enc1", 22, 8, (4, 0)),
        ("enc2", 8, 14, (0, 6)),
        ("enc3", 9, 13, (3, 7)),
        ("enc3", 5, 5, (0, 0)),
        ("dec1", 16, 16, (4, 4)),
        ("dec2", 6, 10, (2, 0)),
        ((128, 3, 64, 32), 10, 8, (2, 4)),
    ],
)
def test_other_shapes_match_a_numpy_port_in_every_stage(ulpscope, sizes, width, height, shift):
    file = random_layer(sizes, width, height, shift)
    expected = Port(file).run()
    assert_same_bytes(run(ulpscope, file, "--stages", "all", *sets("blocks=all")), expected)
    for threads in (1, 3):
        outputs = run(ulpscope, file, "--threads", threads)
        assert_same_bytes(outputs, expected, outputs)


def test_outputs_are_e4m3(ulpscope):
    run(ulpscope, random_layer("enc1"))
    assert listing(ulpscope, "result.npz") == [("output", "e4m3", [2, 10, 12, 32]), ("merged", "e4m3", [3, 5, 6, 32])]


@pytest.mark.parametrize(
    ("setting", "blocks"),
    [(None, [(0, 0), (2, 1)]), ("2:0,0:1", [(2, 0), (0, 1)]), ("(1, 1); (1, 0)", [(1, 1), (1, 0)])],
)
def test_blocks_picks_whose_stages_are_written(ulpscope, setting, blocks):
    file = random_layer("enc1", 20, 10)
    options = sets(f"blocks={setting}") if setting else []
    assert_same_bytes(run(ulpscope, file, "--stages", "all", *options), Port(file).run(blocks))


@pytest.mark.parametrize("layer", ["enc2", "dec1"])
def test_a_capture_folder_runs_by_name_or_by_sizes(ulpscope, layer):
    file = random_layer(layer, shift=(4, 2))
    write_capture(ulpscope.folder / "capture", file)
    expected = Port(file).run()
    sizes = [f"{key}={size}" for key, size in zip(["C", "NH", "NPM", "CIN"], LAYERS[layer], strict=True)]
    for options in (sets(f"layer={layer}"), sets(*sizes)):
        outputs = run(ulpscope, "capture", *options)
        assert_same_bytes(outputs, expected, outputs)


def test_inputs_of_any_size_replace_those_of_the_file(ulpscope):
    file, other = random_layer("dec1"), random_layer("dec1", 18, 6)
    expected = Port(other).run()
    np.savez(ulpscope.folder / "codes.npz", input=other["input"], skip=other["skip"])
    np.savez(ulpscope.folder / "floats.npz", input=values(other["input"]), skip=np.float32(values(other["skip"])))
    for inputs in ("codes.npz", "floats.npz"):
        assert_same_bytes(run(ulpscope, file, "--inputs", inputs), expected, ["output"])


def test_raw_buffers_run_with_their_sizes_set(ulpscope):
    file = random_layer("enc3", shift=(1, 3))
    for name in ("weights", "input"):
        file[name].tofile(ulpscope.folder / f"{name}.bin")
    options = [*sets("layer=enc3", "W=12", "H=10", "sx=1", "sy=3"), "--input", "input=input.bin"]
    assert_same_bytes(run(ulpscope, "weights.bin", *options), Port(file).run(), ["output"])


@pytest.mark.parametrize("unit", ["ada", "hopper"])
def test_a_hardware_unit_computes_the_products_as_mma_gemm_does(ulpscope, unit):
    file = random_layer("enc1")
    stages = run(ulpscope, file, "--stages", "all", *sets(f"unit={unit}"))
    np.save(ulpscope.folder / "a.npy", values(stages["h1"].view(np.uint8)).reshape(128, 64))
    np.save(ulpscope.folder / "b.npy", Port(file).w["Wv"])
    ulpscope("mma", "gemm", "a.npy", "b.npy", "--unit", unit, "--format", "e4m3", "--result", "f16", "-o", "d.npy")
    assert stages["V"].tobytes() == np.load(ulpscope.folder / "d.npy").tobytes()
    assert stages["V"].tobytes() != run(ulpscope, file, "--stages", "V")["V"].tobytes()


def test_nan_scores_spread_to_their_window_and_are_reported(ulpscope):
    file = random_layer("enc3", 8, 8, (0, 0))
    file["input"][0, 1, 1, 0] = 0x7F
    np.savez(ulpscope.folder / "layer.npz", **file)
    (note,) = ulpscope.json("run", "swin-fp8:layer.npz", "-o", "output.npy")["notes"]
    assert note.startswith(f"{4 * (16 + 16 - 1)} attention scores are NaN")
    is_nan = np.isnan(values(np.load(ulpscope.folder / "output.npy").view(np.uint8)))
    assert is_nan[:, :4, :4].all()
    assert is_nan.sum() == 16 * 128


def test_inspect_lists_the_stages_in_order(ulpscope):
    np.savez(ulpscope.folder / "layer.npz", **random_layer("dec2"))
    model = ulpscope.json("inspect", "swin-fp8:layer.npz", *sets("unit=ada"))
    assert " ".join(model["parameters"]) == "layer=dec2 C=96 NH=4 NPM=0 CIN=128 sx=2 sy=2 unit=ada"
    assert [(i["name"], i["shape"]) for i in model["inputs"]] == [
        ("input", [4, "H/2", "W/2", 32]),
        ("skip", [3, "H", "W", 32]),
    ]
    assert " ".join(stage["name"] for stage in model["stages"]) == (
        "config weights input skip blocks Y x0 sum1 h1 Q V S w P O x1 sum2 h2 z gelu x2 out output"
    )


@pytest.mark.parametrize(
    ("layer", "shape", "options", "words"),
    [
        ("enc3", (4, 8, (0, 0)), [], "width of 4 pixels is too small"),
        ("dec1", (8, 6, (0, 10)), [], "height of 3 half-resolution pixels is too small"),
        ("enc1", (9, 8, (0, 0)), [], "needs even W, H, sx and sy"),
        ("dec1", (8, 8, (0, 3)), [], "needs even W, H, sx and sy"),
        ("enc1", (), sets("layer=enc2"), "71872 bytes, but this layer takes 163584"),
        ("enc1", (), sets("layer=enc4"), "is none of enc1"),
        ("enc1", (), sets("C=32"), "only for 64, 96 and 128"),
        ("enc1", (), sets("NH=0"), "NH is 0"),
        ("enc1", (), sets("NPM=48"), "multiple of 32"),
        ("enc1", (), sets("W=14"), "input has the shape [2, 10, 12, 32]"),
        ("enc1", (), sets("unit=ampere"), "Use one of exact, ada, hopper"),
        ("enc1", (), sets("merge_clamp=maybe"), "is none of on, off"),
        ("enc1", (), sets("blocks=1"), "neither all nor a list"),
        ("enc1", (), sets("blocks=0:-1"), "neither all nor a list"),
        ("enc1", (), sets("blocks=2:0"), "outside the grid of 2 x 2"),
        ("enc1", (264, 256, (0, 0)), [*sets("blocks=all"), "--stages", "x0"], "the limit is 1024"),
        ("enc1", (), ["--precision", "f16"], "takes no --precision"),
    ],
)
def test_shapes_and_settings_that_the_kernel_lacks_are_refused(ulpscope, layer, shape, options, words):
    assert words in refusal(ulpscope, random_layer(layer, *shape), *options)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"config": None}, "that of --set layer=dec1"),
        ({"config": np.arange(7)}, "config has 7 values"),
        ({"config": np.full(8, -1)}, "config holds -1"),
        ({"weights": None}, "no tensor named weights"),
        ({"skip": None}, 'no value for input "skip"'),
        ({"skip": np.zeros((3, 10, 12, 32), np.uint8)}, "skip has the shape"),
        ({"input": np.zeros((3, 6, 5, 32), np.uint8)}, "its config calls for [3, 5, 6, 32]"),
        ({"blocks": np.arange(3)}, "a bx and a by"),
    ],
)
def test_a_damaged_file_is_refused(ulpscope, changes, words):
    file = {name: tensor for name, tensor in (random_layer("dec1") | changes).items() if tensor is not None}
    assert words in refusal(ulpscope, file)


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("args.bin", lambda b: b[:40], "has 40 bytes"),
        ("args.bin", lambda b: bytes(8) + b[8:], "pointer to weights, 0x0, is in no buffer"),
        ("args.bin", lambda b: b[:16] + b"\xff" * 4 + b[20:], "gives W as -1"),
        ("args.bin", lambda b: b[:16] + b"\x40" + b[17:], "its buffer ends after"),
        ("alloc-1.bin", lambda b: b[:-1], "Was it cut short?"),
        ("manifest.txt", lambda b: b.replace(b"0x7f", b"0xzz"), "line 3"),
        ("manifest.txt", lambda b: b.replace(b"alloc", b"buffer"), "has no line"),
    ],
)
def test_a_damaged_capture_is_refused(ulpscope, name, damage, words):
    write_capture(ulpscope.folder / "capture", random_layer("enc1"))
    path = ulpscope.folder / "capture" / name
    path.write_bytes(damage(path.read_bytes()))
    assert words in refusal(ulpscope, "capture", *sets("layer=enc1"))
