import ml_dtypes
import numpy as np
import pytest
from support.diffing import diff, diff_stage, gaussian, kinds, save
from support.harness import optional_module


def noisy(values, size, seed=1):
    return (values + size * gaussian(*values.shape, seed=seed)).astype(np.float32)


def softmax(logits):
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("shape", [(), (7,), (5, 1031), (700, 3), (2, 300_001)])
def test_statistics_are_those_of_numpy(ulpscope, shape):
    reference = gaussian(*shape)
    port = noisy(reference, 0.01)
    stage = diff_stage(ulpscope, reference, port)
    r, p = reference.astype(np.float64), port.astype(np.float64)
    error = np.abs(p - r)
    rms = np.sqrt(np.mean(error**2))
    expected = {
        "max_error": error.max(),
        "mean_error": error.mean(),
        "relative_rms": rms / np.sqrt(np.mean(r**2)),
        "cosine": np.sum(r * p) / np.sqrt(np.sum(r * r) * np.sum(p * p)),
        "psnr": 20 * np.log10(np.abs(r).max() / rms),
    }
    assert {key: stage[key] for key in expected} == pytest.approx(expected, rel=1e-11)
    worst = np.unravel_index(error.argmax(), shape)
    assert stage["worst"] == {"index": list(worst), "reference": r[worst], "port": p[worst]}


def test_the_report_does_not_depend_on_the_threads(ulpscope):
    reference = gaussian(1500, 1000)
    port = noisy(reference, 1e-7)
    port[700:] += 1
    assert diff(ulpscope, reference, port, "--threads", 1) == diff(ulpscope, reference, port, "--threads", 5)


RULES = [[], ["--exact"], ["--atol", "1e30"], ["--ulp", "1000000000000"], ["--logits"], ["--baseline", "reference.npy"]]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_non_finite_value_on_either_side_differs_under_every_rule(ulpscope, rule, value):
    clean = gaussian(4, 9)
    broken = clean.copy()
    broken[2, 3] = value
    for sides in ((clean, broken), (broken, clean)):
        stage = diff_stage(ulpscope, *sides, *rule)
        assert (stage["verdict"], stage["max_error"], stage["cosine"]) == ("differs", str(value), "nan")
        assert stage["worst"]["index"] == [2, 3]


def test_nans_on_both_sides_are_counted_and_prove_nothing(ulpscope):
    some = np.array([1.5, np.nan, -np.inf], np.float32)
    stage = diff_stage(ulpscope, some, some)
    assert (stage["verdict"], stage["nan_in_both"]) == ("identical", 1)
    for nothing in (np.full(4, np.nan), np.zeros((0, 3))):
        assert diff(ulpscope, nothing, nothing)["verdict"] == "undecided"
        assert diff(ulpscope, nothing, nothing, "--rtol", 1)["verdict"] == "undecided"
        assert diff(ulpscope, nothing, nothing, "--exact")["verdict"] == "identical"


def test_exact_compares_values_whatever_their_storage(ulpscope):
    values = gaussian(50).astype(np.float16)
    assert diff(ulpscope, values, values.astype(np.float64), "--exact")["verdict"] == "identical"
    assert diff(ulpscope, values, np.nextafter(values.astype(np.float64), 9), "--exact")["verdict"] == "differs"


@pytest.mark.parametrize("rule", [[], ["--exact"], ["--atol", "0.5"], ["--ulp", "0"]])
def test_integers_that_f64_cannot_tell_apart_differ(ulpscope, rule):
    stage = diff_stage(ulpscope, np.array([5, 2**60]), np.array([5, 2**60 + 1]), *rule)
    assert (stage["verdict"], stage["max_error"]) == ("differs", 1)


