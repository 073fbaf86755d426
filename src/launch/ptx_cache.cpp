#include "launch/ptx_cache.h"

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iterator>

#include "base/digest.h"
#include "base/error.h"
#include "io/file.h"

namespace ulpscope {
namespace {

constexpr std::chrono::days kLongestUnused{30};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Returns the line that an entry has for one dependency, or an empty string if the file is gone.
std::string dependency_line(const std::string& path) {
  return path_exists(path) ? fmt::format("{} {}", sha256(map_file(path).text()), path) : "";
}

void remove_unused(const std::filesystem::path& folder) {
  const auto oldest = std::filesystem::file_time_type::clock::now() - kLongestUnused;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.last_write_time(ignored) < oldest) std::filesystem::remove(entry, ignored);
  }
}

}  // namespace

PtxCache::PtxCache(std::span<const std::string> command) {
  const std::string home = variable("HOME");
  std::string folder = variable("XDG_CACHE_HOME");
  if (folder.empty() && home.empty()) return;
  if (folder.empty()) folder = home + "/.cache";
  std::error_code ignored;
  std::string key = fmt::format("{}\n{}\n{}\n", std::filesystem::current_path(ignored).string(),
                                std::filesystem::canonical(command[0], ignored).string(),
                                std::filesystem::last_write_time(command[0], ignored).time_since_epoch().count());
  for (const char* name : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH"})
    key += variable(name) + "\n";
  for (const std::string& word : command) key += word + "\n";
  entry_ = std::filesystem::path(folder) / "ulpscope" / "ptx" / sha256(key);
}

// An entry has the digest of its PTX, a line for each dependency, an empty line, and the PTX.
std::optional<std::string> PtxCache::find() const {
  std::ifstream stream(entry_, std::ios::binary);
  std::string digest;
  if (!std::getline(stream, digest)) return std::nullopt;
  for (std::string line; std::getline(stream, line) && !line.empty();) {
    if (line != dependency_line(line.substr(line.find(' ') + 1))) return std::nullopt;
  }
  std::string ptx(std::istreambuf_iterator<char>(stream), {});
  if (sha256(ptx) != digest) return std::nullopt;
  std::error_code ignored;
  std::filesystem::last_write_time(entry_, start_, ignored);
  return ptx;
}

void PtxCache::keep(const std::string& ptx, std::span<const std::string> dependencies) const {
  std::string text = sha256(ptx) + "\n";
  bool is_settled = !entry_.empty() && !dependencies.empty();
  std::error_code ignored;
  for (const std::string& path : dependencies) {
    const std::string line = dependency_line(path);
    is_settled = is_settled && !line.empty() && std::filesystem::last_write_time(path, ignored) < start_;
    text += line + "\n";
  }
  if (!is_settled) return;
  std::filesystem::create_directories(entry_.parent_path(), ignored);
  remove_unused(entry_.parent_path());
  try {
    write_file(entry_, text + "\n" + ptx);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): see the header.
  }
}

}  // namespace ulpscope
