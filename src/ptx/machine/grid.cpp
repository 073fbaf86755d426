#include "ptx/machine/grid.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <optional>

#include "base/parallel.h"

namespace ulpscope::ptx {
namespace {

// A GPU holds a limited number of blocks at once too, so no kernel can count on more than these.
constexpr int64_t kMostResidentThreads = 132 * 2048;
constexpr int64_t kMostResidentBlocks = 132 * 8;

void run_in_order(const KernelLaunch& launch, KernelOutput& output) {
  const size_t most_resident = std::min(kMostResidentBlocks, kMostResidentThreads / volume(launch.block));
  Footprints footprints;
  std::deque<std::unique_ptr<Block>> waiting;
  std::unique_ptr<Block> block;
  int64_t next = 0;
  // Since a block last finished.
  int64_t steps = 0;
  while (next < volume(launch.grid) || !waiting.empty()) {
    // Blocks that are merely long get to finish before they have used up the limit between them.
    const bool hurries = steps > launch.step_limit / 4 && !waiting.empty();
    if (!hurries && next < volume(launch.grid) && waiting.size() < most_resident) {
      if (!block) block = std::make_unique<Block>(launch, footprints, false);
      block->start(next++);
    } else {
      block = std::move(waiting.front());
      waiting.pop_front();
    }
    const int64_t before = block->steps();
    const auto collect = [&] {
      KernelOutput own = block->take_output();
      output.take_from(own);
    };
    bool has_finished = false;
    try {
      has_finished = block->run();
    } catch (...) {
      collect();
      throw;
    }
    // A turn in which the block told others something is likely part of an exchange that leads somewhere.
    steps = has_finished ? 0 : steps + (block->steps() - before) / (block->has_signalled() ? 32 : 1);
    if (has_finished) {
      collect();
    } else if (hurries) {
      waiting.push_front(std::exchange(block, nullptr));
    } else {
      waiting.push_back(std::exchange(block, nullptr));
    }
  }
}

// One thread's share of a grid.
struct Worker {
  Footprints footprints;
  std::vector<std::pair<int64_t, KernelOutput>> outputs;
  int64_t steps = 0;
  // It takes no block after one that has thrown.
  std::optional<Restart> restart;
  std::exception_ptr failure;
  int64_t failed_block = INT64_MAX;
};

// What the workers share.
struct Progress {
  // Neighbouring blocks touch neighbouring memory, so they are taken in batches.
  int64_t batch = 1;
  std::atomic<int64_t> next = 0;
  // Blocks from here on need not run.
  std::atomic<int64_t> end;
  std::atomic<size_t> captured_bytes = 0;
};

void work_on_grid(const KernelLaunch& launch, Worker& worker, Progress& progress) {
  Block block(launch, worker.footprints, true);
  for (int64_t index = 0;; ++index) {
    if (index % progress.batch == 0) index = progress.next.fetch_add(progress.batch);
    if (index >= progress.end) return;
    try {
      block.start(index);
      while (!block.run()) {
      }
    } catch (const Restart& restart) {
      worker.restart = restart;
      progress.end = 0;
      return;
    } catch (...) {
      worker.failure = std::current_exception();
      worker.failed_block = index;
      int64_t end = progress.end;
      while (index < end && !progress.end.compare_exchange_weak(end, index)) {
      }
    }
    KernelOutput own = block.take_output();
    worker.steps += std::exchange(own.steps, 0);
    if (!own.captures.empty()) MmaCaptureSet::check_size(progress.captured_bytes += own.captures.bytes());
    if (!own.printed.empty() || !own.captures.empty()) worker.outputs.emplace_back(index, std::move(own));
  }
}

void run_in_parallel(const KernelLaunch& launch, int64_t threads, KernelOutput& output) {
  std::vector<Worker> workers(threads);
  Progress progress = {.batch = std::clamp<int64_t>(volume(launch.grid) / threads / 32, 1, 64),
                       .end = volume(launch.grid)};
  parallel_for_each(threads, [&](int64_t index) { work_on_grid(launch, workers[index], progress); });
  for (const Worker& worker : workers) {
    if (worker.restart) throw Restart(*worker.restart);
  }
  for (Worker& worker : std::span(workers).subspan(1)) {
    for (auto& [allocation, footprint] : worker.footprints) {
      if (workers[0].footprints.at(allocation).absorb(footprint)) throw Restart();
    }
  }

  const Worker& first_to_fail = *std::ranges::min_element(workers, {}, &Worker::failed_block);
  std::map<int64_t, KernelOutput*> outputs;
  for (Worker& worker : workers) {
    output.steps += worker.steps;
    for (auto& [block, own] : worker.outputs) outputs[block] = &own;
  }
  for (const auto& [block, own] : outputs) {
    if (block <= first_to_fail.failed_block) output.take_from(*own);
  }
  if (first_to_fail.failure) std::rethrow_exception(first_to_fail.failure);
}

}  // namespace

void run_grid(const KernelLaunch& launch, KernelOutput& output) {
  int64_t threads = std::min<int64_t>(thread_count(), volume(launch.grid));
  while (true) {
    std::map<Allocation*, Allocation> before;
    for (const auto& [slot, allocation] : launch.global) {
      if (allocation->may_change) before.emplace(allocation, *allocation);
      if (allocation->watched_byte) threads = 1;
    }
    try {
      return threads > 1 ? run_in_parallel(launch, threads, output) : run_in_order(launch, output);
    } catch (const Restart& restart) {
      output = {};
      for (auto& [allocation, saved] : before) *allocation = std::move(saved);
      switch (restart.reason) {
        case Restart::Reason::order_matters: threads = 1; break;
        case Restart::Reason::unexpected_write: restart.allocation->may_change = true; break;
        case Restart::Reason::race: restart.allocation->watched_byte = restart.byte; break;
      }
    }
  }
}

}  // namespace ulpscope::ptx
