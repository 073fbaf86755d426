#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

namespace ulpscope {

// A callback that receives the completed fraction of a task, and the task's name, such as "checking". The callback may
// be empty.
using Progress = std::function<void(double, std::string_view)>;

// Reports a task that has `total` units of work: once as it begins, and then whenever some are done.
class ProgressCounter {
 public:
  ProgressCounter(Progress progress, std::string_view task, int64_t total)
      : progress_(std::move(progress)), task_(task), total_(total) {
    add(0);
  }

  void add(int64_t units) {
    done_ += units;
    if (progress_) progress_(total_ > 0 ? static_cast<double>(done_) / static_cast<double>(total_) : 0, task_);
  }

 private:
  Progress progress_;
  std::string_view task_;
  int64_t total_;
  int64_t done_ = 0;
};

}  // namespace ulpscope
