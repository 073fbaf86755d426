"""`check` and `assert_matches` with a PyTorch module or function as the reference."""

import copy
import pickle

import numpy as np
import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
nn, functional = torch.nn, torch.nn.functional


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(32, 96)
        self.norm = nn.RMSNorm(8, eps=1e-6)
        self.scale = None

    def forward(self, x):
        q, k, v = (part.unflatten(-1, (4, 8)).transpose(1, 2) for part in self.qkv(x).chunk(3, -1))
        mixed = functional.scaled_dot_product_attention(self.norm(q), self.norm(k), v, is_causal=True, scale=self.scale)
        return mixed.transpose(1, 2).flatten(2), k.mean(-1)


class Network(nn.Module):
    """Has what makes a graph hard to name: shared modules, tuples, containers, dropouts and work in place."""

    def __init__(self):
        super().__init__()
        self.position = nn.Embedding(19, 32)
        self.attention = Attention()
        self.mlp = nn.Sequential(nn.Linear(32, 32), nn.SiLU(inplace=True), nn.Dropout())
        self.convolution = nn.Conv1d(19, 19, 3)
        self.batch_norm = nn.BatchNorm1d(19)
        self.output = nn.Linear(30, 10)

    def forward(self, x, rounds=1):
        x = x + self.position(torch.arange(19))
        x += self.attention(x)[0]
        for _ in range(rounds):
            x = self.mlp(x)
        return self.output(self.batch_norm(self.convolution(x))).softmax(-1)


torch.manual_seed(0)
NETWORK = Network()
NETWORK.batch_norm.eval().running_var.uniform_(0.5, 2)
X = torch.randn(2, 19, 32)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "network.onnx"
    with pytest.warns(us.Note, match="training mode"):
        return path, us.torch.export(NETWORK, {"x": X, "rounds": 2}, path)


def port_stages(dtype, change=lambda port: None):
    port = copy.deepcopy(NETWORK).eval().to(dtype)
    change(port)
    with us.torch.record(port) as recording:
        port(X.to(dtype), rounds=2)
    return recording.stages


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_a_recording_pairs_by_name_and_passes(exported, dtype):
    report = us.check(exported[0], port_stages(dtype), exported[1], precision=dtype)
    assert report.verdict == "rounding", report
    assert all(stage.name == stage.port_name for stage in report.stages)
    assert [stage.name for stage in report.stages] == [
        *["position", "attention.qkv", "attention.norm", "attention.norm", "attention", "attention[1]"],
        *["mlp.0", "mlp"] * 2,
        *["convolution", "batch_norm", "output", "model_output"],
    ]


@pytest.mark.parametrize(
    ("change", "stage", "cause"),
    [
        (lambda port: setattr(port.attention, "scale", 1 / 8), "attention", "attention_scale"),
        (lambda port: setattr(port.attention.norm, "eps", 1e-2), "attention.norm", "epsilon"),
        (lambda port: setattr(port.batch_norm, "eps", 1e-1), "batch_norm", "epsilon"),
        (lambda port: port.mlp.__setitem__(1, nn.GELU()), "mlp", "activation_swapped"),
        (lambda port: setattr(port.mlp[0].weight, "data", port.mlp[0].weight.T), "mlp.0", "weight_transposed"),
        (lambda port: setattr(port.output, "bias", None), "output", "bias_missing"),
    ],
)
def test_a_fault_is_placed_by_module_path_and_named(exported, change, stage, cause):
    report = us.check(exported[0], port_stages(torch.float16, change), exported[1], precision="f16")
    assert report.first_difference == stage, report
    assert next(stage for stage in report.stages if stage.verdict == "differs").causes[0].kind == cause, report


def test_a_second_name_for_a_stage_counts_only_with_the_same_bits(exported):
    stages = port_stages(torch.float32)
    stages["mlp.2"] = stages["mlp.2"] * 1.5
    assert not us.check(exported[0], stages, exported[1], precision="f32")


@pytest.mark.parametrize("name", ["0", "1", "output"])
def test_each_name_of_one_value_is_judged(name):
    model = nn.Sequential(nn.Linear(32, 32), nn.Dropout()).eval()
    names = ["0", "1", "output"]
    port = {each: model(X) * (1.1 if names.index(each) >= names.index(name) else 1) for each in names}
    report = us.check(model, port, X, precision="f32", allow_missing=True)
    # Equal tensors are one stage, under the last of their names.
    assert [stage.verdict for stage in report.stages] == (["differs"] if name == "0" else ["rounding", "differs"])


