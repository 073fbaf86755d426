"""The sessions in docs/python.md."""

import doctest

from support.harness import REPOSITORY, optional_module

optional_module("ulpscope.torch")


def test_the_page_shows_real_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = str(REPOSITORY / "docs" / "python.md")
    result = doctest.testfile(page, module_relative=False, optionflags=doctest.ELLIPSIS)
    assert result.attempted > 0
    assert result.failed == 0
