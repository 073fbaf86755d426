#include "pairing/graphs/likeness.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "measure/sampling.h"
#include "noise/value_traits.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

constexpr int64_t kFingerprintLength = 256;
constexpr int64_t kFewestFeatures = 8;
// This is a few times the gap below which f16 values count as the same.
constexpr double kLeastVariation = 0.02;

bool is_ordinary(double x) { return std::isfinite(x) && x > policy::kMaskLevel; }

double squared_gap(double a, double b, double scale) {
  if (a == b || (a <= policy::kMaskLevel && b <= policy::kMaskLevel) || (std::isnan(a) && std::isnan(b))) return 0;
  const double size = std::max({std::abs(a), std::abs(b), scale});
  return std::isfinite(a - b) ? (a - b) * (a - b) / (size * size) : 1;
}

double rms_gap(std::span<const float> a, std::span<const float> b, double scale) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += squared_gap(a[i], b[i], scale);
  return a.empty() ? 0 : std::sqrt(sum / static_cast<double>(a.size()));
}

}  // namespace

Fingerprint::Fingerprint(const Array& array) : size(array.size()) {
  double count = 0;
  double magnitudes = 0;
  double least = kInfinity;
  double most = -kInfinity;
  for (const int64_t index : spread_indices(size, kFingerprintLength)) {
    const double value = values.emplace_back(static_cast<float>(array.at(index)));
    if (!is_ordinary(value)) continue;
    count += 1;
    magnitudes += std::abs(value);
    least = std::min(least, value);
    most = std::max(most, value);
  }
  scale = static_cast<float>(magnitudes / std::max(count, 1.0));
  is_featureless = count < kFewestFeatures || most - least <= kLeastVariation * scale;
}

GapFilter::GapFilter(const Fingerprint& fingerprint)
    : scale_(fingerprint.scale), count_(static_cast<float>(fingerprint.values.size())) {
  const std::vector<int64_t> indices = spread_indices(std::ssize(fingerprint.values), std::ssize(values_));
  for (size_t i = 0; i < indices.size(); ++i) {
    const float value = fingerprint.values[indices[i]];
    values_[i] = is_ordinary(value) ? value : std::numeric_limits<float>::quiet_NaN();
  }
}

double gap_between(const Fingerprint& a, const Fingerprint& b) {
  return a.size == b.size ? rms_gap(a.values, b.values, std::max(a.scale, b.scale)) : kInfinity;
}

double gap_between(const Array& a, const Array& b) {
  if (a.size() != b.size()) return kInfinity;
  const double scale = std::max(Fingerprint(a).scale, Fingerprint(b).scale);
  return rms_gap(a.as(Element::f32).values<float>(), b.as(Element::f32).values<float>(), scale);
}

double widest_gap(const Array& a, const Array& b) {
  if (a.size() != b.size()) return kInfinity;
  const double scale = std::max(Fingerprint(a).scale, Fingerprint(b).scale);
  double widest = 0;
  for (int64_t i = 0; i < a.size(); ++i) widest = std::max(widest, squared_gap(a.at(i), b.at(i), scale));
  return std::sqrt(widest);
}

}  // namespace ulpscope
