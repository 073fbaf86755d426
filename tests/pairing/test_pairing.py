import ml_dtypes
import numpy as np
import pytest
from support.diffing import diff, gaussian, kinds, rounded, save
from support.harness import optional_module


def tensors(*names, seed=0):
    return {name: gaussian(8, 32, seed=seed + i) for i, name in enumerate(names)}


def pairs(report):
    return {stage["port_name"]: stage["name"] for stage in report["stages"]}


def layers(prefix, *parts):
    return tensors(*(f"{prefix}.{layer}.{part}" for layer in range(12) for part in parts))


@pytest.mark.parametrize(
    ("reference", "port"),
    [
        ("layers.3.q_proj", "Layers_3_QProj"),
        ("layers.3.mlp", "layers-03-mlp"),
        ("model.layers.3.mlp", "layers.3.mlp"),
        ("norm", "_orig_mod.model.norm"),
        ("layers.3.attn", "blk.3.attn"),
    ],
)
def test_similar_names_pair_whatever_their_values(ulpscope, reference, port):
    report = diff(ulpscope, tensors("input", reference), tensors("input") | tensors(port, seed=7))
    assert (pairs(report)[port], report["first_difference"]) == (reference, reference)
    assert f"{port} -> {reference}" in report["guesses"][0]


@pytest.mark.parametrize(
    ("reference", "port"),
    [("layer1", "layer10"), ("a.1.11", "a.11.1"), ("layers.0.norm", "norm"), ("q_proj", "k_proj")],
)
def test_other_names_stay_unpaired_and_undecided(ulpscope, reference, port):
    report = diff(ulpscope, tensors("input", reference), tensors("input") | tensors(port, seed=7))
    assert (report["verdict"], report["unpaired"]) == ("undecided", {"reference": [reference], "port": [port]})


def test_even_equal_values_do_not_pair_different_layers(ulpscope):
    assert diff(ulpscope, tensors("input", "layer1"), tensors("input", "layer10"))["unpaired"]["port"] == ["layer10"]


def test_an_ambiguous_prefix_is_not_guessed(ulpscope):
    report = diff(ulpscope, tensors("x", "encoder.out", "decoder.out"), tensors("x") | tensors("out", seed=7))
    assert report["unpaired"]["port"] == ["out"]


def test_content_pairs_a_residual_stream_and_analogy_its_broken_layer(ulpscope):
    reference = layers("layers", "self_attn", "mlp")
    stream = np.cumsum(list(reference.values()), axis=0) + 10 * gaussian(8, 32, seed=99)
    reference = dict(zip(reference, stream, strict=True))
    port = dict(zip(layers("blk", "kqv", "ffn_out"), rounded(stream, "f16"), strict=True))
    port["blk.3.ffn_out"] = port["blk.3.ffn_out"][::-1]
    report = diff(ulpscope, reference, port)
    assert pairs(report) == dict(zip(port, reference, strict=True))
    assert report["first_difference"] == "layers.3.mlp"
    assert "paired blk.N.kqv -> layers.N.self_attn by content (12 stages)" in report["guesses"]


def test_a_wrong_tensor_between_two_guessed_pairs_takes_its_place_in_the_order(ulpscope):
    report = diff(ulpscope, tensors("a", "b", "c"), tensors("x", "y", "z") | tensors("y", seed=7))
    assert [stage["paired_by"] for stage in report["stages"]] == ["content", "position", "content"]


def test_content_keeps_the_order(ulpscope):
    reference = tensors("a", "b", "c", "end")
    port = {"x": reference["b"], "y": reference["a"], "end": reference["end"]}
    assert pairs(diff(ulpscope, reference, port)).get("y") != "a"


def test_a_port_that_lost_its_bias_does_not_pass_as_the_product_before_it(ulpscope):
    product = gaussian(8, 32)
    report = diff(ulpscope, {"product": product, "sum": product + gaussian(32, seed=1) / 5}, product, "--allow-missing")
    assert (report["first_difference"], kinds(report["stages"][0])) == ("sum", ["offset"])


def test_two_single_tensors_pair_whatever_their_names(ulpscope):
    assert diff(ulpscope, tensors("layer1"), tensors("layer10", seed=1))["verdict"] == "differs"


def test_a_missing_tensor_is_undecided_unless_that_is_meant(ulpscope):
    whole, part = tensors("a", "b", "c"), tensors("a", "b")
    for sides in ((whole, part), (part, whole)):
        assert diff(ulpscope, *sides)["verdict"] == "undecided"
        for options in (["--allow-missing"], ["--ignore", "c"], ["--only", "a", "--only", "b*"]):
            assert diff(ulpscope, *sides, *options)["verdict"] == "identical"
        assert diff(ulpscope, *sides, "--only", "?")["verdict"] == "undecided"
    assert diff(ulpscope, whole, tensors("a", "b", seed=5))["verdict"] == "differs"


