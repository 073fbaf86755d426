#include "verdict/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace ulpscope {

std::string ratio_text(double ratio) {
  if (!(ratio >= 99.5 && ratio < 1e6)) return fmt::format("{:.2g}", ratio);
  const double unit = std::pow(10, std::floor(std::log10(ratio)) - 1);
  return fmt::format("{:.0f}", std::round(ratio / unit) * unit);
}

bool record_statistics(const Statistics& statistics, Stage& stage) {
  stage.statistics = statistics;
  stage.evidence.agreement = statistics.unequal == 0 ? Agreement::identical : Agreement::rounding;
  if (statistics.non_finite_mismatches > 0) {
    stage.evidence.add(Fault::non_finite);
  } else if (statistics.finite == 0 || statistics.is_nearly_all_nan()) {
    stage.notes.emplace_back(statistics.count == 0    ? "The tensor is empty."
                             : statistics.finite == 0 ? "No element is finite on either side."
                                                      : "Nearly all elements are NaN on both sides.");
    stage.doubt(Doubt::untestable, "Use inputs that give this stage finite values, or leave it out with --ignore.");
  }
  return statistics.non_finite_mismatches > 0 || statistics.unequal == 0;
}

const Stage* first_failure(std::span<const Stage> stages) {
  const Stage* undecided = nullptr;
  for (const Stage& stage : stages) {
    if (stage.differs()) return &stage;
    if (stage.verdict() == Verdict::undecided && undecided == nullptr) undecided = &stage;
  }
  return undecided;
}

const Stage* prime_suspect(const Report& report) {
  const Stage* const failure = first_failure(report.stages);
  if (failure == nullptr || failure->verdict() == Verdict::differs || report.jumps.empty()) return failure;
  return &report.stages[std::ranges::max(report.jumps, {}, &Jump::factor).stage];
}

Evidence Report::evidence() const {
  Evidence all;
  for (const Stage& stage : stages) pool(all, stage.evidence);
  for (const Reservation& reservation : reservations) all.add(reservation.kind);
  if (unpaired.stands_in_the_way()) all.add(Doubt::unpaired);
  if (fault) all.add(Fault::kernel);
  return all;
}

std::optional<std::string> Report::first_difference() const {
  const Stage* const failure = first_failure(stages);
  return failure != nullptr && failure->differs() ? std::optional(failure->name) : std::nullopt;
}

std::string Report::next_step() const {
  if (kernel) return kernel->next_step;
  const Stage* const failure = prime_suspect(*this);
  std::string text = failure != nullptr ? failure->next_step : "";
  if (verdict() != Verdict::undecided) return text;
  if (unpaired.stands_in_the_way()) {
    return fmt::format(
        "{}{}Pair the remaining tensors with --map, or say that leaving them out is meant with "
        "--allow-missing, --only or --ignore.",
        text, text.empty() ? "" : " ");
  }
  return failure != nullptr || reservations.empty() ? text : reservations.front().next_step;
}

}  // namespace ulpscope
