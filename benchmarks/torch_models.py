"""Small random models of many families from `transformers`, each checked against itself with every module recorded.

Then the cost of tracing: a warm check of a softmax, and SmolLM2-135M beside its own forward pass.
"""

import argparse
import copy
import resource
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import transformers
import ulpscope
from harness import best_seconds
from torch import Tensor, nn
from ulpscope.torch._call import Call
from ulpscope.torch._trace import TraceRequest, traced

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = SIZES | {"vocab_size": 200, "pad_token_id": 0}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 16, "use_cache": False}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 32}
VISION = SIZES | {"image_size": 32, "patch_size": 8}
CONVOLUTIONS = {"conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3), "num_conv_pos_embeddings": 16}
SEQUENCES = {"d_model": 64, "vocab_size": 200, "use_cache": False, "pad_token_id": 0} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in [("layers", 1), ("attention_heads", 4), ("ffn_dim", 96)]
}
MAMBA_HEADS = {"mamba_n_heads": 8, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 8}


def tokens(name: str = "input_ids") -> dict[str, Tensor]:
    return {name: torch.randint(3, 200, (2, 19))}


def image() -> dict[str, Tensor]:
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


@dataclass(frozen=True)
class Family:
    kind: str
    settings: dict[str, Any]
    inputs: Callable[[], dict[str, Tensor]] = field(default=tokens)


FAMILIES = {
    **{name: Family("dense", DECODER) for name in ("llama", "qwen3", "gemma2", "phi3", "olmo2")},
    **{name: Family("dense", TEXT | {"use_cache": False}) for name in ("gpt2", "gpt_neox", "bloom", "bert")},
    "t5": Family(
        "dense",
        {"vocab_size": 200, "d_model": 64, "d_kv": 16, "d_ff": 96, "num_layers": 1, "num_heads": 4, "use_cache": False},
        lambda: tokens() | tokens("decoder_input_ids"),
    ),
    "mixtral": Family("experts", DECODER),
    "qwen3_moe": Family("experts", DECODER | EXPERTS | {"num_experts": 8}),
    "gpt_oss": Family("experts", DECODER | {"num_local_experts": 8, "num_experts_per_tok": 2, "sliding_window": 8}),
    "olmoe": Family(
        "experts", DECODER | {"num_experts": 8, "num_experts_per_tok": 2, "experts_implementation": "eager"}
    ),
    "mamba": Family("state space", TEXT | {"state_size": 8, "use_cache": False}),
    "mamba2": Family(
        "state space",
        TEXT | {"num_heads": 8, "head_dim": 16, "state_size": 8, "n_groups": 2, "chunk_size": 8, "use_cache": False},
    ),
    "jamba": Family("hybrid", DECODER | {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 4}),
    "bamba": Family("hybrid", DECODER | MAMBA_HEADS | {"attn_layer_indices": [1]}),
    "lfm2": Family("hybrid", DECODER | {"full_attn_idxs": [1]}),
    **{name: Family("vision", VISION, image) for name in ("vit", "dinov2", "siglip_vision_model")},
    "swin": Family(
        "vision", {"image_size": 32, "embed_dim": 16, "depths": [2, 2], "num_heads": [2, 4], "window_size": 4}, image
    ),
    "convnext": Family("vision", {"num_stages": 2, "hidden_sizes": [16, 32], "depths": [1, 1]}, image),
    "resnet": Family("vision", {"embedding_size": 16, "hidden_sizes": [16, 32], "depths": [1, 1]}, image),
    "wav2vec2": Family("speech", SIZES | CONVOLUTIONS, lambda: {"input_values": torch.randn(2, 400)}),
    "whisper": Family(
        "speech",
        SEQUENCES | {"num_mel_bins": 20, "max_source_positions": 15},
        lambda: {"input_features": torch.randn(2, 20, 30)} | tokens("decoder_input_ids"),
    ),
}
BACKWARD = "llama", "mixtral", "mamba", "vit", "resnet"


def build(name: str, seed: int) -> tuple[nn.Module, dict[str, Tensor]]:
    """Builds a model whose weights and inputs are exact in bf16, as a checkpoint's weights are."""
    torch.manual_seed(seed)
    family = FAMILIES[name]
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **family.settings)).eval()
    for parameter in model.parameters():
        parameter.data = parameter.data.bfloat16().float()
    return model, {key: x.bfloat16().float() if x.is_floating_point() else x for key, x in family.inputs().items()}


def recorded(model: nn.Module, inputs: dict[str, Tensor], dtype: Any, backward: bool = False) -> dict[str, Tensor]:
    """Records a copy of the model with its parameters in that type. Frequency tables stay in f32, as on loading."""
    port = copy.deepcopy(model)
    for name, tensor in (*port.named_parameters(), *port.named_buffers()):
        if tensor.is_floating_point() and "freq" not in name:
            tensor.data = tensor.data.to(dtype)
    with torch.set_grad_enabled(backward), ulpscope.torch.record(port, gradients=backward) as recording:
        result = port(**{key: x.to(dtype) if x.is_floating_point() else x for key, x in inputs.items()})[0]
        if backward:
            result.backward(torch.randn_like(result))
    return recording.stages


def checked(name: str, dtype: Any, seed: int, backward: bool = False) -> ulpscope.Report:
    model, inputs = build(name, seed)
    stages = recorded(model, inputs, dtype, backward)
    with torch.no_grad():
        return ulpscope.check(model, stages, inputs, precision=dtype)


def score_families(names: list[str], seed: int) -> bool:
    print("| family | kind | pass | stages | f32 | bf16 |\n|---|---|---|--:|---|---|")
    verdicts = []
    for name, backward in [(name, False) for name in names] + [(name, True) for name in BACKWARD if name in names]:
        reports = [checked(name, dtype, seed, backward) for dtype in (torch.float32, torch.bfloat16)]
        cells = [name, FAMILIES[name].kind, "backward" if backward else "forward", str(len(reports[0].stages))]
        print(f"| {' | '.join(cells + [report.verdict for report in reports])} |", flush=True)
        verdicts += [report.verdict for report in reports]
    return "differs" not in verdicts


def time_tracing() -> None:
    x = torch.randn(33, 100)
    match = partial(ulpscope.assert_matches, x.softmax(-1), lambda x: x.softmax(-1), x, "f32")
    match()
    start = time.process_time()
    for _ in range(100):
        match()
    print(f"\nA warm assert_matches of a 33 x 100 softmax: {10 * (time.process_time() - start):.1f} ms of CPU")

    model = transformers.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32
    )
    inputs = {"input_ids": torch.arange(100, 228)[None], "use_cache": False}
    with torch.no_grad():
        model(**inputs)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        own, peer = best_seconds(
            lambda: traced(TraceRequest(model, Call.of(model, inputs))), lambda: model(**inputs), rounds=3
        )
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3
    weights = sum(x.nbytes for x in model.parameters()) / 1e6
    print(f"SmolLM2-135M, 128 tokens: traced in {own:.2f} s, forward pass {peer:.2f} s")
    print(f"Its peak memory grew by {grown:.0f} MB, with each module's result; its weights have {weights:.0f} MB")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark torch_models", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", action="append", choices=FAMILIES, help="only this family, and no timing")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore")
    if not options.only:
        time_tracing()
    return int(not score_families(options.only or list(FAMILIES), options.seed))


if __name__ == "__main__":
    sys.exit(main())