def test_a_glob_may_name_either_side(ulpscope):
    reference, port = tensors("a", "b"), tensors("x", "y")
    assert pairs(diff(ulpscope, reference, port, "--only", "a")) == {"x": "a"}
    assert pairs(diff(ulpscope, reference, port, "--ignore", "x")) == {"y": "b"}


def test_comparing_nothing_is_an_error(ulpscope):
    one, other = save(ulpscope, "one", tensors("a", "b")), save(ulpscope, "other", tensors("x", "y", seed=5))
    assert '"a", "b"' in ulpscope.error("diff", one, other, "--allow-missing")
    assert "no pair" in ulpscope.error("diff", one, one, "--ignore", "*")
    assert '"typo" matches no name' in ulpscope.error("diff", one, one, "--only", "a", "--only", "typo")


@pytest.mark.parametrize(
    "text",
    [
        "blk.*.ffn -> layers.*.mlp",
        "# ggml\rblk.*.ffn -> layers.*.mlp\r",
        '\ufeffversion 1\r\n\r\n# ggml\r\n  "blk.*.ffn"\t->\t"layers.*.mlp"  # all layers\r\n',
        "layers.*.mlp -> blk.*.ffn",
    ],
)
def test_a_map_pairs_what_nothing_else_would(ulpscope, text):
    (ulpscope.folder / "names.map").write_bytes(text.encode())
    port = {name: -values for name, values in layers("blk", "ffn").items()}
    report = diff(ulpscope, layers("layers", "mlp"), port, "--map", "names.map")
    assert pairs(report) == {f"blk.{i}.ffn": f"layers.{i}.mlp" for i in range(12)}


@pytest.mark.parametrize(
    ("text", "words"), [("a -> b\na = b", "line 2"), ("a* -> b", "as many stars"), ("version 2", "reads version 1")]
)
def test_a_bad_map_is_refused(ulpscope, text, words):
    (ulpscope.folder / "names.map").write_text(text)
    name = save(ulpscope, "a", gaussian(3))
    assert words in ulpscope.error("diff", name, name, "--map", "names.map")


def test_a_saved_map_repeats_every_guess(ulpscope):
    reference, port = tensors("a*", "b -> c", "#d", "é\n"), tensors(" w ", '"x"', "y\\x41", "version 1")
    guessed = diff(ulpscope, reference, port, "--save-map", "names.map")
    mapped = diff(ulpscope, reference, tensors(*port, seed=50), "--map", "names.map")
    assert pairs(mapped) == pairs(guessed) == dict(zip(port, reference, strict=True))
    assert mapped["guesses"] == []


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ((1, 2, 3, 1, 8), "size 1"),
        ((8, 3, 2, 1), "ggml"),
        ((6, 8), "merged"),
        ((48,), "merged"),
        ((2, 4, 3, 2), "ggml"),
    ],
)
def test_shapes_with_the_same_order_of_elements_are_reconciled(ulpscope, shape, words):
    reference = gaussian(2, 3, 8)
    report = diff(ulpscope, reference, reference.reshape(shape))
    assert report["verdict"] == "identical"
    assert words in report["guesses"][0]


def test_other_shapes_differ_even_with_equal_values(ulpscope):
    reference = gaussian(4, 6)
    for port in (reference.reshape(3, 8), reference[:1], reference.T.copy()):
        assert diff(ulpscope, reference, port, "--atol", 1e-3)["verdict"] == "differs"


@pytest.mark.parametrize(
    ("dtype", "name"), [(np.float32, "f32"), (np.float64, "f64"), (np.float16, "f16"), (ml_dtypes.bfloat16, "bf16")]
)
def test_a_headerless_file_borrows_its_shape_and_the_report_says_so(ulpscope, dtype, name):
    reference = gaussian(8, 32)
    reference.astype(dtype).tofile(ulpscope.folder / "port.bin")
    report = diff(ulpscope, reference, "port.bin")
    assert report["verdict"] in ("identical", "rounding")
    assert f"read as {name} [8, 32]" in report["guesses"][0]


@pytest.mark.parametrize(("dtype", "name"), [(np.float16, "f16"), (ml_dtypes.bfloat16, "bf16")])
def test_a_wrong_headerless_file_shows_its_format_by_the_size_of_its_values(ulpscope, dtype, name):
    reference = gaussian(8, 32)
    reference[::-1].astype(dtype).tofile(ulpscope.folder / "port.bin")
    report = diff(ulpscope, reference, "port.bin")
    assert f"read as {name} [8, 32]" in report["guesses"][0]
    assert kinds(report["stages"][0]) == ["flipped"]


