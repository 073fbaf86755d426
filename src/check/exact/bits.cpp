#include "check/exact/bits.h"

#include <bit>
#include <cmath>
#include <vector>

#include "base/parallel.h"

namespace ulpscope {
namespace {

BitDifferences compare_range(const Tensor& reference, const Tensor& port, int64_t first, int64_t count) {
  if (reference.format() == port.format() && reference.codes(first, count).text() == port.codes(first, count).text()) {
    return {};
  }
  std::vector<double> expected(count);
  std::vector<double> actual(count);
  reference.read(first, expected);
  port.read(first, actual);
  BitDifferences found;
  for (int64_t i = 0; i < count; ++i) {
    const bool both_nan = std::isnan(expected[i]) && std::isnan(actual[i]);
    if (both_nan || std::bit_cast<uint64_t>(expected[i]) == std::bit_cast<uint64_t>(actual[i])) continue;
    if (found.count++ == 0) found.first = first + i;
    if (expected[i] == actual[i]) ++found.zero_signs;
  }
  return found;
}

}  // namespace

BitDifferences compare_bits(const Tensor& reference, const Tensor& port) {
  constexpr int64_t kPiece = 1 << 14;
  std::vector<BitDifferences> pieces((reference.size() + kPiece - 1) / kPiece);
  parallel_for(reference.size(), kPiece, [&](int64_t begin, int64_t end) {
    pieces[begin / kPiece] = compare_range(reference, port, begin, end - begin);
  });
  BitDifferences total;
  for (const BitDifferences& piece : pieces) {
    if (total.count == 0) total.first = piece.first;
    total.count += piece.count;
    total.zero_signs += piece.zero_signs;
  }
  return total;
}

}  // namespace ulpscope
