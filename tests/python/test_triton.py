"""Triton kernels on the interpreter."""

import mmap
import subprocess
import sys
from pathlib import Path

import pytest
import ulpscope
from support.harness import optional_module

torch, triton, tl = (optional_module(name) for name in ("torch", "triton", "triton.language"))
descriptors = optional_module("triton.tools.tensor_descriptor")
pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")


def line_of(words):
    lines = Path(__file__).read_text().splitlines()
    return f"test_triton.py:{next(i + 1 for i, line in enumerate(lines) if words in line)}"


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@triton.jit
def scale(x, y, factor, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, i < count)
    tl.store(y + i, values * factor, i < count)


def test_a_small_tile_in_place_and_a_view():
    x = torch.arange(64.0)
    with ulpscope.triton.on_cpu():
        scale[(1,)](x[16:], x[16:], 2.0, 48, 64)
        scale[(0,)](x, x, 2.0, 64, 64)
    assert x.tolist() == [*range(16), *range(32, 128, 2)]


def test_a_fault_names_the_python_line_and_can_be_waived():
    x, y, line = torch.ones(60), torch.zeros(64), line_of("values = tl.load(x + i")
    with ulpscope.triton.on_cpu(), pytest.raises(ulpscope.KernelFault, match=f'{line}.* of tensor "x"') as caught:
        scale[(1,)](x, y, 2.0, 61, 64)
    assert caught.value.kind == "out_of_bounds"
    with ulpscope.triton.on_cpu(waive=f"out_of_bounds@{line}"):
        scale[(1,)](x, y, 2.0, 61, 64)
    assert y.sum() == 120


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8])
def test_memory_from_empty_is_unwritten_until_someone_writes_it(dtype):
    y = torch.zeros(64)
    with ulpscope.triton.on_cpu():
        x = torch.ones(64, dtype=dtype).new_empty(64)
        x[:16] = 1
        scale[(1,)](torch.ones(16), x[16:], 1.0, 16, 64)
        scale[(1,)](x, y, 2.0, 32, 64)
        with pytest.raises(ulpscope.KernelFault, match=r'tensor "x" \(element \[32\]\), which nothing has written'):
            scale[(1,)](x, y, 2.0, 48, 64)
    assert y[:32].eq(2).all()


def test_nothing_is_left_behind():
    before = torch.empty, torch.Tensor.data_ptr, torch.cuda.get_device_capability
    with ulpscope.triton.on_cpu("ada"):
        assert torch.cuda.get_device_capability() == (8, 9)
        with torch.device("meta"):
            assert torch.empty(3).is_meta
        compiled = scale[(1,)](torch.ones(4), torch.ones(4), 2.0, 4, 4)
    assert (torch.empty, torch.Tensor.data_ptr, torch.cuda.get_device_capability) == before
    assert "sm_89" in compiled.asm["ptx"]
    with pytest.raises(ulpscope.Error, match="NVIDIA"), ulpscope.triton.on_cpu("cdna3"):
        pass


@triton.jit
def product(a, b, c, K, M: tl.constexpr, N: tl.constexpr, STEP: tl.constexpr):
    rows, columns, steps = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, STEP)
    sums = tl.zeros((M, N), c.dtype.element_ty)
    for k in range(0, K, STEP):
        left = tl.load(a + rows * K + k + steps[None, :])
        sums = tl.dot(left, tl.load(b + (k + steps[:, None]) * N + columns), sums, out_dtype=c.dtype.element_ty)
    tl.store(c + rows * N + columns, sums)


@pytest.mark.parametrize(
    ("unit", "dtype", "arithmetic", "blocks"),
    [
        ("ampere", torch.float16, "ampere", 1),
        ("hopper", torch.bfloat16, "hopper-wgmma", 1),
        ("hopper", torch.float16, "hopper-wgmma", 2),
        ("hopper", torch.float8_e4m3fn, "hopper-wgmma", 1),
        ("blackwell-rtx", torch.float16, "blackwell-rtx", 1),
    ],
)
def test_a_pipelined_product_has_the_bits_of_the_unit(unit, dtype, arithmetic, blocks):
    a, b, c = torch.randn(128, 256).to(dtype), torch.randn(256, 64).to(dtype), torch.zeros(128, 64)
    with ulpscope.triton.on_cpu(unit):
        product[(1,)](a, b, c, 256, 128, 64, 64, num_stages=3, num_ctas=blocks)
    assert c.equal(torch.from_numpy(ulpscope.mma(a, b, unit=arithmetic)))


