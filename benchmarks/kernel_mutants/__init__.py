"""Correct Triton and CUDA kernels, mutants of them made by rule, and how many of those each judge finds."""
