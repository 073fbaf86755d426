#include "base/os/unfinished.h"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace ulpscope {
namespace {

// A signal handler can take no lock, so each path is a copy that belongs to whoever swaps it out of its slot. Past this
// many at once, a signal leaves the further ones behind, under their hidden names.
constexpr size_t kUnfinishedSlots = 256;
std::array<std::atomic<char*>, kUnfinishedSlots> unfinished_paths;

void remove_all_and_end(int signal) {
  std::array<const char*, kUnfinishedSlots> folders{};
  size_t count = 0;
  for (std::atomic<char*>& slot : unfinished_paths) {
    const char* path = slot.exchange(nullptr);
    if (path != nullptr && unlink(path) != 0) folders[count++] = path;
  }
  while (count > 0) rmdir(folders[--count]);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

Unfinished::Unfinished(std::string path) : path_(std::move(path)) {
  char* copy = strdup(path_.c_str());
  for (std::atomic<char*>& slot : unfinished_paths) {
    if (char* vacant = nullptr; slot.compare_exchange_strong(vacant, copy)) {
      slot_ = &slot;
      return;
    }
  }
  std::free(copy);
}

Unfinished::~Unfinished() {
  std::remove(path_.c_str());
  if (slot_ != nullptr) std::free(slot_->exchange(nullptr));
}

void remove_unfinished_on_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    // A signal that the parent ignores, as nohup does, stays ignored.
    if (std::signal(signal, remove_all_and_end) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  // With SIGXFSZ ignored, exceeding the file size limit is a failed write like any other.
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace ulpscope
