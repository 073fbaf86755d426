#include "base/input_guard.h"

#include <map>
#include <mutex>

#include "base/error.h"
#include "base/os/files.h"
#include "base/scoped_value.h"

namespace ulpscope {

class InputGuard {
 public:
  std::mutex mutex;
  std::map<os::FileId, std::string> paths;
};

namespace {

// Only a regular file can be lost: a terminal or a pipe may well be both read and written.
template <typename Action>
void with_guarded_file(const std::string& path, const Action& action) {
  InputGuard* const guard = current_input_guard();
  const auto id = guard == nullptr ? std::nullopt : os::regular_file_id(path);
  if (!id) return;
  const std::scoped_lock lock(guard->mutex);
  action(guard->paths, *id);
}

}  // namespace

InputGuard*& current_input_guard() {
  thread_local InputGuard* guard = nullptr;
  return guard;
}

void with_input_guard(FunctionRef<void()> body) {
  InputGuard guard;
  const ScopedValue scope(current_input_guard(), &guard);
  body();
}

void protect_input(const std::string& path) {
  with_guarded_file(path, [&](auto& paths, auto id) { paths.try_emplace(id, path); });
}

void allow_replacing(const std::string& path) {
  with_guarded_file(path, [](auto& paths, auto id) { paths.erase(id); });
}

void require_replaceable(const std::string& path) {
  with_guarded_file(path, [&](const auto& paths, auto id) {
    const auto input = paths.find(id);
    if (input == paths.end()) return;
    fail("writing {} would overwrite the input {}. Name another file to write to.", path, input->second);
  });
}

}  // namespace ulpscope
