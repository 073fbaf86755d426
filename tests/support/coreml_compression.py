"""Each form of compressed weight, to be built inside a program, with the values that NumPy expands it to."""

import numpy as np
from support.coreml_packages import mb, mil

random = np.random.default_rng(8)
# It spans several of the pieces in which a weight is expanded, and none of them ends with a row.
SHAPE = (6, 70, 45)


def halves(*shape):
    return random.normal(size=shape).astype(np.float16)


def codes(name, shape=SHAPE):
    """Integers of a Core ML type such as "uint3", over its whole range."""
    kind = mil.types.string_to_builtin(name)
    bits = kind.get_bitwidth()
    low = 0 if name.startswith("u") else -(1 << bits - 1)
    return random.integers(low, low + (1 << bits), shape).astype(mil.types.nptype_from_builtin(kind))


def spread(blocks):
    """A value for each block as one for each element."""
    return np.kron(blocks, np.ones(np.array(SHAPE) // blocks.shape, blocks.dtype))


def bit_stream(values, bits):
    return np.packbits(np.unpackbits(values.reshape(-1, 1), axis=1, count=bits, bitorder="little"), bitorder="little")


def scaled(data, offset, scale):
    return ((data.astype(np.float64) - offset) * scale).astype(scale.dtype)


def forms_of_ios16():
    for name, axis in (("int8", 0), ("uint8", 1), ("int8", -1)):
        data, zero, scale = codes(name), codes(name, SHAPE[axis]), halves(SHAPE[axis])
        along = [-1 if i == axis % 3 else 1 for i in range(3)]
        yield (
            mb.constexpr_affine_dequantize(quantized_data=data, zero_point=zero, scale=scale, axis=axis),
            scaled(data, zero.reshape(along), scale.reshape(along)),
        )
    zero, scale = np.int8(-128), np.float32(0.3)
    yield (
        mb.constexpr_affine_dequantize(quantized_data=data, zero_point=zero, scale=scale, axis=0),
        scaled(data, zero, scale),
    )
    shape = np.uint32(SHAPE)
    for bits in (1, 2, 4, 6, 8):
        indices, table = codes(f"uint{bits}"), halves(1 << bits)
        yield mb.constexpr_lut_to_dense(indices=bit_stream(indices, bits), lut=table, shape=shape), table[indices]
    mask, values = codes("uint1"), halves(*SHAPE)
    yield (
        mb.constexpr_sparse_to_dense(nonzero_data=values[mask == 1], mask=bit_stream(mask, 1), shape=shape),
        np.where(mask, values, 0),
    )
    yield mb.constexpr_cast(source_val=values, output_dtype="fp32"), values.astype(np.float32)


def forms_of_ios18():
    for name, grid in (("int4", (6, 70, 3)), ("uint4", (3, 1, 45)), ("int8", (1, 1, 1)), ("uint8", (2, 7, 5))):
        data, offset, scale = codes(name), codes(name, grid), halves(*grid)
        yield mb.constexpr_blockwise_shift_scale(data=data, scale=scale), scaled(data, 0, spread(scale))
        yield (
            mb.constexpr_blockwise_shift_scale(data=data, scale=scale, offset=offset),
            scaled(data, spread(offset), spread(scale)),
        )
    group = spread(np.arange(15).reshape(3, 5, 1))
    for bits in (1, 2, 3, 4, 6, 8):
        indices, tables = codes(f"uint{bits}"), halves(3, 5, 1, 1 << bits, 1)
        yield mb.constexpr_lut_to_dense(indices=indices, lut=tables), tables.reshape(15, -1)[group, indices]
    indices, vectors = codes("uint3", (6, 35, 45)), halves(1, 1, 1, 8, 2)
    yield (
        mb.constexpr_lut_to_dense(indices=indices, lut=vectors, vector_axis=-2),
        np.moveaxis(vectors[0, 0, 0][indices], -1, 2).reshape(SHAPE),
    )
    mask, values = codes("uint1"), halves(*SHAPE)
    yield mb.constexpr_sparse_to_dense(nonzero_data=values[mask == 1], mask=mask), np.where(mask, values, 0)

    # One form inside another.
    indices, table, scale = codes("uint4"), codes("int8", (1, 1, 1, 16, 1)), halves(1, 1, 1, 1, 1)
    entries = scaled(table, 0, scale)
    yield (
        mb.constexpr_lut_to_dense(indices=indices, lut=mb.constexpr_blockwise_shift_scale(data=table, scale=scale)),
        entries.ravel()[indices],
    )
    kept = mb.constexpr_lut_to_sparse(indices_mask=mask, indices_nonzero_data=indices[mask == 1], lut=entries)
    yield mb.constexpr_sparse_to_dense(mask=kept[0], nonzero_data=kept[1]), np.where(mask, entries.ravel()[indices], 0)
    data, offset, scale = codes("int4"), codes("int4", (6, 2, 1)), halves(6, 2, 1)
    kept = mb.constexpr_sparse_blockwise_shift_scale(
        data_mask=mask, nonzero_data=data[mask == 1], scale=scale, offset=offset
    )
    yield (
        mb.constexpr_sparse_to_dense(mask=kept[0], nonzero_data=kept[1]),
        np.where(mask, scaled(data, spread(offset), spread(scale)), 0),
    )
