"""Weights as runtimes hold them: joint, stacked, folded, packed, and converted for llama.cpp."""

import copy

import numpy as np
import pytest
from support.gguf_files import gguf, write_gguf
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
nn = torch.nn

RNG = np.random.default_rng(0)


def trained(*shape):
    return (0.03 * RNG.standard_t(6, shape) * RNG.lognormal(0, 0.2, (*shape[:-1], 1))).astype(np.float32)


def q8_0(weight):
    return gguf.dequantize(gguf.quantize(weight, gguf.GGMLQuantizationType.Q8_0), gguf.GGMLQuantizationType.Q8_0)


Q, K, V, X = trained(96, 64), trained(32, 64), trained(32, 64), 30 * trained(9, 64)
GATES, UPS = trained(4, 32, 64), trained(4, 32, 64)
APART = {"q": Q, "k": K, "v": V} | {
    f"{name}.{i}": stack[i] for i in range(4) for name, stack in [("g", GATES), ("u", UPS)]
}
LAYOUTS = {
    "apart": APART,
    "joint": {"qkv": np.concatenate([Q, K, V]), "experts": np.concatenate([GATES, UPS], 1)},
    "stacked": {"q": Q, "kv": np.concatenate([K, V]), "gates": GATES, "ups": UPS},
}


@pytest.mark.parametrize(
    ("own", "ported"), [("apart", "joint"), ("joint", "apart"), ("apart", "stacked"), ("stacked", "apart")]
)
def test_either_side_may_join_its_matrices(own, ported):
    port = {name: q8_0(weight) for name, weight in LAYOUTS[ported].items()}
    report = us.diff(LAYOUTS[own], port, as_weights=True)
    assert (report.verdict, len(report.stages)) == ("rounding", 11), report
    last = port[next(reversed(port))]
    last[(-1,) * (last.ndim - 1)] = 0
    assert us.diff(LAYOUTS[own], port, as_weights=True).verdict == "differs"


def test_a_joint_weight_of_the_model_is_made_of_the_ports(text_model):
    path = text_model(
        "(float[9,64] x) => (float[9,160] a, float[4,9,64] b) { a = MatMul(x, qkv) b = MatMul(x, experts) }",
        qkv=LAYOUTS["joint"]["qkv"].T,
        experts=LAYOUTS["joint"]["experts"].swapaxes(1, 2),
    )
    port = {"q": q8_0(Q), "k": q8_0(K), "v": q8_0(V), "gates": q8_0(GATES), "ups": q8_0(UPS)}
    a = X @ np.concatenate([port[name] for name in "qkv"]).T
    b = X @ np.concatenate([port["gates"], port["ups"]], 1).swapaxes(1, 2)
    report = us.check(path, {"a": a, "b": b}, X, precision="f32", weights=port)
    assert report.verdict == "rounding", report
    assert us.check(path, {"a": a, "b": b}, X, precision="f32").verdict == "differs"


def test_a_port_may_fold_its_batch_norms():
    torch.manual_seed(0)
    model, x = (
        nn.Sequential(nn.Conv2d(4, 16, 3, bias=False), nn.BatchNorm2d(16), nn.ReLU()).eval(),
        torch.randn(1, 4, 9, 9),
    )
    for tensor in model[1].running_var, model[1].running_mean, model[1].weight.data, model[1].bias.data:
        tensor.uniform_(0.2, 2)

    def checked(norm):
        folded = nn.utils.fuse_conv_bn_eval(model[0], norm).half().float()
        return us.check(
            model,
            folded(x).relu(),
            x,
            precision="f32",
            weights={name: each.half() for name, each in folded.state_dict().items()},
        )

    assert checked(model[1]).verdict == "rounding"
    assert us.check(model, model(x), x, precision="f32", weights=model.state_dict()).passed
    wrong = copy.deepcopy(model[1])
    wrong.eps = 0.1
    assert checked(wrong).first_difference == "0.weight"


