#include "measure/error_scale.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "measure/kernels.h"
#include "measure/sampling.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

constexpr std::array<double, Blocks::kMaxLength> kNoFloors{};

// The mean magnitude without zeros, masks and outliers, or 0.
double typical_magnitude(std::span<const double> values) {
  // An outlier is this many times the mean magnitude, which is 13 standard deviations of Gaussian values.
  constexpr double kOutlier = 16;
  const auto mean = [](const kernels::Magnitudes& sums) { return sums.sum / std::max<int64_t>(sums.count, 1); };
  const kernels::Magnitudes all = kernels::sum_magnitudes(values, std::numeric_limits<double>::infinity());
  const double cap = kOutlier * mean(all);
  return all.max <= cap ? mean(all) : mean(kernels::sum_magnitudes(values, cap));
}

// Returns the median magnitude of each column over a sample of rows. The result is empty if there are fewer than three
// rows, or if they are very long.
std::vector<double> column_scales(const Tensor& reference, int64_t columns) {
  constexpr int64_t kSampledRows = 15;
  constexpr int64_t kLongestRow = 1 << 16;
  const int64_t rows = reference.size() / columns;
  if (rows < 3 || columns > kLongestRow) return {};
  const int64_t taken = std::min(rows, kSampledRows);
  std::vector<double> values(taken * columns);
  for (int64_t row = 0; row < taken; ++row) {
    reference.read(row * rows / taken * columns, std::span(values).subspan(row * columns, columns));
  }
  for (double& value : values) value = std::isfinite(value) && value > policy::kMaskLevel ? std::abs(value) : 0;
  std::vector<double> scales(columns);
  std::array<double, kSampledRows> magnitudes;
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < taken; ++row) magnitudes[row] = values[row * columns + column];
    scales[column] = median(std::span(magnitudes).first(taken));
  }
  // A column that is mostly zeros, as after a ReLU, has lost its scale, and takes that of the tensor.
  if (std::ranges::count(scales, 0.0) > 0) {
    std::erase(values, 0.0);
    std::ranges::replace(scales, 0.0, median(values));
  }
  return scales;
}

}  // namespace

ErrorScale ErrorScale::linear(double absolute, double relative) {
  ErrorScale error_scale;
  error_scale.absolute_ = absolute;
  error_scale.relative_ = relative;
  return error_scale;
}

ErrorScale ErrorScale::local(const Tensor& reference, double absolute, double relative) {
  ErrorScale error_scale = linear(absolute, relative);
  error_scale.row_length_ = Blocks(reference.shape()).row_length();
  error_scale.column_scales_ = column_scales(reference, error_scale.row_length_);
  return error_scale;
}

ErrorScale ErrorScale::given(Tensor lengths) {
  ErrorScale error_scale = linear(0, 1);
  error_scale.lengths_ = std::move(lengths);
  return error_scale;
}

ErrorScale ErrorScale::scaled(double factor) const {
  ErrorScale error_scale = *this;
  error_scale.absolute_ *= factor;
  error_scale.relative_ *= factor;
  return error_scale;
}

template <typename Body>
void ErrorScale::for_each_run(int64_t first, std::span<const double> reference, std::span<double> scratch,
                              const Body& body) const {
  if (lengths_) lengths_->read(first, scratch);
  if (row_length_ == 0) {
    body(0, reference.size(),
         {lengths_ ? scratch.data() : reference.data(), kNoFloors.data(), 0, relative_, absolute_});
    return;
  }
  const double* const floors = column_scales_.empty() ? kNoFloors.data() : &column_scales_[first % row_length_];
  const size_t run = std::min<size_t>(row_length_, reference.size());
  for (size_t done = 0; done < reference.size(); done += run) {
    body(done, run, {&reference[done], floors, typical_magnitude(reference.subspan(done, run)), relative_, absolute_});
  }
}

void ErrorScale::fill(int64_t first, std::span<const double> reference, std::span<double> lengths) const {
  for_each_run(first, reference, lengths, [&](size_t offset, size_t count, const kernels::Lengths& run) {
    kernels::fill_lengths(run, lengths.subspan(offset, count));
  });
}

kernels::ScoreSums ErrorScale::score(const PairedBlock& block, std::span<double> scores) const {
  kernels::ScoreSums sums;
  for_each_run(block.first, block.reference, scores, [&](size_t offset, size_t count, const kernels::Lengths& run) {
    append(sums, kernels::score(block.reference.subspan(offset, count), block.port.subspan(offset, count), run,
                                &scores[offset], block.upcoming.from(offset)));
  });
  return sums;
}

void ErrorScale::score_blocks(const Tensor& reference, const Tensor& port, int64_t begin, int64_t end,
                              FunctionRef<void(const PairedBlock&, std::span<const double>)> visitor) const {
  alignas(64) std::array<double, Blocks::kMaxLength> buffer;
  Blocks(reference.shape()).visit(reference, port, begin, end, [&](const PairedBlock& block) {
    const std::span<double> scores(buffer.data(), block.port.size());
    if (score(block, scores).max == kernels::kMaxScore) {
      for (size_t i = 0; i < scores.size(); ++i) {
        if (std::isnan(block.reference[i]) && std::isnan(block.port[i])) scores[i] = 0;
      }
    }
    visitor(block, scores);
  });
}

}  // namespace ulpscope
