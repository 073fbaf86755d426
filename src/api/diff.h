#pragma once

#include <string>

#include "api/source.h"
#include "check/recorded/diff.h"
#include "verdict/report.h"

namespace ulpscope {

// With no rule, a port that is a converted model is judged as weights even without `as_weights`.
Report diff_sources(const Source& reference, const Source& port, const CompareOptions& options, bool as_weights);

NameMap read_name_map(const std::string& path);

// Fills `report.hashes` from `report.files`.
void add_hashes(Report& report);

}  // namespace ulpscope