def gptq(weight, bits, compensates=True):
    """Frantar et al. (2022), in groups of 32. Returns the codes, and the zero points and the scales of each group."""
    inputs = RNG.standard_normal((512, 128)) @ (np.eye(128) + 0.1 * RNG.standard_normal((128, 128)))
    inverse = np.linalg.cholesky(np.linalg.inv(inputs.T @ inputs + 5 * np.eye(128))).T
    left, codes, zeros, scales = weight.astype(np.float64), [], [], []
    for i in range(128):
        if i % 32 == 0:
            group = left[:, i : i + 32]
            scales.append((np.ptp(group, axis=1) / (2**bits - 1)).astype(np.float16))
            zeros.append(np.round(-group.min(1) / scales[-1]))
        codes.append(np.clip(np.round(left[:, i] / scales[-1]) + zeros[-1], 0, 2**bits - 1))
        error = left[:, i] - (codes[-1] - zeros[-1]) * scales[-1]
        left[:, i:] -= compensates * np.outer(error / inverse[i, i], inverse[i, i:])
    return np.int64(codes), np.int64(zeros), np.array(scales)


def packed(codes, bits):
    """Along the last axis, from the lowest bits up."""
    digits = (codes[..., None] >> np.arange(bits) & 1).astype(np.uint8).reshape(len(codes), -1)
    return np.packbits(digits, axis=1, bitorder="little").view(np.int32)


def checkpoint(codes, zeros, scales, bits, method):
    if method == "awq":
        order = np.arange(codes.shape[1]).reshape(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]].flatten()
        return {"fc.qweight": packed(codes[:, order], 4), "fc.qzeros": packed(zeros[:, order], 4), "fc.scales": scales}
    stored = packed((zeros - (method == "gptq")) % 2**bits, bits)
    groups = np.arange(128, dtype=np.int32) // 32
    return {"fc.qweight": packed(codes.T, bits).T, "fc.qzeros": stored, "fc.scales": scales, "fc.g_idx": groups}


@pytest.mark.parametrize(("method", "bits"), [("gptq", 4), ("gptq", 3), ("gptq", 8), ("gptq_v2", 4), ("awq", 4)])
def test_a_packed_checkpoint_passes_unless_it_is_damaged(text_model, method, bits):
    weight, x = trained(96, 128), 30 * trained(5, 128)
    codes, zeros, scales = gptq(weight, bits, compensates=method != "awq")
    values = np.float32((codes - zeros.repeat(32, 0)) * scales.astype(np.float32).repeat(32, 0))
    path = text_model("(float[5,128] x) => (float[5,96] y) { y = MatMul(x, w) }", w=weight.T)
    report = us.check(path, x @ values, x, precision="f32", weights=checkpoint(codes, zeros, scales, bits, method))
    assert report.verdict == "rounding", report
    rows = np.arange(96)
    for damaged in (codes, zeros, scales * (rows != 7)), (codes, zeros, scales * 1.2), (codes[::-1], zeros, scales):
        assert us.diff({"fc.weight": weight}, checkpoint(*damaged, bits, method)).verdict == "differs"
    # Nothing says where these values are from, and another checkpoint would look the same.
    assert us.diff({"w": weight}, {"w": values.T}, as_weights=True).verdict == (
        "rounding" if method == "awq" else "undecided"
    )


@pytest.mark.parametrize("method", ["gptq", "gptq_v2"])
def test_symmetric_levels_tell_the_format_whatever_the_mean(method):
    for mean in -0.005, 0.005:
        weight = trained(96, 128) + mean
        scales = np.float16(np.abs(weight.T.reshape(4, 32, 96)).max(1) / 126)
        codes = np.int64(np.round(weight.T / scales.repeat(32, 0))) + 128
        assert us.diff({"fc.weight": weight}, checkpoint(codes, np.full((4, 96), 128), scales, 8, method)).passed


