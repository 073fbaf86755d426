#include "io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cctype>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/input_guard.h"
#include "base/interrupt.h"

namespace ulpscope {
namespace {

// A smaller file is cheaper to read than to map.
constexpr size_t kSmallestMapped = 8192;
// Linux allows a process 65,530 mappings, and the allocator needs its share. Further files are read.
constexpr int kMaxMappings = 50'000;

std::atomic<int> live_mappings = 0;

[[noreturn]] void fail_to_read(const std::string& path) { fail("cannot read {}: {}.", path, std::strerror(errno)); }

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

Bytes read_to_end(const Descriptor& file, const std::string& path) {
  std::string contents;
  std::array<char, 1 << 16> buffer;
  while (true) {
    const ssize_t count = read(file.number, buffer.data(), buffer.size());
    if (count == 0) return Bytes::adopt(std::move(contents));
    if (count < 0 && errno != EINTR) fail_to_read(path);
    if (count > 0) contents.append(buffer.data(), count);
  }
}

Bytes map(const Descriptor& file, size_t size, const std::string& path) {
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (address == MAP_FAILED) fail_to_read(path);
  ++live_mappings;
  const auto unmap = [size](void* start) {
    munmap(start, size);
    --live_mappings;
  };
  return {std::shared_ptr<void>(address, unmap), {static_cast<const std::byte*>(address), size}};
}

// Hidden, so that a folder of dumps can be read while it is being written; and beside its target, so that renaming it
// is atomic.
std::string temporary_beside(const std::string& target) {
  static std::atomic<int> serial = 0;
  return fmt::format("{}.ulpscope-{}-{}.tmp", target.substr(0, target.rfind('/') + 1), getpid(), serial++);
}

}  // namespace

Bytes map_file(const std::string& path) {
  protect_input(path);
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail_to_read(path);
  require(!S_ISDIR(status.st_mode), "{} is a folder, and a file is needed here.", path);
  require(S_ISREG(status.st_mode) || S_ISFIFO(status.st_mode), "{} is a device, and a file is needed here.", path);
  const auto size = static_cast<size_t>(status.st_size);
  if (size < kSmallestMapped || live_mappings >= kMaxMappings) return read_to_end(file, path);
  return map(file, size, path);
}

bool file_starts_with(const std::string& path, std::string_view start) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::string found(start.size(), '\0');
  return file.number >= 0 && read(file.number, found.data(), found.size()) == std::ssize(found) && found == start;
}

void require_contents(const Bytes& contents) {
  require(!contents.empty(), "the file is empty. Did the program that wrote it finish?");
  require(!contents.text().starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`.");
}

bool path_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool is_folder(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_same_file(const std::string& a, const std::string& b) {
  struct stat first{};
  struct stat second{};
  return stat(a.c_str(), &first) == 0 && S_ISREG(first.st_mode) && stat(b.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

std::string extension_of(std::string_view path) {
  const size_t dot = path.find_last_of("./");
  if (dot == std::string_view::npos || path[dot] == '/') return "";
  std::string extension(path.substr(dot + 1));
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  require_replaceable(path_);
  struct stat status{};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    stream_ = std::fopen(path_.c_str(), "we");
  } else {
    std::array<char, PATH_MAX> resolved;
    target_ = exists && realpath(path_.c_str(), resolved.data()) != nullptr ? resolved.data() : path_;
    stream_ = std::fopen(temporary_.emplace(temporary_beside(target_)).path().c_str(), "wxe");
    if (exists && stream_ != nullptr) fchmod(fileno(stream_), status.st_mode & ACCESSPERMS);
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

void OutputFile::seek(int64_t offset) { check(fseeko(stream_, offset, SEEK_SET) == 0); }

void OutputFile::check(bool succeeded) const {
  if (!succeeded) fail("cannot write {}: {}.", path_, errno == ENOENT ? "its folder does not exist" : strerror(errno));
}

void write_file(const std::string& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace ulpscope