def test_headerless_files_pair_by_content(ulpscope):
    reference = tensors("a", "b")
    (ulpscope.folder / "dump").mkdir()
    for name, values in zip("yx", reference.values(), strict=True):
        values.astype(np.float16).tofile(ulpscope.folder / "dump" / f"{name}.bin")
    assert pairs(diff(ulpscope, reference, "dump")) == {"y": "a", "x": "b"}


@pytest.mark.parametrize(("length", "words"), [(1000, "1000 bytes, but the 256 elements"), (512, "f16 or bf16")])
def test_a_cut_headerless_file_is_refused_with_the_numbers(ulpscope, length, words):
    reference = gaussian(8, 32)
    (ulpscope.folder / "port.bin").write_bytes(reference.tobytes()[:length])
    assert words in ulpscope.error("diff", save(ulpscope, "reference", reference), "port.bin")


def test_two_headerless_files_need_one_description(ulpscope):
    gaussian(64).tofile(ulpscope.folder / "a.bin")
    assert "FILE:f32" in ulpscope.error("diff", "a.bin", "a.bin")
    assert diff(ulpscope, "a.bin:f32", "a.bin")["verdict"] == "identical"


def save_unordered(ulpscope, name, values):
    optional_module("safetensors.numpy").save_file(values, ulpscope.folder / f"{name}.safetensors")
    return f"{name}.safetensors"


@pytest.mark.parametrize("unordered", ["reference", "port"])
def test_a_lost_bias_does_not_pass_where_a_side_cannot_say_which_tensor_is_its_output(ulpscope, unordered):
    sides = {"reference": tensors("x", "product"), "port": tensors("x", "out")}
    sides["reference"]["sum"] = sides["reference"]["product"] + gaussian(32, seed=5) / 5
    sides[unordered] = save_unordered(ulpscope, unordered, sides[unordered])
    report = diff(ulpscope, *sides.values(), "--allow-missing")
    assert report["verdict"] == "undecided"
    assert 'also resembles "sum"' in next(s for s in report["stages"] if s["port_name"] == "out")["notes"][0]
    (ulpscope.folder / "names.map").write_text("out -> product")
    assert diff(ulpscope, *sides.values(), "--allow-missing", "--map", "names.map")["verdict"] == "identical"


def test_a_layer_that_skips_a_step_is_paired_like_the_other_layers(ulpscope):
    reference = layers("layers", "product", "mlp")
    port = {f"blk.{i}.ffn_out": reference[f"layers.{i}.{'product' if i == 4 else 'mlp'}"] for i in range(12)}
    assert diff(ulpscope, reference, port, "--allow-missing")["first_difference"] == "layers.4.mlp"


def test_a_dump_that_ends_early_is_not_held_to_the_last_layer(ulpscope):
    stream = np.cumsum(gaussian(12, 8, 32), axis=0) + 20 * gaussian(8, 32, seed=1)
    reference = {f"layers.{i}.mlp": values for i, values in enumerate(stream)}
    report = diff(ulpscope, reference, {f"blk.{i}.ffn_out": stream[i] for i in range(5)})
    assert (report["verdict"], pairs(report)["blk.4.ffn_out"]) == ("undecided", "layers.4.mlp")


@pytest.mark.parametrize("counter", ["{}_", "{:03}_", "{}-"])
def test_counters_in_front_of_file_names_are_not_layer_numbers(ulpscope, counter):
    reference = layers("layers", "mlp")
    (ulpscope.folder / "dump").mkdir()
    for number, (name, values) in enumerate(reference.items(), 5):
        np.save(ulpscope.folder / "dump" / f"{counter.format(number)}{name}.npy", -values)
    assert [stage["name"] for stage in diff(ulpscope, reference, "dump")["stages"]] == list(reference)


def test_dumps_with_no_order_are_put_in_the_usual_one(ulpscope):
    parts = ["input_layernorm", "self_attn.q_proj", "self_attn.o_proj", "self_attn", "post_attention_layernorm"]
    parts += ["mlp.up_proj", "mlp.down_proj", "mlp"]
    names = [f"model.layers.{layer}{part}" for layer in (2, 10) for part in [*(f".{p}" for p in parts), ""]]
    names = ["model.embed_tokens", *names, "model.norm", "lm_head"]
    reference = save_unordered(ulpscope, "reference", tensors(*names))
    port = save_unordered(ulpscope, "port", tensors(*names, seed=50) | tensors(*names[:3]))
    report = diff(ulpscope, reference, port)
    assert [stage["name"] for stage in report["stages"]] == names
    assert report["first_difference"] == "model.layers.2.self_attn.o_proj"
    assert "taken from the names" in report["guesses"][0]
