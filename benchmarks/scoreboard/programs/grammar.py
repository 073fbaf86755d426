"""The table of steps that random programs are drawn from."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from .step import Draw, Step
from .steps import (
    attention,
    cancellation,
    comparisons,
    conditioning,
    grids,
    long_sums,
    masks,
    routing,
    scatters,
    smooth,
)

SMOOTH = "smooth"
EXPERTS_64 = "64 experts"


@dataclass(frozen=True)
class Rule:
    make: Callable[[Draw], Step]
    kind: str
    # How often it is drawn, beside the other rules that could stand in its place.
    weight: float = 1.0
    # Whether it can only end a program, because its result is not a matrix of floats.
    final: bool = False

    @property
    def name(self) -> str:
        return self.make.__name__


RULES = [
    Rule(smooth.linear, SMOOTH, 5),
    Rule(smooth.layer_norm, SMOOTH, 1.5),
    Rule(smooth.rms_norm, SMOOTH, 1.5),
    Rule(smooth.softmax, SMOOTH),
    Rule(smooth.log_softmax, SMOOTH, 0.3),
    Rule(smooth.gelu, SMOOTH),
    Rule(smooth.silu, SMOOTH),
    Rule(smooth.relu, SMOOTH),
    Rule(smooth.tanh, SMOOTH),
    Rule(smooth.affine, SMOOTH),
    Rule(smooth.gate, SMOOTH),
    Rule(smooth.residual, SMOOTH, 2),
    Rule(smooth.centre, SMOOTH, 0.7),
    Rule(attention.attention, SMOOTH),
    Rule(masks.length_mask, "mask"),
    Rule(masks.duration_mask, "mask"),
    Rule(masks.masked_softmax, "mask", 0.7),
    Rule(masks.masked_mean, "mask", 0.7),
    Rule(attention.masked_attention, "mask", 0.7),
    Rule(comparisons.threshold, "comparison"),
    Rule(comparisons.select, "comparison"),
    Rule(comparisons.keep_top, "comparison"),
    Rule(comparisons.is_above, "comparison", final=True),
    Rule(comparisons.count_above, "comparison", 0.5, final=True),
    Rule(comparisons.is_max, "comparison", final=True),
    Rule(grids.quantise, "grid"),
    Rule(grids.quantise_linear, "grid", 0.7),
    Rule(grids.quantise_rows, "grid"),
    Rule(grids.floor, "grid", 0.7),
    Rule(grids.to_codes, "grid", final=True),
    Rule(routing.top_values, "routing", 0.5),
    Rule(routing.codebook, "routing"),
    Rule(routing.experts, "routing", 1.5),
    Rule(routing.top_k, "routing", 2, final=True),
    Rule(routing.arg_max, "routing", final=True),
    Rule(scatters.messages, "scatter", 1.5),
    Rule(scatters.segment_mean, "scatter"),
    Rule(cancellation.moments, "cancellation", 0.8),
    Rule(cancellation.guidance, "cancellation", 0.8),
    Rule(cancellation.offset, "cancellation", 0.8),
    Rule(long_sums.wide_product, "long sum", 0.3),
    Rule(long_sums.long_pool, "long sum", 0.4),
    Rule(long_sums.long_mean, "long sum", final=True),
    Rule(conditioning.constant_rows, "ill-conditioned"),
    Rule(conditioning.distances, "ill-conditioned", 0.8),
    Rule(attention.padded_attention, "ill-conditioned"),
]
KINDS = (*dict.fromkeys(rule.kind for rule in RULES), EXPERTS_64)
EXPERTS_LAYER = [Rule(smooth.rms_norm, SMOOTH), Rule(routing.experts_64, EXPERTS_64)]


def draw_rules(random: Random) -> list[Rule]:
    """Draws two to eight steps. Up to three are hard, and a quarter of the programs end in a final step."""

    def some(count: int, hard: bool, final: bool = False) -> list[Rule]:
        rules = [rule for rule in RULES if (rule.kind != SMOOTH, rule.final) == (hard, final)]
        return random.choices(rules, [rule.weight for rule in rules], k=count)

    length = random.choice((2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8))
    ending = some(random.random() < 0.25, hard=True, final=True)
    hard = max(0, min(length, random.choice((0, 1, 1, 1, 1, 1, 2, 2, 2, 3))) - len(ending))
    body = some(hard, hard=True) + some(length - len(ending) - hard, hard=False)
    random.shuffle(body)
    return body + ending
