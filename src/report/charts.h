#pragma once

// The figures of the HTML report, as inline SVG. Their colours are classes of its style sheet.

#include <string>

#include "verdict/report.h"

namespace ulpscope::charts {

// The relative error of each stage, in order, with the expected error where there is one. Points link to "#stage-N".
std::string error_against_depth(const Report& report);

// The RMS z of each token in each stage that runs along the tokens. The result is empty if no stage does.
std::string error_by_token(const Report& report);

std::string heat_map(const ErrorPicture& picture);
std::string histogram(const ErrorPicture& picture);

}  // namespace ulpscope::charts
