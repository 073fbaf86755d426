"""Loop, Scan and sequences: their values against onnxruntime's, their verdicts, and their limits."""

import numpy as np
import pytest
from support.checking import normal, rounder
from support.harness import optional_module
from support.onnx_models import onnx, refusal, run
from support.onnx_text import check_command, checked, in_onnxruntime, parsed

X = {"x": normal(0, 5, 3, 4)}
NUMBERS = "<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 last = {-1}, bool yes = {1}, float half = {0.5}>"


def on_x(nodes, outputs="y", opset=20):
    results = ", ".join(f"float[] {name}" for name in outputs.split())
    return parsed(f"g (float[T,3,4] x) => ({results}) {NUMBERS} {{ {nodes} }}", opset)


CASES = {
    "a count from a shape, and a value that a later node computes": on_x(
        """s = Shape(x) n = Gather(s, zero) h0 = Gather(x, last)
        y, all = Loop(n, yes, h0) <body = b (int64 i, bool c, float[3,4] h) => (bool d, float[3,4] k, float[3,4] o) {
            d = Identity(c) row = Gather(x, i) m = Mul(h, half) k = Add(m, row) o = Tanh(k) }>""",
        "y all",
        opset=11,
    ),
    "a condition on values": on_x(
        """y, all = Loop(, yes, x) <body = b (int64 i, bool c, float[] h) => (bool d, float[] k, float o) {
            k = Mul(h, half) o = ReduceL2<keepdims = 0>(k) d = Greater(o, half) }>""",
        "y all",
    ),
    "no turns": on_x(
        """y, all = Loop(zero, yes, x) <body = b (int64 i, bool c, float[] h) => (bool d, float[] k, float[3,4] o) {
            d = Identity(c) k = Neg(h) o = Gather(k, i) }>""",
        "y all",
    ),
    "a state that grows, in nested loops": on_x(
        """y = Loop(two, yes, x) <body = b (int64 i, bool c, float[] h) => (bool d, float[] k) {
            d = Identity(c) n = Add(i, two)
            k = Loop(n, yes, h) <body = e (int64 j, bool f, float[] u) => (bool l, float[] v) <float w = {3}> {
                l = Identity(f) m = Mul(x, w) v = Concat<axis = 0>(m, u) }> }>"""
    ),
    "loops in both branches": on_x(
        """y = If(yes) <then_branch = t () => (float[] a) {
            a = Loop(two, yes, x) <body = b (int64 i, bool c, float[] h) => (bool d, float[] k) {
                d = Identity(c) k = Sin(h) }> }, else_branch = e () => (float[] z) {
            z = Loop(, yes, x) <body = b (int64 i, bool c, float[] h) => (bool d, float[] k) {
                d = Identity(c) k = Cos(h) }> }>"""
    ),
    "a scan with axes and directions": on_x(
        """h0 = Gather<axis = 1>(x, zero) t = Transpose<perm = [0, 2, 1]>(x)
        y, up, down = Scan(h0, x, t) <num_scan_inputs = 2, scan_input_axes = [1, -1], scan_input_directions = [0, 1],
            scan_output_axes = [-1, 1], scan_output_directions = [0, 1],
            body = b (float[5,4] h, float[5,4] p, float[5,4] q) => (float[5,4] k, float[5,4] o, float[5,4] r) {
                m = Mul(h, p) k = Sub(m, q) o = Neg(k) r = Abs(m) }>""",
        "y up down",
    ),
    "a list that a loop appends to": on_x(
        """rows = SplitToSequence<keepdims = 0>(x) n = SequenceLength(rows) none = SequenceEmpty()
        all = Loop(n, yes, none) <body = b (int64 i, bool c, seq(float[]) s) => (bool d, seq(float[]) t) {
            d = Identity(c) row = SequenceAt(rows, i) e = Exp(row) t = SequenceInsert(s, e) }>
        y = ConcatFromSequence<axis = -2, new_axis = 1>(all)"""
    ),
    "lists that grow out of one": on_x(
        """n = Neg(x) e = Exp(x) s = SequenceConstruct(x, n) a = SequenceInsert(s, e) b = SequenceInsert(s, x)
        c = SequenceInsert(a, n, last) d = SequenceErase(c, zero) f = SequenceErase(b)
        y = ConcatFromSequence<axis = 1>(d) z = ConcatFromSequence<axis = 0>(b) w = SequenceAt(f, last)""",
        "y z w",
    ),
    "parts of given lengths": on_x(
        """lengths = Constant<value_ints = [1, 3]>() s = SplitToSequence<axis = -1>(x, lengths) y = SequenceAt(s, one)
        t = SplitToSequence(x, two) z = SequenceAt(t, last)""",
        "y z",
    ),
    "a branch that gives a list": on_x(
        """top = ReduceMax<keepdims = 0>(x) c = Less(top, half) s = SequenceConstruct(x)
        t, z = If(c) <then_branch = t () => (seq(float[]) a, float[] p) { a = Identity(s) p = Neg(x) },
            else_branch = e () => (seq(float[]) b, float[] q) { q = Exp(x) b = SequenceInsert(s, q) }>
        y = ConcatFromSequence<axis = 0>(t)""",
        "y z",
    ),
    "a map": on_x(
        """s = SplitToSequence(x, two) t = SequenceMap(s, half) <body = b (float[] p, float q) => (float[] r) {
            r = Mul(p, q) }> y = ConcatFromSequence<axis = 0>(t)"""
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(ulpscope, name):
    expected = in_onnxruntime(CASES[name], X)
    actual = run(ulpscope, CASES[name], X)
    for key, values in expected.items():
        # Both compute in f32, and no result takes more than 16 roundings of values below 16.
        np.testing.assert_allclose(actual[key], values, rtol=0, atol=2**-16, strict=True)
    assert checked(ulpscope, CASES[name], X, expected).verdict in ("identical", "rounding")


def test_the_order_of_nodes_counts_what_a_body_reads(ulpscope):
    model = parsed(onnx.printer.to_text(CASES["a list that a loop appends to"].graph))
    expected = in_onnxruntime(model, X)["y"]
    model.graph.node.reverse()
    np.testing.assert_allclose(run(ulpscope, model, X)["y"], expected, rtol=2**-22)


RECURRENT = parsed("""g (float[T,16,32] x, float[32,32] w, float[16,32] h0, int64 n) => (float[16,32] y) {
    y = Loop(n, , h0) <body = b (int64 i, bool c, float[16,32] s) => (bool d, float[16,32] h) {
        d = Identity(c) row = Gather(x, i) m = MatMul(s, w) a = Add(m, row) h = Tanh(a) }> }""")
SIGNAL = {"x": normal(1, 6, 16, 32), "w": normal(2, 32, 32, scale=0.15), "h0": normal(3, 16, 32), "n": np.array(6)}


def recurrent_port(precision, turns=range(6), stale_turn=None):
    """The state after each turn, under the names of its stages."""
    r = rounder(precision)
    states = [r(SIGNAL["h0"])]
    for turn in turns:
        state = states[-2 if turn == stale_turn else -1]
        states.append(r(np.tanh(r(r(state @ r(SIGNAL["w"])) + r(SIGNAL["x"][turn])))))
    return {f"h#{turn}" if turn > 1 else "h": states[turn] for turn in range(1, len(states))} | {"y": states[-1]}


@pytest.mark.parametrize("precision", ["f32", "f16", "bf16"])
def test_a_loop_is_judged_turn_by_turn(ulpscope, precision):
    def verdict(dump):
        return checked(ulpscope, RECURRENT, SIGNAL, dump, precision)

    right = recurrent_port(precision)
    assert verdict(right).verdict == "rounding"
    assert verdict({"y": right["y"]}).verdict == "rounding"
    assert verdict({"y": recurrent_port(precision, range(5))["y"]}).verdict == "differs"
    stale = verdict(recurrent_port(precision, stale_turn=3))
    assert [stage["name"] for stage in stale["stages"] if stage["verdict"] == "differs"] == ["h#4"]


def test_a_stage_in_a_loop_can_be_cut_out_for_another_runtime(ulpscope):
    dump = {"y": recurrent_port("f32", stale_turn=3)["y"]}
    ulpscope(*check_command(ulpscope, RECURRENT, SIGNAL, dump), "--precision=f32", "--reproducer=cut", status=1)
    (cut,) = (ulpscope.folder / "cut").glob("*.onnx")
    values = in_onnxruntime(onnx.load(cut), dict(np.load(ulpscope.folder / "cut/inputs.npz")))
    np.testing.assert_allclose(values["y"], recurrent_port("f32")["y"], atol=2**-16)


# Adds 1 until that changes nothing: at 2^8 in bf16, and at 2^11 in f16.
COUNTING = parsed("""g (float x) => (float y) <bool yes = {1}, float one = {1}> {
    y = Loop(, yes, x) <body = b (int64 i, bool c, float h) => (bool d, float k) {
        k = Add(h, one) d = Less(h, k) }> }""")


@pytest.mark.parametrize(("precision", "end"), [("bf16", 256), ("f16", 2048)])
def test_run_counts_the_turns_in_its_own_precision(ulpscope, precision, end):
    run(ulpscope, COUNTING, {"x": np.float32(250)}, f"--precision={precision}")
    ulpscope("convert", "results.npz", "wide.npz", "--dtype=f32")
    assert np.load(ulpscope.folder / "wide.npz")["y"] == end


def test_a_condition_near_a_tie_is_no_false_alarm_and_no_pass(ulpscope):
    model = parsed("""g (float[64] x, float limit) => (float[64] y) <bool yes = {1}, float gain = {0.7}> {
        y = Loop(, yes, x) <body = b (int64 i, bool c, float[64] h) => (bool d, float[64] k) {
            k = Mul(h, gain) top = ReduceMax<keepdims = 0>(k) d = Greater(top, limit) }> }""")
    x, r = normal(4, 64), rounder("f16")
    after = [x]
    for _ in range(4):
        after.append(r(r(after[-1]) * r(0.7)))

    def verdict(margin, turns):
        inputs = {"x": x, "limit": np.float32(x.max() * 0.7**3 * (1 + margin))}
        return checked(ulpscope, model, inputs, {"y": after[turns]}, "f16").verdict

    assert [verdict(0.1, 3), verdict(0.1, 4)] == ["rounding", "differs"]
    assert [verdict(1e-5, 3), verdict(1e-5, 4)] == ["rounding", "undecided"]
    inputs = {"x": x, "limit": np.float32(x.max() * 0.7**3 * (1 + 1e-5))}
    command = check_command(ulpscope, model, inputs, {"d#3": np.array(True), "y": after[4]})
    assert "another number of turns" in ulpscope.error(*command, "--precision=f16")


@pytest.mark.filterwarnings("ignore")
def test_a_scripted_loop_from_pytorch(ulpscope):
    torch = optional_module("torch")

    class Accumulate(torch.nn.Module):
        def forward(self, x):
            states = [x[0]]
            for row in range(1, x.size(0)):
                states.append(torch.tanh(states[-1] + x[row]))
            return torch.stack(states)

    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {0: "time"}}}
    path = ulpscope.folder / "scripted.onnx"
    torch.onnx.export(torch.jit.script(Accumulate()), (torch.ones(2, 3, 4),), path, dynamo=False, **names)
    model = onnx.load(path)
    assert {"Loop", "ConcatFromSequence"} <= {node.op_type for node in model.graph.node}
    y = Accumulate()(torch.from_numpy(X["x"])).numpy()
    assert checked(ulpscope, model, X, {"y": y}).verdict == "rounding"
    assert checked(ulpscope, model, X, {"y": np.tanh(np.cumsum(X["x"], 0))}).verdict == "differs"


