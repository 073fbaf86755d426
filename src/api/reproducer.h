#pragma once

// The implementation of --reproducer DIR. docs/reproducer.md describes the folder.

#include <string>
#include <vector>

#include "api/check.h"
#include "api/excerpt.h"

namespace ulpscope {

// Throws if writing to `folder` would replace a file that is no part of a reproducer, or an input.
void require_room_for_reproducer(const std::string& folder);

// Writes the report's first failure, if there is one, to the request's folder. Returns what the user should be told.
// See cut_out_stage for `declared`.
std::string write_reproducer(const CheckSubject& subject, const Graph& declared, const CheckRequest& request,
                             const Report& report);

}  // namespace ulpscope
