#include "explain/patterns/error_sample.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "measure/kernels.h"
#include "measure/sampling.h"
#include "verdict/policy.h"
#include "verdict/report.h"

namespace ulpscope::patterns {
namespace {

constexpr int64_t kMaxProbes = 1 << 14;
constexpr int64_t kUsualRows = 128;

}  // namespace

bool ErrorProbe::is_informative() const {
  return std::isfinite(reference) && reference != 0 && reference > policy::kMaskLevel;
}

ErrorSample::ErrorSample(const Tensor& reference_tensor, const Tensor& port_tensor, const Statistics& measured,
                         const ErrorScale& error_scale)
    : reference(reference_tensor), port(port_tensor), statistics(measured), expected(error_scale) {
  const Blocks blocks(reference.shape());
  const int64_t row_length = blocks.row_length();
  const std::vector<int64_t> rows =
      spread_indices(reference.size() / row_length, std::max(kUsualRows, kMaxProbes / row_length));
  if (rows.empty()) return;
  // An error scale needs a whole block of a row, so long rows are sampled in a few of their blocks.
  const std::vector<int64_t> parts =
      spread_indices(blocks.blocks_per_row(), std::max<int64_t>(4, 64 / std::ssize(rows)));
  const int64_t per_part = kMaxProbes / std::ssize(rows) / std::ssize(parts);

  std::array<std::array<double, Blocks::kMaxLength>, 3> buffers;
  std::vector<int64_t> columns;
  size_t columns_length = 0;
  for (const int64_t row : rows) {
    for (const int64_t part : parts) {
      const int64_t first = row * row_length + blocks.start(part);
      const size_t length = std::min(blocks.start(part + 1) - blocks.start(part), row_length);
      if (length != columns_length) columns = spread_indices(static_cast<int64_t>(length), per_part);
      columns_length = length;
      const std::span expected_values(buffers[0].data(), length);
      const std::span actual_values(buffers[1].data(), length);
      const std::span sigmas(buffers[2].data(), length);
      reference.read(first, expected_values);
      port.read(first, actual_values);
      expected.fill(first, expected_values, sigmas);
      for (const int64_t i : columns) probes.push_back({first + i, expected_values[i], actual_values[i], sigmas[i]});
    }
  }
}

std::string what_is_left(double before, double after) {
  if (after <= policy::kRmsLimit) return "Undoing that leaves only rounding.";
  return fmt::format("Undoing that cuts the error {} times, to {} times the expected rounding.",
                     ratio_text(before / after), ratio_text(after));
}

}  // namespace ulpscope::patterns
