#include "base/parallel.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "base/interrupt.h"
#include "support/testing.h"

namespace ulpscope {
namespace {

TEST(Parallel, PiecesDoNotDependOnTheThreadCount) {
  for (const int threads : {1, 2, 5}) {
    std::vector<int64_t> ends(4);
    with_threads(threads, [&] {
      EXPECT_EQ(thread_count(), threads);
      parallel_for(100, 30, [&](int64_t begin, int64_t end) { ends[begin / 30] = end; });
    });
    EXPECT_EQ(ends, (std::vector<int64_t>{30, 60, 90, 100}));
  }
}

TEST(Parallel, AnErrorInAWorkerReachesTheCaller) {
  EXPECT_TRUE(testing::fails_with(
      "item 7", [] { parallel_for_each(16, [](int64_t index) { require(index != 7, "item {}", index); }); }));
}

TEST(Parallel, AnInnerLoopThatReturnsHasRunEveryItem) {
  std::atomic<bool> has_started = false;
  std::atomic<bool> was_cut_short = false;
  const auto item = [&](int64_t index) {
    if (index == 1) {
      while (!has_started) std::this_thread::yield();
      fail("the other item");
    }
    for (int round = 0; round < 200; ++round) {
      std::atomic<int> done = 0;
      parallel_for_each(8, [&](int64_t) { ++done; });
      was_cut_short = was_cut_short || done != 8;
      has_started = true;
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  };
  with_threads(3, [&] { EXPECT_TRUE(testing::fails_with("the other item", [&] { parallel_for_each(2, item); })); });
  EXPECT_FALSE(was_cut_short);
}

TEST(Parallel, AnInterruptEndsNestedLoopsOnEveryThread) {
  const auto endless = [] {
    parallel_for_each(2, [](int64_t) {
      while (true) parallel_for_each(4, [](int64_t) {});
    });
  };
  for (const int threads : {1, 3}) {
    with_threads(threads, [&] {
      const auto wants_to_stop = [caller = std::this_thread::get_id()] {
        EXPECT_EQ(std::this_thread::get_id(), caller);
        return true;
      };
      EXPECT_THROW(run_interruptibly(wants_to_stop, endless), Interrupted);
      EXPECT_NO_THROW(parallel_for_each(4, [](int64_t) {}));
    });
  }
}

}  // namespace
}  // namespace ulpscope
