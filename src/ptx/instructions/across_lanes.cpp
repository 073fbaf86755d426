// Shuffles, votes and the like. The warp has brought each lane's first source to a Meeting, and the last source is the
// mask of lanes.

#include <algorithm>
#include <array>

#include "ptx/instructions/floats.h"
#include "ptx/instructions/integers.h"
#include "ptx/link/instruction_table.h"
#include "ptx/machine/cluster.h"

namespace ulpscope::ptx {
namespace {

// The lanes that a lane meets.
LaneMask partners(const Warp& warp, const Instruction& in, int lane) {
  return warp.values(in.sources.back())[lane] & warp.meeting().present;
}

// Calls `visit` once for the lanes of each mask, with all the lanes that they meet.
template <typename Visit>
void for_each_group(Warp& warp, const Instruction& in, LaneMask lanes, Visit visit) {
  for (LaneMask alike = 0; (lanes &= ~alike) != 0;) {
    alike = warp.like_first(in.sources.back(), lanes);
    const LaneMask group = partners(warp, in, first_lane(alike));
    visit(alike, group);
    const LaneMask marked = warp.meeting().marked & group;
    for (const Operand result : in.results) {
      warp.clear_marks(result, alike);
      if (marked == 0) continue;
      for (const int lane : EachLane{alike})
        warp.set_mark(result, lane, warp.meeting().marks[first_lane(marked)].spread());
    }
  }
}

enum class ShuffleMode : uint8_t { up, down, butterfly, index };

// Returns the lane that `lane` reads from, or -1 if that is out of range.
template <ShuffleMode kMode>
int shuffled_lane(int lane, uint32_t b, uint32_t c) {
  const int step = static_cast<int>(b % kWarpSize);
  const int segment = static_cast<int>((c >> 8) % kWarpSize);
  const int limit = (lane & segment) | (static_cast<int>(c % kWarpSize) & ~segment);
  if (kMode == ShuffleMode::up) return lane - step >= limit ? lane - step : -1;
  const int from = kMode == ShuffleMode::down        ? lane + step
                   : kMode == ShuffleMode::butterfly ? lane ^ step
                                                     : (lane & segment) | (step & ~segment);
  return from <= limit ? from : -1;
}

void mark_shuffle(Warp& warp, const Instruction& in, int lane, int from, bool is_absent) {
  Mark mark = has_lane(warp.meeting().marked, from) ? warp.meeting().marks[from] : Mark();
  if (is_absent && warp.block().launch().checks_faults && !in.waives(FaultKind::unwritten_read)) {
    mark = {ones(32), warp.cluster().origins().add({MarkOrigin::Kind::absent_lane, &in, &warp, lane, nullptr, from})};
  }
  mark.add(warp.mark_of(in.sources[1], lane).spread());
  warp.set_mark(in.results[0], lane, mark);
}

template <ShuffleMode kMode>
void shuffle(Warp& warp, const Instruction& in, LaneMask lanes) {
  const Meeting& meeting = warp.meeting();
  const uint32_t* b = warp.values(in.sources[1]);
  const uint32_t* c = warp.values(in.sources[2]);
  const uint32_t* masks = warp.values(in.sources[3]);
  uint32_t* results = warp.values(in.results[0]);
  uint32_t* in_range = in.results.size() > 1 ? warp.values(in.results[1]) : nullptr;
  const LaneMask present = meeting.present;
  const bool has_marks = warp.has_marks();
  for (const int lane : EachLane{lanes}) {
    const int wanted = shuffled_lane<kMode>(lane, b[lane], c[lane]);
    const int from = wanted < 0 ? lane : wanted;
    const bool is_absent = !has_lane(masks[lane] & present, from);
    if (is_absent || has_marks) mark_shuffle(warp, in, lane, from, is_absent);
    results[lane] = is_absent ? 0 : meeting.values[from];
    if (in_range != nullptr) in_range[lane] = wanted < 0 ? 0 : 1;
  }
  if (in_range != nullptr) warp.clear_marks(in.results[1], lanes);
}

LaneMask lanes_with(const Meeting& meeting, LaneMask group, uint64_t value) {
  LaneMask found = 0;
  for (const int lane : EachLane{group}) found |= meeting.values[lane] == value ? lane_bit(lane) : 0;
  return found;
}

void vote(Warp& warp, const Instruction& in, LaneMask lanes) {
  for_each_group(warp, in, lanes, [&](LaneMask own, LaneMask group) {
    const LaneMask ayes = lanes_with(warp.meeting(), group, 1);
    const std::array all_any_uni = {ayes == group, ayes != 0, ayes == group || ayes == 0};
    warp.set_all(in.results[0], own, in.type().bits == 32 ? ayes : static_cast<uint32_t>(all_any_uni[in.choices[0]]));
  });
}

void match_any(Warp& warp, const Instruction& in, LaneMask lanes) {
  for_each_group(warp, in, lanes, [&](LaneMask own, LaneMask group) {
    for (const int lane : EachLane{own})
      warp.set(in.results[0], lane, lanes_with(warp.meeting(), group, warp.meeting().values[lane]));
  });
}

void match_all(Warp& warp, const Instruction& in, LaneMask lanes) {
  for_each_group(warp, in, lanes, [&](LaneMask own, LaneMask group) {
    const bool agree = lanes_with(warp.meeting(), group, warp.meeting().values[first_lane(own)]) == group;
    warp.set_all(in.results[0], own, agree ? group : 0);
    if (in.results.size() > 1) warp.set_all(in.results[1], own, agree ? 1 : 0);
  });
}

void reduce_lanes(Warp& warp, const Instruction& in, LaneMask lanes) {
  for_each_group(warp, in, lanes, [&](LaneMask own, LaneMask group) {
    Whole a = whole(warp.meeting().values[first_lane(group)], in.type());
    for (const int lane : EachLane{group & (group - 1)}) {
      const Whole b = whole(warp.meeting().values[lane], in.type());
      a = (in.type().kind == TypeKind::bits ? std::array{a & b, a | b, a ^ b}
                                            : std::array{a + b, std::min(a, b), std::max(a, b)})[in.choices[0]];
    }
    warp.set_all(in.results[0], own, a);
  });
}

void reduce_floats(Warp& warp, const Instruction& in, LaneMask lanes) {
  for_each_group(warp, in, lanes, [&](LaneMask own, LaneMask group) {
    const auto value = [&](int lane) { return float_source(warp.meeting().values[lane], Format::f32, false); };
    double extreme = value(first_lane(group));
    for (const int lane : EachLane{group}) extreme = float_extreme(in, in.choices[0] == 1, extreme, value(lane));
    warp.set_all(in.results[0], own, float_result(extreme, Format::f32, in, false));
  });
}

void elect_lane(Warp& warp, const Instruction& in, LaneMask lanes) {
  for_each_group(warp, in, lanes, [&](LaneMask own, LaneMask group) {
    warp.set_all(in.results[0], own, first_lane(group));
    if (in.results.size() == 1) return;
    for (const int lane : EachLane{own}) warp.set(in.results[1], lane, lane == first_lane(group) ? 1 : 0);
  });
}

void synchronise_lanes(Warp& warp, const Instruction& in, LaneMask lanes) {
  for_each_group(warp, in, lanes, [&](LaneMask /*own*/, LaneMask group) { warp.meet(group); });
}

constexpr Row meeting_row(std::string_view pattern, std::string_view operands, Handler execute) {
  return {.pattern = pattern, .operands = operands, .execute = execute, .flow = Flow::joins_masked, .known_sources = 0};
}

constexpr auto kWarpRows = std::to_array<Row>({
    meeting_row("shfl sync up b32", "t|p = t u u u", shuffle<ShuffleMode::up>),
    meeting_row("shfl sync down b32", "t|p = t u u u", shuffle<ShuffleMode::down>),
    meeting_row("shfl sync bfly b32", "t|p = t u u u", shuffle<ShuffleMode::butterfly>),
    meeting_row("shfl sync idx b32", "t|p = t u u u", shuffle<ShuffleMode::index>),
    meeting_row("vote sync <all|any|uni> pred", "p = p u", vote),
    meeting_row("vote sync ballot b32", "u = p u", vote),
    meeting_row("match any sync b32|b64", "u = t u", match_any),
    meeting_row("match all sync b32|b64", "u|p = t u", match_all),
    meeting_row("redux sync <add|min|max> u32|s32", "t = t u", reduce_lanes),
    meeting_row("redux sync <and|or|xor> b32", "t = t u", reduce_lanes),
    meeting_row("redux sync <min|max> abs? NaN? f32", "t = t u", reduce_floats),
    meeting_row("elect sync", "u|p = u", elect_lane),
    meeting_row("bar warp sync", "= u", synchronise_lanes),
    {"activemask b32", "t =", nullptr,
     [](Warp& warp, const Instruction& in, LaneMask lanes) { warp.set_all(in.results[0], lanes, lanes); }},
});

}  // namespace

std::span<const Row> warp_rows() { return kWarpRows; }

}  // namespace ulpscope::ptx
