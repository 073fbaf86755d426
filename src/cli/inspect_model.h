#pragma once

#include "cli/command.h"

namespace ulpscope::cli {

// `inspect` where SOURCE names a model.
int inspect_model(const Arguments& arguments);

}  // namespace ulpscope::cli
