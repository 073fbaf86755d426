#include "api/other_settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace ulpscope {
namespace {

Stage judged_with(CheckRequest request, const std::string& setting, const std::string& stage_name) {
  const std::string key = setting.substr(0, setting.find('=') + 1);
  std::erase_if(request.reference.settings, [&](const std::string& own) { return own.starts_with(key); });
  request.reference.settings.push_back(setting);
  const Report report = check_port(request);
  const auto stage = std::ranges::find(report.stages, stage_name, &Stage::name);
  return stage == report.stages.end() ? Stage() : *stage;
}

// By a plain run of each, which costs far less than a check.
const std::string& closest_setting(CheckRequest request, std::span<const std::string> settings,
                                   const std::string& stage_name) {
  request.compare.rule = ToleranceRule{0, std::numeric_limits<double>::max()};
  std::vector<double> errors;
  for (const std::string& setting : settings) {
    const Stage stage = judged_with(request, setting, stage_name);
    errors.push_back(stage.statistics ? stage.statistics->relative_rms : std::numeric_limits<double>::infinity());
  }
  return settings[std::ranges::min_element(errors) - errors.begin()];
}

}  // namespace

void try_other_settings(CheckRequest request, std::span<const std::string> settings, const Trace& port,
                        Report& report) {
  const auto stage = std::ranges::find(report.stages, Verdict::differs, &Stage::verdict);
  if (!request.finds_causes || !report.reanchored || settings.empty() || port.entries.empty()) return;
  if (stage == report.stages.end() || !stage->causes.empty()) return;

  // Later stages have no bearing on it.
  auto earlier = std::make_shared<Trace>(port);
  std::erase_if(earlier->entries, [&](const NamedTensor& entry) {
    return std::ranges::count(stage + 1, report.stages.end(), entry.name, &Stage::port_name) > 0 &&
           entry.name != stage->port_name;
  });
  request.port = {request.port.model};
  request.port_in_memory = earlier;
  request.finds_causes = request.measures_inherited_errors = false;
  request.compare.pairing.allow_missing = true;
  request.reproducer.reset();
  const std::string& setting = closest_setting(request, settings, stage->name);
  if (!passes(judged_with(request, setting, stage->name).verdict)) return;
  stage->patterns.clear();
  stage->causes.push_back(
      {"other_setting", fmt::format("The model with --set {} reproduces the port to within rounding.", setting)});
  stage->next_step = report.next_step = "If the network was trained so, give that setting. If not, correct the port.";
}

}  // namespace ulpscope
