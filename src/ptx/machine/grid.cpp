#include "ptx/machine/grid.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <optional>

#include "base/parallel.h"
#include "ptx/machine/cluster.h"

namespace ulpscope::ptx {
namespace {

// A cell of the race detector remembers two readers, so each run may bring only two more of them to light.
constexpr int kMostRunsWithSuspects = 40;

void run_in_order(const KernelLaunch& launch, Hindsight& hindsight, KernelOutput& output) {
  const size_t most_resident = std::max<int64_t>(launch.resident_blocks / volume(launch.shape.cluster), 1);
  GlobalView global(launch.global);
  std::deque<std::unique_ptr<Cluster>> waiting;
  std::unique_ptr<Cluster> cluster;
  int64_t next = 0;
  // This counts the steps since a cluster last finished.
  int64_t steps = 0;
  while (next < launch.shape.clusters() || !waiting.empty()) {
    // Clusters that are merely long get to finish before they have used up the limit between them.
    const bool hurries = steps > launch.step_limit / 4 && !waiting.empty();
    if (!hurries && next < launch.shape.clusters() && waiting.size() < most_resident) {
      if (!cluster) cluster = std::make_unique<Cluster>(launch, global, &hindsight);
      cluster->start(next++);
    } else {
      cluster = std::move(waiting.front());
      waiting.pop_front();
    }
    const int64_t before = cluster->steps();
    const auto collect = [&] {
      KernelOutput own = cluster->take_output();
      output.take_from(own);
    };
    bool has_finished = false;
    try {
      has_finished = cluster->run();
    } catch (...) {
      collect();
      throw;
    }
    // A turn in which the cluster told others something is likely part of an exchange that leads somewhere.
    steps = has_finished ? 0 : steps + (cluster->steps() - before) / (cluster->has_signalled() ? 32 : 1);
    if (has_finished) {
      collect();
    } else if (hurries) {
      waiting.push_front(std::exchange(cluster, nullptr));
    } else {
      waiting.push_back(std::exchange(cluster, nullptr));
    }
  }
}

// The part of a grid that one CPU thread runs.
struct GridWorker {
  std::optional<GlobalView> global;
  std::vector<std::pair<int64_t, KernelOutput>> outputs;
  int64_t steps = 0;
  // A worker takes no cluster after one that has thrown.
  std::optional<Restart> restart;
  std::exception_ptr failure;
  int64_t failed_cluster = INT64_MAX;
};

// What the workers share.
struct GridProgress {
  // Neighbouring clusters touch neighbouring memory, so they are taken in batches.
  int64_t batch = 1;
  std::atomic<int64_t> next = 0;
  // Clusters from here on need not run.
  std::atomic<int64_t> end;
  std::atomic<size_t> captured_bytes = 0;
};

void work_on_grid(const KernelLaunch& launch, GridWorker& worker, GridProgress& progress) {
  Cluster cluster(launch, worker.global.emplace(launch.global), nullptr);
  for (int64_t index = 0;; ++index) {
    if (index % progress.batch == 0) index = progress.next.fetch_add(progress.batch);
    if (index >= progress.end) return;
    try {
      cluster.start(index);
      while (!cluster.run()) {
      }
    } catch (const Restart& restart) {
      worker.restart = restart;
      progress.end = 0;
      return;
    } catch (...) {
      worker.failure = std::current_exception();
      worker.failed_cluster = index;
      int64_t end = progress.end;
      while (index < end && !progress.end.compare_exchange_weak(end, index)) {
      }
    }
    KernelOutput own = cluster.take_output();
    worker.steps += std::exchange(own.steps, 0);
    if (!own.captures.empty()) MmaCaptureSet::check_size(progress.captured_bytes += own.captures.bytes());
    if (!own.printed.empty() || !own.captures.empty()) worker.outputs.emplace_back(index, std::move(own));
  }
}

void run_in_parallel(const KernelLaunch& launch, int64_t threads, KernelOutput& output) {
  std::vector<GridWorker> workers(threads);
  GridProgress progress = {.batch = std::clamp<int64_t>(launch.shape.clusters() / threads / 32, 1, 64),
                           .end = launch.shape.clusters()};
  parallel_for_each(threads, [&](int64_t index) { work_on_grid(launch, workers[index], progress); });
  for (const GridWorker& worker : workers) {
    if (worker.restart) throw Restart(*worker.restart);
  }
  for (GridWorker& worker : std::span(workers).subspan(1)) {
    if (workers[0].global->absorb(*worker.global)) throw Restart();
  }

  const GridWorker& first_to_fail = *std::ranges::min_element(workers, {}, &GridWorker::failed_cluster);
  std::map<int64_t, KernelOutput*> outputs;
  for (GridWorker& worker : workers) {
    output.steps += worker.steps;
    for (auto& [cluster, own] : worker.outputs) outputs[cluster] = &own;
  }
  for (const auto& [cluster, own] : outputs) {
    if (cluster <= first_to_fail.failed_cluster) output.take_from(*own);
  }
  if (first_to_fail.failure) std::rethrow_exception(first_to_fail.failure);
}

// What the allocations that may change held before a run.
class Backup {
 public:
  explicit Backup(const GlobalMemory& memory) {
    for (Allocation* allocation : memory) {
      if (allocation == nullptr || !allocation->may_change) continue;
      saved_.push_back({allocation,
                        {allocation->data.begin(), allocation->data.end()},
                        allocation->states,
                        allocation->first_unknown});
    }
  }

