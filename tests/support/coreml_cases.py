"""Uses of each Core ML operation, with what PyTorch or NumPy makes of them in f64.

Every value is an f16 number, so that one expectation serves programs in f32 and in f16.
"""

from dataclasses import dataclass

import numpy as np
from support.harness import optional_module

torch = optional_module("torch")
F = torch.nn.functional
generator = torch.Generator().manual_seed(8)


@dataclass
class Case:
    op: str
    # Each torch tensor becomes an input of the program, and the rest are constants.
    parameters: dict
    expected: list
    # The iOS versions that have this form.
    since: int = 15
    # Whether coremltools can build it, and ulpscope lower it, when the outer extents of its operands are free.
    flexible: bool = True


CASES = []


def case(op, expected, since=15, flexible=True, **parameters):
    results = expected if isinstance(expected, tuple | list) else [expected]
    CASES.append(Case(op, parameters, [np.asarray(result) for result in results], since, flexible))


def normal(*shape):
    return torch.randn(shape, generator=generator).half().double()


def uniform(low, high, *shape):
    return (low + (high - low) * torch.rand(shape, generator=generator)).half().double()


def integers(low, high, *shape):
    return torch.randint(low, high, shape, generator=generator)


x, y, positive, unit = normal(2, 3, 4, 5), normal(3, 1, 5), uniform(0.25, 3, 2, 3, 4, 5), uniform(-0.9, 0.9, 2, 7)
whole, divisor = integers(-9, 10, 4, 6), torch.tensor([-4, -3, -1, 1, 2, 5])
halves = torch.arange(-5, 6).double() / 2
p, q = x > 0, y > 0


def elementwise():
    for op in ["abs", "ceil", "floor", "relu", "sign", "square"]:
        case(op, getattr(torch, op)(x), x=x)
    for op in ["cos", "cosh", "erf", "exp", "exp2", "sigmoid", "sin", "sinh", "tanh"]:
        case(op, getattr(torch, op)(x), x=x)
    for op in ["acos", "asin", "atan", "atanh", "tan"]:
        case(op, getattr(torch, op)(unit), x=unit)
    for op in ["relu6", "silu", "softplus", "softsign"]:
        case(op, getattr(F, op)(4 * x), x=4 * x)
    case("identity", x, x=x)
    case("round", halves.round(), x=halves)
    case("sqrt", positive.sqrt(), x=positive)
    for op, function, default in (
        ("rsqrt", torch.rsqrt, 1e-12),
        ("log", torch.log, 1e-45),
        ("inverse", torch.reciprocal, 1e-4),
    ):
        case(op, function(positive + default), x=positive)
        case(op, function(positive + 0.125), x=positive, epsilon=0.125)

    for op in ["add", "sub", "mul", "maximum", "minimum"]:
        case(op, getattr(torch, op)(x, y), x=x, y=y)
        case(op, getattr(torch, op)(whole, divisor), x=whole, y=divisor)
    for op in ["greater", "greater_equal", "less", "less_equal", "not_equal"]:
        case(op, getattr(torch, op)(whole, divisor), x=whole, y=divisor)
        case(op, getattr(torch, op)(halves, 0.5), x=halves, y=0.5)
    case("equal", whole == divisor, x=whole, y=divisor)
    case("real_div", x / positive, x=x, y=positive)
    case("pow", positive**y, x=positive, y=y)
    case("pow", x**2, x=x, y=2.0)
    for a, b in ((whole, divisor), (whole.double() / 2, divisor.double())):
        case("floor_div", torch.floor_divide(a, b), x=a, y=b)
        case("mod", a % b, x=a, y=b)
    for op in ("logical_and", "logical_or", "logical_xor"):
        case(op, getattr(torch, op)(p, q), x=p, y=q)
    case("logical_not", ~p, x=p)
    case("select", torch.where(q, x, -torch.inf), cond=q, a=x, b=-np.inf)

    case("cast", (3 * halves).trunc().long(), x=3 * halves, dtype="int32")
    case("cast", whole != 0, x=whole, dtype="bool")
    case("cast", whole.double(), x=whole, dtype="fp16")
    case("cast", p.double(), x=p, dtype="fp32")
    case("cast", whole, since=17, x=whole, dtype="int16")
    case("cast", whole.abs(), since=17, x=whole.abs(), dtype="uint8")


