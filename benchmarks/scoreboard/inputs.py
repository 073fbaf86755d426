"""Seeded inputs. Their shapes do not depend on the seed, so one export serves every seed."""

from random import Random

import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from .runtime import Tensors as Tensors
from .small_models import VOCABULARY

SENTENCES = [
    "The ferry left the harbour an hour late because of the fog.",
    "She sorted the letters by date and tied them with string.",
    "Heat the oil, add the onions, and stir until they turn golden.",
    "Interest rates rose by 0.25 points in March, the third rise in a year.",
    "Why does the compiler reject this loop when it accepted the last one?",
    "A glacier moves a few metres each year and grinds the rock beneath it.",
    "The goalkeeper saved two penalties, but the home side still lost.",
    "Take one tablet with water every eight hours for five days.",
    "Nobody in the village remembered who had planted the oak.",
    "The committee will publish its findings before the end of June.",
    "Light from the nearest star takes about four years to reach us.",
    "Turn left at the bakery and follow the canal to the station.",
]


def _tokenizer(repository: str) -> Tokenizer:
    return Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))


def padded_sentences(repository: str, random: Random) -> Tensors:
    tokenizer = _tokenizer(repository)
    tokenizer.enable_padding(length=20)
    tokenizer.enable_truncation(20)
    rows = tokenizer.encode_batch(random.sample(SENTENCES, 2))
    return {
        "input_ids": torch.tensor([row.ids for row in rows]),
        "attention_mask": torch.tensor([row.attention_mask for row in rows]),
    }


def running_text(repository: str, length: int, random: Random) -> Tensors:
    tokenizer = _tokenizer(repository)
    tokenizer.enable_truncation(length)
    tokenizer.no_padding()
    ids = torch.tensor([tokenizer.encode(" ".join(random.sample(SENTENCES, len(SENTENCES)) * 2)).ids])
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def random_tokens(random: Random) -> Tensors:
    """A stretch from the middle of a long text, where rotary angles are large."""
    start = random.randrange(500, 4000)
    return {
        "input_ids": torch.tensor([random.choices(range(VOCABULARY), k=40)]),
        "positions": torch.arange(start, start + 40),
    }


def images(count: int, side: int, random: Random) -> Tensors:
    """Noise with the 1/f spectrum of photographs, clipped so that there are flat regions as well."""
    white = torch.randn(count, 3, side, side, generator=torch.Generator().manual_seed(random.getrandbits(32)))
    white = white + 2 * white.mean(1, keepdim=True)
    frequency = torch.fft.fftfreq(side)
    pink = torch.fft.ifft2(torch.fft.fft2(white) / torch.hypot(frequency[:, None], frequency).clamp(min=1 / side)).real
    return {"pixel_values": (pink / pink.std()).clamp(-1.5, 1.5).contiguous()}


def spectrogram(frames: int, random: Random) -> Tensors:
    """Whisper's 80 bands of log energy, which drift smoothly and have a floor of silence, as those of speech do."""
    field = images(1, max(80, frames), random)["pixel_values"][:, 0, :80, :frames]
    return {"input_features": (field / 2).clamp(min=-0.5).contiguous()}
