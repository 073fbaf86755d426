#pragma once

#include <string>

#include "compare/diff.h"
#include "compare/report.h"

namespace ulpscope {

// Compares two SOURCEs.
Report diff_sources(const std::string& reference, const std::string& port, const CompareOptions& options);

NameMap read_name_map(const std::string& path);

// Fills `report.hashes` from `report.files`.
void add_hashes(Report& report);

}  // namespace ulpscope