def activations():
    case("clip", x.clamp(-0.5, 1), x=x, alpha=-0.5, beta=1.0)
    case("clip", x.clamp(min=0.25), x=x, alpha=0.25, beta=np.inf)
    case("threshold", x.clamp(min=0.5), x=x, alpha=0.5)
    case("thresholded_relu", halves * (halves >= 1), x=halves, alpha=1.0)
    case("leaky_relu", F.leaky_relu(x, 0.125), x=x, alpha=0.125)
    case("clamped_relu", F.leaky_relu(x, 0.125).clamp(max=1), x=x, alpha=0.125, beta=1.0)
    case("elu", F.elu(x, 1.5), x=x, alpha=1.5)
    case("sigmoid_hard", (0.375 * x + 0.25).clamp(0, 1), x=x, alpha=0.375, beta=0.25)
    case("linear_activation", 1.5 * x + 0.25, x=x, alpha=1.5, beta=0.25)
    case("scaled_tanh", 1.5 * (0.75 * x).tanh(), x=x, alpha=1.5, beta=0.75)
    case("gelu", F.gelu(x), x=x)
    case("gelu", F.gelu(x, approximate="tanh"), x=x, mode="TANH_APPROXIMATION")
    case("gelu", x * (1.702 * x).sigmoid(), x=x, mode="SIGMOID_APPROXIMATION")
    a, b = normal(3), normal(3)
    case("prelu", F.prelu(x, a), x=x, alpha=a.numpy())
    curve = a[:, None, None] * F.softplus(x * b[:, None, None])
    case("softplus_parametric", curve, x=x, alpha=a.numpy(), beta=b.numpy())

    scales, zeros = torch.tensor([0.25, 0.015625, 0.125]), torch.tensor([3, -5, 0])
    codes = torch.fake_quantize_per_channel_affine(x.float(), scales, zeros.int(), 1, -128, 127) / scales[:, None, None]
    grid = {"scale": scales.double().numpy(), "zero_point": np.int8(zeros), "axis": 1}
    case("quantize", codes.long() + zeros[:, None, None], since=17, input=x, output_dtype="int8", **grid)
    case("quantize", (4 * x).round().clamp(0, 255).long(), since=17, input=x, scale=0.25, output_dtype="uint8")
    case("dequantize", (whole[:, :3] - zeros) * scales.double(), since=17, input=whole[:, :3].to(torch.int8), **grid)


def products():
    weight, bias = normal(6, 5), normal(6)
    for operand in (x[0, 0, 0], x[0, 0], x[0], x):
        case(
            "linear",
            F.linear(operand, weight, bias),
            flexible=operand.ndim > 1,
            x=operand,
            weight=weight.numpy(),
            bias=bias.numpy(),
        )
    case("linear", F.linear(x, weight), x=x, weight=weight.numpy())
    case("linear", whole @ whole.T, x=whole, weight=np.int32(whole))
    z = normal(3, 5, 2)
    case("matmul", x @ z, x=x, y=z)
    case("matmul", x @ y.mT, x=x, y=y, transpose_y=True)
    case("matmul", x.mT @ positive, x=x, y=positive, transpose_x=True)
    case("matmul", x @ weight.T, x=x, y=weight.numpy(), transpose_y=True)
    case("matmul", weight[0] @ z[0], x=weight[0].numpy(), y=z[0])
    square = whole[:, :4]
    case("matmul", (square.double() @ (whole / 2).double()).long(), since=17, x=square, y=whole.double().numpy() / 2)
    case("matmul", weight[:4, :4] @ whole.double(), since=17, x=weight[:4, :4], y=np.int32(whole))
    for other in (normal(2, 5, 4, 6), normal(1, 5, 1, 6)):
        case(
            "einsum",
            torch.einsum("nchw,nwhu->nchu", x, other),
            flexible=False,
            values=(x, other),
            equation="nchw,nwhu->nchu",
        )

    operands = {"query": x, "key": normal(2, 3, 6, 5), "value": normal(2, 3, 6, 7)}
    for mask in ({}, {"attn_mask": torch.ones(4, 6).tril().bool()}, {"attn_mask": normal(2, 1, 4, 6)}):
        case(
            "scaled_dot_product_attention",
            F.scaled_dot_product_attention(**operands, **mask),
            since=18,
            flexible=False,
            **operands,
            **mask,
        )
    case("scaled_dot_product_attention", F.scaled_dot_product_attention(y, y, y), since=18, query=y, key=y, value=y)


