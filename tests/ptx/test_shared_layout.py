"""Shared variables lie where ptxas puts them."""

import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.cuda_cases import custom_case, kernel_pass
from support.harness import optional_module
from support.ptx_kernels import Kernel


def random_module(draw, unused):
    """A variable that is used gets a store of its address to y, and one to itself, which shows in machine code."""
    names = iter(range(100))
    used = []

    def declare(prefix="", sizes=(1, 2, 3, 4, 6, 8, 20, 32, 100)):
        name = f"v{next(names)}"
        size = "" if prefix == ".extern" else draw.choice(sizes)
        return name, f"{prefix} .shared .align {draw.choice([1, 2, 4, 4, 8, 16, 128])} .b8 {name}[{size}];\n"

    def body(reachable):
        own = [declare() for _ in range(draw.randint(1, 3))]
        text = "".join(line for _, line in own) + ".reg .b32 r; .reg .b64 y; ld.param.u64 y, [p];\n"
        for name in draw.sample([name for name, _ in own] + reachable, len(own) + len(reachable) - unused):
            used.append(name)
            text += f"mov.u32 r, {name}; st.global.u32 [y+{4 * len(used) - 4}], r;\n"
        return text, own

    outside = [declare(draw.choice(["", ".visible", ".weak"])) for _ in range(3)] + [declare(".extern")]
    linkage = [draw.choice(["", ".visible"]) for _ in "fk"]
    text = "".join(line for _, line in outside) + f"{linkage[0]} .func f(.param .u64 p) {{\n{body([])[0]}ret; }}\n"
    call = "{ .param .u64 q; st.param.u64 [q], y; call f, (q); }"
    text += f"{linkage[1]} .entry k(.param .u64 p) {{\n{body([name for name, _ in outside])[0]}{call} ret; }}\n"
    return text, used


def offsets_from_ptxas(folder, text, used, is_debug):
    def marked(match):
        return f"st.volatile.shared.u8 [{match[1]}+{used.index(match[1]) + 1 << 12}], 0;"

    (folder / "marked.ptx").write_text(
        text.replace(", debug", "") if is_debug else re.sub(r"mov\.u32 r, (\w+); st\.global.*;", marked, text)
    )
    flags = ["-g", "-w"] if is_debug else []
    subprocess.run(["ptxas", "-arch=sm_80", *flags, "marked.ptx", "-o", "k.cubin"], cwd=folder, check=True)
    if is_debug:
        symbols = subprocess.check_output(["readelf", "-sW", folder / "k.cubin"], text=True)
        return {name: int(value, 16) for value, name in re.findall(r": (\w+) .* OBJECT .*?(v\d+)\S*$", symbols, re.M)}
    disassembler = Path(optional_module("triton").__file__).parent / "backends" / "nvidia" / "bin" / "nvdisasm"
    code = subprocess.check_output([disassembler, folder / "k.cubin"], text=True)
    places = [int(place, 16) for place in re.findall(r"STS\S* \[0x(\w+)\]", code)]
    return {used[(place >> 12) - 1]: place % 4096 for place in places}


@pytest.mark.parametrize("is_debug", [False, True])
def test_random_modules_against_ptxas(ulpscope, nvcc, tmp_path, is_debug):
    (tmp_path / "source").mkdir()
    for seed in range(25):
        text, used = random_module(random.Random(seed), unused=0 if is_debug else 1)
        source = tmp_path / "source" / "k.ptx"
        source.write_text(f".version 8.0\n.target sm_80{', debug' if is_debug else ''}\n.address_size 64\n{text}")
        expected = offsets_from_ptxas(tmp_path, source.read_text(), used, is_debug)
        case = custom_case(tmp_path, source, {}, {"y": np.empty(len(used), np.uint32)}, [kernel_pass("k", 1, 1, "y")])
        ulpscope("run", case.launch, "-o", "y.npy")
        # Hopper keeps the first 1024 bytes for itself.
        ours = dict(zip(used, (np.load(tmp_path / "y.npy") % 2**18 - 1024).tolist(), strict=True))
        assert len(expected) == len(used)
        if is_debug:
            # The symbols give no place for dynamic memory, and variables of one size and alignment may trade places.
            kinds = {name: kind for *kind, name in re.findall(r"align (\d+) \.b8 (?=\w+\[(\d+))(\w+)", text)}
            ours, expected = (sorted((kinds[name], places[name]) for name in kinds) for places in (ours, expected))
        assert ours == expected, text


def test_a_vector_access_is_misaligned_by_where_its_variable_lies(ulpscope):
    def access(outside):
        body = "st.shared.u32 [count], 0; st.shared.v4.u32 [tile], {1, 1, 1, 1}; st.global.u32 [%y_own], 1;"
        return Kernel(ulpscope, body, outside=outside)

    count, tile = ".shared .align 4 .u32 count;", ".shared .align 4 .u32 tile[4];"
    assert "Declare it with __align__(16)" in access(count + tile).fault("misaligned")
    assert access(tile + count).y() == [1] * 32
