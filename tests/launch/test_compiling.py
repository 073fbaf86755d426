"""What nvcc is asked for, and when it need not be."""

import os
import shutil

import numpy as np
import pytest
from support.cuda_cases import custom_case, kernel_pass


@pytest.fixture
def run(ulpscope, nvcc, tmp_path):
    """Returns the kernel's result, and how often nvcc has run so far."""
    (tmp_path / "my source").mkdir()
    source = tmp_path / "my source" / "k.cu"
    source.write_text('#include "a value.h"\nextern "C" __global__ void k(int* y) { *y = VALUE; }')
    case = custom_case(tmp_path, source, {}, {"y": np.empty(1, np.int32)}, [kernel_pass("k", 1, 1, "y")])
    counter = tmp_path / "my source" / "nvcc"
    counter.write_text(f'#!/bin/sh\necho >> "{tmp_path}/calls"\nexec "{shutil.which("nvcc")}" "$@"\n')
    counter.chmod(0o755)

    def run(*options, cache=tmp_path / "cache"):
        environment = os.environ | {"PATH": f"{counter.parent}:{os.environ['PATH']}", "XDG_CACHE_HOME": str(cache)}
        ulpscope("run", case.launch, "-o", "y.npy", *options, env=environment)
        return np.load(tmp_path / "y.npy").item(), len((tmp_path / "calls").read_text())

    return run


def test_ptx_is_compiled_again_only_if_something_has_changed(run, tmp_path):
    header = tmp_path / "a value.h"
    header.write_text("#define VALUE 1")
    assert [run(), run()] == [(1, 1), (1, 1)]
    written = header.stat().st_mtime_ns
    header.write_text("#define VALUE 2")
    os.utime(header, ns=(written, written))
    assert [run(), run()] == [(2, 2), (2, 2)]
    (entry,) = (tmp_path / "cache" / "ulpscope" / "ptx").iterdir()
    entry.write_bytes(entry.read_bytes()[:-20])
    assert run() == (2, 3)
    assert run(cache=header) == (2, 4)


def test_the_unit_chooses_the_architecture(run, tmp_path):
    (tmp_path / "a value.h").write_text("#define VALUE __CUDA_ARCH__")
    assert [run("--set", f"unit={unit}")[0] for unit in ("ada", "hopper-wgmma", "blackwell")] == [890, 900, 1000]
