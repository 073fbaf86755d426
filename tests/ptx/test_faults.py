"""Each fault that a GPU hides, planted in a few lines of PTX, and beside it the same lines put right."""

import numpy as np
import pytest
from support.ptx_kernels import Kernel, places_in

STORE = "st.global.u32 [%y_own], %r0;"
# %r1 is the address of the thread's own word of the tile, and %r2 that of the thread 32 further on, or back.
TILE = ".shared .align 16 .u32 tile[64];"
TILE_WORDS = "mov.u32 %r1, tile; xor.b32 %r2, %t, 32; mad.lo.u32 %r2, %r2, 4, %r1; mad.lo.u32 %r1, %t, 4, %r1;\n"


def test_a_read_past_the_end_names_the_thread_the_buffer_and_the_line(ulpscope):
    kernel = Kernel(ulpscope, f"ld.global.u32 %r0, [%x_own+4];\n{STORE}", grid=2)
    message = kernel.fault("out_of_bounds")
    assert f"{kernel.place('%x_own+4')}: thread (31, 0, 0) of block (1, 0, 0) reads 4 bytes out of bounds" in message
    assert 'at byte 256 of buffer "x", which has 256 bytes' in message


@pytest.mark.parametrize(
    ("outside", "access", "words"),
    [
        ("", "st.global.u32 [%y_own+-4], 0;", 'at byte -4 of buffer "y"'),
        ("", "mov.u64 %d0, 0; ld.global.u32 %r0, [%d0];", "through a null pointer"),
        (TILE, "st.shared.u32 [tile+256], 0;", "at byte 256 of"),
        (".extern .shared .align 4 .u32 sized[];", "st.shared.u32 [sized], 0;", "The launch gives that size"),
        ("", ".local .align 4 .u32 own[2]; st.local.u32 [own+8], 0;", "at byte 8 of"),
        (".const .align 4 .u32 table[2] = {1, 2};", "ld.const.u32 %r0, [table+8];", "at byte 8 of"),
        (".const .align 4 .u32 table[2];", "cvta.const.u64 %d0, table; st.u32 [%d0], 0;", "read-only"),
        (TILE, "cvta.shared.u64 %d0, tile; ld.global.u32 %r0, [%d0];", "not one of .global memory"),
    ],
)
def test_each_kind_of_memory_has_its_bounds(ulpscope, outside, access, words):
    assert words in Kernel(ulpscope, f"mov.u32 %r0, 0; {access}\n{STORE}", outside=outside).fault("out_of_bounds")


def test_one_shared_array_does_not_run_into_the_next(ulpscope):
    outside = ".shared .align 4 .u32 first[2]; .shared .align 4 .u32 second[2];"
    body = f"st.shared.u32 [second], 1;\nld.shared.u32 %r0, [first+8];\n{STORE}"
    assert "first" in Kernel(ulpscope, body, outside=outside).fault("out_of_bounds")


def test_a_guarded_access_touches_nothing(ulpscope):
    body = f"mov.u32 %r0, 99; setp.lt.u32 %p0, %t, 31; @%p0 ld.global.u32 %r0, [%x_own+4]; {STORE}"
    assert Kernel(ulpscope, body).y() == [*range(1, 32), 99]


@pytest.mark.parametrize(
    ("load", "multiple"), [("u32 %r0, [%x+2]", 4), ("v2.u32 {%r0, %r1}, [%x+4]", 8), ("u64 %d0, [%x+12]", 8)]
)
def test_a_misaligned_access(ulpscope, load, multiple):
    kernel = Kernel(ulpscope, f"mov.u32 %r0, 0;\nld.global.{load};\n{STORE}")
    message = kernel.fault("misaligned")
    assert places_in(message) == [kernel.place(load)]
    assert 'buffer "x"' in message
    assert f"a multiple of {multiple}" in message


