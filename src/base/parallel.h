#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace ulpscope {

// Calls body(begin, end) for each of [0, grain), [grain, 2 grain), ... up to `count`, on any thread and in any order.
// The pieces never depend on the number of threads, so results that are combined piece by piece do not either.
// Calls may nest. While one waits, its thread takes no work from an outer call, so thread-local scratch is safe.
void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

// Calls body(index) for each index in [0, count), for items that are each worth a task.
void parallel_for_each(int64_t count, FunctionRef<void(int64_t)> body);

// Runs `body` with its parallel loops spread over `threads` threads; 0 means one for each core.
void with_threads(int threads, FunctionRef<void()> body);

// Returns how many threads a parallel loop would use if it started here.
int thread_count();

}  // namespace ulpscope
