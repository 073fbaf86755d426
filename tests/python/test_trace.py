"""A trace computes what its model does in PyTorch, or is refused."""

import ctypes
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
nn, functional = torch.nn, torch.nn.functional
attention = functional.scaled_dot_product_attention

torch.manual_seed(0)
X, IMAGE, LABELS = torch.randn(17, 48), torch.randn(1, 4, 9, 11), torch.randint(0, 5, (17,))


def summed_pool(x):
    return functional.avg_pool2d(x, 2, divisor_override=1)


def scattered_mean(x):
    return torch.zeros(5, 48).scatter_reduce(0, LABELS[:, None].expand(17, 48), x, "mean", include_self=False)


def behind_pytorchs_back(x):
    y = x * 2
    ctypes.memset(y.data_ptr(), 0, 4 * 48)
    return y


@pytest.mark.parametrize(("function", "x"), [(summed_pool, IMAGE), (scattered_mean, X)])
def test_rare_arguments_are_followed(function, x):
    us.assert_matches(function(x), function, x, "f32")
    assert us.check(function, function(x) / 4, x, precision="f32").verdict == "differs"


def test_a_port_that_errs_as_the_trace_does_is_not_passed():
    with pytest.raises(us.Error, match=r"traced from behind_pytorchs_back is unfaithful.*ulpscope\.diff"):
        us.check(behind_pytorchs_back, X * 2, X, precision="f32")


