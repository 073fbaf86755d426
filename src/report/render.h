#pragma once

// A concluded Report as text. docs/reports.md describes each form.

#include <string>
#include <string_view>

#include "verdict/report.h"

namespace ulpscope {

// One screen: the stages around the first failure, what is known about it, and the next step.
std::string render_terminal(const Report& report, bool colour);
std::string render_json(const Report& report);
std::string render_junit(const Report& report);
// One page that needs no script and no other file.
std::string render_html(const Report& report);

// These render the JUnit and HTML files of a run that reached no verdict.
std::string render_junit_error(std::string_view message);
std::string render_html_error(std::string_view message);

}  // namespace ulpscope
