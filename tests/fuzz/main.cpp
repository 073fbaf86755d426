// The entry points of libFuzzer. scripts/fuzz runs it, in a folder of its own and with FUZZ_TARGET set.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <new>

#include "base/error.h"
#include "base/parallel.h"
#include "fuzz/targets.h"

namespace {

const ulpscope::fuzz::Target& chosen_target() {
  const char* name = std::getenv("FUZZ_TARGET");
  const auto targets = ulpscope::fuzz::targets();
  const auto found = std::ranges::find(targets, name == nullptr ? "" : name, &ulpscope::fuzz::Target::name);
  ulpscope::require(found != targets.end(), "set FUZZ_TARGET to a name in tests/fuzz/targets.cpp.");
  return *found;
}

// As on a small machine. AddressSanitizer's own operator would end the process where a real one throws.
void* allocate(size_t size, size_t alignment) {
  constexpr size_t kMostBytes = size_t{64} << 20;
  void* memory = nullptr;
  if (size > kMostBytes || posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), size) != 0) {
    throw std::bad_alloc();
  }
  return memory;
}

}  // namespace

void* operator new(size_t size) { return allocate(size, 1); }
void* operator new(size_t size, std::align_val_t alignment) { return allocate(size, static_cast<size_t>(alignment)); }
void* operator new[](size_t size) { return allocate(size, 1); }

// NOLINTNEXTLINE(bugprone-reserved-identifier): the name is the sanitizer's.
extern "C" const char* __asan_default_options() { return "alloc_dealloc_mismatch=0:new_delete_type_mismatch=0"; }

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const ulpscope::fuzz::Target& target = chosen_target();
  const std::string path(target.file);
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  try {
    ulpscope::with_threads(1, [&] { target.use(path); });
  } catch (const ulpscope::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  } catch (const std::bad_alloc&) {   // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
