"""The commands in the manual print what it shows, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.harness import BUILD, REPOSITORY
from support.manual_files import FILES, PRINTS_WHAT_VARIES

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("[be]*/*/README.md")])
NAMES = {page: str(page.relative_to(REPOSITORY)) for page in PAGES}
NEEDS = {"cuda": "nvcc", "exec": "nvcc", "wgsl": "webgpu", "cnn-v2": "webgpu"}


def transcripts(page):
    """Each `$ command` of a console block, and the text under it."""
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    pattern = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
    return [found for block in blocks for found in pattern.findall(block)]


def as_pattern(shown, figures_vary):
    """A line of three dots stands for any lines, and three dots in a line for any words. Wrapping does not count."""
    parts = [re.escape(" ".join(part.split())) for part in re.split(r"(?<!\S)\.\.\.(?!\S)", shown)]
    if figures_vary:
        parts = [re.sub(r"(\\-)?\d+(\\\.\d+)?(e\\[-+]\d+)?", r"\\S+", part) for part in parts]
    return ".*?".join(parts)


# The tutorial has edits between its commands, and a test of its own.
@pytest.mark.parametrize("page", [p for p in PAGES if transcripts(p) and p.stem != "tutorial"], ids=NAMES.get)
def test_each_command_prints_what_is_shown(request, tmp_path, like_a_checkout, page):
    if page.stem in NEEDS:
        request.getfixturevalue(NEEDS[page.stem])
    FILES.get(NAMES[page], lambda _: None)(tmp_path)
    environment = os.environ | {"PATH": f"{BUILD}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
    options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    failures = []
    for command, shown in transcripts(page):
        printed = subprocess.run(["bash", "-c", command], text=True, check=False, **options).stdout
        if not re.fullmatch(as_pattern(shown, NAMES[page] in PRINTS_WHAT_VARIES), " ".join(printed.split())):
            failures.append(f"$ {command}\n{printed}")
    assert not failures, "".join(failures)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{NAMES[page]}: {path}#{anchor}")
    assert not broken


def test_the_readme_leads_to_every_page():
    readme = (REPOSITORY / "README.md").read_text()
    assert [name for name in NAMES.values() if name.startswith("docs/") and f"({name})" not in readme] == []
