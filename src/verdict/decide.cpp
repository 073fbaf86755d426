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

namespace {

// An added error of this size lifts the RMS z over its limit, even if it opposes all the rounding that is there.
double bound_of_noise(const SizeTest& size) {
  return size.error.of_signal + size.rms_z_limit * size.expected_of_signal;
}

// A port whose error is far below the expected one has no room for a fault. Its bound is then taken from its measured
// error, with the same margin.
bool is_close(const SizeTest& size) {
  return (1 + size.rms_z_limit) * size.unexplained.of_signal <= policy::kWeakestPass;
}

}  // namespace

// Each comparison is written so that a NaN fails it.
bool exceeds_limits(const SizeTest& size) {
  return !(size.rms_z <= size.rms_z_limit && size.max_z <= size.max_z_limit) || size.bad_line || size.coherent_error;
}

bool exceeds_ceiling(const SizeTest& size) {
  // Nothing was built on the values of a bypassed stage, so rounding that was reproduced there does no harm.
  const MeasuredError& error = size.is_bypassed ? size.unexplained : size.error;
  return !(error.of_size <= size.ceiling && error.of_row <= policy::kRowCeilings * size.ceiling);
}

bool is_too_weak(const SizeTest& size) {
  // By giving a baseline, the user has said how much error is acceptable.
  if (size.expectation == Expectation::baseline) return false;
  const bool is_bounded = bound_of_noise(size) <= policy::kWeakestPass || is_close(size);
  return !is_bounded || !(size.unexplained.of_signal <= size.ceiling);
}

double ruled_out(const SizeTest& size) {
  const bool passes_as_close = size.expectation != Expectation::baseline && !exceeds_limits(size) && is_close(size);
  const double bound = passes_as_close ? std::min(bound_of_noise(size), policy::kWeakestPass) : bound_of_noise(size);
  return std::max({bound, size.error.of_signal, size.error.of_size});
}

Verdict decide(const Evidence& evidence) {
  // Plain rounding is only the least that a port may have, so an error above it proves nothing.
  const auto convicts = [](const SizeTest& size) {
    return exceeds_limits(size) && size.expectation != Expectation::plain_rounding;
  };
  const auto is_inconclusive = [](const SizeTest& size) {
    return exceeds_limits(size) || exceeds_ceiling(size) ||
           ((is_too_weak(size) || size.is_unlikely) && !size.is_bypassed);
  };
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