def test_rtol_and_atol_are_those_of_pytorch(ulpscope):
    torch = optional_module("torch")
    reference = gaussian(40, 50).astype(np.float64)
    port = reference + gaussian(40, 50, seed=1) / 10
    for rtol, atol in ((0.2, 0.01), (0, 0.2), (0.5, 0), (0.3, 0.4)):
        outside = int((~torch.isclose(torch.from_numpy(port), torch.from_numpy(reference), rtol, atol)).sum())
        stage = diff_stage(ulpscope, reference, port, "--rtol", rtol, "--atol", atol)
        assert (stage["outside_tolerance"], stage["verdict"]) == (outside, "differs" if outside else "within_tolerance")
    assert diff(ulpscope, np.array([2.0]), np.array([3.0]), "--rtol", 0.5)["verdict"] == "within_tolerance"
    assert diff(ulpscope, np.array([2.0]), np.nextafter([3.0], 4), "--rtol", 0.5)["verdict"] == "differs"


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_ulps_are_steps_between_codes(ulpscope, dtype):
    size = np.dtype(dtype).itemsize
    exact = np.append(
        gaussian(3000).astype(np.float64), np.linspace(-9, 9, 99) * ml_dtypes.finfo(dtype).smallest_subnormal
    )
    codes = exact.astype(dtype).view(f"u{size}")
    sign = 1 << (8 * size - 1)
    positions = [-(int(code) - sign) if int(code) >= sign else int(code) for code in codes]
    moves = np.random.default_rng(1).choice([0, 0, 1, -1, 3], len(codes)).tolist()
    moved = [position + move for position, move in zip(positions, moves, strict=True)]
    port = np.array([sign - p if p < 0 else p for p in moved], f"u{size}").view(dtype)
    port = port if size == 8 else port.astype(np.float32)

    stage = diff_stage(ulpscope, exact, port, "--ulp", 3)
    assert (stage["verdict"], stage["max_steps"]) == ("within_tolerance", 3)
    assert stage["share_identical"] == pytest.approx(np.mean(np.equal(moves, 0)))
    assert stage["share_within_one_step"] == pytest.approx(np.mean(np.abs(moves) <= 1))
    assert diff(ulpscope, exact, port, "--ulp", 2)["verdict"] == "differs"


def test_probabilities_are_scored_by_row(ulpscope):
    logits = gaussian(30, 40).astype(np.float64)
    logits[np.arange(30), np.arange(30)] = 6
    other = logits + gaussian(30, 40, seed=1) / 50
    p, q = softmax(logits), softmax(other)
    overlap = np.mean([len(set(a[-5:]) & set(b[-5:])) / 5 for a, b in zip(p.argsort(), q.argsort(), strict=True)])
    for stage in (diff_stage(ulpscope, p, q, "--probabilities"), diff_stage(ulpscope, logits, other + 7, "--logits")):
        assert (stage["verdict"], stage["argmax_agreement"]) == ("within_tolerance", 1)
        assert stage["max_probability_error"] == pytest.approx(np.abs(p - q).max())
        assert stage["mean_kl"] == pytest.approx(np.sum(p * np.log(p / q), -1).mean())
        assert stage["top_k_overlap"] == pytest.approx(overlap)
    assert diff(ulpscope, p, q, "--probabilities", "--max-probability-error", 1e-4)["verdict"] == "differs"


def test_a_changed_winner_is_told_from_a_near_tie(ulpscope):
    def outcome(reference, port):
        stage = diff_stage(ulpscope, np.array(reference), np.array(port), "--probabilities")
        return stage["verdict"], kinds(stage)[:1]

    assert outcome([0.451, 0.449, 0.1], [0.449, 0.451, 0.1]) == ("undecided", ["near_tie"])
    assert outcome([0.451, 0.449, 0.1], [0.3, 0.6, 0.1]) == ("differs", ["near_tie"])
    assert outcome([0.6, 0.3, 0.1], [0.3, 0.6, 0.1]) == ("differs", ["argmax"])
    assert outcome([0.5, 0.5], [0.499, 0.501]) == ("within_tolerance", [])
    assert outcome([0.9, np.nan], [0.9, np.nan]) == ("differs", [])


