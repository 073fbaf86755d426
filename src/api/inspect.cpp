#include "api/inspect.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/parallel.h"
#include "io/source.h"
#include "numeric/convert.h"
#include "numeric/special_values.h"

namespace ulpscope {
namespace {

constexpr int64_t kValuesPerTask = 1 << 22;
constexpr int64_t kChunk = 1 << 15;
// The formats are ordered from the narrowest to the widest.
constexpr std::array kUsualFormats = {Format::e4m3, Format::e5m2, Format::bf16, Format::f16, Format::tf32, Format::f32};

struct ValueTally {
  double min = kInfinity;
  double max = -kInfinity;
  double sum = 0;  // Scaled down so that it cannot overflow.
  int64_t zeros = 0;
  int64_t nans = 0;
  int64_t infinities = 0;
  std::array<bool, kUsualFormats.size()> ruled_out{};

  void add(const ValueTally& other) {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
    sum += other.sum;
    zeros += other.zeros;
    nans += other.nans;
    infinities += other.infinities;
    for (size_t i = 0; i < ruled_out.size(); ++i) ruled_out[i] = ruled_out[i] || other.ruled_out[i];
  }
};

ValueTally tally_of(std::span<const double> values, double weight) {
  ValueTally tally;
  for (const double value : values) {
    if (std::isfinite(value)) {
      tally.min = std::min(tally.min, value);
      tally.max = std::max(tally.max, value);
      tally.sum += value * weight;
      tally.zeros += value == 0 ? 1 : 0;
    } else {
      ++(std::isnan(value) ? tally.nans : tally.infinities);
    }
  }
  return tally;
}

ValueTally tally_range(const Tensor& tensor, int64_t begin, int64_t end, double weight) {
  ValueTally tally;
  for (size_t i = 0; i < kUsualFormats.size(); ++i) {
    tally.ruled_out[i] = !is_float(tensor.format()) || info(kUsualFormats[i]).bits >= info(tensor.format()).bits;
  }
  std::vector<double> buffer(std::min(kChunk, end - begin));
  for (int64_t first = begin; first < end; first += kChunk) {
    const std::span<double> values(buffer.data(), std::min(kChunk, end - first));
    tensor.read(first, values);
    tally.add(tally_of(values, weight));
    for (size_t i = 0; i < kUsualFormats.size(); ++i) {
      tally.ruled_out[i] = tally.ruled_out[i] || !holds_all(kUsualFormats[i], values);
    }
  }
  return tally;
}

}  // namespace

ValueSummary summarise_values(const Tensor& tensor) {
  // The weight is a power of two, so that weighting rounds nothing.
  const double weight = 1 / static_cast<double>(std::bit_ceil<uint64_t>(tensor.size()));
  std::vector<ValueTally> parts((tensor.size() + kValuesPerTask - 1) / kValuesPerTask);
  parallel_for(tensor.size(), kValuesPerTask, [&](int64_t begin, int64_t end) {
    parts[begin / kValuesPerTask] = tally_range(tensor, begin, end, weight);
  });
  ValueTally total;
  for (const ValueTally& part : parts) total.add(part);

  ValueSummary summary{.zeros = total.zeros, .nans = total.nans, .infinities = total.infinities};
  const int64_t finite = tensor.size() - total.nans - total.infinities;
  if (finite == 0) return summary;
  summary.min = total.min;
  summary.max = total.max;
  summary.mean = total.sum / (static_cast<double>(finite) * weight);
  const auto* narrowest = std::ranges::find(total.ruled_out, false);
  if (narrowest != total.ruled_out.end()) summary.fits = kUsualFormats[narrowest - total.ruled_out.begin()];
  return summary;
}

Inspection inspect_source(const std::string& source, bool read_values) {
  Inspection inspection{read_values ? load_source(source) : list_source(source)};
  flatten_headerless(inspection.trace);
  const std::vector<NamedTensor>& entries = inspection.trace.entries;
  inspection.summaries.resize(entries.size());
  parallel_for_each(read_values ? std::ssize(entries) : 0, [&](int64_t i) {
    if (!entries[i].headerless) inspection.summaries[i] = summarise_values(entries[i].tensor);
  });
  if (std::ranges::any_of(entries, &NamedTensor::headerless)) {
    inspection.trace.notes.emplace_back("bytes with no header need a format and a shape, as in FILE:f32:2x33x1024");
  }
  return inspection;
}

}  // namespace ulpscope
