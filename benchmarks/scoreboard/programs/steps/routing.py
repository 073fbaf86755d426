"""Top-k choices, the gathers that follow them, and mixtures of experts."""

import torch
from torch import Tensor

from ..graph import Graph, Operand
from ..kernels import Kernels
from ..step import Draw, Step


def top_values(draw: Draw) -> Step:
    count = draw.columns // 2 if draw.columns >= 24 else draw.columns - 2

    def port(k: Kernels, x: Tensor) -> Tensor:
        values = k.top_k(x[:, : k.pick(None, last_column_dropped=-1)], count + k.pick(0, largest_skipped=1))[0]
        return values[:, -count:].flip(-1) if k.has("ascending") else values[:, -count:]

    return Step(lambda g, x: g.top_k(x, count)[0], port)


def top_k(draw: Draw) -> Step:
    """Ends a program with values and indices, which in half of the programs may come in any order."""
    count, ordered = draw.choice(2, 4, 8), draw.choice(False, True)

    def reference(g: Graph, x: str) -> str:
        values, indices = g.top_k(x, count, ordered)
        g.inner("indices", indices)
        return values

    def port(k: Kernels, x: Tensor) -> Tensor:
        scores = (x.abs() if k.has("ranked_by_magnitude") else x)[:, : k.pick(None, last_column_dropped=-1)]
        indices = k.top_k(scores, count, ordered)[1]
        if k.has("runner_up_for_last"):
            indices = k.top_k(x, count + 1)[1][:, [*range(count - 1), count]]
        k.inner("indices", indices + k.pick(0, indices_from_one=1))
        return x.gather(-1, indices)

    return Step(reference, port, outputs=("indices",), unordered=not ordered)


def _best(k: Kernels, scores: Tensor) -> Tensor:
    """Both ONNX and PyTorch promise the first of equal scores here, so no correct port takes another."""
    return k.top_k(scores, 2)[1][:, 1] if k.has("runner_up") else scores.argmax(-1)


def arg_max(draw: Draw) -> Step:
    def port(k: Kernels, x: Tensor) -> Tensor:
        scores = (x.abs() if k.has("ranked_by_magnitude") else x)[:, : k.pick(None, last_columns_dropped=-4)]
        return _best(k, scores)[:, None]

    return Step(lambda g, x: g("ArgMax", x, axis=-1), port)


def codebook(draw: Draw) -> Step:
    """Adds to each row the entry of a table that scores highest for it."""
    entries = draw.choice(8, 32)
    keys, table = draw.projection(entries), draw.normal(entries, draw.columns, deviation=0.5 * draw.size)

    def reference(g: Graph, x: str) -> str:
        chosen = g.inner("chosen", g("ArgMax", g("MatMul", x, keys), axis=-1, keepdims=0))
        return g("Add", x, g("Gather", table, chosen))

    def port(k: Kernels, x: Tensor) -> Tensor:
        scores = k.matmul(x, k.load(keys))[:, : k.pick(None, last_entry_dropped=-1)]
        chosen = k.inner("chosen", _best(k, scores))
        return x + k.load(table)[chosen - k.pick(0, index_off_by_one=1)]

    return Step(reference, port)


def _mixture(draw: Draw, experts: int, count: int) -> Step:
    """A residual mixture of two-layer experts. The graph has one of three forms that exporters write."""
    rows, width, hidden = draw.rows, draw.columns, 16
    router, bias = draw.projection(experts), draw.normal(experts, deviation=0.1)
    up = draw.normal(experts, width, hidden, deviation=1 / draw.size / width**0.5)
    down = draw.normal(experts, hidden, width, deviation=draw.size * (count / hidden) ** 0.5)
    form = draw.choice("dense", "gathered", "loop")

    def expert_nodes(g: Graph, x: str, first: Tensor, second: Tensor) -> str:
        return g("MatMul", g("Relu", g("MatMul", x, first)), second)

    def reference(g: Graph, x: str) -> str:
        scores = g.inner("scores", g("Add", g("MatMul", x, router), bias))
        gates, chosen = g.top_k(g("Softmax", scores), count)
        chosen = g.inner("chosen", chosen)
        gates = g.inner("gates", g("Div", gates, g("ReduceSum", gates, [-1])))
        if form == "loop":
            y: Operand = torch.zeros(rows, width)
            for index in range(experts):
                places = g("Transpose", g("NonZero", g("Equal", chosen, [index])))
                tokens = g("Slice", places, [0], [1], [1])
                terms = expert_nodes(g, g("GatherND", x, tokens), up[index], down[index])
                terms = g("Mul", terms, g("Unsqueeze", g("GatherND", gates, places), [1]))
                y = g("ScatterND", y, tokens, terms, reduction="add")
            return g("Add", x, y)
        results = g("Transpose", expert_nodes(g, x, up, down), perm=[1, 0, 2])
        if form == "dense":
            gates = g("ScatterElements", torch.zeros(rows, experts), chosen, gates, axis=1)
        else:
            results = g("GatherND", results, g("Unsqueeze", chosen, [2]), batch_dims=1)
        return g("Add", x, g("ReduceSum", g("Mul", results, g("Unsqueeze", gates, [2])), [1], keepdims=0))

    def port(k: Kernels, x: Tensor) -> Tensor:
        scores = k.inner("scores", k.matmul(x, k.load(router)) + k.load(bias) * k.pick(1, router_bias_dropped=0))
        gates, chosen = k.top_k(k.softmax(scores * k.pick(1.0, router_temperature=1.1)), count + 1)
        ranks = [*range(count - 1), k.pick(count - 1, runner_up_for_last=count)]
        gates, chosen = gates[:, ranks], k.inner("chosen", chosen[:, ranks])
        if k.has("one_expert_fewer"):
            gates[:, -1] = 0
        gates = k.inner("gates", gates if k.has("not_renormalised") else gates / k.sum(gates))
        if k.has("gates_reversed"):
            gates = gates.flip(-1)
        if k.has("one_expert_skipped"):
            gates = gates * (chosen != chosen[0, 0])
        results = k.matmul(k.matmul(x, k.load(up)).relu(), k.load(down))
        terms = results[chosen, torch.arange(rows)[:, None]] * gates[..., None]
        if k.style.textbook:
            return x + k.sum(terms, 1)[:, 0]
        # A loop over the experts adds the terms of a token in the order of their experts, and rounds each sum.
        in_order = terms[torch.arange(rows)[:, None], chosen.argsort(-1)]
        return x + sum(in_order.unbind(1))

    return Step(reference, port)


def experts(draw: Draw) -> Step:
    return _mixture(draw, draw.choice(4, 8), 2)


def experts_64(draw: Draw) -> Step:
    return _mixture(draw, 64, 8)
