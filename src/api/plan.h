#pragma once

// `plan` from its arguments.

#include <string>
#include <vector>

#include "api/arguments.h"
#include "plan/plan.h"

namespace ulpscope {

struct PlanResult {
  Plan plan;
  std::vector<std::string> notes;
};

std::vector<Option> plan_options();

// Also writes the precision file, if the arguments name one.
PlanResult plan_as_asked(const Arguments& arguments, const Progress& progress = {});

std::string plan_json(const PlanResult& result);

}  // namespace ulpscope