def test_a_value_from_unwritten_memory_is_followed_to_the_output(ulpscope):
    body = f"{TILE_WORDS}setp.ne.u32 %p0, %t, 37; @%p0 st.shared.u32 [%r1], %t; bar.sync 0;\n"
    kernel = Kernel(ulpscope, f"{body}ld.shared.u32 %r3, [%r2];\nadd.u32 %r0, %r3, 1;\n{STORE}", block=64, outside=TILE)
    message = kernel.fault("unwritten_read")
    assert places_in(message) == [kernel.place("ld.shared"), kernel.place(STORE)]
    assert "thread (5, 0, 0)" in message
    assert "tile" in message


@pytest.mark.parametrize(
    ("use", "words"),
    [
        ("setp.eq.u32 %p0, %r1, 0; @%p0 bra over; mov.u32 %r0, 1; over:", "decides a branch"),
        ("mad.wide.u32 %d0, %r1, 4, %x; ld.global.u32 %r2, [%d0];", "is an address"),
        ("shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1;", "is stored to"),
    ],
)
def test_other_uses_of_an_unwritten_value(ulpscope, use, words):
    body = f"mov.u32 %r0, 0; ld.shared.u32 %r1, [tile];\n{use}\n{STORE}"
    assert words in Kernel(ulpscope, body, outside=TILE).fault("unwritten_read")


@pytest.mark.parametrize(
    "drop", ["setp.lt.u32 %p0, %t, 32; selp.b32 %r0, %t, %r1, %p0;", "and.b32 %r1, %r1, 0; or.b32 %r0, %r1, %t;"]
)
def test_an_unwritten_value_that_is_dropped_is_no_fault(ulpscope, drop):
    assert Kernel(ulpscope, f"ld.shared.u32 %r1, [tile]; {drop} {STORE}", outside=TILE).y() == [*range(32)]


@pytest.mark.parametrize("maximum", ["max.f32 %f0, %f0, %f1;", "min.f32 %f0, %f0, %f1;"])
def test_a_running_extreme_needs_its_start(ulpscope, maximum):
    def extreme(start):
        loop = (
            f"loop: cvt.rn.f32.u32 %f1, %r1;\n{maximum}\nadd.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 4; @%p0 bra loop;"
        )
        return Kernel(ulpscope, f"{start} mov.u32 %r1, 0; {loop}\ncvt.rni.u32.f32 %r0, %f0;\n{STORE}")

    kernel = extreme("setp.ne.u32 %p1, %t, 9; @%p1 mov.f32 %f0, 1.0;")
    message = kernel.fault("unwritten_read")
    assert "thread (9, 0, 0) of block (0, 0, 0) reads a variable that was never given a value" in message
    assert places_in(message) == [kernel.place(maximum), kernel.place(STORE)]
    assert extreme("mov.f32 %f0, 1.0;").y() == [3 if "max" in maximum else 0] * 32


def test_a_variable_may_be_set_and_used_under_one_condition(ulpscope):
    body = (
        "setp.lt.u32 %p0, %t, 9; @!%p0 bra over; mov.u32 %r1, 7; over: add.u32 %r2, %r1, %t; selp.b32 %r0, %r2, 0, %p0;"
    )
    assert Kernel(ulpscope, body + STORE, grid=2).y() == [7 + t if t < 9 else 0 for t in range(32)] * 2


@pytest.mark.parametrize(
    "pair",
    [
        "mov.b16 %h0, 0x4000; mov.b32 %r2, {%h0, %h1}; mul.f16x2 %r3, %r2, %r2;",
        "mov.f32 %f0, 4.0; cvt.rn.f16x2.f32 %r3, %f1, %f0;",
        "mov.f32 %f0, 4.0; cvt.rn.satfinite.e4m3x2.f32 %h2, %f1, %f0; cvt.rn.f16x2.e4m3x2 %r3, %h2;",
    ],
)
def test_the_halves_of_a_pair_are_apart(ulpscope, pair):
    def store(half):
        loads = "ld.shared.b16 %h1, [tile]; ld.shared.f32 %f1, [tile];"
        body = f"{loads} {pair} mov.b32 {{%h3, %h4}}, %r3; cvt.rni.u32.f16 %r0, {half}; {STORE}"
        return Kernel(ulpscope, body, outside=TILE)

    assert store("%h3").y() == [4] * 32
    store("%h4").fault("unwritten_read")


