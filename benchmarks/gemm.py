"""The evaluator's f64 GEMM beside NumPy's, on one thread and on two."""

import ctypes
import time
from functools import partial

import numpy as np
from harness import best_seconds, entry_point
from threadpoolctl import threadpool_limits

SIZES = [(1024, 1024, 1024), (128, 384, 1536), (2048, 2048, 2048)]


def main() -> None:
    gemm = entry_point("benchmark_gemm", *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 3, ctypes.c_int)
    random = np.random.default_rng(0)
    print("size                threads  ulpscope GFLOP/s  NumPy GFLOP/s  ratio")
    for m, k, n in SIZES:
        a, b = random.normal(size=(m, k)), random.normal(size=(k, n))
        ours, theirs = np.zeros((m, n)), np.zeros((m, n))
        for threads in (1, 2):
            with threadpool_limits(threads):
                own_time, peer_time = best_seconds(
                    partial(gemm, a.ctypes.data, b.ctypes.data, ours.ctypes.data, m, k, n, threads),
                    partial(np.matmul, a, b, out=theirs),
                    pause=0.25 * (threads - 1),
                    clock=time.thread_time if threads == 1 else time.perf_counter,
                )
            np.testing.assert_allclose(ours, theirs, atol=1e-10)
            work = 2 * m * k * n / 1e9
            rates = f"{work / own_time:17.1f} {work / peer_time:14.1f}"
            print(f"{f'{m} x {k} x {n}':<19} {threads:7} {rates} {peer_time / own_time:6.2f}")


if __name__ == "__main__":
    main()
