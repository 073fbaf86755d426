#pragma once

// What nvcc has compiled before, in the user's cache folder. An entry is good for as long as the command, the compiler
// and the contents of every file that it read are the same.

#include <filesystem>
#include <optional>
#include <span>
#include <string>

namespace ulpscope {

class PtxCache {
 public:
  // The first word is the path of nvcc. A file that changes from now on keeps the result out of the cache.
  explicit PtxCache(std::span<const std::string> command);

  // Both find and keep record the files that nvcc read as inputs of the command, as map_file does.
  std::optional<std::string> find() const;
  // A cache that cannot be written only costs time.
  void keep(const std::string& ptx, std::span<const std::string> dependencies) const;

 private:
  // The path of the entry, or empty if the user has no cache folder.
  std::filesystem::path entry_;
  std::filesystem::file_time_type start_ = std::filesystem::file_time_type::clock::now();
};

}  // namespace ulpscope
