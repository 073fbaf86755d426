"""The table of faults. The code of each is in the layer that compares `self.fault` with its name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import Tensor, nn

from .backward import training
from .decoders import Experts, QuantisedMlp, decoder
from .encoders import audio, diffusion, text, vision


@dataclass(frozen=True)
class Fault:
    """One bug in the port of the model that `build` returns together with its input.

    A cause is right if the regular expression `right_cause` is found in its "kind: detail".
    """

    name: str
    build: Callable[[], tuple[nn.Module, Tensor]]
    precision: str
    description: str
    right_cause: str


FAULTS = (
    Fault(
        "rotary_pairs",
        decoder,
        "f16",
        "Rotary pairs are neighbouring channels, not the two halves of a head.",
        r"^rotary_pairing: Rotary pairs of neighbours",
    ),
    Fault(
        "rotary_base",
        decoder,
        "bf16",
        "The rotary base is the default 10,000, not the model's 1,000,000.",
        r"^rotary_base: .* 10000 in place",
    ),
    Fault(
        "partial_rotary",
        partial(decoder, rotated=8),
        "f16",
        "The whole head is rotated, not its first half.",
        r"(?i)rota.*(whole head|all 16|16 .*in place of 8)",
    ),
    Fault(
        "decode_position",
        decoder,
        "f16",
        "Rotary positions start again at zero after the prompt.",
        r"^rotary_offset: .*start again at position 24",
    ),
    Fault(
        "window_length",
        partial(decoder, window=12),
        "bf16",
        "The sliding window holds 13 keys, not 12.",
        r"^mask_off_by_one: .*13 keys",
    ),
    Fault(
        "chunk_mask",
        decoder,
        "f16",
        "The causal mask of a second chunk is aligned with the first key, not the last.",
        r"(?i)mask.*(align|top.left|starts? again)",
    ),
    Fault(
        "key_heads",
        decoder,
        "bf16",
        "Key and value heads are tiled over the query heads, not repeated in place.",
        r"^heads_tiled: Tiling",
    ),
    Fault(
        "score_scale",
        decoder,
        "f16",
        "Scores are divided by the root of the model's width, not of the head's.",
        r"^attention_scale: .* 0\.125 in place",
    ),
    Fault(
        "score_cap",
        partial(decoder, gemma=True),
        "f16",
        "The soft cap of the attention scores is left out.",
        r"Leaving out (tanh|the soft.?cap)",
    ),
    Fault(
        "qkv_bias",
        decoder,
        "bf16",
        "The biases of the query, key and value projections are not loaded.",
        r"^bias_missing:",
    ),
    Fault(
        "norm_after_rotary",
        partial(decoder, key_norm=True),
        "bf16",
        "Queries and keys are normalised after the rotation, not before.",
        r"(?i)norm.* after .*rota|rota.* before .*norm",
    ),
    Fault("fp8_cache", decoder, "f16", "The cache holds keys and values in float8 e5m2.", r"(?i)e5m2"),
    Fault(
        "gain_offset",
        partial(decoder, gemma=True),
        "bf16",
        "RMSNorm multiplies by its weight, not by one plus its weight.",
        r"(?i)(1|one) (\+|plus) |leaving out the addition of (1|one)\b",
    ),
    Fault(
        "norm_epsilon",
        partial(decoder, embedding_size=0.02),
        "f32",
        "The epsilon of RMSNorm is 1e-5, not 1e-6.",
        r"^epsilon: .* 1e-05 in place",
    ),
    Fault(
        "squares_overflow",
        partial(decoder, embedding_size=100.0),
        "f16",
        "RMSNorm squares in f16, which overflows.",
        r'^overflow: "pow',
    ),
    Fault(
        "embedding_scale",
        partial(decoder, gemma=True),
        "bf16",
        "The embedding is not multiplied by the root of the width.",
        r"^scale_missing:",
    ),
    Fault("final_norm", decoder, "f16", "The norm before the logits is left out.", r"Leaving out (the |a )?\w*[Nn]orm"),
    Fault(
        "gate_and_up",
        decoder,
        "bf16",
        "The halves of the fused gate and up projection are swapped.",
        r"^operands_swapped: Swapping the gate",
    ),
    Fault(
        "router_softmax",
        partial(decoder, mlp=Experts),
        "f32",
        "The router scores experts by softmax, not by sigmoid.",
        r"(?i)softmax in place of .*sigmoid",
    ),
    Fault(
        "shared_expert_gate",
        partial(decoder, mlp=Experts),
        "f32",
        "The shared expert is added without its sigmoid gate.",
        r"^scale_missing: .*Sigmoid",
    ),
    Fault(
        "zero_point",
        partial(decoder, mlp=QuantisedMlp),
        "f16",
        "The zero points of 4-bit weights are one too small.",
        r"(?i)zero.point",
    ),
    Fault(
        "scale_layout",
        partial(decoder, mlp=QuantisedMlp),
        "f16",
        "The group scales of 4-bit weights are read transposed.",
        r"(?i)scales?\b.*transposed|transposed.*scale",
    ),
    Fault(
        "position_offset", text, "f32", "Learned positions start at row 0, not at row 2.", r"^index_offset: .*off by -2"
    ),
    Fault("causal_encoder", text, "f16", "A bidirectional encoder gets a causal mask.", r"(?i)\ba causal mask"),
    Fault(
        "alibi_slopes",
        partial(text, alibi=True),
        "f16",
        "ALiBi slopes count heads from zero, so each is four times too large.",
        r"^constant_changed: 4 times",
    ),
    Fault(
        "square_weight",
        text,
        "f32",
        "The square weight of the output projection is transposed.",
        r"^weight_transposed:",
    ),
    Fault(
        "residual_after_norm",
        text,
        "bf16",
        "The residual is taken after the norm, not before it.",
        r"residual that is taken after the norm",
    ),
    Fault("sample_variance", text, "f32", "LayerNorm divides the variance by n - 1.", r"^variance_unbiased:"),
    Fault(
        "qkv_layout",
        vision,
        "f16",
        "The fused projection is split head by head, not into three blocks.",
        r"(?i)(fused|split).*(head by head|per head|interleav)",
    ),
    Fault("quick_gelu", vision, "f32", "GELU is replaced by x * sigmoid(1.702 x).", r"^gelu_sigmoid:"),
    Fault(
        "same_padding",
        vision,
        "f32",
        "A strided convolution is padded on both sides, not only at the end.",
        r"(?i)pad.*(both sides|symmetric|start|shift)",
    ),
    Fault(
        "reflect_padding",
        audio,
        "f16",
        "A convolution is padded with zeros, not by reflection.",
        r"^padding_mode: Zero padding",
    ),
    Fault(
        "sinusoid_layout",
        audio,
        "f16",
        "Sines and cosines of positions are interleaved, not concatenated.",
        r"(?i)interleav",
    ),
    Fault("group_count", diffusion, "f16", "GroupNorm has the default 32 groups, not 8.", r"^group_count: 32 groups"),
    Fault(
        "align_corners",
        diffusion,
        "f32",
        "Bilinear upsampling aligns the corners.",
        r"^align_corners: .*with align_corners",
    ),
    Fault(
        "backward_mean",
        training,
        "f32",
        "The backward pass of LayerNorm treats the mean as a constant.",
        r"^(branch|term)_missing:",
    ),
    Fault(
        "backward_key_heads",
        training,
        "f32",
        "Key and value gradients come from one query head of a group, not from their sum.",
        r"^sum_tail_dropped: .*1 of its 2",
    ),
    Fault(
        "backward_scale",
        training,
        "bf16",
        "The backward pass of attention leaves out the scale of the scores.",
        r"^scale_missing: Leaving out the scale",
    ),
    Fault(
        "backward_cap",
        training,
        "f32",
        "The backward pass of attention leaves out the derivative of the soft cap.",
        r"^term_missing: .*subtraction",
    ),
    Fault(
        "backward_silu",
        training,
        "bf16",
        "The derivative of SiLU is taken to be the sigmoid alone.",
        r"^scale_missing: .*the Add's result",
    ),
)
