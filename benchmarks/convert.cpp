#include "numeric/convert.h"

#include "base/parallel.h"

extern "C" void benchmark_convert(const float* values, size_t count, const char* format, std::byte* codes,
                                  int threads) {
  ulpscope::with_threads(threads,
                         [&] { ulpscope::encode_array({values, count}, ulpscope::parse_format(format), codes); });
}
