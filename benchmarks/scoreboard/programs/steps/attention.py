"""Attention over the rows: unmasked, masked by a length, and with rows that the mask covers whole."""

import torch
from torch import Tensor

from ..graph import Graph
from ..kernels import Kernels
from ..step import Draw, Step

HEAD = 16


def _attention(draw: Draw, mask: Tensor | None, keep: Tensor | None = None) -> Step:
    """`mask` is added to the scores, and `keep` multiplies the rows of the result."""
    weights = [draw.projection(HEAD) for _ in "qkv"]
    back = draw.normal(HEAD, draw.columns, deviation=draw.size / HEAD**0.5)
    one_node = draw.choice(False, False, True)

    def reference(g: Graph, x: str) -> str:
        q, key, v = (g("MatMul", x, weight) for weight in weights)
        if one_node:
            heads = [g("Unsqueeze", one, [0, 1]) for one in (q, key, v)]
            mixed = g("Squeeze", g("Attention", *heads, *([] if mask is None else [mask])), [0, 1])
        else:
            scores = g("Mul", g("MatMul", q, g("Transpose", key)), HEAD**-0.5)
            mixed = g("MatMul", g("Softmax", scores if mask is None else g("Add", scores, mask)), v)
        y = g("Add", x, g("MatMul", g.inner("mixed", mixed), back))
        return y if keep is None else g("Mul", y, keep)

    def port(k: Kernels, x: Tensor) -> Tensor:
        q, key, v = (k.matmul(x, k.load(weight)) for weight in weights)
        if k.has("queries_and_keys_swapped"):
            q, key = key, q
        scale = k.pick(HEAD, scale_of_other_width=2 * HEAD, scale_off_by_one=HEAD - 1) ** -0.5
        added = None if mask is None or k.has("mask_dropped") else k.load(mask)
        if added is not None and k.has("mask_one_key_late"):
            added = torch.cat([added[:, :1], added[:, :-1]], 1)
        if k.style.fused and not k.style.textbook:
            heads = [one[None, None] for one in (q, key, v)]
            mixed = torch.nn.functional.scaled_dot_product_attention(*heads, added, scale=scale)[0, 0]
        else:
            scores = k.matmul(q, key.T) * scale
            mixed = k.matmul(k.softmax(scores if added is None else scores + added), v)
        y = x + k.matmul(k.inner("mixed", mixed), k.load(back))
        return y if keep is None else y * k.load(keep)

    return Step(reference, port)


def attention(draw: Draw) -> Step:
    return _attention(draw, None)


def masked_attention(draw: Draw) -> Step:
    """Hides the keys past a length, and in half of the programs also those in the future."""
    mask = torch.zeros(draw.rows, draw.rows)
    level = draw.choice(-1e4, -65504.0, -torch.inf)
    if draw.choice(False, True):
        mask = torch.full_like(mask, level).triu(1)
    mask[:, draw.random.randint(draw.rows // 2, draw.rows - 1) :] = level
    return _attention(draw, draw.input("mask", mask))


def padded_attention(draw: Draw) -> Step:
    """Masks the padding's queries too, so that rounding erases their scores. Most programs then clear those rows."""
    length = draw.rows - draw.random.randint(1, max(1, draw.rows // 8))
    mask = torch.full((draw.rows, draw.rows), draw.choice(-1e4, -65504.0, -1e9))
    mask[:length, :length] = 0
    keep = (torch.arange(draw.rows) < length).float()[:, None]
    return _attention(draw, draw.input("mask", mask), draw.input("keep", keep) if draw.choice(0, 1, 1) else None)
