"""Scores `ulpscope check` on random programs with masks, choices, grids and other steps that are hard to judge."""
