#include "cli/present.h"

#include <cstdio>
#include <cstdlib>

#include "base/os/system.h"
#include "cli/command.h"
#include "report/render.h"

namespace ulpscope::cli {
namespace {

// This follows the convention of https://no-color.org.
bool wants_colour() {
  const char* const no_colour = std::getenv("NO_COLOR");
  const char* const terminal = std::getenv("TERM");
  return os::is_terminal(stdout) && (no_colour == nullptr || *no_colour == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

int present(const Report& report, bool json) {
  std::fputs((json ? render_json(report) : render_terminal(report, wants_colour())).c_str(), stdout);
  if (passes(report.verdict())) return kExitSuccess;
  return report.verdict() == Verdict::differs ? kExitDiffers : kExitUndecided;
}

}  // namespace ulpscope::cli
