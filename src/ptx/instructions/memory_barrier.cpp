// mbarrier: a barrier whose state lies in shared memory, and which threads wait for by polling it.

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstring>

#include "base/bytes.h"
#include "ptx/link/decoder.h"
#include "ptx/machine/access.h"

namespace ulpscope::ptx {
namespace {

// PTX keeps these 8 bytes opaque. An arrival returns them as they were before it.
struct BarrierObject {
  uint64_t pending : 24;
  uint64_t expected : 24;
  uint64_t phase : 16;
};

constexpr uint64_t kMostArrivals = (1 << 20) - 1;

// Calls update(object, lane) for one lane after another.
template <typename Update>
void update_barriers(Warp& warp, const Instruction& in, LaneMask lanes, Update update) {
  for_each_access(warp, in, {Use::updates, in.space, sizeof(BarrierObject)}, lanes, [&](const Access& access) {
    access.note_read_of_known("is used as an mbarrier");
    for (const int lane : EachLane{access.lanes()}) {
      auto object = load_unaligned<BarrierObject>(access.data(lane));
      update(object, lane);
      std::memcpy(access.data(lane), &object, sizeof(object));
    }
    access.note_write();
  });
}

void count_arrivals(Warp& warp, const Instruction& in, int lane, BarrierObject& object, uint64_t count) {
  if (count > object.pending) {
    warp.fault(FaultKind::barrier, in, lane,
               fmt::format("makes {} arrivals at an mbarrier that expects {} more.", count, uint64_t{object.pending}));
  }
  object.pending -= count;
  if (object.pending > 0) return;
  object.pending = object.expected;
  ++object.phase;
}

void initialise_barrier(Warp& warp, const Instruction& in, LaneMask lanes) {
  for_each_access(warp, in, {Use::writes, in.space, sizeof(BarrierObject)}, lanes, [&](const Access& access) {
    LaneMask unchanged = 0;
    for (const int lane : EachLane{access.lanes()}) {
      const uint64_t count = warp.get(in.sources[1], lane) & kMostArrivals;
      const BarrierObject object = {count, count, 0};
      if (std::memcmp(access.data(lane), &object, sizeof(object)) == 0) unchanged |= lane_bit(lane);
      std::memcpy(access.data(lane), &object, sizeof(object));
    }
    access.note_write(unchanged);
  });
}

void arrive_at_barrier(Warp& warp, const Instruction& in, LaneMask lanes) {
  const bool drops = in.choices[0] == 1;
  update_barriers(warp, in, lanes, [&](BarrierObject& object, int lane) {
    const uint64_t count = in.sources.size() > 1 ? warp.get(in.sources[1], lane) : 1;
    warp.set(in.results[0], lane, std::bit_cast<uint64_t>(object));
    if (drops) object.expected -= count;
    count_arrivals(warp, in, lane, object, count);
  });
}

// The copies complete here, so the increment that announces them and their arrival cancel.
void arrive_after_copies(Warp& warp, const Instruction& in, LaneMask lanes) {
  const bool has_no_increment = in.choices[0] == 0;
  warp.land_copies(lanes);
  update_barriers(warp, in, lanes, [&](BarrierObject& object, int lane) {
    if (has_no_increment) count_arrivals(warp, in, lane, object, 1);
  });
}

// The second source is what an arrival returned, or the parity of the phase.
void test_phase(Warp& warp, const Instruction& in, LaneMask lanes) {
  for_each_access(warp, in, {Use::reads, in.space, sizeof(BarrierObject)}, lanes, [&](const Access& access) {
    access.note_read_of_known("is used as an mbarrier");
    for (const int lane : EachLane{access.lanes()}) {
      const uint64_t given = warp.get(in.sources[1], lane);
      const uint64_t awaited = in.sources[1].is_wide() ? std::bit_cast<BarrierObject>(given).phase : given;
      warp.set(in.results[0], lane, (load_unaligned<BarrierObject>(access.data(lane)).phase ^ awaited) & 1);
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
    ordered_row("mbarrier <arrive|arrive_drop> noComplete? release|relaxed? cta? SHARED? b64", "l = @ u?",
                arrive_at_barrier),
    ordered_row("cp async mbarrier arrive <noinc>? SHARED? b64", "= @", arrive_after_copies),
    ordered_row("mbarrier test_wait|try_wait acquire|relaxed? cta? SHARED? b64", "p = @ l u?", test_phase),
    ordered_row("mbarrier test_wait|try_wait parity acquire|relaxed? cta? SHARED? b64", "p = @ u u?", test_phase),
    {"mbarrier pending_count b64", "u = l",
     [](const Instruction&, Lane& x) -> uint64_t { return std::bit_cast<BarrierObject>(x.a).pending; }},
});

}  // namespace

std::span<const Row> memory_barrier_rows() { return kMemoryBarrierRows; }

}  // namespace ulpscope::ptx
