#include "layout/keys.h"

#include <bit>
#include <cmath>

#include "base/parallel.h"

namespace ulpscope {

std::vector<uint64_t> value_keys(const Tensor& tensor) {
  constexpr int64_t kKeysPerTask = 1 << 14;
  constexpr double kLargestExactInteger = 0x1p53;
  constexpr uint64_t kNan = ~uint64_t{0};
  std::vector<uint64_t> keys(tensor.size());
  parallel_for(tensor.size(), kKeysPerTask, [&](int64_t begin, int64_t end) {
    std::vector<double> values(end - begin);
    tensor.read(begin, values);
    for (int64_t i = begin; i < end; ++i) {
      const double value = values[i - begin];
      keys[i] = mixed_key(std::isnan(value) ? kNan : std::bit_cast<uint64_t>(value + 0.0));
      if (is_float(tensor.format()) || std::abs(value) < kLargestExactInteger) continue;
      keys[i] = mixed_key(keys[i] + load_unaligned<uint64_t>(tensor.codes(i, 1).data()));
    }
  });
  return keys;
}

}  // namespace ulpscope
