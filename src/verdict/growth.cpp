#include "verdict/growth.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace ulpscope {
namespace {

// In correct 16-bit runs of trained networks, few stages err more than 3 times as much as every stage before them.
constexpr double kLeastJump = 4;
// Five unit roundoffs of bf16. A smaller jump may only be the first operator that the port runs in 16 bits.
constexpr double kLeastBlamedError = 0.02;

std::vector<Jump> find_jumps(const std::vector<Stage>& stages) {
  std::vector<Jump> jumps;
  double level = 0;
  for (size_t i = 0; i < stages.size(); ++i) {
    const Stage& stage = stages[i];
    if (!stage.statistics || !std::isfinite(stage.statistics->relative_rms)) continue;
    const double error = stage.statistics->relative_rms;
    const double before = std::max(level, stage.noise ? stage.noise->expected_error : 0);
    if (!passes(stage.verdict) && error > kLeastJump * before) jumps.push_back({i, error / before});
    level = std::max(level, error);
  }
  return jumps;
}

// The verdict of the whole stays as it is. Only the place of the first difference moves.
void blame_the_origin(Report& report) {
  const size_t first = std::ranges::find(report.stages, Verdict::differs, &Stage::verdict) - report.stages.begin();
  if (first == report.stages.size() || !report.stages[first].patterns.empty()) return;
  const Jump* origin = nullptr;
  for (const Jump& jump : report.jumps) {
    if (jump.stage > first || report.stages[jump.stage].statistics->relative_rms < kLeastBlamedError) continue;
    if (origin == nullptr || jump.factor > origin->factor) origin = &jump;
  }
  if (origin == nullptr || origin->stage == first) return;
  Stage& stage = report.stages[origin->stage];
  stage.verdict = Verdict::differs;
  stage.notes = {fmt::format("The error is {} times that of any earlier stage, and goes on to grow far past rounding.",
                             ratio_text(origin->factor))};
  stage.next_step.clear();
}

}  // namespace

void follow_error_growth(Report& report) {
  if (report.stages.size() < 2) return;
  report.jumps = find_jumps(report.stages);
  blame_the_origin(report);
}

}  // namespace ulpscope
