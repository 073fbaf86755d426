"""Reads files through the command, for comparison with what their own libraries wrote."""

from urllib.parse import unquote

import numpy as np


def load_npz(path):
    """The arrays of an archive that ulpscope wrote, under the names that they had before."""
    with np.load(path) as archive:
        return {unquote(name): array for name, array in archive.items()}


def read_all(ulpscope, source, *options):
    """The tensors of a SOURCE by name, in order. Formats that NumPy lacks come as opaque bytes."""
    ulpscope("convert", source, ".read.npz", *options)
    return load_npz(ulpscope.folder / ".read.npz")


def read_one(ulpscope, source, *options):
    (array,) = read_all(ulpscope, source, *options).values()
    return array


def listing(ulpscope, source):
    """(name, format, shape) of each tensor."""
    return [(t["name"], t["format"], t["shape"]) for t in ulpscope.json("inspect", source)["tensors"]]


def names(ulpscope, source):
    return [name for name, _, _ in listing(ulpscope, source)]


def notes(ulpscope, source):
    return "\n".join(ulpscope.json("inspect", source)["notes"])


def assert_same(actual, expected):
    """Equal in type, shape and value."""
    expected = np.asarray(expected)
    np.testing.assert_array_equal(actual, expected.astype(expected.dtype.newbyteorder("=")), strict=True)


def assert_all_same(actual, expected):
    assert list(actual) == list(expected)
    for name, array in expected.items():
        assert_same(actual[name], array)