def test_a_cast_that_truncates_is_named():
    cut = (X.view(torch.int32) & -65536).view(torch.float32).bfloat16()
    report = us.check(lambda x: x.bfloat16(), cut, X, precision="f32")
    assert [cause.kind for cause in report.stages[0].causes] == ["truncating_store"]


def test_a_second_name_may_hold_a_cast_of_the_stage(exported):
    stages = port_stages(torch.float32)
    stages["mlp.2"] = stages["mlp.2"].bfloat16()
    report = us.check(exported[0], stages, exported[1], precision="bf16")
    assert report.passed, report
    assert all(stage.name == stage.port_name for stage in report.stages)


def test_the_model_is_left_as_it_was_and_its_weights_keep_their_names(exported):
    assert [module for module in NETWORK.modules() if not module.training] == [NETWORK.batch_norm]
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in NETWORK.modules())
    weights = us.run(*exported, stages=["output.weight", "attention.qkv.bias"])
    us.assert_close(weights, {"output.weight": NETWORK.output.weight, "attention.qkv.bias": NETWORK.attention.qkv.bias})


def test_run_names_stages_by_module_path(exported):
    stages = us.run(*exported, stages=["attention.qkv", "attention.norm", "mlp"])
    assert list(stages) == ["attention.qkv", "attention.norm#1", "attention.norm#2", "mlp#1", "mlp#2"]
    us.assert_close(stages["mlp#2"], port_stages(torch.float32)["mlp#2"])


def test_inputs_may_be_odd_arrays_and_numpy_scalars():
    def attend(x, mask, scale):
        return functional.scaled_dot_product_attention(x, x, x, attn_mask=mask, scale=scale)

    x, mask = X[None].flip(2), torch.ones(19, 19, dtype=torch.bool).tril()
    inputs = X[None].numpy().astype(">f4")[:, :, ::-1], mask.numpy(), np.float32(0.125)
    us.assert_matches(attend(x.requires_grad_(), mask, 0.125), attend, inputs, "f32")


def test_check_takes_a_module_and_prints_nothing(capfd):
    norm = nn.LayerNorm(32, dtype=torch.bfloat16)
    x = X.bfloat16()
    report = us.check(norm, functional.rms_norm(x, (32,), eps=1e-5), inputs=x, precision="bf16")
    assert report.stages[0].causes[0].kind == "mean_not_subtracted"
    assert report.to_dict()["reference"] == "LayerNorm"
    assert capfd.readouterr() == ("", "")


def test_assert_matches_is_a_whole_kernel_test():
    x, weight = X[0].half().numpy(), X[1].half()

    def reference(x, gain):
        scores = x @ weight.T * gain
        return scores.softmax(-1), scores.amax(-1)

    scores = (x.astype(np.float32) @ weight.numpy().T * 0.25).astype(np.float16)
    shares = np.exp(scores.astype(np.float32))
    port = (shares / shares.sum(-1, keepdims=True)).astype(np.float16), scores.max(-1)
    us.assert_matches(port, reference, (x, 0.25), precision="f16")
    with pytest.raises(AssertionError, match=r"(?s)differs from the reference.*Cause: .*0\.25"):
        us.assert_matches(port, reference, (x, 0.26), precision="f16")
    with pytest.raises(AssertionError, match="cannot be shown to match"):
        us.assert_matches(port[0], reference, (x, 0.25), precision="f16")


def test_small_constants_are_kept():
    x = torch.full((4,), 1e-9)
    assert us.run(lambda x: x + 1e-9, x)["output"].tolist() == (x + 1e-9).tolist()


def test_onnxruntime_runs_an_export(exported):
    session = optional_module("onnxruntime").InferenceSession(exported[0])
    (result,) = session.run(None, {name: x.numpy() for name, x in exported[1].items()})
    torch.testing.assert_close(torch.from_numpy(result), port_stages(torch.float32)["model_output"])


def test_a_report_survives_pickling():
    report = us.check(torch.sin, X.cos(), X, precision="f32")
    twin = pickle.loads(pickle.dumps(report))
    assert (twin.verdict, twin.to_dict(), twin.to_html(), str(twin)) == (
        "differs",
        report.to_dict(),
        report.to_html(),
        str(report),
    )


def test_a_model_needs_inputs():
    with pytest.raises(us.Error, match="needs the inputs"):
        us.check(NETWORK, X)
