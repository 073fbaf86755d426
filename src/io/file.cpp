#include "io/file.h"

#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <utility>

#include "base/error.h"
#include "base/input_guard.h"
#include "base/interrupt.h"
#include "base/os/files.h"
#include "base/os/system.h"
#include "base/text.h"

namespace ulpscope {
namespace {

// A path that cannot be looked at has the type `none`.
std::filesystem::file_status status_of(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::status(path, ignored);
}

// The temporary file is hidden, so that a folder of dumps can be read while it is being written. It lies beside its
// target, so that renaming it is atomic.
std::string temporary_beside(const std::string& target) {
  static std::atomic<int> serial = 0;
  return fmt::format("{}.ulpscope-{}-{}.tmp", target.substr(0, target.rfind('/') + 1), os::process_id(), serial++);
}

}  // namespace

Bytes map_file(const std::string& path) {
  protect_input(path);
  return os::contents_of(path);
}

bool file_starts_with(const std::string& path, std::string_view start) {
  std::string found(start.size(), '\0');
  return os::regular_file_id(path) && std::ifstream(path, std::ios::binary).read(found.data(), std::ssize(found)) &&
         found == start;
}

void require_contents(const Bytes& contents) {
  require(!contents.empty(), "the file is empty. Did the program that wrote it finish?");
  require(!contents.text().starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`.");
}

bool path_exists(const std::string& path) { return std::filesystem::exists(status_of(path)); }

bool is_folder(const std::string& path) { return std::filesystem::is_directory(status_of(path)); }

bool is_same_file(const std::string& a, const std::string& b) {
  const auto id = os::regular_file_id(a);
  return id && id == os::regular_file_id(b);
}

std::string extension_of(std::string_view path) {
  const size_t dot = path.find_last_of("./");
  if (dot == std::string_view::npos || path[dot] == '/') return "";
  return lower_case(path.substr(dot + 1));
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  require_replaceable(path_);
  const std::filesystem::file_status status = status_of(path_);
  const bool exists = std::filesystem::exists(status);
  if (exists && !std::filesystem::is_regular_file(status)) {
    stream_ = std::fopen(path_.c_str(), "we");
  } else {
    std::error_code error;
    target_ = std::filesystem::canonical(path_, error);
    if (error) target_ = path_;
    stream_ = std::fopen(temporary_.emplace(temporary_beside(target_)).path().c_str(), "wxe");
    if (exists && stream_ != nullptr)
      std::filesystem::permissions(temporary_->path(), status.permissions() & std::filesystem::perms::all, error);
  }
  check(stream_ != nullptr);
}

OutputFile::~OutputFile() {
  if (stream_ != nullptr) std::fclose(stream_);
}

void OutputFile::write(std::span<const std::byte> bytes) {
  stop_if_interrupted();
  check(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), stream_) == bytes.size());
}

void OutputFile::close() { check(stream_ == nullptr || std::fclose(std::exchange(stream_, nullptr)) == 0); }

void OutputFile::commit() {
  close();
  stop_if_interrupted_by_now();
  check(!temporary_ || std::rename(temporary_->path().c_str(), target_.c_str()) == 0);
  temporary_.reset();
}

void OutputFile::seek(int64_t offset) { check(std::fseek(stream_, offset, SEEK_SET) == 0); }

void OutputFile::check(bool succeeded) const {
  if (!succeeded) fail("cannot write {}: {}.", path_, errno == ENOENT ? "its folder does not exist" : strerror(errno));
}

void write_file(const std::string& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace ulpscope