def test_a_wrong_scale_zero_point_or_column_of_a_packed_checkpoint_is_no_pass():
    weight = trained(96, 128)
    codes, zeros, scales = gptq(weight, 4)
    row = np.arange(96) == 5
    for damaged in (
        (codes, zeros, np.roll(scales, 1, 0)),
        (codes, zeros, np.float16(scales * (1 + 0.5 * row))),
        (codes, zeros + row, scales),
        (codes[[1, 0, *range(2, 128)]], zeros, scales),
        (np.concatenate([codes[:-1], zeros[-1:]]), zeros, scales),
    ):
        assert not us.diff({"fc.weight": weight}, checkpoint(*damaged, 4, "gptq")).passed


def test_rows_too_short_to_show_their_levels_are_undecided():
    weight = trained(256, 1, 4)
    step = np.abs(weight).max(-1, keepdims=True) / 7
    assert us.diff({"w": weight}, {"w": np.round(weight / step) * step}, as_weights=True).verdict == "undecided"


def test_only_an_exporters_numbers_yield_to_the_content():
    a, b = trained(64, 64), trained(64, 64)
    for prefix, verdict in ("onnx::MatMul_", "rounding"), ("w_", "differs"):
        own, port = {f"{prefix}1": a, f"{prefix}2": b}, {f"{prefix}2": q8_0(a), f"{prefix}3": q8_0(b)}
        assert us.diff(own, port, as_weights=True).verdict == verdict


def test_a_packed_layer_whose_tensors_do_not_fit_is_refused():
    weight = trained(96, 128)
    port = checkpoint(*gptq(weight, 4), 4, "gptq")
    for change in {"fc.scales": port["fc.scales"][:, :-1]}, {"fc.g_idx": port["fc.g_idx"] + 1}, {"fc.qzeros": weight}:
        with pytest.raises(us.Error, match='layer "fc"'):
            us.diff({"fc.weight": weight}, port | change)


def test_factors_by_channel_are_undecided_and_not_wrong():
    own = {"norm": 1 + 5 * trained(128), "fc": trained(96, 128)}
    factors = RNG.lognormal(0, 0.3, 128).astype(np.float32)
    port = {"norm": own["norm"] / factors, "fc": q8_0(own["fc"] * factors)}
    assert [stage.verdict for stage in us.diff(own, port, as_weights=True).stages] == ["undecided"] * 2
    assert us.diff(own, port | {"norm": own["norm"] * factors}, as_weights=True).first_difference == "norm"


MODULES = {
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
}
HF = {f"model.layers.{i}.{module}.weight": trained(64, 64) for i in range(3) for module in MODULES.values()}


def converted(interleaves):
    tensors = {}
    for i in range(3):
        for name, module in MODULES.items():
            weight = HF[f"model.layers.{i}.{module}.weight"]
            if interleaves and name.startswith("attn"):
                weight = weight.reshape(2, 2, 16, 64).swapaxes(1, 2).reshape(64, 64)
            tensors[f"blk.{i}.{name}.weight"] = q8_0(weight)
    return tensors


@pytest.mark.parametrize(("architecture", "interleaves"), [("llama", True), ("qwen2", False)])
def test_diff_knows_what_llama_cpp_expects(ulpscope, architecture, interleaves):
    def causes(tensors, status):
        write_gguf(ulpscope.folder / "port.gguf", tensors, architecture=architecture)
        report = ulpscope.json("diff", "model.safetensors", "port.gguf", status=status)
        return {cause["kind"] for stage in report["stages"] for cause in stage["causes"]}

    def swapped(a, b):
        return right | {f"blk.{a}.weight": right[f"blk.{b}.weight"], f"blk.{b}.weight": right[f"blk.{a}.weight"]}

    us.save(ulpscope.folder / "model.safetensors", HF)
    right = converted(interleaves)
    assert causes(right, 0) == set()
    assert causes(converted(not interleaves), 1) == {"rotary_pairing"}
    assert (
        causes(swapped("1.ffn_gate", "1.ffn_up"), 1)
        == causes(swapped("0.ffn_up", "2.ffn_up"), 1)
        == {"weight_misnamed"}
    )
    assert causes(dict(list(right.items())[:-1]), 3) == set()


def interleaved(weight):
    return weight.reshape(2, 2, 16, -1).swapaxes(1, 2).reshape(weight.shape)


