"""The PTX that is kept with the tests belongs to today's sources."""

import runpy
import shutil

from support.harness import REPOSITORY

SCRIPT = "scripts/compile_test_kernels.py"


def stale_sources(repository):
    return runpy.run_path(str(repository / SCRIPT))["stale_sources"]()


def test_no_kept_file_is_stale():
    assert stale_sources(REPOSITORY) == [], f"run {SCRIPT}"


def test_an_edit_of_a_source_is_noticed(tmp_path):
    for folder in ("scripts", "examples/cuda", "tests/cuda"):
        shutil.copytree(REPOSITORY / folder, tmp_path / folder)
    with (tmp_path / "examples/cuda/naf.cu").open("a") as source:
        source.write("// One more line.\n")
    assert stale_sources(tmp_path) == ["examples/cuda/naf.cu"]