def norms():
    case("softmax", x.softmax(-1), x=x)
    case("softmax", x.softmax(1), x=x, axis=1)
    case("layer_norm", F.layer_norm(x, x.shape), x=x, axes=[0, 1, 2, 3])
    gamma, beta = normal(3, 5), normal(3, 5)
    affine = {"gamma": gamma.numpy(), "beta": beta.numpy(), "epsilon": 0.125}
    apart = F.layer_norm(x.transpose(1, 2), (3, 5), gamma, beta, 0.125).transpose(1, 2)
    case("layer_norm", apart, x=x, axes=[1, -1], **affine)
    case("layer_norm", F.layer_norm(x, (5,), gamma[0]), x=x, axes=[-1], gamma=gamma[0].numpy())
    gamma, beta, mean, variance = normal(3), normal(3), normal(3), uniform(0.5, 2, 3)
    affine = {"gamma": gamma.numpy(), "beta": beta.numpy(), "epsilon": 0.125}
    moments = {"mean": mean.numpy(), "variance": variance.numpy()}
    case("batch_norm", F.batch_norm(x, mean, variance), x=x, **moments)
    case("batch_norm", F.batch_norm(x, mean, variance, gamma, beta, eps=0.125), x=x, **moments, **affine)
    case("instance_norm", F.instance_norm(x), x=x)
    case("instance_norm", F.instance_norm(x, weight=gamma, bias=beta, eps=0.125), x=x, **affine)
    case("l2_norm", x / (x.square().sum((1, 2, 3), keepdim=True) + 1e-6).sqrt(), x=x)
    case("l2_norm", y / (y.square().sum() + 0.5).sqrt(), x=y, epsilon=0.5)
    case("local_response_norm", F.local_response_norm(x, 3), x=x, size=3)
    case("local_response_norm", F.local_response_norm(x, 2, 0.5, 1.25, 2), x=x, size=2, alpha=0.5, beta=1.25, k=2.0)


def reductions():
    functions = {
        "l1_norm": lambda a, **options: a.abs().sum(**options),
        "l2_norm": torch.linalg.vector_norm,
        "log_sum": lambda a, **options: a.sum(**options).log(),
        "log_sum_exp": torch.logsumexp,
        "max": torch.amax,
        "mean": torch.mean,
        "min": torch.amin,
        "sum": torch.sum,
        "sum_square": lambda a, **options: a.square().sum(**options),
    }
    for name, function in functions.items():
        case(f"reduce_{name}", function(positive, dim=(1, -1), keepdim=True), x=positive, axes=[1, -1], keep_dims=True)
        case(f"reduce_{name}", function(positive, dim=(0, 1, 2, 3)), x=positive)
    case("reduce_prod", positive.prod(2), x=positive, axes=[2])
    case("reduce_sum", whole.sum(0), x=whole, axes=[0])
    case("reduce_argmax", x.argmax(-1), x=x)
    case("reduce_argmin", x.argmin(1, keepdim=True), x=x, axis=1, keep_dims=True)
    case("reduce_argmax", x.argmax(0), since=17, x=x, axis=0, output_dtype="uint16")
    case("cumsum", x.cumsum(0), x=x)
    case("cumsum", x.flip(2).cumsum(2).flip(2) - x, x=x, axis=2, exclusive=True, reverse=True)
    case("topk", x.topk(1), x=x)
    case("topk", x.topk(2, dim=1, largest=False), x=x, k=2, axis=1, ascending=True)
    case("topk", x.topk(3).values, since=16, x=x, k=3, return_indices=False)
    case("argsort", x.argsort(descending=True), x=x)
    case("argsort", x.argsort(0), x=x, axis=0, ascending=True)


