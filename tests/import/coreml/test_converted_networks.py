"""Small networks of the kinds that people convert, through all of coremltools' passes, against PyTorch in f64."""

import copy
import warnings

import numpy as np
import pytest
from support.coreml_packages import convert, ct, run_package
from support.harness import optional_module

torch = optional_module("torch")
nn, F = torch.nn, torch.nn.functional


class Decoder(nn.Module):
    """A layer of a language model: RMS norm, rotary embedding, grouped causal attention and a gated MLP."""

    def __init__(self):
        super().__init__()
        self.embedding, self.qkv, self.mlp = nn.Embedding(50, 32), nn.Linear(32, 64), nn.Linear(32, 64)
        self.register_buffer("rates", 100 ** -torch.arange(0, 1, 0.25))

    def forward(self, ids):
        x = self.embedding(ids)
        normal = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-4)
        q, k, v = self.qkv(normal).view(1, -1, 8, 8).transpose(1, 2).split([4, 2, 2], 1)
        angles = (torch.arange(ids.shape[1]).to(x.dtype)[:, None] * self.rates).repeat(1, 2)
        q, k = (a * angles.cos() + torch.cat([-a[..., 4:], a[..., :4]], -1) * angles.sin() for a in (q, k))
        k, v = (a[:, :, None].expand(-1, -1, 2, -1, -1).reshape(1, 4, -1, 8) for a in (k, v))
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        gate, up = self.mlp(x).chunk(2, -1)
        return (F.silu(gate) * up)[:, -1] @ self.embedding.weight.T


class Encoder(nn.Module):
    """A sentence embedding, with a mask that conversion makes infinite."""

    def __init__(self):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(50, 16), nn.LayerNorm(16)
        self.qkv, self.mlp = nn.Linear(16, 48), nn.Linear(16, 16)

    def forward(self, ids):
        is_kept = ids > 9
        x = self.norm(self.embedding(ids))
        q, k, v = self.qkv(x).chunk(3, -1)
        scores = torch.einsum("bqd,bkd->bqk", q, k).masked_fill(~is_kept[:, None], torch.finfo(torch.float32).min)
        x = x + F.gelu(self.mlp((scores / 4).softmax(-1) @ v))
        weights = is_kept[..., None].to(x.dtype)
        return F.normalize((x * weights).sum(1) / weights.sum(1).clamp(min=1))


class Segmenter(nn.Module):
    """An inverted residual with squeeze and excitation, inside a U-Net."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.ReflectionPad2d(1), nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Hardswish())
        self.down = nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.Conv2d(8, 8, 3, 1, 2, 2, 8), nn.GroupNorm(2, 8), nn.ReLU6())
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.up = nn.Sequential(nn.ConvTranspose2d(8, 8, 3, 2, 1, 1), nn.InstanceNorm2d(8), nn.PReLU(8))
        self.head = nn.Sequential(nn.Conv2d(24, 12, 1), nn.PixelShuffle(2), nn.Mish(), nn.LogSoftmax(1))

    def forward(self, image):
        fine = self.stem(image)
        coarse = self.down(fine)
        coarse = coarse * self.gate(coarse)
        return self.head(torch.cat([fine, self.up(coarse), F.interpolate(coarse, None, 2, "bilinear")], 1))


class Listener(nn.Module):
    """A spectrogram and recurrent layers. The GRU becomes a loop."""

    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(16))
        self.front = nn.Sequential(nn.Conv1d(9, 12, 3, padding="same"), nn.GLU(1), nn.ELU())
        self.lstm, self.gru = nn.LSTM(6, 5, 2, bidirectional=True), nn.GRU(10, 7)

    def forward(self, audio):
        spectrum = torch.stft(audio, 16, 8, window=self.window, center=False, return_complex=True).abs()
        return self.gru(self.lstm(self.front((spectrum + 0.5).log10()).permute(2, 0, 1))[0])[0]


class Recurrent(nn.Module):
    """Over a flexible sequence, the GRU's loop has a length that only the input tells."""

    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(8, 7, batch_first=True)
        self.register_buffer("start", torch.randn(1, 1, 7))

    def forward(self, audio):
        return self.gru(audio.view(1, -1, 8), self.start)[0]


def example(network, length):
    if network in (Decoder, Encoder):
        return torch.randint(50, (1, length), dtype=torch.int32)
    return torch.randn((1, 3, length, 8) if network is Segmenter else (1, 8 * length))


@pytest.mark.parametrize(
    ("network", "ios", "precision", "free_axis"),
    [
        (Decoder, 18, np.float16, 1),
        (Decoder, 16, np.float32, None),
        (Encoder, 17, np.float16, 1),
        (Segmenter, 15, np.float32, None),
        (Segmenter, 17, np.float16, 2),
        (Listener, 17, np.float32, None),
        (Recurrent, 16, np.float16, 1),
    ],
)
@torch.no_grad()
def test_a_converted_network_agrees_with_its_source(ulpscope, network, ios, precision, free_axis):
    torch.manual_seed(0)
    model, x = network().eval(), example(network, 6)
    shape = [ct.RangeDim(2, 99, n) if axis == free_axis else n for axis, n in enumerate(x.shape)]
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(model, x, check_trace=False)
    convert(
        traced,
        ulpscope.folder / "net.mlpackage",
        getattr(ct.target, f"iOS{ios}"),
        inputs=[ct.TensorType("x", shape, x.numpy().dtype.type)],
        outputs=[ct.TensorType("y")],
        compute_precision=ct.precision.FLOAT16 if precision == np.float16 else ct.precision.FLOAT32,
    )
    x = x if free_axis is None else example(network, 10)
    expected = copy.deepcopy(model).double()(x.double() if x.is_floating_point() else x).numpy()
    for profile in ("f64", "declared"):
        y = run_package(ulpscope, "net.mlpackage", {"x": x.numpy()}, "--precision", profile)["y"]
        assert y.shape == expected.shape
        # One rounding of the largest value for each of up to 32 layers. A wrong operation errs by the value itself.
        assert np.abs(y - expected).max() <= 16 * np.finfo(precision).eps * np.abs(expected).max()
