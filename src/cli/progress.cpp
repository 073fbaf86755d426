#include "cli/progress.h"

#include <unistd.h>

#include <cstdio>
#include <string>

namespace ulpscope::cli {
namespace {

constexpr int kBarWidth = 40;
// With "checking [", "] " and "100%".
constexpr int kLineWidth = kBarWidth + 16;

}  // namespace

ProgressBar::ProgressBar() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (shown_percent_ >= 0) std::fprintf(stderr, "\r%*s\r", kLineWidth, "");
}

void ProgressBar::show(double share_done) {
  const auto percent = static_cast<int>(100 * share_done);
  if (!is_terminal_ || percent == shown_percent_) return;
  shown_percent_ = percent;
  std::fprintf(stderr, "\rchecking [%-*s] %3d%%", kBarWidth, std::string(percent * kBarWidth / 100, '#').c_str(),
               percent);
}

}  // namespace ulpscope::cli
