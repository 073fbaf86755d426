"""Trained weights have outliers, dead channels and cancelling sums that random ones lack. None is a pattern."""

import copy

import pytest
from support.diffing import diff, kinds
from support.harness import hub_model, optional_module

torch = optional_module("torch")
transformers = optional_module("transformers")


def load(name):
    return transformers.AutoModel.from_pretrained(hub_model(name, "config.json", "model.safetensors")).eval()


@pytest.fixture(scope="module")
def minilm():
    ids = torch.randint(1000, 9000, (1, 24), generator=torch.Generator().manual_seed(0))
    return load("sentence-transformers/all-MiniLM-L6-v2"), ids


@pytest.fixture(scope="module")
def resnet():
    generator = torch.Generator().manual_seed(0)
    smooth = torch.nn.functional.interpolate(torch.randn(1, 3, 12, 12, generator=generator), size=96, mode="bicubic")
    model = load("microsoft/resnet-50")
    model.encoder.stages = model.encoder.stages[:2]
    return model, smooth + torch.randn(smooth.shape, generator=generator) / 10


@torch.no_grad()
def dump(ulpscope, name, model, x):
    stages = {}
    hooks = [
        module.register_forward_hook(lambda _, __, y, path=path: stages.update({path: y.float().clone()}))
        for path, module in model.named_modules()
        if list(module.parameters(recurse=False))
    ]
    model(x.to(model.dtype) if x.is_floating_point() else x)
    for hook in hooks:
        hook.remove()
    torch.save(stages, ulpscope.folder / name)
    return name


@torch.no_grad()
def with_8_bit_weights(model):
    for weight in model.parameters():
        if weight.ndim > 1:
            blocks = weight.reshape(-1, 32)
            scales = blocks.abs().amax(1, keepdim=True).clamp_min(1e-30) / 127
            weight.copy_(((blocks / scales).round() * scales).reshape(weight.shape))
    return model


PORTS = {
    "f64": lambda model: model.double(),
    "bf16": lambda model: model.bfloat16(),
    "f16 weights": lambda model: model.half().float(),
    "8-bit weights": with_8_bit_weights,
}


@pytest.mark.parametrize("port", PORTS)
@pytest.mark.parametrize("network", ["minilm", "resnet"])
def test_a_correct_run_never_differs(ulpscope, request, network, port):
    model, x = request.getfixturevalue(network)
    files = dump(ulpscope, "a.pt", model, x), dump(ulpscope, "b.pt", PORTS[port](copy.deepcopy(model)), x)
    stages = diff(ulpscope, *files)["stages"]
    assert {stage["name"]: stage["causes"] for stage in stages if stage["verdict"] == "differs"} == {}


def test_a_lost_bias_shows_through_the_rounding_of_earlier_layers(ulpscope, minilm):
    model, x = minilm
    name = "encoder.layer.3.attention.output.dense"
    port = copy.deepcopy(model).bfloat16()
    port.get_submodule(name).bias.data.zero_()
    report = diff(ulpscope, dump(ulpscope, "a.pt", model, x), dump(ulpscope, "b.pt", port, x))
    assert report["first_difference"] == name
    assert next(kinds(stage) for stage in report["stages"] if stage["name"] == name) == ["offset"]
