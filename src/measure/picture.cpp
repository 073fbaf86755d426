#include "measure/picture.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>

#include "base/parallel.h"
#include "measure/blocks.h"

namespace ulpscope {
namespace {

constexpr int64_t kMaxRows = 64;
constexpr int64_t kMaxColumns = 128;

int bin_of(double z) {
  const int exponent = static_cast<int>(std::bit_cast<uint64_t>(z) >> 52) - 1023;
  return z == 0 ? 0 : std::clamp(exponent + ErrorPicture::kBinOfOne, 1, ErrorPicture::kBins - 1);
}

void draw(int64_t first, std::span<const double> scores, ErrorPicture& picture) {
  const int64_t width = picture.tensor_columns;
  // The loop takes one cell at a time, so that no element needs a division.
  while (!scores.empty()) {
    const int64_t column = first % width * picture.columns / width;
    const int64_t next_start = ((column + 1) * width + picture.columns - 1) / picture.columns;
    const size_t length = std::min<size_t>(next_start - first % width, scores.size());
    float& cell = picture.cells[first / width * picture.rows / picture.tensor_rows * picture.columns + column];
    for (const double z : scores.first(length)) {
      cell = std::max(cell, static_cast<float>(z));
      ++picture.histogram[bin_of(z)];
    }
    first += static_cast<int64_t>(length);
    scores = scores.subspan(length);
  }
}

}  // namespace

ErrorPicture draw_errors(const Tensor& reference, const Tensor& port, const ErrorScale& expected) {
  const Blocks blocks(reference.shape());
  ErrorPicture blank{.tensor_columns = blocks.row_length()};
  if (blocks.row_length() == reference.size() && reference.size() > kMaxColumns) {
    blank.tensor_columns =
        static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::sqrt(2.0 * reference.size()))));
  }
  blank.tensor_rows = (reference.size() + blank.tensor_columns - 1) / blank.tensor_columns;
  blank.rows = std::min(blank.tensor_rows, kMaxRows);
  blank.columns = std::min(blank.tensor_columns, kMaxColumns);
  blank.cells.resize(blank.rows * blank.columns);
  blank.histogram.resize(ErrorPicture::kBins);

  // Maxima and counts merge to the same result in any order.
  ErrorPicture picture = blank;
  std::mutex mutex;
  parallel_for(blocks.count(), 1024, [&](int64_t begin, int64_t end) {
    ErrorPicture own = blank;
    expected.score_blocks(reference, port, begin, end, [&](const PairedBlock& block, std::span<const double> scores) {
      draw(block.first, scores, own);
    });
    const std::scoped_lock lock(mutex);
    for (size_t i = 0; i < own.cells.size(); ++i) picture.cells[i] = std::max(picture.cells[i], own.cells[i]);
    for (size_t i = 0; i < own.histogram.size(); ++i) picture.histogram[i] += own.histogram[i];
  });
  return picture;
}

}  // namespace ulpscope