def test_shared_memory_is_not_inherited_from_an_earlier_block(ulpscope):
    body = f"setp.eq.u32 %p0, %i, 0; @%p0 st.shared.u32 [tile], 7; bar.sync 0; ld.shared.u32 %r0, [tile]; {STORE}"
    assert "block (1, 0, 0)" in Kernel(ulpscope, body, grid=2, outside=TILE).fault("unwritten_read")


def test_a_sum_into_an_output_needs_its_zero(ulpscope):
    body, total = "red.global.add.u32 [%y], %t;", {"y": np.empty(1, np.uint32)}
    assert 'buffer "y"' in Kernel(ulpscope, body, outputs=total).fault("unwritten_read")
    assert Kernel(ulpscope, body, outputs=total, zeroed=["y"]).y() == [sum(range(32))]


def test_a_shuffle_from_a_lane_that_has_left(ulpscope):
    body = f"setp.ge.u32 %p0, %t, 16; @%p0 ret; shfl.sync.down.b32 %r0, %t, 1, 31, 0xffff; {STORE}"
    assert "shuffles from lane 16, which takes no part" in Kernel(ulpscope, body).fault("unwritten_read")


def test_an_output_that_is_never_written_names_its_neighbours_writer(ulpscope):
    kernel = Kernel(ulpscope, "setp.lt.u32 %p0, %i, 60;\n@%p0 st.global.u32 [%y_own], %i;", grid=2)
    message = kernel.fault("unwritten_output")
    assert '4 of the 64 elements of buffer "y" are never written, first [60]' in message
    assert f"thread (27, 0, 0) of block (1, 0, 0), at {kernel.place('@%p0')}" in message


def test_half_of_an_element_is_not_enough(ulpscope):
    assert "32 of the 32" in Kernel(ulpscope, "st.global.u16 [%y_own], 0;").fault("unwritten_output")


def exchange(between):
    return f"{TILE_WORDS}st.shared.u32 [%r1], %t;\n{between}\nld.shared.u32 %r0, [%r2];\n{STORE}"


def test_a_read_without_a_barrier_names_both_threads_and_both_lines(ulpscope):
    kernel = Kernel(ulpscope, exchange(""), block=64, outside=TILE)
    message = kernel.fault("race")
    assert set(places_in(message)) == {kernel.place("st.shared"), kernel.place("ld.shared")}
    for words in ("thread (0, 0, 0)", "thread (32, 0, 0)", "tile", "No barrier lies between them"):
        assert words in message


@pytest.mark.parametrize("barrier", ["bar.sync 0;", "barrier.sync 3, 64;", "bar.red.or.pred %p0, 0, 1;"])
def test_with_a_barrier_it_is_right(ulpscope, barrier):
    assert Kernel(ulpscope, exchange(barrier), block=64, outside=TILE).y() == [t ^ 32 for t in range(64)]


def test_a_barrier_of_each_warp_does_not_order_two_warps(ulpscope):
    Kernel(ulpscope, exchange("bar.warp.sync -1;"), block=64, outside=TILE).fault("race")


def test_overwriting_what_another_warp_may_still_read(ulpscope):
    kernel = Kernel(ulpscope, exchange("bar.sync 0;") + "\nst.shared.u32 [%r1], 99;", block=64, outside=TILE)
    assert kernel.place("99;") in places_in(kernel.fault("race"))


