"""Follows docs/tutorial.md as a reader does: makes its edits, types its commands, and expects its output."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support.harness import REPOSITORY, optional_module

optional_module("ulpscope.torch")

BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", (REPOSITORY / "docs" / "tutorial.md").read_text(), re.M | re.S)


def apply_edit(edit, file):
    lines = edit.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != left_out) for left_out in "+-")
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


def words_of(output):
    """Without the numbers, since PyTorch's random weights and the C library's functions vary in their last bits."""
    return re.sub(r"-?\d[\d.]*(e[-+]\d+)?", "0", output).split()


def test_each_step_gives_what_the_page_shows(tmp_path):
    shutil.copytree(REPOSITORY / "examples" / "tutorial", tmp_path, dirs_exist_ok=True)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    reports = []
    for kind, text in BLOCKS:
        if kind == "diff":
            apply_edit(text, tmp_path / "port.cpp")
        elif kind == "python":
            (tmp_path / "check.py").write_text(text)
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
            printed = subprocess.check_output(
                command, shell=True, cwd=tmp_path, env=environment, stderr=subprocess.STDOUT, text=True
            )
            assert words_of(printed) == words_of(shown), printed
            reports += [printed] if "check.py" in command else []
    assert "DIFFERS (gelu_tanh)" in reports[0]
    assert reports[1].splitlines()[-1].startswith("rounding")
