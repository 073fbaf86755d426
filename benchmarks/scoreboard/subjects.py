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
RESNET_34 = "timm/resnet34.tv_in1k"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
DISTILGPT2 = "distilbert/distilgpt2"
WHISPER_FRAMES = 60
TEXT = ("input_ids", "attention_mask")


@dataclass(frozen=True)
class Subject:
    name: str
    # With true, the model calls PyTorch's fused kernels; with false, it spells attention and the like out.
    load: Callable[[bool], nn.Module]
    make_inputs: Callable[[Random], inputs.Tensors]
    # A regular expression for the modules of a per-layer dump.
    layers: str
    # A model that is held out gets the faults of this model of the main board, as far as it has their calls.
    faults_of: str | None = None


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


def _bert(repository: str, fused: bool) -> nn.Module:
    return FirstOutput(_transformer(repository, fused, add_pooling_layer=False), *TEXT)


def _gpt2(repository: str, fused: bool) -> nn.Module:
    gelu = "gelu_pytorch_tanh" if fused else "gelu_new"
    return FirstOutput(_transformer(repository, fused, activation_function=gelu, use_cache=False), *TEXT)


def _dinov2(fused: bool) -> nn.Module:
    return FirstOutput(_transformer("facebook/dinov2-small", fused), "pixel_values")


def _whisper_encoder(fused: bool) -> nn.Module:
    """The encoder takes exactly as many frames as it has positions for, so its table of positions is cut short."""
    encoder = _transformer("openai/whisper-tiny", fused).encoder
    encoder.config.max_source_positions = WHISPER_FRAMES // 2
    encoder.embed_positions = nn.Embedding.from_pretrained(encoder.embed_positions.weight[: WHISPER_FRAMES // 2])
    return FirstOutput(encoder, "input_features")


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


def _resnet(repository: str, depths: list[int], _fused: bool) -> nn.Module:
    widths = [64, 128, 256, 512]
    config = transformers.ResNetConfig(num_labels=1000, layer_type="basic", depths=depths, hidden_sizes=widths)
    model = transformers.ResNetForImageClassification(config)
    weights = load_file(hf_hub_download(repository, "model.safetensors"))
    model.load_state_dict({_renamed_from_timm(name): tensor for name, tensor in weights.items()})
    return FirstOutput(model, "pixel_values")


def _decoder(fused: bool) -> nn.Module:
    torch.manual_seed(0)
    return Decoder(fused)


def _unet(_fused: bool) -> nn.Module:
    torch.manual_seed(0)
    return UNet()


_BERT_LAYERS = r"model\.(embeddings|encoder\.layer\.\d+)"
_RESNET_LAYERS = r".*\.(embedder\.pooler|layers\.\d+)"
_GPT2_LAYERS = r"model\.h\.\d+"

SUBJECTS = {
    subject.name: subject
    for subject in [
        Subject("decoder", _decoder, inputs.random_tokens, r"layers\.\d+"),
        Subject("unet", _unet, partial(inputs.images, 1, 24), r"blocks\.\d+"),
        Subject("minilm", partial(_bert, MINILM), partial(inputs.padded_sentences, MINILM), _BERT_LAYERS),
        Subject("resnet", partial(_resnet, RESNET_18, [2, 2, 2, 2]), partial(inputs.images, 2, 64), _RESNET_LAYERS),
        Subject("dinov2", _dinov2, partial(inputs.images, 1, 70), _BERT_LAYERS),
        Subject("gpt2", partial(_gpt2, GPT2), partial(inputs.running_text, GPT2, 32), _GPT2_LAYERS),
        Subject(
            "whisper", _whisper_encoder, partial(inputs.spectrogram, WHISPER_FRAMES), r"model\.layers\.\d+", "minilm"
        ),
        Subject(
            "resnet34",
            partial(_resnet, RESNET_34, [3, 4, 6, 3]),
            partial(inputs.images, 1, 64),
            _RESNET_LAYERS,
            "resnet",
        ),
        Subject(
            "reranker", partial(_bert, RERANKER), partial(inputs.padded_sentences, RERANKER), _BERT_LAYERS, "minilm"
        ),
        Subject(
            "distilgpt2", partial(_gpt2, DISTILGPT2), partial(inputs.running_text, DISTILGPT2, 24), _GPT2_LAYERS, "gpt2"
        ),
    ]
}
# No threshold may be fitted on these models, so that their counts say how the verdict does on a user's own.
HELD_OUT = tuple(name for name, subject in SUBJECTS.items() if subject.faults_of)
MAIN = tuple(name for name in SUBJECTS if name not in HELD_OUT)
