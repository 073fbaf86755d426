"""Hopper's instructions in a few lines of PTX each. The layouts are written here from the ISA's own formulas."""

import ml_dtypes
import numpy as np
import pytest
import ulpscope as library
from support.ptx_kernels import Kernel, places_in

STORE = "st.global.u32 [%y_own], %r0;"
TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "s8": np.int8, "u8": np.uint8}
TYPES |= {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
# By the bytes of a row: the descriptor's code for it.
SWIZZLES = {16: 0, 32: 3, 64: 2, 128: 1}
FACTOR_BYTES = 16384


def laid_out(matrix, row_bytes, is_transposed):
    """The bytes of a [lines, k] factor in shared memory, and its descriptor without the address."""
    line, k = np.indices(matrix.shape)
    size, leading, stride = matrix.itemsize, 2048, 1024
    if not is_transposed:
        leading = 128 if row_bytes == 16 else 16
        at = line // 8 * stride + line % 8 * row_bytes + k * size // 16 * leading + k * size % 16
    elif row_bytes == 16:
        leading = 128
        at = line // 8 * stride + line % 8 * size + k % 8 * 16 + k // 8 * leading
    else:
        at = line * size // row_bytes * leading + line * size % row_bytes + k % 8 * row_bytes + k // 8 * stride
    at ^= (at >> 7) % (row_bytes // 16) << 4
    memory = np.zeros(FACTOR_BYTES, np.uint8)
    memory.view(matrix.dtype)[at // size] = matrix
    return memory, leading >> 4 << 16 | stride >> 4 << 32 | SWIZZLES[row_bytes] << 62


def product_kernel(ulpscope, memory, instruction, descriptors, count, before="", **keys):
    """`instruction` takes the descriptors %d1 and %d2, and leaves `count` results from %r20 on."""
    registers = ", ".join(f"%r{20 + i}" for i in range(count))
    body = f"""mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 16, %r1; mad.wide.u32 %d0, %t, 16, %x; mov.u32 %r3, 0;
    fill: ld.global.v4.u32 {{%r4, %r5, %r6, %r7}}, [%d0]; st.shared.v4.u32 [%r2], {{%r4, %r5, %r6, %r7}};
    add.u64 %d0, %d0, 2048; add.u32 %r2, %r2, 2048; add.u32 %r3, %r3, 2048; setp.lt.u32 %p0, %r3, {memory.size};
    @%p0 bra fill; fence.proxy.async; bar.sync 0; bfe.u32 %r1, %r1, 4, 14; cvt.u64.u32 %d0, %r1;
    add.u64 %d1, %d0, {descriptors[0]}; add.u64 %d2, %d0, {descriptors[1] + FACTOR_BYTES // 16};
    {before} wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.{instruction.replace("D", "{" + registers + "}")};
    wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
    {"".join(f"st.global.u32 [%y_own+{512 * i}], %r{20 + i};" for i in range(count))}"""
    outputs = {"y": np.empty((count, 128), np.uint32)}
    outside = f".shared .align 1024 .b8 tile[{2 * FACTOR_BYTES}];"
    return Kernel(ulpscope, body, {"x": memory}, outputs, block=128, outside=outside, target="sm_90a", **keys)


def from_fragments(words, dtype):
    """D, from the ISA's figure of the accumulator's registers."""
    elements = words.T.copy().view(dtype)
    thread, index = np.indices(elements.shape)
    d = np.empty((64, 2 * elements.shape[1]), dtype)
    d[thread // 32 * 16 + thread % 32 // 4 + index // 2 % 2 * 8, index // 4 * 8 + thread % 4 * 2 + index % 2] = elements
    return d


def factors(n, a_type, b_type):
    random = np.random.default_rng(0)
    k = 32 // np.dtype(TYPES[a_type]).itemsize
    draw = random.integers if a_type[1:] == "8" else lambda low, high, shape: random.standard_normal(shape)
    return draw(-128, 128, (64, k)).astype(TYPES[a_type]), draw(0, 256, (n, k)).astype(TYPES[b_type])


@pytest.mark.parametrize("row_bytes", SWIZZLES)
@pytest.mark.parametrize("transposes", [(0, 1), (1, 0)])
def test_each_layout_of_a_factor(ulpscope, row_bytes, transposes):
    a, b = factors(72, "f16", "f16")
    memories, descriptors = zip(*map(laid_out, (a, b), [row_bytes] * 2, transposes), strict=True)
    instruction = f"m64n72k16.f32.f16.f16 D, %d1, %d2, 0, 1, -1, {transposes[0]}, {transposes[1]}"
    words = product_kernel(ulpscope, np.concatenate(memories), instruction, descriptors, 36).run()["y"]
    np.testing.assert_array_equal(from_fragments(words, np.float32), library.mma(a, -b.T, unit="hopper-wgmma"))


@pytest.mark.parametrize(
    ("types", "rest"),
    [
        ("k16.f16.f16.f16", ", 1, 1, 0, 0"),
        ("k16.f32.bf16.bf16", ", 1, 1, 0, 0"),
        ("k8.f32.tf32.tf32", ", 1, 1"),
        ("k32.f32.e4m3.e5m2", ", 1, 1"),
        ("k32.f16.e4m3.e4m3", ", 1, 1"),
        ("k32.s32.s8.u8", ""),
    ],
)
def test_each_type_of_a_product(ulpscope, types, rest):
    _, result, a_type, b_type = types.split(".")
    a, b = factors(24, a_type, b_type)
    memories, descriptors = zip(laid_out(a, 128, False), laid_out(b, 16, False), strict=True)
    instruction = f"m64n24{types} D, %d1, %d2, 0{rest}"
    kernel = product_kernel(ulpscope, np.concatenate(memories), instruction, descriptors, 6 if result == "f16" else 12)
    if result == "s32":
        expected = a.astype(np.int32) @ b.T
    else:
        a, b = ((x.view(np.uint32) >> 13 << 13).view(np.float32) if a_type == "tf32" else x for x in (a, b))
        expected = library.mma(a, b.T, unit="hopper-wgmma", format=f"{a_type},{b_type}", result=result)
    np.testing.assert_array_equal(from_fragments(kernel.run()["y"], expected.dtype), expected)


def small_product(ulpscope, instruction="m64n8k16.f32.f16.f16 D, %d1, %d2, 0, 1, 1, 0, 0", **keys):
    memories, descriptors = zip(*(laid_out(x, 128, False) for x in factors(8, "f16", "f16")), strict=True)
    return product_kernel(ulpscope, np.concatenate(memories), instruction, descriptors, 4, **keys)


def test_captures_of_a_wgmma_are_those_of_each_warp(ulpscope):
    a, b = factors(8, "f16", "f16")
    captures = small_product(ulpscope).run("--capture-mma")
    found = {name: captures[f"mma.kernel.m64n8k16_f16_f32.{name}"] for name in "ABD"}
    np.testing.assert_array_equal(found["A"].reshape(a.shape), a)
    np.testing.assert_array_equal(found["B"], [b.T] * 4)
    np.testing.assert_array_equal(found["D"].reshape(64, 8), library.mma(a, b.T, unit="hopper-wgmma"))


def test_what_is_wrong_with_a_wgmma(ulpscope):
    assert "Hopper alone" in small_product(ulpscope, unit="blackwell").refusal()
    assert "tile" in small_product(ulpscope, before="add.u64 %d2, %d2, 1000;").fault("out_of_bounds")
    assert "warpgroup" in small_product(ulpscope, before="setp.eq.u32 %p0, %warp, 2; @%p0 ret;").fault("barrier")
    unset = small_product(ulpscope, "m64n8k16.f32.f16.f16 D, %d1, %d2, 1, 1, 1, 0, 0")
    assert "never given a value" in unset.fault("unwritten_read")


def test_an_accumulator_that_is_changed_needs_another_fence(ulpscope):
    def twice(between):
        product = "m64n8k16.f32.f16.f16 D, %d1, %d2, {}, 1, 1, 0, 0"
        wait = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
        return small_product(
            ulpscope, f"{product.format(0)}; {wait} {between}\nwgmma.mma_async.sync.aligned.{product.format(1)}"
        )

    double = "add.f32 %r20, %r20, %r20;"
    assert "No wgmma.fence lies between them" in twice(double).fault("race")
    twice(f"{double} wgmma.fence.sync.aligned;").run()
    twice("").run()


SHARED = ".shared .align 128 .u32 tile[32]; .shared .align 8 .b64 bar;"
START = """setp.eq.u32 %p1, %t, 0; @%p1 mbarrier.init.shared.b64 [bar], 1; mov.u32 %r1, tile;
mad.lo.u32 %r2, %t, 4, %r1; mov.u32 %r3, bar; barrier.cluster.arrive; barrier.cluster.wait;"""
WAIT = "again: mbarrier.try_wait.parity.shared.b64 %p0, [bar], 0; @!%p0 bra again;"
LOAD = "@%p1 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%x], 128, [bar];"


def announce(count):
    return f"@%p1 mbarrier.arrive.expect_tx.shared.b64 _, [bar], {count};"


def in_cluster(ulpscope, body, blocks=1, **keys):
    kernel = Kernel(ulpscope, f"{START}\n{body}", outside=SHARED, grid=blocks, **keys)
    (ulpscope.folder / "k.ptx").write_text(kernel.text.replace(")\n{", f") .reqnctapercluster {blocks}\n{{", 1))
    return kernel


@pytest.mark.parametrize("steps", [announce(128) + LOAD, LOAD + announce(128)])
def test_a_bulk_load_is_complete_only_after_its_wait(ulpscope, steps):
    def read_after(between):
        return in_cluster(ulpscope, f"{steps}\n{between}\nld.shared.u32 %r0, [%r2];\n{STORE}")

    assert read_after(WAIT).y() == [*range(32)]
    assert read_after(f"@!%p1 bra over; {WAIT} over: bar.sync 0;").y() == [*range(32)]
    early = read_after("bar.sync 0;")
    assert places_in(early.fault("race")) == [early.place("ld.shared"), early.place("cp.async.bulk")]


@pytest.mark.parametrize(("count", "words"), [(256, "128 bytes fewer than"), (112, "16 bytes more than")])
def test_a_wrong_count_of_bytes_is_named(ulpscope, count, words):
    assert words in in_cluster(ulpscope, announce(count) + LOAD + WAIT).fault("barrier")


def test_an_arrival_that_never_comes(ulpscope):
    assert "lacks 1 of its 1 arrivals" in in_cluster(ulpscope, WAIT).fault("barrier")


@pytest.mark.parametrize(
    ("operation", "combine"), [("add.u32", np.add), ("max.s32", np.maximum), ("xor.b32", np.bitwise_xor)]
)
def test_bulk_reductions(ulpscope, operation, combine):
    copy = f"@%p1 cp.reduce.async.bulk.global.shared::cta.bulk_group.{operation} [%y], [tile], 128;"
    body = (
        f"st.shared.u32 [%r2], %i; fence.proxy.async; bar.sync 0; {copy} cp.async.bulk.commit_group; "
        "cp.async.bulk.wait_group 0;"
    )
    kernel = in_cluster(ulpscope, body, 2, outputs={"y": np.empty(32, np.uint32)}, zeroed=["y"])
    assert kernel.y() == combine(np.arange(32), np.arange(32, 64)).tolist()


def test_the_source_of_a_bulk_store_is_free_only_after_its_wait(ulpscope):
    def overwrite(pending):
        copy = "@%p1 cp.async.bulk.global.shared::cta.bulk_group [%y], [tile], 128; cp.async.bulk.commit_group;"
        wait = f"cp.async.bulk.wait_group.read {pending}; bar.sync 0;"
        return in_cluster(
            ulpscope, f"st.shared.u32 [%r2], %t; fence.proxy.async; bar.sync 0; {copy} {wait} st.shared.u32 [%r2], 0;"
        )

    assert overwrite(0).y() == [*range(32)]
    assert "may still read it" in overwrite(1).fault("race")


OTHER = (
    "mov.u32 %r4, %cluster_ctarank; xor.b32 %r4, %r4, 1; mapa.shared::cluster.u32 %r5, %r2, %r4; "
    "mapa.shared::cluster.u32 %r6, %r3, %r4;"
)
MEET = "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"


def test_shared_memory_of_another_block(ulpscope):
    def exchange(between, after, space="shared::cluster"):
        return in_cluster(
            ulpscope, f"{OTHER} st.shared.u32 [%r2], %i; {between} ld.{space}.u32 %r0, [%r5]; {STORE} {after}", 2
        )

    assert exchange(MEET, MEET).y() == [t ^ 32 for t in range(64)]
    assert "of block (" in exchange("bar.sync 0;", MEET).fault("race")
    assert "may have exited" in exchange(MEET, "").fault("race")
    assert "the block's own" in exchange(MEET, MEET, "shared").fault("out_of_bounds")
    assert "twice" in exchange("barrier.cluster.arrive;" + MEET, MEET).fault("barrier")


def test_asynchronous_stores_to_another_block(ulpscope):
    store = "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r5], %i, [%r6];"

    def exchange(wait):
        return in_cluster(
            ulpscope, f"{OTHER} {announce(128)} {store} {wait} ld.shared.u32 %r0, [%r2]; {STORE} {MEET}", 2
        )

    assert exchange(WAIT).y() == [t ^ 32 for t in range(64)]
    assert "asynchronous copy" in exchange(MEET).fault("race")


def test_clusters_need_hopper_and_must_divide_the_grid(ulpscope):
    assert "need Hopper" in in_cluster(ulpscope, STORE, 2, unit="ampere").refusal()
    kernel = in_cluster(ulpscope, STORE, 2)
    kernel.case.launch.write_text(kernel.case.launch.read_text().replace("grid = 2", "grid = 3"))
    assert "do not divide" in kernel.refusal()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            ".reg .b128 %q<2>; cvt.u64.u32 %d0, %t; mov.b128 %q0, {7, %d0}; .local .align 16 .b8 own[16];"
            "st.local.b128 [own], %q0; ld.local.b128 %q1, [own]; mov.b128 {%d1, %d2}, %q1; "
            "mad.lo.u64 %d1, %d2, 10, %d1;"
            "cvt.u32.u64 %r0, %d1;",
            [10 * t + 7 for t in range(32)],
        ),
        (
            "stacksave.u64 %d3; alloca.u64 %d0, 4, 16; alloca.u64 %d1, 4; st.local.u32 [%d0], %t; "
            "st.local.u32 [%d1], 1;"
            "ld.local.u32 %r0, [%d0]; stackrestore.u64 %d3; alloca.u64 %d2, 4, 16; ld.local.u32 %r1, [%d2]; "
            "add.u32 %r0, %r0, %r1;",
            [2 * t for t in range(32)],
        ),
        (
            "sub.s32 %r1, 5, %t; cvt.rn.f32.s32 %f0, %r1; redux.sync.max.abs.f32 %f1, %f0, -1; "
            "cvt.rni.u32.f32 %r0, %f1;",
            [26] * 32,
        ),
        (
            "sub.s32 %r1, 5, %t; cvt.rn.f32.s32 %f0, %r1; redux.sync.max.f32 %f1, %f0, -1; cvt.rni.u32.f32 %r0, %f1;",
            [5] * 32,
        ),
        (
            "cvt.rn.f32.u32 %f0, %t; min.f32 %f1, 20.0, %f0, 9.0; cvt.rni.u32.f32 %r0, %f1;",
            [min(t, 9) for t in range(32)],
        ),
        (
            "ld.global.v8.u32 {%r1, %r2, %r3, %r4, %r5, %r6, %r7, %r8}, [%x+32]; mad.lo.u32 %r0, %r2, 100, %r7;",
            [914] * 32,
        ),
    ],
)
def test_small_forms(ulpscope, body, expected):
    assert Kernel(ulpscope, body + STORE, target="sm_100a", unit="blackwell").y() == expected