def looping(operands, step="k = Neg(h)"):
    body = f"b (int64 i, bool c, float[] h) => (bool d, float[] k) {{ d = Identity(c) {step} }}"
    return on_x(f"many = Constant<value_int = 1000000000>() y = Loop({operands}) <body = {body}>")


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (looping(", yes, x"), "has not ended after 10000 turns"),
        (looping("many, yes, x"), "has not ended after 10000 turns"),
        (looping("many, , x"), "takes 1000000000 turns, and the limit is 500000"),
        (looping('"", "", x'), "neither a count nor a condition"),
        (looping("half, yes, x"), "the count must be an integer"),
        (looping("two, yes, x, x"), "its body must have 4 inputs, but has 3"),
        (looping("zero, yes, x", "k = Det(h)"), "not supported: operator Det"),
        (on_x("s = SequenceConstruct(x) y = SequenceAt(s, one)"), "position 1 is outside a sequence of 1"),
        (on_x("s = SequenceEmpty() t = SequenceErase(s) y = Neg(x)"), "outside a sequence of 0"),
        (on_x("s = SequenceEmpty() y = ConcatFromSequence<axis = 0>(s)"), "the sequence is empty"),
        (on_x("s = SequenceConstruct(x) y = Neg(s)"), "is given a sequence"),
        (on_x("y = SequenceAt(x, zero)"), "operand 0 must be a sequence"),
        (on_x("y = SequenceConstruct(x)"), "not supported: type sequence"),
        (on_x("s = SplitToSequence(x, zero) y = Neg(x)"), "must be positive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_unrolled_is_refused(ulpscope, model, words):
    assert words in refusal(ulpscope, model, X)
