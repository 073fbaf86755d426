#include <algorithm>

#include "base/error.h"
#include "explain/patterns/finders.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope::patterns {
namespace {

struct Bounds {
  double low = -kInfinity;
  double high = kInfinity;
};

// Returns the extremes of the `bounded` side. An extreme counts only if the `free` side goes far past it, with several
// different values.
Bounds bounds_of(const std::vector<ErrorProbe>& probes, double ErrorProbe::* bounded, double ErrorProbe::* free) {
  constexpr int kLeastValues = 4;
  const auto [lowest, highest] = std::ranges::minmax(probes, {}, bounded);
  const auto is_passed = [&](double bound, double outward) {
    int values = 0;
    double last = kNan;
    for (const ErrorProbe& probe : probes) {
      if (probe.*bounded != bound || outward * (probe.*free - bound) <= policy::kMaxLimit * probe.sigma) continue;
      values += probe.*free != last ? 1 : 0;
      last = probe.*free;
    }
    return values >= kLeastValues;
  };
  if (lowest.*bounded == highest.*bounded) return {};
  return {is_passed(lowest.*bounded, -1) ? lowest.*bounded : -kInfinity,
          is_passed(highest.*bounded, 1) ? highest.*bounded : kInfinity};
}

std::string bounds_text(const Bounds& bounds) {
  if (bounds.high == kInfinity)
    return fmt::format("from below at {:g}{}", bounds.low + 0.0, bounds.low == 0 ? ", as by a ReLU" : "");
  if (bounds.low == -kInfinity) return fmt::format("from above at {:g}", bounds.high);
  return fmt::format("to [{:g}, {:g}]", bounds.low, bounds.high);
}

}  // namespace

std::optional<Finding> find_clamping(const ErrorSample& sample) {
  if (sample.statistics.non_finite_mismatches > 0) return std::nullopt;
  std::vector<ErrorProbe> probes = sample.probes;
  std::erase_if(probes, [](const ErrorProbe& probe) { return !probe.is_finite(); });
  if (probes.empty()) return std::nullopt;
  for (const bool in_port : {true, false}) {
    const auto bounded = in_port ? &ErrorProbe::port : &ErrorProbe::reference;
    const auto free = in_port ? &ErrorProbe::reference : &ErrorProbe::port;
    const Bounds bounds = bounds_of(probes, bounded, free);
    if (bounds.low == -kInfinity && bounds.high == kInfinity) continue;
    double before = 0;
    double after = 0;
    for (const ErrorProbe& probe : probes) {
      before += std::pow((probe.port - probe.reference) / probe.sigma, 2) / probes.size();
      after += std::pow((std::clamp(probe.*free, bounds.low, bounds.high) - probe.*bounded) / probe.sigma, 2) /
               probes.size();
    }
    if (!(64 * after < before)) continue;
    return Finding{"clamped", fmt::format("The {} is the {} clamped {}. {}", in_port ? "port" : "reference",
                                          in_port ? "reference" : "port", bounds_text(bounds),
                                          what_is_left(std::sqrt(before), std::sqrt(after)))};
  }
  return std::nullopt;
}

}  // namespace ulpscope::patterns
