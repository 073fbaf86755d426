#include "verdict/growth.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

std::vector<Jump> find_jumps(const std::vector<Stage>& stages) {
  std::vector<Jump> jumps;
  double level = 0;
  for (size_t i = 0; i < stages.size(); ++i) {
    const Stage& stage = stages[i];
    if (!stage.statistics || !std::isfinite(stage.statistics->relative_rms)) continue;
    const double error = stage.statistics->relative_rms;
    const double before = std::max(level, stage.size() ? stage.size()->expected_error : 0);
    if (!passes(stage.verdict()) && error > policy::kLeastJump * before) jumps.push_back({i, error / before});
    level = std::max(level, error);
  }
  return jumps;
}

// The verdict of the whole stays as it is. Only the place of the first difference moves.
void blame_the_origin(Report& report) {
  const size_t first = std::ranges::find_if(report.stages, &Stage::differs) - report.stages.begin();
  if (first == report.stages.size() || !report.stages[first].patterns.empty()) return;
  const Jump* origin = nullptr;
  for (const Jump& jump : report.jumps) {
    if (jump.stage > first || report.stages[jump.stage].statistics->relative_rms < policy::kBeyond16Bits) continue;
    if (origin == nullptr || jump.factor > origin->factor) origin = &jump;
  }
  if (origin == nullptr || origin->stage == first) return;
  Stage& stage = report.stages[origin->stage];
  stage.evidence.add(Fault::gross_error);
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
