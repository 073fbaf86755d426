#include "base/os/system.h"

#include <malloc.h>
#include <unistd.h>

#include <ctime>

namespace ulpscope::os {

int process_id() { return getpid(); }

std::filesystem::path own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

std::chrono::nanoseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

size_t physical_memory() {
  static const size_t bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return bytes;
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace ulpscope::os
