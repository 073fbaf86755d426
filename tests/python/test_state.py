"""A check leaves the model as it found it, and takes the code that people write around one."""

import copy

import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
nn = torch.nn

torch.manual_seed(0)
X, DY = torch.randn(2, 17, 32)


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = nn.Linear(32, 32), []

    def forward(self, x, log=None):
        (self.seen if log is None else log).append(x)
        return self.layer(x) * len(self.seen)


def recorded(model, x=X, **keywords):
    with us.torch.record(model, gradients=True) as recording:
        model(x.clone().requires_grad_(), **keywords).backward(DY)
    return recording.stages


def test_what_a_model_remembers_is_forgotten():
    model = Remembering()
    port = copy.deepcopy(model)(X)
    for _ in range(2):
        us.assert_matches(port, model, X, "f32")
    assert model.seen == []


def test_a_step_of_an_optimiser_is_undone():
    layer = nn.Linear(32, 4)
    optimiser = torch.optim.Adam(layer.parameters(), 0.1)
    layer(X).sum().backward()
    weight, gradient, random_state = layer.weight.clone(), layer.weight.grad, torch.get_rng_state()

    def step(x):
        optimiser.zero_grad()
        layer(x).square().mean().backward()
        optimiser.step()
        torch.rand(3)
        return layer.double().weight * 1

    results = [us.run(step, X)["output"] for _ in range(2)]
    assert (results[0] == results[1]).all()
    assert (layer.weight.dtype, optimiser.state) == (torch.float32, {})
    assert layer.weight.grad is gradient
    assert torch.equal(layer.weight, weight)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_recording_leaves_a_list_the_callers_own():
    log = []
    recorded(Remembering(), log=log)
    assert len(log) == 1


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_a_frozen_model_has_gradients_if_the_port_has(context):
    model = nn.Sequential(nn.Linear(32, 32), nn.Tanh())
    stages = recorded(model)
    with context():
        assert us.check(model.requires_grad_(False), stages, X, precision="f32").passed
    assert not any(each.requires_grad for each in model.parameters())


def test_a_module_that_returns_its_input_has_a_gradient_of_its_own():
    class Skip(nn.Module):
        def __init__(self, middle):
            super().__init__()
            self.first, self.middle = nn.Tanh(), middle

        def forward(self, x):
            x = self.first(x)
            return self.middle(x).sin() + x

    assert us.check(Skip(nn.Identity()), recorded(Skip(nn.LeakyReLU(1.0))), X, precision="f32").passed


def test_two_backward_passes_in_one_recording_are_refused():
    model = nn.Linear(32, 32)
    with us.torch.record(model, gradients=True) as recording:
        for x in X, DY:
            model(x).backward(DY)
    with pytest.raises(us.Error, match="several backward passes"):
        us.check(model, recording.stages, X, precision="f32")


def with_a_new_layer(x):
    layer = nn.Linear(32, 32, bias=False)
    layer.weight.data.copy_(DY.T @ DY)
    return copy.deepcopy(layer)(x)


def packed(x):
    sequences = nn.utils.rnn.pack_padded_sequence(x[:15].reshape(5, 3, 32), [5, 3, 2])
    return LSTM(sequences)[0].data


LSTM = nn.LSTM(32, 8)
EVERYDAY = {
    "a layer that gets its weight later": with_a_new_layer,
    "fake quantisation": lambda x: torch.fake_quantize_per_tensor_affine(x, 0.05, 3, 0, 255),
    "bytes as fp8": lambda x: (x.abs() * 20).to(torch.uint8).view(torch.float8_e4m3fn).float(),
    "a condition as an operator": lambda x: torch.cond(x[0, 0] > 9, torch.sin, torch.cos, (x,)),
    "packed sequences": packed,
}


@pytest.mark.parametrize("name", EVERYDAY)
def test_everyday_code_is_a_reference(name):
    us.assert_matches(EVERYDAY[name](X), EVERYDAY[name], X, "f32")


def test_a_result_that_is_no_tensor_is_not_dropped():
    with pytest.raises(us.Error, match=r'returns "output\[1\]" as a float'):
        us.run(lambda x: (x.tanh(), x.sum().item()), X)