@triton.jit
def described_product(a, b, c, K, TILE: tl.constexpr, SPECIALISES: tl.constexpr):
    if isinstance(c, tl.tensor):
        a = tl.make_tensor_descriptor(a, [200, 232], [232, 1], [2 * TILE, TILE])
        c = tl.make_tensor_descriptor(c, [200, 72], [72, 1], [2 * TILE, TILE])
    row, column = tl.program_id(0) * 2 * TILE, tl.program_id(1) * TILE
    sums = tl.zeros((2 * TILE, TILE), tl.float32)
    for k in tl.range(0, K, TILE, warp_specialize=SPECIALISES):
        sums = tl.dot(a.load([row, k]), b.load([k, column]), sums)
    c.store([row, column], sums)


@pytest.mark.parametrize(
    ("unit", "specialises", "on_device"), [("ampere", False, False), ("hopper", False, False), ("hopper", True, True)]
)
def test_tensor_descriptors(unit, specialises, on_device):
    a, b = torch.randn(200, 232).half(), torch.randn(232, 72).half()
    describe = descriptors.TensorDescriptor.from_tensor
    with ulpscope.triton.on_cpu(unit):
        c = torch.empty(200, 72)
        left, result = (x if on_device else describe(x, [128, 64]) for x in (a, c))
        described_product[(2, 2)](left, describe(b, [64, 64]), result, 232, 64, specialises)
    assert c.equal(torch.from_numpy(ulpscope.mma(a, b, unit=unit)))


@triton.autotune([triton.Config({"STEP": step}, num_stages=4) for step in (512, 16, 32)], key=[])
@triton.jit
def tuned(a, b, c, K, STEP: tl.constexpr):
    product(a, b, c, K, 64, 64, STEP)


def test_an_autotuner_takes_a_configuration_that_fits():
    a, b, c = torch.ones(64, 2048).half(), torch.ones(2048, 64).half(), torch.zeros(64, 64)
    for config, step in ((0, 16), (2, 32), (4, 16)):
        with ulpscope.triton.on_cpu("ada", config=config):
            tuned[(1,)](a, b, c.zero_(), 2048)
        assert tuned.best_config.kwargs["STEP"] == step
        assert c.eq(2048).all()
    assert tuned.cache == {}


@triton.jit
def gather_rows(table, y, constants):
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    value = tl.load(row) * constants[0] + constants[1]
    tl.store(y + tl.program_id(0), value)
    tl.device_print("value", value)
    tl.device_assert(value < 100, "too large")


def test_tables_of_pointers_tuples_printing_and_assertions(capsys):
    rows, y = [torch.full((3,), 2.0), torch.full((3,), 5.0)], torch.zeros(2)
    with ulpscope.triton.on_cpu():
        table = torch.tensor([row.data_ptr() for row in rows])
        gather_rows[(2,)](table, y, (3.0, -7), debug=True, num_warps=1)
        assert y.tolist() == [-1, 8]
        assert "value: 8.0" in capsys.readouterr().out
        with pytest.raises(ulpscope.KernelFault, match="too large"):
            gather_rows[(2,)](table, y, (30.0, -7), debug=True, num_warps=1)


def test_a_table_may_point_into_the_first_4_gb():
    """That is where Debian's Python has its heap."""
    map_32bit = 0x40
    memory = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | map_32bit)
    row, y = torch.frombuffer(memory, dtype=torch.float32).fill_(2), torch.zeros(1)
    with ulpscope.triton.on_cpu():
        gather_rows[(1,)](torch.tensor([row.data_ptr()]), y, (3.0, -7), debug=True, num_warps=1)
    assert y.tolist() == [-1]


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        scale[(1,)](x, y := torch.empty_like(x), 3.0, len(x), 64)
        return y

    @staticmethod
    def backward(ctx, dy):
        scale[(1,)](dy.contiguous(), dx := torch.empty_like(dy), 3.0, len(dy) - 1, 64)
        return dx


def test_a_gradient_that_is_left_unwritten_is_nan():
    x = torch.ones(5, requires_grad=True)
    with ulpscope.triton.on_cpu():
        Scaled.apply(x).sum().backward()
    assert x.grad[:4].eq(3).all()
    assert x.grad[4].isnan()


SUITE = """import torch, triton, triton.language as tl

CAPABILITY = triton.runtime.driver.active.get_current_target().arch

@triton.jit
def one(x):
    tl.store(x, 1)

def test_one():
    one[(1,)](x := torch.empty(1))
    assert (x.item(), CAPABILITY) == (1, 80)
"""


def test_an_option_of_pytest_turns_it_on_for_a_suite(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)
    options = ["-p", "_ulpscope_pytest", "--triton-on-cpu", "--triton-unit=ampere", "-n", "1"]
    done = subprocess.run([sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout + done.stderr
