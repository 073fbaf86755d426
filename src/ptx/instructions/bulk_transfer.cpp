#include "ptx/instructions/bulk_transfer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/bytes.h"
#include "ptx/machine/shared_races.h"
#include "ptx/program/tensor_map.h"

namespace ulpscope::ptx {

uint64_t address_source(const Warp& warp, const Instruction& in, int source, int lane) {
  return (warp.get(in.sources[source], lane) + in.displacements[source]) & ones(in.sources[source].bits);
}

BulkTransfer::BulkTransfer(Warp& warp, const Instruction& in, int lane, uint32_t size, uint16_t fill)
    : warp_(warp), in_(in), lane_(lane), bytes_(size) {
  for (size_t at = 0; fill != 0 && at < size; at += sizeof(fill)) std::memcpy(&bytes_[at], &fill, sizeof(fill));
  warp.block().spend_steps(size / kChunk / 4, in, warp.thread(lane));
}

void BulkTransfer::set_mark(size_t chunk, Mark mark) {
  if (!mark) return;
  marks_.resize((bytes_.size() + kChunk - 1) / kChunk);
  marks_[chunk] = mark;
}

void BulkTransfer::require_known(Mark mark) const {
  if (!mark) return;
  if (const auto fault = unknown_use(warp_, mark, in_, lane_, "takes part in a reduction")) throw KernelFault(*fault);
}

// Calls visit(access, first, size) for runs of 32 pieces, whose lane 0 is the piece `first`.
template <typename Visit>
void BulkTransfer::for_each_piece(std::span<const GlobalChunk> pieces, Use use, Visit visit) const {
  for (size_t first = 0; first < pieces.size(); first += kWarpSize) {
    alignas(64) std::array<uint64_t, kWarpSize> addresses = {};
    alignas(64) std::array<uint32_t, kWarpSize> sizes = {};
    for (size_t i = 0; i < kWarpSize && first + i < pieces.size(); ++i) {
      addresses[i] = pieces[first + i].address;
      sizes[i] = pieces[first + i].size;
    }
    for (LaneMask rest = ~warp_.tools().equal_lanes(sizes.data(), 0), alike = 0; (rest &= ~alike) != 0;) {
      const uint32_t size = sizes[first_lane(rest)];
      alike = warp_.tools().equal_lanes(sizes.data(), size);
      const AccessRequest request = {.use = use,
                                     .space = Space::global,
                                     .size = size,
                                     .alignment = kChunk,
                                     .addresses = addresses.data(),
                                     .issuer = lane_};
      for_each_access(warp_, in_, request, alike, [&](const Access& access) { visit(access, first, size); });
    }
  }
}

void BulkTransfer::read_global(std::span<const GlobalChunk> pieces) {
  for_each_piece(pieces, Use::reads, [&](const Access& access, size_t first, uint32_t size) {
    for (const int lane : EachLane{access.note_read()}) set_mark(first + lane, access.mark(lane));
    for (const int lane : EachLane{access.lanes()}) {
      std::byte* const to = &bytes_[(first + lane) * kChunk];
      size == kChunk ? std::memcpy(to, access.data(lane), kChunk) : std::memcpy(to, access.data(lane), size);
    }
  });
}

// Returns whether the bytes at `place` stay as they are.
bool BulkTransfer::put(std::byte* place, size_t chunk, uint32_t size, const BulkReduction& reduction) const {
  if (size == kChunk && reduction.function == nullptr) {
    const auto value = load_unaligned<Mark::Bits>(&bytes_[chunk * kChunk]);
    const bool is_unchanged = load_unaligned<Mark::Bits>(place) == value;
    std::memcpy(place, &value, kChunk);
    return is_unchanged;
  }
  std::array<std::byte, kChunk> values = {};
  std::memcpy(values.data(), &bytes_[chunk * kChunk], size);
  if (reduction.function != nullptr) {
    require_known(mark(chunk).part_below(size));
    const size_t width = reduction.type->bytes();
    for (size_t at = 0; at < size; at += width) {
      Update update = {*reduction.type, 0, 0, 0, reduction.flushes};
      std::memcpy(&update.old, place + at, width);
      std::memcpy(&update.b, &values[at], width);
      const uint64_t result = reduction.function(update);
      std::memcpy(&values[at], &result, width);
    }
  }
  const bool is_unchanged = std::memcmp(place, values.data(), size) == 0;
  std::memcpy(place, values.data(), size);
  return is_unchanged;
}

void BulkTransfer::write_global(std::span<const GlobalChunk> pieces, const BulkReduction& reduction) const {
  const Use use = reduction.function != nullptr ? Use::updates : Use::writes;
  for_each_piece(pieces, use, [&](const Access& access, size_t first, uint32_t size) {
    if (use == Use::updates) access.note_read_of_known("takes part in a reduction");
    LaneMask unchanged = 0;
    for (const int lane : EachLane{access.lanes()}) {
      if (put(access.data(lane), first + lane, size, reduction)) unchanged |= lane_bit(lane);
    }
    access.note_write(unchanged);
    for (const int lane : EachLane{marks_.empty() ? 0 : access.lanes()})
      access.write_mark(lane, marks_[first + lane].part_below(size));
  });
}

BulkTransfer::Located BulkTransfer::locate(const SharedTile& tile, Use use, CompletionId completion) const {
  const auto size = static_cast<uint32_t>(bytes_.size());
  std::array<uint64_t, kWarpSize> addresses = {};
  addresses[lane_] = tile.address;
  const AccessRequest request = {
      .use = use, .space = Space::shared, .size = size, .alignment = tile.alignment, .addresses = addresses.data()};
  const Access access(warp_, in_, request, lane_bit(lane_));
  Located located = {access.region()};
  const auto base = static_cast<uint32_t>(located.region.base);
  located.offsets.reserve(size / kChunk + 1);
  for (uint32_t at = 0; at < size; at += kChunk)
    located.offsets.push_back(swizzled(base + access.offsets()[lane_] + at, tile.swizzle) - base);
  if (located.region.space == Space::shared) {
    note_async_access({.instruction = in_,
                       .warps = {&warp_, 1},
                       .lane = lane_,
                       .region = located.region,
                       .offsets = located.offsets,
                       .use = use,
                       .completion = completion,
                       .size = std::min(size, kChunk)});
  }
  return located;
}

void BulkTransfer::read_shared(const SharedTile& tile, CompletionId completion) {
  const auto [region, offsets] = locate(tile, Use::reads, completion);
  for (size_t chunk = 0; chunk < offsets.size(); ++chunk) {
    std::memcpy(&bytes_[chunk * kChunk], region.data + offsets[chunk], kChunk);
    if (region.states == nullptr || load_unaligned<Mark::Bits>(region.states + offsets[chunk]) == 0) continue;
    set_mark(chunk, mark_of_bytes(warp_, in_, lane_, region, offsets[chunk], kChunk));
  }
}

void BulkTransfer::write_shared(const SharedTile& tile, CompletionId completion, const BulkReduction& reduction) const {
  const auto [region, offsets] = locate(tile, reduction.function != nullptr ? Use::updates : Use::writes, completion);
  const uint32_t size = std::min<size_t>(bytes_.size(), kChunk);
  for (size_t chunk = 0; chunk < offsets.size(); ++chunk) {
    if (reduction.function != nullptr) require_known(mark_of_bytes(warp_, in_, lane_, region, offsets[chunk], size));
    put(region.data + offsets[chunk], chunk, size, reduction);
    if (region.states == nullptr) continue;
    ByteState* const states = region.states + offsets[chunk];
    size == kChunk ? std::fill_n(states, kChunk, ByteState::written) : std::fill_n(states, size, ByteState::written);
    if (mark(chunk)) mark_copied_bytes(warp_, region, offsets[chunk], size, mark(chunk));
  }
}

}  // namespace ulpscope::ptx