def test_lanes_of_one_warp_need_syncwarp(ulpscope):
    def neighbours(between):
        return Kernel(ulpscope, exchange(between).replace("%t, 32;", "%t, 1;"), outside=TILE)

    assert "No __syncwarp() or barrier" in neighbours("").fault("race")
    assert neighbours("bar.warp.sync -1;").y() == [t ^ 1 for t in range(32)]


def test_threads_may_store_one_value_to_one_place_but_not_two(ulpscope):
    def all_store(value):
        body = f"st.shared.u32 [tile], {value}; bar.sync 0; ld.shared.u32 %r0, [tile]; {STORE}"
        return Kernel(ulpscope, body, block=64, outside=TILE)

    assert all_store("5").y() == [5] * 64
    all_store("%warp").fault("race")
    all_store("%lane").fault("race")


def test_bytes_of_one_word_are_apart(ulpscope):
    body = "mov.u32 %r1, tile; add.u32 %r1, %r1, %t; st.shared.u8 [%r1], %t; ld.shared.u8 %r0, [%r1];"
    assert Kernel(ulpscope, body + STORE, block=64, outside=TILE).y() == [*range(64)]


@pytest.mark.parametrize("threads", [1, 2])
def test_blocks_that_add_to_one_place_need_an_atomic(ulpscope, threads):
    def add(lines):
        return Kernel(ulpscope, lines, outputs={"y": np.empty(1, np.uint32)}, block=1, grid=40, zeroed=["y"])

    plain = add("ld.global.u32 %r0, [%y];\nadd.u32 %r0, %r0, 1;\nst.global.u32 [%y], %r0;")
    message = plain.fault("race", "--threads", threads)
    assert "block (1, 0, 0)" in message
    assert "A GPU runs blocks in any order" in message
    assert add("red.global.add.u32 [%y], 1;").y("--threads", threads) == [40]


@pytest.mark.parametrize("reader", [0, 63])
def test_a_shared_sum_is_complete_only_after_a_barrier(ulpscope, reader):
    def total(between):
        body = f"st.shared.u32 [tile], 0; bar.sync 0; red.shared.add.u32 [tile], 1; bar.warp.sync -1; {between}"
        read = f"setp.eq.u32 %p0, %t, {reader}; @%p0 ld.shared.u32 %r0, [tile]; @%p0 st.global.u32 [%y], %r0;"
        return Kernel(ulpscope, body + read, outputs={"y": np.empty(1, np.uint32)}, block=64, outside=TILE)

    total("").fault("race")
    assert total("bar.sync 0;").y() == [64]


def across_blocks(ulpscope, body):
    outputs = {name: np.empty(1, np.uint32) for name in ("y", "sum", "count")}
    return Kernel(ulpscope, body, outputs=outputs, block=1, grid=4, zeroed=outputs)


def test_the_last_block_is_the_one_that_a_fenced_counter_names(ulpscope):
    def total(choice):
        read = "setp.ne.u32 %p0, %r1, 3; @%p0 ret;\nld.global.u32 %r0, [%sum];\nst.global.u32 [%y], %r0;"
        return across_blocks(ulpscope, f"red.global.add.u32 [%sum], 5;\n{choice} {read}")

    kernel = total("mov.u32 %r1, %block;")
    assert places_in(kernel.fault("race")) == [kernel.place("[%sum];"), kernel.place("red.global")]
    count = "atom.global.add.u32 %r1, [%count], 1;"
    total(count).fault("race")
    assert total(f"membar.gl; {count}").y() == [20]


