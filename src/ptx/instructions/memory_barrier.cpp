// mbarrier: a barrier whose state lies in shared memory, and which threads wait for by polling it.

#include "ptx/instructions/memory_barrier.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "base/bytes.h"
#include "ptx/link/decoder.h"

namespace ulpscope::ptx {
namespace {

// PTX keeps these 8 bytes opaque. An arrival returns them as they were before it.
struct BarrierObject {
  uint64_t pending : 20;
  uint64_t expected : 20;
  // The bytes that are announced and not yet transferred. A copy may come before its announcement.
  int64_t bytes : 22;
  uint64_t phase : 2;
};

constexpr uint64_t kMostArrivals = (1 << 20) - 1;

MbarrierHistory& history_of(Warp& warp, const Access& access, int lane) {
  return warp.cluster().mbarrier(access.region().shared_offset + access.offsets()[lane]);
}

void try_to_end_phase(Cluster& cluster, BarrierObject& object, MbarrierHistory& history) {
  if (object.pending > 0 || object.bytes != 0) return;
  object.pending = object.expected;
  ++object.phase;
  history.completed = history.arrived;
  if (history.open_copies == 0) return;
  cluster.async().chain(history.completed_copies, history.open_copies);
  history.completed_copies = std::exchange(history.open_copies, 0);
}

// Calls update(object, history, lane) for one lane after another. The lanes release what they have done to the barrier.
template <typename Update>
void update_barriers(Warp& warp, const Instruction& in, AccessRequest request, LaneMask lanes, Update update) {
  request.is_mbarrier = true;
  for_each_access(warp, in, request, lanes, [&](const Access& access) {
    access.note_read_of_known("is used as an mbarrier");
    access.note_write();
    Ordering& order = warp.cluster().order();
    if (access.is_uniform()) order.release(warp.id(), kAllLanes, history_of(warp, access, 0).arrived);
    for (const int lane : EachLane{access.lanes()}) {
      MbarrierHistory& history = history_of(warp, access, lane);
      auto object = load_unaligned<BarrierObject>(access.data(lane));
      update(object, history, lane);
      if (!access.is_uniform()) order.release(warp.id(), lane_bit(lane), history.arrived);
      try_to_end_phase(warp.cluster(), object, history);
      std::memcpy(access.data(lane), &object, sizeof(object));
    }
  });
  warp.cluster().note_progress();
}

AccessRequest update_of_first_source(const Instruction& in) { return {Use::updates, in.space, sizeof(BarrierObject)}; }

void count_arrivals(Warp& warp, const Instruction& in, int lane, BarrierObject& object, uint64_t count) {
  if (count > object.pending) {
    warp.fault(FaultKind::barrier, in, lane,
               fmt::format("makes {} arrivals at an mbarrier that expects {} more.{}", count, uint64_t{object.pending},
                           object.bytes == 0
                               ? ""
                               : fmt::format(" Its count of bytes stands at {}, not at 0.", int64_t{object.bytes})));
  }
  object.pending -= count;
}

void count_bytes(Warp& warp, const Instruction& in, int lane, BarrierObject& object, int64_t bytes) {
  if (std::cmp_greater(std::abs(object.bytes + bytes), kMostArrivals))
    warp.fault(FaultKind::barrier, in, lane, "takes an mbarrier's count of bytes beyond 2^20 - 1.");
  object.bytes += bytes;
}

void initialise_barrier(Warp& warp, const Instruction& in, LaneMask lanes) {
  for_each_access(warp, in, {Use::writes, in.space, sizeof(BarrierObject)}, lanes, [&](const Access& access) {
    LaneMask unchanged = 0;
    for (const int lane : EachLane{access.lanes()}) {
      const uint64_t count = warp.get(in.sources[1], lane) & kMostArrivals;
      const BarrierObject object = {count, count, 0, 0};
      if (std::memcmp(access.data(lane), &object, sizeof(object)) == 0) unchanged |= lane_bit(lane);
      std::memcpy(access.data(lane), &object, sizeof(object));
      history_of(warp, access, lane) = {};
    }
    access.note_write(unchanged);
  });
}

// The second source is the number of arrivals, or with .expect_tx the bytes that one arrival announces.
void arrive_at_barrier(Warp& warp, const Instruction& in, LaneMask lanes) {
  const bool drops = in.choices[0] == 1;
  const bool announces = in.choices[1] == 0;
  update_barriers(warp, in, update_of_first_source(in), lanes, [&](BarrierObject& object, MbarrierHistory&, int lane) {
    const uint64_t given = in.sources.size() > 1 ? warp.get(in.sources[1], lane) : 1;
    const uint64_t count = announces ? 1 : given;
    warp.set(in.results[0], lane, std::bit_cast<uint64_t>(object));
    if (announces) count_bytes(warp, in, lane, object, static_cast<int64_t>(given));
    if (drops) object.expected -= count;
    count_arrivals(warp, in, lane, object, count);
  });
}

void count_transaction(Warp& warp, const Instruction& in, LaneMask lanes) {
  update_barriers(warp, in, update_of_first_source(in), lanes, [&](BarrierObject& object, MbarrierHistory&, int lane) {
    const auto bytes = static_cast<int64_t>(warp.get(in.sources[1], lane));
    count_bytes(warp, in, lane, object, in.choices[0] == 0 ? bytes : -bytes);
  });
}

// The copies complete here, so the increment that announces them and their arrival cancel.
void arrive_after_copies(Warp& warp, const Instruction& in, LaneMask lanes) {
  const bool has_no_increment = in.choices[0] == 0;
  warp.land_copies(lanes);
  update_barriers(warp, in, update_of_first_source(in), lanes, [&](BarrierObject& object, MbarrierHistory&, int lane) {
    if (has_no_increment) count_arrivals(warp, in, lane, object, 1);
  });
}

// If threads wait in vain at several barriers, one with a wrong count of bytes is the likelier cause.
void give_up_if_deadlocked(Warp& warp, const Instruction& in, const Access& access, int lane, BarrierObject object) {
  if (warp.cluster().deadlock_level() < (object.bytes != 0 ? 1 : 2)) return;
  const int64_t bytes = object.bytes;
  const std::string lack =
      bytes == 0
          ? fmt::format("lacks {} of its {} arrivals", uint64_t{object.pending}, uint64_t{object.expected})
          : fmt::format("has received {} bytes {} than were announced", std::abs(bytes), bytes > 0 ? "fewer" : "more");
  warp.fault(FaultKind::barrier, in, lane,
             fmt::format("waits for ever at the mbarrier at {}. Its phase, of parity {}, {}.",
                         access.region().place(access.offsets()[lane]), object.phase % 2, lack));
}

// The second source is what an arrival returned, or the parity of the phase.
void test_phase(Warp& warp, const Instruction& in, LaneMask lanes) {
  const AccessRequest request = {
      .use = Use::reads, .space = in.space, .size = sizeof(BarrierObject), .is_mbarrier = true};
  for_each_access(warp, in, request, lanes, [&](const Access& access) {
    access.note_read_of_known("is used as an mbarrier");
    LaneMask passed = 0;
    for (const int lane : EachLane{access.lanes()}) {
      const uint64_t given = warp.get(in.sources[1], lane);
      const uint64_t awaited = in.sources[1].is_wide() ? std::bit_cast<BarrierObject>(given).phase : given;
      const auto object = load_unaligned<BarrierObject>(access.data(lane));
      const uint64_t has_passed = (object.phase ^ awaited) & 1;
      if (has_passed == 0) give_up_if_deadlocked(warp, in, access, lane, object);
      passed |= has_passed << lane;
      warp.set(in.results[0], lane, has_passed);
    }
    if (passed != access.lanes()) warp.yield_at_next_loop();
    if (passed != 0) warp.block().note_synchronisation();
    for (LaneMask alike = 0; (passed &= ~alike) != 0;) {
      const int lane = first_lane(passed);
      alike = passed & warp.tools().equal_lanes(access.offsets(), access.offsets()[lane]);
      const MbarrierHistory& history = history_of(warp, access, lane);
      warp.cluster().async().complete(history.completed_copies, warp.thread_id(lane));
      warp.cluster().order().acquire(warp.id(), alike, alike == warp.alive(), history.completed);
    }
  });
}

constexpr Row ordered_row(std::string_view pattern, std::string_view operands, Handler execute) {
  return {.pattern = pattern, .operands = operands, .execute = execute, .specialise = [](Instruction& in) {
            in.set(Flag::acq_rel);
          }};
}

constexpr auto kMemoryBarrierRows = std::to_array<Row>({
    {.pattern = "mbarrier init SHARED? b64", .operands = "= @ u", .execute = initialise_barrier},
    hint("mbarrier inval SHARED? b64", "= @"),
    ordered_row("mbarrier <arrive|arrive_drop> <expect_tx|noComplete>? release|relaxed? cta|cluster? ANY_SHARED? b64",
                "l = @ u?", arrive_at_barrier),
    ordered_row("mbarrier <expect_tx|complete_tx> relaxed? cta|cluster? ANY_SHARED? b64", "= @ u", count_transaction),
    ordered_row("cp async mbarrier arrive <noinc>? SHARED? b64", "= @", arrive_after_copies),
    ordered_row("mbarrier test_wait|try_wait acquire|relaxed? cta|cluster? SHARED? b64", "p = @ l u?", test_phase),
    ordered_row("mbarrier test_wait|try_wait parity acquire|relaxed? cta|cluster? SHARED? b64", "p = @ u u?",
                test_phase),
    {"mbarrier pending_count b64", "u = l",
     [](const Instruction&, Lane& x) -> uint64_t { return std::bit_cast<BarrierObject>(x.a).pending; }},
});

}  // namespace

void copy_in_transaction(Warp& warp, const Instruction& in, int lane, uint64_t barrier, uint32_t bytes,
                         FunctionRef<void(CompletionId)> copy) {
  std::array<uint64_t, kWarpSize> addresses = {};
  addresses[lane] = barrier;
  const AccessRequest request = {
      .use = Use::updates, .space = Space::shared, .size = sizeof(BarrierObject), .addresses = addresses.data()};
  update_barriers(warp, in, request, lane_bit(lane), [&](BarrierObject& object, MbarrierHistory& history, int) {
    warp.cluster().async().open(history.open_copies);
    copy(history.open_copies);
    count_bytes(warp, in, lane, object, -int64_t{bytes});
  });
}

std::span<const Row> memory_barrier_rows() { return kMemoryBarrierRows; }

}  // namespace ulpscope::ptx