def test_logits_given_as_probabilities_are_refused(ulpscope):
    name = save(ulpscope, "logits", gaussian(3, 9))
    assert "--logits" in ulpscope.error("diff", name, name, "--probabilities")


def test_a_baseline_sets_each_stage_its_own_allowance(ulpscope):
    reference = {"early": gaussian(64, 64), "late": gaussian(64, 64, seed=5)}
    baseline = save(
        ulpscope, "baseline", {"early": noisy(reference["early"], 1e-3), "late": noisy(reference["late"], 0.03)}
    )
    port = {name: noisy(values, 0.04, seed=2) for name, values in reference.items()}
    report = diff(ulpscope, reference, port, "--baseline", baseline)
    assert [stage["verdict"] for stage in report["stages"]] == ["differs", "rounding"]
    assert report["first_difference"] == "early"


def test_a_baseline_excuses_neither_a_gain_nor_its_own_garbage(ulpscope):
    reference = gaussian(64, 64)
    baseline = save(ulpscope, "baseline", noisy(reference, 0.01))
    assert kinds(diff_stage(ulpscope, reference, noisy(reference * 1.015, 0.005), "--baseline", baseline)) == ["gain"]
    save(ulpscope, "baseline", gaussian(64, 64, seed=4))
    assert diff(ulpscope, reference, noisy(reference, 0.1), "--baseline", baseline)["verdict"] == "undecided"


def test_saved_limits_pass_a_like_run_and_fail_a_worse_one(ulpscope):
    reference = {'a "b"\n': gaussian(500), "c": gaussian(500, seed=5)}

    def port(size, seed):
        return {name: noisy(values, size, seed) for name, values in reference.items()}

    assert diff(ulpscope, reference, port(1e-3, 1), "--save-limits", "limits.toml")["verdict"] == "undecided"
    assert diff(ulpscope, reference, port(1e-3, 2), "--limits", "limits.toml")["verdict"] == "within_tolerance"
    assert diff(ulpscope, reference, port(3e-3, 2), "--limits", "limits.toml")["verdict"] == "differs"


def test_a_stage_that_differs_is_given_no_limit(ulpscope):
    reference = gaussian(500)
    diff(ulpscope, reference, reference * 2, "--save-limits", "limits.toml")
    assert diff(ulpscope, reference, reference * 2, "--limits", "limits.toml")["verdict"] == "undecided"


def test_a_name_beats_a_glob_in_a_file_of_limits(ulpscope):
    stages = '[[stage]]\nname = "*"\nmax_error = 1\n[[stage]]\nname = "b"\nrelative_rms = 1e-4\n'
    (ulpscope.folder / "limits.toml").write_text(f"version = 1\n{stages}")
    values = gaussian(99)
    report = diff(ulpscope, dict.fromkeys("ab", values), dict.fromkeys("ab", values + 0.1), "--limits", "limits.toml")
    assert [stage["verdict"] for stage in report["stages"]] == ["within_tolerance", "differs"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version = 2", "reads version 1"),
        ('version = 1\n[[stage]]\nname = "a"', "needs max_error or relative_rms"),
        ('version = 1\n[[stage]]\nname = "a"\nmax_eror = 1', "line 4"),
        ('version = 1\n[[stage]]\nname = "a"\nmax_error = nan', "finite"),
    ],
)
def test_a_bad_file_of_limits_is_refused(ulpscope, text, words):
    (ulpscope.folder / "limits.toml").write_text(text)
    name = save(ulpscope, "a", gaussian(3))
    assert words in ulpscope.error("diff", name, name, "--limits", "limits.toml")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--exact", "--ulp", "1"], "two rules"),
        (["--rtol=-1"], "negative"),
        (["--ulp", "0.5"], "whole number"),
        (["--max-probability-error", "0.1"], "needs --probabilities"),
    ],
)
def test_a_bad_rule_is_refused(ulpscope, options, words):
    name = save(ulpscope, "a", gaussian(3))
    assert words in ulpscope.error("diff", name, name, *options)