@pytest.mark.parametrize(
    ("steps", "is_race"),
    [
        ("WRITE membar.gl; TICKET", False),
        ("WRITE membar.gl; OTHER TICKET", False),
        ("WRITE RELEASING", False),
        ("WRITE TICKET membar.gl;", True),
        ("membar.gl; bar.sync 0; WRITE TICKET", True),
        ("membar.gl; bar.sync 0; WRITE bar.sync 0; TICKET", True),
    ],
)
def test_a_write_is_published_only_by_a_fence_between_it_and_the_ticket(ulpscope, steps, is_race):
    for word, code in {
        "WRITE": "st.global.u32 [%y_own], 5;",
        "OTHER": "setp.eq.u32 %p0, %block, 0; @%p0 st.global.u32 [%y+16], 1;",
        "TICKET": "atom.global.add.u32 %r1, [%count], 1;",
        "RELEASING": "atom.acq_rel.gpu.global.add.u32 %r1, [%count], 1;",
    }.items():
        steps = steps.replace(word, code)
    read = "setp.ne.u32 %p0, %r1, 3; @%p0 ret; membar.gl; ld.global.u32 %r0, [%y+4]; st.global.u32 [%y+20], %r0;"
    outputs = {"y": np.empty(6, np.uint32), "count": np.empty(1, np.uint32)}
    kernel = Kernel(ulpscope, steps + read, outputs=outputs, block=1, grid=4, zeroed=list(outputs))
    assert kernel.fault("race") if is_race else kernel.y()[5] == 5


def test_a_plain_read_may_decide_whether_an_atomic_is_needed(ulpscope):
    body = "ld.global.u32 %r0, [%y]; setp.gt.u32 %p0, %block, %r0; @%p0 red.global.max.u32 [%y], %block;"
    assert across_blocks(ulpscope, body).y() == [3]


def test_a_counter_without_a_fence_may_be_reset_but_hides_no_race(ulpscope):
    count = "atom.global.add.u32 %r1, [%count], 1; setp.eq.u32 %p0, %r1, 3; @%p0 st.global.u32 [%count], 0;"
    assert across_blocks(ulpscope, count).run()["count"] == 0
    add = "ld.global.u32 %r0, [%y]; add.u32 %r0, %r0, 1; st.global.u32 [%y], %r0;"
    assert 'buffer "y"' in across_blocks(ulpscope, count + add).fault("race")


@pytest.mark.parametrize(
    ("wait", "is_enough"),
    [("", False), ("cp.async.wait_group 1;", False), ("cp.async.wait_group 0;", True), ("cp.async.wait_all;", True)],
)
def test_an_asynchronous_copy_must_be_waited_for(ulpscope, wait, is_enough):
    copy = "cp.async.ca.shared.global [%r1], [%x_own], 4; cp.async.commit_group;"
    body = f"{TILE_WORDS}{copy} {wait} bar.sync 0; ld.shared.u32 %r0, [%r2]; {STORE}"
    kernel = Kernel(ulpscope, body, block=64, outside=TILE)
    if is_enough:
        assert kernel.y() == [t ^ 32 for t in range(64)]
    else:
        assert "has not been waited for" in kernel.fault("race")


def test_a_barrier_in_each_arm_of_a_branch(ulpscope):
    body = "setp.lt.u32 %p0, %t, 7; @%p0 bra other;\nbar.sync 0; // first\nret;\nother: bar.sync 0; // second\n"
    kernel = Kernel(ulpscope, body)
    message = kernel.fault("barrier")
    assert set(places_in(message)) == {kernel.place("// first"), kernel.place("// second")}
    assert "thread (7, 0, 0)" in message


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("barrier.sync 1, 96;", "it needs 96 threads, and only 64 come"),
        ("bar.sync %warp;", "waits for ever"),
        ("bar.sync 16;", "Barriers go up to 15"),
        ("bar.warp.sync 0xffff;", "which leaves it out"),
        (
            "setp.lt.u32 %p0, %lane, 8; @%p0 ret; movmatrix.sync.aligned.m8n8.trans.b16 %r0, %t;",
            "it takes all 32 lanes",
        ),
    ],
)
def test_other_barriers_that_cannot_complete(ulpscope, body, words):
    assert words in Kernel(ulpscope, body, block=64).fault("barrier")


