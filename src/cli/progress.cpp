#include "cli/progress.h"

#include <cstdio>
#include <string>

#include "base/os/system.h"

namespace ulpscope::cli {
namespace {

constexpr int kBarWidth = 40;
constexpr int kTaskWidth = 24;
// The other 8 characters are "[", "] " and "100% ".
constexpr int kLineWidth = kBarWidth + kTaskWidth + 8;

}  // namespace

ProgressBar::ProgressBar(std::string_view first_task) : is_terminal_(os::is_terminal(stderr)) { show(0, first_task); }

ProgressBar::~ProgressBar() {
  if (shown_percent_ >= 0) std::fprintf(stderr, "\r%*s\r", kLineWidth, "");
}

void ProgressBar::show(double fraction_done, std::string_view task) {
  const auto percent = static_cast<int>(100 * fraction_done);
  if (!is_terminal_ || (percent == shown_percent_ && task == shown_task_)) return;
  shown_task_ = task;
  shown_percent_ = percent;
  std::fprintf(stderr, "\r[%-*s] %3d%% %-*s", kBarWidth, std::string(percent * kBarWidth / 100, '#').c_str(), percent,
               kTaskWidth, shown_task_.c_str());
}

}  // namespace ulpscope::cli
