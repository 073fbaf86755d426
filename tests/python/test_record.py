"""`ulpscope.torch.record`."""

import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
nn = torch.nn


class Split(nn.Module):
    def forward(self, x):
        return x[:, :4], None, {"rest": x[:, 4:]}


class Awkward(nn.Module):
    """Calls a module twice, works in place, and branches on its data."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)
        self.relu = nn.ReLU(inplace=True)
        self.split = Split()

    def forward(self, x, gain=1):
        x *= gain
        x = self.linear(self.relu(self.linear(x)))
        return {"y": self.split(x if x.sum() > -1e9 else -x)[0], "steps": 2}


@pytest.fixture
def model():
    torch.manual_seed(0)
    return Awkward()


X = torch.randn(33, 8, generator=torch.Generator().manual_seed(0))
NAMES = ["linear", "relu", "linear#2", "split", "split[2].rest", "y"]


def count_hooks(model):
    return sum(len(module._forward_hooks) + len(module._forward_pre_hooks) for module in model.modules())


def test_stages_are_what_each_module_returned_at_the_time(model, tmp_path):
    with us.torch.record(model, tmp_path / "r.safetensors") as recording:
        model(X.clone())["y"].sum().backward()
    assert count_hooks(model) == 0
    first = model.linear(X)
    second = model.linear(first.relu())
    expected = dict(zip(NAMES, [first, first.relu(), second, second[:, :4], second[:, 4:], second[:, :4]], strict=True))
    for stages in recording.stages, us.load(tmp_path / "r.safetensors"):
        assert list(stages) == NAMES
        us.assert_close(stages, expected, rtol=0, atol=0)


def test_a_baseline_repeats_each_call_in_low_precision(model, tmp_path):
    with us.torch.record(model, tmp_path / "r.safetensors", baseline=torch.bfloat16) as recording:
        model(X.clone(), gain=3)
        model.linear(X)
    assert model.linear.weight.dtype == torch.float32
    assert list(recording.baseline) == list(recording.stages) == [*NAMES, "linear#3"]

    with us.torch.record(model.bfloat16()) as port:
        model(X.bfloat16(), gain=3)
        model.linear(X.bfloat16())
    torch.testing.assert_close(recording.baseline, port.stages, rtol=0, atol=0)
    files = {"reference": tmp_path / "r.safetensors", "baseline": tmp_path / "r.bf16.safetensors"}
    assert us.diff(port=port.stages, **files).verdict == "rounding"
    port.stages["linear#2"] *= 1.1
    assert us.diff(port=port.stages, **files).verdict == "differs"


def test_without_a_block_each_call_writes_the_file(model, tmp_path):
    recording = us.torch.record(model, tmp_path / "r.npz")
    model(X.clone())
    assert list(us.load(tmp_path / "r.npz")) == NAMES
    recording.close()
    assert count_hooks(model) == 0


def test_a_model_that_raises_leaves_its_earlier_stages(tmp_path):
    broken = nn.Sequential(nn.Linear(8, 4), nn.Linear(8, 4))
    with pytest.raises(RuntimeError, match="shapes"), us.torch.record(broken, tmp_path / "r.npz"):
        broken(X)
    assert list(us.load(tmp_path / "r.npz")) == ["0"]
    assert count_hooks(broken) == 0


def test_mistakes_are_named(model):
    with pytest.raises(us.Error, match="nothing was recorded"), us.torch.record(model):
        pass
    with pytest.raises(us.Error, match="a baseline is one of"):
        us.torch.record(model, baseline="e4m3")
    with pytest.raises(TypeError, match="Module"):
        us.torch.record(torch.relu)
    with pytest.warns(us.Note, match="training mode"):
        us.torch.record(nn.Dropout())
    assert count_hooks(model) == 0


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("with_gradients", [False, True])
def test_a_padded_batch_keeps_its_shape_inside_an_encoder(with_gradients):
    torch.manual_seed(0)
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval()
    x, padding = X[:18].view(2, 9, 8), torch.arange(9) >= torch.tensor([[7], [5]])
    with torch.set_grad_enabled(with_gradients), us.torch.record(encoder, baseline="bf16") as recording:
        y = encoder(x, src_key_padding_mask=padding)
    assert y[padding].any() == with_gradients
    torch.testing.assert_close(recording.stages["layers.1"], y, rtol=0, atol=0)
    assert list(recording.baseline) == list(recording.stages)
    for name, stage in recording.stages.items():
        assert stage.shape[:2] == (2, 9)
        assert stage[padding].any() == recording.baseline[name][padding].any() == with_gradients


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("normalise", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
def test_a_baseline_takes_computed_weights(normalise):
    model = nn.Sequential(normalise(nn.Linear(8, 4)))
    with us.torch.record(model, baseline="bf16") as recording:
        model(X)
    torch.testing.assert_close(recording.baseline["output"], model.bfloat16()(X.bfloat16()), rtol=0, atol=0)


def test_a_baseline_takes_a_cache_and_leaves_it_alone():
    transformers = optional_module("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=100, **sizes)).eval()
    tokens = torch.arange(3, 14)[None]

    def decode():
        cache = transformers.DynamicCache()
        model(tokens[:, :-1], past_key_values=cache)
        return model(tokens[:, -1:], past_key_values=cache).logits

    with us.torch.record(model, baseline="bf16") as recording:
        decode()
    torch.testing.assert_close(recording.stages["logits#2"], decode(), rtol=0, atol=0)
    assert list(recording.baseline) == list(recording.stages)
    assert recording.baseline["logits#2"].dtype == torch.bfloat16


def test_a_baseline_is_blamed_only_for_its_own_failure():
    class Fixed(nn.Module):
        def forward(self, x):
            return x @ torch.ones(8, 2)

    model = Fixed()
    with pytest.raises(us.Error, match="the f16 baseline fails"), us.torch.record(model, baseline="f16"):
        model(X)
    with pytest.raises(RuntimeError, match="shapes"), us.torch.record(model, baseline="f16"):
        model(X.T)
    model.rows = (row for row in X)
    with pytest.raises(us.Error, match="the f16 baseline cannot be copied"):
        us.torch.record(model, baseline="f16")
    assert count_hooks(model) == 0
