// Tiles, fragments and swizzles are too many to try in turn, so the layout is recovered from the values.

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "explain/patterns/contest.h"
#include "explain/patterns/finders.h"
#include "layout/builtin.h"
#include "layout/index_map.h"
#include "layout/match.h"
#include "measure/sampling.h"

namespace ulpscope::patterns {
namespace {

// Unlike the other finders, this one reads every element.
constexpr int64_t kMostUnscrambled = int64_t{1} << 25;
// A layout is still found under this much RMS noise, as a fraction of the typical magnitude. It is ten times that of
// bf16.
constexpr double kScrambleNoise = 0.03;
// Masks and outliers count as no more than this many typical magnitudes.
constexpr float kLargestWeight = 4;
constexpr int64_t kPlacesCompared = 512;

float bounded_weight(double value, double typical) {
  return std::isnan(value) ? 0 : std::clamp(static_cast<float>(value / typical), -kLargestWeight, kLargestWeight);
}

// Whether the port could hold the same values in another order: many are far off, yet the two distributions are alike.
bool looks_scrambled(const ErrorSample& sample, double typical) {
  std::vector<float> reference;
  std::vector<float> port;
  double moved = 0;
  for (const ErrorProbe& probe : sample.probes) {
    reference.push_back(bounded_weight(probe.reference, typical));
    port.push_back(bounded_weight(probe.port, typical));
    moved += std::abs(reference.back() - port.back());
  }
  std::ranges::sort(reference);
  std::ranges::sort(port);
  double sorted = 0;
  for (size_t i = 0; i < port.size(); ++i) sorted += std::abs(reference[i] - port[i]);
  return moved > 2 * kScrambleNoise * port.size() && sorted < moved / 2;
}

std::vector<float> bounded_weights(const Tensor& tensor, double typical) {
  std::vector<float> weights(tensor.size());
  parallel_for(tensor.size(), 1 << 14, [&](int64_t begin, int64_t end) {
    std::vector<double> values(end - begin);
    tensor.read(begin, values);
    std::ranges::transform(values, &weights[begin], [&](double value) { return bounded_weight(value, typical); });
  });
  return weights;
}

std::string builtin_remark(const IndexMap& found) {
  const std::vector<int64_t> indices = spread_indices(found.size(), kPlacesCompared);
  for (const bool undone : {false, true}) {
    for (const Layout& layout : builtin_layouts()) {
      if (!holds_exactly(layout, found.shape())) continue;
      const IndexMap known(layout, found.shape());
      const auto agrees = [&](int64_t index) {
        return undone ? known.slot_of(found.slot_of(index)) == index : known.slot_of(index) == found.slot_of(index);
      };
      if (std::ranges::all_of(indices, agrees))
        return fmt::format(" That is the {} of {}.", undone ? "inverse" : "order", layout.name);
    }
  }
  return "";
}

std::string describe_scramble(const Layout& layout, const IndexMap& map) {
  return fmt::format(
      "The port holds the reference in another layout: with the {} split into the digits [{}], it has them in the "
      "order {}{}{}.{}",
      layout.flat ? "flat index" : "axes", join(layout.axes, ", "), layout.order[0],
      layout.swizzles.empty() ? "" : ", after ", join(layout.swizzles, ", "), builtin_remark(map));
}

}  // namespace

std::optional<Finding> find_permutation(const ErrorSample& sample) {
  const Tensor& reference = sample.reference;
  if (reference.size() > kMostUnscrambled) return std::nullopt;
  Contest contest(sample);
  std::vector<double> magnitudes;
  for (const ErrorProbe& probe : sample.probes) {
    if (probe.is_informative()) magnitudes.push_back(std::abs(probe.reference));
  }
  const double typical = median(magnitudes);
  if (!contest.is_worthwhile() || !looks_scrambled(sample, typical)) return std::nullopt;

  const std::optional<Match> match =
      match_layout(bounded_weights(reference, typical), bounded_weights(sample.port, typical), kScrambleNoise);
  if (!match) return std::nullopt;
  const Layout layout = describe(match->factoring, reference.shape());
  const IndexMap map(layout, reference.shape());
  const auto hypothesis = [&](const ErrorProbe& probe) -> std::optional<Prediction> {
    Prediction prediction{.expected = probe.reference};
    sample.port.read(map.slot_of(probe.index), std::span(&prediction.actual, 1));
    return prediction;
  };
  contest.consider(hypothesis, "layout", [&] { return describe_scramble(layout, map); });
  return contest.best();
}

}  // namespace ulpscope::patterns
