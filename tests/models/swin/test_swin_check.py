"""`check` of swin-fp8: bit for bit, each stage from the port's own inputs."""

import json

import numpy as np
import pytest
from support.swin_port import E4M3_STAGES, LAYERS, Port, codes, random_layer, values, write_capture

FILE = random_layer("enc1")
SHOWN = [(0, 0), (1, 1)]
OUTPUTS = ["output", "merged"]
EXITS = {"identical": 0, "within_tolerance": 0, "differs": 1, "undecided": 3}


@pytest.fixture
def check(ulpscope):
    def report_on(port, *options, file=FILE):
        np.savez(ulpscope.folder / "layer.npz", **file)
        if isinstance(port, dict):
            np.savez(ulpscope.folder / "port.npz", **port)
            port = "port.npz"
        result = ulpscope("check", "swin-fp8:layer.npz", port, *options, "--json", status=None)
        report = json.loads(result.stdout)
        assert result.returncode == (2 if "error" in report else EXITS[report["verdict"]])
        return report

    return report_on


def differing(report):
    return [stage["name"] for stage in report["stages"] if stage["verdict"] == "differs"]


def stage_of(report, name):
    (stage,) = (stage for stage in report["stages"] if stage["name"] == name)
    return stage


def only(dump, names):
    return {name: dump[name] for name in names}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_golden_file_is_identical_in_every_tensor(ulpscope, shared_data, layer):
    path = shared_data / "swin-fp8" / f"{layer}.npz"
    report = ulpscope.json("check", f"swin-fp8:{path}", path)
    assert report["verdict"] == "identical"
    assert {stage["name"] for stage in report["stages"]} == set(np.load(path))


@pytest.mark.parametrize(
    ("fault", "stages"),
    [
        ("edge_repeated", ["x0"]),
        ("norm_regrouped", ["h1", "h2"]),
        ("bias_transposed", ["S"]),
        ("butterfly_order", ["P"]),
        ("no_bo", ["x1"]),
        ("tree_in_natural_order", ["sum2"]),
        ("x2_rounds_once", ["x2"]),
        ("quadrants_by_column", ["merge_in"]),
        ("no_merge_clamp", ["merged"]),
    ],
)
def test_a_fault_shows_in_its_own_stage_and_no_other(check, fault, stages):
    report = check(Port(FILE, fault).run())
    assert differing(report) == stages
    assert report["first_difference"] == stages[0]


def test_merged_follows_from_the_ports_own_output(check):
    dump = Port(FILE, "no_bo").run(SHOWN)
    assert differing(check(only(dump, OUTPUTS))) == ["output"]
    assert differing(check(only(dump, ["x1", *OUTPUTS]))) == ["x1", "output"]
    assert differing(check(only(dump, ["h1", *OUTPUTS]))) == ["output"]


def test_one_wrong_code_is_traced_to_its_token(check):
    dump = only(Port(FILE).run(), OUTPUTS)
    dump["output"][1, 9, 3, 5] ^= 1
    stage = stage_of(check(dump), "output")
    assert stage["unequal_codes"] == stage["max_steps"] == 1
    assert "channel 37 of token 29 in block 0:1" in " ".join(stage["notes"])


@pytest.mark.parametrize("rule", [[], ["--exact"]])
def test_the_sign_of_a_zero_counts(check, rule):
    dump = Port(FILE).run()
    dump["gelu"].flat[np.flatnonzero(dump["gelu"] == 0x80)[0]] = 0
    report = check(dump, *rule)
    assert differing(report) == ["gelu"]
    assert stage_of(report, "gelu")["causes"][0]["kind"] == "zero_sign"


def test_the_sign_of_a_nan_does_not_count_but_nothing_finite_is_undecided(check):
    file = random_layer("enc3", 8, 8, (0, 0))
    file["input"][:] = 0x7F
    for code in (0x7F, 0xFF):
        dump = {"output": np.full_like(file["input"], code)}
        assert check(dump, file=file)["verdict"] == "undecided"
        assert check(dump, "--exact", file=file)["verdict"] == "identical"
    assert check({"output": np.zeros_like(file["input"])}, file=file)["verdict"] == "differs"


def test_a_dump_may_hold_codes_or_values_or_raw_bytes(check, ulpscope):
    dump = Port(FILE).run([(1, 0)])
    is_e4m3 = {*E4M3_STAGES, *OUTPUTS}
    as_bits = {name: t.view(np.uint16) if t.dtype == np.float16 else t for name, t in dump.items()}
    as_floats = {name: np.float32(values(t) if name in is_e4m3 else t) for name, t in dump.items()}
    (ulpscope.folder / "raw").mkdir()
    for name, tensor in dump.items():
        tensor.tofile(ulpscope.folder / "raw" / f"{name}.bin")
    for port in (as_bits, as_floats, "raw"):
        report = check(port)
        assert (report["verdict"], len(report["stages"])) == ("identical", len(dump.keys() - {"blocks"}))


