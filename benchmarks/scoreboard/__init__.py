"""Scores `ulpscope check` on correct and faulty ports. See README.md in this folder."""
