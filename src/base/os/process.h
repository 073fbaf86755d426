#pragma once

// Other programs.

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace ulpscope {

// A file in memory that child processes write to.
class Collector {
 public:
  Collector();
  ~Collector();
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;

  int descriptor() const { return descriptor_; }
  // Any process of the same user can open it by this.
  std::string path() const;
  std::string text() const;

 private:
  int descriptor_;
};

inline constexpr int kStandardOutput = 1;
inline constexpr int kStandardError = 2;

struct ProcessOptions {
  // The descriptors that its standard output and its standard error go to.
  int output = kStandardOutput;
  int errors = kStandardError;
  // Variables that are added to the environment, or replace those there.
  std::vector<std::pair<std::string, std::string>> environment;
};

// The file that a name without a folder leads to on PATH.
std::optional<std::string> find_program(const std::string& name);

// Waits for it to end, and returns the status as a shell gives it: 128 plus the number of a signal that ended it.
// Throws if it cannot be started.
int run_process(std::span<const std::string> command, const ProcessOptions& options = {});

}  // namespace ulpscope
