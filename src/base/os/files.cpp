#include "base/os/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.h"

namespace ulpscope::os {
namespace {

// A smaller file is cheaper to read than to map.
constexpr size_t kSmallestMapped = 8192;
// Linux allows a process 65,530 mappings, and the allocator needs some of them. Further files are read, not mapped.
constexpr int kMaxMappings = 50'000;

std::atomic<int> live_mappings = 0;

[[noreturn]] void fail_to_read(const std::string& path) { fail("cannot read {}: {}.", path, std::strerror(errno)); }

struct OpenFile {
  int number;
  ~OpenFile() {
    if (number >= 0) close(number);
  }
};

Bytes read_to_end(const OpenFile& file, const std::string& path) {
  std::string contents;
  std::array<char, 1 << 16> buffer;
  while (true) {
    const ssize_t count = read(file.number, buffer.data(), buffer.size());
    if (count == 0) return Bytes::adopt(std::move(contents));
    if (count < 0 && errno != EINTR) fail_to_read(path);
    if (count > 0) contents.append(buffer.data(), count);
  }
}

Bytes map(const OpenFile& file, size_t size, const std::string& path) {
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (address == MAP_FAILED) fail_to_read(path);
  ++live_mappings;
  const auto unmap = [size](void* start) {
    munmap(start, size);
    --live_mappings;
  };
  return {std::shared_ptr<void>(address, unmap), {static_cast<const std::byte*>(address), size}};
}

}  // namespace

std::optional<FileId> regular_file_id(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return FileId{status.st_dev, status.st_ino};
}

bool is_readable(const std::string& path) { return access(path.c_str(), R_OK) == 0; }

Bytes contents_of(const std::string& path) {
  const OpenFile file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail_to_read(path);
  require(!S_ISDIR(status.st_mode), "{} is a folder, and a file is needed here.", path);
  require(S_ISREG(status.st_mode) || S_ISFIFO(status.st_mode), "{} is a device, and a file is needed here.", path);
  const auto size = static_cast<size_t>(status.st_size);
  if (size < kSmallestMapped || live_mappings >= kMaxMappings) return read_to_end(file, path);
  return map(file, size, path);
}

std::shared_ptr<std::byte> memory_in_file(size_t size) {
  const auto require_success = [](int error) { require(error == 0, "{}", std::strerror(error)); };
  std::error_code no_folder;
  std::string path = std::filesystem::temp_directory_path(no_folder) / "ulpscope-XXXXXX";
  require_success(no_folder.value());
  const OpenFile file{mkostemp(path.data(), O_CLOEXEC)};
  require_success(file.number < 0 ? errno : 0);
  unlink(path.c_str());
  // The disk space is reserved now, since a full disk would otherwise raise SIGBUS when the memory is written.
  require_success(posix_fallocate(file.number, 0, static_cast<off_t>(size)));
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.number, 0);
  require_success(address == MAP_FAILED ? errno : 0);
  return {static_cast<std::byte*>(address), [size](std::byte* start) { munmap(start, size); }};
}

}  // namespace ulpscope::os
