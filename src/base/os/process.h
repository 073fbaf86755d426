#pragma once

// Runs other programs and collects their output.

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
  // Returns a path by which any process of the same user can open the file.
  std::string path() const;
  std::string text() const;

 private:
  int descriptor_;
};

inline constexpr int kStandardOutput = 1;
inline constexpr int kStandardError = 2;

struct ProcessOptions {
  // The child's standard output and standard error go to these descriptors.
  int output = kStandardOutput;
  int errors = kStandardError;
  // Variables that are added to the environment, or replace those there.
  std::vector<std::pair<std::string, std::string>> environment;
};

// Looks up a program on PATH, by a name without a folder.
std::optional<std::string> find_program(const std::string& name);

// Runs a command and waits for it. Returns the status as a shell gives it: 128 plus the signal's number if a signal
// ended the process. Throws if the command cannot be started.
int run_process(std::span<const std::string> command, const ProcessOptions& options = {});

}  // namespace ulpscope
