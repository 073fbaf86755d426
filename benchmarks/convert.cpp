#include "numeric/convert.h"

#include "base/parallel.h"

// Setting up the threads takes as long as converting a small array, so the script runs inside one such call.
extern "C" void benchmark_with_threads(int threads, void (*body)()) {
  ulpscope::with_threads(threads, [body] { body(); });
}

extern "C" void benchmark_parse_format(const char* name, int* format) {
  *format = static_cast<int>(ulpscope::parse_format(name));
}

extern "C" void benchmark_convert(const float* values, size_t count, int format, std::byte* codes) {
  ulpscope::encode_array({values, count}, static_cast<ulpscope::Format>(format), codes);
}