def test_threads_that_have_returned_hold_up_no_barrier(ulpscope):
    body = "st.global.u32 [%y_own], 1; setp.ge.u32 %p0, %t, 40; @%p0 ret; bar.sync 0; st.global.u32 [%y_own], 2;"
    assert Kernel(ulpscope, body, block=96).y() == [2] * 40 + [1] * 56


def test_the_step_limit_ends_a_loop_and_can_be_raised(ulpscope):
    body = f"mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 5000;\n@%p0 bra again;\n{STORE}"
    kernel = Kernel(ulpscope, body)
    assert places_in(kernel.fault("step_limit", "--set", "step_limit=1000")) == [kernel.place("bra again")]
    assert kernel.y() == [5000] * 32


@pytest.mark.parametrize(
    "loop", ["again: bra again;", "again: ld.volatile.global.u32 %r0, [%x]; setp.eq.u32 %p0, %r0, 0; @%p0 bra again;"]
)
def test_an_endless_loop_ends_without_a_setting(ulpscope, loop):
    Kernel(ulpscope, loop).fault("step_limit")


def test_a_fault_in_a_function_names_its_caller(ulpscope):
    outside = ".func peek(.param .u64 at) { .reg .b64 a; .reg .b32 v; ld.param.u64 a, [at];\nld.u32 v, [a+999]; ret; }"
    kernel = Kernel(ulpscope, "{ .param .u64 at; st.param.u64 [at], %x;\ncall peek, (at); }", outside=outside)
    assert places_in(kernel.fault("out_of_bounds")) == [kernel.place("a+999"), kernel.place("call peek")]


def test_line_information_names_the_line_of_the_cu_file(ulpscope):
    kernel = Kernel(ulpscope, ".loc 1 42 7\nld.global.u32 %r0, [%x+999];", outside='.file 1 "/home/a/softmax.cu"')
    assert "softmax.cu:42" in kernel.fault("out_of_bounds")


@pytest.mark.parametrize("writer", [0, 1])
@pytest.mark.parametrize("place", ["global.u32 {}[%y]", "shared.u32 {}[tile]"])
def test_a_load_is_in_a_race_only_if_its_value_is_used(ulpscope, place, writer):
    """The writing warp runs before the other or after it, whose lanes all load. One or none keeps the value."""

    def race(keeper):
        start = f"st.{place.format('')}, 1; bar.sync 0; setp.eq.u32 %p0, %warp, {writer};"
        load = f"@!%p0 ld.{place.format('%r1, ')}; setp.eq.u32 %p1, %t, {keeper}; selp.b32 %r0, %r1, 0, %p1;"
        body = f"{start}\n@%p0 st.{place.format('')}, 2;\n{load}\nst.global.u32 [%z_own], %r0;"
        return Kernel(
            ulpscope,
            body,
            outputs={"y": np.empty(1, np.uint32), "z": np.empty(64, np.uint32)},
            block=64,
            outside=TILE,
            zeroed="y",
        )

    assert not race(99).run()["z"].any()
    kernel = race(32 * (1 - writer) + 3)
    assert set(places_in(kernel.fault("race"))) == {kernel.place(", 2;"), kernel.place("@!%p0 ld")}


