"""The examples in the pages on Python."""

import doctest

import pytest
from support.harness import REPOSITORY, optional_module

optional_module("ulpscope.torch")


@pytest.mark.parametrize("name", ["python.md", "pytorch.md"])
def test_the_page_shows_real_output(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = str(REPOSITORY / "docs" / name)
    result = doctest.testfile(page, module_relative=False, optionflags=doctest.ELLIPSIS)
    assert result.attempted > 0
    assert result.failed == 0
