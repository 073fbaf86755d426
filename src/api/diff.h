#pragma once

#include <string>

#include "api/source.h"
#include "check/recorded/diff.h"
#include "verdict/report.h"

namespace ulpscope {

Report diff_sources(const Source& reference, const Source& port, const CompareOptions& options);

NameMap read_name_map(const std::string& path);

// Fills `report.hashes` from `report.files`.
void add_hashes(Report& report);

}  // namespace ulpscope
