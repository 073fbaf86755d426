"""The result of a random operator comes from the port's dump or from the inputs."""

import numpy as np
import pytest
from support.checking import normal, rounder
from support.onnx_models import onnx, refusal, run
from support.onnx_text import check_command, checked, in_onnxruntime, parsed

SAMPLING = parsed("""g (float[N,64] mean, float[N,64] spread) => (float[N,64] y) {
    noise = RandomNormalLike(mean) s = Exp(spread) scaled = Mul(noise, s) y = Add(mean, scaled) }""")
INPUTS = {"mean": normal(0, 48, 64), "spread": normal(1, 48, 64, scale=0.3)}
NOISE = normal(2, 48, 64)


def port(noise, precision="f32", gain=1.0):
    r = rounder(precision)
    return r(r(INPUTS["mean"]) + r(r(noise) * r(np.exp(gain * r(INPUTS["spread"])))))


@pytest.mark.parametrize("precision", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("source", ["dump", "inputs"])
def test_a_port_is_judged_on_its_own_draws(ulpscope, precision, source):
    inputs = INPUTS | ({"noise": NOISE} if source == "inputs" else {})
    drawn = {"noise": rounder(precision)(NOISE)} if source == "dump" else {}
    for gain, verdict in (1, "rounding"), (0.5, "differs"):
        report = checked(ulpscope, SAMPLING, inputs, drawn | {"y": port(NOISE, precision, gain)}, precision)
        assert report.verdict == verdict
        assert any('random numbers of "noise"' in guess for guess in report["guesses"]) == (source == "dump")


@pytest.mark.parametrize("options", [[], ["--allow-missing", "--only=s"], ["--atol=100"]])
def test_without_the_draws_nothing_passes(ulpscope, options):
    dump = {"s": np.exp(INPUTS["spread"]), "y": INPUTS["mean"]}
    message = ulpscope.error(*check_command(ulpscope, SAMPLING, INPUTS, dump), *options)
    assert 'draws "noise" at random' in message
    assert "the port's dump" in message
    assert "--input NAME=FILE" in message


def test_run_takes_them_as_an_input(ulpscope):
    assert 'draws "noise" at random' in refusal(ulpscope, SAMPLING, INPUTS)
    assert "noise is random (RandomNormalLike)" in ulpscope("inspect", "model.onnx").stdout
    assert "cannot become [48, 64]" in refusal(ulpscope, SAMPLING, INPUTS | {"noise": NOISE.ravel()[1:]})
    assert "[64, 48]" in refusal(ulpscope, SAMPLING, INPUTS | {"noise": NOISE.T})
    NOISE.tofile(ulpscope.folder / "noise.bin")
    y = run(ulpscope, SAMPLING, INPUTS, "--input=noise=noise.bin")["y"]
    np.testing.assert_allclose(y, port(NOISE), rtol=0, atol=2**-19)
    assert (run(ulpscope, SAMPLING, INPUTS | {"noise": np.float32(0)})["y"] == INPUTS["mean"]).all()


@pytest.mark.parametrize("noise", [0 * NOISE, 2 * NOISE, np.random.default_rng(0).random((48, 64), np.float32)])
def test_draws_from_another_distribution_withhold_the_pass_unless_they_are_given(ulpscope, noise):
    dump = {"noise": noise, "y": port(noise)}
    assert checked(ulpscope, SAMPLING, INPUTS, dump).verdict == "undecided"
    assert checked(ulpscope, SAMPLING, INPUTS | {"noise": noise}, dump).verdict in ("identical", "rounding")


@pytest.mark.parametrize("source", ["dump", "inputs"])
def test_a_reproducer_draws_nothing(ulpscope, source):
    given, dumped = ({"noise": NOISE} if source == place else {} for place in ("inputs", "dump"))
    command = check_command(ulpscope, SAMPLING, INPUTS | given, dumped | {"y": port(NOISE, gain=0.5)})
    ulpscope(*command, "--precision=f32", "--reproducer=cut", status=1)
    (cut,) = (ulpscope.folder / "cut").glob("*.onnx")
    values = in_onnxruntime(onnx.load(cut), dict(np.load(ulpscope.folder / "cut/inputs.npz")))
    np.testing.assert_allclose(values["y"], port(NOISE), rtol=0, atol=2**-19)


def test_draws_of_another_shape_differ(ulpscope):
    report = checked(ulpscope, SAMPLING, INPUTS, {"noise": NOISE[:1], "y": port(NOISE[:1])})
    assert report.stage("noise")["verdict"] == "differs"


@pytest.mark.parametrize(
    "draw",
    [
        "RandomNormal<shape = [48, 64], mean = 3.0, scale = 0.5>()",
        "RandomUniform<shape = [48, 64], low = -2.0, high = 5.0>()",
        "RandomUniformLike(mean)",
    ],
)
def test_the_draws_of_onnxruntime_pass(ulpscope, draw):
    model = parsed(f"g (float[48,64] mean) => (float[48,64] y) {{ noise = {draw} y = Mul(mean, noise) }}")
    inputs = {"mean": INPUTS["mean"]}
    dump = in_onnxruntime(model, inputs, "noise")
    assert checked(ulpscope, model, inputs, dump).verdict == "rounding"
    assert checked(ulpscope, model, inputs, {name: 2 * x for name, x in dump.items()}).verdict == "undecided"


@pytest.mark.parametrize(("kind", "draw"), [("float", "Bernoulli(p)"), ("int32", "Multinomial<sample_size = 3>(p)")])
def test_a_sample_does_not_vouch_for_its_probabilities(ulpscope, kind, draw):
    model = parsed(f"g (float[48,64] mean) => ({kind}[48,N] y) {{ p = Sigmoid(mean) y = {draw} }}")
    inputs = {"mean": INPUTS["mean"]}
    dump = in_onnxruntime(model, inputs, "p")
    assert checked(ulpscope, model, inputs, {"y": dump["y"]}).verdict == "undecided"
    assert checked(ulpscope, model, inputs, dump).verdict == "rounding"
    assert checked(ulpscope, model, inputs, dump | {"p": 1 - dump["p"]}).verdict == "differs"


@pytest.mark.parametrize("mistake", [None, "constant", "greedy", "uniform", "outside"])
@pytest.mark.parametrize("operator", ["Bernoulli", "Multinomial"])
def test_samples_must_follow_their_probabilities(ulpscope, operator, mistake):
    random = np.random.default_rng(0)
    if operator == "Bernoulli":
        p = random.random((2000, 1), np.float32)
        chances = np.hstack([1 - p, p])
    else:
        p = normal(0, 2000, 10)
        chances = np.exp(p) / np.exp(p).sum(1, keepdims=True)
    classes = chances.shape[1]
    y = {
        None: (random.random((2000, 1)) > chances.cumsum(1)[:, :-1]).sum(1),
        "constant": np.zeros(2000),
        "greedy": chances.argmax(1),
        "uniform": random.integers(classes, size=2000),
        "outside": np.full(2000, classes),
    }[mistake].reshape(-1, 1)
    model = parsed(f"g (float[2000,N] p) => (int32[2000,1] y) {{ y = {operator}<dtype = 6>(p) }}")
    verdict = checked(ulpscope, model, {"p": p}, {"y": y.astype(np.int32)}).verdict
    assert verdict == ("undecided" if mistake else "identical")


def test_one_draw_of_a_masked_class_withholds_the_pass(ulpscope):
    logits = np.where(np.arange(10) % 2, -np.inf, 0).astype(np.float32)[None]
    y = 2 * np.random.default_rng(0).integers(5, size=(1, 500), dtype=np.int32)
    model = parsed("g (float[1,10] p) => (int32[1,500] y) { y = Multinomial<sample_size = 500>(p) }")
    assert checked(ulpscope, model, {"p": logits}, {"y": y}).verdict == "identical"
    y[0, 77] = 3
    assert checked(ulpscope, model, {"p": logits}, {"y": y}).verdict == "undecided"


@pytest.mark.parametrize(("rate", "verdict"), [(0.01, "identical"), (0.02, "undecided"), (0.99, "identical")])
def test_rare_ones_are_held_to_their_rate_and_the_inverse_reading_is_shown(ulpscope, rate, verdict):
    y = (np.random.default_rng(0).random(100_000) < rate).astype(np.float32)
    model = parsed("g (float[N] p) => (float[N] y) { y = Bernoulli(p) }")
    report = checked(ulpscope, model, {"p": np.full(y.shape, 0.01, np.float32)}, {"y": y})
    assert report.verdict == verdict
    assert any("1 - p" in guess for guess in report["guesses"]) == (rate == 0.99)


def test_each_turn_of_a_loop_has_its_own_draws_and_a_branch_that_is_not_taken_none(ulpscope):
    model = parsed("""g (float[48,64] mean) => (float[] y) <int64 two = {2}, bool yes = {1}> {
        y = Loop(two, yes, mean) <body = b (int64 i, bool c, float[] h) => (bool d, float[] k) { d = Identity(c)
            k = If(c) <then_branch = t () => (float[] a) { noise = RandomNormalLike(h) a = Add(h, noise) },
                else_branch = e () => (float[] unused) { unused = RandomUniformLike(h) }> }> }""")
    inputs = {"mean": INPUTS["mean"], "noise": NOISE}
    assert 'draws "noise#2" at random' in refusal(ulpscope, model, inputs)
    np.save(ulpscope.folder / "second.npy", NOISE[::-1])
    assert (
        run(ulpscope, model, inputs, "--input=noise#2=second.npy")["y"] == INPUTS["mean"] + NOISE + NOISE[::-1]
    ).all()