def test_an_unfaithful_trace_leaves_no_file(tmp_path):
    with pytest.raises(us.Error, match="unfaithful"):
        us.torch.export(behind_pytorchs_back, X, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_an_unfaithful_stage_counts_though_the_output_hides_it():
    class Step(nn.Module):
        def __init__(self, function):
            super().__init__()
            self.forward = function

    with pytest.raises(us.Error, match=r'unfaithful.*"0" is'):
        us.run(nn.Sequential(Step(behind_pytorchs_back), Step(lambda x: x[1:])), X)


def test_writes_through_views_reach_their_base():
    def function(x):
        y = x.clone()
        rows, column = y[2:9], y.T[5]
        rows.mul_(0.3)
        column += y[:, 0]
        y.diagonal().zero_()
        torch.exp(x[0], out=y[-1])
        return y, rows.sum(0), column

    us.assert_matches(function(X), function, X, "f32")


def test_branches_and_loops_on_data():
    def function(x):
        while x.abs().max() > 0.1:
            x = x.sin() * 0.7
        return x[x > 0.01] if x.sum() > -1e3 else x

    us.assert_matches(function(X), function, X, "f32")
    assert us.check(function, function(X) * 0.7, X, precision="f32").verdict == "differs"


def test_a_port_may_take_the_other_branch_only_at_a_near_tie():
    def function(x):
        return x.sin() if x.sum() > 0 else x.cos()

    tied = torch.cat([X[0], -X[0].flip(0)])
    for result in tied.sin(), tied.cos():
        us.assert_matches(result, function, tied, "f32")
    assert us.check(function, (tied + 0.1).cos(), tied + 0.1, precision="f32").verdict == "differs"


def test_a_loop_over_experts_follows_the_ports_choice_at_a_near_tie():
    class Router(nn.Module):
        def forward(self, scores):
            return scores.topk(2).indices

    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.router, self.weights = Router(), nn.Parameter(torch.randn(6, 48, 8))

        def forward(self, x, scores):
            chosen, y = self.router(scores * 0.3), x.new_zeros(len(x), 8)
            for expert in chosen.unique().tolist():
                rows = (chosen == expert).any(-1).nonzero()[:, 0]
                y.index_add_(0, rows, x[rows] @ self.weights[expert])
            return y

    def recorded(scores):
        with torch.no_grad(), us.torch.record(model) as recording:
            model(X, scores)
        return recording.stages

    model, scores = Experts(), X[:, :6].clone()
    scores[:, 5] = -9
    scores[3] = torch.tensor([3, 0, 1, 0, 0, 1 - 2**-24])
    near, far = scores.clone(), scores.clone()
    near[3, 5], far[3, 1] = 1.1, 1.1
    assert us.check(model, recorded(near), (X, scores), precision="f32").verdict == "rounding"
    assert us.check(model, recorded(far), (X, scores), precision="f32").first_difference == "router"


def test_equal_integers_may_be_sorted_stably_or_as_pytorch_does():
    def grouped(x, keys):
        return x[keys.argsort()]

    x, keys = torch.randn(300, 8), torch.randint(0, 4, (300,))
    for order in keys.argsort(), keys.argsort(stable=True):
        us.assert_matches(x[order], grouped, (x, keys), "f32")
    assert us.check(grouped, x[keys.argsort(descending=True)], (x, keys), precision="f32").verdict == "differs"


def test_sample_points_in_16_bits_are_named():
    def sample(x, grid):
        return functional.grid_sample(x, grid, align_corners=False)

    x, grid = torch.randn(1, 3, 50, 60).half(), torch.rand(1, 20, 20, 2).half() * 2 - 1
    us.assert_matches(sample(x.float(), grid.float()).half(), sample, (x, grid), "f16")
    size = torch.tensor([60, 50])
    pixels = ((grid + 1) * size - 1) / 2
    port = sample(x.float(), (pixels.float() * 2 + 1) / size - 1).half()
    assert us.check(sample, port, (x, grid), precision="f16").stages[0].causes[0].kind == "narrow_sample_points"


def test_autocast():
    layer = nn.TransformerEncoderLayer(48, 2, 64).eval()

    def mixed(x):
        with torch.autocast("cpu", torch.bfloat16):
            return layer(x)

    us.assert_matches(mixed(X), mixed, X, "bf16")


def test_complex_numbers():
    def rotary(x, angles):
        turned = torch.view_as_complex(x.unflatten(-1, (-1, 2))) * torch.polar(torch.ones_like(angles), angles)
        return torch.fft.ifft(turned.conj()), turned.abs()

    inputs = X, X[:, :24] * 3
    us.assert_matches(rotary(*inputs), rotary, inputs, "f32")
    assert us.check(rotary, rotary(X, -inputs[1]), inputs, precision="f32").verdict == "differs"


def test_grouped_and_scaled_products():
    def grouped(x, weights, ends):
        return torch._grouped_mm(x, weights.mT, ends)

    def scaled(a, b, scale):
        return torch._scaled_mm(a, b.T, scale, scale, out_dtype=torch.float32)

    inputs = X.bfloat16(), torch.randn(3, 16, 48).bfloat16(), torch.tensor([5, 5, 17], dtype=torch.int32)
    us.assert_matches(grouped(*inputs), grouped, inputs, "bf16")
    assert not us.check(grouped, grouped(*inputs[:2], inputs[2].clamp(min=6)), inputs, precision="bf16")
    inputs = X[:16].to(torch.float8_e4m3fn), X[1:].to(torch.float8_e4m3fn), torch.tensor(0.3)
    us.assert_matches(scaled(*inputs), scaled, inputs, "f32")


def test_a_custom_operator_is_followed_if_it_is_written_in_pytorchs():
    @torch.library.custom_op("trace_test::plain", mutates_args=())
    def plain(x: torch.Tensor) -> torch.Tensor:
        return x.tanh() * 3

    @torch.library.custom_op("trace_test::opaque", mutates_args=())
    def opaque(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(np.tanh(x.numpy()))

    us.assert_matches(X.tanh() * 3, plain, X, "f32")
    with pytest.raises(us.Error, match=r"cannot follow: trace_test\.opaque.*simpler operators"):
        us.run(lambda x: opaque(x) + 1, X)


def test_values_that_pass_through_numpy_are_refused():
    with pytest.raises(us.Error, match=r"went through NumPy.*test_trace\.py"):
        us.run(lambda x: torch.from_numpy(np.tanh(x.numpy())) + x, X)


def test_threads_may_share_a_module():
    model = nn.Sequential(nn.Linear(48, 8), nn.Softmax(-1))
    ports = [model(X) * gain for gain in (1, 1.01) * 4]
    with ThreadPoolExecutor(4) as pool:
        verdicts = list(pool.map(lambda port: us.check(model, port, X, precision="f32").verdict, ports))
    assert verdicts == ["rounding", "differs"] * 4


def test_pytorchs_own_overflow_is_not_held_against_the_trace():
    def norm(x):
        return x * (x * x).mean(-1, keepdim=True).rsqrt()

    x = (X * 300).half()
    assert not norm(x).any()
    us.assert_matches(norm(x.double()).half(), norm, x, "f16")


def test_pytorchs_order_of_equal_values_is_not_held_against_the_trace():
    x = X.round()
    values, indices = x.sort(stable=True)
    port = values, indices, indices[:, :9]
    us.assert_matches(port, lambda x: (*x.sort(), x.topk(9, largest=False).indices), x, "f32")


def test_the_run_in_pytorch_changes_neither_the_model_nor_its_inputs():
    class Stateful(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(48))

        def forward(self, x):
            self.total += x.mul_(2).sum(0)
            return x + self.total

    model, x = Stateful(), X.clone()
    total = model.total
    us.assert_matches(Stateful()(X.clone()), model, x, "f32")
    assert model.total is total
    assert (total == 1).all()
    assert torch.equal(x, X)


def test_an_encoder_is_traced_as_it_runs_with_gradients():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(11, 1, 16, batch_first=True), 1, None, False).eval()
    encoder.use_nested_tensor = True
    inputs = {"src": IMAGE[0], "src_key_padding_mask": torch.arange(9) >= torch.tensor([[9], [5], [2], [7]])}
    us.assert_matches(encoder(**inputs), encoder, inputs, "f32")
    assert torch.backends.mha.get_fastpath_enabled()


def test_f64_keeps_the_digits_of_constants():
    def function(x):
        scaled = (functional.leaky_relu(x, 0.1) * 0.3 + 1 / 3).clamp(max=0.7)
        return functional.layer_norm(scaled, (48,)), x.masked_fill(x < 0, 1e-60), attention(x, x, x, scale=0.1)

    us.assert_matches(function(X.double()), function, X.double(), "f64")
    us.assert_matches(functional.selu(X.double()), functional.selu, X.double(), "f64")


def test_resizing_with_aligned_corners_and_logaddexp():
    def function(x):
        resized = functional.interpolate(x, scale_factor=0.5, mode="bilinear", align_corners=True)
        return resized, torch.logaddexp(x * 400, x * 399)

    us.assert_matches(function(IMAGE), function, IMAGE, "f32")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_query_that_sees_no_key_gives_zeros(dtype):
    def attend(q, mask, bias):
        return attention(q, q, q, mask), attention(q, q, q, bias)

    mask = torch.ones(9, 9, dtype=torch.bool).tril() & (torch.arange(9) >= 2)
    inputs = IMAGE.to(dtype), mask, mask.to(dtype).log()
    port = attend(*inputs)
    us.assert_matches(port, attend, inputs, dtype)
    port[0][:, :, 0] = inputs[0].mean(2)
    assert us.check(attend, port, inputs, precision=dtype).verdict == "differs"


@pytest.mark.parametrize(
    ("queries", "keys", "mask", "options"),
    [
        ((), (), (5, 7), {}),
        ((2,), (2,), None, {"is_causal": True}),
        ((2,), (), (2, 1, 7), {"scale": 0.3}),
        ((2, 1), (1, 3), (5, 7), {}),
        ((2, 3, 4), (2, 1, 4), (3, 1, 5, 7), {}),
        ((2, 3, 4), (2, 3, 2), None, {"enable_gqa": True}),
        ((2, 2), (2, 2), None, {"enable_gqa": True}),
    ],
)
def test_attention_takes_any_axes_that_broadcast(queries, keys, mask, options):
    def attend(q, k, v, mask):
        return attention(q, k, v, mask, **options)

    torch.manual_seed(0)
    inputs = torch.randn(*queries, 5, 8), torch.randn(*keys, 7, 8), torch.randn(*keys, 7, 6)
    inputs += (mask and torch.rand(mask) > 0.7,)
    us.assert_matches(attend(*inputs), attend, inputs, "f32")


def test_cross_entropy():
    def losses(x, labels):
        return (
            functional.cross_entropy(x, labels),
            functional.cross_entropy(x, labels, x[0].abs(), ignore_index=2, label_smoothing=0.1),
            functional.cross_entropy(x, x.flip(0).softmax(-1), reduction="none"),
            functional.cross_entropy(x.T[None], labels[None], reduction="none"),
            functional.nll_loss(x, labels, reduction="sum"),
        )

    us.assert_matches(losses(X, LABELS), losses, (X, LABELS), "f32")


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32, torch.int64], ids=str)
def test_shifts(dtype):
    def shifts(x, counts):
        return (
            (x >> 4) & 15,
            x << 3,
            x >> counts,
            x << counts,
            torch.bitwise_left_shift(1, counts),
            x.clone().__irshift__(2),
        )

    limits = torch.iinfo(dtype)
    x = torch.tensor([limits.min, limits.min // 3, 0, 1, 77, limits.max], dtype=dtype)[:, None]
    counts = torch.arange(limits.bits + 2, dtype=dtype)
    us.assert_close(list(us.run(shifts, (x, counts)).values()), list(shifts(x, counts)))


def test_a_missing_operator_is_named_as_pytorch_names_it():
    with pytest.raises(us.Error, match=r"cannot follow: aten\.\w*det at test_trace\.py.*ulpscope\.diff") as raised:
        us.run(lambda x: torch.linalg.det(x), X[:4, :4])
    assert "onnx" not in str(raised.value)


def test_a_function_that_draws_random_numbers_is_told_to_take_them_as_an_argument():
    with pytest.raises(us.Error, match=r"^lambda draws random numbers.*as an argument"):
        us.run(lambda x: x + torch.randn_like(x), X)


def test_a_spectrogram_is_told_from_one_with_a_symmetric_window():
    windows = {periodic: torch.hann_window(400, periodic) for periodic in (True, False)}

    def power(audio, periodic=True):
        spectrum = torch.stft(audio, 400, 160, window=windows[periodic], return_complex=True)
        return torch.view_as_real(spectrum).square().sum(-1)

    audio = torch.randn(2, 4000)
    us.assert_matches(power(audio), power, audio, "f32")
    assert us.check(power, power(audio, periodic=False), audio, precision="f32").verdict == "differs"


def test_fourier_transforms_folding_and_grids():
    def function(x, image):
        filtered = torch.fft.irfft(torch.fft.rfft(x) * x[:, :25])
        grid = functional.affine_grid(x[None, :2, :3], list(image.shape), align_corners=False)
        return filtered, functional.fold(x[None, :4, :12], (4, 5), 2), grid, x[:5, :5] + torch.eye(5)

    us.assert_matches(function(X, IMAGE), function, (X, IMAGE), "f32")


@pytest.mark.parametrize("module", [nn.Dropout(), nn.TransformerEncoderLayer(48, 2, 8).self_attn])
def test_training_mode_is_mentioned_where_it_matters(module):
    inputs = (X,) * (3 if isinstance(module, nn.MultiheadAttention) else 1)
    with pytest.warns(us.Note, match="is in training mode"):
        us.run(module, inputs)
    with warnings.catch_warnings(action="error", category=us.Note):
        us.run(module.eval(), inputs)


def test_training_mode_is_not_mentioned_where_it_changes_nothing():
    with warnings.catch_warnings(action="error", category=us.Note):
        us.run(nn.Sequential(nn.LayerNorm(48), nn.Dropout(0.0)), X)


def test_a_function_with_a_dropout_is_told_how_to_turn_it_off():
    with pytest.raises(us.Error, match=r"^lambda draws random numbers.*pass training=False"):
        us.run(lambda x: functional.dropout(x), X)


def test_a_batch_norm_is_judged_in_its_own_mode():
    norm = nn.BatchNorm1d(48)
    by_batch, by_running = (
        functional.batch_norm(X, torch.zeros(48), torch.ones(48), training=mode) for mode in (True, False)
    )
    us.assert_matches(by_batch, norm, X, "f32")
    with pytest.warns(us.Note, match="batch norm in training mode"):
        assert not us.check(norm, by_running, X, precision="f32")
    assert not norm.running_mean.any()
    assert norm.num_batches_tracked == 0
    us.assert_matches(by_running, norm.eval(), X, "f32")


@pytest.mark.parametrize("fill", [-1e4, -1e9, 1e9])
@pytest.mark.parametrize("kept", [1, 47])
def test_large_values_do_not_hide_an_unfaithful_trace(fill, kept):
    def masked(x):
        return behind_pytorchs_back(x).masked_fill(torch.arange(48) >= kept, fill)

    with pytest.raises(us.Error, match="unfaithful"):
        us.run(masked, X)


def test_a_model_may_be_the_first_to_import_the_compiler():
    program = """import torch, ulpscope
x = torch.linspace(0, 1, 64)
model = lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
assert ulpscope.check(model, x.sin(), x, precision="f32").passed"""
    subprocess.run([sys.executable, "-c", program], check=True)
