#include "numeric/gemm.h"

#include "base/parallel.h"

extern "C" void benchmark_gemm(const double* a, const double* b, double* c, int64_t m, int64_t k, int64_t n,
                               int threads) {
  ulpscope::with_threads(threads, [&] { ulpscope::gemm({a, m, k}, {b, k, n}, {c, n}); });
}
