#include "base/parallel.h"

#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "base/input_guard.h"
#include "base/interrupt.h"
#include "base/os/system.h"
#include "base/scoped_value.h"

namespace ulpscope {
namespace {

// The state of one call of run_interruptibly, shared by all the threads that work for it.
class InterruptWatch {
 public:
  explicit InterruptWatch(FunctionRef<bool()> wants_to_stop) : wants_to_stop_(wants_to_stop) {}

  void stop_if_asked(bool asks_at_once) {
    if (!stopped_ && std::this_thread::get_id() == caller_ && (asks_at_once || os::coarse_time() >= next_question_)) {
      stopped_ = wants_to_stop_();
      next_question_ = os::coarse_time() + kInterval;
    }
    if (stopped_) throw Interrupted();
  }

 private:
  static constexpr std::chrono::milliseconds kInterval{50};

  FunctionRef<bool()> wants_to_stop_;
  std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::nanoseconds next_question_ = os::coarse_time() + kInterval;
  std::atomic<bool> stopped_ = false;
};

thread_local InterruptWatch* current_watch = nullptr;

}  // namespace

void run_interruptibly(FunctionRef<bool()> wants_to_stop, FunctionRef<void()> body) {
  InterruptWatch watch(wants_to_stop);
  const ScopedValue scope(current_watch, &watch);
  body();
}

void stop_if_interrupted() {
  if (current_watch != nullptr) current_watch->stop_if_asked(/*asks_at_once=*/false);
}

void stop_if_interrupted_by_now() {
  if (current_watch != nullptr) current_watch->stop_if_asked(/*asks_at_once=*/true);
}

void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  grain = std::max<int64_t>(grain, 1);
  parallel_for_each((count - 1) / grain + 1, [&](int64_t piece) {
    body(piece * grain, piece * grain + std::min(grain, count - piece * grain));
  });
}

void parallel_for_each(int64_t count, FunctionRef<void(int64_t)> body) {
  if (count <= 1 || thread_count() == 1) {
    for (int64_t index = 0; index < count; ++index) {
      stop_if_interrupted();
      body(index);
    }
    return;
  }
  const auto item = [body, watch = current_watch, guard = current_input_guard()](int64_t index) {
    const ScopedValue watch_scope(current_watch, watch);
    const ScopedValue guard_scope(current_input_guard(), guard);
    stop_if_interrupted();
    body(index);
  };
  // In TBB's default context, an exception in an outer loop would end this one silently, with its results unfilled.
  tbb::task_group_context own(tbb::task_group_context::isolated);
  tbb::this_task_arena::isolate([&] { tbb::parallel_for(int64_t{0}, count, item, own); });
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