def test_outputs_pair_under_other_names(check, ulpscope):
    dump = Port(FILE).run()
    assert check({"y": dump["output"], "half": dump["merged"]})["verdict"] == "identical"
    file = random_layer("dec1")
    output = Port(file).run()["output"]
    output.tofile(ulpscope.folder / "out.bin")
    output.tofile(ulpscope.folder / "result.bin")
    np.save(ulpscope.folder / "y.npy", output)
    for port in ("out.bin", "result.bin", "y.npy"):
        assert [(s["name"], s["verdict"]) for s in check(port, file=file)["stages"]] == [("output", "identical")]


def test_a_missing_output_or_a_stray_tensor_is_undecided(check):
    dump = Port(FILE).run(SHOWN)
    assert check(only(dump, ["x1", "output"]))["unpaired"]["reference"] == ["merged"]
    assert check(only(dump, ["x1", "output"]))["verdict"] == "undecided"
    assert check(only(dump, ["x1", "output"]), "--allow-missing")["verdict"] == "identical"
    assert check(dump | {"extra": np.ones(5)})["verdict"] == "undecided"


def test_the_ports_blocks_are_followed_unless_they_are_set(check):
    dump = Port(FILE).run([(1, 0), (0, 1), (0, 0)])
    report = check(dump)
    assert report["verdict"] == "identical"
    assert "took blocks from the port" in " ".join(report["guesses"])
    assert check(dump, "--set", "blocks=0:0,1:1")["first_difference"] == "blocks"


def test_other_weights_in_the_dump_are_the_only_difference(check):
    other = FILE | {"weights": random_layer("enc1", seed=1)["weights"]}
    assert differing(check(other | Port(other).run())) == ["weights"]
    signed = FILE | {"weights": FILE["weights"].view(np.int8)}
    assert check(signed | Port(FILE).run())["verdict"] == "identical"


def test_a_cause_is_named_only_if_it_reproduces_the_port(check):
    def causes(port, *options):
        report = check(port, *options)
        return [(c["kind"], c["detail"].split(",")[0]) for c in stage_of(report, report["first_difference"])["causes"]]

    assert causes(Port(FILE, "no_merge_clamp").run()) == [("merge_clamp", "With merge_clamp=off")]
    assert causes("swin-fp8:layer.npz", "--port-set", "unit=ada") == [("matrix_unit", "With unit=ada")]
    assert causes(Port(FILE).run(), "--set", "unit=ada")[0] == ("matrix_unit", "With unit=exact")
    assert causes(Port(FILE, "x2_rounds_once").run()) == []
    assert causes(Port(FILE, "no_merge_clamp").run(), "--no-causes") == []


def test_a_stated_rule_scores_a_port_that_deviates_on_purpose(check):
    dump = only(Port(FILE, "x2_rounds_once").run(), OUTPUTS)
    report = check(dump, "--atol", 0.6)
    assert report["verdict"] == "within_tolerance"
    share = stage_of(check(dump, "--ulp", 1), "output")["share_identical"]
    assert share == pytest.approx(np.mean(values(dump["output"]) == values(Port(FILE).run()["output"])))
    assert "takes no --precision" in check(dump, "--precision", "f16")["error"]


@pytest.mark.parametrize(("faults", "expected"), [((), []), (("no_merge_clamp",), ["merged"])])
def test_a_capture_from_after_the_launch_is_a_port(check, ulpscope, faults, expected):
    write_capture(ulpscope.folder / "after", FILE, only(Port(FILE, *faults).run(), OUTPUTS))
    report = check("after")
    assert [stage["name"] for stage in report["stages"]] == OUTPUTS
    assert differing(report) == expected


def captured(*faults, labelled, blocks=SHOWN[:1], file=FILE):
    port = Port(file, *faults)
    outputs = {name: tensor for name, tensor in port.run(blocks).items() if name in OUTPUTS}
    return port.captures(labelled), outputs


@pytest.mark.parametrize(("layer", "labelled"), [("enc1", False), ("dec1", True)])
def test_every_mma_of_a_correct_port_is_a_step_of_the_model(check, layer, labelled):
    file = random_layer(layer)
    mmas, outputs = captured(labelled=labelled, file=file)
    report = check(mmas | outputs, file=file)
    assert report["verdict"] == "identical"
    by_product = captured(labelled=True, file=file)[0]
    counts = {name: len(matrices) for name, matrices in by_product.items() if name.endswith(".D")}
    rows = [stage for stage in report["stages"] if "mmas" in stage]
    assert {row["name"]: row["mmas"] for row in rows} == {row["name"]: row["mmas_in_model"] for row in rows} == counts


def test_an_mma_may_have_its_operands_exchanged(check):
    mmas, _ = captured(labelled=True)
    exchanged = {f"mma.z.{new}": mmas[f"mma.z.{old}"].swapaxes(1, 2) for new, old in zip("ABCD", "BACD", strict=True)}
    assert check(exchanged, "--allow-missing")["verdict"] == "identical"


