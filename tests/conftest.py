"""Fixtures for the tests that drive the built command."""

import pytest
from support.harness import REPOSITORY, Ulpscope, unavailable


@pytest.fixture
def ulpscope(tmp_path):
    """The command, run in the test's own folder."""
    return Ulpscope(tmp_path)


@pytest.fixture(scope="session")
def shared_data():
    """Other people's files and hardware captures, which are kept beside the checkout."""
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        unavailable("the shared test data is not beside the checkout")
    return folder