  void restore() {
    for (Saved& saved : saved_) {
      std::ranges::copy(saved.data, saved.allocation->data.begin());
      saved.allocation->states = std::move(saved.states);
      saved.allocation->first_unknown = std::move(saved.first_unknown);
    }
  }

 private:
  struct Saved {
    Allocation* allocation;
    std::vector<std::byte> data;
    std::vector<ByteState> states;
    std::string first_unknown;
  };

  std::vector<Saved> saved_;
};

// New suspects come first, since a fault that follows may be the result of their race.
std::optional<Restart> try_grid(const KernelLaunch& launch, int64_t threads, Hindsight& hindsight,
                                KernelOutput& output) {
  try {
    threads > 1 ? run_in_parallel(launch, threads, output) : run_in_order(launch, hindsight, output);
  } catch (const Restart& restart) {
    return restart;
  } catch (const KernelFault&) {
    if (hindsight.new_suspects == 0) throw;
  }
  if (hindsight.new_suspects == 0) return std::nullopt;
  return Restart{Restart::Reason::suspects};
}

}  // namespace

void run_grid(const KernelLaunch& launch, KernelOutput& output) {
  // A waived access leaves no footprint, so nothing would show that the order of blocks matters.
  const bool waives_races =
      std::ranges::any_of(launch.program.code, [](const Instruction& one) { return one.waives(FaultKind::race); });
  int64_t threads = waives_races ? 1 : std::min<int64_t>(thread_count(), launch.shape.clusters());
  Hindsight hindsight = {.watched = launch.watched};
  for (int runs_with_suspects = 0;;) {
    Backup backup(launch.global);
    const std::optional<Restart> restart = try_grid(launch, hindsight.watched ? 1 : threads, hindsight, output);
    if (!restart) break;
    backup.restore();
    output = {};
    hindsight.watched_accesses.clear();
    hindsight.new_suspects = 0;
    for (auto& [chunk, write] : hindsight.later_writes) write.has_happened = false;
    switch (restart->reason) {
      case Restart::Reason::order_matters: threads = 1; break;
      case Restart::Reason::unexpected_write: restart->allocation->may_change = true; break;
      case Restart::Reason::race: hindsight.watched = {restart->allocation, restart->byte}; break;
      case Restart::Reason::suspects:
        hindsight.patience = std::min<int64_t>(hindsight.patience * 16, INT32_MAX);
        hindsight.takes_suspects = ++runs_with_suspects < kMostRunsWithSuspects;
        break;
    }
  }
  output.watched_accesses = std::move(hindsight.watched_accesses);
}

}  // namespace ulpscope::ptx
