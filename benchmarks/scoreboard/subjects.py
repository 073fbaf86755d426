"""The models that are ported."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from . import inputs
from .small_models import Decoder, UNet

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GPT2 = "openai-community/gpt2"
RESNET_18 = "timm/resnet18.a1_in1k"
TEXT = ("input_ids", "attention_mask")


@dataclass(frozen=True)
class Subject:
    name: str
    # With true, the model calls PyTorch's fused kernels; with false, it spells attention and the like out.
    load: Callable[[bool], nn.Module]
    make_inputs: Callable[[Random], inputs.Tensors]
    # A regular expression for the modules of a per-layer dump.
    layers: str


class FirstOutput(nn.Module):
    """A model of the transformers library as a plain function of tensors, which both exporters take."""

    def __init__(self, model: nn.Module, *input_names: str) -> None:
        super().__init__()
        self.model = model
        self.input_names = input_names

    def forward(self, *tensors: Tensor) -> Tensor:
        return self.model(**dict(zip(self.input_names, tensors, strict=True)))[0]


def _transformer(repository: str, fused: bool, **options: object) -> nn.Module:
    attention = "sdpa" if fused else "eager"
    return transformers.AutoModel.from_pretrained(repository, attn_implementation=attention, **options)


def _minilm(fused: bool) -> nn.Module:
    return FirstOutput(_transformer(MINILM, fused, add_pooling_layer=False), *TEXT)


def _gpt2(fused: bool) -> nn.Module:
    gelu = "gelu_pytorch_tanh" if fused else "gelu_new"
    return FirstOutput(_transformer(GPT2, fused, activation_function=gelu, use_cache=False), *TEXT)


def _dinov2(fused: bool) -> nn.Module:
    return FirstOutput(_transformer("facebook/dinov2-small", fused), "pixel_values")


def _renamed_from_timm(name: str) -> str:
    """The name that transformers gives to a tensor of timm's ResNet."""
    module, _, tensor = name.rpartition(".")
    if module == "fc":
        return f"classifier.1.{tensor}"
    part = "normalization" if "bn" in module or module.endswith("downsample.1") else "convolution"
    if not module.startswith("layer"):
        return f"resnet.embedder.embedder.{part}.{tensor}"
    stage, block, unit = module.removeprefix("layer").split(".")[:3]
    branch = "shortcut" if unit == "downsample" else f"layer.{int(unit[-1]) - 1}"
    return f"resnet.encoder.stages.{int(stage) - 1}.layers.{block}.{branch}.{part}.{tensor}"


def _resnet(_fused: bool) -> nn.Module:
    shape = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(**shape))
    weights = load_file(hf_hub_download(RESNET_18, "model.safetensors"))
    model.load_state_dict({_renamed_from_timm(name): tensor for name, tensor in weights.items()})
    return FirstOutput(model, "pixel_values")


def _decoder(fused: bool) -> nn.Module:
    torch.manual_seed(0)
    return Decoder(fused)


def _unet(_fused: bool) -> nn.Module:
    torch.manual_seed(0)
    return UNet()


SUBJECTS = {
    subject.name: subject
    for subject in [
        Subject("decoder", _decoder, inputs.random_tokens, r"layers\.\d+"),
        Subject("unet", _unet, partial(inputs.images, 1, 24), r"blocks\.\d+"),
        Subject(
            "minilm", _minilm, partial(inputs.padded_sentences, MINILM), r"model\.(embeddings|encoder\.layer\.\d+)"
        ),
        Subject("resnet", _resnet, partial(inputs.images, 2, 64), r".*\.(embedder\.pooler|layers\.\d+)"),
        Subject("dinov2", _dinov2, partial(inputs.images, 1, 70), r"model\.(embeddings|encoder\.layer\.\d+)"),
        Subject("gpt2", _gpt2, partial(inputs.running_text, GPT2, 32), r"model\.h\.\d+"),
    ]
}