def windows():
    image, weight, bias = normal(2, 4, 7, 6), normal(6, 2, 3, 2), normal(6)
    layer = {"x": image, "weight": weight.numpy(), "bias": bias.numpy(), "groups": 2}

    def padded_conv(pads, **options):
        return F.conv2d(F.pad(image, pads), weight, bias, groups=2, **options)

    case("conv", padded_conv((0, 0, 0, 0)), pad=[1, 1, 1, 1], **layer)
    spread = {"strides": [2, 1], "dilations": [1, 2]}
    case(
        "conv",
        padded_conv((3, 0, 1, 2), stride=(2, 1), dilation=(1, 2)),
        pad_type="custom",
        pad=[1, 2, 3, 0],
        **spread,
        **layer,
    )
    case("conv", padded_conv((0, 1, 1, 1), stride=(2, 1)), pad_type="same", strides=[2, 1], **layer)
    case("conv", padded_conv((1, 0, 1, 1)), since=16, pad_type="same_lower", **layer)
    line, volume = normal(5, 3, 2), normal(3, 2, 2, 2, 2)
    case("conv", F.conv1d(x[:, :, 0], line), x=x[:, :, 0], weight=line.numpy())
    case("conv", F.conv3d(x[None], volume), x=x[None], weight=volume.numpy())

    weight, bias = normal(4, 3, 3, 2), normal(6)
    layer = {"x": image, "weight": weight.numpy(), "bias": bias.numpy(), "groups": 2, "strides": [2, 2]}
    full = F.conv_transpose2d(image, weight, bias, 2, groups=2)
    case("conv_transpose", full, **layer)
    case("conv_transpose", full[..., 1:-2, :-1], pad_type="custom", pad=[1, 2, 0, 1], **layer)
    case("conv_transpose", full[..., :-1, :], pad_type="same", **layer)
    case("conv_transpose", full[..., 1:-1, :], flexible=False, pad_type="same", output_shape=[2, 6, 13, 12], **layer)
    longer = F.conv_transpose2d(image, weight, bias, 2, (1, 0), 1, groups=2, dilation=(1, 2))
    options = {"pad_type": "custom", "pad": [1, 1, 0, 0], "dilations": [1, 2], "output_shape": list(longer.shape)}
    case("conv_transpose", longer, flexible=False, **options, **layer)

    pool = {"x": image, "kernel_sizes": [3, 3], "strides": [2, 2], "pad_type": "custom", "pad": [1, 1, 1, 1]}
    case("max_pool", F.max_pool2d(image, 2, 1), x=image, kernel_sizes=[2, 2], pad_type="valid")
    case(
        "max_pool",
        F.max_pool2d(F.pad(image, (0, 1, 0, 1), value=-9), 2, 1),
        x=image,
        kernel_sizes=[2, 2],
        pad_type="same",
    )
    for ceil in (False, True):
        case("max_pool", F.max_pool2d(image, 3, 2, 1, ceil_mode=ceil), flexible=not ceil, ceil_mode=ceil, **pool)
        case("avg_pool", F.avg_pool2d(image, 3, 2, 1, ceil), flexible=not ceil, ceil_mode=ceil, **pool)
    # A last window that starts past the end is dropped along an axis with padding, and only there.
    small = image.flatten()[:84].reshape(1, 2, 6, 7)
    kept = F.pad(F.max_pool2d(small, 2, (3, 4), (0, 1), ceil_mode=True), (0, 0, 0, 1), value=-torch.inf)
    gaps = {"kernel_sizes": [2, 2], "strides": [3, 4], "pad_type": "custom", "pad": [0, 0, 1, 1]}
    case("max_pool", kept, flexible=False, x=small, ceil_mode=True, **gaps)
    case("avg_pool", F.avg_pool2d(image, 3, 2, 1, count_include_pad=False), exclude_padding_from_average=True, **pool)
    case("avg_pool", F.avg_pool1d(F.pad(y, (0, 1)), 2, 1), x=y, kernel_sizes=[2], pad_type="same")
    case("l2_pool", F.lp_pool2d(F.pad(image, (1, 1, 1, 1)), 2, 3, 2), **pool)

    case("pad", F.pad(x, (3, 0, 1, 2)), x=x, pad=[1, 2, 3, 0])
    case(
        "pad",
        F.pad(x, (0, 0, 0, 1, 2, 0), value=1.5),
        x=x,
        pad=torch.tensor([0, 0, 2, 0, 0, 1, 0, 0]),
        constant_val=1.5,
    )
    for mode in ("reflect", "replicate"):
        case("pad", F.pad(x, (3, 0, 1, 2), mode), x=x, pad=[1, 2, 3, 0], mode=mode)
    case("sliding_windows", image.unfold(2, 3, 2).movedim(-1, 3), x=image, axis=2, size=3, stride=2)
    case("sliding_windows", image.unfold(3, 2, 1), x=image, axis=3, size=2)


