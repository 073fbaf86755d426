"""Lowers each of PyTorch's ATen operators to the library's graph."""

from . import complex_numbers, elementwise, gradients, images, indexing, layers, reductions, selection, shapes
from .table import Rule, rule_for

__all__ = [
    "Rule",
    "complex_numbers",
    "elementwise",
    "gradients",
    "images",
    "indexing",
    "layers",
    "reductions",
    "rule_for",
    "selection",
    "shapes",
]
