"""Includes go one way, as the table of folders in docs/architecture.md says."""

import graphlib
import re
from collections import Counter

from support.harness import REPOSITORY

SOURCES = REPOSITORY / "src"
# Each may use those before it, and every other folder all of them.
FOUNDATION = ["base", "numeric", "tensor"]


def allowed_includes():
    page = (REPOSITORY / "docs" / "architecture.md").read_text()
    rows = {name: set(re.findall(r"\w+", uses)) for name, uses in re.findall(r"^\| `(\w+)/` \|.*\|(.*)\|$", page, re.M)}
    for name, uses in rows.items():
        if uses == {"all"}:
            rows[name] = {other for other in rows if other != name and name not in rows[other]}
        rows[name] |= set(FOUNDATION[: FOUNDATION.index(name)] if name in FOUNDATION else FOUNDATION)
    return rows


def test_the_table_lists_every_folder_and_has_no_cycle():
    allowed = allowed_includes()
    assert set(graphlib.TopologicalSorter(allowed).static_order()) == {folder.name for folder in SOURCES.iterdir()}


def test_each_include_is_one_that_the_table_allows():
    allowed, strays = allowed_includes(), set()
    for file in SOURCES.glob("*/**/*.[hc]*"):
        folder = file.relative_to(SOURCES).parts[0]
        used = set(re.findall(r'^#include "(\w+)/', file.read_text(), re.M)) & allowed.keys()
        strays |= {f"{file.relative_to(SOURCES)} includes {other}/" for other in used - allowed[folder] - {folder}}
    assert not strays, "\n".join(sorted(strays))


def test_only_base_os_and_the_optional_back_ends_call_the_operating_system():
    system_header = re.compile(r"^#include <(sys/\w+|unistd|fcntl|dirent|dlfcn|spawn|poll|malloc)\.h>|\"/proc/", re.M)
    callers = {file.parent for file in SOURCES.glob("**/*.[hc]*") if system_header.search(file.read_text())}
    assert callers == {SOURCES / folder for folder in ("base/os", "cuda", "cudart", "wgsl")}


def test_no_two_types_share_a_name_in_one_namespace():
    """The linker would give both the constructors and the destructor of one."""
    types = Counter()
    for file in SOURCES.glob("**/*.[hc]*"):
        text = re.sub(r"^namespace \{$.*?^\}  // namespace$", "", file.read_text(), flags=re.M | re.S)
        for namespace, body in re.findall(r"^namespace ([\w:]+) \{$(.*?)^\}  // namespace \1$", text, re.M | re.S):
            types.update((namespace, name) for name in re.findall(r"^(?:class|struct) (\w+) [:{]", body, re.M))
    assert len(types) > 300
    assert [name for name, count in types.items() if count > 1] == []
