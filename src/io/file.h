#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/os/unfinished.h"

namespace ulpscope {

// The contents of a file or a pipe, mapped unless they are small. No descriptor stays open. The file is from then on an
// input of the command, which no OutputFile replaces.
Bytes map_file(const std::string& path);

// Looks at a file without making it an input of the command, as for an earlier output. Returns false unless it is a
// regular file that can be read.
bool file_starts_with(const std::string& path, std::string_view start);

// Throws if the file is empty, or is a Git LFS pointer.
void require_contents(const Bytes& contents);

bool path_exists(const std::string& path);
bool is_folder(const std::string& path);
// Whether both paths lead to one regular file.
bool is_same_file(const std::string& a, const std::string& b);

// Returns the extension in lower case and without the dot. It is empty if the file's name has none.
std::string extension_of(std::string_view path);

// A file that appears whole or not at all: it takes its name in `commit`, and is removed if that is never reached.
// A device or a pipe, such as /dev/stdout, is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  // Whatever can fail for lack of room fails here. To replace several files together, close all and then commit them.
  void close();
  void commit();

  // Formats that fill in a header afterwards need this.
  void seek(int64_t offset);

 private:
  void check(bool succeeded) const;

  std::string path_;
  std::string target_;  // `path_` with links followed.
  std::optional<Unfinished> temporary_;
  std::FILE* stream_ = nullptr;
};

void write_file(const std::string& path, std::string_view text);

}  // namespace ulpscope
