#include "base/parallel.h"

#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>

namespace ulpscope {

void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  grain = std::max<int64_t>(grain, 1);
  parallel_for_each((count - 1) / grain + 1, [&](int64_t piece) {
    body(piece * grain, piece * grain + std::min(grain, count - piece * grain));
  });
}

void parallel_for_each(int64_t count, FunctionRef<void(int64_t)> body) {
  if (count <= 1 || thread_count() == 1) {
    for (int64_t index = 0; index < count; ++index) body(index);
    return;
  }
  tbb::this_task_arena::isolate([&] { tbb::parallel_for(int64_t{0}, count, body); });
}

void with_threads(int threads, FunctionRef<void()> body) {
  if (threads == 0) return body();
  // An arena alone cannot have more threads than there are cores.
  const tbb::global_control workers(tbb::global_control::max_allowed_parallelism,
                                    std::max(threads, tbb::this_task_arena::max_concurrency()));
  tbb::task_arena(threads).execute(body);
}

int thread_count() { return tbb::this_task_arena::max_concurrency(); }

}  // namespace ulpscope
