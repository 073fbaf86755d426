#include "check/other_settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "check/check.h"

namespace ulpscope {

void try_other_settings(std::span<const std::string> settings, ReferenceLoader load, const Trace& port,
                        CheckOptions options, Report& report) {
  const auto stage = std::ranges::find_if(report.stages, &Stage::differs);
  if (!options.finds_causes || !report.reanchored || settings.empty()) return;
  if (stage == report.stages.end() || !stage->causes.empty()) return;

  // Later stages have no bearing on the one that differs, so they are left out.
  Trace earlier = port;
  std::erase_if(earlier.entries, [&](const NamedTensor& entry) {
    return std::ranges::count(stage + 1, report.stages.end(), entry.name, &Stage::port_name) > 0 &&
           entry.name != stage->port_name;
  });
  options.finds_causes = options.measures_inherited_errors = false;
  options.compare.pairing.allow_missing = true;
  const auto measured_with = [&](const std::string& setting, const CheckOptions& how) {
    Port dump(earlier);
    const Report other = check(*load(setting), dump, how);
    const auto same = std::ranges::find(other.stages, stage->name, &Stage::name);
    return same == other.stages.end() ? Stage() : *same;
  };

  // The closest setting is found by a plain run of each, which costs far less than a walk.
  CheckOptions plain = options;
  plain.compare.rule = ToleranceRule{0, std::numeric_limits<double>::max()};
  std::vector<double> errors;
  for (const std::string& setting : settings) {
    const std::optional<Statistics> statistics = measured_with(setting, plain).statistics;
    errors.push_back(statistics ? statistics->relative_rms : std::numeric_limits<double>::infinity());
  }
  const std::string& setting = settings[std::ranges::min_element(errors) - errors.begin()];
  if (!passes(measured_with(setting, options).verdict())) return;
  stage->patterns.clear();
  stage->causes.push_back(
      {"other_setting", fmt::format("The model with --set {} reproduces the port to within rounding.", setting)});
  stage->next_step = "If the network was trained so, give that setting. If not, correct the port.";
}

}  // namespace ulpscope
