#pragma once

#include <string>
#include <string_view>

#include "base/progress.h"

namespace ulpscope::cli {

// A bar on standard error, if that is a terminal. It is wiped when the work ends, however it ends.
class ProgressBar {
 public:
  // It shows `first_task` at once, since opening the files may take long and cannot tell how long.
  explicit ProgressBar(std::string_view first_task);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(double fraction_done, std::string_view task);
  // The bar must outlive the result.
  Progress as_progress() {
    return [this](double fraction_done, std::string_view task) { show(fraction_done, task); };
  }

 private:
  bool is_terminal_;
  int shown_percent_ = -1;
  std::string shown_task_;
};

}  // namespace ulpscope::cli
