"""The FP8 Swin layer in plain NumPy, with byte offsets and index formulas where ulpscope has layouts and trees.

It serves as an oracle on any shape, and as a port with planted faults.
"""

import numpy as np
from support.harness import optional_module

E4M3 = optional_module("ml_dtypes").float8_e4m3fn
LAYERS = {
    "enc1": (64, 2, 96, 0),
    "enc2": (96, 4, 128, 0),
    "enc3": (128, 4, 0, 0),
    "dec2": (96, 4, 0, 128),
    "dec1": (64, 2, 0, 96),
}
E4M3_STAGES = {"h1", "Q", "O", "h2", "gelu", "out", "merge_in"}
TOKEN = np.arange(64)
TX, TY = TOKEN % 4 + 4 * (TOKEN // 16 % 2), TOKEN // 4 % 4 + 4 * (TOKEN // 32)
MX, MY = np.arange(16) % 4, np.arange(16) // 4
CELL, QUADRANT = TX // 2 + 4 * (TY // 2), TX % 2 + 2 * (TY % 2)


def h(x):
    with np.errstate(over="ignore"):
        return np.asarray(x, np.float64).astype(np.float16).astype(np.float64)


def codes(x):
    return np.clip(h(x), -448, 448).astype(E4M3).view(np.uint8)


def values(e4m3_codes):
    return e4m3_codes.view(E4M3).astype(np.float64)


def q(x):
    return values(codes(x))


def gp(c):
    return 32 * (c // 32) + 16 * (c % 4 // 2) + 2 * (c % 32 // 4) + c % 2


def weight_items(c, nh, npm, cin):
    """The byte offset of each weight in natural order, and the buffer's size. Matrices are e4m3 and the rest f16."""

    def matrix(base, rows, columns, ks, ns):
        k, n = np.arange(rows)[:, None], gp(np.arange(columns))
        within = 64 * (n % 8) + 16 * (k % 16 // 4) + 8 * (n // 8 % 2) + 4 * (k % 32 // 16) + k % 4
        return base + ks * (k // 32) + ns * (n // 16) + within

    def vector(base, length):
        return base + 2 * gp(np.arange(length))

    pre = 4 * c * cin + 8 * c if cin else 0
    *heads, e = (pre + 2 * c + i * (96 * c + 512) for i in range(nh + 1))
    *chunks, end = (e + 4 * c + (2 * c if j else 0) + j * (64 * c + 64) for j in range(c // 8 + 1))
    i, j = np.ogrid[:16, :16]
    bias = 8 * (4 * (i % 8) + j % 8 // 2) + 2 * (i // 8 + 2 * (j // 8)) + j % 2
    items = {
        "g1": vector(pre, c),
        "Wq": np.hstack([matrix(b, c, 32, 1024, 512) for b in heads]),
        "Wv": np.hstack([matrix(b + 32 * c, c, 32, 1024, 512) for b in heads]),
        "bias": np.stack([b + 64 * c + 2 * bias for b in heads]),
        "Wo": np.vstack([matrix(b + 64 * c + 512, 32, c, 0, 512) for b in heads]),
        "bo": vector(e, c),
        "g2": vector(e + 2 * c, c),
        "W1": np.hstack([matrix(b, c, 32, 512, 16 * c) for b in chunks]),
        "b1": np.hstack([vector(b + 32 * c, 32) for b in chunks]),
        "W2": np.vstack([matrix(b + 32 * c + 64, 32, c, 0, 512) for b in chunks]),
        "b2": vector(e + 68 * c + 64, c),
    }
    if cin:
        items |= {"We": matrix(0, cin, 4 * c, 512, 16 * cin), "be": vector(4 * c * cin, 4 * c)}
    if npm:
        items |= {"Wm": matrix(end, 4 * c, npm, 512, 64 * c), "bm": vector(end + 4 * c * npm, npm)}
    return items, end + 4 * c * npm + 2 * npm


def random_layer(sizes, width=12, height=10, shift=(2, 2), seed=0):
    """The tensors of a FILE."""
    c, _, _, cin = sizes = LAYERS.get(sizes, sizes)
    random = np.random.default_rng(seed)
    items, size = weight_items(*sizes)
    weights = np.zeros(size, np.uint8)
    for name, offsets in items.items():
        noise = random.normal(size=offsets.shape)
        if name.startswith("W"):
            weights[offsets] = codes(noise * (2 if name == "Wm" else 0.7) / np.sqrt(len(offsets)))
        else:
            weights.view(np.float16)[offsets // 2] = np.sqrt(c) + noise if name.startswith("g") else noise / 4
    full = codes(random.standard_normal((c // 32, height, width, 32)))
    tensors = {"config": np.array([*sizes, width, height, *shift], np.int32), "weights": weights, "input": full}
    if cin:
        tensors |= {"input": codes(random.standard_normal((cin // 32, height // 2, width // 2, 32))), "skip": full}
    return tensors


def add(*terms):
    """Neighbours first, rounded after each addition."""
    return terms[0] if len(terms) == 1 else add(*(h(sum(terms[i : i + 2])) for i in range(0, len(terms), 2)))


def across_lanes(lanes):
    return add(*(add(*(lanes[:, t, e] for t in range(4))) for e in range(2)))


def sum1(x):
    squares = h(x * x).reshape(64, -1, 8, 2, 2)
    words = add(*add(squares[..., 0, :], squares[..., 1, :]).swapaxes(0, 1))
    return across_lanes(add(words[:, :4], words[:, 4:]))


def sum2(x, column_of=gp):
    squares = np.empty_like(x)
    squares[:, column_of(np.arange(x.shape[1]))] = h(x * x)
    tiles = squares.reshape(64, -1, 4, 2).swapaxes(0, 1)
    return across_lanes(add(add(*tiles[0::2]), add(*tiles[1::2])))


def exponential(s):
    t = np.clip(h(s * 0.017181396484375), -0.55615234375, 0.55615234375)
    p = h(t * h(0.92724609375 - t * t) + 1.375).astype(np.float16)
    return ((p.view(np.uint32) << 5) + np.uint32(0x7FF88000)).view(np.float16).astype(np.float64)


class Port:
    """`faults` are the words that `has` is asked about below."""

    def __init__(self, file, *faults):
        self.file, self.faults = file, faults
        self.c, self.nh, self.npm, self.cin, self.width, self.height, self.sx, self.sy = map(int, file["config"])
        items, _ = weight_items(self.c, self.nh, self.npm, self.cin)
        buffer = file["weights"]
        self.w = {
            name: values(buffer[at]) if name.startswith("W") else buffer.view(np.float16)[at // 2].astype(np.float64)
            for name, at in items.items()
        }
        if self.has("bias_transposed"):
            self.w["bias"] = self.w["bias"].swapaxes(1, 2)
        if self.has("wv_doubled"):
            self.w["Wv"] = q(self.w["Wv"] * 2)
        self.steps = []

    def has(self, fault):
        return fault in self.faults

    def mm(self, stage, a, b, d=0.0, depth=32):
        d = np.broadcast_to(d, (len(a), b.shape[1]))
        if self.has(f"{stage}_rounds_once"):
            depth = len(b)
        for k in range(0, len(b), depth):
            c, d = d, h(a[:, k : k + depth] @ b[k : k + depth] + 0.0 + d)
            self.steps.append((stage, a[:, k : k + depth], b[k : k + depth], c, d))
        return d

    def load(self, tensor, x, y):
        def mirror(v, n):
            return np.clip(v, 0, n - 1) if self.has("edge_repeated") else np.minimum(abs(v), 2 * n - 2 - abs(v))

        return np.hstack(values(tensor[:, mirror(y, tensor.shape[1]), mirror(x, tensor.shape[2])]))

    @staticmethod
    def store(tensor, x, y, rows):
        inside = (x >= 0) & (x < tensor.shape[2]) & (y >= 0) & (y < tensor.shape[1])
        tensor[:, y[inside], x[inside]] = codes(rows[inside]).reshape(-1, len(tensor), 32).swapaxes(0, 1)

    def norm(self, x, s, gain):
        r = h(1 / np.sqrt(h(s + 2.0**-13)))[:, None]
        return q(h(x * r) * gain if self.has("norm_regrouped") else x * h(r * gain))

    def attention(self, s):
        s["S"], s["w"], s["P"] = np.empty((3, self.nh, 4, 16, 16))
        result = np.empty_like(s["V"])
        for head, window in np.ndindex(self.nh, 4):
            at, part = (head, window), np.s_[16 * window : 16 * window + 16, 32 * head : 32 * head + 32]
            s["S"][at] = self.mm("S", s["Q"][part], s["Q"][part].T, self.w["bias"][head])
            s["w"][at] = total = exponential(s["S"][at])
            for d in (8, 4, 2, 1) if self.has("butterfly_order") else (8, 2, 4, 1):
                total = h(total + total[:, np.arange(16) ^ d])
            s["P"][at] = h(s["w"][at] * h(1 / total))
            result[part] = self.mm("O", s["P"][at], s["V"][part], depth=16)
        return q(result)

    def block(self, left, top):
        w, s = self.w, {}
        s["x0"] = self.load(self.file["skip" if self.cin else "input"], left + TX, top + TY)
        if self.cin:
            s["Y"] = self.mm("Y", self.load(self.file["input"], left // 2 + MX, top // 2 + MY), w["We"], w["be"])
            s["x0"] = h(q(s["Y"]).reshape(16, 4, -1)[CELL, QUADRANT] + s["x0"])
        s["sum1"] = sum1(s["x0"])
        s["h1"] = self.norm(s["x0"], s["sum1"], w["g1"])
        s["Q"], s["V"] = q(self.mm("Q", s["h1"], w["Wq"])), self.mm("V", s["h1"], w["Wv"])
        if self.has("q_doubled"):
            s["Q"] = q(2 * s["Q"])
        s["O"] = self.attention(s)
        s["x1"] = self.mm("x1", s["O"], w["Wo"], s["x0"] if self.has("no_bo") else h(s["x0"] + w["bo"]))
        s["sum2"] = sum2(s["x1"], np.asarray if self.has("tree_in_natural_order") else gp)
        s["h2"] = self.norm(s["x1"], s["sum2"], w["g2"])
        s["z"] = self.mm("z", s["h2"], w["W1"], w["b1"])
        y = np.clip(s["z"], -2, 2)
        s["gelu"] = q(s["z"] * h(0.5 + h(y * h(0.412109375 - h(0.0810546875 * abs(y))))))
        s["x2"] = self.mm("x2", s["gelu"], w["W2"], h(s["x1"] + w["b2"]))
        s["out"] = q(s["x2"])
        if self.npm:
            cells = np.empty((16, 4, self.c))
            cells[CELL, QUADRANT] = s["out"]
            s["merge_in"] = (cells[:, [0, 2, 1, 3]] if self.has("quadrants_by_column") else cells).reshape(16, -1)
            s["merge_acc"] = self.mm("merge_acc", s["merge_in"], w["Wm"], w["bm"])
        return s

    def run(self, blocks=None):
        """The outputs, and the stages of `blocks` or else of all. `steps` are then those of these blocks."""
        grid = [
            (bx, by) for by in range((self.height + self.sy + 7) // 8) for bx in range((self.width + self.sx + 7) // 8)
        ]
        outputs = {"output": np.zeros((self.c // 32, self.height, self.width, 32), np.uint8)}
        if self.npm:
            outputs["merged"] = np.zeros((self.npm // 32, self.height // 2, self.width // 2, 32), np.uint8)
        stages, steps = {}, {}
        for block in grid:
            left, top = 8 * block[0] - self.sx, 8 * block[1] - self.sy
            self.steps = steps[block] = []
            s = stages[block] = self.block(left, top)
            self.store(outputs["output"], left + TX, top + TY, s["out"])
            if self.npm:
                limit = np.inf if self.has("no_merge_clamp") else 6.28125
                self.store(outputs["merged"], left // 2 + MX, top // 2 + MY, np.clip(s["merge_acc"], -limit, limit))
        blocks = blocks or grid
        self.steps = [step for block in blocks for step in steps[block]]
        dump = {"blocks": np.array(blocks, np.int32)}
        for name in stages[blocks[0]]:
            stacked = np.stack([stages[block][name] for block in blocks])
            dump[name] = codes(stacked) if name in E4M3_STAGES else stacked.astype(np.float16)
        return dump | outputs

    def captures(self, labelled):
        """The steps as m16n8 instructions, with their columns and the terms of their sums shuffled."""
        random, groups = np.random.default_rng(0), {}
        for stage, a, b, c, d in self.steps:
            name = stage if labelled else f"k{len(b)}"
            k = random.permutation(len(b))
            for n in random.permutation(b.shape[1]).reshape(-1, 8):
                for m in np.arange(len(a)).reshape(-1, 16):
                    groups.setdefault(name, []).append((a[m][:, k], b[k][:, n], c[m][:, n], d[m][:, n]))
        return {
            f"mma.{name}.{letter}": codes(matrices)
            if letter in "AB" and len(mmas[0][1]) == 32
            else np.float16(matrices)
            for name, mmas in groups.items()
            for letter, matrices in zip("ABCD", zip(*mmas, strict=True), strict=True)
        }


def write_capture(folder, file, outputs=None):
    """Tensors lie inside larger buffers, as they do in an application's arena."""
    folder.mkdir()
    lines, pointers = ["kernel rrlite_swin", "launch 2 2 1 128 1 1"], []
    for index, name in enumerate(["weights", "input", "skip", "output", "merged"]):
        tensor = (file | (outputs or {})).get(name)
        address = 0x7F0000000000 + (index << 28)
        pointers.append(0 if tensor is None else address + 256)
        if tensor is not None:
            contents = b"\xff" * 256 + tensor.tobytes() + b"\xff" * 100
            (folder / f"alloc-{index}.bin").write_bytes(contents)
            lines.append(f"alloc {index} {address:#x} {len(contents)}")
    (folder / "manifest.txt").write_text("\n".join(lines) + "\n")
    sizes = file["config"][[6, 7, 4, 5]]
    (folder / "args.bin").write_bytes(
        np.uint64(pointers[0]).tobytes() + sizes.tobytes() + np.uint64(pointers[1:]).tobytes()
    )
