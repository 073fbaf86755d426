#pragma once

#include <string>

#include "explain/causes/trial.h"
#include "graph/graph_model.h"
#include "verdict/report.h"

namespace ulpscope {

// What to do about a dumped stage that has neither passed nor been explained.
std::string next_step_for_dump(const GraphModel& model, const Trial& trial, const Stage& stage);

}  // namespace ulpscope
