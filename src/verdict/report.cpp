#include "verdict/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace ulpscope {

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 5> kNames = {"identical", "rounding", "within_tolerance", "undecided",
                                                      "differs"};
  return kNames[static_cast<size_t>(verdict)];
}

std::string ratio_text(double ratio) {
  if (!(ratio >= 99.5 && ratio < 1e6)) return fmt::format("{:.2g}", ratio);
  const double unit = std::pow(10, std::floor(std::log10(ratio)) - 1);
  return fmt::format("{:.0f}", std::round(ratio / unit) * unit);
}

std::optional<Verdict> evident_verdict(const Statistics& statistics) {
  if (statistics.non_finite_mismatches > 0) return Verdict::differs;
  if (statistics.finite == 0) return Verdict::undecided;
  if (statistics.unequal == 0) return Verdict::identical;
  return std::nullopt;
}

const Stage* first_failure(const Report& report) {
  const Stage* undecided = nullptr;
  for (const Stage& stage : report.stages) {
    if (stage.verdict == Verdict::differs) return &stage;
    if (stage.verdict == Verdict::undecided && undecided == nullptr) undecided = &stage;
  }
  return undecided;
}

const Stage* prime_suspect(const Report& report) {
  const Stage* const failure = first_failure(report);
  if (failure == nullptr || failure->verdict == Verdict::differs || report.jumps.empty()) return failure;
  return &report.stages[std::ranges::max(report.jumps, {}, &Jump::factor).stage];
}

void conclude(Report& report) {
  const bool incomplete = report.stages.empty() || report.unpaired.stands_in_the_way();
  report.verdict = incomplete ? Verdict::undecided : Verdict::identical;
  for (const Stage& stage : report.stages) report.verdict = std::max(report.verdict, stage.verdict);

  const Stage* const failure = prime_suspect(report);
  report.first_difference.reset();
  if (report.verdict == Verdict::differs) report.first_difference = failure->name;
  if (report.fault) report.verdict = Verdict::differs;
  report.next_step = failure != nullptr ? failure->next_step : "";
  if (report.verdict == Verdict::undecided && report.unpaired.stands_in_the_way()) {
    if (!report.next_step.empty()) report.next_step += ' ';
    report.next_step +=
        "Pair the remaining tensors with --map, or say that leaving them out is meant with --allow-missing, --only or "
        "--ignore.";
  }
}

void withhold_pass(Report& report, std::string doubt, std::string next_step) {
  if (!passes(report.verdict)) return;
  report.verdict = Verdict::undecided;
  report.doubt = std::move(doubt);
  report.next_step = std::move(next_step);
}

}  // namespace ulpscope