@pytest.mark.parametrize(
    ("ending", "is_safe"),
    [
        ("ADD membar.gl; bar.sync 0; UNLOCK", True),
        ("ADD membar.gl; UNLOCK", False),
        ("membar.gl; bar.sync 0; UNLOCK ADD", False),
    ],
)
@pytest.mark.parametrize("block", [32, 128])
def test_a_lock_is_released_only_after_all_its_stores(ulpscope, ending, is_safe, block):
    lock = "setp.ne.u32 %p0, %t, 0; @%p0 bra held; spin: atom.global.cas.b32 %r1, [%lock], 0, 1;"
    lock += "setp.ne.u32 %p1, %r1, 0; @%p1 bra spin; held: membar.gl; bar.sync 0;"
    add = "mad.wide.u32 %d0, %t, 4, %y; ld.global.u32 %r0, [%d0]; add.u32 %r0, %r0, 1; st.global.u32 [%d0], %r0;"
    body = lock + ending.replace("ADD", add).replace(
        "UNLOCK", "bar.warp.sync -1; @!%p0 atom.global.exch.b32 %r1, [%lock], 0;"
    )
    outputs = {"y": np.empty(block, np.uint32), "lock": np.empty(1, np.uint32)}
    kernel = Kernel(ulpscope, body, outputs=outputs, block=block, grid=3, zeroed=outputs)
    if is_safe or (block == 32 and ending.startswith("ADD")):
        assert kernel.y() == [3] * block
    else:
        assert "may release its lock" in kernel.fault("race")


@pytest.mark.parametrize(
    ("kind", "body", "line", "expected"),
    [
        ("race", exchange("").replace("%t, 32;", "%t, 1;"), "ld.shared", [t ^ 1 for t in range(32)]),
        ("race", exchange("").replace("%t, 32;", "%t, 1;"), "st.shared", [t ^ 1 for t in range(32)]),
        ("out_of_bounds", f"ld.global.u32 %r0, [%x_own+4];\n{STORE}", "%x_own+4", [*range(1, 32), 0]),
        ("unwritten_read", f"ld.shared.u32 %r1, [tile];\nmul.lo.u32 %r0, %r1, 0; {STORE}", "ld.shared", [0] * 32),
    ],
)
def test_a_known_fault_can_be_waived_by_its_kind_and_line(ulpscope, kind, body, line, expected):
    kernel = Kernel(ulpscope, body, outside=TILE)
    other_kind = "race" if kind != "race" else "out_of_bounds"
    kernel.fault(kind, "--set", f"waive={other_kind}@{kernel.place(line)},{kind}@{kernel.place('mad.lo.u32 %i')}")
    assert "names no line" in kernel.refusal("--set", f"waive={kind}@k.ptx:999")
    kernel.case.launch.write_text(f"waive = ['{kind}@{kernel.place(line)}']\n{kernel.case.launch.read_text()}")
    assert kernel.y() == expected
    assert f"waiving {kind}@{kernel.place(line)}" in ulpscope(*kernel.command).stdout


@pytest.mark.parametrize(("kept", "is_race"), [("%t", False), ("%r1", True)])
def test_a_branch_through_arithmetic_passes_a_race_on_to_what_it_computes(ulpscope, kept, is_race):
    body = (
        "setp.eq.u32 %p0, %t, 0; @%p0 st.shared.u32 [tile], 1; bar.sync 0; @%p0 st.shared.u32 [tile], 2;"
        "setp.lt.u32 %p0, %t, 32; @%p0 ret; ld.shared.u32 %r0, [tile]; setp.eq.u32 %p1, %r0, 1;"
        f"@%p1 bra other; mov.u32 %r1, 5; bra join; other: mov.u32 %r1, 6; join: st.global.u32 [%y_own], {kept};"
    )
    kernel = Kernel(ulpscope, body, block=64, outside=TILE, zeroed=["y"])
    assert kernel.fault("race") if is_race else kernel.y()[63] == 63


def test_printing_uses_up_steps(ulpscope):
    outside = ".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a); .global .b8 text[3] = {97, 10, 0};"
    call = (
        "{ .param .b64 f; .param .b64 a; .param .b32 r; st.param.b64 [f], %d0; st.param.b64 [a], 0; "
        "call (r), vprintf, (f, a); }"
    )
    kernel = Kernel(ulpscope, f"mov.u64 %d0, text; again: {call} bra again;", outside=outside)
    assert ulpscope(*kernel.command, "--set", "step_limit=1e5", status=1).stderr.count("a\n") < 1e5 / 32
