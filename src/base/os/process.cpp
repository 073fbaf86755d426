#include "base/os/process.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

Collector::Collector() : descriptor_(memfd_create("ulpscope", MFD_CLOEXEC)) {
  require(descriptor_ >= 0, "too many open files.");
}

Collector::~Collector() { close(descriptor_); }

std::string Collector::path() const { return fmt::format("/proc/{}/fd/{}", getpid(), descriptor_); }

std::string Collector::text() const {
  std::string text(lseek(descriptor_, 0, SEEK_END), '\0');
  text.resize(std::max<ssize_t>(pread(descriptor_, text.data(), text.size(), 0), 0));
  return text;
}

std::optional<std::string> find_program(const std::string& name) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path == nullptr ? "" : path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string file = std::filesystem::path(folder.empty() ? "." : folder) / name;
    if (access(file.c_str(), X_OK) == 0) return file;
  }
  return std::nullopt;
}

int run_process(std::span<const std::string> command, const ProcessOptions& options) {
  std::vector<std::string> words(command.begin(), command.end());
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  for (const auto& [name, value] : options.environment) {
    const std::string start = name + "=";
    std::erase_if(variables, [&](const std::string& variable) { return variable.starts_with(start); });
    variables.push_back(start + value);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (options.output != STDOUT_FILENO) posix_spawn_file_actions_adddup2(&actions, options.output, STDOUT_FILENO);
  if (options.errors != STDERR_FILENO) posix_spawn_file_actions_adddup2(&actions, options.errors, STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, words[0].c_str(), &actions, nullptr, pointers_to(words).data(),
                                   pointers_to(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) fail("cannot start {}: {}.", quote(words[0]), std::strerror(failure));
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace ulpscope