@pytest.mark.parametrize(
    ("fault", "stage", "words"),
    [
        ("norm_regrouped", "Q", "of A is in no step"),
        ("wv_doubled", "V", "of B is in no step"),
        ("no_bo", "x1", "no step of the model adds"),
        ("quadrants_by_column", "merge_acc", "no step of the model adds"),
    ],
)
def test_mmas_alone_trace_a_fault_to_its_product(check, fault, stage, words):
    report = check(captured(fault, labelled=True)[0])
    assert report["first_difference"] == f"mma.{stage}.D"
    assert words in stage_of(report, f"mma.{stage}.D")["causes"][0]["detail"]

    report = check(captured(fault, labelled=False)[0], "--allow-missing")
    assert report["verdict"] == "undecided"
    assert f"of mma.k32 works towards {stage}," in stage_of(report, f"mma.{stage}.D")["causes"][0]["detail"]

    mmas, outputs = captured(fault, labelled=False, blocks=[(1, 0)])
    assert check(mmas | outputs)["first_difference"] == f"mma.{stage}.D"


def test_a_product_whose_operands_are_both_wrong_is_found_by_its_absence(check):
    mmas, outputs = captured("q_doubled", labelled=False)
    assert check(mmas | outputs)["first_difference"] == "mma.S.D"


def test_terms_that_a_and_b_order_differently_are_found(check):
    mmas, _ = captured(labelled=True)
    a, b, c = values(mmas["mma.V.A"][0])[:, ::-1], values(mmas["mma.V.B"][0]), mmas["mma.V.C"][0]
    report = check({"mma.V.A": a, "mma.V.B": b, "mma.V.C": c, "mma.V.D": np.float16(a @ b + c)})
    assert differing(report) == ["mma.V.D"]
    assert "in some order" in report["stages"][0]["causes"][0]["detail"]


def test_mmas_are_found_in_blocks_that_are_not_shown(check):
    mmas, _ = captured(labelled=True, blocks=[(1, 0)])
    assert check(mmas, "--allow-missing")["verdict"] == "identical"


def test_an_extra_mma_of_a_correct_port_leaves_the_verdict_to_the_outputs(check):
    mmas, outputs = captured(labelled=False)
    a, b, c = np.zeros((16, 32), np.uint8), mmas["mma.k32.B"][0], np.zeros((16, 8), np.float16)
    mmas |= {"mma.padding.A": a, "mma.padding.B": b, "mma.padding.C": c, "mma.padding.D": c}
    report = check(mmas | outputs)
    assert report["verdict"] == "identical"
    assert "MMA 0 of mma.padding works towards Q" in " ".join(stage_of(report, "mma.Q.D")["notes"])
    assert check(mmas, "--allow-missing")["verdict"] == "undecided"


def test_in_a_large_layer_an_mma_of_another_block_locates_nothing(check, ulpscope):
    file = random_layer((64, 1, 0, 0), 33 * 8, 32 * 8, (0, 0))
    port = Port(file)
    port.block(8, 0)
    np.savez(ulpscope.folder / "layer.npz", **file)
    ulpscope("run", "swin-fp8:layer.npz", "-o", "output.bin")
    output = np.fromfile(ulpscope.folder / "output.bin", np.uint8).reshape(file["input"].shape)
    output[0, 0, 0, 0] ^= 1
    assert differing(check(port.captures(labelled=False) | {"output": output}, file=file)) == ["output"]


def random_mma():
    random = np.random.default_rng(0)
    a, b, c = codes(random.normal(size=(16, 32))), codes(random.normal(size=(32, 8))), np.ones((16, 8), np.float16)
    return {"mma.A": a, "mma.B": b, "mma.C": c, "mma.D": np.float16(values(a) @ values(b) + c)}


def test_any_mma_is_recomputed_from_its_own_operands(check):
    mma = random_mma()
    assert check(mma)["verdict"] == "undecided"
    assert check(mma, "--only", "mma.*")["verdict"] == "identical"
    report = check(mma, "--allow-missing", "--set", "unit=ada")
    assert "unit=exact" in str(stage_of(report, "mma.D")["causes"])
    mma["mma.D"].view(np.uint16)[3, 4] += 1
    assert check(mma)["first_difference"] == "mma.D"
    assert check(mma | Port(FILE).run(), "--ignore", "mma.*")["verdict"] == "identical"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"mma.C": None}, "lacks mma.C"),
        ({"mma.B": np.zeros((8, 32), np.uint8)}, "Single MMAs are"),
        ({"mma.D": np.zeros(128, np.float16)}, "Single MMAs are"),
        ({"mma.A": np.full((16, 32), 0.3)}, "mma.A holds values that are not e4m3"),
    ],
)
def test_malformed_mmas_are_refused(check, changes, words):
    mma = {name: matrix for name, matrix in (random_mma() | changes).items() if matrix is not None}
    assert words in check(mma)["error"]
