#include "launch/nvcc.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"

namespace ulpscope {
namespace {

// A launch file may come from anyone, and other flags of nvcc run programs or write files.
constexpr auto kAllowedFlags = std::to_array<std::string_view>({"-D?*",
                                                                "-U?*",
                                                                "-I?*",
                                                                "-O?",
                                                                "-G",
                                                                "-lineinfo",
                                                                "-arch=*",
                                                                "-std=*",
                                                                "--std=*",
                                                                "-use_fast_math",
                                                                "--use_fast_math",
                                                                "-ftz=*",
                                                                "--ftz=*",
                                                                "-fmad=*",
                                                                "--fmad=*",
                                                                "-prec-div=*",
                                                                "--prec-div=*",
                                                                "-prec-sqrt=*",
                                                                "--prec-sqrt=*",
                                                                "--expt-relaxed-constexpr",
                                                                "--extended-lambda"});

// nvcc hands its arguments to a shell, in double quotes.
bool is_safe_in_a_shell(std::string_view argument) { return argument.find_first_of("$`\"\\\n") == argument.npos; }

std::string_view architecture_of(const MatrixUnit* unit) {
  const std::string_view name = unit == nullptr ? "" : unit->name;
  if (name == "turing") return "sm_75";
  if (name == "ampere") return "sm_80";
  return name == "ada" ? "sm_89" : "sm_90";
}

std::vector<std::string> nvcc_command(const Launch& launch, const Pass& pass) {
  const auto has = [&](std::string_view start) {
    return std::ranges::any_of(pass.nvcc_flags, [&](const std::string& flag) { return flag.starts_with(start); });
  };
  std::vector<std::string> command = {"nvcc", "-ptx", "-o", "-"};
  if (!has("-arch=")) command.push_back(fmt::format("-arch={}", architecture_of(launch.unit)));
  if (!has("-G") && !has("-lineinfo")) command.emplace_back("-lineinfo");
  const std::filesystem::path folder = std::filesystem::path(launch.path).parent_path();
  for (const std::string& flag : pass.nvcc_flags) {
    require(flag != "-D" && flag != "-U" && flag != "-I", "line {}: write {} and its value as one word, as in {}name.",
            pass.line, flag, flag);
    require(
        std::ranges::any_of(kAllowedFlags, [&](std::string_view glob) { return glob_matches(glob, flag); }),
        "line {}: a launch file cannot give nvcc the flag {}. Compile with `nvcc -ptx` yourself, and name the .ptx.",
        pass.line, quote(flag));
    command.push_back(flag.starts_with("-I") ? "-I" + (folder / flag.substr(2)).string() : flag);
  }
  // A name that starts with a dash would be a flag.
  command.push_back(pass.source.starts_with('-') ? "./" + pass.source : pass.source);
  for (const std::string& argument : command) {
    require(is_safe_in_a_shell(argument), "line {}: nvcc would let a shell read {}. Leave out $, `, \" and \\.",
            pass.line, quote(argument));
  }
  return command;
}

// A file in memory that a child process writes to.
class Collector {
 public:
  Collector() : descriptor_(memfd_create("nvcc", MFD_CLOEXEC)) { require(descriptor_ >= 0, "too many open files."); }
  ~Collector() { close(descriptor_); }
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;

  int descriptor() const { return descriptor_; }
  std::string text() const { return std::string(map_file(fmt::format("/proc/self/fd/{}", descriptor_)).text()); }

 private:
  int descriptor_;
};

std::string first_error_in(const std::string& log) {
  const size_t found = std::min({log.find("error"), log.find("fatal")});
  const size_t start = found == log.npos ? 0 : log.rfind('\n', found) + 1;
  return log.substr(start, log.find('\n', start) - start);
}

}  // namespace

std::string compile_to_ptx(const Launch& launch, const Pass& pass) {
  std::vector<std::string> command = nvcc_command(launch, pass);
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });

  const Collector output;
  const Collector log;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, "nvcc", &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  require(failure == 0,
          "{} needs nvcc, which is not on PATH. Compile it elsewhere with `nvcc -ptx`, and name the .ptx.",
          pass.source);
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) fail("nvcc could not compile {}: {}", pass.source, first_error_in(log.text()));
  return output.text();
}

}  // namespace ulpscope
