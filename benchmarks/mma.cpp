#include "api/mma_operands.h"
#include "base/parallel.h"
#include "numeric/mma/gemm.h"

// Multiplies square matrices. The scales are read only for a format that has them.
extern "C" void benchmark_mma(const char* unit, const char* operands, const char* result, int64_t size, const float* a,
                              const float* b, const float* scales, float* d, int threads) {
  using namespace ulpscope;
  MmaFormats formats = parse_operand_formats(operands);
  formats.result = parse_format(result);
  const Mma mma = select_mma(parse_unit(unit), formats);
  const int64_t blocks = mma.scales ? size / mma.scales->block : 0;
  with_threads(threads, [&] {
    mma_gemm(mma, {a, size, size}, {b, size, size}, {d, size}, {{scales, size, blocks}, {scales, blocks, size}});
  });
}
