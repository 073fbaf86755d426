#include "verdict/decide.h"

#include <algorithm>
#include <array>

#include "base/containers.h"
#include "verdict/policy.h"

namespace ulpscope {

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 5> kNames = {"identical", "rounding", "within_tolerance", "undecided",
                                                      "differs"};
  return kNames[static_cast<size_t>(verdict)];
}

bool exceeds_limits(const SizeTest& size) {
  return !(size.rms_z <= size.rms_z_limit && size.max_z <= size.max_z_limit) || size.bad_line;
}

bool is_too_weak(const SizeTest& size) {
  const double shown = size.rms_z * (1 + size.rms_z_limit) / (size.rms_z + size.rms_z_limit);
  return size.expectation == Expectation::walk &&
         size.ruled_out * std::clamp(shown, 1.0 / 3, 1.0) > policy::kWeakestPass;
}

Verdict decide(const Evidence& evidence) {
  // Plain rounding is only the least that a port may have, so an error above it proves nothing.
  const auto convicts = [](const SizeTest& size) {
    return exceeds_limits(size) && size.expectation != Expectation::plain_rounding;
  };
  const auto is_inconclusive = [](const SizeTest& size) { return exceeds_limits(size) || is_too_weak(size); };
  if (!evidence.faults.empty() || std::ranges::any_of(evidence.sizes, convicts)) return Verdict::differs;
  if (!evidence.doubts.empty() || std::ranges::any_of(evidence.sizes, is_inconclusive)) return Verdict::undecided;
  switch (evidence.agreement) {
    case Agreement::not_compared: break;
    case Agreement::identical: return Verdict::identical;
    case Agreement::rounding: return Verdict::rounding;
    case Agreement::within_tolerance: return Verdict::within_tolerance;
  }
  return Verdict::undecided;
}

void pool(Evidence& all, const Evidence& more) {
  if (more.agreement == Agreement::not_compared) all.add(Doubt::not_compared);
  all.agreement = std::max(all.agreement, more.agreement);
  append(all.sizes, more.sizes);
  all.faults.insert(more.faults.begin(), more.faults.end());
  all.doubts.insert(more.doubts.begin(), more.doubts.end());
}

}  // namespace ulpscope