def shapes():
    case("reshape", x.reshape(6, 20), x=x, shape=[-1, 20])
    case("reshape", x.reshape(2, 3, 20, 1), x=x, shape=[0, 0, -1, 1])
    case("reshape", x.reshape(24, 5), since=17, flexible=False, x=x, shape=[-1, 0])
    case("reshape", y.reshape(1, 3, 5, 1), since=17, flexible=False, x=y, shape=[0, 0, -1, 1])
    case("reshape", x.reshape(10, 12), x=x, shape=torch.tensor([10, -1]))
    like = {"ref_tensors": (positive, normal(7, 5, 4)), "begins": (0, 1), "ends": (2, 0), "end_masks": (False, True)}
    case("reshape_like", x.reshape(2, 3, 5, 4), since=16, flexible=False, x=x, **like)
    case("flatten2d", x.reshape(2, -1), x=x)
    case("flatten2d", x.reshape(-1, 5), x=x, axis=-1)
    case("transpose", x.permute(3, 0, 2, 1), x=x, perm=[-1, 0, 2, 1])
    case("expand_dims", y[None, ..., None], x=y, axes=[0, -1])
    case("squeeze", y[:, 0], flexible=False, x=y[None])
    case("squeeze", y[:, 0], x=y, axes=[-2, -1])
    case("reverse", x.flip(0, 1, 2, 3), x=x)
    case("reverse", x.flip(-1), x=x, axes=[-1])
    case("tile", y.tile(2, 3, 1), x=y, reps=[2, 3, 1])
    case("concat", torch.cat([x, positive, x], 1), values=(x, positive, x), axis=1)
    case("concat", torch.stack([x, positive], 3).flatten(2, 3), values=(x, positive), axis=-2, interleave=True)
    case("concat", torch.tensor([4, 7]), values=(4, 7), axis=0)
    case("stack", torch.stack([x, positive], -1), values=(x, positive), axis=-1)
    case("split", x.chunk(2, 2), x=x, num_splits=2, axis=2)
    case("split", x.split([1, 2], 1), x=x, split_sizes=[1, 2], axis=-3)
    case("band_part", x, x=x)
    case("band_part", x.tril(), x=x, upper=0)
    case("band_part", x.triu(-1).tril(2), x=x, lower=1, upper=2)
    case("shape", torch.tensor(x.shape), x=x)
    case("fill", torch.full((2, 3), 1.5), shape=torch.tensor([2, 3]), value=1.5)
    case("fill", torch.full((2, 3), 7), shape=[2, 3], value=7)
    case("fill_like", torch.full_like(x, -2.0), since=16, ref_tensor=x, value=-2.0)
    case("range_1d", torch.arange(7, -2, -3), start=7, end=-2, step=-3)
    case("range_1d", torch.arange(0.5, 2.1, 0.25), start=0.5, end=2.125, step=0.25)


def slices():
    bounds = {"x": x, "begin": [1, -2, 3, 1], "end": [2, 3, 0, 5]}
    case("slice_by_index", x[1:2, -2:3, 1:2, 1:5], **bounds | {"begin": [1, -2, 1, 1], "end": [2, 3, 2, 5]})
    flipped = x.numpy()[:, -2, ::-2, 1::3]
    masks = {"begin_mask": [True, False, True, False], "end_mask": [True, False, True, True], "stride": [1, 1, -2, 3]}
    masks["squeeze_mask"] = [False, True, False, False]
    case("slice_by_index", flipped, **bounds, **masks)
    case("slice_by_index", flipped, x=x, begin=torch.tensor(bounds["begin"]), end=torch.tensor(bounds["end"]), **masks)
    case("slice_by_index", x[1, 2, 3, 4], x=x, begin=[-1, -1, -1, -1], end=[0, 0, 0, 0], squeeze_mask=[True] * 4)
    case("slice_by_size", x[1:, 1:, :2, 2:4], x=x, begin=[1, -2, 0, 2], size=[1, 2, 2, 2])
    case("slice_by_size", x[:, 1:, 3:], x=x, begin=torch.tensor([0, 1, -1, 0]), size=[-1, -1, 1, -1])
    updated, update = x.numpy().copy(), normal(*flipped.shape)
    updated[:, -2, ::-2, 1::3] = update
    case("slice_update", updated, since=18, flexible=False, update=update, **bounds, **masks)


