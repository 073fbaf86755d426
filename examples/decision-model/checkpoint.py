"""The two sources of a model and its tokenizer: a seed, or the folder of a trained checkpoint."""

import dataclasses
import json
import re
import zlib
from pathlib import Path
from typing import Any

import tokenizers
import torch
from nanojev import DecisionModel, Sizes
from prepare import InputError, Tokenizer
from safetensors import SafetensorError
from safetensors.torch import load_file


def word_tokenizer(vocab_size: int) -> Tokenizer:
    """Hashes each word, mark and line break. Random weights need no more than that equal texts get equal ids."""

    def encode(text: str) -> list[int]:
        return [2 + zlib.crc32(word.encode()) % (vocab_size - 2) for word in re.findall(r"\w+|[^\w ]", text)]

    return Tokenizer(encode, eos_id=1, pad_id=0)


def random_model(seed: int) -> tuple[DecisionModel, Tokenizer]:
    """No parameter is left at 0 or 1, where a port could ignore it. Training starts `set_output` at 0, for one."""
    sizes = Sizes()
    model = DecisionModel(sizes).requires_grad_(False).eval()
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1:
            parameter.normal_(0 if name.endswith("bias") else 1, 0.1, generator=generator)
        else:
            parameter.normal_(0, 0.3 if "embed_tokens" in name else parameter.shape[1] ** -0.5, generator=generator)
        # Every path ends in the same token. With large embeddings or flat attention, the candidates would look alike.
        if "q_norm" in name:
            parameter.mul_(2)
    return model, word_tokenizer(sizes.vocab_size)


def _read_sizes(config: dict[str, Any]) -> Sizes:
    # Transformers 5 moved the rotary base into "rope_parameters".
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if rope.get("rope_type", "default") != "default" or config.get("use_sliding_window"):
        raise ValueError("its backbone scales positions or has a sliding window, and this model does neither")
    return Sizes(**{field.name: (config | rope)[field.name] for field in dataclasses.fields(Sizes)})


def _read_tokenizer(folder: Path) -> Tokenizer:
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    vocabulary = tokenizers.Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8-sig"))
    vocabulary.no_padding()
    vocabulary.no_truncation()

    def id_of(token: str | dict[str, Any]) -> int:
        found: int | None = vocabulary.token_to_id(token if isinstance(token, str) else token["content"])
        if found is None:
            raise ValueError(f"its tokenizer lacks the token {token}")
        return found

    return Tokenizer(
        lambda text: vocabulary.encode(text, add_special_tokens=False).ids,
        eos_id=id_of(config["eos_token"]),
        pad_id=id_of(config.get("pad_token") or config["eos_token"]),
    )


def trained_model(folder: Path) -> tuple[DecisionModel, Tokenizer]:
    """`folder` holds best.safetensors, backbone_config/ and tokenizer/, as the published checkpoint does."""
    try:
        sizes = _read_sizes(json.loads((folder / "backbone_config" / "config.json").read_bytes()))
        tokenizer = _read_tokenizer(folder / "tokenizer")
        with torch.device("meta"):
            model = DecisionModel(sizes)
        model.load_state_dict(load_file(folder / "best.safetensors"), assign=True)
    except KeyError as error:
        raise InputError(f"{folder}: its configuration lacks {error}") from None
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{folder} is no NanoJev checkpoint: {error}") from None
    return model.float().requires_grad_(False).eval(), tokenizer