A, B, C, BIAS = trained(64, 64), trained(64, 64), trained(64, 64), trained(64)
EXPERTS = {f"mlp.experts.{i}.{name}_proj": each[i] for name, each in [("gate", GATES), ("up", UPS)] for i in range(4)}
STACKS = {"ffn_gate_exps": GATES, "ffn_up_exps": UPS}
QKV = {"self_attn.q_proj": A, "self_attn.k_proj": B, "self_attn.v_proj": C}
# The model's weights of one layer, a right conversion, what a wrong one has in its place, and the cause.
CONVERSIONS = {
    "experts": (EXPERTS, STACKS, {"ffn_gate_exps": GATES[[0, 2, 3, 1]]}, "weight_misnamed"),
    "stacks": (EXPERTS, STACKS, {"ffn_gate_exps": UPS, "ffn_up_exps": GATES}, "weight_misnamed"),
    "joined": (QKV, {"attn_qkv": np.vstack([A, B, C])}, {"attn_qkv": np.vstack([B, A, C])}, "weight_misnamed"),
    "cut": (
        {"mlp.gate_up_proj": np.vstack([A, B])},
        {"ffn_gate": A, "ffn_up": B},
        {"ffn_gate": B, "ffn_up": A},
        "weight_misnamed",
    ),
    "norms": (
        {"input_layernorm": 1 + A[0], "post_attention_layernorm": 1 + B[0]},
        {"attn_norm": 1 + A[0], "ffn_norm": 1 + B[0]},
        {"attn_norm": 1 + B[0], "ffn_norm": 1 + A[0]},
        "weight_misnamed",
    ),
    "transposed": ({"self_attn.o_proj": A}, {"attn_output": A}, {"attn_output": A.T.copy()}, "weight_transposed"),
    "values": ({"self_attn.v_proj": A}, {"attn_v": A}, {"attn_v": interleaved(A)}, "rotary_pairing"),
}


@pytest.fixture
def diff_gguf(tmp_path):
    def run(own, port, architecture="qwen2"):
        write_gguf(tmp_path / "port.gguf", port, architecture=architecture)
        report = us.diff(own, tmp_path / "port.gguf")
        return {cause.kind for stage in report.stages for cause in stage.causes} or report.passed

    return run


@pytest.mark.parametrize("name", CONVERSIONS)
def test_each_weight_must_be_where_llama_cpp_looks_for_it(diff_gguf, name):
    own, right, change, cause = CONVERSIONS[name]
    own = {f"model.layers.0.{key}.weight": weight for key, weight in own.items()}
    for layer, port, expected in (0, right, True), (0, right | change, {cause}), (1, right, {"weight_misnamed"}):
        assert diff_gguf(own, {f"blk.{layer}.{key}.weight": weight for key, weight in port.items()}) == expected


def test_a_bias_is_interleaved_with_its_queries(diff_gguf):
    for bias, stored, expected in (
        (BIAS, interleaved(BIAS), True),
        (BIAS, BIAS, {"rotary_pairing"}),
        (0 * BIAS,) * 2 + (True,),
    ):
        own = {"model.layers.0.self_attn.q_proj.weight": A, "model.layers.0.self_attn.q_proj.bias": bias}
        assert diff_gguf(own, {"blk.0.attn_q.weight": interleaved(A), "blk.0.attn_q.bias": stored}, "llama") == expected


def test_only_the_embedding_serves_two_places(diff_gguf):
    ones = np.ones(64, np.float32)
    own = {"model.embed_tokens.weight": A, "model.layers.0.input_layernorm.weight": ones}
    port = {"token_embd.weight": q8_0(A), "blk.0.attn_norm.weight": ones}
    assert diff_gguf(own | {"lm_head.weight": A}, port) is True
    assert diff_gguf(own, port | {"output.weight": q8_0(A)}) is True
    swapped = port | {"token_embd.weight": B, "output.weight": A}
    assert diff_gguf(own | {"lm_head.weight": B}, swapped) == {"weight_misnamed"}
    assert diff_gguf(own | {"model.layers.0.post_attention_layernorm.weight": ones}, port) is False
