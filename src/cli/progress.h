#pragma once

#include <string_view>

namespace ulpscope::cli {

// A bar on standard error, if that is a terminal. It is wiped when the work ends, however it ends.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(double share_done, std::string_view task);

 private:
  bool is_terminal_;
  int shown_percent_ = -1;
};

}  // namespace ulpscope::cli