def indexing():
    picks = integers(0, 2, 2, 3)
    case("gather", x[picks], x=x, indices=picks)
    case("gather", x[..., 3], x=x, indices=3, axis=-1)
    case(
        "gather",
        torch.stack([x[i][:, :, picks[i]] for i in range(2)]),
        since=16,
        x=x,
        indices=picks,
        axis=3,
        batch_dims=1,
    )
    case("gather", x[:, picks], since=17, x=x, indices=picks.short(), axis=1, validate_indices=True)
    places = x.argsort(2)[:, :, :2]
    case("gather_along_axis", x.gather(2, places), x=x, indices=places, axis=2)
    case("gather_nd", x[picks[:, 0], picks[:, 1], picks[:, 2]], flexible=False, x=x, indices=picks)
    case(
        "gather_nd",
        x[[0, 1], picks[:, 0], picks[:, 1]],
        since=16,
        flexible=False,
        x=x,
        indices=picks[:, :2],
        batch_dims=1,
    )

    updates = positive[:, :, :2]
    functions = {"update": lambda _, b: b, "add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div}
    for mode, function in (functions | {"max": torch.maximum, "min": torch.minimum}).items():
        result = x.index_copy(2, torch.tensor([3, 1]), function(x[:, :, [3, 1]], updates))
        case("scatter", result, flexible=False, data=x, indices=[3, 1], updates=updates, axis=2, mode=mode)
    case(
        "scatter_along_axis",
        x.scatter_add(2, places, updates),
        flexible=False,
        data=x,
        indices=places,
        updates=updates,
        axis=2,
    )
    result = x.index_put((torch.tensor([1, 0]), torch.tensor([2, 0])), positive[0, :2])
    case("scatter_nd", result, flexible=False, data=x, indices=[[1, 2], [0, 0]], updates=positive[0, :2], mode="update")

    case("one_hot", F.one_hot(picks, 4), indices=picks, one_hot_vector_size=4)
    case(
        "one_hot",
        F.one_hot(picks, 4).movedim(2, 0) * 2.5 - 1,
        indices=picks,
        one_hot_vector_size=4,
        axis=0,
        on_value=1.5,
        off_value=-1.0,
    )
    case("non_zero", whole.nonzero(), x=whole)
    mirrored = torch.stack([x[0][:, [2, 1, 0, 3]], x[1].flip(1)])
    case("reverse_sequence", mirrored, x=x, lengths=torch.tensor([3, 4]), seq_axis=2)


def interpolated(image, *grids):
    """Linear interpolation of the last axes at these positions, which is constant beyond the ends."""
    image = image.numpy()
    for axis, grid in zip((-2, -1), grids, strict=True):
        image = np.apply_along_axis(lambda row, at=grid: np.interp(at, np.arange(len(row)), row), axis, image)
    return image


def resizing():
    def factors(height, width):
        return {"x": x, "scale_factor_height": np.float32(height), "scale_factor_width": np.float32(width)}

    case("upsample_nearest_neighbor", F.interpolate(x, (8, 15)), x=x, scale_factor_height=2, scale_factor_width=3)
    case("upsample_nearest_neighbor", F.interpolate(x, (6, 12)), **factors(1.5, 2.5))
    case("upsample_bilinear", F.interpolate(x, (6, 12), mode="bilinear", align_corners=True), **factors(1.5, 2.5))
    case("upsample_bilinear", F.interpolate(x, (8, 3), mode="bilinear"), align_corners=False, **factors(2, 0.75))
    from_corner = interpolated(x, np.arange(8) / 2, np.arange(15) / 3)
    case("upsample_bilinear", from_corner, since=16, align_corners=False, half_pixel_centers=False, **factors(2, 3))

    target = {"x": x, "target_size_height": 7, "target_size_width": 1}
    case("resize_nearest_neighbor", F.interpolate(x, (7, 1), mode="nearest-exact"), **target)
    grids = {
        "DEFAULT": (np.arange(7) * 4 / 7, [0]),
        "STRICT_ALIGN_CORNERS": (np.linspace(0, 3, 7), [0]),
        "ALIGN_CORNERS": (np.linspace(0, 3, 7), [2]),
        "OFFSET_CORNERS": ((np.arange(7) + 0.5) * 3 / 7, [2]),
        "UNALIGN_CORNERS": ((np.arange(7) + 0.5) * 4 / 7 - 0.5, [2]),
    }
    for mode, grid in grids.items():
        case("resize_bilinear", interpolated(x, *grid), sampling_mode=mode, **target)
    options = {"since": 17, "x": x, "resized_dims": np.uint32(2)}
    case("resize", interpolated(x, np.arange(8) / 2, np.arange(5)), shape=torch.tensor([9, 8, 0]), **options)
    case(
        "resize",
        F.interpolate(x, (6, 3), mode="nearest-exact"),
        shape=[6, 3],
        interpolation_mode="NEAREST_NEIGHBOR",
        **options,
    )

    case("crop", x[..., 1:, 2:-1], x=x, crop_height=[1, 0], crop_width=[2, 1])
    deep = normal(2, 8, 4, 6)
    case("pixel_shuffle", F.pixel_shuffle(deep, 2), x=deep, upscale_factor=2)
    case("pixel_unshuffle", F.pixel_unshuffle(deep, 2), since=16, x=deep, downscale_factor=np.uint32(2))
    by_place = torch.cat([deep[..., i::2, j::2] for i in (0, 1) for j in (0, 1)], 1)
    case("space_to_depth", by_place, x=deep, block_size=2)
    case("depth_to_space", deep, x=by_place, block_size=2)
    batched = torch.cat([F.pad(x, (0, 1, 2, 0))[..., i::2, j::2] for i in (0, 1) for j in (0, 1)])
    case("space_to_batch", batched, x=x, block_shape=[2, 2], paddings=[[2, 0], [0, 1]])
    case("batch_to_space", x, flexible=False, x=batched, block_shape=[2, 2], crops=[[2, 0], [0, 1]])


def sampling():
    grid = uniform(-1.7, 1.7, 2, 3, 6, 2)

    def sample(expected, coordinates=grid, **options):
        defaults = {"sampling_mode": "bilinear", "padding_mode": "constant", "padding_value": 0.0}
        defaults |= {"coordinates_mode": "normalized_minus_one_to_one", "align_corners": False}
        case("resample", expected, since=16, flexible=False, x=x, coordinates=coordinates, **defaults | options)

    for aligns in (False, True):
        for mode in ("bilinear", "nearest"):
            sample(F.grid_sample(x, grid, mode, align_corners=aligns), sampling_mode=mode, align_corners=aligns)
        sample(
            F.grid_sample(x, grid, padding_mode="border", align_corners=aligns),
            padding_mode="border",
            align_corners=aligns,
        )
    # Every other padding is that of a larger image.
    extents = torch.tensor([5, 4])
    for padding, padded in (
        ("reflection", np.pad(x, [(0, 0), (0, 0), (9, 9), (9, 9)], "reflect")),
        ("symmetric", np.pad(x, [(0, 0), (0, 0), (9, 9), (9, 9)], "symmetric")),
        ("constant", np.pad(x, [(0, 0), (0, 0), (9, 9), (9, 9)], constant_values=1.5)),
    ):
        for units, aligns, pixels in (
            ("unnormalized", False, grid),
            ("normalized_zero_to_one", True, grid * (extents - 1)),
            ("normalized_minus_one_to_one", False, ((grid + 1) * extents - 1) / 2),
        ):
            expected = F.grid_sample(torch.tensor(padded), 2 * (pixels + 9) / (extents + 17) - 1, align_corners=True)
            sample(expected, padding_mode=padding, padding_value=1.5, coordinates_mode=units, align_corners=aligns)

    for theta in (normal(2, 2, 3), normal(1, 2, 3)):
        moved = F.affine_grid(theta.expand(2, 2, 3), [2, 3, 3, 6], align_corners=True)
        options = {"sampling_mode": "bilinear", "padding_mode": "constant", "padding_value": 0.0, "align_corners": True}
        options |= {"coordinates_mode": "normalized_minus_one_to_one", "output_height": 3, "output_width": 6}
        case(
            "affine",
            F.grid_sample(x, moved, align_corners=True),
            flexible=False,
            x=x,
            transform_matrix=theta.flatten(1),
            **options,
        )


def recurrent_layer(kind, order, **options):
    """PyTorch's layer, and its weights with the gates in Core ML's order."""
    layer = kind(5, 4, **options).double().requires_grad_(False)
    for parameter in layer.parameters():
        parameter.copy_((8 * normal(*parameter.shape)).round() / 16)
    return layer, {
        name: torch.cat([value.split(4)[i] for i in order]).numpy() for name, value in layer.named_parameters()
    }


def recurrent():
    steps, h, c = normal(6, 2, 5), normal(2, 2, 4), normal(2, 2, 4)

    def weights_of(own, source="", suffix=""):
        weights = {f"{name}{suffix}": own[f"{name}_l0{source}"] for name in ("weight_ih", "weight_hh")}
        return weights | {f"bias{suffix}": own[f"bias_ih_l0{source}"] + own[f"bias_hh_l0{source}"]}

    layer, own = recurrent_layer(torch.nn.LSTM, [0, 1, 3, 2])
    start = {"x": steps, "initial_h": h[0], "initial_c": c[0], **weights_of(own)}
    sequence, (last, memory) = layer(steps, (h[:1], c[:1]))
    case("lstm", (last, last[0], memory[0]), **start)
    case("lstm", (sequence, last[0], memory[0]), output_sequence=True, **start)
    case(
        "lstm",
        (sequence, last[0], memory[0]),
        output_sequence=True,
        direction="reverse",
        **start | {"x": steps.flip(0)},
    )

    peephole, last, memory = normal(3, 4), h[0], c[0]
    for step in steps:
        i, f, o, z = (step @ torch.tensor(start["weight_ih"]).T + last @ torch.tensor(start["weight_hh"]).T).chunk(4, 1)
        memory = (f + peephole[1] * memory).sigmoid() * memory + (i + peephole[0] * memory).sigmoid() * z.relu()
        last = (o + peephole[2] * memory).sigmoid() * memory.tanh()
    del start["bias"]
    case("lstm", (last[None], last, memory), peephole=peephole.flatten().numpy(), cell_activation="relu", **start)

    i, f, o, z = (steps[0] @ torch.tensor(start["weight_ih"]).T + h[0] @ torch.tensor(start["weight_hh"]).T).chunk(4, 1)
    i, f, o = ((0.2 * gate + 0.5).clamp(0, 1) for gate in (i, f, o))
    memory = f * c[0] + i * z
    curves = {"recurrent_activation": "hard_sigmoid", "cell_activation": "linear", "activation": "scaled_tanh"}
    case("lstm", ((o * memory.tanh())[None], o * memory.tanh(), memory), **start | curves | {"x": steps[:1]})

    layer, own = recurrent_layer(torch.nn.LSTM, [0, 1, 3, 2], bidirectional=True)
    sequence, states = layer(steps, (h, c))
    last, memory = (torch.cat(list(state), 1) for state in states)
    start = {"x": steps, "initial_h": torch.cat(list(h), 1), "initial_c": torch.cat(list(c), 1)}
    start |= {"direction": "bidirectional", **weights_of(own), **weights_of(own, "_reverse", "_back")}
    case("lstm", (sequence, last, memory), output_sequence=True, **start)
    case("lstm", (last[None], last, memory), **start)

    layer, own = recurrent_layer(torch.nn.RNN, [0], nonlinearity="relu")
    sequence, last = layer(steps, h[:1])
    case(
        "rnn", (sequence, last[0]), x=steps, initial_h=h[0], activation="relu", output_sequence=True, **weights_of(own)
    )

    layer, own = recurrent_layer(torch.nn.GRU, [0, 2, 1])
    sequence, last = layer(steps, h[:1])
    start = {"x": steps, "initial_h": h[0], **weights_of(own)}
    biases = {"input_bias": own["bias_ih_l0"], "bias": own["bias_hh_l0"]}
    case("gru", (sequence, last[0]), since=18, reset_after=True, output_sequence=True, **start | biases)
    last, (reset, new, update) = h[0], torch.tensor(start["weight_hh"]).chunk(3)
    for step in steps:
        r, o, z = F.linear(step, torch.tensor(start["weight_ih"]), torch.tensor(start["bias"])).chunk(3, 1)
        candidate = (o + ((r + last @ reset.T).sigmoid() * last) @ new.T).tanh()
        last = candidate.lerp(last, (z + last @ update.T).sigmoid())
    case("gru", (last[None], last), **start)


for family in (elementwise, activations, products, norms, reductions, windows, shapes, slices, indexing):
    family()
for family in (resizing, sampling, recurrent):
    family()
