#pragma once

#include <string>

#include "explain/causes/trial.h"
#include "graph/graph_model.h"
#include "verdict/report.h"

namespace ulpscope {

inline constexpr const char* kMoreDigits =
    "The dump has too few digits to rule out a fault. Save the values in f32, or print them with %.9g.";

// Returns advice on a dumped stage that has neither passed nor been explained.
std::string next_step_for_dump(const GraphModel& model, const Trial& trial, const Stage& stage);

}  // namespace ulpscope
